#include "prompt/sources.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "guard/rules.h"
#include "guard/secrets.h"

enum {
    MAX_SOURCE_BYTES = 1 << 20
};

void sources_say(struct strings *list, const char *format, ...) {
    if (!list)
        return;
    AUTO_BUF(line);
    va_list args;
    va_start(args, format);
    buf_addv(&line, format, args);
    va_end(args);
    strings_add_once(list, line.data);
}

/* A tool's folder may be secret for its tokens; the Markdown in it is not. */
static bool may_read(const struct sources *sources, const char *real, const char *home) {
    struct guard guard = *sources->guard;
    guard.mode = MODE_AUTO;
    if (rules_find_path(guard.root, json_get(guard.settings->values, "deny"), real, false))
        return false;
    if (secrets_is_path(&guard, real))
        return home && path_within(real, home) && str_is_nocase(str_from_last(str_of(real), '.'), ".md");
    return home || policy_may_read(&guard, real);
}

bool sources_read(const struct sources *sources, const char *path, const char *home, struct buf *text) {
    if (!file_exists(path))
        return false;
    AUTO_FREE char *real = path_resolve(NULL, path);
    struct error err = {0};
    if (!may_read(sources, real, home)) {
        error_set(&err, ERROR_FAILED, "reading %s needs approval", real);
    } else if (file_read_resolved(real, MAX_SOURCE_BYTES, text, &err) && utf8_normalize(text, &err)) {
        return true;
    }
    buf_release(text);
    sources_say(sources->warnings, "%s is left out: %s", path, err.message);
    return false;
}

void sources_add_folders(struct strings *folders, const char *top, const char *folder) {
    if (!path_within(folder, top))
        return;
    if (!streq(folder, top)) {
        AUTO_FREE char *parent = path_parent(folder);
        sources_add_folders(folders, top, parent);
    }
    strings_add(folders, folder);
}

void sources_add_path(struct buf *out, const struct sources *sources, const char *path) {
    utf8_add_excerpt(out, str_of(path_relative(path, sources->guard->cwd)), SIZE_MAX);
}
