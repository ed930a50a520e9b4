/* Finds the commands that other commands run, by the `wrappers` of data/guard-commands.json:
 *
 *     valued       options that take the next word
 *     operands     how many words come between the options and the command
 *     assigns      NAME=value words come before the command
 *     unless       options with which it runs nothing
 *     appends      it adds arguments of its own
 *     joins        its arguments together are a script
 *     shell        with -c its first operand is a script; with no operand its input is
 *     actions      options that are followed by a command, up to `;` or `+`
 *     transparent  without options it changes nothing that matters to a rule
 */
#include "guard/script.h"

#include "base/data.h"
#include "base/path.h"

enum {
    MAX_WRAPPERS = 8
};

/* A command's words, which stay in place while the list of commands grows. */
struct wrapper {
    const cJSON *traits;
    const struct script_word *words;
    size_t len, index;
};

static void add_wrapped(struct script *script, const struct wrapper *wrapper, size_t from, size_t to) {
    struct simple_command command = {.wrapper = wrapper->index + 1};
    for (const struct script_word *word = wrapper->words + from; word < wrapper->words + to; word++)
        vec_push(&command.words,
                 (struct script_word){xstrdup(word->text), word->literal && !strstr(word->text, "{}")});
    if (!command.words.len)
        return;
    if (json_get_bool(wrapper->traits, "appends"))
        vec_push(&command.words, (struct script_word){xstrdup("$_"), false});
    vec_push(&script->commands, command);
}

static void add_script(struct script *script, const struct wrapper *wrapper, size_t from, size_t to) {
    AUTO_BUF(text);
    for (size_t i = from; i < to; i++) {
        buf_addf(&text, "%s ", wrapper->words[i].text);
        script->opaque |= !wrapper->words[i].literal;
    }
    size_t first = script->commands.len;
    lexer_read(script, buf_str(&text));
    for (size_t i = first; i < script->commands.len; i++)
        script->commands.items[i].wrapper = wrapper->index + 1;
}

static void add_actions(struct script *script, const struct wrapper *wrapper) {
    for (size_t at = 1; at < wrapper->len; at++) {
        if (!json_has_string(json_get(wrapper->traits, "actions"), wrapper->words[at].text))
            continue;
        size_t from = ++at;
        while (at < wrapper->len && !is_one_of(wrapper->words[at].text, "; +"))
            at++;
        add_wrapped(script, wrapper, from, at);
    }
}

/* Returns the index of the first word after the options. */
static size_t skip_options(const struct wrapper *wrapper, bool *has_script) {
    size_t at = 1;
    while (at < wrapper->len && *wrapper->words[at].text == '-') {
        const char *option = wrapper->words[at++].text;
        if (streq(option, "--"))
            break;
        if (json_has_string(json_get(wrapper->traits, "unless"), option))
            return wrapper->len;
        *has_script |= option[1] != '-' && strchr(option, 'c');
        const char last[] = {'-', option[strlen(option) - 1], '\0'}; /* as in `-euo pipefail` */
        bool clustered = json_get_bool(wrapper->traits, "shell") && option[1] != '-';
        at += json_has_string(json_get(wrapper->traits, "valued"), clustered ? last : option);
    }
    return LESSER(at, wrapper->len);
}

static void unwrap(struct script *script, const struct wrapper *wrapper) {
    bool has_script = false;
    size_t options_end = skip_options(wrapper, &has_script);
    size_t at = LESSER(options_end + (size_t)json_get_int(wrapper->traits, "operands"), wrapper->len);
    while (json_get_bool(wrapper->traits, "assigns") && at < wrapper->len &&
           lexer_is_assignment(str_of(wrapper->words[at].text)))
        at++;
    if (json_get(wrapper->traits, "actions")) {
        add_actions(script, wrapper);
    } else if (json_get_bool(wrapper->traits, "joins")) {
        add_script(script, wrapper, at, wrapper->len);
    } else if (json_get_bool(wrapper->traits, "shell")) {
        script->opaque |= at == wrapper->len || is_one_of(wrapper->words[at].text, "$_ /dev/stdin");
        if (has_script && at < wrapper->len)
            add_script(script, wrapper, at, at + 1);
    } else {
        add_wrapped(script, wrapper, at, wrapper->len);
        script->commands.items[wrapper->index].transparent = json_get_bool(wrapper->traits, "transparent") &&
                                                             options_end == 1 && at < wrapper->len &&
                                                             !strchr(wrapper->words[0].text, '/');
    }
}

static int count_wrappers(const struct script *script, size_t index) {
    size_t wrapper = script->commands.items[index].wrapper;
    return wrapper ? 1 + count_wrappers(script, wrapper - 1) : 0;
}

void script_parse(struct script *script, struct str text) {
    *script = (struct script){0};
    lexer_read(script, text);
    const cJSON *wrappers = json_get(data_json("guard-commands.json"), "wrappers");
    for (size_t i = 0; i < script->commands.len; i++) {
        const struct simple_command *command = &script->commands.items[i];
        const struct script_word *program = command->words.items;
        const cJSON *traits = json_get(wrappers, path_name(program->text));
        bool too_deep = traits && count_wrappers(script, i) >= MAX_WRAPPERS;
        bool computed = !program->literal && strpbrk(path_name(program->text), "$*?[{\\");
        /* `env -S 'a b'` and its like split a word for themselves. */
        script->opaque |= too_deep || computed || strchr(program->text, ' ');
        if (traits && !too_deep)
            unwrap(script, &(struct wrapper){traits, program, command->words.len, i});
    }
}

void script_release(struct script *script) {
    vec_each (command, &script->commands)
        simple_command_release(command);
    vec_release(&script->commands);
    simple_command_release(&(struct simple_command){.words = script->overwritten});
}
