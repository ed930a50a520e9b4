#include "base/map.h"

#include "base/mem.h"

struct map_slot {
    const char *key;
    uint64_t hash;
    void *value;
};

/* A word at a time, with the high bits folded into the low ones that choose a slot. */
static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 32;
}

uint64_t map_hash(uint64_t hash, struct str bytes) {
    uint64_t word, tail = 0;
    size_t at = 0;
    for (; bytes.len - at >= sizeof word; at += sizeof word) {
        memcpy(&word, bytes.data + at, sizeof word);
        hash = mix(hash, word);
    }
    for (; at < bytes.len; at++)
        tail = tail << 8 | (unsigned char)bytes.data[at];
    return mix(mix(hash, tail), bytes.len + 1);
}

static struct map_slot *find(const struct map *map, const char *key, uint64_t hash) {
    for (size_t i = hash;; i++) {
        struct map_slot *slot = &map->slots[i & (map->cap - 1)];
        if (!slot->key || (slot->hash == hash && streq(slot->key, key)))
            return slot;
    }
}

static void grow(struct map *map) {
    struct map old = *map;
    map->cap = GREATER(old.cap * 2, 16);
    map->slots = xzalloc(map->cap * sizeof *map->slots);
    for (size_t i = 0; i < old.cap; i++)
        if (old.slots[i].key)
            *find(map, old.slots[i].key, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

void *map_get(const struct map *map, const char *key) {
    return map->len ? find(map, key, map_hash(0, str_of(key)))->value : NULL;
}

bool map_put(struct map *map, const char *key, void *value) {
    if (map->len >= map->cap / 2)
        grow(map);
    uint64_t hash = map_hash(0, str_of(key));
    struct map_slot *slot = find(map, key, hash);
    bool is_new = !slot->key;
    map->len += is_new;
    *slot = (struct map_slot){key, hash, value};
    return is_new;
}

void map_release(struct map *map) {
    free(map->slots);
    *map = (struct map){0};
}
