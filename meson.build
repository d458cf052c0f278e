project('pqpool', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=release', 'debug=true'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')

libpq_dep = dependency('libpq', version: '>=14')
threads_dep = dependency('threads')
public_includes = include_directories('include')

subdir('src')

# A project that uses pqpool as a subproject gets the library alone.
developing = not meson.is_subproject()
check_dep = dependency('check', required: get_option('tests').disable_auto_if(not developing))
build_bench = get_option('bench').disable_auto_if(not developing).allowed()

if check_dep.found() or build_bench
  subdir('test/support')
endif
if build_bench
  subdir('bench')
endif
if check_dep.found()
  subdir('examples')
  subdir('test')
endif
