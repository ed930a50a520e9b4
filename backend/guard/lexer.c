#include "guard/script.h"

#include "base/buf.h"

#include <ctype.h>

enum {
    MAX_DEPTH = 48,
    MAX_ARITHMETIC_BYTES = 1024
};

struct heredoc {
    char *delimiter;
    bool strips_tabs, expands;
};

struct lexer {
    struct script *script;
    struct str rest;
    int depth;
    VEC(struct heredoc) heredocs; /* their bodies start at the next newline */
};

struct word {
    struct buf text;
    struct str source;
    bool computed;
};

/* What the next word of a list is. */
enum position {
    AT_COMMAND,
    AT_NAME,    /* after `function` */
    AT_LOOP,    /* between `for` and its body */
    AT_SUBJECT, /* between `case` and `in` */
    AT_PATTERN,
    AT_TEST, /* between `[[` and `]]` */
};

struct list {
    struct simple_command command;
    enum position position;
};

static void read_list(struct lexer *lexer, bool nested);
static void read_piece(struct lexer *lexer, struct word *word);
static void read_expanding(struct lexer *lexer, struct word *word, char closer);

static void word_release(struct word *word) {
    buf_release(&word->text);
}

void simple_command_release(struct simple_command *command) {
    vec_each (word, &command->words)
        free(word->text);
    vec_release(&command->words);
}

static char peek(const struct lexer *lexer) {
    return lexer->rest.len ? *lexer->rest.data : '\0';
}

static char take(struct lexer *lexer) {
    char c = peek(lexer);
    lexer->rest = str_from(lexer->rest, 1);
    return c;
}

static bool next_is(const struct lexer *lexer, const char *bytes) {
    return peek(lexer) && strchr(bytes, peek(lexer));
}

static bool skip(struct lexer *lexer, const char *text) {
    return str_skip(&lexer->rest, text);
}

static void skip_blanks(struct lexer *lexer) {
    while (skip(lexer, " ") || skip(lexer, "\t") || skip(lexer, "\\\n"))
        continue;
}

static void give_up(struct lexer *lexer) {
    lexer->script->opaque = lexer->script->elaborate = true;
    lexer->rest = str_from(lexer->rest, lexer->rest.len);
}

static void expect(struct lexer *lexer, char closer) {
    if (take(lexer) != closer)
        give_up(lexer);
}

/* Every recursion passes here, and ends with `depth--`. */
static void descend(struct lexer *lexer) {
    if (++lexer->depth > MAX_DEPTH)
        give_up(lexer);
}

static void lexer_release(struct lexer *lexer) {
    vec_each (heredoc, &lexer->heredocs)
        free(heredoc->delimiter);
    vec_release(&lexer->heredocs);
}

#define AUTO_INNER_LEXER(name, outer, text)                                                                  \
    AUTO(lexer_release)                                                                                      \
    struct lexer name = {.script = (outer)->script, .rest = (text), .depth = (outer)->depth}

