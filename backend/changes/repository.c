#include "changes/repository.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "project/git_index.h"
#include "project/git_objects.h"

#define BUILT_ON "git has moved on since, so its refs and index stay"
#define PRUNED "git has discarded a commit since, so its refs and index stay"
#define PUSHED "a commit was pushed, so git's refs and index stay"

/* The length of the innermost git folder's path with its slash, or 0. */
static size_t folder_len(const char *path) {
    size_t len = 0;
    for (struct str rest = str_of(path), name; str_next(&rest, '/', &name) && rest.len;) {
        bool may_be_bare = str_ends(name, ".git") || str_is(name, ".bare");
        if (str_is(name, ".git") ||
            (may_be_bare && file_exists(path_format("%.*sHEAD", (int)(rest.data - path), path).text)))
            len = (size_t)(rest.data - path);
    }
    return len;
}

const char *repository_part(const char *path) {
    const char *part = path + folder_len(path);
    if (part == path)
        return NULL;
    if (!text_starts(part, "modules/") && !text_starts(part, "worktrees/"))
        return part;
    for (const char *at = part; (at = strchr(at, '/'));)
        if (text_starts(++at, "objects/") || text_starts(at, "refs/") || text_starts(at, "logs/"))
            return at;
    return path_name(path);
}

static bool is_listed(const char *list, const char *part) {
    return part && json_has_match(json_get(data_json("changes.json"), list), part, 0);
}

bool repository_is_object(const char *path) {
    return is_listed("git_objects", repository_part(path));
}

bool repository_is_bookkeeping(const char *path) {
    return is_listed("git_bookkeeping", repository_part(path));
}

bool repository_may_be_pushed(const char *path) {
    const char *part = repository_part(path);
    return text_starts(part, "refs/heads/") || text_starts(part, "refs/tags/");
}

bool repository_needs(const char *git, const char *path, bool appending) {
    const char *part = path_within(path, git) ? path_relative(path, git) : NULL;
    if (!is_listed("git_history", part) || str_ends(str_of(part), ".lock"))
        return false;
    struct str locked = str_of(part);
    bool is_log = str_skip(&locked, "logs/");
    bool is_inner_folder = strchr(part, '/') && file_is_folder(path);
    return !(is_log && appending) && !is_inner_folder &&
           !file_exists(path_format("%s/%s.lock", git, locked.data).text);
}

bool repository_only_refreshed(const char *path, const struct version *before, const struct version *after) {
    return streq(repository_part(path), "index") && before->bytes.len && after->bytes.len &&
           git_index_equal(buf_str(&before->bytes), buf_str(&after->bytes));
}

char *repository_context_of(const char *path) {
    return streq(repository_part(path), "index")
               ? xformat("%.*slogs/HEAD", STR_ARGS(str_between(path, path_name(path))))
               : NULL;
}

void repository_add_context(struct checkpoint *checkpoint, const char *path) {
    AUTO_FREE char *log = repository_context_of(path);
    AUTO_VERSION(now);
    if (log && version_read(&now, log, NULL) && !now.source)
        checkpoint_add(checkpoint, log, &now, &now);
}

bool repository_was_pushed(const char *command, struct str output, bool succeeded) {
    bool after_to = false, silent = true;
    for (struct str line; str_next(&output, '\n', &line); after_to |= str_starts(line, "To ")) {
        if (after_to &&
            (str_starts(line, " * [new ") || str_starts(line, " - [deleted]") ||
             (str_starts(line, " ") && str_find(line, str_of("..")) && str_find(line, str_of(" -> ")))))
            return true;
        silent &=
            !str_starts(line, "fatal:") && !str_starts(line, "error:") && !str_starts(line, "Everything");
    }
    return succeeded && silent && (strstr(command, "git push -q") || strstr(command, "git push --quiet"));
}

/* A line of a log is "OLD NEW WHO WHEN\tWHY". */
static struct str commit_of(struct str line) {
    struct str commit = {0};
    str_next(&line, ' ', &commit);
    str_next(&line, ' ', &commit);
    return commit;
}

static struct str why_of(struct str line) {
    return str_from(str_from_last(line, '\t'), 1);
}

