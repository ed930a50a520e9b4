#include "guard/command_line.h"

#include "base/data.h"
#include "base/file.h"
#include "base/path.h"
#include "config/gitconfig.h"
#include "guard/command_pattern.h"
#include "guard/places.h"

#include <ctype.h>
#include <fnmatch.h>

enum {
    MAX_GUESS_WORDS = 12,
    MAX_SUGGESTED_RULES = 8,
    MAX_SUGGESTED_BYTES = 300
};

/* By the most access that the rule gives. */
static const char *const rule_prefixes[] = {
    [ACCESS_SANDBOX] = "sandboxed:", [ACCESS_NETWORK] = "bash:", [ACCESS_HOST] = "host:"};

static const cJSON *listed(const char *name) {
    return json_get(data_json("guard-commands.json"), name);
}

/* Risks. */

/* Whether deleting this takes a repository, or part of one, with it. A stale lock is fair game. */
static bool holds_repository(const struct guard *guard, const struct script_word *word) {
    if (str_ends(str_of(word->text), ".lock"))
        return false;
    str_each (name, str_of(word->text), '/') {
        AUTO_FREE char *part = str_dup(name);
        if (word->literal ? streq(part, ".git") : fnmatch(part, ".git", FNM_PERIOD) == 0)
            return true;
    }
    bool variable = is_one_of(word->text, "$PWD $HOME");
    AUTO_FREE char *path = path_resolve(guard->cwd, word->text);
    bool above = word->literal
                     ? path_within(guard->root, path)
                     : streq(path, "/") || fnmatch(path, guard->root, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    return variable || (*word->text && above);
}

static bool targets_repository(const struct guard *guard, struct words command) {
    bool ends_in_destination =
        streq(path_name(command.items->text), "mv") && !pattern_has_option(command, "-t");
    size_t end = command.len - ends_in_destination;
    for (size_t at = 0; (at = pattern_next_operand(command, at)) < end;)
        if (holds_repository(guard, &command.items[at]))
            return true;
    return false;
}

static bool has_risk(const struct guard *guard, const cJSON *kind, struct words pattern,
                     struct words command) {
    if (!pattern_matches(pattern, command))
        return false;
    json_each (option, json_get(kind, "unless"))
        if (pattern_has_option(command, option->valuestring))
            return false;
    return !json_get_bool(kind, "on_repository") || targets_repository(guard, command);
}

struct risk_pattern {
    const cJSON *kind;
    const char *text;
    struct script parsed;
};

static void find_risks(struct command_line *line) {
    static VEC(struct risk_pattern) patterns; /* parsed once, as there are a hundred */
    json_each (kind, patterns.len ? NULL : listed("risks"))
        json_each (text, json_get(kind, "commands")) {
            vec_push(&patterns, (struct risk_pattern){kind, .text = text->valuestring});
            script_parse(&vec_last(&patterns)->parsed, str_of(text->valuestring));
        }
    vec_each (pattern, &patterns) {
        size_t before = line->risks.len, sure = line->script.commands.len;
        for (size_t i = 0; i < line->suspects.len && (i < sure || line->risks.len == before); i++)
            if (has_risk(line->guard, pattern->kind, pattern->parsed.commands.items->words,
                         line->suspects.items[i]))
                vec_push(&line->risks, (struct risk){pattern->kind, pattern->text,
                                                     i < sure ? &line->script.commands.items[i] : NULL});
    }
}

/* Makes `echo 'git push' | sh` read as `echo git push | sh`. */
static void guess(struct script *guesses, const char *text) {
    AUTO_FREE char *bare = xstrdup(text);
    for (char *c = bare; *c; c++)
        if (strchr("'\"\\$=<>#[]{}", *c))
            *c = ' ';
        else if (strchr("()`;&|", *c))
            *c = '\n';
    str_each (line, str_of(bare), '\n') {
        struct simple_command command = {0};
        str_each (word, line, ' ')
            if (str_trim(word).len)
                vec_push(&command.words, (struct script_word){str_dup(str_trim(word)), true});
        if (command.words.len)
            vec_push(&guesses->commands, command);
    }
}

void command_line_init(struct command_line *line, const struct guard *guard, const char *text,
                       enum access access) {
    *line = (struct command_line){.guard = guard, .text = text, .access = access};
    script_parse(&line->script, str_of(text));
    if (line->script.opaque)
        guess(&line->guesses, text);
    vec_each (command, &line->script.commands)
        vec_push(&line->suspects, command->words);
    vec_each (guess, &line->guesses.commands) /* a command may start at any word */
        for (size_t at = 0; at < guess->words.len; at++)
            vec_push(&line->suspects,
                     (struct words){guess->words.items + at,
                                    .len = LESSER(guess->words.len - at, (size_t)MAX_GUESS_WORDS)});
    find_risks(line);
}

void command_line_release(struct command_line *line) {
    script_release(&line->script);
    script_release(&line->guesses);
    vec_release(&line->suspects);
    vec_release(&line->risks);
    free(line->glob);
}

/* Rules. */

/* The words of a rule about commands, and its access; NULL for a rule of another kind. */
static const char *rule_words(const char *rule, enum access *access) {
    for (*access = ACCESS_SANDBOX; *access <= ACCESS_HOST; ++*access)
        if (text_starts(rule, rule_prefixes[*access]))
            return rule + strlen(rule_prefixes[*access]);
    return NULL;
}

/* The pattern of a rule in Claude Code's form, `Bash(git * main)`, for fnmatch(); NULL for another rule.
 * Words are compared without their quotes. */
static char *rule_glob(const char *rule) {
    struct str rest = str_of(rule);
    if (!str_skip(&rest, "Bash(") || !str_ends(rest, ")"))
        return NULL;
    struct buf glob = {0};
    for (const char *at = rest.data; at[1]; at++)
        if (!strchr("'\"", *at))
            buf_addf(&glob, "%s%c", strchr("?[\\", *at) ? "\\" : "", streq(at, ":*)") ? ' ' : *at);
    return buf_detach(&glob);
}

/* `ls *` is also `ls` alone. */
static bool text_fits(const char *glob, const char *text) {
    AUTO_FREE char *bare = str_dup(str_without_end(str_of(glob), " *"));
    return fnmatch(glob, text, 0) == 0 || fnmatch(bare, text, 0) == 0;
}

static bool words_fit(const char *glob, struct words command, bool in_any_folder) {
    AUTO_BUF(text);
    for (size_t i = 0; i < command.len; i++)
        buf_addf(&text, "%s%s", i ? " " : "", command.items[i].text);
    const char *program = command.items->text;
    return text_fits(glob, buf_cstr(&text)) ||
           (in_any_folder && text_fits(glob, buf_cstr(&text) + (path_name(program) - program)));
}

static bool glob_denies(const struct command_line *line, const char *glob) {
    vec_each (words, &line->suspects)
        if (words_fit(glob, *words, true))
            return true;
    return strpbrk(glob, ";&|<>$`=") && text_fits(glob, line->text);
}

bool command_line_denied_by(const struct command_line *line, const char *rule) {
    enum access access;
    const char *text = rule_words(rule, &access);
    AUTO_FREE char *glob = rule_glob(rule);
    if (glob && glob_denies(line, glob))
        return true;
    /* One that only gives the leading words also matches as loosely as ours do. */
    if (glob && str_ends(str_of(glob), " *") && strcspn(glob, "*\\;&|<>()$`=") == strlen(glob) - 1) {
        text = glob;
        access = ACCESS_SANDBOX;
    }
    if (!text || (access == ACCESS_HOST && line->access != ACCESS_HOST))
        return false;
    AUTO(script_release) struct script parsed;
    script_parse(&parsed, str_of(text));
    vec_each (words, &line->suspects)
        if (parsed.commands.len && pattern_matches(parsed.commands.items->words, *words))
            return true;
    return false;
}

/* Unlike a pattern, an `allow` rule errs towards no match: `./git push` and `git -c … push` are not `git
 * push`. */
static bool starts_with(const struct simple_command *command, struct words rule) {
    for (size_t i = 0; i < rule.len; i++)
        if (i == command->words.len || !streq(command->words.items[i].text, rule.items[i].text))
            return false;
    return true;
}

/* The `allow` rules that give enough access, each read as a command line, so that it has risks of its own. */
struct grants {
    VEC(struct command_line) rules;
};

static void grants_add(struct grants *grants, const struct command_line *line, const char *rule) {
    enum access access;
    const char *text = rule_words(rule, &access);
    char *glob = line->access == ACCESS_SANDBOX ? rule_glob(rule) : NULL;
    if (!glob && (!text || access < line->access))
        return;
    struct command_line grant = {.guard = line->guard, .glob = glob};
    script_parse(&grant.script, str_of(glob ? glob : text));
    struct simple_command *command = grant.script.commands.items;
    const struct script_word *last = command ? vec_last(&command->words) : NULL;
    if (last && !last->literal && streq(last->text, "*")) /* `git *` says no more than `git` */
        free(command->words.items[--command->words.len].text);
    if (line->risks.len && command && command->words.len) {
        vec_each (each, &grant.script.commands)
            vec_push(&grant.suspects, each->words);
        find_risks(&grant);
    }
    vec_push(&grants->rules, grant);
}

static void grants_init(struct grants *grants, const struct command_line *line, const cJSON *rules) {
    *grants = (struct grants){0};
    json_each (rule, rules)
        grants_add(grants, line, rule->valuestring);
}

static void grants_release(struct grants *grants) {
    vec_each (rule, &grants->rules)
        command_line_release(rule);
    vec_release(&grants->rules);
}

static bool names_risk(const struct command_line *rule, const cJSON *kind) {
    vec_each (risk, &rule->risks)
        if (risk->kind == kind)
            return true;
    return false;
}

/* Whether a rule matches the command or one that wraps it. `bash:git` does not cover a push, nor `bash:git
 * push` a forced one: with a `kind` of risk, only a rule that has that risk itself counts. */
static bool granted(const struct command_line *line, const struct grants *grants,
                    const struct simple_command *command, const cJSON *kind) {
    for (; command; command = command->wrapper ? &line->script.commands.items[command->wrapper - 1] : NULL)
        vec_each (rule, &grants->rules)
            if ((rule->glob ? words_fit(rule->glob, command->words, false)
                            : rule->script.commands.len &&
                                  starts_with(command, rule->script.commands.items->words)) &&
                (!kind || names_risk(rule, kind)))
                return true;
    return false;
}

/* What needs no rule beside a command that has one, as `tail` in `git push | tail`. On the host even `cat`
 * could show a secret, and `cd` would let a nested repository's settings use the network. */
static bool is_inert(const struct command_line *line, const struct simple_command *command) {
    const char *program = command->words.items->text;
    return command->transparent ||
           (line->access != ACCESS_HOST && json_has_string(listed("inert"), program)) ||
           (line->access == ACCESS_SANDBOX && streq(program, "cd"));
}

static bool grants_allow(const struct command_line *line, const struct grants *grants, bool every_part) {
    vec_each (risk, &line->risks)
        if (!granted(line, grants, risk->command, risk->kind))
            return false;
    if (!every_part)
        return true;
    bool any = false;
    vec_each (command, &line->script.commands) {
        bool has_rule = granted(line, grants, command, NULL);
        if (!has_rule && !is_inert(line, command))
            return false;
        any |= has_rule;
    }
    return any && !line->script.elaborate && !line->script.opaque;
}

bool command_line_allowed(const struct command_line *line, const cJSON *rules, bool every_part) {
    AUTO(grants_release) struct grants grants;
    grants_init(&grants, line, rules);
    return grants_allow(line, &grants, every_part);
}

/* Suggestions. */

static void add_quoted(struct buf *out, const char *word) {
    bool bare = *word;
    for (const char *c = word; *c; c++)
        bare &= isalnum((unsigned char)*c) || strchr("-_./:=@%+,", *c);
    (bare ? buf_adds : buf_add_quoted)(out, word);
}

/* As `deploy` in `fly deploy`: a plain word that is no file. */
static bool is_subcommand(const struct command_line *line, const char *word) {
    return islower((unsigned char)*word) && !word[strspn(word, "abcdefghijklmnopqrstuvwxyz-:")] &&
           !file_exists(path_format("%s/%s", line->guard->cwd, word).text);
}

/* How many words of a command to remember: the program and its subcommand. Outside the sandbox `curl` or
 * `python` alone would be far too wide, so a program without one keeps its arguments. */
static size_t usual_length(const struct command_line *line, struct words command) {
    size_t len = 1 + pattern_subcommands(command);
    for (size_t i = 1; i < LESSER(len, command.len); i++)
        if (*command.items[i].text == '-')
            return i > 1 ? i : command.len;
    if (json_get(listed("wrappers"), path_name(command.items->text)))
        return command.len;
    if (len == 1 && line->access != ACCESS_SANDBOX)
        return command.len > 1 && is_subcommand(line, command.items[1].text) ? 2 : command.len;
    return LESSER(len, command.len);
}

/* Adds the shortest rule, from the usual length up, that grants the command. */
static void suggest(const struct command_line *line, struct grants *grants,
                    const struct simple_command *command, const cJSON *kind, struct strings *suggested) {
    if (!command || suggested->len >= MAX_SUGGESTED_RULES || granted(line, grants, command, kind))
        return;
    AUTO_BUF(rule);
    buf_adds(&rule, rule_prefixes[line->access]);
    size_t usual = usual_length(line, command->words);
    for (size_t i = 0; i < command->words.len && command->words.items[i].literal; i++) {
        buf_adds(&rule, i ? " " : "");
        add_quoted(&rule, command->words.items[i].text);
        if (rule.len > MAX_SUGGESTED_BYTES || strchr(rule.data, '\n'))
            return;
        if (i + 1 < usual)
            continue;
        AUTO(grants_release) struct grants candidate = {0};
        grants_add(&candidate, line, rule.data);
        if (granted(line, &candidate, command, kind)) {
            grants_add(grants, line, rule.data);
            strings_add(suggested, rule.data);
            return;
        }
    }
}

void command_line_suggest(const struct command_line *line, const cJSON *rules, bool every_part,
                          struct strings *suggested) {
    AUTO(grants_release) struct grants grants;
    grants_init(&grants, line, rules);
    for (size_t i = 0; i < LESSER(line->risks.len, (size_t)MAX_SUGGESTED_RULES); i++)
        suggest(line, &grants, line->risks.items[i].command, line->risks.items[i].kind, suggested);
    if (every_part) {
        vec_each (command, &line->script.commands)
            if (!is_inert(line, command))
                suggest(line, &grants, command, NULL, suggested);
        if (!suggested->len)
            suggest(line, &grants, line->script.commands.items, NULL, suggested);
    }
    if (!grants_allow(line, &grants, every_part))
        strings_release(suggested);
}

/* Git. */

/* Whether all that runs is inert, or is git as the entry `key` of the data describes it. */
static bool is_only_git(const struct guard *guard, const struct script *script, const char *key) {
    const cJSON *kind = listed(key);
    bool any = false;
    vec_each (command, &script->commands) {
        struct words words = command->words;
        if (command->transparent || json_has_string(listed("inert"), words.items->text) ||
            (streq(words.items->text, "cd") && words.len == 2 && streq(words.items[1].text, guard->root)))
            continue;
        const char *verb = words.len > 1 && streq(words.items->text, "git") ? words.items[1].text : "";
        any |= json_has_string(json_get(kind, "does"), verb);
        if (!json_has_string(json_get(kind, "does"), verb) &&
            !json_has_string(json_get(kind, "beside"), verb))
            return false;
        json_each (option, json_get(kind, "unless"))
            if (pattern_has_option(words, option->valuestring))
                return false;
    }
    return any && !script->opaque;
}

static bool is_remote(const struct guard *guard, const char *name) {
    AUTO_FREE char *git = git_common_folder(guard->root);
    AUTO_FREE char *section = xformat("[remote \"%s\"]", name);
    AUTO_BUF(config);
    return git && file_read(path_format("%s/config", git).text, 1 << 20, &config, NULL) &&
           strstr(buf_cstr(&config), section);
}

bool command_line_only_fetches(const struct guard *guard, const char *text) {
    AUTO(script_release) struct script script;
    script_parse(&script, str_of(text));
    if (script.elaborate || !is_only_git(guard, &script, "fetching"))
        return false;
    vec_each (command, &script.commands) {
        struct words words = command->words;
        size_t at =
            words.len > 1 && json_has_string(json_get(listed("fetching"), "does"), words.items[1].text)
                ? pattern_next_operand(words, 1)
                : words.len;
        if (at < words.len && !is_remote(guard, words.items[at].text))
            return false;
    }
    return true;
}

bool command_line_fetches_first(const struct guard *guard, const char *text) {
    AUTO_BUF(line);
    buf_add_replacing(&line, str_of(text), " 2>&1", str_of(""));
    const char *start = buf_cstr(&line);
    if (strpbrk(start, ";\n") || strstr(start, "||"))
        return false;
    bool fetches = false;
    for (const char *at = start; (at = strchr(at, '&')); at += 2) {
        AUTO_FREE char *first = str_dup(str_between(start, at));
        if (at[1] != '&')
            return false;
        fetches = fetches || (!strpbrk(first, "|!>#") && command_line_only_fetches(guard, first));
    }
    return fetches;
}

bool command_line_may_sign(const struct guard *guard, const char *text) {
    return places_exceptions(guard->places)->git_signs ||
           (strstr(text, "git ") && (strstr(text, " -S") || strstr(text, "-sign") || strstr(text, "tag -s")));
}

bool command_line_only_signs(const struct guard *guard, const char *text) {
    AUTO(script_release) struct script script;
    script_parse(&script, str_of(text));
    return command_line_may_sign(guard, text) && is_only_git(guard, &script, "signing");
}

bool command_line_sweeps(const char *text, const char *pattern) {
    AUTO(script_release) struct script script, wanted;
    script_parse(&script, str_of(text));
    script_parse(&wanted, str_of(pattern));
    vec_each (command, &script.commands)
        if (pattern_matches(wanted.commands.items->words, command->words) && !strstr(text, " -- "))
            return true;
    return false;
}
