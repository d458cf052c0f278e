#include "session/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

static _Atomic(statement *) *bucket_for(const statement_cache *cache, uint64_t hash) {
    return &cache->buckets[hash % cache->bucket_count];
}

cache_entry *cache_find(statement_cache *cache, const statement_text *text) {
    if (!cache->buckets) {
        return NULL;
    }
    const uint64_t hash = hash_text(text->sql);
    for (statement *each = *bucket_for(cache, hash); each; each = each->next) {
        if (each->hash == hash && statement_text_equal(&each->text, text)) {
            cache_entry *const entry = CONTAINER_OF(each, cache_entry, prepared);
            list_remove(&cache->by_use, &entry->link);
            list_append(&cache->by_use, &entry->link);
            return entry;
        }
    }
    return NULL;
}

cache_entry *cache_draft(statement_cache *cache, size_t capacity, const statement_text *text) {
    if (!cache->buckets) {
        cache->bucket_count = capacity / 2 + 1;
        cache->buckets = calloc(cache->bucket_count, sizeof *cache->buckets);
    }
    statement *const made = cache->buckets ? statement_new(sizeof(cache_entry), text) : NULL;
    if (!made) {
        return NULL;
    }
    made->hash = hash_text(text->sql);
    snprintf(made->name, sizeof made->name, RESERVED_PREFIX "%" PRIu64, ++cache->names_given);
    return CONTAINER_OF(made, cache_entry, prepared);
}

cache_entry *cache_victim(const statement_cache *cache, size_t capacity) {
    return cache->by_use.count >= capacity ? CONTAINER_OF(cache->by_use.first, cache_entry, link)
                                           : NULL;
}

void cache_insert(statement_cache *cache, cache_entry *entry) {
    _Atomic(statement *) *const bucket = bucket_for(cache, entry->prepared.hash);
    entry->prepared.next = *bucket;
    *bucket = &entry->prepared;
    list_append(&cache->by_use, &entry->link);
}

void cache_remove(statement_cache *cache, cache_entry *entry) {
    _Atomic(statement *) *place = bucket_for(cache, entry->prepared.hash);
    while (*place != &entry->prepared) {
        place = &(*place)->next;
    }
    *place = entry->prepared.next;
    list_remove(&cache->by_use, &entry->link);
    free(entry);
}

void cache_clear(statement_cache *cache) {
    for (list_node *node = cache->by_use.first; node;) {
        cache_entry *const entry = CONTAINER_OF(node, cache_entry, link);
        node = node->next;
        free(entry);
    }
    free(cache->buckets);
    *cache = (statement_cache){.names_given = cache->names_given, .took = cache->took};
}
