promtool = find_program('promtool', required: false)

adoption_dep = declare_dependency(
  link_with: static_library('adoption', 'load.c', 'program.c', 'reports.c',
    dependencies: query_fixtures_dep),
  compile_args: [
    '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    '-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
    '-DHAVE_LIBUV=@0@'.format(libuv_dep.found()),
    '-DHAVE_PROMTOOL=@0@'.format(promtool.found()),
  ],
  dependencies: query_fixtures_dep,
)

foreach name : [
  'config',
  'control',
  'dump',
  'examples',
  'hook_effects',
  'hook_rules',
  'metrics',
  'secrets',
  'stats',
]
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: adoption_dep),
    depends: name == 'examples' ? examples : [], suite: 'adoption', timeout: 300)
endforeach

# The suite "packaging" is left out of sanitizer runs, which would only repeat it.
plain_only = ['adoption', 'packaging']
test('interface', find_program('packaging/interface'), args: [pqpool_shared, pqpool_static],
  suite: plain_only, timeout: 120)
test('docs', find_program('packaging/docs'), suite: plain_only, timeout: 120)
test('install', find_program('packaging/install'), suite: plain_only, timeout: 600, priority: 1)
test('fuzz', find_program('fuzz/run'), args: ['-seed=1', '-runs=20000'],
  suite: plain_only, timeout: 300)
if promtool.found()
  test('alerts', promtool,
    args: ['test', 'rules', files('../../contrib/prometheus/alerts_test.yml')], suite: plain_only)
endif

# Built here as well, so that the linters see it.
static_library('fuzz_parser', 'fuzz/parser.c', dependencies: pqpool_dep, build_by_default: false)
