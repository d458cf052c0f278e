support_includes = include_directories('.')

# The leak checker cannot inspect a process that has changed its user.
keeper = executable('keeper', 'programs/keeper.c', 'basics.c',
  override_options: ['b_sanitize=none'],
)

servers = static_library('servers',
  'basics.c',
  'bouncer.c',
  'cluster.c',
  'process.c',
  'proxy.c',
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
  harness_args = ['-DSANITIZED=@0@'.format(get_option('b_sanitize') != 'none')]
  # Only pools.c calls the library, so a program that uses none of it need not link that.
  harness = static_library('harness',
    'backends.c', 'harness.c', 'pools.c', 'runner.c', 'team.c', 'internal/database.c',
    c_args: harness_args,
    include_directories: public_includes,
    dependencies: [servers_dep, check_dep],
  )
  harness_dep = declare_dependency(
    link_with: harness,
    compile_args: harness_args,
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
