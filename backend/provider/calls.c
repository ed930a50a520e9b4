/* The calls of a response. */
#include "document/syntax.h"
#include "provider/decoder.h"

struct requested_call *calls_add(struct decoder *d, int64_t index, const char *id, const char *name) {
    vec_push(
        &d->response.calls,
        (struct requested_call){.index = index, .id = str_dup(str_of(id)), .name = str_dup(str_of(name))});
    return vec_last(&d->response.calls);
}

struct requested_call *calls_find(struct decoder *d, int64_t index) {
    for (size_t i = d->response.calls.len; i-- > 0;)
        if (d->response.calls.items[i].index == index)
            return &d->response.calls.items[i];
    return NULL;
}

void calls_add_args(struct requested_call *call, const cJSON *args) {
    if (cJSON_IsString(args))
        buf_adds(&call->raw_args, args->valuestring);
    else if (json_first(args))
        json_write(&call->raw_args, args);
}

/* Models write `\d` where JSON needs `\\d`. */
static void add_with_escapes_mended(struct buf *out, struct str text) {
    for (size_t i = 0; i < text.len; i++) {
        buf_addc(out, text.data[i]);
        if (text.data[i] != '\\')
            continue;
        bool legal = i + 1 < text.len && strchr("\"\\/bfnrtu", text.data[i + 1]);
        buf_addc(out, legal ? text.data[++i] : '\\');
    }
}

/* Forgives what leaves no doubt about the meaning: nothing at all, garbage after the object, bad escapes, and
 * an object that was encoded twice. */
static cJSON *parse_args(struct str text) {
    struct str rest;
    if (!str_trim(text).len)
        return cJSON_CreateObject();
    AUTO_JSON cJSON *args = json_parse_start(text, &rest, NULL);
    if (!args) {
        AUTO_BUF(mended);
        add_with_escapes_mended(&mended, text);
        args = json_parse_start(buf_str(&mended), &rest, NULL);
    }
    /* Arguments are parsed again inside markers and messages, which must stay within what cJSON takes. */
    if (!json_fits_depth(args, MAX_ARGS_DEPTH))
        return NULL;
    json_drop_repeats(args); /* or a server might act on one value, and the guard judge another */
    if (cJSON_IsString(args))
        return parse_args(str_of(args->valuestring));
    return cJSON_IsNull(args) ? cJSON_CreateObject() : cJSON_IsObject(args) ? json_copy(args) : NULL;
}

static void call_release(struct requested_call *call) {
    free(call->id);
    free(call->name);
    cJSON_Delete(call->args);
    buf_release(&call->raw_args);
    cJSON_Delete(call->opaque);
}

void calls_release(struct response *response) {
    vec_each (call, &response->calls)
        call_release(call);
    vec_release(&response->calls);
}

static void keep_whole(struct response *response) {
    size_t kept = 0;
    vec_each (call, &response->calls) {
        call->args = parse_args(buf_str(&call->raw_args));
        bool cut = response->stop == STOP_LENGTH && call == vec_last(&response->calls) &&
                   (!call->args || !call->raw_args.len);
        if (cut || !call->closed || response->stop == STOP_REFUSED) {
            response->call_cut = response->stop == STOP_LENGTH;
            call_release(call);
        } else {
            response->calls.items[kept++] = *call;
        }
    }
    response->calls.len = kept;
}

/* Calls that the server left in the text */

/* For such as `Bash` and `functions.read`; NULL if no tool is meant. */
static const char *tool_named(const cJSON *tools, struct str name) {
    const char *meant = NULL;
    struct str last = str_count(name, '.') ? str_from(str_from_last(name, '.'), 1) : name;
    json_each (tool, tools) {
        const char *own = json_get_text(tool, "name");
        if (str_is(name, own))
            return own;
        meant = str_is_nocase(last, own) ? own : meant;
    }
    return meant;
}

/* Moves what precedes `end` from `rest` to `piece`. */
static bool take_until(struct str *rest, const char *end, struct str *piece) {
    const char *at = str_find(*rest, str_of(end));
    if (at) {
        *piece = str_between(rest->data, at);
        *rest = str_trim_start(str_between(at + strlen(end), str_end(*rest)));
    }
    return at;
}

