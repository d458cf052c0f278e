/* What this process holds. */
#ifndef SUPPORT_PROCESS_H
#define SUPPORT_PROCESS_H

int thread_count(void);
int descriptor_count(void);
/* Bytes from malloc. 0 under a sanitizer, which replaces the allocator. */
double heap_bytes(void);

#endif
