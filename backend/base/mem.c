#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory) {
    if (!memory) {
        fputs("nvim-agent: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xmalloc(size_t size) {
    return checked(malloc(size ? size : 1));
}

void *xzalloc(size_t size) {
    return memset(xmalloc(size), 0, size);
}

void *xrealloc(void *old, size_t size) {
    return checked(realloc(old, size ? size : 1));
}

void *xmemdup(const void *data, size_t size) {
    return memcpy(xmalloc(size), data, size);
}

char *xstrdup(const char *text) {
    return text ? checked(strdup(text)) : NULL;
}

char *xformat(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&text, format, args);
    va_end(args);
    return checked(len < 0 ? NULL : text);
}

void *vec_grow(void *items, size_t len, size_t *cap, size_t item_size) {
    if (len < *cap)
        return items;
    *cap = *cap ? *cap * 2 : 4;
    return xrealloc(items, *cap * item_size);
}

void vec_close_gap(void *items, size_t index, size_t *len, size_t item_size) {
    char *gap = (char *)items + index * item_size;
    memmove(gap, gap + item_size, (--*len - index) * item_size);
}

void vec_sort_items(void *items, size_t len, size_t item_size, int (*compare)(const void *, const void *)) {
    if (len)
        qsort(items, len, item_size, compare);
}

void strings_take(struct strings *list, char *owned) {
    list->items = vec_grow(list->items, list->len + 1, &list->cap, sizeof(char *));
    list->items[list->len++] = owned;
    list->items[list->len] = NULL;
}

void strings_add_all(struct strings *list, const char *const *texts) {
    for (; *texts; texts++)
        strings_take(list, xstrdup(*texts));
}

void strings_add_once(struct strings *list, const char *text) {
    if (!strings_has(list, text))
        strings_add(list, text);
}

void strings_add_list(struct strings *list, const struct strings *more) {
    vec_each (text, more)
        strings_add(list, *text);
}

bool strings_has(const struct strings *list, const char *text) {
    vec_each (item, list)
        if (strcmp(*item, text) == 0)
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list) {
    vec_sort(list, compare_strings);
}

void strings_release(struct strings *list) {
    vec_each (item, list)
        free(*item);
    vec_release(list);
}

void strings_release_each(struct strings *const *lists) {
    while (*lists)
        strings_release(*lists++);
}
