/* Context switches and system calls for each borrow. The calls are counted by tracing a child. */
#include "wide/wide.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum { SEND, RECEIVE, POLL, FUTEX, OTHER, KINDS } call_class;

static const char *const class_names[KINDS] = {"send", "receive", "poll", "futex", "other"};

static call_class class_of(uint64_t number) {
    switch (number) {
    case SYS_sendto:
        return SEND;
    case SYS_recvfrom:
        return RECEIVE;
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        return POLL;
    case SYS_futex:
        return FUTEX;
    default:
        return OTHER;
    }
}

static _Noreturn void be_traced(const setup *plan, schedule timing, double *cycles) {
    contender *pool = NULL;
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0) {
        pool = plan->driver->open(plan);
        run_trial(pool, timing.duration_ns / 2);
        *cycles = run_trial(pool, timing.duration_ns * timing.rounds).of[CYCLES];
    }
    _exit(pool != NULL && error_count() > 0);
}

/* A trial calls getrusage as its clock starts and stops; the last trial's counts are kept. */
static void follow(pid_t child, double counts[KINDS]) {
    bool counting = false;
    int status = 0;
    pid_t thread = waitpid(child, &status, 0);
    ptrace(PTRACE_SETOPTIONS, child, NULL,
           PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
    for (; thread > 0 && (thread != child || WIFSTOPPED(status));
         thread = waitpid(-1, &status, __WALL)) {
        const int stop = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        const bool at_call = stop == (SIGTRAP | 0x80);
        struct __ptrace_syscall_info call = {0};
        if (at_call && ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, &call) > 0 &&
            call.op == PTRACE_SYSCALL_INFO_ENTRY) {
            if (call.entry.nr != SYS_getrusage) {
                counts[class_of(call.entry.nr)] += counting;
            } else if ((counting = !counting)) {
                memset(counts, 0, KINDS * sizeof *counts);
            }
        }
        const bool from_tracing = at_call || stop == SIGTRAP || stop == SIGSTOP;
        ptrace(PTRACE_SYSCALL, thread, NULL, from_tracing ? 0L : (long)stop);
    }
    if (status != 0) {
        count_error("the traced run failed");
    }
}

/* All NAN where tracing is forbidden. */
static void report_system_calls(const setup *plan, schedule timing) {
    progress("%s x%d, tracing: %s", plan->work->name, plan->threads, setup_title(plan));
    double *cycles =
        mmap(NULL, sizeof *cycles, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (cycles == MAP_FAILED) {
        fail("out of memory");
    }
    *cycles = NAN;
    const pid_t child = fork();
    if (child < 0) {
        fail("cannot fork");
    }
    if (child == 0) {
        be_traced(plan, timing, cycles);
    }
    double counts[KINDS] = {0};
    follow(child, counts);
    for (call_class each = 0; each < KINDS; each++) {
        cell_number(class_names[each], counts[each] / *cycles);
    }
    munmap(cycles, sizeof *cycles);
}

void wide_kernel(const settings *asked) {
    static const struct {
        workload_id work;
        int threads;
        const char *options;
        peer_id peer; /* PEERS for pqpool itself */
    } rows[] = {
        {WORK_EMPTY, 1, NULL, PEERS},
        {WORK_EMPTY, CROWD, NULL, PEERS},
        {WORK_POINT, 1, NULL, PEERS},
        {WORK_POINT, 1, "reset=off", PEERS},
        {WORK_POINT, 1, NULL, DEDICATED},
        {WORK_POINT, CROWD, NULL, PEERS},
        {WORK_POINT, CROWD, "reset=off", PEERS},
        {WORK_POINT, CROWD, NULL, APR},
        {WORK_EXEC, 1, NULL, PEERS},
        {WORK_EXEC, CROWD, NULL, PEERS},
        {WORK_TRANSACT, 1, NULL, PEERS},
        {WORK_LOOP, CROWD, NULL, PEERS},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        setup plan = usual_setup(asked, rows[i].work, rows[i].threads);
        plan.options = rows[i].options;
        if (rows[i].peer != PEERS) {
            if (!asked->peers[rows[i].peer]) {
                continue;
            }
            plan = with_peer(plan, rows[i].peer);
        }
        outcome result;
        compare(&plan, 1, asked->timing, &result);
        cell_text("work", format("%s x%d", plan.work->name, plan.threads));
        cell_text("pool", setup_title(&plan));
        cell_number("CPU_us", result.median.of[CPU_NS] / NS_PER_US);
        cell_number("switches", result.median.of[SWITCHES]);
        report_system_calls(&plan, asked->timing);
        row_end();
    }
}
