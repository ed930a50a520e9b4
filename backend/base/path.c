#include "base/path.h"

#include "base/buf.h"
#include "base/env.h"
#include "base/file.h"

#include <errno.h>
#include <fnmatch.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>
#include <uv.h>

enum {
    MAX_LINKS = 64
};

static char *listed_home;

/* Once, since getpwuid() reuses its buffer, and workers resolve paths too. */
static void look_up_home(void) {
    const struct passwd *user = getpwuid(getuid());
    listed_home = xstrdup(user ? user->pw_dir : "/");
}

const char *path_home(void) {
    static uv_once_t once = UV_ONCE_INIT;
    const char *home = env_folder_or("HOME", NULL);
    if (!home)
        uv_once(&once, look_up_home);
    return home ? home : listed_home;
}

struct path path_format(const char *format, ...) {
    struct path path;
    va_list args;
    va_start(args, format);
    if ((size_t)vsnprintf(path.text, sizeof path.text, format, args) >= sizeof path.text)
        strcpy(path.text, "/dev/null/name too long");
    va_end(args);
    return path;
}

char *path_join(const char *folder, const char *name) {
    char *path = xmalloc(strlen(folder) + strlen(name) + 2);
    stpcpy(stpcpy(stpcpy(path, folder), str_ends(str_of(folder), "/") ? "" : "/"), name);
    return path;
}

char *path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? str_dup(str_between(path, slash == path ? slash + 1 : slash)) : xstrdup(".");
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_session(const char *path) {
    return str_ends(str_of(path), SESSION_SUFFIX);
}

static void go_up(struct buf *at) {
    buf_set_len(at, at->len ? (size_t)(strrchr(at->data, '/') - at->data) : 0);
}

/* One call instead of one for each name. Nothing lies below a missing name, but `..` leads back from it. */
static bool has_no_link(const struct buf *at, const char *path) {
    AUTO_FREE char *whole = path_join(buf_cstr(at), path);
    AUTO_CLOSE int fd = file_open_linkless(whole, 0);
    return fd >= 0 || (errno == ENOENT && !strstr(whole, ".."));
}

/* `at` is absolute, with "" for the root. realpath() will not do: it needs the file to exist. */
static void walk(struct buf *at, const char *path, int *links_left) {
    if (*path == '/')
        buf_clear(at);
    bool plain = strchr(path, '/') && has_no_link(at, path);
    for (struct str rest = str_of(path), name; str_next(&rest, '/', &name);) {
        if (str_is(name, "..")) {
            go_up(at);
        } else if (name.len && !str_is(name, ".")) {
            buf_addc(at, '/');
            buf_add(at, name);
            char target[PATH_MAX];
            ssize_t len = plain ? 0 : readlink(at->data, target, sizeof target - 1);
            if (len <= 0)
                continue;
            if (--*links_left < 0) {
                /* Leave a name that cannot be opened, never one that the kernel would follow further. */
                buf_clear(at);
                buf_adds(at, "/dev/null/too many links");
                return;
            }
            target[len] = '\0';
            go_up(at);
            walk(at, target, links_left);
            if (*links_left < 0)
                return;
        }
    }
}

char *path_resolve(const char *base, const char *path) {
    if (streq(path, "~") || text_starts(path, "~/")) {
        base = path_home();
        path += 1 + strspn(path + 1, "/");
    }
    AUTO_FREE char *cwd = base || *path == '/' ? NULL : getcwd(NULL, 0);
    AUTO_FREE char *whole = *path == '/' ? xstrdup(path) : path_join(base ? base : cwd ? cwd : "/", path);
    return path_resolve_in("/", whole);
}

char *path_resolve_in(const char *folder, const char *path) {
    struct buf at = {0};
    buf_adds(&at, streq(folder, "/") ? "" : folder);
    walk(&at, path, &(int){MAX_LINKS});
    buf_adds(&at, at.len ? "" : "/");
    return buf_detach(&at);
}

bool path_is_resolved(const char *path) {
    AUTO_FREE char *target = path_resolve(NULL, path);
    return streq(path, target);
}

bool path_within(const char *path, const char *folder) {
    size_t len = streq(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, len) == 0 && (path[len] == '/' || path[len] == '\0');
}

const char *path_relative(const char *path, const char *folder) {
    if (streq(path, folder))
        return ".";
    return path_within(path, folder) && !streq(folder, "/") ? path + strlen(folder) + 1 : path;
}

static bool name_matches(struct str pattern, struct str name) {
    if (pattern.len && isalnum((unsigned char)*pattern.data) && (!name.len || *name.data != *pattern.data))
        return false;
    AUTO_FREE char *pattern_text = str_dup(pattern);
    AUTO_FREE char *name_text = str_dup(name);
    return fnmatch(pattern_text, name_text, 0) == 0;
}

/* On a mismatch only the latest `**` need take one more folder, so this never branches. */
bool path_matches(struct str pattern, struct str path) {
    struct str retry_pattern = {0}, retry_path = {0}, part, name;
    while (path.len) {
        bool more = str_next(&pattern, '/', &part);
        if (more && str_is(part, "**")) {
            retry_pattern = pattern;
            retry_path = path;
        } else if (!more || !str_next(&path, '/', &name) || !name_matches(part, name)) {
            if (!str_next(&retry_path, '/', &name))
                return false;
            pattern = retry_pattern;
            path = retry_path;
        }
    }
    return !pattern.len;
}
