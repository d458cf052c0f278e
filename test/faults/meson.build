scene = static_library('scene', 'crowd.c', 'scene.c', dependencies: [harness_dep, pqpool_dep])
dl_dep = cc.find_library('dl')

# The longest first, so that the others run beside them.
foreach name : ['stalls', 'dead_network', 'outage', 'pgbouncer', 'hosts', 'failover', 'credentials',
                'recycle', 'tls', 'timing']
  program = executable('test_' + name, 'test_' + name + '.c',
    link_with: scene,
    dependencies: [harness_dep, pqpool_dep, dl_dep],
  )
  test(name, program, suite: 'faults', timeout: 300, is_parallel: name != 'timing')
endforeach
