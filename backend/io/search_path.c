#include "io/search_path.h"

#include "base/buf.h"
#include "base/file.h"
#include "base/path.h"

#include <pthread.h>
#include <unistd.h>

static struct strings barred;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void search_path_bar(const char *folder) {
    pthread_mutex_lock(&mutex);
    strings_add_once(&barred, folder);
    pthread_mutex_unlock(&mutex);
}

/* The folders on the way count too, as one of them may be a link that leads out again. */
bool search_path_bars(const char *path) {
    AUTO_FREE char *resolved = path_resolve(NULL, path);
    bool bars = false;
    pthread_mutex_lock(&mutex);
    vec_each (folder, &barred)
        bars |= path_within(resolved, *folder);
    pthread_mutex_unlock(&mutex);
    AUTO_FREE char *parent = path_parent(path);
    return bars || (strlen(parent) > 1 && strlen(parent) < strlen(path) && search_path_bars(parent));
}

char *search_path(void) {
    AUTO_BUF(kept);
    for (struct str rest = str_of(getenv("PATH")), piece; str_next(&rest, ':', &piece);) {
        AUTO_FREE char *folder = str_dup(piece);
        if (*folder == '/' && !search_path_bars(folder))
            buf_addf(&kept, "%s%s", kept.len ? ":" : "", folder);
    }
    return xstrdup(kept.len ? kept.data : "/usr/bin:/bin"); /* an empty one means the working directory */
}

char *search_path_find(const char *name) {
    AUTO_FREE char *folders = search_path();
    for (struct str rest = str_of(folders), folder; str_next(&rest, ':', &folder);) {
        AUTO_FREE char *path = xformat("%.*s/%s", STR_ARGS(folder), name);
        if (access(path, X_OK) == 0 && !file_is_folder(path) && !search_path_bars(path))
            return xstrdup(path);
    }
    return NULL;
}