static bool is_name_byte(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

bool lexer_is_assignment(struct str word) {
    size_t len = 0;
    while (len < word.len && is_name_byte(word.data[len]))
        len++;
    if (!len || isdigit((unsigned char)*word.data))
        return false;
    struct str rest = str_from(word, len);
    return str_starts(rest, "=") || str_starts(rest, "+=") ||
           (str_starts(rest, "[") && str_find(rest, str_of("]=")));
}

/* Words. */

/* Reads on to the bracket that closes one just taken, for the sake of the substitutions in between. */
static void read_bracketed(struct lexer *lexer, struct word *word, char opener, char closer) {
    descend(lexer);
    buf_addc(&word->text, opener);
    for (size_t open = 0; lexer->rest.len && (open || peek(lexer) != closer);) {
        open += peek(lexer) == opener && opener != '{';
        open -= peek(lexer) == closer;
        read_piece(lexer, word);
    }
    expect(lexer, closer);
    buf_addc(&word->text, closer);
    word->computed = true;
    lexer->depth--;
}

/* `((a) )` is two subshells, and `((a))` a sum. */
static bool at_arithmetic(const struct lexer *lexer) {
    struct str ahead = str_upto(lexer->rest, MAX_ARITHMETIC_BYTES);
    if (!str_skip(&ahead, "(("))
        return false;
    for (size_t i = 0, open = 1; i < ahead.len; i++) {
        open += ahead.data[i] == '(';
        open -= ahead.data[i] == ')';
        if (!open)
            return str_starts(str_from(ahead, i), "))");
    }
    return false;
}

/* At the `(` of a subshell, a substitution or a sum. */
static void read_parenthesis(struct lexer *lexer) {
    AUTO(word_release) struct word sum = {0};
    bool arithmetic = at_arithmetic(lexer);
    take(lexer);
    lexer->script->elaborate = true;
    if (arithmetic)
        read_bracketed(lexer, &sum, '(', ')');
    else
        read_list(lexer, true);
}

static void add_substitution(struct word *word) {
    buf_adds(&word->text, "$_");
    word->computed = true;
}

static void read_backquoted(struct lexer *lexer, struct word *word) {
    AUTO_BUF(body);
    while (lexer->rest.len && peek(lexer) != '`') {
        char c = take(lexer);
        buf_addc(&body, (char)(c == '\\' && next_is(lexer, "`\\$") ? take(lexer) : c));
    }
    expect(lexer, '`');
    AUTO_INNER_LEXER(inner, lexer, buf_str(&body));
    read_list(&inner, false);
    add_substitution(word);
}

/* After a `$`. A name is left for the caller to copy. */
static void read_expansion(struct lexer *lexer, struct word *word) {
    while (skip(lexer, "\\\n"))
        continue;
    if (peek(lexer) == '(') {
        read_parenthesis(lexer);
        add_substitution(word);
        return;
    }
    buf_addc(&word->text, '$');
    word->computed |= is_name_byte(peek(lexer)) || next_is(lexer, "@*#?-$![");
    if (skip(lexer, "{"))
        read_bracketed(lexer, word, '{', '}');
    else if (skip(lexer, "$"))
        buf_addc(&word->text, '$');
}

/* Text in double quotes, or with no `closer` the body of a here-document. */
static void read_expanding(struct lexer *lexer, struct word *word, char closer) {
    while (lexer->rest.len && peek(lexer) != closer) {
        if (skip(lexer, "\\\n"))
            continue;
        char c = take(lexer);
        if (c == '$')
            read_expansion(lexer, word);
        else if (c == '`')
            read_backquoted(lexer, word);
        else
            buf_addc(&word->text, (char)(c == '\\' && next_is(lexer, "$`\"\\") ? take(lexer) : c));
    }
    expect(lexer, closer);
}

/* With `escapes`, as in $'…'. Those are not decoded, so a word that has one counts as computed. */
static void read_single_quoted(struct lexer *lexer, struct word *word, bool escapes) {
    while (lexer->rest.len && peek(lexer) != '\'') {
        if (escapes && peek(lexer) == '\\') {
            buf_addc(&word->text, take(lexer));
            word->computed = true;
        }
        buf_addc(&word->text, take(lexer));
    }
    expect(lexer, '\'');
}

/* One quoted run, expansion or character. */
static void read_piece(struct lexer *lexer, struct word *word) {
    if (skip(lexer, "\\\n"))
        return;
    if (skip(lexer, "'")) {
        read_single_quoted(lexer, word, false);
    } else if (skip(lexer, "$'")) {
        read_single_quoted(lexer, word, true);
    } else if (skip(lexer, "\"") || skip(lexer, "$\"")) {
        read_expanding(lexer, word, '"');
    } else if (skip(lexer, "$")) {
        lexer->script->elaborate = true;
        read_expansion(lexer, word);
    } else if (skip(lexer, "`")) {
        read_backquoted(lexer, word);
    } else {
        char c = take(lexer);
        bool alone = !lexer->rest.len || next_is(lexer, " \t\n");
        word->computed |=
            c == '*' || c == '?' || (c == '[' && !alone) || (c == '{' && peek(lexer) != '}') ||
            (c == '~' && (!word->text.len || strchr("=:", word->text.data[word->text.len - 1])));
        buf_addc(&word->text, (char)(c == '\\' && lexer->rest.len ? take(lexer) : c));
    }
}

static bool at_process_substitution(const struct lexer *lexer) {
    return str_starts(lexer->rest, "<(") || str_starts(lexer->rest, ">(");
}

static void read_word(struct lexer *lexer, struct word *word) {
    const char *start = lexer->rest.data;
    while (lexer->rest.len) {
        if (at_process_substitution(lexer)) {
            take(lexer);
            read_parenthesis(lexer);
            add_substitution(word);
        } else if (peek(lexer) == '(' && lexer->rest.data > start && strchr("=?*+@", lexer->rest.data[-1])) {
            read_bracketed(lexer, word, take(lexer), ')'); /* an array, or an extended pattern */
        } else if (next_is(lexer, " \t\n;&|()<>")) {
            break;
        } else {
            read_piece(lexer, word);
        }
    }
    word->source = str_between(start, lexer->rest.data);
    while (str_ends(word->source, "\\\n"))
        word->source.len -= 2;
    lexer->script->elaborate |= word->computed;
}

/* Redirections. */

static size_t count_digits(struct str text) {
    size_t len = 0;
    while (len < text.len && isdigit((unsigned char)text.data[len]))
        len++;
    return len;
}

/* Takes the operator of a redirection, with any descriptor before it, if one is next. */
static const char *take_redirection(struct lexer *lexer) {
    static const char *const operators[] = {"<<<", "<<-", "&>>", "<<", ">>", "<&",
                                            ">&",  "<>",  ">|",  "&>", "<",  ">"};
    size_t digits = count_digits(lexer->rest);
    struct str rest = str_from(lexer->rest, digits);
    if (str_starts(rest, "<(") || str_starts(rest, ">(") || (digits && str_starts(rest, "&")))
        return NULL;
    for (size_t i = 0; i < COUNT(operators); i++) {
        if (str_skip(&rest, operators[i])) {
            lexer->rest = rest;
            return operators[i];
        }
    }
    return NULL;
}

static void read_redirection(struct lexer *lexer, const char *kind) {
    AUTO(word_release) struct word target = {0};
    skip_blanks(lexer);
    read_word(lexer, &target);
    struct str text = buf_str(&target.text);
    bool duplicates = kind[1] == '&' && text.len && count_digits(text) == text.len;
    lexer->script->elaborate |= text_starts(kind, "<<") || !(duplicates || str_is(text, "/dev/null"));
    if (is_one_of(kind, "> >| &>") && text.len)
        vec_push(&lexer->script->overwritten, (struct script_word){str_dup(text), true});
    if (streq(kind, "<<") || streq(kind, "<<-"))
        vec_push(&lexer->heredocs, (struct heredoc){.delimiter = str_dup(text),
                                                    .strips_tabs = kind[2] == '-',
                                                    .expands = str_equal(text, target.source)});
}

static struct str take_heredoc_body(struct lexer *lexer, const struct heredoc *heredoc) {
    struct str all = lexer->rest, line;
    while (str_next(&lexer->rest, '\n', &line)) {
        const char *start = line.data;
        while (heredoc->strips_tabs && str_skip(&line, "\t"))
            continue;
        if (str_is(line, heredoc->delimiter))
            return str_between(all.data, start);
    }
    lexer->script->opaque = true;
    return all;
}

static void read_heredocs(struct lexer *lexer) {
    vec_each (heredoc, &lexer->heredocs) {
        AUTO_INNER_LEXER(body, lexer, take_heredoc_body(lexer, heredoc));
        AUTO(word_release) struct word text = {0};
        if (heredoc->expands)
            read_expanding(&body, &text, '\0');
    }
    lexer_release(lexer);
}

/* Lists. */

static void end_command(struct lexer *lexer, struct list *list) {
    if (list->command.words.len)
        vec_push(&lexer->script->commands, list->command);
    list->command = (struct simple_command){0};
    if (list->position == AT_LOOP)
        list->position = AT_COMMAND;
}

/* Reserved words, and what follows each. */
static const struct {
    const char *words;
    enum position from, to;
} keywords[] = {
    {"if then elif else fi while until do done { } ! coproc time -p esac", AT_COMMAND, AT_COMMAND},
    {"function", AT_COMMAND, AT_NAME},
    {"for select", AT_COMMAND, AT_LOOP},
    {"do", AT_LOOP, AT_COMMAND},
    {"case", AT_COMMAND, AT_SUBJECT},
    {"in", AT_SUBJECT, AT_PATTERN},
    {"esac", AT_PATTERN, AT_COMMAND},
    {"[[", AT_COMMAND, AT_TEST},
    {"]]", AT_TEST, AT_COMMAND},
};

static bool take_keyword(struct list *list, struct str source) {
    for (size_t i = 0; i < COUNT(keywords); i++) {
        if (keywords[i].from == list->position && str_is_one_of(source, keywords[i].words)) {
            list->position = keywords[i].to;
            return true;
        }
    }
    return false;
}

static void read_list_word(struct lexer *lexer, struct list *list) {
    AUTO(word_release) struct word word = {0};
    read_word(lexer, &word);
    if (!list->command.words.len && (take_keyword(list, word.source) || lexer_is_assignment(word.source)))
        lexer->script->elaborate = true;
    else if (list->position == AT_NAME)
        list->position = AT_COMMAND;
    else if (list->position == AT_COMMAND)
        vec_push(&list->command.words, (struct script_word){buf_detach(&word.text), !word.computed});
}

static void read_opening(struct lexer *lexer, struct list *list) {
    if (list->position == AT_PATTERN) {
        take(lexer);
        return;
    }
    if (list->command.words.len == 1 && str_starts(lexer->rest, "()"))
        simple_command_release(&list->command); /* the name of a function */
    end_command(lexer, list);
    read_parenthesis(lexer);
}

static void read_token(struct lexer *lexer, struct list *list) {
    const char *redirection;
    if (peek(lexer) == '#') {
        while (lexer->rest.len && peek(lexer) != '\n')
            take(lexer);
    } else if (skip(lexer, "\n")) {
        end_command(lexer, list);
        read_heredocs(lexer);
    } else if (list->position == AT_TEST && next_is(lexer, "&|()<>") && !at_process_substitution(lexer)) {
        take(lexer);
    } else if ((redirection = take_redirection(lexer))) {
        read_redirection(lexer, redirection);
    } else if (skip(lexer, ";;") || skip(lexer, ";&")) {
        end_command(lexer, list);
        list->position = AT_PATTERN;
        lexer->script->elaborate = true;
    } else if (skip(lexer, ";") || skip(lexer, "&") || skip(lexer, "|")) {
        end_command(lexer, list);
    } else if (peek(lexer) == '(') {
        read_opening(lexer, list);
    } else if (skip(lexer, ")")) {
        if (list->position != AT_PATTERN)
            give_up(lexer);
        list->position = AT_COMMAND;
    } else {
        read_list_word(lexer, list);
    }
}

/* To the end of the text, or if `nested` past the closing parenthesis. */
static void read_list(struct lexer *lexer, bool nested) {
    struct list list = {0};
    descend(lexer);
    for (skip_blanks(lexer); lexer->rest.len; skip_blanks(lexer)) {
        if (nested && peek(lexer) == ')' && list.position != AT_PATTERN && list.position != AT_TEST)
            break;
        read_token(lexer, &list);
    }
    end_command(lexer, &list);
    if (list.position != AT_COMMAND)
        give_up(lexer);
    expect(lexer, nested ? ')' : '\0');
    lexer->depth--;
}

void lexer_read(struct script *script, struct str text) {
    AUTO(lexer_release) struct lexer lexer = {.script = script, .rest = text};
    if (text.len && memchr(text.data, '\0', text.len))
        give_up(&lexer);
    read_list(&lexer, false);
}
