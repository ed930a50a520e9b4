#include "session/usage.h"

#include "session/task.h"

#include <math.h>

cJSON *usage_to_json(const struct usage *usage) {
    return json_object("input", json_number((double)usage->input), "cached",
                       json_number((double)usage->cached), "output", json_number((double)usage->output),
                       "cost", isnan(usage->cost) ? NULL : json_number(usage->cost));
}

struct usage usage_from_json(const cJSON *json) {
    return (struct usage){
        .input = json_get_int(json, "input"),
        .cached = json_get_int(json, "cached"),
        .output = json_get_int(json, "output"),
        .cost = json && !json_get(json, "cost") ? NAN : json_get_number(json, "cost"),
    };
}

void session_account(struct session *session, const struct model *model, const char *purpose,
                     const struct usage *usage) {
    if (!usage->input && !usage->output)
        return;
    usage_add(&session->unsaved_usage, usage);
    usage_add(&session->turn_usage, usage);
    if (session->task)
        usage_add(&session->task->usage, usage);
    workspace_log(&session->workspace, "usage",
                  json_object("model", json_string(model->name), "purpose", json_string(purpose), "usage",
                              usage_to_json(usage)),
                  NULL);
    struct session *top = session_top(session);
    if (top != session) {
        session_account(top, model, "subagent", usage);
        session_tell(top, session_state(top, NULL));
    }
}

bool session_save_store(struct session *session, struct error *err) {
    struct store *store = &session->workspace.store;
    AUTO_JSON cJSON *stored = store_read_meta(store);
    struct usage total = usage_from_json(json_get(stored, "usage"));
    usage_add(&total, &session->unsaved_usage);
    session->unsaved_usage = (struct usage){0};
    json_set(store->meta, "usage", total.input || total.output ? usage_to_json(&total) : NULL);
    session->workspace.meta_is_due = false;
    return store_save(store, err);
}

enum {
    IMAGE_TOKENS = 1500,
    PART_TOKENS = 6,
    NEARLY_FULL_PERCENT = 85,
    MAX_ENTRIES = 500
};

/* A server that silently truncates a long request reports too few. */
#define LEAST_SCALE 0.7

static double rough_tokens(const struct session *session) {
    const struct conversation *conversation = &session->snapshot.conversation;
    size_t bytes = conversation->system.len + toolset_bytes(&session->workspace.tools), tokens = 0;
    vec_each (message, &conversation->messages) {
        vec_each (part, &message->parts) {
            bytes += part->text.len + part->args.len;
            tokens += PART_TOKENS + (part->image ? IMAGE_TOKENS : 0);
        }
    }
    return (double)tokens + (double)bytes / BYTES_PER_TOKEN;
}

double context_token_bytes(const struct session *session) {
    const char *model = session->model ? session->model->name : "";
    double scale = json_get_number(json_get(session->workspace.store.meta, "token_scale"), model);
    return BYTES_PER_TOKEN / (scale > 0 ? scale : 1);
}

int64_t context_tokens(const struct session *session) {
    return (int64_t)(rough_tokens(session) * BYTES_PER_TOKEN / context_token_bytes(session));
}

struct entry {
    size_t bytes;
    const char *kind, *name;
    const struct block *block; /* NULL if it is not in the text */
};

static size_t string_bytes(const cJSON *value) {
    size_t bytes = str_of(cJSON_GetStringValue(value)).len + str_of(value ? value->string : NULL).len;
    json_each (child, value)
        bytes += string_bytes(child);
    return bytes;
}

/* It has no kind if the block is not sent. */
static struct entry entry_of(const struct block *block) {
    static const char *const kinds[BLOCK_UNKNOWN + 1] = {
        [BLOCK_TOOL] = "call",         [BLOCK_FILE] = "attachment", [BLOCK_IMAGE] = "image",
        [BLOCK_THINKING] = "thinking", [BLOCK_SUMMARY] = "summary", [BLOCK_NOTE] = "note"};
    bool has_image = block->kind == BLOCK_IMAGE || json_get(block->attributes, "image");
    size_t bytes = block->body.len + string_bytes(json_get(block->attributes, "args")) +
                   (size_t)(PART_TOKENS + has_image * IMAGE_TOKENS) * BYTES_PER_TOKEN;
    const char *kind = block->kind == BLOCK_PROSE ? role_name(block->role) : kinds[block->kind];
    if (block->kind == BLOCK_VERIFY && json_get_bool(block->attributes, "failed"))
        kind = "check";
    return (struct entry){bytes, kind, .block = block};
}

static int by_size(const void *a, const void *b) {
    size_t first = ((const struct entry *)a)->bytes, second = ((const struct entry *)b)->bytes;
    return (first < second) - (first > second);
}

static cJSON *entry_to_json(const struct entry *entry, double token_bytes) {
    const struct block *block = entry->block;
    cJSON *json = json_object("kind", json_string(entry->kind), "name", json_string(entry->name), "tokens",
                              json_number(ceil((double)entry->bytes / token_bytes)));
    if (block) {
        json_set(json, "first", json_number((double)block->line));
        json_set(json, "last", json_number((double)(block->line + str_count(block->source, '\n'))));
        json_set(json, "pinned", json_flag(block->pinned));
    }
    return json;
}

cJSON *context_entries(const struct session *session, const struct document *document, size_t system_bytes) {
    VEC(struct entry) entries = {0};
    if (system_bytes)
        vec_push(&entries, (struct entry){system_bytes, "system", .name = "written on the first send"});
    vec_each (offer, &session->workspace.tools.offers)
        vec_push(&entries, (struct entry){offer->bytes, "definition",
                                          .name = json_get_string(offer->definition, "name")});
    vec_each (block, &document->blocks) {
        struct entry entry = entry_of(block);
        if (entry.kind)
            vec_push(&entries, entry);
    }
    vec_sort(&entries, by_size);
    double token_bytes = context_token_bytes(session), bytes = 0;
    cJSON *list = cJSON_CreateArray();
    vec_each (entry, &entries) {
        bytes += (double)entry->bytes;
        if (entry - entries.items < MAX_ENTRIES)
            json_push(list, entry_to_json(entry, token_bytes));
    }
    vec_release(&entries);
    return json_object("tokens", json_number(ceil(bytes / token_bytes)), "entries", list);
}

bool context_is_nearly_full(const struct session *session) {
    return session->model->context &&
           context_tokens(session) > session->model->context * NEARLY_FULL_PERCENT / 100;
}

void context_calibrate(struct session *session, int64_t reported) {
    double scale = (double)reported / rough_tokens(session);
    model_learn_context(session->model);
    session->workspace.context = session->model->context;
    json_set(session->workspace.store.meta, "token_scale",
             reported ? json_object(session->model->name, json_number(GREATER(scale, LEAST_SCALE))) : NULL);
}
