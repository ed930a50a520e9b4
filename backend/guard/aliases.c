#include "guard/aliases.h"

#include "base/file.h"
#include "base/path.h"

#include <sys/stat.h>

enum {
    MAX_MOUNTINFO_BYTES = 16 << 20
};

struct known_place {
    const char *path;
    dev_t device;
    ino_t inode;
};

void aliases_add(struct aliases *aliases, const struct strings *places) {
    struct stat info;
    vec_each (place, places)
        if (lstat(*place, &info) == 0)
            vec_push(&aliases->known, (struct known_place){*place, info.st_dev, info.st_ino});
}

/* An inode's number is used again once it is free, so the place must still be what it was. */
static const char *name_of(const struct aliases *aliases, const char *path) {
    struct stat info, now;
    if (lstat(path, &info) < 0)
        return NULL;
    vec_each (known, &aliases->known)
        if (known->inode == info.st_ino && known->device == info.st_dev && lstat(known->path, &now) == 0 &&
            now.st_ino == info.st_ino)
            return known->path;
    return NULL;
}

char *aliases_resolve(const struct aliases *aliases, const char *path) {
    AUTO_FREE char *start = xstrdup(path);
    for (char *end = start + strlen(start); end && end > start; end = strrchr(start, '/')) {
        *end = '\0';
        const char *name = name_of(aliases, start);
        if (name)
            return xformat("%s%s", streq(name, "/") ? "" : name, path + (end - start));
    }
    return xstrdup(path);
}

void aliases_release(struct aliases *aliases) {
    vec_release(&aliases->known);
}

/* The folder `source` of a file system is mounted at `point`. */
struct mounted {
    struct str device;
    char *source, *point;
};

static char *unescape(struct str field) {
    AUTO_BUF(path);
    for (size_t i = 0; i < field.len; i++) {
        const char *c = field.data + i;
        bool octal = *c == '\\' && i + 3 < field.len;
        buf_addc(&path, (char)(octal ? (c[1] - '0') << 6 | (c[2] - '0') << 3 | (c[3] - '0') : *c));
        i += octal ? 3 : 0;
    }
    return buf_detach(&path);
}

static char *moved(const char *path, const char *from, const char *to) {
    const char *rest = path + strlen(from);
    return *rest ? path_join(to, rest + (*rest == '/')) : xstrdup(to);
}

typedef VEC(struct mounted) mount_table;

static void add_aliases(struct strings *paths, const mount_table *mounts, const char *place) {
    const struct mounted *own = NULL;
    vec_each (mount, mounts)
        if (path_within(place, mount->point) && (!own || path_within(mount->point, own->point)))
            own = mount;
    if (!own || streq(place, "/"))
        return;
    AUTO_FREE char *source = moved(place, own->point, own->source);
    vec_each (other, mounts) {
        if (other == own || !str_equal(other->device, own->device))
            continue;
        AUTO_FREE char *alias = path_within(source, other->source)
                                    ? moved(source, other->source, other->point)
                                : path_within(other->source, source) ? xstrdup(other->point)
                                                                     : NULL;
        if (alias && !path_within(alias, place))
            strings_add_once(paths, alias);
    }
}

void aliases_add_mounted(struct strings *hidden, struct strings *secret, const char *home, const char *root) {
    AUTO_BUF(table);
    mount_table mounts = {0};
    file_read("/proc/self/mountinfo", MAX_MOUNTINFO_BYTES, &table, NULL);
    str_each (line, buf_str(&table), '\n') {
        struct str field[5];
        size_t count = 0;
        while (count < COUNT(field) && str_next(&line, ' ', &field[count]))
            count++;
        if (count == COUNT(field))
            vec_push(&mounts, (struct mounted){field[2], unescape(field[3]), unescape(field[4])});
    }
    add_aliases(hidden, &mounts, home);
    add_aliases(hidden, &mounts, root);
    for (size_t i = 0, known = secret->len; i < known; i++)
        add_aliases(secret, &mounts, secret->items[i]);
    vec_each (mount, &mounts) {
        free(mount->source);
        free(mount->point);
    }
    vec_release(&mounts);
}
