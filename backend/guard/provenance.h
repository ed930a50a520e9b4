/* What we have learned of where things came from, kept across sessions and processes. Each fact is an empty
 * file in our state folder, named by a digest. Facts are about content, so a secret stays one when it is
 * moved or added to git, and a copy of what the agent made is none. All of it is safe on a worker. */
#pragma once

#include "base/hash.h"

enum provenance {
    PROVENANCE_MADE,    /* content that a command or the model put in a file with a secret name */
    PROVENANCE_TRACKED, /* content of such a file that git tracks */
    PROVENANCE_HIDDEN,  /* content, or a path, that has been hidden from commands */
    PROVENANCE_AUTORUN, /* a version of a file that the host has already had to obey */
    PROVENANCE_AGENT,   /* a version of such a file that came into git's history by a command */
};

/* `scope` is a path: the project's root, or the file that the fact is about. */
void provenance_note(enum provenance kind, const char *scope, const char *thing);
bool provenance_is(enum provenance kind, const char *scope, const char *thing);
/* What stands for a file's content in these. */
struct token provenance_digest(const char *path);
/* Notes that a command or the model gave this file its content, unless that is a secret's. */
void provenance_note_made(const char *root, const char *path);
