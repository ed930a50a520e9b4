#include "project/git_index.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "project/git_objects.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum {
    MAX_INDEX_BYTES = 256 << 20,
    HEADER_BYTES = 12,
    STAT_BYTES = 40,
    MODE_AT = 24,
    SHA1_BYTES = 20,
    SHA256_BYTES = 32,
    FLAG_ASSUMED = 0x8000,
    FLAG_EXTENDED = 0x4000,
    STAGE_MASK = 0x3000,
    NAME_LEN_MASK = 0xFFF,
    EXTRA_SKIPPED = 0x4000,
    EXTRA_INTENDED = 0x2000
};

void git_index_release(struct index_file *index) {
    vec_each (entry, &index->entries)
        free(entry->path);
    vec_release(&index->entries);
    map_release(&index->trees);
    strings_release(&index->folders);
    buf_release(&index->bytes);
}

static struct index_entry entry_of(const char *path, struct str head, size_t hash_bytes) {
    size_t flags = str_big_endian(head, STAT_BYTES + hash_bytes, 4);
    return (struct index_entry){.path = xstrdup(path),
                                .head = head,
                                .id = str_upto(str_from(head, STAT_BYTES), hash_bytes),
                                .mode = str_big_endian(head, MODE_AT, 4),
                                .stage = flags >> 16 & STAGE_MASK,
                                .is_skipped = flags >> 16 & FLAG_ASSUMED || flags & EXTRA_SKIPPED,
                                .is_intended = flags & EXTRA_INTENDED};
}

static bool parse_as(struct index_file *index, struct str bytes, size_t hash_bytes) {
    bool compressed = str_big_endian(bytes, 4, 4) == 4;
    struct str rest = str_from(bytes, HEADER_BYTES), tail;
    AUTO_BUF(name);
    git_index_release(index);
    index->hash_bytes = hash_bytes;
    for (size_t count = str_big_endian(bytes, 8, 4); count > 0; count--) {
        size_t start = rest.len, flags = str_big_endian(rest, STAT_BYTES + hash_bytes, 2);
        struct str head = str_upto(rest, STAT_BYTES + hash_bytes + (flags & FLAG_EXTENDED ? 4 : 2));
        rest = str_from(rest, head.len);
        size_t dropped = compressed ? git_take_distance(&rest) : name.len;
        if (dropped > name.len || !str_next(&rest, '\0', &tail))
            return false;
        buf_set_len(&name, name.len - dropped);
        buf_add(&name, tail);
        if (!name.len || name.len > PATH_MAX || LESSER(name.len, NAME_LEN_MASK) != (flags & NAME_LEN_MASK))
            return false;
        vec_push(&index->entries, entry_of(name.data, head, hash_bytes));
        rest = str_from(rest, compressed ? 0 : (rest.len - start) % 8);
    }
    index->extensions = str_upto(rest, rest.len - LESSER(rest.len, hash_bytes));
    return true;
}

static bool parse(struct index_file *index, struct str bytes) {
    return parse_as(index, bytes, SHA1_BYTES) || parse_as(index, bytes, SHA256_BYTES);
}

