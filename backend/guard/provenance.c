#include "guard/provenance.h"

#include "base/file.h"
#include "base/path.h"
#include "config/paths.h"

#include <sys/stat.h>

enum {
    MAX_DIGESTED_BYTES = 1 << 20
};

static char *fact_path(enum provenance kind, const char *scope, const char *thing) {
    AUTO_FREE char *fact = xformat("%d\n%s\n%s", kind, scope, thing);
    return paths_state(path_format("provenance/%s", hash_hex(str_of(fact), 32).text).text);
}

void provenance_note(enum provenance kind, const char *scope, const char *thing) {
    AUTO_FREE char *path = fact_path(kind, scope, thing);
    if (!file_exists(path))
        file_write(path, str_of(""), PRIVATE_FILE, NULL);
}

bool provenance_is(enum provenance kind, const char *scope, const char *thing) {
    AUTO_FREE char *path = fact_path(kind, scope, thing);
    return file_exists(path);
}

struct token provenance_digest(const char *path) {
    AUTO_BUF(content);
    struct stat info = {0};
    if (!file_read(path, MAX_DIGESTED_BYTES, &content, NULL)) {
        stat(path, &info);
        buf_addf(&content, "%c%llu %lld %lld", '\0', (unsigned long long)info.st_ino, (long long)info.st_size,
                 (long long)info.st_mtime);
    }
    return hash_hex(buf_str(&content), 32);
}

void provenance_note_made(const char *root, const char *path) {
    struct stat info;
    if (lstat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    struct token content = provenance_digest(path);
    if (!provenance_is(PROVENANCE_HIDDEN, root, content.text))
        provenance_note(PROVENANCE_MADE, root, content.text);
}
