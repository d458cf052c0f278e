/* The wide runs: work that pqpool was not tuned to. Each group adds rows to its own table. */
#ifndef BENCH_WIDE_H
#define BENCH_WIDE_H

#include "base/program.h"
#include "base/report.h"
#include "settings.h"

#include <math.h>

enum { CROWD = 32 };

void wide_calls(const settings *asked);
void wide_hooks(const settings *asked);
void wide_sizes(const settings *asked);
void wide_threads(const settings *asked);
void wide_queue(const settings *asked);
void wide_pools(const settings *asked);
void wide_handoff(const settings *asked);
void wide_transports(const settings *asked);
void wide_results(const settings *asked);
void wide_cache(const settings *asked);
void wide_burst(const settings *asked);
void wide_idle(const settings *asked);
void wide_kernel(const settings *asked);

/* Whether --largest and the server allow this many connections. A shortage is noted. */
bool room_for(const settings *asked, int connections);
/* Notes in the table what could not be run here. */
void left_out(const char *what);
figures measure_alone(contender *pool, schedule timing);
/* `ours`, then APR reslist in the same set-up; all NAN without it. */
void compare_with_apr(const settings *asked, setup ours, figures found[2]);
pqpool_stats stats_now(pqpool *pool);
pqpool_lease await_lease(pqpool_loop *loop);

#endif
