/* A hash table from strings to pointers. It owns neither; all zeros is an empty one. */
#pragma once

#include "base/str.h"

#include <stdint.h>

struct map {
    struct map_slot *slots;
    size_t len, cap;
};

/* NULL if it is not there. */
void *map_get(const struct map *map, const char *key);
/* `key` must last as long as the map. Returns whether it is new there. */
bool map_put(struct map *map, const char *key, void *value);
void map_release(struct map *map);

/* Mixes `bytes` into `hash`, quickly. It tells accidents apart, not attacks. */
uint64_t map_hash(uint64_t hash, struct str bytes);
