#include "session/branch_tree.h"

#include "base/file.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    PIECE_BYTES = 512 << 10
};

/* Reading the tree */

void branches_close(struct session *session) {
    struct branches *tree = session->branches;
    if (!tree)
        return;
    vec_each (node, &tree->all) {
        vec_release(&(*node)->children);
        cJSON_Delete((*node)->record);
        free(*node);
    }
    vec_release(&tree->all);
    vec_release(&tree->root.children);
    map_release(&tree->by_id);
    free(tree->path);
    free(tree);
    session->branches = NULL;
}

/* One that a kill cut short is passed over. */
static void take_entry(struct branches *tree, struct str entry, off_t at) {
    struct str line = str_first_line(entry);
    struct extent text = {at + (off_t)line.len + 1, str_from(entry, line.len + 1).len};
    AUTO_JSON cJSON *record = json_parse(line, NULL);
    const char *id = cJSON_GetStringValue(json_first(record));
    struct node *node = id_is_valid(id) ? map_get(&tree->by_id, id) : NULL;
    struct node *parent = map_get(&tree->by_id, json_get_text(record, "parent"));
    if (node && json_get(record, "at"))
        node->visited = ++tree->visits;
    if (node && json_get(record, "hide"))
        json_set(node->record, "hidden", json_bool(true));
    if (!id_is_valid(id) || !parent || !text.len || json_get_int(record, "bytes") != (int64_t)text.len)
        return;
    if (!node) {
        node = NEW(struct node, .parent = parent, .depth = parent->depth + 1);
        snprintf(node->id.text, sizeof node->id.text, "%s", id);
        map_put(&tree->by_id, node->id.text, node);
        vec_push(&parent->children, node);
        vec_push(&tree->all, node);
    }
    node->text = text;
    if (json_get(record, "asked"))
        node->asked = (struct extent){text.at, LESSER((size_t)json_get_int(record, "asked"), text.len)};
    cJSON_Delete(node->record);
    node->record = record;
    record = NULL;
}

/* `added` is what follows in the file. Its last entry may not be whole yet. */
static void take_entries(struct branches *tree, struct str added) {
    for (struct str entry; str_next(&added, '\0', &entry) && str_end(entry) < added.data;) {
        take_entry(tree, entry, tree->read);
        tree->read += (off_t)entry.len + 1;
    }
}

bool extent_read(int fd, struct extent piece, struct buf *out) {
    bool whole = pread(fd, buf_reserve(out, piece.len), piece.len, piece.at) == (ssize_t)piece.len;
    buf_set_len(out, out->len + (whole ? piece.len : 0));
    return whole;
}

/* In pieces, as the file has all that was ever said. They grow until an entry fits. */
static void read_entries(struct branches *tree, int fd) {
    AUTO_BUF(piece);
    for (off_t size = lseek(fd, 0, SEEK_END), at = tree->read, end = at; end < size; at = tree->read) {
        end = LESSER(size, 2 * end - at + PIECE_BYTES);
        buf_clear(&piece);
        extent_read(fd, (struct extent){at, (size_t)(end - at)}, &piece);
        take_entries(tree, buf_str(&piece));
    }
}

struct branches *branches_of(struct session *session) {
    AUTO_FREE char *path = path_join(session->workspace.store.folder, BRANCHES_FILE);
    if (session->branches && !streq(session->branches->path, path))
        branches_close(session);
    if (!session->branches) {
        session->branches = NEW(struct branches, .path = xstrdup(path));
        map_put(&session->branches->by_id, "", &session->branches->root);
    }
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    read_entries(session->branches, fd);
    return session->branches;
}

struct node *branches_find(struct session *session, const char *id) {
    return map_get(&branches_of(session)->by_id, id);
}

bool node_is_shown(const struct node *node) {
    return node->children.len || !json_get(node->record, "hidden");
}

const struct node *node_latest_end(struct node *top) {
    const struct node *latest = NULL;
    nodes left = {0};
    for (vec_push(&left, top); left.len;) {
        const struct node *node = left.items[--left.len];
        size_t before = left.len;
        vec_each (child, &node->children)
            if (node_is_shown(*child))
                vec_push(&left, *child);
        if (left.len == before && (!latest || node->visited > latest->visited))
            latest = node;
    }
    vec_release(&left);
    return latest;
}

const struct node *node_common_ancestor(const struct node *a, const struct node *b) {
    while (a != b) {
        if (a->depth >= b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return a;
}

/* Those from below `ancestor` down to `node`, and then NULL. The caller frees the array. */
static const struct node **nodes_between(const struct node *ancestor, const struct node *node) {
    size_t count = node->depth - (ancestor ? ancestor->depth : 0);
    const struct node **between = xzalloc((count + 1) * sizeof *between);
    for (; count; node = node->parent)
        between[--count] = node;
    return between;
}

void node_turns(const struct node *node, const struct node *ancestor, struct strings *turns) {
    AUTO_FREE const struct node **between = nodes_between(ancestor, node);
    for (size_t i = 0; between[i]; i++)
        json_each (turn, json_get(between[i]->record, "turns"))
            strings_add(turns, cJSON_GetStringValue(turn));
}

bool branches_read(struct session *session, const struct node *node, const struct node *ancestor,
                   struct buf *out, struct error *err) {
    AUTO_CLOSE int fd = open(session->branches->path, O_RDONLY | O_CLOEXEC);
    AUTO_FREE const struct node **between = nodes_between(ancestor, node);
    for (size_t i = 0; between[i]; i++)
        if (!extent_read(fd, between[i]->text, out))
            return error_set(err, ERROR_FAILED,
                             "the text of that branch is missing from the session's store");
    return true;
}

/* Adding to it */

bool additions_begin(struct additions *more, struct session *session, struct error *err) {
    AUTO_FREE char *path = path_join(session->workspace.store.folder, BRANCHES_FILE);
    *more = (struct additions){.fd = file_lock(path, FILE_LOCK_CREATE | FILE_LOCK_WAIT)};
    if (more->fd < 0) {
        error_errno(err, "cannot keep the branches in %s", path);
        return false;
    }
    more->size = lseek(more->fd, 0, SEEK_END);
    if (session->branches && more->size < session->branches->read) /* it was removed */
        branches_close(session);
    more->tree = branches_of(session);
    if (more->size > more->tree->read) /* an entry that a kill cut short must spoil no other */
        buf_addc(&more->entries, '\0');
    return true;
}

bool additions_write(struct additions *more, struct error *err) {
    if (!file_append_whole(more->fd, more->size, buf_str(&more->entries)))
        return error_errno(err, "cannot keep the branches in %s", more->tree->path);
    if (more->size == more->tree->read)
        take_entries(more->tree, buf_str(&more->entries));
    return true;
}

void additions_release(struct additions *more) {
    file_close(&more->fd);
    buf_release(&more->entries);
}

void additions_add(struct additions *more, cJSON *record, struct str text) {
    json_write(&more->entries, record);
    buf_addc(&more->entries, '\n');
    buf_add(&more->entries, text);
    buf_addc(&more->entries, '\0');
    cJSON_Delete(record);
}

void branches_hide(struct session *session, const struct node *node) {
    struct token id = node->id;
    AUTO(additions_release) struct additions more;
    if (additions_begin(&more, session, NULL)) {
        additions_add(&more, json_object("hide", json_string(id.text)), str_of(""));
        additions_write(&more, NULL);
    }
}
