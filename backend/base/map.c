#include "base/map.h"

#include "base/mem.h"

struct map_slot {
    const char *key;
    uint64_t hash;
    void *value;
};

/* FNV-1a, with the high bits folded into the low ones that choose a slot. */
uint64_t map_hash(uint64_t hash, struct str bytes) {
    hash ^= 0xCBF29CE484222325;
    for (size_t i = 0; i < bytes.len; i++)
        hash = (hash ^ (unsigned char)bytes.data[i]) * 0x100000001B3;
    return hash ^ hash >> 32;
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
