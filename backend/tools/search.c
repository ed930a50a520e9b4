/* `search` and `glob`: a bounded walk with ripgrep, in order of path, that leaves out ignored files and all
 * that the model may not read. */
#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"
#include "base/wildcard.h"
#include "config/paths.h"
#include "files/target.h"
#include "guard/scrub.h"
#include "guard/secrets.h"
#include "io/process.h"
#include "tools/builtin.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TIMEOUT_SECONDS = 30,
    MAX_MATCHES = 200,
    MAX_PATHS = 500,
    MAX_CONTEXT = 30,
    MAX_LINE_BYTES = 300,
};

struct hit {
    char *file, *line; /* as ripgrep prints it; as the model sees it */
    size_t number;
};

/* ripgrep uses every core only if it need not sort. So we sort, and it does only if there are too many hits,
 * to find which are the first. */
struct walk {
    struct call *call;
    struct process *process;
    struct strings argv;
    char *folder; /* where it runs */
    struct wildcard glob;
    struct buf partial; /* output after the last newline */
    struct buf file;    /* of the latest line, as printed */
    char *path;         /* the same in full */
    VEC(struct hit) hits;
    size_t matches, max_hits, bytes; /* the lines around a match are hits too */
    bool shown;                      /* the file is not left out */
    bool cut;
};

static bool walk_describe(struct call *call, struct error *err) {
    return call_describe_path(call, EFFECT_READ, err);
}

/* Approving a folder does not open the secrets in it, unless it is one itself. */
static bool may_show(const struct call *call, const char *path) {
    const struct guard *guard = &call->workspace->guard;
    const char *target = call->action.target;
    AUTO_FREE char *real = path_resolve(NULL, path);
    return policy_may_read(guard, real) ||
           (path_within(real, target) && !policy_may_read(guard, target) &&
            (secrets_is_path(guard, target) || !secrets_is_path(guard, real)));
}

static void enter_file(struct walk *walk, struct str file) {
    const struct call *call = walk->call;
    buf_clear(&walk->file);
    buf_add(&walk->file, file);
    char *path = path_join(walk->folder, walk->file.data);
    const char *name = path_relative(path, call->workspace->guard.cwd);
    const char *spellings[] = {name, path, streq(name, walk->file.data) ? NULL : walk->file.data, NULL};
    string_replace(&walk->path, path);
    walk->shown = wildcard_matches(&walk->glob, spellings) && may_show(call, path);
}

