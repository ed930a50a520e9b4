#include "sandbox/upstreams.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "config/gitconfig.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_CONFIG_BYTES = 1 << 20
};

/* Exactly as git writes one. A remote that is not named in `old` would be a URL of the command's choice. */
static bool is_upstream_setting(struct str line, struct str old) {
    if (str_skip(&line, "\tremote = ")) {
        AUTO_FREE char *section = xformat("[remote \"%.*s\"]\n", STR_ARGS(line));
        return str_find(old, str_of(section)) != NULL;
    }
    json_each (key, json_get(data_json("guard-places.json"), "git_upstream_settings"))
        if (str_starts(line, key->valuestring))
            return true;
    return false;
}

/* Adds all other lines, each after its section's. Fails on one that git would join to the next. */
static bool add_rest(struct buf *out, struct str text, struct str old) {
    struct str section = {0};
    for (struct str line; str_next(&text, '\n', &line);) {
        if (str_ends(str_trim_end(line), "\\") || str_count(line, '\0'))
            return false;
        bool header = str_starts(str_trim(line), "[");
        section = header ? line : section;
        struct str name = section; /* with any of these in it, the header is hard to read or no longer ends */
        bool of_branch = str_skip(&name, "[branch \"") && str_ends(name, "\"]") &&
                         strcspn(name.data, "\"]\\") == name.len - 2;
        if (!of_branch || !(header || is_upstream_setting(line, old)))
            buf_addf(out, "%.*s\n%.*s\n", STR_ARGS(section), STR_ARGS(line));
    }
    return true;
}

bool upstreams_save(const char *root, const struct operation *operation) {
    bool is_saving = operation->kind == OPERATION_RENAME && streq(path_name(operation->path), "config.lock");
    AUTO_FREE char *git = is_saving ? git_common_folder(root) : NULL;
    if (!git)
        return false;
    AUTO_FREE char *config = path_join(git, "config");
    AUTO_FREE char *lock = path_join(git, "config.lock");
    AUTO(buf_release) struct buf old = {0}, new = {0}, old_rest = {0}, new_rest = {0};
    if (!streq(operation->path, lock) || !streq(operation->target, config) ||
        !file_read_resolved(config, MAX_CONFIG_BYTES, &old, NULL) ||
        !file_read_resolved(lock, MAX_CONFIG_BYTES, &new, NULL) ||
        !add_rest(&old_rest, buf_str(&old), buf_str(&old)) ||
        !add_rest(&new_rest, buf_str(&new), buf_str(&old)) ||
        !str_equal(buf_str(&old_rest), buf_str(&new_rest)))
        return false;
    AUTO_CLOSE int folder = file_open_parent(config, 0);
    AUTO_CLOSE int fd = openat(folder, "config", O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && file_write_fd(fd, buf_str(&new)) && ftruncate(fd, (off_t) new.len) == 0 &&
           unlinkat(folder, "config.lock", 0) == 0;
}
