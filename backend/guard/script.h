/* A bash command line, read for its structure without running it. */
#pragma once

#include "base/mem.h"
#include "base/str.h"

struct script_word {
    char *text;   /* after quote removal; a variable stays as written, and a substitution becomes `$_` */
    bool literal; /* the program gets exactly `text`: it holds no expansion, wildcard or `~` */
};

/* The first is the program. */
struct words {
    struct script_word *items;
    size_t len, cap;
};

/* A program and its arguments, without assignments and redirections. It has at least one word. */
struct simple_command {
    struct words words;
    /* 1 + the index of the command that runs this one, as `timeout 5 make` runs `make`; otherwise 0. */
    size_t wrapper;
    /* It does nothing but run the command that it wraps, as that stands. */
    bool transparent;
};

struct script {
    /* All that may run: in lists, pipelines, loops, functions and substitutions, in the order of the text;
     * then what those run in turn, through `sh -c`, `eval`, `xargs`, `find -exec`, `env` and the like. */
    VEC(struct simple_command) commands;
    struct words overwritten; /* the targets of `>` */
    /* It is more than literal commands joined by `;`, `&&`, `||` and `|`: it has an expansion, an assignment,
     * a compound command, or a redirection other than between descriptors or to /dev/null. */
    bool elaborate;
    /* Something runs that is not in `commands`: a computed program, a shell fed by a pipe, bad syntax. */
    bool opaque;
};

/* Starts `script` afresh. It takes any bytes, in linear time. */
void script_parse(struct script *script, struct str text);
void script_release(struct script *script);

/* Bash's syntax is in lexer.c; what programs do with their arguments is in script.c. */

/* Adds the simple commands that are written in `text`. */
void lexer_read(struct script *script, struct str text);
void simple_command_release(struct simple_command *command);
/* Whether a word has the form NAME=value. */
bool lexer_is_assignment(struct str word);
