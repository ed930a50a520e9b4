#include "changes/writers.h"

#ifdef __linux__

#include "base/file.h"
#include "base/path.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
    MAX_WATCHES = 200
};

/* One for each file, shared by all commands, since they are no strangers to each other. */
struct writers {
    int watch;
    unsigned users, unclosed;
    bool stranger;
    /* The kernel drops an event that repeats the one before it. The folder's events come in between. */
    struct writers *folder;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int events = -1;
static VEC(struct writers *) all;

/* A lease is refused while there are writers. One who comes just now has us sent a signal, and SIGURG does
 * nothing. */
bool writers_remain(const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0 ||
                       fcntl(fd, F_SETLEASE, F_UNLCK) < 0);
}

static struct writers *find(int watch) {
    vec_each (each, &all)
        if ((*each)->watch == watch)
            return *each;
    return NULL;
}

static void count_closings(void) {
    _Alignas(struct inotify_event) char bytes[1 << 14];
    for (ssize_t len; (len = read(events, bytes, sizeof bytes)) > 0;) {
        for (const char *at = bytes; at < bytes + len;) {
            const struct inotify_event *event = (const void *)at;
            struct writers *file = event->mask & IN_CLOSE_WRITE && !event->len ? find(event->wd) : NULL;
            if (file && file->unclosed)
                file->unclosed--;
            else if (file)
                file->stranger = true;
            at += sizeof *event + event->len;
        }
    }
}

static struct writers *hold(const char *path) {
    int watch = all.len < MAX_WATCHES ? inotify_add_watch(events, path, IN_CLOSE_WRITE | IN_DONT_FOLLOW) : -1;
    if (watch < 0)
        return NULL;
    if (!find(watch))
        vec_push(&all, NEW(struct writers, .watch = watch));
    find(watch)->users++;
    return find(watch);
}

static void drop(struct writers *file) {
    if (!file || --file->users)
        return;
    inotify_rm_watch(events, file->watch);
    vec_remove_item(&all, file);
    drop(file->folder);
    free(file);
}

void writers_expect(struct writers **watch, const char *path, unsigned opens) {
    AUTO_FREE char *folder = path_parent(path);
    pthread_mutex_lock(&mutex);
    events = events >= 0 ? events : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    struct writers *file = *watch = *watch ? *watch : hold(path);
    if (file) {
        file->folder = file->folder ? file->folder : hold(folder);
        file->unclosed += opens;
    }
    pthread_mutex_unlock(&mutex);
}

bool writers_take_stranger(struct writers *watch) {
    if (!watch)
        return false;
    pthread_mutex_lock(&mutex);
    count_closings();
    bool stranger = watch->stranger;
    watch->stranger &= watch->users > 1; /* the others must hear of it too */
    pthread_mutex_unlock(&mutex);
    return stranger;
}

void writers_forget(struct writers **watch) {
    pthread_mutex_lock(&mutex);
    drop(*watch);
    *watch = NULL;
    pthread_mutex_unlock(&mutex);
}

#else

bool writers_remain(const char *path) {
    return false;
}

void writers_expect(struct writers **watch, const char *path, unsigned opens) {
}

bool writers_take_stranger(struct writers *watch) {
    return false;
}

void writers_forget(struct writers **watch) {
}

#endif
