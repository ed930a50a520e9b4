/* A session's append-only log: one JSON object a line. Each record starts with `seq` (its line number),
 * `time` (milliseconds since 1970), `type` and `prev`, and ends with `hash`, the SHA-256 of all before it
 * on the line. `prev` is the hash of the record before. Several processes may append at once. */
#pragma once

#include "base/hash.h"
#include "base/json.h"

#include <stdio.h>

struct audit *audit_open(const char *path, struct error *err);
/* Takes `fields`, an object. Returns the record's number, or 0 with nothing written. */
int64_t audit_append(struct audit *audit, const char *type, cJSON *fields, struct error *err);
/* Accepts NULL. */
void audit_close(struct audit *audit);

/* Goes through a log's lines. Start it as {.path = …}, which it borrows. */
struct audit_reader {
    const char *path;
    struct str line;
    int64_t number;     /* of `line` */
    struct error error; /* why it ended early */
    FILE *file;
    char *storage;
    size_t cap;
};

/* A last line with no newline is a record still being written, or cut short by a kill, and is passed over. */
bool audit_next(struct audit_reader *reader);
void audit_reader_release(struct audit_reader *reader);
#define AUTO_AUDIT_READER(name, log) AUTO(audit_reader_release) struct audit_reader name = {.path = (log)}

/* A line's record, which the caller frees, or NULL. It lacks its `text`, and its `args` unless `with_args`:
 * those make up most of a log, and are passed over unparsed. */
cJSON *audit_skim(struct str line, bool with_args);
/* The record with that number, which the caller frees. */
cJSON *audit_read(const char *path, int64_t seq, struct error *err);

struct audit_head {
    int64_t records;
    struct token hash; /* of the last one */
};

/* Checks the whole chain; the error names the first line that was altered, added or follows a cut. */
bool audit_verify(const char *path, struct audit_head *head, struct error *err);
