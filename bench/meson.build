subdir('chaos')

bench_sources = files(
  'main.c', 'flags.c', 'comparisons.c', 'targets.c',
  'base/database.c', 'base/program.c', 'base/report.c',
  'measure/rounds.c', 'measure/trial.c', 'measure/workload.c',
  'drivers/event_loop.c', 'drivers/ours.c', 'drivers/peers.c', 'drivers/unpooled.c',
  'wide/burst.c', 'wide/calls.c', 'wide/handoff.c', 'wide/idle.c', 'wide/kernel.c',
  'wide/results.c', 'wide/scale.c', 'wide/stopwatch.c', 'wide/variants.c', 'wide/wide.c',
)
bench_deps = [pqpool_dep, libpq_dep, threads_dep, servers_dep, cc.find_library('m')]
bench_args = ['-DBUILD_DESCRIPTION="@0@, @1@ @2@ -O@3@"'.format(
  meson.project_version(), cc.get_id(), cc.version(), get_option('optimization'))]

# Each peer is built in where it is installed.
apr_deps = [
  dependency('apr-util-1', required: false, include_type: 'system'),
  dependency('apr-1', required: false, include_type: 'system'),
]
if apr_deps[0].found() and apr_deps[1].found()
  bench_sources += files('drivers/apr.c')
  bench_deps += apr_deps
  bench_args += '-DWITH_APR'
endif

zdb_dep = dependency('zdb', required: false, include_type: 'system')
if zdb_dep.found()
  bench_sources += files('drivers/zdb.c')
  bench_deps += zdb_dep
  bench_args += '-DZDB_VERSION="@0@"'.format(zdb_dep.version())
endif

java = find_program('java', required: false)
javac = find_program('javac', required: false)
have_hikari = java.found() and javac.found()
jars = []
foreach name : ['HikariCP', 'postgresql', 'slf4j-api', 'slf4j-nop']
  jars += '/usr/share/java' / name + '.jar'
  have_hikari = have_hikari and import('fs').exists(jars[-1])
endforeach
if have_hikari
  bench_sources += files('drivers/hikari.c')
  bench_sources += custom_target('HikariDriver',
    input: 'drivers/HikariDriver.java',
    output: 'HikariDriver.class',
    command: [javac, '-cp', ':'.join(jars), '-d', '@OUTDIR@', '@INPUT@'],
  )
  bench_args += [
    '-DJAVA_PROGRAM="@0@"'.format(java.full_path()),
    '-DHIKARI_CLASS_PATH="@0@"'.format(':'.join([meson.current_build_dir()] + jars)),
  ]
endif

pqpool_bench = executable('pqpool-bench', bench_sources, chaos_sources,
  c_args: bench_args,
  dependencies: bench_deps,
)

test('bench', find_program('smoke'),
  args: [pqpool_bench, files('../scripts/chart')],
  suite: 'bench',
  timeout: 300,
)
test('chaos', pqpool_bench, args: ['--chaos', '--duration', '20s'], suite: 'chaos', timeout: 300)
