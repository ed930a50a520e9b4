#include "project/overview.h"

#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "io/fiber.h"
#include "project/git_status.h"

#include <fcntl.h>
#include <time.h>

enum {
    STAGED_BYTES = 60,
    CHANGED_BYTES = 120, /* with those */
    NAMES_BYTES = 210
};

struct overview {
    char *root, *cwd;
    struct git_status git;
    struct strings names; /* in `cwd`; a folder's ends in a slash */
};

static void read_overview(void *ctx) {
    struct overview *o = ctx;
    AUTO(strings_release) struct strings files = {0}, folders = {0};
    AUTO_CLOSE int fd = open(o->cwd, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    git_status_read(&o->git, o->root);
    file_list_kinds(fd, &files, &folders);
    strings_sort(&files);
    strings_sort(&folders);
    /* Folders first, as they say most of a project if the list is cut. */
    vec_each (name, &folders)
        if (**name != '.')
            strings_addf(&o->names, "%s/", *name);
    vec_each (name, &files)
        if (**name != '.')
            strings_add(&o->names, *name);
}

/* `paths` are relative to `folder`. Returns how much of `room` it used. */
static size_t add_list(struct buf *out, const char *title, const struct strings *paths, const char *folder,
                       size_t room, const struct guard *guard) {
    AUTO_BUF(list);
    vec_each (relative, paths) {
        AUTO_FREE char *path = path_join(folder, *relative);
        AUTO_FREE char *real = path_resolve_in(folder, *relative);
        const char *name = path_relative(path, guard->cwd);
        if (path_is_session(name) || !policy_may_read(guard, real))
            continue;
        if (list.len + strlen(name) > room) {
            buf_adds(&list, " …");
            break;
        }
        buf_addf(&list, strchr(name, ' ') ? " \"%s\"" : " %s", *name ? name : "./");
    }
    if (list.len) {
        buf_addf(out, "\n%s: ", title);
        utf8_add_excerpt(out, buf_str(&list), SIZE_MAX);
    }
    return LESSER(list.len, room);
}

void overview_add(struct buf *out, const struct guard *guard, bool may_block) {
    AUTO_FREE char *root = xstrdup(guard->root), *cwd = xstrdup(guard->cwd);
    struct overview o = {root, .cwd = cwd};
    if (may_block)
        read_overview(&o);
    else
        fiber_work(read_overview, &o);
    char date[16];
    strftime(date, sizeof date, "%F", localtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    buf_addf(out, "\nAt the start, on %s: %s", date, o.git.branch ? "git branch " : "no git");
    utf8_add_excerpt(out, str_of(o.git.branch), 60);
    if (o.git.branch && !o.git.complete)
        buf_adds(out, "; ask git for its changes");
    size_t used = add_list(out, "Staged", &o.git.staged, o.root, STAGED_BYTES, guard);
    add_list(out, "Unstaged or new", &o.git.unstaged, o.root, CHANGED_BYTES - used, guard);
    add_list(out, "Here", &o.names, o.cwd, NAMES_BYTES, guard);
    git_status_release(&o.git);
    strings_release(&o.names);
}
