chaos_sources = files('audit.c', 'chaos.c', 'faults.c', 'gauges.c', 'site.c', 'tellers.c')
