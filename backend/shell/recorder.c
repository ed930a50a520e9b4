#include "shell/recorder.h"

#include "base/file.h"
#include "base/path.h"
#include "call/approval.h"
#include "call/record.h"
#include "changes/journal.h"
#include "changes/regenerated.h"
#include "changes/repository.h"
#include "changes/scan.h"
#include "config/gitconfig.h"
#include "guard/places.h"
#include "guard/removal.h"
#include "guard/rules.h"
#include "io/fiber.h"
#include "sandbox/intercept.h"
#include "sandbox/supervisor.h"
#include "sandbox/upstreams.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>
#include <uv.h>

#define LOSS_RULE "lose:"
#define ONLY_GIT "Only git may remove or overwrite its history"

enum {
    ID_LEN = 10,
    MAX_FETCH_HEAD_BYTES = 8 << 20
};

struct recorder {
    struct recorder_options options; /* `workspace` is NULL once it is detached */
    char *command, *call;
    char *store, *turn, *author_call; /* whose changes they are; `store` is NULL outside a turn */
    int gate;
    struct timer *pause; /* of its fiber, which news and the end cut short */
    struct approval approval;
    struct recording recording;
    struct error failure;
    recorder_done_fn *on_done;
    bool can_write, refused, ending;
    struct scan scan;

    struct journal *journal;
    char *original, *root; /* in a private copy: the root as the command sees it, and as it is */
    struct strings grown;  /* the turns that are not in the ledger yet */
    char *ticked_turn;     /* the one that the journal was last told of */
    bool has_open;         /* changes, as of the last tick */

    /* A thread receives calls. Until then a signal can make one fail, so it leaves slow ones to the fiber. */
    uv_thread_t receiver;
    struct listener listener;
    cJSON *denied_writes;  /* may be NULL */
    const char *denied_by; /* the first of them that a call ran into */
    uv_async_t news;
    atomic_bool has_saved; /* since the last tick */
    uv_mutex_t mutex;      /* for all below */
    VEC(struct held_call) slow;
    struct strings written;
    char *fetch_head;   /* the file that the first fetch wrote */
    pid_t fetcher;      /* until that has ended */
    struct buf fetched; /* what was in the file then */
};

/* Asking. */

static void refuse(struct recorder *r) {
    r->refused = true;
    if (!r->journal)
        shutdown(r->gate, SHUT_RDWR);
}

static const char *find_loss_rule(const struct recorder *r, const char *path) {
    return rules_find_covering(r->root, json_get(r->options.workspace->guard.settings->values, "allow"),
                               LOSS_RULE, path);
}

/* Waits for consent to losing `path`, in any mode. Without that, it has the command stopped. */
static bool may_lose(struct recorder *r, const char *path, const char *cause) {
    struct workspace *workspace = r->options.workspace;
    const char *name = path_relative(path, r->root);
    AUTO_FREE char *reason = xformat("rewind cannot bring back %s: %s", name, cause);
    AUTO_FREE char *rule = xformat(LOSS_RULE "%s", name);
    if (!r->store || strings_has(&workspace_top(workspace)->approved, reason))
        return true;
    enum consent consent = approval_await(
        &r->approval, workspace,
        json_object("call", r->options.background ? NULL : json_string(r->call), "tool", json_string("bash"),
                    "subject", json_string(r->command), "reason", json_string(reason), "rules",
                    strpbrk(name, "*?[$") ? NULL : cJSON_CreateStringArray((const char *[]){rule}, 1)));
    if (consent == CONSENT_GIVEN)
        strings_add(&workspace_top(workspace)->approved, reason);
    if (consent == CONSENT_GIVEN || consent == CONSENT_WITHDRAWN)
        return consent == CONSENT_GIVEN;
    const char *why = consent == CONSENT_DENIED ? approval_reason(&r->approval) : NULL;
    r->recording.denied = true;
    r->recording.needs_approval = consent == CONSENT_UNAVAILABLE;
    buf_addf(&r->recording.remarks, "The command was stopped first, since %s. ", reason);
    if (consent == CONSENT_DENIED)
        buf_addf(&r->recording.remarks, "The user denied that.%s%s\n", why ? " " : "", why ? why : "");
    else
        buf_addf(&r->recording.remarks, "There is nobody to ask; the rule \"%s\" would allow it.\n", rule);
    refuse(r);
    r->options.on_refused(r->options.ctx);
    return false;
}

bool recorder_is_asking(const struct recorder *r) {
    return r->approval.question;
}

/* The receiving thread. */

static void answer(struct recorder *r, struct held_call *call, int error) {
    listener_answer(&r->listener, call,
                    !error && upstreams_save(r->root, &call->operation) ? ANSWER_DONE : error);
}

