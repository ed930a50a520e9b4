/* Allocation that aborts when memory runs out, scoped clean-up, and growable arrays. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

/* AUTO(fn) calls fn with the variable's address when it leaves scope. */
#define AUTO(fn) __attribute__((cleanup(fn)))
#define AUTO_FREE AUTO(free_pointee)
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* A heap copy of a struct literal: NEW(struct point, .x = 1). */
#define NEW(type, ...) ((type *)xmemdup(&(type){__VA_ARGS__}, sizeof(type)))

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xzalloc(size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *data, size_t size) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xformat(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));

/* Frees `*slot`, and puts `owned` there. It may have been made from the old one. */
static inline void string_replace(char **slot, char *owned) {
    free(*slot);
    *slot = owned;
}

static inline void free_pointee(void *pointer) {
    free(*(void **)pointer);
}

/* A growable array; all zeros is an empty one. Pushing moves the items. */
#define VEC(type)                                                                                            \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t len, cap;                                                                                     \
    }
#define vec_push(vec, ...)                                                                                   \
    ((vec)->items = vec_grow((vec)->items, (vec)->len, &(vec)->cap, sizeof *(vec)->items),                   \
     (vec)->items[(vec)->len] = (__VA_ARGS__), (void)(vec)->len++)
#define vec_remove(vec, index) vec_close_gap((vec)->items, (index), &(vec)->len, sizeof *(vec)->items)
/* Removes the items that equal `value`, a pointer or a number. */
#define vec_remove_item(vec, value)                                                                          \
    do {                                                                                                     \
        for (size_t at_ = (vec)->len; at_-- > 0;)                                                            \
            if ((vec)->items[at_] == (value))                                                                \
                vec_remove(vec, at_);                                                                        \
    } while (0)
#define vec_sort(vec, compare) vec_sort_items((vec)->items, (vec)->len, sizeof *(vec)->items, compare)
#define vec_last(vec) ((vec)->len ? &(vec)->items[(vec)->len - 1] : NULL)
#define vec_release(vec) (free((vec)->items), (vec)->items = NULL, (void)((vec)->len = (vec)->cap = 0))
/* Declares `item` as a pointer to each item in turn. */
#define vec_each(item, vec)                                                                                  \
    for (__typeof__(&*(vec)->items) item = (vec)->items; item && item < (vec)->items + (vec)->len; item++)

void *vec_grow(void *items, size_t len, size_t *cap, size_t item_size) __attribute__((returns_nonnull));
void vec_close_gap(void *items, size_t index, size_t *len, size_t item_size);
/* qsort() may not be given NULL, even for no items. */
void vec_sort_items(void *items, size_t len, size_t item_size, int (*compare)(const void *, const void *));

/* Owned strings. `items` is NULL-terminated once anything was added, so it can serve as an argv. */
struct strings {
    char **items;
    size_t len, cap;
};

/* Declares an empty list that is released when it leaves scope. */
#define AUTO_STRINGS(name) AUTO(strings_release) struct strings name = {0}

/* Takes `owned`. */
void strings_take(struct strings *list, char *owned);
#define strings_addf(list, ...) strings_take(list, xformat(__VA_ARGS__))
/* Copies each of its arguments. */
#define strings_add(list, ...) strings_add_all(list, (const char *const[]){__VA_ARGS__, NULL})
void strings_add_all(struct strings *list, const char *const *texts);
void strings_add_once(struct strings *list, const char *text);
void strings_add_list(struct strings *list, const struct strings *more);
bool strings_has(const struct strings *list, const char *text);
void strings_sort(struct strings *list);
void strings_release(struct strings *list);
#define strings_release_all(...) strings_release_each((struct strings *const[]){__VA_ARGS__, NULL})
void strings_release_each(struct strings *const *lists);
