#include "shell/recorder.h"

#include "base/file.h"
#include "base/path.h"
#include "call/approval.h"
#include "call/record.h"
#include "changes/journal.h"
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
#include <unistd.h>
#include <uv.h>

#define LOSS_RULE "lose:"

enum {
    ID_LEN = 10,
    MAX_FETCH_HEAD_BYTES = 8 << 20,
    MS_NS = 1000000
};

struct recorder {
    struct recorder_options options; /* `workspace` is NULL once it is detached */
    char *command, *call;
    char *store, *turn, *author_call; /* whose changes they are; `store` is NULL outside a turn */
    int gate;
    void *sleeper; /* its fiber, while that waits for news or the end */
    struct approval approval;
    struct recording recording;
    struct error failure;
    recorder_done_fn *on_done;
    bool ending, can_write;
    struct scan scan;

    /* One thread receives calls. Until then a signal can make one fail, so it leaves all slow work to
     * another. */
    struct journal *journal;
    char *original, *root; /* in a private copy: the root as the command sees it, and as it is */
    struct listener listener;
    cJSON *denied_writes;  /* may be NULL */
    const char *denied_by; /* the first of them that a call ran into */
    char *harmed;          /* the first of git's files that was refused */
    struct strings grown;  /* the turns that are not in the ledger yet */
    uv_thread_t receiver, saver;
    bool has_saver;
    uv_async_t news;
    /* All below is shared by those two and the loop. */
    uv_mutex_t mutex;
    uv_cond_t changed;
    VEC(struct held_call) queue;
    struct strings written;
    char *fetch_head;   /* the file that the first fetch wrote */
    pid_t fetcher;      /* until that has ended */
    struct buf fetched; /* what was in the file then */
    char *next_turn;
    const struct loss *loss; /* what the saver waits for an answer about */
    char *accepted;          /* that answer: the folder in which losses are */
    bool has_saved;          /* the receiver has, since the last tick */
    bool refused, drained;
};

/* Asking. */

static void release_command(struct recorder *r, char word) {
    send(r->gate, &word, 1, MSG_NOSIGNAL); /* if nobody is there, the command's end says so */
}

