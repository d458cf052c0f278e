scene = static_library('scene', 'crowd.c', 'scene.c', dependencies: [harness_dep, pqpool_dep])
dl_dep = cc.find_library('dl')

foreach name : ['credentials', 'dead_network', 'failover', 'hosts', 'outage', 'pgbouncer',
                'recycle', 'stalls', 'timing', 'tls']
  program = executable('test_' + name, 'test_' + name + '.c',
    link_with: scene,
    dependencies: [harness_dep, pqpool_dep, dl_dep],
  )
  test(name, program, suite: 'faults', timeout: 300, is_parallel: name != 'timing')
endforeach
