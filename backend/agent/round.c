#include "agent/round.h"

#include "document/writer.h"
#include "store/asset.h"

enum {
    MAX_CONCURRENT_CALLS = 8,
    MAX_CALL_ID_BYTES = 200
};

struct round_call {
    struct round *round;
    cJSON *attributes; /* of its opening marker */
    cJSON *args;       /* as the dispatcher takes them */
    bool started, ended;
    bool alone; /* it is not concurrent, or has to ask */
    struct call_outcome outcome;
};

static void run_call(void *ctx) {
    struct round_call *call = ctx;
    struct round *round = call->round;
    call->started = true;
    dispatch_run(&round->task->session->workspace, json_get_string(call->attributes, "id"),
                 json_get_string(call->attributes, "name"), call->args, &call->outcome);
    call->ended = round->has_news = true;
    task_heed(round->task, &call->outcome);
    fiber_unpark(&round->sleeper);
}

static bool may_run_ahead(const struct round_call *call) {
    return call->started || dispatch_may_run_ahead(&call->round->task->session->workspace,
                                                   json_get_string(call->attributes, "name"), call->args);
}

static bool is_lasting(const struct round_call *call) {
    const struct offer *offer =
        toolset_find(&call->round->task->session->workspace.tools, json_get_string(call->attributes, "name"));
    return !offer || !offer->tool->concurrent || offer->tool->lasting;
}

/* The end of the calls that may be running now. */
static size_t group_end(const struct round *round) {
    const struct round_call *calls = round->calls.items;
    size_t end = round->head + 1, limit = LESSER(round->calls.len, round->head + MAX_CONCURRENT_CALLS);
    bool lasting = is_lasting(&calls[round->head]);
    if (calls[round->head].alone)
        return end;
    while (end < limit && is_lasting(&calls[end]) == lasting && may_run_ahead(&calls[end]))
        end++;
    return end;
}

static void add_region(struct buf *out, const struct round_call *call, bool last) {
    writer_call_start(out, call->attributes);
    if (call->ended) {
        writer_call_end(out, json_get(call->attributes, "args"), buf_str(&call->outcome.result),
                        buf_str(&call->outcome.diff), call->outcome.attributes);
    } else if (!last) {
        buf_addc(out, '\n');
        writer_marker(out, "tool", true, NULL);
    }
}

/* Writes the regions of the calls [from, to) over what was shown of them. */
static void show(struct round *round, size_t from, size_t to) {
    AUTO_BUF(text);
    size_t settled = 0;
    for (size_t i = from; i < to; i++) {
        add_region(&text, &round->calls.items[i], i + 1 == to);
        settled = i < round->head ? text.len : settled;
    }
    transcript_rewrite_end(&round->task->session->transcript, round->shown.len, buf_str(&text));
    buf_clear(&round->shown);
    buf_add(&round->shown, str_from(buf_str(&text), settled));
}

/* Shows the calls that may run now, has that saved if need be, and starts them. `from` is the first whose
 * region may be out of date. */
static void run_group(struct round *round, size_t from) {
    struct round_call *calls = round->calls.items, *head = &calls[round->head];
    head->alone |= !may_run_ahead(head);
    round->group_end = GREATER(group_end(round), round->group_end);
    show(round, from, is_lasting(head) ? round->group_end : round->head + 1);
    bool saves = is_lasting(head) && (round->has_news || !calls[round->group_end - 1].started);
    if (saves) {
        round->has_news = false;
        task_save(round->task);
    }
    for (size_t i = round->head; i < round->group_end; i++)
        if (!calls[i].started)
            fiber_start(run_call, &calls[i]);
    if (!saves || !round->has_news)
        fiber_park(&round->sleeper);
}

static void finish(struct round *round) {
    AUTO_BUF(failures);
    bool all_failed = true;
    vec_each (call, &round->calls) {
        all_failed &= call->outcome.failed;
        if (all_failed) {
            json_write(&failures, json_get(call->attributes, "name"));
            json_write(&failures, call->args);
        }
        cJSON_Delete(call->attributes);
        cJSON_Delete(call->args);
        call_outcome_release(&call->outcome);
    }
    vec_release(&round->calls);
    buf_release(&round->shown);
    round->failure = all_failed ? hash_hex(buf_str(&failures), 16) : (struct token){0};
}

void round_run(struct round *round) {
    size_t from = 0;
    while (round->head < round->calls.len) {
        run_group(round, from);
        for (from = round->head; round->head < round->calls.len && round->calls.items[round->head].ended;)
            round->head++;
    }
    show(round, from, round->head);
    finish(round);
}

static bool id_is_taken(const struct round *round, const char *id) {
    vec_each (call, &round->calls)
        if (streq(json_get_string(call->attributes, "id"), id))
            return true;
    vec_each (message, &round->task->session->snapshot.conversation.messages)
        vec_each (part, &message->parts)
            if (streq(part->id, id))
                return true;
    return false;
}

static cJSON *choose_id(const struct round *round, const char *offered) {
    if (*offered && strlen(offered) <= MAX_CALL_ID_BYTES && !id_is_taken(round, offered))
        return json_string(offered);
    return json_string(random_id(9).text);
}

/* One more than the last round of the message, which an earlier send may have begun. */
static int64_t next_number(const struct document *document) {
    for (size_t i = document->blocks.len; i-- > 0;) {
        const struct block *block = &document->blocks.items[i];
        if (block->kind == BLOCK_TOOL)
            return json_get_int(block->attributes, "round") + 1;
        if (block_is(block, ROLE_USER, BLOCK_PROSE))
            break;
    }
    return 1;
}

void round_take(struct round *round, struct task *task, const struct response *response) {
    *round = (struct round){.task = task};
    double number = (double)next_number(&task->session->snapshot.document);
    vec_each (call, &response->calls) {
        cJSON *attributes = json_object("id", choose_id(round, call->id), "round", json_number(number),
                                        "name", json_string(*call->name ? call->name : "unnamed"), "args",
                                        call->args ? json_copy(call->args) : cJSON_CreateObject());
        if (call->opaque)
            json_set(attributes, "ref",
                     json_string(asset_put_opaque(call->opaque, (struct str){0}, NULL).text));
        cJSON *args = call->args ? json_copy(call->args) : json_str(buf_str(&call->raw_args));
        vec_push(&round->calls, (struct round_call){round, attributes, args, .started = false});
    }
}
