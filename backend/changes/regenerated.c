#include "changes/regenerated.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "changes/repository.h"
#include "io/timer.h"
#include "project/git_index.h"

enum {
    FEW_FILES = 100,
    FEW_BYTES = 8 << 20
};

static const cJSON *marks(void) {
    return json_get(data_json("changes.json"), "regenerated_marks");
}

/* `python -m venv .` marks a folder that holds the user's files too. */
static bool holds_only(const char *folder, const cJSON *patterns) {
    file_each (entry, folder)
        if (!json_has_match(patterns, entry.name, 0))
            return false;
    return true;
}

bool folder_is_regenerated(const char *folder) {
    json_each (mark, marks())
        if (file_exists(path_format("%s/%s", folder, mark->string).text) && holds_only(folder, mark))
            return true;
    return json_has_string(json_get(data_json("changes.json"), "regenerated_names"), path_name(folder));
}

struct tool_folder *regenerated_find(struct regenerated *all, const char *path, bool in_new_folder) {
    AUTO_FREE char *above = path_within(path, all->root) && !repository_part(path) ? xstrdup(path) : NULL;
    for (char *slash = above ? above + strlen(all->root) : NULL;
         slash && *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        struct tool_folder *folder = map_get(&all->by_path, above);
        if (!folder) {
            folder = NEW(struct tool_folder, xstrdup(above), .regenerated = folder_is_regenerated(above));
            vec_push(&all->judged, folder);
            map_put(&all->by_path, folder->path, folder);
        }
        folder->regenerated |= in_new_folder && json_get(marks(), slash + 1);
        if (folder->regenerated)
            return folder;
    }
    return NULL;
}

bool regenerated_is_bulk(const struct regenerated *all, struct tool_folder *folder, off_t size) {
    if (!folder || !folder->regenerated ||
        (folder->files <= FEW_FILES && (folder->bytes += (uint64_t)size) <= FEW_BYTES))
        return false;
    if (folder->untracked)
        return true;
    AUTO_STRINGS(tracked);
    git_index_read(all->root, &tracked);
    folder->untracked = !git_index_has(&tracked, path_relative(folder->path, all->root), true);
    return folder->regenerated = folder->untracked;
}

void regenerated_set_fresh(struct regenerated *all, const char *path) {
    pthread_mutex_lock(&all->mutex);
    if (path)
        map_put(&all->fresh, path, all);
    else
        map_release(&all->fresh);
    pthread_mutex_unlock(&all->mutex);
}

void regenerated_note_call(struct regenerated *all) {
    all->busy_ms = clock_ms();
    all->calls++;
}

bool regenerated_is_fresh(struct regenerated *all, const char *path) {
    pthread_mutex_lock(&all->mutex);
    AUTO_FREE char *above = all->fresh.len ? xstrdup(path) : NULL;
    bool fresh = false;
    for (char *slash; above && !fresh && (slash = strrchr(above, '/')); *slash = '\0')
        fresh = map_get(&all->fresh, above);
    if (fresh)
        regenerated_note_call(all);
    pthread_mutex_unlock(&all->mutex);
    return fresh;
}

void regenerated_release(struct regenerated *all) {
    vec_each (folder, &all->judged) {
        free((*folder)->path);
        free(*folder);
    }
    vec_release(&all->judged);
    map_release(&all->by_path);
}