/* Making a folder that is there, or changing its mode, touches nothing in it. */
static void note_written(struct recorder *r, const struct operation *operation) {
    struct stat info = {0};
    if (!operation->target && lstat(operation->path, &info) == 0 && S_ISDIR(info.st_mode))
        return;
    uv_mutex_lock(&r->mutex);
    strings_add(&r->written, operation->path, operation->target);
    if (info.st_nlink > 1)
        strings_addf(&r->written, "%llu", (unsigned long long)info.st_ino);
    uv_mutex_unlock(&r->mutex);
}

/* Before each call is let go, and with NULL at other times. A fetch that appends keeps what anyone wrote. */
static void follow_fetch(struct recorder *r, const struct operation *operation) {
    uv_mutex_lock(&r->mutex);
    if (r->fetcher && kill(r->fetcher, 0) < 0) {
        file_read_resolved(r->fetch_head, MAX_FETCH_HEAD_BYTES, &r->fetched, NULL);
        r->fetcher = 0;
    } else if (!r->fetch_head && operation && streq(path_name(operation->path), "FETCH_HEAD")) {
        r->fetch_head = xstrdup(operation->path);
        r->fetcher = operation->kind == OPERATION_WRITE ? operation->thread : 0;
    }
    uv_mutex_unlock(&r->mutex);
}

void recorder_add_fetched(struct recorder *r, struct buf *text) {
    follow_fetch(r, NULL);
    uv_mutex_lock(&r->mutex);
    buf_add(text, buf_str(&r->fetched));
    uv_mutex_unlock(&r->mutex);
}

bool recorder_has_journal(const struct recorder *r) {
    return r->journal != NULL;
}

void recorder_take_written(struct recorder *r, struct strings *written) {
    uv_mutex_lock(&r->mutex);
    strings_add_list(written, &r->written);
    strings_release(&r->written);
    uv_mutex_unlock(&r->mutex);
}

static void run_receiver(void *ctx) {
    struct recorder *r = ctx;
    listener_accept(&r->listener, r->gate);
    for (struct held_call call; listener_receive(&r->listener, r->gate, &call);) {
        struct operation *operation = &call.operation;
        if (r->original) {
            operation->path = original_move_path(operation->path, r->original, r->root);
            operation->target = original_move_path(operation->target, r->original, r->root);
        }
        follow_fetch(r, operation);
        const char *rule =
            r->denied_writes ? rules_find_operation(r->root, r->denied_writes, operation) : NULL;
        r->denied_by = r->denied_by ? r->denied_by : rule;
        if (rule || !r->can_write || !journal_wants(r->journal, operation)) {
            listener_answer(&r->listener, &call, rule ? EACCES : 0);
            continue;
        }
        note_written(r, operation);
        if (journal_before_quickly(r->journal, operation)) {
            answer(r, &call, 0);
            if (atomic_exchange(&r->has_saved, true))
                continue;
        } else {
            uv_mutex_lock(&r->mutex);
            vec_push(&r->slow, call);
            uv_mutex_unlock(&r->mutex);
        }
        uv_async_send(&r->news);
    }
}

static bool is_git(pid_t thread) {
    AUTO_FREE char *program = intercept_program(thread);
    return streq(program, "git") || text_starts(program, "git-");
}

static void start_journal(struct recorder *r, const struct author *author) {
    const struct guard *guard = &r->options.workspace->guard;
    AUTO_FREE char *git = git_common_folder(guard->root);
    r->original = guard->original ? xstrdup(guard->original->root) : NULL;
    r->journal = journal_new(&(struct journal_options){*author, git, guard->places->too_broad,
                                                       r->options.background, intercept_is_past, is_git});
    r->ticked_turn = xstrdup(r->turn);
    r->denied_writes = r->can_write ? rules_denied_writes(guard) : NULL;
    if (uv_thread_create(&r->receiver, run_receiver, r) != 0)
        abort();
}

void recorder_follow(struct recorder *r) {
    struct author author;
    if (!r->journal || !record_author(r->options.workspace, r->call, &author))
        return;
    string_replace(&r->turn, xstrdup(author.turn));
    timer_hurry(r->pause);
}

/* The recorder's fiber. */

static void note_gap(struct recorder *r, const char *path, const char *why) {
    struct checkpoint checkpoint;
    checkpoint_begin(&checkpoint, &(struct author){r->turn, r->author_call, r->store, r->root});
    checkpoint_add_gap(&checkpoint, path, why);
    if (checkpoint_commit(&checkpoint, &r->failure))
        ledger_add_turn(r->store, r->turn, &r->failure);
}

