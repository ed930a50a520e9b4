#include "project/history.h"

#include "base/file.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "guard/provenance.h"
#include "project/git_run.h"
#include "project/survey.h"

#include <stdio.h>

#define DELETED "none"

struct ref_file {
    char *path;
    int64_t settled_ns;
};

static void note_ref_file(struct history *history, const char *path) {
    vec_push(&history->ref_files, (struct ref_file){xstrdup(path), survey_settled_ns(path)});
    file_each (child, file_is_real_folder(path) ? path : NULL)
        note_ref_file(history, child.path);
}

static void forget_ref_files(struct history *history) {
    vec_each (file, &history->ref_files)
        free(file->path);
    vec_release(&history->ref_files);
}

/* It spares most commands a git process. */
static bool refs_may_have_moved(struct history *history) {
    bool moved = !history->ref_files.len;
    vec_each (file, &history->ref_files)
        moved = moved || !file->settled_ns || file->settled_ns != survey_settled_ns(file->path);
    if (!moved)
        return false;
    AUTO_FREE char *common = git_common_folder(history->root), *own = git_follow(history->root, ".git");
    forget_ref_files(history);
    if (common && own)
        note_ref_file(history, path_format("%s/.git", history->root).text);
    for (const char *const *name = GIT_ARGS("HEAD", "FETCH_HEAD", "packed-refs", "refs", "reftable");
         common && *name; name++) {
        note_ref_file(history, path_format("%s/%s", common, *name).text);
        if (own)
            note_ref_file(history, path_format("%s/%s", own, *name).text);
    }
    return common || history->tips.len;
}

/* Adds "TYPE ID" and the path, as two items, for each change to the files in the commits that `revisions`
 * name.
 */
static void add_changes(const struct history *history, struct str revisions, struct strings *changes) {
    AUTO_STRINGS(args);
    AUTO_BUF(log);
    strings_add(&args, "log", "--ignore-missing", "--stdin", "--no-show-signature", "--full-history",
                "--root", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=", "-z", "--");
    strings_add_list(&args, &history->names);
    if (revisions.len && history->names.len)
        git_run((struct git_call){history->root, (const char *const *)args.items, .input = revisions}, &log);
    for (struct str rest = buf_str(&log), line, path; str_next(&rest, '\0', &line);) {
        char mode[7], id[65];
        if (sscanf(line.data, " :%*s %6s %*s %64s", mode, id) == 2 && str_next(&rest, '\0', &path)) {
            strings_take(changes, *mode == '0' ? xstrdup(DELETED)
                                               : xformat("%s %s", mode[1] == '2' ? "link" : "file", id));
            strings_take(changes, str_dup(path));
        }
    }
}

/* Content is known wherever the project moves, but a deletion is the same in every project. */
static const char *fact_of(const struct history *history, const char *version) {
    return streq(version, DELETED) ? history->root : version;
}

static bool is_agents(const struct history *history, const char *name, const char *version) {
    return provenance_is(PROVENANCE_AGENT, name, fact_of(history, version));
}

void history_add_versions(struct history *history, const char *path, struct strings *versions) {
    const char *name = path_relative(path, history->root);
    if (!history->logged)
        add_changes(history, buf_str(&history->tips), &history->log);
    history->logged = true;
    for (size_t i = 0; i + 1 < history->log.len; i += 2) {
        const char *version = history->log.items[i];
        AUTO_FREE char *own = streq(history->log.items[i + 1], name) ? xformat("own %s", version) : NULL;
        if (own && !strings_has(versions, version) && !strings_has(versions, own))
            strings_add(versions, is_agents(history, name, version) ? own : version);
    }
}

static void forget_log(struct history *history) {
    strings_release(&history->log);
    history->logged = false;
}

/* A rebase or a cherry-pick repeats versions that are someone else's. */
static void mark_new_versions(struct history *history, struct str tips) {
    AUTO_STRINGS(changes);
    AUTO_BUF(revisions);
    buf_add(&revisions, tips);
    str_each (tip, buf_str(&history->tips), '\n')
        buf_addf(&revisions, "^%.*s\n", STR_ARGS(tip));
    add_changes(history, buf_str(&revisions), &changes);
    for (size_t i = 0; i + 1 < changes.len; i += 2) {
        AUTO_STRINGS(known);
        history_add_versions(history, changes.items[i + 1], &known);
        if (!strings_has(&known, changes.items[i]))
            provenance_note(PROVENANCE_AGENT, changes.items[i + 1], fact_of(history, changes.items[i]));
    }
}

static void add_tips(const struct history *history, const char *refs, struct buf *tips) {
    const char *const *args = GIT_ARGS("rev-list", "--no-walk", "--ignore-missing", refs, "FETCH_HEAD");
    git_run((struct git_call){history->root, .args = args}, tips);
}

void history_advance(struct history *history, const struct strings *paths, bool suspect, bool fetched) {
    AUTO_BUF(tips);
    forget_log(history);
    strings_release(&history->names);
    vec_each (path, paths)
        if (path_within(*path, history->root))
            strings_add(&history->names, path_relative(*path, history->root));
    if (!refs_may_have_moved(history))
        return;
    add_tips(history, "--all", &tips);
    if (suspect && !str_equal(buf_str(&tips), buf_str(&history->tips))) {
        if (fetched)
            add_tips(history, "--remotes", &history->tips);
        mark_new_versions(history, buf_str(&tips));
        forget_log(history);
    }
    buf_move(&history->tips, &tips);
}

void history_trust(struct history *history, struct str fetch_head) {
    for (struct str line, id; str_next(&fetch_head, '\n', &line);)
        if (str_next(&line, '\t', &id) && id.len)
            buf_addf(&history->tips, "%.*s\n", STR_ARGS(id));
}

void history_resume(struct history *history, struct str tips) {
    forget_ref_files(history);
    buf_clear(&history->tips);
    buf_add(&history->tips, tips);
}

static bool lists_nothing(const struct history *history, const char *const *args) {
    AUTO_BUF(entries);
    return git_run((struct git_call){history->root, .args = args}, &entries) && !entries.len;
}

bool history_lacks(struct history *history, const char *path) {
    const char *name = path_relative(path, history->root);
    if (is_agents(history, name, DELETED) || !lists_nothing(history, GIT_ARGS("ls-files", "--", name)))
        return false;
    if (lists_nothing(history, GIT_ARGS("ls-tree", "HEAD", "--", name)))
        return true;
    AUTO_STRINGS(versions);
    history_add_versions(history, path, &versions); /* a merge may be under way */
    return strings_has(&versions, DELETED);
}

void history_release(struct history *history) {
    buf_release(&history->tips);
    forget_ref_files(history);
    strings_release(&history->names);
    forget_log(history);
}
