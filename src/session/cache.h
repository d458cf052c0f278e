/* One connection's cached statements, least recently used first. All zeroes is an empty cache. */
#ifndef PQPOOL_SESSION_CACHE_H
#define PQPOOL_SESSION_CACHE_H

#include "base/list.h"
#include "base/nanos.h"
#include "session/catalog.h"

typedef struct {
    statement prepared;
    list_node link;
    bool stale; /* to be prepared afresh at its next use */
} cache_entry;

typedef struct {
    list by_use;
    _Atomic(statement *) *buckets; /* atomic only to match statement.next */
    size_t bucket_count;
    uint64_t names_given;
    size_t age; /* resets since it was empty */
    nanos took; /* by statements that it could serve, since the last reset */
} statement_cache;

/* A hit becomes the most recently used. */
cache_entry *cache_find(statement_cache *cache, const statement_text *text);

/* A newly named entry, for cache_insert or free(). NULL when out of memory. */
cache_entry *cache_draft(statement_cache *cache, size_t capacity, const statement_text *text);

/* The entry that must go before another is added, or NULL. */
cache_entry *cache_victim(const statement_cache *cache, size_t capacity);

void cache_insert(statement_cache *cache, cache_entry *entry);
void cache_remove(statement_cache *cache, cache_entry *entry);
void cache_clear(statement_cache *cache);

#endif
