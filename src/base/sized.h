/* Public structs travel with their size, so that they can grow at the end. */
#ifndef PQPOOL_BASE_SIZED_H
#define PQPOOL_BASE_SIZED_H

#include <string.h>

/* Fields that `from` lacks, or all of them if it is NULL, become zero. */
static inline void copy_sized(void *to, size_t to_size, const void *from, size_t from_size) {
    memset(to, 0, to_size);
    if (from) {
        memcpy(to, from, from_size < to_size ? from_size : to_size);
    }
}

#endif
