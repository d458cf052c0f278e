support_includes = include_directories('.')

# The leak checker cannot inspect a process that has changed its user.
keeper = executable('keeper', 'programs/keeper.c', 'internal/base.c',
  override_options: ['b_sanitize=none'],
)

servers = static_library('servers',
  'bouncer.c',
  'cluster.c',
  'proxy.c',
  'internal/base.c',
  'internal/client.c',
  'internal/installation.c',
  'internal/keeper.c',
  'internal/relay.c',
  'internal/scratch.c',
  'internal/stream.c',
  c_args: '-DKEEPER_PROGRAM="@0@"'.format(keeper.full_path()),
  link_depends: keeper,
  dependencies: [libpq_dep, threads_dep],
)
servers_dep = declare_dependency(
  link_with: servers,
  include_directories: support_includes,
  dependencies: [libpq_dep, threads_dep],
)

executable('with-server', 'programs/with_server.c', dependencies: servers_dep)

if check_dep.found()
  harness = static_library('harness', 'harness.c', 'pools.c', 'runner.c', 'internal/database.c',
    include_directories: public_includes,
    dependencies: [servers_dep, check_dep],
  )
  harness_dep = declare_dependency(
    link_with: harness,
    include_directories: public_includes,
    dependencies: [servers_dep, check_dep],
  )

  foreach name : ['cluster', 'database', 'proxy']
    test('support_' + name,
      executable('test_' + name, 'tests' / 'test_' + name + '.c', dependencies: harness_dep),
      suite: 'support',
      timeout: 120,
    )
  endforeach
endif
