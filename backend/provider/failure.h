/* Why an attempt failed, and what may be done about it. */
#pragma once

#include "base/json.h"
#include "io/http.h"

struct failure {
    struct error error;
    bool retry;        /* another attempt may get past it */
    int status;        /* the real one, or what an error within a stream stands for; 0 if no answer came */
    int64_t wait_ms;   /* what the server asks for; negative if nothing */
    bool busy;         /* the server is overloaded, or limits our rate: worth a long wait */
    const char *kind;  /* the name of its remedy in providers-errors.json; NULL if the message holds one */
    uint32_t named;    /* a bit for each of that file's `optional` things that the error names */
    int64_t allowance; /* the tokens that one request may take in all, if that was the complaint */
};

/* For a failed transfer, or a status other than 2xx. */
struct failure failure_of_response(const struct http_response *response);
/* For an error that came within a stream, in any provider's layout. */
struct failure failure_of_event(const cJSON *event);
/* For one that we found ourselves. "later" is for a stream that makes no sense, which another attempt may
 * mend. */
struct failure failure_new(const char *kind, const char *format, ...) PRINTF(2);
/* The message as one short line, with no credential in it. The caller frees it. */
char *failure_cause(const struct failure *failure, const cJSON *row, const char *key);
/* Makes the message that line, between the provider's name and the remedy. */
void failure_explain(struct failure *failure, const cJSON *row, const char *key);
