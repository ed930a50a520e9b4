#include "project/ignore.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "config/gitconfig.h"
#include "project/git_index.h"

#include <fcntl.h>
#include <fnmatch.h>

enum {
    MAX_RULES_BYTES = 1 << 20
};

struct ignore_rule {
    char *pattern;
    size_t prefix_len; /* of the folder that it is in */
    bool negated, anchored, folders_only;
};

static void add_rule(struct ignore *ignore, struct str line, size_t prefix_len) {
    struct ignore_rule rule = {.prefix_len = prefix_len};
    line.len -= str_ends(line, "\r");
    while (str_ends(line, " ") && !str_ends(line, "\\ "))
        line.len--;
    if (!line.len || str_starts(line, "#"))
        return;
    rule.negated = str_skip(&line, "!");
    line.len -= rule.folders_only = str_ends(line, "/");
    rule.anchored = str_count(line, '/');
    str_skip(&line, "/");
    rule.pattern = str_dup(line);
    vec_push(&ignore->rules, rule);
}

static void add_rules(struct ignore *ignore, int folder, const char *name, size_t prefix_len) {
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_BUF(text);
    if (fd < 0 || !file_read_fd(fd, name, MAX_RULES_BYTES, &text, NULL))
        return;
    struct str rest = buf_str(&text);
    str_skip(&rest, UTF8_BOM);
    str_each (line, rest, '\n')
        add_rule(ignore, line, prefix_len);
}

void ignore_init(struct ignore *ignore, const char *root) {
    AUTO_FREE char *users = git_user_rules("core.excludesfile", "ignore");
    AUTO_FREE char *git = git_common_folder(root);
    *ignore = (struct ignore){.root = root};
    add_rules(ignore, AT_FDCWD, users, 0);
    add_rules(ignore, AT_FDCWD, path_format("%s%s/info/exclude", git ? git : root, git ? "" : "/.git").text,
              0);
}

size_t ignore_enter(struct ignore *ignore, int folder, size_t prefix_len) {
    size_t mark = ignore->rules.len;
    if (folder >= 0)
        add_rules(ignore, folder, ".gitignore", prefix_len);
    return mark;
}

void ignore_leave(struct ignore *ignore, size_t mark) {
    while (ignore->rules.len > mark)
        free(ignore->rules.items[--ignore->rules.len].pattern);
}

static bool is_excluded(const struct ignore *ignore, const char *path, bool is_folder) {
    const char *name = path_name(path);
    for (size_t i = ignore->rules.len; i-- > 0;) {
        const struct ignore_rule *rule = &ignore->rules.items[i];
        if ((is_folder || !rule->folders_only) &&
            (rule->anchored ? path_matches(str_of(rule->pattern), str_of(path + rule->prefix_len))
                            : fnmatch(rule->pattern, name, 0) == 0))
            return !rule->negated;
    }
    return false;
}

enum ignoring ignore_judge(struct ignore *ignore, const char *path, bool is_folder, enum ignoring parent) {
    if (git_index_has(&ignore->tracked, path, false) ||
        (parent == IGNORE_NOTHING && !is_excluded(ignore, path, is_folder)))
        return IGNORE_NOTHING;
    if (!ignore->index_read)
        git_index_read(ignore->root, &ignore->tracked);
    ignore->index_read = true;
    if (git_index_has(&ignore->tracked, path, false))
        return IGNORE_NOTHING;
    return git_index_has(&ignore->tracked, path, true) ? IGNORE_UNTRACKED : IGNORE_ALL;
}

bool ignore_covers(struct ignore *ignore, const char *path) {
    size_t mark = ignore->rules.len;
    enum ignoring verdict = IGNORE_NOTHING;
    for (struct str rest = str_of(path), name; *path != '/' && str_next(&rest, '/', &name);) {
        AUTO_FREE char *above = xformat("%s/%.*s", ignore->root, STR_ARGS(str_between(path, name.data)));
        AUTO_FREE char *step = str_dup(str_between(path, str_end(name)));
        AUTO_CLOSE int folder = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        ignore_enter(ignore, folder, (size_t)(name.data - path));
        verdict = ignore_judge(ignore, step, rest.len > 0, verdict);
    }
    ignore_leave(ignore, mark);
    return verdict == IGNORE_ALL;
}

void ignore_release(struct ignore *ignore) {
    ignore_leave(ignore, 0);
    vec_release(&ignore->rules);
    strings_release(&ignore->tracked);
}