static struct str last_commit(const struct version *log) {
    return commit_of(str_last_line(str_trim_end(buf_str(&log->bytes))));
}

bool repository_merge(const char *part, struct version *ours, const struct version *base,
                      const struct version *theirs) {
    AUTO_BUF(merged);
    if (streq(part, "logs/HEAD") && !version_equal(ours, theirs) &&
        !str_equal(last_commit(ours), last_commit(base)))
        return false;
    if (version_merge(ours, base, theirs))
        return true;
    if (!streq(part, "index") || *ours->large.text || *base->large.text || *theirs->large.text ||
        !ours->mode ||
        !git_index_merge(&merged, buf_str(&base->bytes), buf_str(&ours->bytes), buf_str(&theirs->bytes)))
        return false;
    if (!git_index_equal(buf_str(&ours->bytes), buf_str(&merged)))
        buf_move(&ours->bytes, &merged);
    return true;
}

/* The files of a plan that lie in one git folder. */
struct repository {
    char *folder;
    struct plan_file *files, *end;
    struct strings dropped; /* the commits that it made, and whose lines are to leave the logs */
};

static struct plan_file *find_file(const struct repository *repository, const char *path) {
    for (struct plan_file *file = repository->files; file < repository->end; file++)
        if (streq(file->path, path))
            return file;
    return NULL;
}

/* As the plan would leave it. */
static void read_planned(const struct repository *repository, const char *path, struct version *version) {
    const struct plan_file *file = find_file(repository, path);
    if (file)
        version_copy(version, file->obstacle ? &file->now : &file->goal);
    else
        version_read(version, path, NULL);
}

static void add_dropped(struct repository *repository, const struct plan_file *log) {
    struct str rest = buf_str(&log->now.bytes), kept = buf_str(&log->goal.bytes);
    rest = str_from(rest, str_common_start(rest, kept));
    for (struct str line; str_next(&rest, '\n', &line);) {
        AUTO_FREE char *why = str_dup(why_of(line));
        if (is_listed("git_making_commits", why) && !str_ends(line, "Fast-forward") &&
            !str_find(kept, commit_of(line)))
            strings_take(&repository->dropped, str_dup(commit_of(line)));
    }
}

static bool names_dropped(const struct repository *repository, struct str text) {
    vec_each (commit, &repository->dropped)
        if (str_find(text, str_of(*commit)))
            return true;
    return false;
}

/* An annotated tag names its commit in an object of its own. */
static bool tags_dropped(const struct repository *repository, struct str ref) {
    AUTO(git_objects_release) struct git_objects objects = {.git = repository->folder};
    AUTO_BUF(tag);
    char bytes[32];
    struct str id = git_parse_id(ref, bytes);
    return id.len && git_objects_read(&objects, id, &tag) &&
           names_dropped(repository, str_first_line(buf_str(&tag)));
}

/* Why the commits must stay, if a log or a ref at or below `part` shows that they have gone elsewhere. */
static const char *find_use(const struct repository *repository, const char *part) {
    AUTO_FREE char *path = path_join(repository->folder, part);
    AUTO_VERSION(file);
    const char *why = NULL;
    bool remote = strstr(part, "refs/remotes/");
    const struct plan_file *planned = find_file(repository, path);
    if (remote)
        version_read(&file, path, NULL);
    else if (text_starts(part, "logs/") || !planned || !plan_changes(planned))
        read_planned(repository, path, &file);
    if (names_dropped(repository, buf_str(&file.bytes)) ||
        (text_starts(part, "refs/tags/") && tags_dropped(repository, buf_str(&file.bytes))))
        return remote ? PUSHED : BUILT_ON;
    file_each (child, path)
        why = why ? why : find_use(repository, path_relative(child.path, repository->folder));
    return why;
}

/* `git gc` moves refs into one file, from which removing their own files would not take them. */
static bool is_packed(const struct repository *repository, const char *ref) {
    AUTO_FREE char *line_end = xformat(" %s\n", ref);
    AUTO_VERSION(packed);
    read_planned(repository, path_format("%s/packed-refs", repository->folder).text, &packed);
    return str_find(buf_str(&packed.bytes), str_of(line_end));
}

