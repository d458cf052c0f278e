libuv_dep = dependency('libuv', required: false)

examples = [
  executable('guestbook', 'guestbook.c', dependencies: pqpool_dep),
  executable('jobs', 'jobs.c', dependencies: pqpool_dep),
  executable('tenants', 'tenants.c', dependencies: [pqpool_dep, threads_dep]),
]
if libuv_dep.found()
  examples += executable('tickets', 'tickets.c', dependencies: [pqpool_dep, libuv_dep])
endif
