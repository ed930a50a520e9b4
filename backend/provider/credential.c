#include "provider/credential.h"

#include "base/path.h"
#include "base/utf8.h"
#include "config/paths.h"
#include "guard/scrub.h"
#include "guard/secrets.h"
#include "io/fiber.h"
#include "io/oauth.h"
#include "io/process.h"
#include "provider/chatgpt.h"

enum {
    COMMAND_TIMEOUT_MS = 120000, /* long enough to unlock a password manager */
    MAX_COMMAND_OUTPUT_BYTES = 64 << 10
};

/* A search for a key, which may outlive its waiter. */
struct credential {
    cJSON *row;
    char *refused;
    struct process *process;
    struct error error;
    void *waiter; /* NULL once abandoned */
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

static char *key_of_login(struct credential *c) {
    AUTO_FREE char *path = paths_state(CHATGPT_TOKEN_FILE);
    char *token = oauth_token(path, c->refused, &c->error);
    error_set(&c->error, c->error.kind, "ChatGPT: %s. %s", c->error.message,
              c->error.kind == ERROR_SETUP ? "Run `nvim-agent login chatgpt`" : "Send again in a while");
    return token;
}

static char *key_of_command(struct credential *c) {
    const char *command = json_get_text(c->row, "api_key_cmd"),
               *remembered = json_get_string(command_keys, command);
    if (remembered && !streq(remembered, c->refused))
        return xstrdup(remembered);
    const struct process_result *result = process_await(
        &c->process, (struct process_options){.argv = (char *[]){"/bin/sh", "-c", (char *)command, NULL},
                                              .cwd = path_home(), /* it could obey a project's files */
                                              .timeout_ms = COMMAND_TIMEOUT_MS,
                                              .max_output_bytes = MAX_COMMAND_OUTPUT_BYTES});
    struct str key =
        str_trim(str_first_line(str_trim(buf_str(&result->out)))); /* `pass` puts notes below it */
    if (result->code == 0 && key.len) {
        command_keys = command_keys ? command_keys : cJSON_CreateObject();
        json_set(command_keys, command, json_str(key));
        return str_dup(key);
    }
    AUTO_BUF(why);
    if (result->timed_out || result->code == 0) {
        buf_adds(&why, result->timed_out ? "timed out" : "printed no key");
    } else {
        buf_addf(&why, "failed with status %d: ", result->code);
        scrub_add_excerpt(&why, NULL, str_last_line(str_trim(buf_str(&result->err))), 200);
    }
    error_set(&c->error, ERROR_SETUP, "providers.%s.api_key_cmd %s. Try the command in a shell",
              json_get_text(c->row, "provider"), why.data);
    return NULL;
}

static void search(void *ctx) {
    struct credential *c = ctx;
    fiber_yield();
    AUTO_FREE char *key = !c->waiter                               ? NULL
                          : chatgpt_is_used(c->row)                ? key_of_login(c)
                          : json_get_string(c->row, "api_key_cmd") ? key_of_command(c)
                                                                   : str_dup(key_in_environment(c->row));
    if (key && *key)
        secrets_remember(key);
    if (c->waiter)
        fiber_pass(c->waiter, key);
    cJSON_Delete(c->row);
    free(c->refused);
    free(c);
}

char *credential_await(struct credential **slot, const cJSON *row, const char *refused, struct error *err) {
    *slot = NEW(struct credential, json_copy(row), xstrdup(refused), .waiter = fiber_self());
    fiber_start(search, *slot);
    char *key = xstrdup(fiber_wait());
    if (!key && *slot)
        *err = (*slot)->error;
    *slot = NULL;
    return key;
}

void credential_abandon(struct credential **slot) {
    if (!*slot)
        return;
    defer(fiber_wake, (*slot)->waiter);
    (*slot)->waiter = NULL;
    process_stop((*slot)->process);
    *slot = NULL;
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
    AUTO_STRINGS(values);
    strings_add(&values, key);
    json_each (header, json_get(row, "headers")) {
        AUTO_BUF(value);
        expand(&value, header);
        const char *space = strrchr(buf_cstr(&value), ' '); /* as in "Bearer TOKEN" */
        strings_add(&values, space ? space + 1 : buf_cstr(&value));
    }
    scrub(&(struct guard){.secret_values = &values}, text);
}
