#include "sandbox/sandbox.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "config/paths.h"
#include "guard/secrets.h"
#include "io/fiber.h"
#include "io/search_path.h"
#include "io/work.h"
#include "sandbox/environment.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
    MAX_LAYERS = 64
};

/* An executor, from its start until it has gone. */
struct slot {
    struct sandbox *sandbox;
    struct executor *executor;
    int access;
    bool confined;
    bool retired;               /* it gets no more commands, and ends with its last */
    int layer_lock;             /* two live mounts must not write to one layer */
    struct port_listener *bait; /* for the probe */
    struct strings granted;     /* the secrets that its commands may read */
};

struct sandbox *sandbox_new(const struct guard *guard, const struct findings *found, callback_fn *on_change,
                            void *ctx) {
    return NEW(struct sandbox, .hazards = {guard, .found = found}, .guard = guard, .on_change = on_change,
               .ctx = ctx,
               .scratch = paths_cache(path_format("sandbox/sessions/%s", random_id(12).text).text),
               .scratch_lock = -1);
}

static void close_slot(struct slot *slot) {
    vec_remove_item(&slot->sandbox->slots, slot);
    if (slot->executor)
        executor_close(slot->executor);
    file_close(&slot->layer_lock);
    port_unlisten(&slot->bait);
    strings_release(&slot->granted);
    free(slot);
}

void sandbox_free(struct sandbox *s) {
    while (s->slots.len)
        close_slot(s->slots.items[0]);
    vec_release(&s->slots);
    work_remove_tree(s->scratch);
    file_close(&s->scratch_lock);
    free(s->scratch);
    stand_ins_release(&s->stand_ins);
    hazards_release(&s->hazards);
    mounts_release(&s->mounts);
    buf_release(&s->fingerprint);
    buf_release(&s->terms);
    free(s);
}

void sandbox_close_retired(struct sandbox *s) {
    vec_each (slot, &s->slots)
        if ((*slot)->retired && !(*slot)->executor->runs)
            executor_dismiss((*slot)->executor);
}

/* Gives a running sandbox the mounts that hide or protect, and that the present fingerprint lacks. */
static bool tighten(const struct sandbox *s, const struct slot *slot) {
    AUTO(mounts_release) struct mounts covers = {0};
    vec_each (mount, &s->mounts) {
        AUTO_BUF(line);
        if (mount->kind == MOUNT_HIDDEN || (mount->kind >= MOUNT_PROTECTED && mount->kind <= MOUNT_STAND_IN))
            mount_fingerprint(mount, s->guard->root, &line);
        if (line.len && !str_find(buf_str(&s->fingerprint), buf_str(&line)) &&
            !strings_has(&slot->granted, mount->path))
            mounts_add(&covers, mount->kind, mount->path);
    }
    return !covers.len || (confinement->cover && confinement->cover(slot->executor, &covers));
}

/* Jobs live on in their old sandbox, if that can be made as tight as a new one. */
static void retire(struct sandbox *s, bool same_terms) {
    vec_each (each, &s->slots) {
        struct slot *slot = *each;
        slot->retired |= slot->confined;
        if (slot->confined && !(slot->executor->runs && same_terms && tighten(s, slot)))
            executor_dismiss(slot->executor);
    }
}

static void list_host_ports(const struct sandbox_needs *needs, struct strings *ports) {
    AUTO_STRINGS(all);
    if (confinement->list_ports)
        confinement->list_ports(&all);
    vec_each (port, &all)
        if (!strings_has(&needs->job_ports, *port))
            strings_add(ports, *port);
}

