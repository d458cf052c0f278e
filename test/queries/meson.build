query_fixtures_dep = declare_dependency(
  link_with: static_library('query_fixtures', 'fixtures.c', 'script.c', dependencies: harness_dep),
  include_directories: '.',
  dependencies: [harness_dep, pqpool_dep],
)

query_tests = {
  'cache': [],
  'exec_faults': [],
  'exec_results': [],
  'exec_session': [],
  'loop': [],
  'pgbouncer': [],
  'round_trips': [],
  'transact': [],
  'transact_faults': [],
}
if libuv_dep.found()
  query_tests += {'loop_libuv': libuv_dep}
endif

foreach name, needs : query_tests
  test(name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [query_fixtures_dep, needs]),
    suite: 'queries', timeout: 300)
endforeach
