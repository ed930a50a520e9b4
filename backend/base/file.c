#include "base/file.h"

#include "base/hash.h"
#include "base/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#endif

/* O_PATH needs no permission to list the folder. */
#ifdef O_PATH
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#else
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#endif
#define FILE_FLAGS (O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

void file_close(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* File times lag behind the clock by less than 20 ms, and some file systems count in two seconds. */
bool file_time_is_before(int64_t time_ns, int64_t moment_ns) {
    return time_ns < moment_ns - (time_ns % SECOND_NS ? SECOND_NS / 50 : 2 * SECOND_NS);
}

static bool too_large(const char *name, size_t max_bytes, struct error *err) {
    bool megabytes = max_bytes >= 1 << 20;
    return error_set(err, ERROR_FAILED, "cannot read %s: it is larger than the limit of %zu %s", name,
                     max_bytes >> (megabytes ? 20 : 10), megabytes ? "MB" : "KB");
}

bool file_read_fd(int fd, const char *name, size_t max_bytes, struct buf *out, struct error *err) {
    for (size_t start = out->len; out->len - start <= max_bytes;) {
        char *to = buf_reserve(out, 4096);
        ssize_t count = read(fd, to, out->cap - out->len - 1);
        if (count == 0)
            return true;
        if (count > 0)
            buf_set_len(out, out->len + (size_t)count);
        else if (errno != EINTR)
            return error_errno(err, "cannot read %s", name);
    }
    return too_large(name, max_bytes, err);
}

int file_open_linkless(const char *path, int flags) {
#ifdef __linux__
    struct open_how how = {.flags = (unsigned)flags | O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
#else
    errno = ENOSYS;
    return -1;
#endif
}

int file_open_parent(const char *path, mode_t mode) {
    AUTO_FREE char *folder = path_parent(path);
    int whole = file_open_linkless(folder, FOLDER_FLAGS);
    if (whole >= 0)
        return whole;
    int fd = open("/", FOLDER_FLAGS);
    struct str rest = str_between(path + 1, path_name(path));
    for (struct str piece; fd >= 0 && str_next(&rest, '/', &piece);) {
        AUTO_FREE char *name = str_dup(piece);
        AUTO_CLOSE int parent = fd;
        fd = openat(parent, name, FOLDER_FLAGS);
        if (fd < 0 && errno == ENOENT && mode && (mkdirat(parent, name, mode) == 0 || errno == EEXIST))
            fd = openat(parent, name, FOLDER_FLAGS);
    }
    return fd;
}

/* Takes `opened`, which is negative if opening failed. */
static bool read_regular(int opened, const char *path, size_t max_bytes, struct buf *out, struct error *err) {
    AUTO_CLOSE int fd = opened;
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, "cannot read %s", path);
    if (!S_ISREG(info.st_mode))
        return error_set(err, ERROR_FAILED, "cannot read %s: it is %s", path,
                         S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
    if ((size_t)info.st_size > max_bytes)
        return too_large(path, max_bytes, err);
    buf_reserve(out, (size_t)info.st_size + 4096);
    return file_read_fd(fd, path, max_bytes, out, err);
}

bool file_read(const char *path, size_t max_bytes, struct buf *out, struct error *err) {
    return read_regular(open(path, O_RDONLY | FILE_FLAGS), path, max_bytes, out, err);
}

bool file_read_resolved(const char *path, size_t max_bytes, struct buf *out, struct error *err) {
    AUTO_CLOSE int folder = file_open_parent(path, 0);
    int fd = folder < 0 ? -1 : openat(folder, path_name(path), O_RDONLY | O_NOFOLLOW | FILE_FLAGS);
    return read_regular(fd, path, max_bytes, out, err);
}

bool file_write_fd(int fd, struct str content) {
    while (content.len) {
        ssize_t count = write(fd, content.data, content.len);
        if (count >= 0)
            content = str_from(content, (size_t)count);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool file_append_whole(int fd, off_t size, struct str content) {
    if (file_write_fd(fd, content))
        return true;
    int cause = errno;
    if (ftruncate(fd, size) == 0)
        errno = cause;
    return false;
}

static bool copy_attributes(int from, int to) {
#ifdef __linux__
    char names[1 << 16], value[1 << 16];
    ssize_t total = flistxattr(from, names, sizeof names);
    for (const char *name = names; name - names < total; name += strlen(name) + 1) {
        ssize_t len = fgetxattr(from, name, value, sizeof value);
        if (len < 0 || fsetxattr(to, name, value, (size_t)len, 0) < 0)
            return false;
    }
#endif
    return true;
}

/* A file that is about to be replaced, open for appending. */
struct old_file {
    int fd;
    struct stat info;
};

static bool copy_properties(const struct old_file *old, int to) {
    return fchown(to, old->info.st_uid, old->info.st_gid) == 0 &&
           fchmod(to, old->info.st_mode & 07777) == 0 && copy_attributes(old->fd, to);
}

/* Writes the part past the old end first, so that a full disk shows before an old byte is touched. */
static bool overwrite(const struct old_file *old, struct str content) {
    size_t size = (size_t)old->info.st_size;
    return file_append_whole(old->fd, old->info.st_size, str_from(content, size)) &&
           fcntl(old->fd, F_SETFL, 0) == 0 && lseek(old->fd, 0, SEEK_SET) == 0 &&
           file_write_fd(old->fd, str_upto(content, size)) && ftruncate(old->fd, (off_t)content.len) == 0;
}

/* `old` is NULL for a new file. */
static bool replace(int folder, const char *name, const struct old_file *old, struct str content,
                    mode_t mode) {
    AUTO_FREE char *temporary = xformat(".nvim-agent-%s.tmp", random_id(8).text);
    AUTO_CLOSE int fd =
        openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? PRIVATE_FILE : mode);
    if (fd < 0)
        return old && errno != ENOSPC && overwrite(old, content);
    bool written = file_write_fd(fd, content);
    if (written && (!old || copy_properties(old, fd)) && renameat(folder, temporary, folder, name) == 0)
        return true;
    unlinkat(folder, temporary, 0);
    return written && old && overwrite(old, content);
}

bool file_write_resolved(const char *path, struct str content, mode_t mode, struct error *err) {
    AUTO_CLOSE int folder = file_open_parent(path, mode == PRIVATE_FILE ? PRIVATE_FOLDER : 0777);
    const char *name = path_name(path);
    struct old_file old;
    if (folder < 0 || fstatat(folder, name, &old.info, AT_SYMLINK_NOFOLLOW) < 0)
        return (folder >= 0 && errno == ENOENT && replace(folder, name, NULL, content, mode)) ||
               error_errno(err, "cannot write %s", path);
    if (!S_ISREG(old.info.st_mode))
        return error_set(err, ERROR_FAILED, "cannot write %s: it is not a regular file", path);
    AUTO_CLOSE int fd = old.fd = openat(folder, name, O_WRONLY | O_APPEND | O_NOFOLLOW | FILE_FLAGS);
    /* A program that is running cannot be opened for writing, but it can be replaced. */
    if (fd < 0 && errno == ETXTBSY)
        fd = old.fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | FILE_FLAGS);
    return (fd >= 0 && (old.info.st_nlink > 1 ? overwrite(&old, content)
                                              : replace(folder, name, &old, content, mode))) ||
           error_errno(err, "cannot write %s", path);
}

bool file_write(const char *path, struct str content, mode_t mode, struct error *err) {
    AUTO_FREE char *real = path_resolve(NULL, path);
    return file_write_resolved(real, content, mode, err);
}

bool file_make_folders(const char *path, mode_t mode, struct error *err) {
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    if (errno == ENOENT) {
        AUTO_FREE char *parent = path_parent(path);
        if (!streq(parent, path) && !file_make_folders(parent, mode, err))
            return false;
        if (mkdir(path, mode) == 0 || errno == EEXIST)
            return true;
    }
    return error_errno(err, "cannot create the folder %s", path);
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool file_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool file_is_real_folder(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

int file_lock(const char *path, int flags) {
    AUTO_FREE char *folder = path_parent(path);
    if (flags & FILE_LOCK_CREATE)
        file_make_folders(folder, PRIVATE_FOLDER, NULL);
    for (;;) {
        int fd =
            open(path, (flags & FILE_LOCK_CREATE ? O_RDWR | O_CREAT : O_RDONLY) | FILE_FLAGS, PRIVATE_FILE);
        struct stat info;
        bool locked = fd >= 0 && flock(fd, flags & FILE_LOCK_WAIT ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 &&
                      fstat(fd, &info) == 0;
        if (locked && info.st_nlink > 0) /* else its last holder removed it just after we opened it */
            return fd;
        int cause = errno;
        file_close(&fd);
        errno = cause;
        if (!locked && cause != EINTR)
            return -1;
    }
}

static bool is_subfolder(int fd, const struct dirent *entry) {
    struct stat info;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(fd, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode);
}

void file_list_kinds(int fd, struct strings *others, struct strings *folders) {
    DIR *folder = fd < 0 ? NULL : fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            strings_add(folders != others && is_subfolder(fd, entry) ? folders : others, entry->d_name);
    closedir(folder);
}

void file_list_open(int fd, struct strings *names) {
    file_list_kinds(fd, names, names);
}

void file_list(const char *folder, struct strings *names) {
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    file_list_open(fd, names);
    strings_sort(names);
}

bool folder_entry_next(struct folder_entry *entry) {
    if (!entry->taken && entry->folder)
        file_list(entry->folder, &entry->names);
    if (entry->taken == entry->names.len)
        return false;
    entry->name = entry->names.items[entry->taken++];
    string_replace(&entry->path, path_join(entry->folder, entry->name));
    return true;
}

void folder_entry_release(struct folder_entry *entry) {
    strings_release(&entry->names);
    free(entry->path);
}

/* Goes by descriptors, so that swapping a folder for a link meanwhile cannot lead it elsewhere. */
static void remove_at(int parent, const char *name) {
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return;
    fchmodat(parent, name, PRIVATE_FOLDER, AT_SYMLINK_NOFOLLOW);
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    AUTO_STRINGS(children);
    file_list_open(fd, &children);
    vec_each (child, &children)
        remove_at(fd, *child);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void file_remove_tree(const char *path) {
    remove_at(AT_FDCWD, path);
}
