#include "project/git_status.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "io/work.h"
#include "project/git_index.h"
#include "project/git_objects.h"
#include "project/git_run.h"
#include "project/walk.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_TRACKED = 10000, /* to look at more files would hold up the first send */
    FILES_PER_THREAD = 1000,
    MAX_HASHED_BYTES = 4 << 20, /* in all; after a copy, every file has a new time */
    FILE_COST_BYTES = 4 << 10,
    MAX_REFS_BYTES = 64 << 20,
    MAX_TREES = 20000,
    FIRST_BLOCK_BYTES = 4096,
    SYMBOLIC_REF = 3
};

/* The index against the files */

struct inspection {
    const struct index_file *index;
    const char *root;
    int folder;
    bool *differs; /* for each entry */
    atomic_size_t hashed_bytes;
};

static bool has_other_content(const char *root, const struct index_entry *entry, off_t size) {
    AUTO_BUF(blob);
    unsigned char digest[32];
    buf_addf(&blob, "blob %lld%c", (long long)size, 0);
    if (!file_read(path_format("%s/%s", root, entry->path).text, MAX_HASHED_BYTES, &blob, NULL))
        return true;
    (entry->id.len == sizeof digest ? hash_sha256 : hash_sha1)(buf_str(&blob), digest);
    return !str_equal(entry->id, (struct str){(char *)digest, entry->id.len});
}

static bool may_hash(struct inspection *in, size_t size) {
    size_t cost = size + FILE_COST_BYTES;
    return atomic_fetch_add(&in->hashed_bytes, cost) + cost <= MAX_HASHED_BYTES;
}

static void inspect(void *ctx, size_t at) {
    struct inspection *in = ctx;
    const struct index_entry *entry = &in->index->entries.items[at];
    struct stat now;
    if (!S_ISREG(entry->mode) || entry->is_skipped)
        return;
    size_t size = str_big_endian(entry->head, GIT_SIZE_AT, 4); /* 0 also if git is unsure of it */
    if (entry->stage || entry->is_intended ||
        fstatat(in->folder, entry->path, &now, AT_SYMLINK_NOFOLLOW) < 0 ||
        (size && size != (uint32_t)now.st_size))
        in->differs[at] = true;
    else if (size != (uint32_t)now.st_size ||
             str_big_endian(entry->head, GIT_MODIFIED_AT, 4) != (uint32_t)STAT_TIME(&now, m).tv_sec ||
             str_big_endian(entry->head, GIT_MODIFIED_AT + 4, 4) != (uint32_t)STAT_TIME(&now, m).tv_nsec)
        in->differs[at] =
            may_hash(in, (size_t)now.st_size) && has_other_content(in->root, entry, now.st_size);
}

/* False if some were not looked into. */
static bool add_unstaged(struct strings *paths, const struct index_file *index, const char *root) {
    size_t count = index->entries.len;
    AUTO_CLOSE int folder = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE bool *differs = xzalloc(count + 1);
    AUTO_STRINGS(tracked);
    struct inspection in = {index, root, folder, differs, 0};
    parallel_each(count, count / FILES_PER_THREAD, inspect, &in);
    for (size_t i = 0; i < count; i++) {
        const char *path = index->entries.items[i].path;
        if (differs[i] && !(i && streq(path, index->entries.items[i - 1].path)))
            strings_add(paths, path);
        strings_add(&tracked, path);
    }
    walk_list_untracked(paths, root, &tracked);
    return atomic_load(&in.hashed_bytes) <= MAX_HASHED_BYTES;
}

/* The last commit against the index. Both are in the order of their paths. */

struct comparison {
    struct git_objects objects;
    const struct index_file *index;
    struct buf path;
    size_t next, trees; /* the first entry that has not been compared; how many trees were read */
    struct strings *staged;
};

static const struct index_entry *next_entry(const struct comparison *c) {
    return c->next < c->index->entries.len ? &c->index->entries.items[c->next] : NULL;
}

/* The entries before `path`, or with NULL all that are left, are not in the commit. */
static void pass_added(struct comparison *c, const char *path) {
    for (const struct index_entry *entry; (entry = next_entry(c)) && (!path || strcmp(entry->path, path) < 0);
         c->next++)
        if (!entry->stage && !entry->is_intended)
            strings_add(c->staged, entry->path);
}

static void compare_file(struct comparison *c, size_t mode, struct str id) {
    const struct index_entry *entry = next_entry(c);
    bool is_there = entry && streq(entry->path, c->path.data);
    if (!is_there || (!entry->stage && (entry->mode != mode || !str_equal(entry->id, id))))
        strings_add(c->staged, c->path.data);
    c->next += is_there;
}

/* `path` is the tree's: empty, or with a slash at its end. */
static bool compare_tree(struct comparison *c, struct str id) {
    const struct index_entry *entry = next_entry(c);
    bool is_sparse = entry && streq(entry->path, buf_cstr(&c->path)); /* one entry stands for the folder */
    if (is_sparse || git_index_has_tree(c->index, buf_cstr(&c->path), id)) {
        while ((entry = next_entry(c)) && text_starts(entry->path, buf_cstr(&c->path)))
            c->next++;
        return true;
    }
    AUTO_BUF(tree);
    size_t folder_len = c->path.len;
    bool read = ++c->trees < MAX_TREES && folder_len < PATH_MAX && git_objects_read(&c->objects, id, &tree);
    for (struct str rest = buf_str(&tree), mode, name;
         read && str_next(&rest, ' ', &mode) && str_next(&rest, '\0', &name) && rest.len >= id.len;
         rest = str_from(rest, id.len)) {
        size_t bits = strtoul(mode.data, NULL, 8);
        buf_set_len(&c->path, folder_len);
        buf_addf(&c->path, "%.*s%s", STR_ARGS(name), S_ISDIR(bits) ? "/" : "");
        pass_added(c, c->path.data);
        if (S_ISDIR(bits))
            read = compare_tree(c, str_upto(rest, id.len));
        else
            compare_file(c, bits, str_upto(rest, id.len));
    }
    return read;
}

