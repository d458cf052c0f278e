integration_dep = declare_dependency(
  link_with: static_library('integration', 'actors.c', 'footprint.c', dependencies: harness_dep),
  dependencies: harness_dep,
)

foreach name : [
  'connecting',
  'deadlines',
  'fork',
  'guest',
  'leases',
  'leftovers',
  'libpq_modes',
  'liveness',
  'logging',
  'misbehaving_hooks',
  'opening',
  'reaper',
  'reset',
  'setup',
  'shutdown',
  'stress',
  'timing',
  'unfinished',
  'waiters',
]
  test(name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [integration_dep, pqpool_dep]),
    suite: 'integration',
    is_parallel: name != 'timing',
    timeout: 300,
  )
endforeach

# The functions that failpoints.c stands in for.
wrap_args = []
foreach function : [
  'aligned_alloc', 'asprintf', 'calloc', 'free', 'malloc', 'open_memstream', 'realloc', 'strdup',
  'PQconnectStart', 'PQconninfo', 'PQconninfoParse', 'PQescapeLiteral', 'PQgetCancel',
  'PQregisterEventProc', 'pthread_create', 'epoll_create1', 'eventfd', 'fcntl64', 'fopen64',
  'socket', 'timerfd_create',
]
  wrap_args += '-Wl,--wrap=' + function
endforeach

test('exhaustion',
  executable('test_exhaustion', 'test_exhaustion.c', 'failpoints.c', 'tour.c',
    dependencies: [integration_dep, pqpool_static_dep],
    link_args: wrap_args,
  ),
  suite: 'integration',
  timeout: 300,
)