/* Only the lines around it tell that a line is part of a private key. False if there is none near it. */
static bool add_beside_key(struct buf *out, const struct walk *walk, size_t offset, struct str text) {
    char bytes[2 * SCRUB_REACH_BYTES];
    size_t before = LESSER(offset, SCRUB_REACH_BYTES);
    AUTO_CLOSE int fd = open(walk->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : pread(fd, bytes, sizeof bytes, (off_t)(offset - before));
    struct str around = {bytes, (size_t)GREATER(len, 0)};
    if (!text.len || !str_find(around, str_of("PRIVATE KEY")))
        return false;
    const char *at = str_find(str_from(around, before), text); /* ripgrep does not count a byte order mark */
    if (at)
        scrub_add_part(out, &walk->call->workspace->guard, around, (struct str){at, text.len});
    return at;
}

static void add_line(struct walk *walk, struct str line) {
    const struct call *call = walk->call;
    struct str file;
    line.len -= str_ends(line, "\r");
    if (!str_skip(&line, "./") || !str_next(&line, '\0', &file))
        return;
    if (!line.len && str_find(file, str_of(": WARNING: stopped searching binary file")))
        return;
    if (!str_equal(file, buf_str(&walk->file)))
        enter_file(walk, file);
    if (!walk->shown)
        return;
    const char *name = path_relative(walk->path, call->workspace->guard.cwd);
    char *after = NULL; /* what follows the line's number: a dash unless it is a match */
    size_t number = line.len ? strtoul(line.data, &after, 10) : 0;
    bool is_match = !after || *after != '-';
    size_t offset = after && *after ? strtoul(after + 1, &after, 10) : 0;
    line = after ? str_from(line, (size_t)(after + 1 - line.data)) : line;
    struct str kept = utf8_head(line, MAX_LINE_BYTES);
    AUTO_FREE char *label = after ? xformat(is_match ? ":%zu:" : "%zu-", number) : xstrdup("");
    walk->matches += is_match;
    if (walk->matches > walk->max_hits || walk->bytes + strlen(name) + strlen(label) + kept.len >
                                              workspace_room(call->workspace, MAX_RESULT_BYTES)) {
        walk->cut = true;
        process_stop(walk->process);
        return;
    }
    struct buf shown = {0};
    buf_addf(&shown, "%s%s", is_match ? name : "", label);
    if (after && !add_beside_key(&shown, walk, offset, kept)) {
        if (kept.len < line.len)
            scrub_add_part(&shown, &call->workspace->guard, line, kept);
        else
            buf_add(&shown, line);
    }
    buf_adds(&shown, kept.len < line.len ? " [... omitted end of long line]" : "");
    utf8_repair(&shown);
    walk->bytes += shown.len + 1;
    vec_push(&walk->hits, (struct hit){str_dup(file), buf_detach(&shown), number});
}

/* As ripgrep sorts: name by name, so a folder's files come before a neighbour whose name goes on. */
static int by_path(const void *a, const void *b) {
    const struct hit *left = a, *right = b;
    const char *l = left->file, *r = right->file;
    for (; *l == *r; l++, r++)
        if (!*l)
            return (left->number > right->number) - (left->number < right->number);
    return (*l == '/' ? 0 : (unsigned char)*l) - (*r == '/' ? 0 : (unsigned char)*r);
}

static void forget_output(struct walk *walk) {
    vec_each (hit, &walk->hits) {
        free(hit->file);
        free(hit->line);
    }
    vec_release(&walk->hits);
    buf_release(&walk->partial);
    walk->matches = walk->bytes = 0;
    walk->cut = false;
}

static void on_output(void *ctx, struct str bytes) {
    struct walk *walk = ctx;
    buf_add(&walk->partial, bytes);
    size_t whole = walk->partial.len - str_last_line(buf_str(&walk->partial)).len;
    for (struct str rest = {walk->partial.data, whole}, line; !walk->cut && str_next(&rest, '\n', &line);)
        add_line(walk, line);
    buf_splice(&walk->partial, 0, whole, (struct str){0});
}

/* Names the links that may be where the model was looking, or else the ignored folder that its glob starts
 * with. */
static void explain_no_match(struct call *call, const struct walk *walk, const char *glob) {
    struct str plain = str_upto(str_of(glob), strcspn(glob, "*?[{!"));
    AUTO_STRINGS(names);
    AUTO_BUF(links);
    if (file_is_folder(call->action.target))
        file_list(walk->folder, &names);
    for (size_t len = strstr(glob, "..") ? 0 : plain.len; len > 0; len--)
        if (!glob[len] || glob[len] == '/')
            strings_take(&names, str_dup(str_upto(plain, len)));
    strings_sort(&names);
    vec_each (name, &names) {
        AUTO_FREE char *path = path_join(walk->folder, *name);
        struct stat info;
        if (links.len < 200 && (name == names.items || !streq(name[-1], *name)) && lstat(path, &info) == 0 &&
            S_ISLNK(info.st_mode) && (file_is_folder(path) || streq(*name, glob)))
            buf_addf(&links, " %s", path_relative(path, call->workspace->guard.cwd));
    }
    AUTO_FREE char *named =
        xformat("%s/%.*s", walk->folder,
                STR_ARGS(str_upto(plain, plain.len - (glob[plain.len] ? str_from_last(plain, '/').len : 0))));
    buf_adds(&call->result, "No matches.");
    if (links.len)
        buf_addf(&call->result, " Links are followed only when given as `path`:%s", links.data);
    else if (plain.len && call->tool == &tool_glob && file_exists(named) && may_show(call, named))
        buf_adds(&call->result, " What git ignores is listed only when given as `path`.");
    utf8_repair(&call->result);
}

static void on_done(void *walk, struct process_result *result) {
    fiber_pass(((struct walk *)walk)->call->fiber, result);
}

static const struct process_result *run(struct walk *walk) {
    forget_output(walk);
    walk->process = process_start(&(struct process_options){.argv = walk->argv.items,
                                                            .cwd = walk->folder,
                                                            .timeout_ms = TIMEOUT_SECONDS * 1000,
                                                            .on_output = on_output,
                                                            .on_done = on_done,
                                                            .ctx = walk});
    const struct process_result *result = call_wait(walk->call);
    if (!result)
        process_stop(walk->process);
    return result ? result : fiber_wait();
}

static void add_hits(struct call *call, struct walk *walk) {
    bool has_context = json_get_int(call->args, "context") > 0;
    vec_sort(&walk->hits, by_path);
    vec_each (hit, &walk->hits) {
        bool first = hit == walk->hits.items, new_file = first || !streq(hit[-1].file, hit->file);
        bool gap = has_context && (new_file || hit[-1].number + 1 != hit->number);
        buf_addf(&call->result, "%s%s", first ? "" : gap ? "\n--\n" : "\n", hit->line);
        if (new_file)
            strings_take(&call->shown, path_join(walk->folder, hit->file));
    }
}

/* Within a repository, --no-require-git would also apply the .gitignore files above it. */
static void add_ignore_flags(struct strings *argv, const char *folder, const struct guard *guard) {
    AUTO_FREE char *root = paths_project_root(folder);
    if (file_exists(path_format("%s/.git", root).text))
        return;
    strings_add(argv, "--no-require-git");
    if (streq(folder, guard->root) || !path_within(folder, guard->root))
        strings_add(argv, "--no-ignore-parent");
}

/* Spares ripgrep the files whose names cannot match, if every choice ends in a plain one. */
static void add_name_flags(struct strings *argv, const struct wildcard *glob) {
    AUTO_STRINGS(flags);
    vec_each (choice, &glob->choices) {
        AUTO_BUF(name);
        buf_add_replacing(&name, str_of(path_name(*choice)), "\\?", str_of("?"));
        if (glob->negated || strpbrk(name.data, ":[{}\\") || strstr(name.data, "**"))
            return;
        strings_addf(&flags, "--type-add=wanted:%s", name.data);
    }
    strings_add_list(argv, &flags);
    strings_add(argv, flags.len ? "--type=wanted" : NULL);
}

static void walk_release(struct walk *walk) {
    wildcard_release(&walk->glob);
    strings_release(&walk->argv);
    forget_output(walk);
    buf_release(&walk->file);
    free(walk->folder);
    free(walk->path);
}

/* With the flags in `argv`, each line of output must be a path, or a path, a NUL and what to show after it.
 */
static bool prepare(struct walk *walk, const char *glob) {
    struct call *call = walk->call;
    const char *target = call->action.target;
    struct error err = {0};
    if (!target_check_path(call) || (!file_exists(target) && !target_fail_missing(call)))
        return false;
    if (!wildcard_parse(&walk->glob, glob, &err))
        return call_fail(call, "%s", err.message);
    bool whole_folder = file_is_folder(target);
    walk->folder = whole_folder ? xstrdup(target) : path_parent(target);

    /* A name with a newline in it could pass for another file's. */
    struct strings *argv = &walk->argv;
    strings_add(argv, "--no-config", "--no-messages", "--no-ignore-messages", "--hidden", "--glob=!.git",
                "--glob=!*\n*", whole_folder ? NULL : "--text");
    strings_addf(argv, "--max-count=%zu", walk->max_hits + 1); /* it buffers a file's hits */
    add_ignore_flags(argv, walk->folder, &call->workspace->guard);
    add_name_flags(argv, &walk->glob);
    strings_addf(argv, "./%s", whole_folder ? "" : path_name(target));
    return true;
}

static void walk_through(struct walk *walk, const char *glob) {
    struct call *call = walk->call;
    if (!prepare(walk, glob))
        return;
    const struct process_result *result = run(walk);
    if (walk->cut && !call->workspace->stopping) {
        strings_add(&walk->argv, "--sort=path");
        result = run(walk);
    }
    add_hits(call, walk);
    call->cut = walk->cut;
    if (walk->cut)
        buf_adds(&call->result, "\n[There are more. Narrow the pattern or the path.]");
    else if (result->code < 0)
        call_fail(call, "%s. Is ripgrep installed?", result->error.message);
    else if (result->timed_out)
        call_fail(call, "Stopped after %d seconds. Narrow the path.", TIMEOUT_SECONDS);
    else if (result->stopped || result->code > 2)
        call_fail(call, "Stopped before the end.");
    else if (result->code == 2 && result->err.len && !call->result.len)
        call_fail(call, "%.*s", STR_ARGS(str_trim(buf_str(&result->err))));
    else if (!call->result.len) /* nothing tells of files that were left out: that would say whether a secret
                                   matches */
        explain_no_match(call, walk, glob);
}

static void search_start(struct call *call) {
    AUTO(walk_release) struct walk walk = {call, .max_hits = MAX_MATCHES};
    strings_add(&walk.argv, "rg", "--null", "--with-filename", "--line-number", "--byte-offset", "--crlf",
                "--max-columns-preview", "--regexp", json_get_string(call->args, "pattern"),
                json_get_bool(call->args, "literal") ? "--fixed-strings" : NULL);
    strings_addf(&walk.argv, "--context=%d",
                 (int)LESSER(GREATER(json_get_int(call->args, "context"), 0), MAX_CONTEXT));
    strings_addf(&walk.argv, "--max-columns=%d", MAX_LINE_BYTES + SCRUB_REACH_BYTES);
    walk_through(&walk, json_get_text(call->args, "glob"));
}

static void glob_start(struct call *call) {
    AUTO(walk_release) struct walk walk = {call, .max_hits = MAX_PATHS};
    strings_add(&walk.argv, "rg", "--files");
    walk_through(&walk, json_get_text(call->args, "pattern"));
}

const struct tool tool_search = {
    .name = "search", .concurrent = true, .describe = walk_describe, .start = search_start};
const struct tool tool_glob = {
    .name = "glob", .concurrent = true, .describe = walk_describe, .start = glob_start};
