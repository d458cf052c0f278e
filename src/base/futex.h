/* Sleeping on a word until a deadline. */
#ifndef PQPOOL_BASE_FUTEX_H
#define PQPOOL_BASE_FUTEX_H

#include "base/nanos.h"

#include <stdatomic.h>

/* Sleeps while `*word` is `expected`, at most until `deadline`. May return early. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, nanos deadline);

void futex_await_zero(_Atomic uint32_t *word, nanos deadline);

/* Reads nothing, so the word may already be gone. */
void futex_wake(_Atomic uint32_t *word);

#endif
