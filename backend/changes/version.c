#include "changes/version.h"

#include "base/file.h"
#include "base/path.h"
#include "changes/formatting.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define SHARE_BLOCKS _IOW(0x94, 9, int) /* Linux's FICLONE */

enum {
    NAME_DIGITS = 32
};

struct stamp stamp_of(const struct stat *info) {
    return (struct stamp){.inode = info->st_ino,
                          .size = (uint64_t)info->st_size,
                          .modified_ns = NANOSECONDS(STAT_TIME(info, m)),
                          .changed_ns = NANOSECONDS(STAT_TIME(info, c)),
                          .mode = info->st_mode};
}

bool stamp_equal(const struct stamp *a, const struct stamp *b) {
    return a->inode == b->inode && a->size == b->size && a->modified_ns == b->modified_ns &&
           a->changed_ns == b->changed_ns && a->mode == b->mode;
}

/* A file that its owner may not read is made readable for a moment. */
static int open_to_read(int folder, const char *name, const struct stat *info) {
    int fd = openat(folder, name, READ_FLAGS);
    if (fd >= 0 || errno != EACCES ||
        fchmodat(folder, name, (info->st_mode & 07777) | S_IRUSR, AT_SYMLINK_NOFOLLOW) < 0)
        return fd;
    fd = openat(folder, name, READ_FLAGS);
    fchmodat(folder, name, info->st_mode & 07777, AT_SYMLINK_NOFOLLOW);
    return fd;
}

