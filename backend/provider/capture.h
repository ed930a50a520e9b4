/* One attempt as two files of plain HTTP, with no credential in them, for a bug report. A test server can
 * send the second back as it is. */
#pragma once

#include "base/json.h"
#include "io/http.h"

/* Makes what will be written, before the request's body is given away. */
void capture_add_request(struct buf *out, const struct http_options *request);
void capture_add_head(struct buf *out, const struct http_response *response);
/* Returns the path of the two files, less `.request` and `.response`; NULL if they were not written. */
cJSON *capture_save(struct buf *request, struct buf *response, const cJSON *row, const char *key);
