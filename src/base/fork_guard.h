/* Keeps fork() from catching a pool thread inside a library that takes global locks. */
#ifndef PQPOOL_BASE_FORK_GUARD_H
#define PQPOOL_BASE_FORK_GUARD_H

/* Bracket such calls. They do not nest. */
void fork_hold_off(void);
void fork_allow(void);

/* For the fork handlers: before, in the parent, and in the child. */
void fork_guard_close(void);
void fork_guard_open(void);
void fork_guard_reset(void);

#endif
