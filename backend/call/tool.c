#include "call/tool.h"

#include "base/path.h"
#include "guard/scrub.h"
#include "store/asset.h"

void call_progress(struct call *call, struct str output) {
    workspace_show_output(call->workspace, call->id, output);
}

static void on_answer(void *fiber, const cJSON *answer) {
    fiber_pass(fiber, answer);
}

const cJSON *call_ask(struct call *call, const char *topic, cJSON *params, uint64_t timeout_ms) {
    struct question *question = NULL;
    struct timer *deadline = NULL;
    if (call->workspace->stopping)
        cJSON_Delete(params);
    else
        host_ask(call->workspace->host, &question, topic, params, on_answer, fiber_self());
    if (timeout_ms)
        timer_set(&deadline, timeout_ms, fiber_wake, fiber_self());
    const cJSON *answer = call_wait(call);
    host_withdraw(&question);
    timer_stop(&deadline);
    return answer;
}

/* In a private copy the model goes on using the project's paths, as its commands do. */
static bool aim_at_copy(struct call *call, struct error *err) {
    const struct guard *guard = &call->workspace->guard;
    AUTO_FREE char *moved = original_move_path(call->action.target, guard->original->root, guard->root);
    char *target = path_resolve(NULL, moved);
    bool borrowed = original_is_borrowed(guard->original, path_relative(target, guard->root));
    AUTO_FREE char *lent = borrowed ? original_move_path(target, guard->root, guard->original->root) : NULL;
    call->action.target = borrowed ? path_resolve(NULL, lent) : target;
    if (call->action.effect == EFFECT_WRITE && (borrowed || path_within(target, guard->original->root)))
        return error_set(
            err, ERROR_FAILED,
            "%s belongs to the project that this is a copy of; only a command can change it here",
            call->action.target);
    return true;
}

bool call_describe_path(struct call *call, enum effect effect, struct error *err) {
    const char *path = json_get_string(call->args, "path");
    if (effect == EFFECT_WRITE && !str_of(path).len)
        return error_set(err, ERROR_FAILED, "`path` is empty");
    call->action.effect = effect;
    call->action.target = path_resolve(call->workspace->guard.cwd, path ? path : ".");
    return !call->workspace->guard.original || aim_at_copy(call, err);
}

void call_describe_external(struct call *call, bool read_only) {
    AUTO_BUF(args);
    json_write(&args, call->args);
    call->action.effect = EFFECT_EXTERNAL;
    call->action.target = buf_detach(&args);
    call->action.read_only = read_only;
}

const char *call_subject(const struct call *call) {
    const struct action *action = &call->action;
    if (action->effect == EFFECT_READ || action->effect == EFFECT_WRITE)
        return path_relative(action->target, call->workspace->guard.cwd);
    return action->url ? action->url : action->target ? action->target : "";
}

static const char *latest_with(const struct strings *list, const char *prefix) {
    for (size_t i = list->len; i-- > 0;)
        if (text_starts(list->items[i], prefix))
            return list->items[i];
    return NULL;
}

const char *call_find_seen(const struct call *call, const char *prefix) {
    const struct workspace *workspace = call->workspace;
    const char *found = latest_with(&workspace->written_in_round, prefix);
    /* The model wrote its change before it could see what this round has read. */
    if (!found && call->action.effect != EFFECT_WRITE)
        found = latest_with(&workspace->read_in_round, prefix);
    for (size_t i = workspace->history ? workspace->history->messages.len : 0; !found && i-- > 0;) {
        vec_each (part, &workspace->history->messages.items[i].parts) {
            const char *seen = json_get_string(part->attributes, "seen");
            if (seen && text_starts(seen, prefix))
                found = seen;
        }
    }
    return found;
}

bool call_was_told(const struct call *call, struct str text) {
    const struct conversation *history = call->workspace->history;
    vec_each (result, &call->workspace->told_in_round)
        if (str_find(str_of(*result), text))
            return true;
    for (size_t i = 0; history && i < history->messages.len; i++)
        vec_each (part, &history->messages.items[i].parts)
            if (str_find(part->text, text))
                return true;
    return history && str_find(buf_str(&history->system), text);
}

bool call_saw_placeholder(const struct call *call) {
    const struct conversation *history = call->workspace->history;
    for (size_t i = 0; history && i < history->messages.len; i++)
        vec_each (part, &history->messages.items[i].parts)
            if ((part->kind == PART_CALL || part->attributes) && str_find(part->text, str_of(PLACEHOLDER)))
                return true;
    return call->workspace->scrubbed.len;
}

void call_add_image(struct call *call, const char *name, struct str bytes) {
    struct error err = {0};
    struct token asset = asset_put_image(bytes, &err);
    if (!*asset.text) {
        call_fail(call, "%s: %s", name, err.message);
        return;
    }
    json_set(call->attributes, "image", json_string(asset.text));
    buf_addf(&call->result, "%s: %s, %zu bytes", name, asset_image_type(bytes), bytes.len);
}