void recorder_note_output(struct recorder *r, struct str output, bool succeeded) {
    bool pushed = r->store && repository_was_pushed(r->command, output, succeeded);
    AUTO_FREE char *git = pushed ? git_common_folder(r->root) : NULL;
    AUTO_FREE char *refs = git ? path_join(git, "refs") : NULL;
    if (refs)
        note_gap(r, refs, GAP_PUSHED);
}

static void enter_in_ledger(struct recorder *r) {
    vec_each (turn, &r->grown)
        if (r->store)
            ledger_add_turn(r->store, *turn, &r->failure);
    r->recording.changed |= r->grown.len > 0;
    strings_release(&r->grown);
}

static void on_news(uv_async_t *news) {
    timer_hurry(CONTAINER_OF(news, struct recorder, news)->pause);
}

struct saving {
    struct journal *journal;
    const struct operation *operation;
    char *expendable; /* the folder in which the user has just accepted losses, or NULL */
    enum journal_verdict verdict;
    struct loss loss;
};

static void save(void *ctx) {
    struct saving *saving = ctx;
    if (saving->expendable)
        journal_accept_loss(saving->journal, saving->expendable);
    string_replace(&saving->expendable, NULL);
    saving->verdict = journal_before(saving->journal, saving->operation, &saving->loss);
}

/* Waits, and returns where losses are now accepted, or NULL. Consent about a regenerated folder is for that
 * alone; any other is for the rest of the command. */
static char *settle_loss(struct recorder *r, const struct loss *loss) {
    const char *rule = r->refused ? NULL : find_loss_rule(r, loss->path);
    AUTO_FREE char *allowed = rule ? places_rule_path(r->root, rule, LOSS_RULE) : NULL;
    if (rule)
        return xstrdup(path_within(loss->path, allowed) ? allowed : loss->path);
    if (r->refused || !may_lose(r, loss->path, loss->cause.message))
        return NULL;
    return xstrdup(folder_is_regenerated(loss->path) ? loss->path : "/");
}

static void attend_to_call(struct recorder *r, struct held_call *call) {
    struct saving saving = {r->journal, &call->operation, .verdict = JOURNAL_CANNOT};
    do
        fiber_work(save, &saving);
    while (saving.verdict == JOURNAL_CANNOT && (saving.expendable = settle_loss(r, &saving.loss)));
    if (saving.verdict == JOURNAL_HARMS_GIT && !strstr(buf_cstr(&r->recording.remarks), ONLY_GIT))
        buf_addf(&r->recording.remarks,
                 ONLY_GIT
                 ", so that was refused for %s. Leave .git out, or use access: host if you mean it.\n",
                 path_relative(saving.loss.path, r->root));
    r->recording.denied |= saving.verdict == JOURNAL_HARMS_GIT;
    answer(r, call, saving.verdict == JOURNAL_SAVED ? 0 : EPERM);
    r->has_open = true;
}

static bool take_slow_call(struct recorder *r, struct held_call *call) {
    uv_mutex_lock(&r->mutex);
    bool any = r->slow.len;
    if (any) {
        *call = *r->slow.items;
        vec_remove(&r->slow, 0);
    }
    uv_mutex_unlock(&r->mutex);
    return any;
}

static void tick(void *ctx) {
    struct recorder *r = ctx;
    r->has_saved = false;
    r->has_open = journal_tick(r->journal, r->ticked_turn, &r->grown);
}

static void attend_until_end(struct recorder *r) {
    for (uint64_t tick_ms = 0; !r->ending;) { /* 0 while nothing is open */
        struct held_call call;
        if (!tick_ms && (r->has_open || r->has_saved))
            tick_ms = clock_ms() + JOURNAL_TICK_MS;
        uint64_t now_ms = clock_ms();
        if ((tick_ms && now_ms >= tick_ms) || (r->journal && !streq(r->ticked_turn, r->turn))) {
            string_replace(&r->ticked_turn, xstrdup(r->turn));
            fiber_work(tick, r);
            tick_ms = 0;
            if (r->options.background)
                enter_in_ledger(r);
        } else if (take_slow_call(r, &call)) {
            attend_to_call(r, &call);
        } else {
            fiber_sleep(&r->pause, tick_ms ? tick_ms - now_ms : UINT32_MAX);
        }
    }
}

static void end_journal(void *ctx) {
    struct recorder *r = ctx;
    uv_thread_join(&r->receiver);
    vec_each (call, &r->slow)
        listener_answer(&r->listener, call, EPERM);
    vec_release(&r->slow);
    listener_release(&r->listener);
    journal_end(r->journal, &r->grown, &r->failure);
}

