pqpool_dep = declare_dependency(include_directories: public_includes, dependencies: [libpq_dep, threads_dep])
pqpool_static_dep = pqpool_dep
pqpool_internal_dep = pqpool_dep