/* Where the loopback is the host's, a sandbox is made for the ports of its time. */
static void add_fingerprint(const struct sandbox *s, const struct sandbox_needs *needs, struct buf *out) {
    AUTO(destinations_release) struct destinations services = {0};
    AUTO_STRINGS(others);
    if (confinement->list_ports)
        hosts_add_services(&services, s->guard->settings->values, false);
    list_host_ports(needs, &others);
    strings_add_list(&others, &needs->granted);
    vec_each (mount, &s->mounts)
        mount_fingerprint(mount, s->guard->root, out);
    vec_each (service, &services)
        buf_addf(out, "+%d%c", service->port, '\0');
    vec_each (other, &others)
        buf_addf(out, "%s%c", *other, '\0');
}

/* Retires the sandboxes, if they are no longer what a new one would be. */
static bool check_mounts(struct sandbox *s, const struct sandbox_needs *needs, struct error *err) {
    const struct findings *found = s->hazards.found;
    if (s->guard->readable && !file_make_folders(s->guard->readable, PRIVATE_FOLDER, err))
        return false;
    if (found->failure.kind)
        return error_set(err, ERROR_FAILED, "%s", found->failure.message);
    hazards_refresh(&s->hazards);
    mounts_release(&s->mounts);
    if (!mounts_plan(&s->mounts,
                     &(struct mount_needs){s->guard, found, &s->hazards.known.targets, !s->lacks.layers,
                                           s->own_downloads, &needs->asked},
                     err))
        return false;
    vec_each (path, &needs->granted)
        secrets_remember_file(*path);
    AUTO(buf_release) struct buf fingerprint = {0}, terms = {0};
    add_fingerprint(s, needs, &fingerprint);
    buf_addc(&terms, s->hazards.could_write ? 'w' : 'r');
    json_write(&terms, json_get(s->guard->settings->values, "sandbox"));
    bool same_terms = str_equal(buf_str(&terms), buf_str(&s->terms));
    if (!same_terms || !str_equal(buf_str(&fingerprint), buf_str(&s->fingerprint)))
        retire(s, same_terms);
    buf_move(&s->fingerprint, &fingerprint);
    buf_move(&s->terms, &terms);
    return true;
}

/* Starting executors. */

static void on_ready(void *ctx) {
    struct slot *slot = ctx;
    port_unlisten(&slot->bait);
    slot->sandbox->proven |= slot->confined;
    slot->sandbox->on_change(slot->sandbox->ctx);
}

static void on_lost(void *ctx, const char *why) {
    struct slot *slot = ctx;
    struct sandbox *s = slot->sandbox;
    bool was_awaited = !slot->executor->ready && !slot->retired;
    if (was_awaited && slot->confined)
        confinement->explain(why, &s->lacks, &s->failures[slot->access]);
    else if (was_awaited)
        error_set(&s->failures[slot->access], ERROR_FAILED, "%s", why);
    close_slot(slot);
    s->on_change(s->ctx);
}

static void on_bait_taken(void *ctx, int fd) {
    file_close(&fd);
}

/* A file and a port that are there to be had, were it not for the sandbox: see confinement_probe(). */
static bool set_bait(struct slot *slot, struct launch *launch, struct error *err) {
    AUTO_FREE char *file = path_join(slot->sandbox->scratch, "bait");
    AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    struct port port = {0};
    if (slot->access == ACCESS_SANDBOX)
        slot->bait = port_listen(loopback_socket(NULL, false), &port, on_bait_taken, NULL);
    strings_add(&launch->after, file);
    strings_addf(&launch->after, "%d", port.number);
    return fd >= 0 || error_errno(err, "cannot write %s", file);
}