static void refuse(struct recorder *r) {
    uv_mutex_lock(&r->mutex);
    r->refused = true;
    uv_cond_signal(&r->changed);
    uv_mutex_unlock(&r->mutex);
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

/* Waits. Consent about a regenerated folder is for that alone; any other is for the rest of the command. */
static void settle_loss(struct recorder *r, struct loss loss) {
    const char *rule = find_loss_rule(r, loss.path);
    if (!rule && !may_lose(r, loss.path, loss.cause.message))
        return;
    uv_mutex_lock(&r->mutex);
    r->accepted = rule ? places_rule_path(r->root, rule, LOSS_RULE)
                       : xstrdup(journal_is_regenerated(loss.path) ? loss.path : "/");
    r->loss = NULL;
    uv_cond_signal(&r->changed);
    uv_mutex_unlock(&r->mutex);
}

bool recorder_is_asking(const struct recorder *r) {
    return r->approval.question;
}

/* The journal's threads. */

static bool is_git(pid_t thread) {
    AUTO_FREE char *program = intercept_program(thread);
    return streq(program, "git") || text_starts(program, "git-");
}

/* Blocks until the loop has settled it. */
static bool is_accepted(struct recorder *r, const struct loss *loss) {
    uv_mutex_lock(&r->mutex);
    r->loss = loss;
    uv_async_send(&r->news);
    while (r->loss && !r->refused)
        uv_cond_wait(&r->changed, &r->mutex);
    AUTO_FREE char *folder = r->accepted;
    r->loss = NULL;
    r->accepted = NULL;
    uv_mutex_unlock(&r->mutex);
    if (folder)
        journal_accept_loss(r->journal, path_within(loss->path, folder) ? folder : loss->path);
    return folder;
}

/* Returns the error for listener_answer(). */
static int save(struct recorder *r, const struct operation *operation) {
    struct loss loss;
    enum journal_verdict verdict;
    do
        verdict = journal_before(r->journal, operation, &loss);
    while (verdict == JOURNAL_CANNOT && is_accepted(r, &loss));
    if (verdict == JOURNAL_HARMS_GIT && !r->harmed)
        r->harmed = xstrdup(path_relative(loss.path, r->root));
    return verdict == JOURNAL_SAVED ? 0 : EPERM;
}

static void answer(struct recorder *r, struct held_call *call, int error) {
    listener_answer(&r->listener, call,
                    !error && upstreams_save(r->root, &call->operation) ? ANSWER_DONE : error);
}

static void run_saver(void *ctx) {
    struct recorder *r = ctx;
    uint64_t tick_ms = 0; /* 0 while nothing is open */
    for (bool over = false; !over;) {
        uv_mutex_lock(&r->mutex);
        if (!r->queue.len && !r->drained && !r->next_turn && (tick_ms || !r->has_saved))
            uv_cond_timedwait(&r->changed, &r->mutex, (tick_ms ? JOURNAL_TICK_MS : 3600 * 1000ULL) * MS_NS);
        __typeof__(r->queue) calls = r->queue;
        AUTO_FREE char *turn = r->next_turn;
        r->queue = (__typeof__(r->queue)){0};
        r->next_turn = NULL;
        over = r->drained;
        if (!tick_ms && (calls.len || r->has_saved))
            tick_ms = clock_ms() + JOURNAL_TICK_MS;
        bool is_due = !over && tick_ms && clock_ms() >= tick_ms;
        r->has_saved &= !is_due;
        uv_mutex_unlock(&r->mutex);
        if (turn)
            journal_follow(r->journal, turn);
        vec_each (call, &calls)
            answer(r, call, save(r, &call->operation));
        vec_release(&calls);
        if (is_due)
            tick_ms = journal_tick(r->journal) ? clock_ms() + JOURNAL_TICK_MS : 0;
        if (is_due && r->options.background)
            uv_async_send(&r->news);
    }
}

/* Making a folder that is there, or changing its mode, touches nothing in it. */
static void note_written(struct recorder *r, const struct operation *operation) {
    struct stat info = {0};
    if (!operation->target && lstat(operation->path, &info) == 0 && S_ISDIR(info.st_mode))
        return;
    uv_mutex_lock(&r->mutex);
    strings_add(&r->written, operation->path, operation->target);
    if (info.st_nlink > 1)
        strings_take(&r->written, xformat("%llu", (unsigned long long)info.st_ino));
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
        if (rule || !r->can_write ||
            !(journal_wants(r->journal, operation->path) || journal_wants(r->journal, operation->target))) {
            listener_answer(&r->listener, &call, rule ? EACCES : 0);
            continue;
        }
        note_written(r, operation);
        r->has_saver = r->has_saver || uv_thread_create(&r->saver, run_saver, r) == 0;
        if (!r->has_saver) {
            listener_answer(&r->listener, &call, ENOMEM);
            continue;
        }
        bool saved = journal_before_quickly(r->journal, operation);
        if (saved)
            answer(r, &call, 0);
        uv_mutex_lock(&r->mutex);
        if (!saved)
            vec_push(&r->queue, call);
        bool wakes = !saved || !r->has_saved;
        r->has_saved |= saved;
        uv_mutex_unlock(&r->mutex);
        if (wakes)
            uv_cond_signal(&r->changed);
    }
}

static void start_journal(struct recorder *r, const struct author *author) {
    const struct guard *guard = &r->options.workspace->guard;
    AUTO_FREE char *git = git_common_folder(guard->root);
    r->original = guard->original ? xstrdup(guard->original->root) : NULL;
    r->journal = journal_new(&(struct journal_options){*author, git, guard->places->too_broad,
                                                       r->options.background, intercept_is_past, is_git});
    r->denied_writes = r->can_write ? rules_denied_writes(guard) : NULL;
    if (uv_thread_create(&r->receiver, run_receiver, r) != 0)
        abort();
}

