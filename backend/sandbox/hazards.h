/* Hazards are git's own files by which it runs something on the host, its settings and hooks, and what `deny`
 * rules close. For the files of the work tree that the host runs, see shell/autorun.h.
 *
 * Those that exist before a command are mounted read-only. No mount can bar a name that is absent, except by
 * leaving a placeholder in the project, so a hazard that is new after the command is renamed instead. */
#pragma once

#include "project/project.h"

/* In step: where each is looked for, and what that resolves to. All exist. */
struct hazard_list {
    struct strings names, targets;
};

/* Set the first two members, and leave the rest zero. */
struct hazards {
    const struct guard *guard;
    const struct findings *found;
    struct hazard_list known; /* as the latest command found them */
    bool could_write;         /* to the project, that command */
    char *baseline;           /* the file that has `known` while commands run; may be NULL */
    int baseline_fd;
};

/* For a command that is about to start. */
void hazards_refresh(struct hazards *hazards);
/* Renames each hazard that has appeared since, and adds a line to `report`. Unless we are `sure` that a
 * command made it, one that the user may have made is only reported. While a command is at work, it is safe
 * to look in the project's own git folder, but not `everywhere`. */
void hazards_disarm(struct hazards *hazards, bool everywhere, bool sure, struct buf *report);

/* Saves the hazards and autorun files that a command starts with, and a note, in case we are killed before we
 * can look for new ones. A NULL note says that no command is left to look at. */
void hazards_save_baseline(struct hazards *hazards, const char *note);
/* Reports what has changed since each baseline that a killed process left in this project, and adds its note.
 */
void hazards_recover(const struct hazards *hazards, struct buf *report, struct strings *notes);
void hazards_release(struct hazards *hazards);