/* {"name": …, "arguments": {…}} */
static cJSON *take_json(struct str *rest) {
    AUTO_JSON cJSON *call = json_parse_start(*rest, rest, NULL);
    return json_object("name", json_copy(json_get(call, "name")), "arguments",
                       json_copy(json_get(call, json_get(call, "arguments") ? "arguments" : "parameters")));
}

/* NAME><parameter=KEY>VALUE</parameter>…</function>, or with one JSON object for the parameters. */
static cJSON *take_function(struct str *rest) {
    struct str name, key, value;
    if (!take_until(rest, ">", &name))
        return NULL;
    AUTO_JSON cJSON *args =
        str_starts(*rest, "{") ? json_parse_start(*rest, rest, NULL) : cJSON_CreateObject();
    while (args && str_skip(rest, "<parameter=")) {
        if (!str_next(rest, '>', &key) || !take_until(rest, "</parameter>", &value))
            return NULL;
        AUTO_FREE char *member = str_dup(key);
        str_skip(&value, "\n");
        json_set(args, member, json_str(str_without_end(value, "\n")));
    }
    return str_skip(rest, "</function>") ? json_object("name", json_str(name), "arguments", json_copy(args))
                                         : NULL;
}

/* NULL unless all of `text` is calls of known tools. */
static cJSON *read_calls(struct str text, const cJSON *tools) {
    AUTO_JSON cJSON *calls = cJSON_CreateArray();
    while ((text = str_trim_start(text)).len) {
        if (str_skip(&text, "<tool_call>") || str_skip(&text, "</tool_call>"))
            continue;
        cJSON *call = str_skip(&text, "<function=") ? take_function(&text) : take_json(&text);
        json_push(calls, call);
        if (!tool_named(tools, str_of(json_get_string(call, "name"))) ||
            !cJSON_IsObject(json_get(call, "arguments")) || !json_fits_depth(call, MAX_ARGS_DEPTH))
            return NULL;
    }
    return json_first(calls) ? json_copy(calls) : NULL;
}

/* Where the first call starts, in any chat template's words. One in backticks or quotes is only spoken of. */
static const char *find_printed(struct str text) {
    static const char *const marks[] = {"<function=",    "<tool_call>",    "<function_calls>",
                                        "<invoke name=", "[TOOL_CALLS]",   "<|tool_call",
                                        "<｜tool▁call",  "<|python_tag|>", "<minimax:tool_call>"};
    bool in_code = false;
    for (struct str rest = text; rest.len; rest = str_from(rest, 1)) {
        in_code ^= *rest.data == '`';
        if (in_code || (*rest.data != '<' && *rest.data != '[') ||
            (rest.data > text.data && !strchr("\n.:!", rest.data[-1]) &&
             !(str_starts(rest, "<function=") && rest.data[-1] == ' ' &&
               str_find(rest, str_of("</function>")))))
            continue;
        for (size_t i = 0; i < COUNT(marks); i++)
            if (str_starts(rest, marks[i]))
                return rest.data;
    }
    return NULL;
}

/* If the reply ends in calls, they become calls; if those cannot be read, `call_printed` is set. */
static void take_printed(struct decoder *d) {
    struct str text = buf_str(&d->text), fenced = syntax_unfence(text);
    const char *mark = find_printed(text);
    bool is_fenced =
        !mark && fenced.data; /* it may be an example that was asked for, so the model has to say */
    AUTO_JSON cJSON *calls = read_calls(mark        ? str_between(mark, str_end(text))
                                        : is_fenced ? fenced
                                                    : text,
                                        d->request->tools);
    d->response.call_printed = calls ? is_fenced : mark != NULL;
    json_each (call, is_fenced ? NULL : calls) {
        json_drop_repeats(call);
        calls_add(d, 0, NULL, json_get_string(call, "name"))->args = json_copy(json_get(call, "arguments"));
    }
}

void calls_settle(struct decoder *d) {
    keep_whole(&d->response);
    if (!d->response.calls.len && d->response.stop == STOP_END && json_first(d->request->tools))
        take_printed(d);
    vec_each (call, &d->response.calls) {
        const char *meant = tool_named(d->request->tools, str_of(call->name));
        if (meant)
            string_replace(&call->name, xstrdup(meant));
    }
}
