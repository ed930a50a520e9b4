/* The machine as the guard divides it, from data/guard-places.json and the settings. The file tools' policy
 * and the sandbox's mounts are both made from these lists, so that they agree. */
#pragma once

#include "guard/aliases.h"
#include "guard/policy.h"

/* The folder, beside a project, that holds its jails' sessions. It is secret wherever it is. */
#define JAIL_STORES ".nvim-agent-jails"

/* What is open within the hidden places, and read-only within the writable ones. */
struct exceptions {
    /* Toolchains, what PATH points into, git's settings, skills and templates. These exist, and come as they
     * are spelled as well as resolved, where a symbolic link makes those differ. */
    struct strings readable;
    /* What the host later runs or obeys, at the top of the project and in the working directories, what git's
     * settings name, and what `deny` rules close to writing. It leaves out `.git`, which commands must be
     * able to write in part. */
    struct strings protected;
    /* Those of them that git may track, also as they are spelled: all but git's settings and what is denied.
     */
    struct strings autorun;
    bool git_signs;     /* git's settings ask for signed commits or tags */
    bool git_has_proxy; /* they name one, which git prefers to the variables */
};

/* Paths are resolved, and need not exist. */
struct places {
    /* Where people keep their own things: home folders and mounted disks. */
    struct strings hidden;
    /* The running system and its scratch space: /proc, /sys, /dev, /run, /tmp. The sandbox has its own. */
    struct strings live;
    /* The project, unless it is too broad, and `sandbox.allow_write`. */
    struct strings writable;
    /* Credential stores, our own folders and `sandbox.deny_read`. Only a readable or writable place that lies
     * strictly inside one of them is open. Files that are secret by their name come on top: see
     * secrets_is_path(). */
    struct strings secret;
    /* The `deny` rules about paths that have wildcards, which only a survey can turn into places; or NULL. */
    cJSON *denied_globs;
    bool too_broad;         /* the project is the home folder, or above it */
    struct aliases aliases; /* of all the above, and of the exceptions once those are known */

    const char *root;
    const struct strings *cwds, *top_secrets;
    const struct settings *settings;
    struct exceptions *exceptions;
};

/* Fills `places`, which must be empty, or else hide "/" so that what is readable is all that shows. `cwds`
 * are the folders below `root` in which the user works. `top_secrets` are the secret names in `root`. It
 * borrows the arguments. */
void places_gather(struct places *places, const char *root, const struct strings *cwds,
                   const struct strings *top_secrets, const struct settings *settings);
/* They are gathered on first need, which takes hundreds of system calls, and a turn without calls has none.
 * Not for a worker. */
const struct exceptions *places_exceptions(const struct places *places);
void places_release(struct places *places);
/* Fills in a leading `~` or `$NAME`. NULL if that variable names no folder. The caller frees it. */
char *places_expand(const char *entry);
/* Makes a path readable, if that is safe. It may start with `~` or `$NAME`. */
void places_open(struct places *places, const char *entry);
/* The same for a folder of programs, with what they need beside it. */
void places_open_programs(struct places *places, const char *folder);

/* The longest of `folders` that `path` is within, or NULL. */
const char *places_find(const struct strings *folders, const char *path);
/* Whether opening `path` would open the whole of a hidden or live place. */
bool places_covers_closed(const struct places *places, const char *path);
/* The path of an `allow` rule that starts with `prefix`, for the caller to free; NULL for any other rule. */
char *places_rule_path(const char *root, const char *rule, const char *prefix);
/* Whether a file of this name is secret wherever it is: `.env*` but not examples, private keys, `.netrc`. */
bool places_is_secret_name(const char *name);
/* Whether the host obeys a file of this name in whatever folder it is started. */
bool places_is_protected_at_depth(const char *name);
/* Whether a folder of this name holds installed packages. */
bool places_holds_packages(const char *name);
/* Whether `path` lies among installed packages, whose keys and `.env` files are mostly test data. */
bool places_is_packaged(const char *root, const char *path);
/* Whether the host later runs or obeys this resolved path: one of `protected` at any depth, or in a `.git`.
 */
bool places_is_protected(const struct guard *guard, const char *path);
/* The names that must stay read-only in each git folder (`config`, `hooks`, …), as an array of strings. */
const cJSON *places_git_protected(void);