bool git_index_has(const struct strings *paths, const char *path, bool is_folder) {
    AUTO_FREE char *folder = is_folder ? path_join(path, "") : NULL;
    const char *wanted = is_folder ? folder : path;
    size_t low = 0, high = paths->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(paths->items[middle], wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < paths->len &&
           (is_folder ? text_starts(paths->items[low], wanted) : streq(paths->items[low], wanted));
}

size_t git_index_count(const char *root) {
    AUTO_CLOSE int fd = open(git_own_file(root, "index").text, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    char header[HEADER_BYTES];
    return read(fd, header, sizeof header) == sizeof header
               ? str_big_endian((struct str){header, sizeof header}, 8, 4)
               : 0;
}

/* Its `data` is NULL if there is none. */
static struct str extension(const struct index_file *index, const char *name) {
    for (struct str rest = index->extensions; rest.len >= 8;
         rest = str_from(rest, 8 + str_big_endian(rest, 4, 4)))
        if (str_starts(rest, name))
            return str_upto(str_from(rest, 8), str_big_endian(rest, 4, 4));
    return (struct str){0};
}

/* Each tree is "NAME\0ENTRIES SUBTREES\n", its hash unless ENTRIES is -1, and then its subtrees. */
static void take_tree(struct index_file *index, struct str *rest, const char *parent) {
    struct str name, entries, subtrees;
    if (!str_next(rest, '\0', &name) || !str_next(rest, ' ', &entries) || !str_next(rest, '\n', &subtrees) ||
        (parent && strlen(parent) > PATH_MAX))
        return;
    char *path = parent ? xformat("%s%.*s/", parent, STR_ARGS(name)) : xstrdup("");
    strings_take(&index->folders, path);
    if (!str_starts(entries, "-") && rest->len >= index->hash_bytes) {
        map_put(&index->trees, path, (void *)rest->data);
        *rest = str_from(*rest, index->hash_bytes);
    }
    for (long left = strtol(subtrees.data, NULL, 10); left > 0 && rest->len; left--)
        take_tree(index, rest, path);
}

static bool read_index(struct index_file *index, const char *root) {
    struct path path = git_own_file(root, "index");
    struct buf bytes = {0};
    bool read = file_read(path.text, MAX_INDEX_BYTES, &bytes, NULL) ? parse(index, buf_str(&bytes))
                                                                    : !file_exists(path.text);
    index->bytes = bytes;
    return read;
}

bool git_index_load(struct index_file *index, const char *root) {
    if (!read_index(index, root) || extension(index, "link").data)
        return false;
    struct str trees = extension(index, "TREE");
    take_tree(index, &trees, NULL);
    return true;
}

bool git_index_has_tree(const struct index_file *index, const char *folder, struct str id) {
    const char *own = map_get(&index->trees, folder);
    return own && str_equal(id, (struct str){own, index->hash_bytes});
}

void git_index_read(const char *root, struct strings *paths) {
    AUTO(git_index_release) struct index_file index = {0};
    if (!read_index(&index, root))
        return;
    vec_each (entry, &index.entries)
        strings_take(paths, entry->path);
    index.entries.len = 0;
}

/* An extension with a capital is only a cache, and can be left out. */
static bool parse_plain(struct index_file *index, struct str bytes) {
    return (!bytes.len || str_starts(bytes, "DIRC")) && parse(index, bytes) &&
           !extension(index, "link").data && !extension(index, "sdir").data;
}

/* NULL, for none, comes last. */
static int compare(const struct index_entry *a, const struct index_entry *b) {
    int order = a && b ? strcmp(a->path, b->path) : !a - !b;
    return order || !a ? order : (int)a->stage - (int)b->stage;
}

static bool same_entry(const struct index_entry *a, const struct index_entry *b) {
    return a && b ? compare(a, b) == 0 && a->mode == b->mode &&
                        str_equal(str_from(a->head, STAT_BYTES), str_from(b->head, STAT_BYTES))
                  : a == b;
}

static const struct index_entry *entry_at(const struct index_file *index, size_t at) {
    return at < index->entries.len ? &index->entries.items[at] : NULL;
}

bool git_index_equal(struct str a, struct str b) {
    AUTO(git_index_release) struct index_file left = {0};
    AUTO(git_index_release) struct index_file right = {0};
    bool equal = parse_plain(&left, a) && parse_plain(&right, b);
    for (size_t i = 0; equal && i < GREATER(left.entries.len, right.entries.len); i++)
        equal = same_entry(entry_at(&left, i), entry_at(&right, i));
    return equal;
}

static bool merge_entries(struct buf *out, const struct index_file sides[3]) {
    static const char zeros[8];
    for (size_t at[3] = {0}, count = 0;;) {
        const struct index_entry *first = NULL, *same[3];
        for (int i = 0; i < 3; i++)
            first = compare(entry_at(&sides[i], at[i]), first) < 0 ? entry_at(&sides[i], at[i]) : first;
        if (!first)
            return true;
        for (int i = 0; i < 3; i++)
            same[i] = compare(entry_at(&sides[i], at[i]), first) ? NULL : entry_at(&sides[i], at[i]++);
        const struct index_entry *taken =
            same_entry(same[0], same[2]) || same_entry(same[1], same[2]) ? same[1] : same[2];
        if (taken != same[1] && !same_entry(same[0], same[1]))
            return false;
        if (!taken)
            continue;
        buf_add(out, taken->head);
        buf_adds(out, taken->path);
        buf_add(out, (struct str){zeros, 8 - (taken->head.len + strlen(taken->path)) % 8});
        count++;
        for (int i = 0; i < 4; i++)
            out->data[8 + i] = (char)(count >> (24 - 8 * i));
    }
}

bool git_index_merge(struct buf *out, struct str base, struct str ours, struct str theirs) {
    struct index_file sides[3] = {0};
    size_t hash_bytes = ours.len == HEADER_BYTES + SHA256_BYTES ? SHA256_BYTES : SHA1_BYTES;
    unsigned char digest[SHA256_BYTES];
    buf_add(out, (struct str){"DIRC\0\0\0\3\0\0\0\0", HEADER_BYTES});
    bool merged = parse_plain(&sides[0], base) && parse_plain(&sides[1], ours) &&
                  parse_plain(&sides[2], theirs) && merge_entries(out, sides);
    for (int i = 0; i < 3; i++) {
        hash_bytes = GREATER(hash_bytes, sides[i].hash_bytes);
        git_index_release(&sides[i]);
    }
    (hash_bytes == SHA1_BYTES ? hash_sha1 : hash_sha256)(buf_str(out), digest);
    buf_add(out, (struct str){(char *)digest, hash_bytes});
    return merged;
}