static bool read_version(struct version *version, const char *path, off_t max_bytes, struct error *err) {
    AUTO_CLOSE int folder = file_open_parent(path, 0);
    const char *name = path_name(path);
    struct buf *bytes = &version->bytes;
    struct stat info;
    version_release(version);
    if (folder < 0 || fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || error_errno(err, "cannot read it");
    *version = (struct version){info.st_mode, .modified_ns = stamp_of(&info).modified_ns};
    if (S_ISLNK(info.st_mode)) {
        ssize_t len = readlinkat(folder, name, buf_reserve(bytes, PATH_MAX), PATH_MAX);
        buf_set_len(bytes, (size_t)GREATER(len, 0));
        return len >= 0 || error_errno(err, "cannot read it");
    }
    if (!S_ISREG(info.st_mode))
        return true;
    AUTO_CLOSE int fd = open_to_read(folder, name, &info);
    if (fd >= 0 && info.st_size > max_bytes) {
        version->source = xstrdup(path);
        version->large = hash_hex_of_file(fd, NAME_DIGITS);
    } else if (fd >= 0) {
        buf_reserve(bytes, (size_t)info.st_size + 4096);
        return file_read_fd(fd, name, MAX_VERSION_BYTES, bytes, err);
    }
    return *version->large.text || error_errno(err, "cannot read it");
}

bool version_read(struct version *version, const char *path, struct error *err) {
    return read_version(version, path, LARGE_FILE_BYTES, err);
}

bool version_read_name(struct version *version, const char *path, struct error *err) {
    return read_version(version, path, -1, err);
}

bool version_read_whole(struct version *version, const char *path, struct error *err) {
    return read_version(version, path, MAX_VERSION_BYTES, err);
}

/* Runs of zeros become holes. */
static bool copy_bytes(int from, int to) {
    char piece[1 << 16];
    for (off_t at = 0;;) {
        ssize_t count = read(from, piece, sizeof piece);
        if (count <= 0)
            return count == 0 && ftruncate(to, at) == 0;
        bool zeros = !*piece && memcmp(piece, piece + 1, (size_t)count - 1) == 0;
        at += count;
        if (zeros ? lseek(to, at, SEEK_SET) < 0 : !file_write_fd(to, (struct str){piece, (size_t)count}))
            return false;
    }
}

bool version_clone(const char *from, const char *to) {
    AUTO_CLOSE int from_folder = file_open_parent(from, 0);
    AUTO_CLOSE int to_folder = file_open_parent(to, 0);
    AUTO_CLOSE int old = openat(from_folder, path_name(from), READ_FLAGS);
    AUTO_CLOSE int new =
        old < 0 ? -1
                : openat(to_folder, path_name(to), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    if (new >= 0 && (ioctl(new, SHARE_BLOCKS, old) == 0 || copy_bytes(old, new)))
        return true;
    int cause = errno;
    if (new >= 0)
        unlinkat(to_folder, path_name(to), 0);
    errno = cause;
    return false;
}

/* A file is rewritten, so that it keeps its owner and attributes, unless that would fail or would reach
 * another of its names. */
static bool can_stay(int folder, const char *name, const struct version *to) {
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || (info.st_mode ^ to->mode) & S_IFMT)
        return false;
    return S_ISDIR(info.st_mode) || (S_ISREG(info.st_mode) && info.st_nlink == 1 && info.st_mode & S_IWUSR);
}

static bool set_mode_and_time(int folder, const char *name, const struct version *to) {
    AUTO_CLOSE int fd = openat(folder, name, READ_FLAGS);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {to->modified_ns / SECOND_NS, to->modified_ns % SECOND_NS}};
    if (to->modified_ns && S_ISREG(to->mode))
        futimens(fd, times);
    return fd >= 0 ? fchmod(fd, to->mode & 07777) == 0
                   : fchmodat(folder, name, to->mode & 07777, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The copy is checked before it takes the file's place. */
static bool put_large(int folder, const char *path, const struct version *to) {
    AUTO_FREE char *copy =
        xformat("%.*s.nvim-agent-%s.tmp", STR_ARGS(str_between(path, path_name(path))), random_id(8).text);
    AUTO_VERSION(made);
    if (!version_clone(to->source, copy))
        return false;
    bool same = version_read(&made, copy, NULL) && streq(version_name(&made).text, to->large.text);
    if (same && renameat(folder, path_name(copy), folder, path_name(path)) == 0)
        return true;
    int cause = same ? errno : EIO;
    unlinkat(folder, path_name(copy), 0);
    errno = cause;
    return false;
}

static bool put(int folder, const char *path, const struct version *from, const struct version *to) {
    const char *name = path_name(path);
    bool stays = can_stay(folder, name, to) || (*to->large.text && !S_ISDIR(from->mode));
    if (from->mode && !stays && unlinkat(folder, name, S_ISDIR(from->mode) ? AT_REMOVEDIR : 0) < 0)
        return false;
    if (S_ISLNK(to->mode))
        return symlinkat(buf_cstr(&to->bytes), folder, name) == 0;
    bool made = S_ISDIR(to->mode)    ? stays || mkdirat(folder, name, (to->mode & 0777) | S_IRWXU) == 0
                : S_ISFIFO(to->mode) ? mkfifo(path, PRIVATE_FILE) == 0
                : *to->large.text
                    ? put_large(folder, path, to)
                    : !to->mode || file_write_resolved(path, buf_str(&to->bytes), to->mode & 0777, NULL);
    return made && (!to->mode || set_mode_and_time(folder, name, to));
}

bool version_write(const char *path, const struct version *from, const struct version *to,
                   struct error *err) {
    AUTO_VERSION(now);
    if (!version_read(&now, path, err))
        return false;
    if (!version_equal(&now, from))
        return error_set(err, ERROR_FAILED, "it changed just now");
    AUTO_CLOSE int folder = file_open_parent(path, to->mode ? 0777 : 0);
    struct stat info;
    bool read_only = folder >= 0 && fstat(folder, &info) == 0 && !(info.st_mode & S_IWUSR) &&
                     fchmodat(folder, ".", info.st_mode | S_IWUSR, 0) == 0;
    bool written = (folder >= 0 && put(folder, path, from, to)) || error_errno(err, "cannot change it");
    if (read_only)
        fchmodat(folder, ".", info.st_mode & 07777, 0);
    return written;
}

struct token version_name(const struct version *version) {
    return *version->large.text || !version->mode || S_ISDIR(version->mode)
               ? version->large
               : hash_hex(buf_str(&version->bytes), NAME_DIGITS);
}

bool version_is_text(const struct version *version) {
    return !*version->large.text && strlen(buf_cstr(&version->bytes)) == version->bytes.len;
}

bool version_equal(const struct version *a, const struct version *b) {
    return a->mode == b->mode &&
           (*a->large.text || *b->large.text ? streq(version_name(a).text, version_name(b).text)
                                             : str_equal(buf_str(&a->bytes), buf_str(&b->bytes)));
}

static bool can_merge(const struct version *version) {
    return S_ISREG(version->mode) && !*version->large.text;
}

bool version_merge(struct version *ours, const struct version *base, const struct version *theirs) {
    if (version_equal(ours, theirs) || version_equal(base, theirs))
        return true;
    bool only_formatted = !theirs->mode && can_merge(ours) && ours->mode == base->mode && can_merge(base) &&
                          formatting_is_all(buf_str(&base->bytes), buf_str(&ours->bytes));
    if (only_formatted || version_equal(ours, base)) {
        version_copy(ours, theirs);
        return true;
    }
    AUTO_BUF(merged);
    if (S_ISDIR(ours->mode) && S_ISDIR(theirs->mode))
        return true;
    if (!can_merge(ours) || !can_merge(base) || !can_merge(theirs) ||
        !formatting_merge(&merged, buf_str(&base->bytes), buf_str(&ours->bytes), buf_str(&theirs->bytes)))
        return false;
    buf_move(&ours->bytes, &merged);
    ours->modified_ns = 0;
    ours->mode = ours->mode == base->mode ? theirs->mode : ours->mode;
    return true;
}

void version_copy(struct version *to, const struct version *from) {
    version_release(to);
    *to = (struct version){from->mode, {0}, from->large, xstrdup(from->source), from->modified_ns};
    buf_add(&to->bytes, buf_str(&from->bytes));
}

void version_release(struct version *version) {
    buf_release(&version->bytes);
    free(version->source);
    *version = (struct version){0};
}
