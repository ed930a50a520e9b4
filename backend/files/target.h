/* The only way in which tools reach the content of the file that a call targets, as the user sees it. */
#pragma once

#include "base/hash.h"
#include "call/tool.h"
#include "host/live_file.h"

enum {
    MAX_TARGET_BYTES = MAX_LIVE_FILE_BYTES
};

struct content {
    bool exists;
    /* The file's bytes; or, if `encoding` is set, its text as UTF-8, the byte order mark included. */
    struct buf text;
    const char *encoding;
};

void content_release(struct content *content);

/* Waits. If it returns false, it has failed the call. A missing file is a failure only if it is `required`.
 */
bool target_load(struct call *call, struct content *content, bool required);
/* Waits, and saves `after` if the file still holds `before`. `file` gets the error and `unsaved`, and owns
 * nothing. */
bool target_save(struct call *call, const struct content *before, struct str after, struct live_file *file);

/* The path to show: relative to the working directory, if it is within it. */
const char *target_name(const struct call *call);
/* Fails the call and returns false if a link has been put in the path since the guard judged it. */
bool target_check_path(struct call *call);
/* Fails the call, suggesting similar names. */
bool target_fail_missing(struct call *call);

/* How much of one version of a file the model has seen. It is kept in the document, as the `seen` attribute
 * of calls: `VERSION:FIRST-LAST`, in lines, without LAST if that is the end. So it follows forks, restarts
 * and deleted turns. */

#define SEEN_ALL SIZE_MAX

/* Names the call's target with this content. */
struct token seen_version(const struct call *call, struct str text);
/* How many lines from the top have been seen without a gap, or SEEN_ALL. */
size_t seen_lines(const struct call *call, const struct token *version);
/* `last` is SEEN_ALL for the end of the file. */
void seen_record(struct call *call, const struct token *version, size_t first, size_t last);
