/* The soak: money transfers under random faults, on servers of its own. */
#ifndef CHAOS_CHAOS_H
#define CHAOS_CHAOS_H

#include <stdint.h>

/*
 * Prints a timeline and a verdict, and returns the exit status. Runs past `duration_s` if that is
 * too short for every kind of fault. The seed fixes the faults' order and the transfers.
 */
int chaos_run(int threads, int duration_s, uint64_t seed);

#endif
