/* The methods that list and search the saved sessions. There may be thousands, so the loop reads none. */
#include "base/utf8.h"
#include "config/paths.h"
#include "io/process.h"
#include "serve/methods.h"

enum {
    MAX_HITS = 1000,
    MAX_HIT_BYTES = 200,
    FILES_PER_RUN = 500 /* far below the limit on a command line */
};

struct listing {
    const char *root;
    cJSON *sessions;
};

static void read_list(void *ctx) {
    struct listing *listing = ctx;
    listing->sessions = store_list(listing->root);
}

/* The caller frees them. */
static cJSON *saved_sessions(const struct exchange *exchange) {
    AUTO_FREE char *root =
        json_get_bool(exchange->params, "all") ? NULL : paths_project_root(exchange_string(exchange, "cwd"));
    struct listing listing = {.root = root};
    fiber_work(read_list, &listing);
    return listing.sessions;
}

static cJSON *list(struct exchange *exchange) {
    AUTO_JSON cJSON *sessions = saved_sessions(exchange);
    cJSON *list = cJSON_CreateArray();
    size_t limit = exchange_count(exchange, "limit"), count = 0;
    json_each (session, sessions) {
        bool is_subagent = json_get(session, "project");
        if (limit && (is_subagent || count++ >= limit))
            continue;
        cJSON *item = cJSON_CreateObject();
        json_each (member, session)
            if (is_one_of(member->string, "id path root title parent modified bytes git_branch preview"))
                json_set(item, member->string, json_copy(member));
        json_push(list, item);
    }
    return list;
}

/* `line` is PATH, a NUL, then LINE:COLUMN:TEXT. They come in the order of the files, so `*session` only moves
 * on. */
static void add_hit(cJSON *hits, const cJSON **session, struct str line) {
    struct str path, number, column;
    str_next(&line, '\0', &path);
    while (*session && !str_is(path, json_get_text(*session, "path")))
        *session = (*session)->next;
    if (!str_next(&line, ':', &number) || !str_next(&line, ':', &column))
        return;
    size_t at = strtoul(column.data, NULL, 10), skipped = at > MAX_HIT_BYTES / 2 ? at - MAX_HIT_BYTES / 4 : 0;
    AUTO_BUF(text);
    utf8_add_excerpt(&text, utf8_tail(line, line.len - LESSER(skipped, line.len)), MAX_HIT_BYTES);
    json_push(hits, json_object("path", json_str(path), "title", json_copy(json_get(*session, "title")),
                                "line", json_number(strtod(number.data, NULL)), "column",
                                json_number((double)at), "text", json_str(buf_str(&text))));
}

static cJSON *search(struct exchange *exchange) {
    AUTO_JSON cJSON *sessions = saved_sessions(exchange);
    cJSON *hits = cJSON_CreateArray();
    size_t count = 0;
    for (const cJSON *next = json_first(sessions); next && count <= MAX_HITS && !exchange->error.kind;) {
        const cJSON *session = next;
        AUTO_STRINGS(argv);
        strings_add(&argv, "rg", "--no-config", "--no-messages", "--threads=1", "--text", "--smart-case",
                    "--null", "--with-filename", "--column", "--regexp", exchange_string(exchange, "pattern"),
                    "--");
        for (size_t i = 0; next && i < FILES_PER_RUN; i++, next = next->next)
            strings_add(&argv, json_get_text(next, "path"));
        struct process *rg;
        const struct process_result *result =
            process_await(&rg, (struct process_options){.argv = argv.items, .max_output_bytes = 16 << 20});
        for (struct str rest = buf_str(&result->out), line;
             str_next(&rest, '\n', &line) && count++ < MAX_HITS;)
            add_hit(hits, &session, line);
        exchange->error = result->error;
        if (result->code > 1 && result->err.len) /* a bad pattern; a file that has gone says nothing */
            error_set(&exchange->error, ERROR_FAILED, "%.*s", STR_ARGS(str_trim(buf_str(&result->err))));
    }
    return json_object("hits", hits, "cut", json_flag(count > MAX_HITS));
}

const struct method saved_methods[] = {
    {"sessions/list", .answer = list},
    {"sessions/search", .answer = search},
    {0},
};