void recorder_follow(struct recorder *r) {
    struct author author;
    if (!r->journal || !record_author(r->options.workspace, r->call, &author) || streq(author.turn, r->turn))
        return;
    string_replace(&r->turn, xstrdup(author.turn));
    uv_mutex_lock(&r->mutex);
    string_replace(&r->next_turn, xstrdup(author.turn));
    uv_cond_signal(&r->changed);
    uv_mutex_unlock(&r->mutex);
}

/* On the loop. */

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

static void wake(struct recorder *r) {
    void *sleeper = r->sleeper;
    r->sleeper = NULL;
    if (sleeper)
        fiber_wake(sleeper);
}

static void on_news(uv_async_t *news) {
    wake(CONTAINER_OF(news, struct recorder, news));
}

static void attend_until_end(struct recorder *r) {
    while (!r->ending) {
        uv_mutex_lock(&r->mutex);
        struct loss loss = r->loss && !r->refused ? *r->loss : (struct loss){0};
        uv_mutex_unlock(&r->mutex);
        if (loss.path) {
            settle_loss(r, loss);
            continue;
        }
        if (r->journal && r->options.background)
            journal_take_turns(r->journal, &r->grown);
        enter_in_ledger(r);
        r->sleeper = fiber_self();
        fiber_wait();
    }
}

static void end_journal(void *ctx) {
    struct recorder *r = ctx;
    uv_thread_join(&r->receiver);
    uv_mutex_lock(&r->mutex);
    r->drained = true;
    uv_cond_signal(&r->changed);
    uv_mutex_unlock(&r->mutex);
    if (r->has_saver)
        uv_thread_join(&r->saver);
    listener_release(&r->listener);
    journal_end(r->journal, &r->grown, &r->failure);
}

static void begin_scan(struct recorder *r) {
    const struct guard *guard = &r->options.workspace->guard;
    AUTO_FREE char *cause = xformat("there is over %d MB to save first", SCAN_BUDGET_MB);
    removal_targets(guard, &(struct action){.target = r->command, .access = r->options.access},
                    &r->scan.targets);
    scan_before(&r->scan, &(struct author){r->turn, r->author_call, r->store, r->root},
                !guard->places->too_broad);
    vec_each (path, &r->scan.too_large)
        if (r->refused || (!find_loss_rule(r, *path) && !may_lose(r, *path, cause)))
            return;
    if (!r->refused)
        release_command(r, GATE_OPEN);
}

static void on_closed(uv_handle_t *handle) {
    struct recorder *r = CONTAINER_OF(handle, struct recorder, news);
    if (r->options.workspace && r->on_done)
        r->on_done(r->options.ctx, &r->recording);
    uv_mutex_destroy(&r->mutex);
    uv_cond_destroy(&r->changed);
    file_close(&r->gate);
    strings_release(&r->written);
    cJSON_Delete(r->denied_writes);
    buf_release(&r->fetched);
    buf_release(&r->recording.remarks);
    char *texts[] = {r->command,  r->call,        r->store,      r->turn,     r->next_turn, r->harmed,
                     r->accepted, r->author_call, r->fetch_head, r->original, r->root,      (char *)r};
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
}

/* The recorder's whole life, on a fiber. */
static void record(void *ctx) {
    struct recorder *r = ctx;
    struct buf *remarks = &r->recording.remarks;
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
    if (r->harmed)
        buf_addf(remarks,
                 "Only git may remove or overwrite its history, so that was refused for %s. Leave .git out, "
                 "or use access: host if you mean it.\n",
                 r->harmed);
    r->recording.denied |= r->denied_by != NULL;
    if (r->denied_by)
        buf_addf(remarks, "A change to a file was refused, by the rule \"%s\".\n", r->denied_by);
    uv_close((uv_handle_t *)&r->news, on_closed);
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
    uv_cond_init(&r->changed);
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
    wake(r);
}