/* Empty if the branch has no commit yet. */
static struct str find_commit(const char *git, struct str head, char id[32]) {
    if (!str_starts(head, "refs/"))
        return git_parse_id(head, id);
    AUTO_FREE char *line_end = xformat(" %.*s\n", STR_ARGS(head));
    AUTO_BUF(text);
    if (file_read(path_format("%s/%.*s", git, STR_ARGS(head)).text, PATH_MAX, &text, NULL))
        return git_parse_id(buf_str(&text), id);
    file_read(path_format("%s/packed-refs", git).text, MAX_REFS_BYTES, &text, NULL);
    const char *at = str_find(buf_str(&text), str_of(line_end));
    return git_parse_id(at ? str_last_line(str_between(text.data, at)) : str_of(""), id);
}

static bool add_staged(struct strings *paths, const struct index_file *index, const char *git,
                       struct str id) {
    struct comparison c = {.objects.git = git, .index = index, .staged = paths};
    AUTO_BUF(commit);
    char bytes[32];
    bool read = !id.len;
    if (id.len && git_objects_read(&c.objects, id, &commit)) {
        id = git_parse_id(str_from(buf_str(&commit), strlen("tree ")), bytes);
        read = id.len && compare_tree(&c, id);
    }
    if (read)
        pass_added(&c, NULL);
    git_objects_release(&c.objects);
    buf_release(&c.path);
    return read;
}

/* See git's reftable.txt. Refs are sorted, so HEAD is in a table's first block, and shares no start with the
 * name before it. Its record is a 0, its name's length and its type, the name, a number and the value. */
static bool read_head_in_table(const char *path, struct buf *head) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    char bytes[FIRST_BLOCK_BYTES];
    ssize_t len = read(fd, bytes, sizeof bytes);
    for (struct str rest = {bytes, (size_t)GREATER(len, 0)}; rest.len > 2; rest = str_from(rest, 1)) {
        struct str record = str_from(rest, 2);
        if (rest.data[0] || rest.data[1] >> 3 != 4 || !str_skip(&record, "HEAD"))
            continue;
        git_take_distance(&record);
        size_t name_len = (rest.data[1] & 7) == SYMBOLIC_REF ? git_take_distance(&record) : 0;
        buf_add(head, str_upto(record, name_len));
        return true;
    }
    return false;
}

/* A branch's full name, or else a commit's hash, which a reftable leaves empty. */
static char *read_head(const char *root, bool *in_reftable) {
    AUTO_BUF(text);
    AUTO_BUF(tables);
    if (!file_read(git_own_file(root, "HEAD").text, PATH_MAX, &text, NULL))
        return NULL;
    if ((*in_reftable = strstr(buf_cstr(&text), "/.invalid"))) {
        struct path folder = git_own_file(root, "reftable");
        file_read(path_format("%s/tables.list", folder.text).text, FIRST_BLOCK_BYTES, &tables, NULL);
        str_each (table, buf_str(&tables), '\n') { /* the newest comes last */
            AUTO_BUF(newer);
            if (read_head_in_table(path_format("%s/%.*s", folder.text, STR_ARGS(table)).text, &newer))
                buf_move(&text, &newer);
        }
    }
    struct str head = str_trim(buf_str(&text));
    str_skip(&head, "ref: ");
    return str_dup(head);
}

static char *branch_of(struct str head) {
    return str_skip(&head, "refs/heads/") ? str_dup(head) : xstrdup("none (detached)");
}

char *git_branch(const char *root) {
    AUTO_FREE char *head = read_head(root, &(bool){false});
    return head ? branch_of(str_of(head)) : NULL;
}

void git_status_read(struct git_status *status, const char *root) {
    bool in_reftable;
    AUTO_FREE char *head = read_head(root, &in_reftable);
    AUTO_FREE char *git = head ? git_common_folder(root) : NULL;
    AUTO(git_index_release) struct index_file index = {0};
    AUTO_BUF(commit);
    char id[32];
    status->branch = head ? branch_of(str_of(head)) : NULL;
    if (!git || git_index_count(root) > MAX_TRACKED || !git_index_load(&index, root))
        return;
    if (in_reftable)
        git_run((struct git_call){root, .args = GIT_ARGS("rev-parse", "-q", "HEAD")}, &commit);
    struct str last = find_commit(git, in_reftable ? buf_str(&commit) : str_of(head), id);
    status->complete = add_unstaged(&status->unstaged, &index, root);
    status->complete &= (last.len || !in_reftable) && add_staged(&status->staged, &index, git, last);
}

void git_status_release(struct git_status *status) {
    free(status->branch);
    strings_release(&status->staged);
    strings_release(&status->unstaged);
}
