/*
 * The parking and waiting protocol of src/core/parking.c, src/core/lending.c and src/pool/acquire.c.
 * Double lending fails an assertion. A lost wake-up leaves a thread asleep, an invalid end state.
 *
 * Waiters have no deadline here, so that none can hide a lost wake-up. The gate may be seen open at
 * any time while the oldest waiter's timer is pending, and a releaser's prediction that it will
 * come back is arbitrary, which covers handover_at too.
 * Spin assumes sequential consistency, which suffices: the lock-free steps
 * all act on one word.
 *
 * Each BUG_* removes one safeguard, to show that the model notices.
 */
#define THREADS 3
#ifndef SLOTS
#define SLOTS 2
#endif
#define NONE 255

mtype = { IDLE, LENT, PARKED, AWAKE, ASLEEP, ANSWERED };

/* A slot's word. It is in the parkable list exactly when it is lent or parked, and not pinned. */
mtype state[SLOTS] = IDLE;
bool pinned[SLOTS];
byte borrowers[SLOTS];

bool locked;
byte queue[THREADS];
byte queued;
bool in_queue[THREADS];
bool timer_pending[THREADS];
byte granted[THREADS] = NONE;
mtype signal[THREADS] = AWAKE;
bool woken[THREADS]; /* the futex */
bool gate_open = true;

inline lock() {
    atomic { !locked -> locked = true }
}

inline find_connection() {
    found = NONE;
    s = 0;
    do
    :: atomic { s < SLOTS && found == NONE ->
        /* parking_recall: one fetch_or, after which the slot is the lock's. */
        if
        :: state[s] == LENT ->
#ifndef BUG_NO_PIN
            pinned[s] = true
#else
            skip
#endif
        :: else -> found = s; state[s] = IDLE
        fi;
        s++ }
    :: else -> break
    od;
    s = 0
}

inline dispatch() {
    do
    :: queued > 0 ->
        find_connection();
        if
        :: found == NONE -> break
        :: else -> atomic {
            who = queue[0];
            for (s : 1 .. THREADS - 1) { queue[s - 1] = queue[s] }
            queue[THREADS - 1] = 0;
            s = 0;
            queued--;
            in_queue[who] = false;
            timer_pending[who] = false;
            granted[who] = found;
            state[found] = LENT;
            pinned[found] = queued > 0;
            /* The exchange in unlock_and_wake; only a sleeper gets the system call. */
            woken[who] = signal[who] == ASLEEP;
            signal[who] = ANSWERED;
            who = 0;
            found = 0 }
        fi
    :: else -> break
    od;
    atomic { found = 0; gate_open = queued == 0 || timer_pending[queue[0]] }
}

active [THREADS] proctype borrower() {
    byte mine = NONE, hint = NONE, found, s, who;
    do
    :: break
    :: true ->
        /* The fast path: read the gate, then parking_take. */
        if
        :: hint != NONE && gate_open ->
#ifndef BUG_NO_EXCHANGE
            atomic { if :: state[hint] == PARKED -> state[hint] = LENT; mine = hint :: else fi }
#else
            if :: state[hint] == PARKED -> state[hint] = LENT; mine = hint :: else fi
#endif
        :: true
        fi;
        if
        :: mine == NONE ->
            lock();
            if
            :: gate_open -> /* overtake */
                find_connection();
                atomic {
                    if
                    :: found != NONE -> mine = found; state[mine] = LENT; pinned[mine] = queued > 0
                    :: else
                    fi;
                    found = 0 }
            :: true
            fi;
            if
            :: mine == NONE ->
                atomic {
                    queue[queued] = _pid; queued++;
                    in_queue[_pid] = true; timer_pending[_pid] = true; signal[_pid] = AWAKE }
                dispatch();
                locked = false;
                do
                :: atomic { signal[_pid] == ANSWERED -> break }
                :: atomic { signal[_pid] != ANSWERED -> signal[_pid] = ASLEEP };
                    if
                    :: woken[_pid]
#ifndef BUG_NO_TIMER
                    :: timer_pending[_pid] -> /* lending_wake_up */
                        lock();
                        timer_pending[_pid] = false;
                        if :: in_queue[_pid] -> dispatch() :: else fi;
                        locked = false
#endif
                    fi
                od;
                atomic { mine = granted[_pid]; granted[_pid] = NONE; woken[_pid] = false }
            :: else -> locked = false
            fi
        :: else
        fi;

        atomic { borrowers[mine]++; assert(borrowers[mine] == 1); hint = mine }
        borrowers[mine]--;

        /* parking_put, or else lending_return. A lease with a reset skips straight to the lock. */
        if
        :: atomic { !pinned[mine] -> state[mine] = PARKED; mine = NONE }
        :: true ->
            lock();
            if
            :: queued == 0 || gate_open -> /* nobody waits, or it expects to come back */
                atomic {
                    if :: state[mine] = PARKED :: state[mine] = IDLE fi;
                    pinned[mine] = false; mine = NONE }
            :: queued > 0 ->
                atomic { state[mine] = IDLE; pinned[mine] = false; mine = NONE }
                dispatch()
            fi;
            locked = false
        fi
    od
}