static void release_command(struct recorder *r, char word) {
    send(r->gate, &word, 1, MSG_NOSIGNAL); /* if nobody is there, the command's end says so */
}

static void begin_scan(struct recorder *r) {
    const struct guard *guard = &r->options.workspace->guard;
    AUTO_FREE char *cause = xformat("there is over %d MB to save first", SCAN_BUDGET_MB);
    removal_targets(guard, &(struct action){.target = r->command, .access = r->options.access},
                    &r->scan.targets);
    scan_before(&r->scan, &(struct author){r->turn, r->author_call, r->store, r->root},
                !guard->places->too_broad);
    bool may_run = !r->refused;
    vec_each (path, &r->scan.too_large)
        may_run = may_run && !r->refused && (find_loss_rule(r, *path) || may_lose(r, *path, cause));
    if (may_run)
        release_command(r, GATE_OPEN);
    else
        strings_release(&r->scan.too_large); /* nothing was lost */
}

static void on_closed(uv_handle_t *handle) {
    struct recorder *r = CONTAINER_OF(handle, struct recorder, news);
    if (r->options.workspace && r->on_done)
        r->on_done(r->options.ctx, &r->recording);
    uv_mutex_destroy(&r->mutex);
    file_close(&r->gate);
    strings_release(&r->written);
    cJSON_Delete(r->denied_writes);
    buf_release(&r->fetched);
    buf_release(&r->recording.remarks);
    char *texts[] = {r->command,     r->call,       r->store,    r->turn, r->ticked_turn,
                     r->author_call, r->fetch_head, r->original, r->root, (char *)r};
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
}

/* The recorder's whole life, on a fiber. */
static void record(void *ctx) {
    struct recorder *r = ctx;
    AUTO_STRINGS(warnings);
    bool unjournaled = !r->journal && r->can_write && r->store, scans = unjournaled && !r->options.background;
    /* What a job changes cannot be told from what the user does all the while, and a rewind must say so. */
    if (unjournaled && !scans)
        note_gap(r, r->root, "a background job ran without the journal");
    if (scans)
        begin_scan(r);
    else
        release_command(r, r->journal ? GATE_INTERCEPT : GATE_OPEN);
    attend_until_end(r);
    if (scans)
        r->recording.changed = scan_after(&r->scan, &warnings);
    else if (r->journal)
        fiber_work(end_journal, r);
    enter_in_ledger(r);
    if (r->failure.kind)
        strings_addf(&warnings, "A command's changes could not be recorded: %s", r->failure.message);
    if (r->options.workspace)
        workspace_warn_once(r->options.workspace, &warnings);
    r->recording.denied |= r->denied_by != NULL;
    if (r->denied_by)
        buf_addf(&r->recording.remarks, "A change to a file was refused, by the rule \"%s\".\n",
                 r->denied_by);
    uv_close((uv_handle_t *)&r->news, on_closed);
    journal_settle();
}

struct recorder *recorder_start(const struct recorder_options *options, int *gate) {
    const struct guard *guard = &options->workspace->guard;
    int ends[2] = {-1, -1}; /* if these cannot be had, the command does not start either */
    uv_socketpair(SOCK_STREAM, 0, ends, 0, 0);
    *gate = ends[1];
    /* Outside a turn nothing is rewound, but git is still kept whole. */
    struct token no_turn = random_id(ID_LEN);
    struct author author = {no_turn.text, NULL, "", guard->root};
    bool in_turn = record_author(options->workspace, options->call, &author);
    struct recorder *r =
        NEW(struct recorder, *options, xstrdup(options->command), xstrdup(options->call),
            in_turn ? xstrdup(author.store) : NULL, xstrdup(author.turn), xstrdup(author.call), ends[0],
            .can_write = !options->sandboxed || guard->mode != MODE_READ_ONLY, .root = xstrdup(guard->root),
            .listener = {-1, -1});
    uv_mutex_init(&r->mutex);
    uv_async_init(uv_default_loop(), &r->news, on_news);
    if (options->sandboxed && intercept_is_possible()) /* even with nothing to save, for its sockets */
        start_journal(r, &author);
    fiber_start(record, r);
    return r;
}

void recorder_stop(struct recorder *r) {
    refuse(r);
    approval_interrupt(&r->approval);
    scan_abort(&r->scan);
}

void recorder_detach(struct recorder *r) {
    recorder_stop(r);
    r->options.workspace = NULL;
}

void recorder_end(struct recorder *r, recorder_done_fn *on_done) {
    if (r->ending)
        return;
    r->ending = true;
    r->on_done = on_done;
    recorder_stop(r);
    shutdown(r->gate, SHUT_RDWR);
    timer_hurry(r->pause);
}