/* A ref to a commit that `git gc` has pruned would break fetching, among much else. */
static bool lacks_commit(const struct repository *repository) {
    AUTO(git_objects_release) struct git_objects objects = {.git = repository->folder};
    bool lacks = false;
    for (const struct plan_file *file = repository->files; file < repository->end; file++) {
        struct str name = str_of(path_relative(file->path, repository->folder)),
                   rest = buf_str(&file->goal.bytes);
        if (!plan_changes(file))
            continue;
        if (str_starts(name, "objects/") && S_ISREG(file->goal.mode))
            return false; /* it may be among what comes back */
        bool has_ids = str_starts(name, "refs/") || str_is(name, "packed-refs") || str_is(name, "HEAD");
        for (struct str line; has_ids && !lacks && str_next(&rest, '\n', &line);) {
            AUTO_BUF(object);
            char bytes[32];
            struct str id = git_parse_id(line, bytes);
            lacks = id.len && !git_objects_read(&objects, id, &object);
        }
    }
    return lacks && !file_exists(path_format("%s/objects/info/alternates", repository->folder).text);
}

/* The settings go back with the branches, but a conflict in them holds up nothing else. */
static bool is_config(const struct plan_file *file) {
    return streq(repository_part(file->path), "config");
}

static const char *find_reason_to_stay(struct repository *repository) {
    bool head_moved = false, checkout_changes = false, blocked = false;
    for (const struct plan_file *file = repository->files; file < repository->end; file++) {
        const char *part = repository_part(file->path);
        if (streq(file->gap, GAP_PUSHED))
            return GAP_PUSHED;
        bool matters = !is_listed("git_bookkeeping", part) && !is_config(file);
        head_moved |= streq(part, "logs/HEAD") && file->conflict;
        checkout_changes |= (streq(part, "index") || streq(part, "HEAD")) && plan_changes(file);
        blocked |=
            matters && (file->obstacle || (file->absent && !file->goal.mode && is_packed(repository, part)));
        if ((streq(part, "logs/HEAD") || text_starts(part, "logs/refs/heads/")) && !file->obstacle)
            add_dropped(repository, file);
    }
    static const char *const USERS[] = {"logs/refs", "refs", "packed-refs"};
    const char *used = NULL;
    for (size_t i = 0; repository->dropped.len && !used && i < COUNT(USERS); i++)
        used = find_use(repository, USERS[i]);
    if (used)
        return used;
    return blocked || (head_moved && checkout_changes) ? BUILT_ON : lacks_commit(repository) ? PRUNED : NULL;
}

/* Objects come back, but go only with the whole repository: later commits may have come to share them. */
static void settle(struct repository *repository) {
    const char *why = find_reason_to_stay(repository);
    const struct plan_file *head = find_file(repository, path_format("%s/HEAD", repository->folder).text);
    bool goes = !why && head && plan_changes(head) && !head->goal.mode;
    for (struct plan_file *file = repository->files; file < repository->end; file++) {
        bool is_object = repository_is_object(file->path);
        bool is_left = plan_mentions(file) || (file->absent && !repository_is_bookkeeping(file->path));
        if (why && is_left && !file->gap && !repository_is_bookkeeping(file->path)) {
            plan_drop(file);
            plan_block(file, why);
        } else if (is_object ? file->obstacle || (!file->goal.mode && !goes)
                             : why || (file->obstacle && !is_config(file))) {
            plan_drop(file);
        }
    }
}

void repository_settle(struct plan *plan) {
    for (size_t first = 0, end; first < plan->files.len; first = end) {
        struct plan_file *files = plan->files.items;
        struct str folder = {files[first].path, folder_len(files[first].path)};
        for (end = first + 1;
             folder.len && end < plan->files.len && !strncmp(files[end].path, folder.data, folder.len);)
            end++;
        if (!folder.len)
            continue;
        struct repository repository = {
            str_dup(str_upto(folder, folder.len - 1)), files + first, files + end, {0}};
        settle(&repository);
        strings_release(&repository.dropped);
        free(repository.folder);
    }
}
