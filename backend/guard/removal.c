#include "guard/removal.h"

#include "base/file.h"
#include "base/path.h"
#include "guard/places.h"
#include "guard/script.h"

#include <glob.h>

#ifndef GLOB_BRACE /* musl lacks it */
#define GLOB_BRACE 0
#endif

enum {
    MAX_FOLDERS = 16
};

/* `rm link` removes the link, and `rm -r link/` what it leads to. */
static char *resolve_operand(const char *folder, const char *operand) {
    const char *name = path_name(operand);
    if (!*name || streq(name, ".") || streq(name, "..") || streq(operand, "~"))
        return path_resolve(folder, operand);
    AUTO_FREE char *parent = xformat("%.*s.", STR_ARGS(str_between(operand, name)));
    AUTO_FREE char *real = path_resolve(folder, parent);
    return path_join(real, name);
}

static void expand(const char *folder, const struct script_word *word, struct strings *paths) {
    AUTO_FREE char *path = resolve_operand(folder, word->text);
    glob_t matches = {0};
    if (word->literal || glob(path, GLOB_BRACE | GLOB_NOSORT, NULL, &matches) != 0)
        strings_add(paths, path);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        strings_take(paths, resolve_operand(folder, matches.gl_pathv[i]));
    globfree(&matches);
}

static void add_operands(const char *folder, const struct simple_command *command, struct strings *paths) {
    bool options = true;
    for (size_t i = 1; i < command->words.len; i++) {
        const struct script_word *word = &command->words.items[i];
        if (options && *word->text == '-')
            options = !streq(word->text, "--");
        else if (*word->text)
            expand(folder, word, paths);
    }
}

/* Of a folder that things are moved into, only their new names matter. */
static void narrow_destination(struct strings *paths) {
    AUTO_FREE char *folder = paths->len > 1 ? path_resolve(NULL, *vec_last(paths)) : NULL;
    if (!folder || !file_is_folder(folder))
        return;
    free(paths->items[--paths->len]);
    for (size_t i = 0, count = paths->len; i < count; i++)
        strings_take(paths, path_join(folder, path_name(paths->items[i])));
}

static bool overwrites_operands(const char *program, const struct simple_command *command) {
    vec_each (word, &command->words)
        if (is_one_of(program, "sed perl") &&
            (text_starts(word->text, "-i") || text_starts(word->text, "-pi") ||
             text_starts(word->text, "--in-place")))
            return true;
    return is_one_of(program, "cp shred truncate gzip gunzip bzip2 xz");
}

/* What `rm` and `mv` take away counts wherever it is, and what is overwritten only in the project. */
static void add_targets(const struct guard *guard, const struct action *action, const char *folder,
                        const struct simple_command *command, struct strings *paths) {
    const char *program = path_name(command->words.items[0].text);
    bool removes = is_one_of(program, "rm unlink mv");
    AUTO_STRINGS(operands);
    if (removes || overwrites_operands(program, command))
        add_operands(folder, command, &operands);
    size_t only_read = streq(program, "cp") && operands.len ? operands.len - 1 : 0;
    if (is_one_of(program, "mv cp"))
        narrow_destination(&operands);
    for (size_t i = only_read; i < operands.len; i++)
        if (removes
                ? action->access == ACCESS_HOST || places_find(&guard->places->writable, operands.items[i])
                : path_within(operands.items[i], guard->root) && !file_is_folder(operands.items[i]))
            strings_add(paths, operands.items[i]);
}

void removal_targets(const struct guard *guard, const struct action *action, struct strings *paths) {
    AUTO(script_release) struct script script;
    /* A `cd` may fail, or be in a subshell, so the command may be in any folder that it has named. */
    AUTO_STRINGS(folders);
    strings_add(&folders, guard->cwd);
    script_parse(&script, str_of(action->target));
    vec_each (command, &script.commands) {
        for (size_t i = 0, count = folders.len; i < count; i++) {
            if (streq(command->words.items->text, "cd") && command->words.len > 1 &&
                folders.len < MAX_FOLDERS)
                strings_take(&folders, path_resolve(folders.items[i], vec_last(&command->words)->text));
            add_targets(guard, action, folders.items[i], command, paths);
        }
    }
    vec_each (word, &script.overwritten)
        vec_each (folder, &folders) {
            AUTO_FREE char *path = path_resolve(*folder, word->text);
            if (path_within(path, guard->root) && file_exists(path))
                strings_add(paths, path);
        }
}
