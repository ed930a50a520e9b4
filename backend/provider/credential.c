#include "provider/credential.h"

#include "base/path.h"
#include "base/utf8.h"
#include "config/paths.h"
#include "guard/scrub.h"
#include "guard/secrets.h"
#include "io/oauth.h"
#include "io/process.h"
#include "io/timer.h"
#include "provider/chatgpt.h"

enum {
    COMMAND_TIMEOUT_MS = 120000, /* long enough to unlock a password manager */
    MAX_COMMAND_OUTPUT_BYTES = 64 << 10
};

struct credential {
    char *provider, *command, *key;
    struct process *process;
    credential_fn *on_done; /* NULL once abandoned */
    void *ctx;
};

/* By command, so that a password manager asks only once a process. */
static cJSON *command_keys;

static struct str key_in_environment(const cJSON *row) {
    const char *variable = json_get_string(row, "api_key_env");
    return str_trim(str_of(variable ? getenv(variable) : NULL));
}

bool credential_takes_time(const cJSON *row) {
    return chatgpt_is_used(row) || json_get_string(row, "api_key_cmd");
}

bool credential_is_set(const cJSON *row) {
    return !json_get(row, "on_request") && (credential_takes_time(row) || key_in_environment(row).len);
}

bool credential_check(const char *provider, const cJSON *row, struct error *err) {
    const char *variable = json_get_string(row, "api_key_env");
    if (credential_takes_time(row) || key_in_environment(row).len || !variable || !*variable)
        return true;
    return error_set(
        err, ERROR_SETUP,
        "%s needs an API key: set %s in the environment, or providers.%s.api_key_cmd in settings.json",
        provider, variable, provider);
}

static void finish(void *ctx, const char *key, const struct error *err) {
    struct credential *c = ctx;
    if (key && *key)
        secrets_remember(key);
    if (c->on_done)
        c->on_done(c->ctx, key, err);
    free(c->provider);
    free(c->command);
    free(c->key);
    free(c);
}

static void on_token(void *ctx, const char *token, const struct error *err) {
    struct error explained = {0};
    error_set(&explained, err->kind, "ChatGPT: %s. %s", err->message,
              err->kind == ERROR_SETUP ? "Run `nvim-agent login chatgpt`" : "Send again in a while");
    finish(ctx, token, &explained);
}

static void on_key_at_hand(void *ctx) {
    struct credential *c = ctx;
    finish(c, c->key, NULL);
}

static void on_command_done(void *ctx, struct process_result *result) {
    struct credential *c = ctx;
    struct str output = str_trim(buf_str(&result->out)), line = {0};
    c->process = NULL;
    str_next(&output, '\n', &line); /* `pass` puts notes below the secret */
    if (result->code == 0 && line.len) {
        c->key = str_dup(str_trim(line));
        if (!command_keys)
            command_keys = cJSON_CreateObject();
        json_set(command_keys, c->command, json_string(c->key));
        finish(c, c->key, NULL);
        return;
    }
    AUTO_BUF(why);
    if (result->timed_out)
        buf_adds(&why, "timed out");
    else if (result->code == 0)
        buf_adds(&why, "printed no key");
    else
        buf_addf(&why, "failed with status %d: ", result->code);
    if (result->code != 0 && !result->timed_out)
        utf8_add_excerpt(&why, str_last_line(str_trim(buf_str(&result->err))), 200);
    struct error err = {0};
    error_set(&err, ERROR_SETUP, "providers.%s.api_key_cmd %s. Try the command in a shell", c->provider,
              buf_cstr(&why));
    finish(c, NULL, &err);
}

struct credential *credential_start(const char *provider, const cJSON *row, const char *refused,
                                    credential_fn *on_done, void *ctx) {
    struct credential *c = NEW(struct credential, .provider = xstrdup(provider), .on_done = on_done,
                               .ctx = ctx, .command = xstrdup(json_get_string(row, "api_key_cmd")));
    const char *remembered = c->command ? json_get_string(command_keys, c->command) : NULL;
    if (chatgpt_is_used(row)) {
        AUTO_FREE char *path = paths_state(CHATGPT_TOKEN_FILE);
        oauth_token(path, refused, on_token, c);
    } else if (c->command && (!remembered || streq(remembered, refused))) {
        c->process =
            process_start(&(struct process_options){.argv = (char *[]){"/bin/sh", "-c", c->command, NULL},
                                                    .cwd = path_home(), /* it could obey a project's files */
                                                    .timeout_ms = COMMAND_TIMEOUT_MS,
                                                    .max_output_bytes = MAX_COMMAND_OUTPUT_BYTES,
                                                    .on_done = on_command_done,
                                                    .ctx = c});
    } else {
        c->key = remembered ? xstrdup(remembered) : str_dup(key_in_environment(row));
        defer(on_key_at_hand, c);
    }
    return c;
}

void credential_abandon(struct credential *c) {
    c->on_done = NULL;
    if (c->process)
        process_stop(c->process);
}

static void expand(struct buf *out, const cJSON *header) {
    variables_expand(out, str_of(cJSON_GetStringValue(header)).data, NULL);
}

static void add_expanded(const cJSON *object, struct strings *headers) {
    json_each (header, cJSON_IsObject(object) ? object : NULL) {
        AUTO_BUF(value);
        expand(&value, header);
        if (value.len || !strstr(str_of(header->valuestring).data, "${"))
            http_set_header(headers, header->string, buf_cstr(&value));
    }
}

void credential_add_headers(const cJSON *row, const char *key, struct strings *headers) {
    const char *own_header = json_get_string(row, "key_header");
    AUTO_FREE char *bearer = xformat("Bearer %s", key);
    if (*key)
        http_set_header(headers, own_header ? own_header : "Authorization", own_header ? key : bearer);
    add_expanded(json_at(row, "quirks", "headers"), headers);
    add_expanded(json_get(row, "headers"), headers);
}

void credential_scrub(const cJSON *row, const char *key, struct buf *text) {
    AUTO(strings_release) struct strings values = {0};
    strings_add(&values, key);
    json_each (header, json_get(row, "headers")) {
        AUTO_BUF(value);
        expand(&value, header);
        const char *space = strrchr(buf_cstr(&value), ' '); /* as in "Bearer TOKEN" */
        strings_add(&values, space ? space + 1 : buf_cstr(&value));
    }
    scrub(&(struct guard){.secret_values = &values}, text);
}