/* The lock and the time stamp keep the clean-up off these folders. */
static bool wrap(struct slot *slot, const struct sandbox_needs *needs, struct launch *launch,
                 struct error *err) {
    struct sandbox *s = slot->sandbox;
    const struct original *original = s->guard->original;
    struct token project = hash_hex(str_of(original ? original->root : s->guard->root), 16);
    AUTO_FREE char *caches = paths_cache(path_format("sandbox/projects/%s", project.text).text);
    utimensat(AT_FDCWD, caches, NULL, 0);
    if (!file_make_folders(s->scratch, PRIVATE_FOLDER, err) || !set_bait(slot, launch, err))
        return false;
    if (s->scratch_lock < 0)
        s->scratch_lock = file_lock(s->scratch, 0);
    int layer = -1;
    while (!original && slot->layer_lock < 0 && ++layer < MAX_LAYERS)
        slot->layer_lock = file_lock(path_format("%s/layer-%d.lock", caches, layer).text, FILE_LOCK_CREATE);
    if (slot->access == ACCESS_SANDBOX)
        strings_add_list(&slot->granted, &needs->granted);
    AUTO(mounts_release) struct mounts mounts = {0};
    AUTO_STRINGS(host_ports);
    mounts_add_granting(&mounts, &s->mounts, &slot->granted);
    list_host_ports(needs, &host_ports);
    return confinement->wrap(&(struct enclosure){s->guard, &mounts, s->scratch, caches, layer,
                                                 slot->access == ACCESS_NETWORK, s->lacks, &s->stand_ins,
                                                 &host_ports},
                             launch, err);
}

static void start(struct sandbox *s, const struct sandbox_needs *needs, struct error *err) {
    int access = needs->access;
    struct slot *slot =
        NEW(struct slot, .sandbox = s, .access = access, .confined = access < ACCESS_HOST, .layer_lock = -1);
    AUTO(launch_release) struct launch launch = {0};
    AUTO_FREE char *bash = search_path_find("bash");
    AUTO_FREE char *shell = path_resolve(NULL, bash ? bash : "/bin/bash");
    vec_push(&s->slots, slot);
    environment_build(&launch.env, s->guard, access == ACCESS_BARE ? ACCESS_NETWORK : access);
    if (!slot->confined || wrap(slot, needs, &launch, err))
        slot->executor = executor_start(&(struct executor_options){&launch, shell, on_ready, on_lost, slot});
    else
        close_slot(slot);
}

static struct slot *find_slot(const struct sandbox *s, int access) {
    vec_each (slot, &s->slots)
        if ((*slot)->access == access && !(*slot)->retired)
            return *slot;
    return NULL;
}

/* An idle sandbox makes way for a new one, which then has its layers, and so its downloads. */
static bool make_way(struct sandbox *s) {
    bool clear = true;
    vec_each (each, &s->slots)
        (*each)->retired |= (*each)->confined && (*each)->executor->ready && !(*each)->executor->runs;
    sandbox_close_retired(s);
    vec_each (each, &s->slots)
        clear &= (*each)->executor->control >= 0;
    return clear;
}

struct executor *sandbox_executor(struct sandbox *s, const struct sandbox_needs *needs, struct error *err) {
    bool confined = needs->access < ACCESS_HOST;
    struct error *failure = &s->failures[needs->access];
    const struct slot *slot = find_slot(s, needs->access);
    if (confined && s->unavailable.kind)
        *failure = s->unavailable;
    if (!failure->kind && slot && !slot->executor->ready)
        return NULL;
    if (!failure->kind && (!confined || check_mounts(s, needs, failure))) {
        slot = find_slot(s, needs->access);
        if (!slot && (!confined || make_way(s)))
            start(s, needs, failure);
    }
    if (!failure->kind)
        return slot ? slot->executor : NULL;
    if (confined && !s->proven)
        s->unavailable = *failure;
    *err = *failure;
    failure->kind = ERROR_NONE;
    return NULL;
}

bool sandbox_probe(struct project *project, struct error *err) {
    struct guard guard = project_guard(project, project->root);
    project_survey(project);
    struct sandbox *s = sandbox_new(&guard, &project->found, fiber_wake, fiber_self());
    while (!sandbox_executor(s, &(struct sandbox_needs){.access = ACCESS_SANDBOX}, err) && !err->kind)
        fiber_wait();
    sandbox_free(s);
    return !err->kind;
}
