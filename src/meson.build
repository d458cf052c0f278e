sources = files(
  'base/clock.c',
  'base/error.c',
  'base/fork_guard.c',
  'base/futex.c',
  'base/histogram.c',
  'base/log.c',
  'base/text.c',
  'config/config.c',
  'config/conninfo.c',
  'config/number.c',
  'config/options.c',
  'config/parser.c',
  'config/suggest.c',
  'core/control.c',
  'core/core.c',
  'core/deque.c',
  'core/growth.c',
  'core/hosts.c',
  'core/lending.c',
  'core/parking.c',
  'core/semaphore.c',
  'core/upkeep.c',
  'pool/acquire.c',
  'pool/borrow.c',
  'pool/connection.c',
  'pool/connector.c',
  'pool/control.c',
  'pool/dial.c',
  'pool/explain.c',
  'pool/fork.c',
  'pool/interrupt.c',
  'pool/lease.c',
  'pool/lifecycle.c',
  'pool/logging.c',
  'pool/loop.c',
  'pool/maintenance.c',
  'pool/pool.c',
  'pool/release.c',
  'pool/stats.c',
  'pool/unlock.c',
  'pool/validator.c',
  'pool/workers.c',
  'query/batch.c',
  'query/call.c',
  'query/classify.c',
  'query/exec.c',
  'query/transact.c',
  'report/dump.c',
  'report/metrics.c',
  'session/cache.c',
  'session/catalog.c',
  'session/chores.c',
  'session/prepare.c',
  'session/reset.c',
  'session/route.c',
  'session/session.c',
  'session/socket.c',
  'session/trial.c',
  'session/watch.c',
)

strict_warnings = cc.get_supported_arguments(
  '-Wconversion', '-Wshadow', '-Wcast-qual', '-Wformat=2', '-Wmissing-prototypes',
  '-Wstrict-prototypes', '-Wundef', '-Wvla', '-Wwrite-strings', '-Wdouble-promotion',
)
dependencies = [libpq_dep, threads_dep]

# -fno-plt shortens the fast path's calls into libpq, and a lease written as one vector is slow to
# read back. -fno-lto keeps the objects fit for objcopy.
objects = static_library('pqpool-objects', sources,
  c_args: strict_warnings + ['-fno-plt', '-fno-tree-slp-vectorize', '-fno-lto'],
  include_directories: public_includes,
  dependencies: dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

# nodelete: libpq results call the library's event proc for as long as they live.
pqpool_shared = shared_library('pqpool',
  link_whole: objects,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'pqpool.map', '-Wl,-z,nodelete'],
  link_depends: 'pqpool.map',
  dependencies: dependencies,
  version: meson.project_version(),
  install: true,
)

# Visibility means nothing inside an archive, so the internal names are made local to one object.
merged = custom_target('pqpool-merged',
  input: objects,
  output: 'merged.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@'],
)
sealed = custom_target('pqpool-sealed',
  input: merged,
  output: 'pqpool.o',
  command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'],
)
pqpool_static = static_library('pqpool', sealed, dependencies: dependencies, pic: true, install: true)

install_headers('../include/pqpool.h')
import('pkgconfig').generate(pqpool_shared,
  description: 'A PostgreSQL connection pool for C',
  requires: libpq_dep,
)

pqpool_dep = declare_dependency(
  link_with: pqpool_shared, include_directories: public_includes, dependencies: dependencies)
pqpool_static_dep = declare_dependency(
  link_with: pqpool_static, include_directories: public_includes, dependencies: dependencies)
meson.override_dependency('pqpool',
  get_option('default_library') == 'static' ? pqpool_static_dep : pqpool_dep)

# For unit tests, which reach past the public header.
pqpool_internal_dep = declare_dependency(
  link_with: objects, include_directories: [public_includes, '.'], dependencies: dependencies)
