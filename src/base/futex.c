#include "base/futex.h"

#include "base/clock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void futex_wait(_Atomic uint32_t *word, uint32_t expected, nanos deadline) {
    const struct timespec until = to_timespec(deadline);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline == NEVER ? NULL : &until,
            NULL, FUTEX_BITSET_MATCH_ANY);
}

void futex_await_zero(_Atomic uint32_t *word, nanos deadline) {
    for (uint32_t seen; (seen = *word) != 0 && clock_now() < deadline;) {
        futex_wait(word, seen, deadline);
    }
}

void futex_wake(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
