#include "store/audit.h"

#include "base/file.h"
#include "io/timer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HASH_MEMBER ",\"hash\":\""
enum {
    SKIMMED_BYTES = 1000,
    HASH_DIGITS = 64,
    HASH_TAIL_BYTES = sizeof HASH_MEMBER - 1 + HASH_DIGITS + sizeof "\"}" - 1
};

struct audit {
    char *path;
    int fd;
    /* The end of the log as we last saw it. */
    off_t size;
    int64_t seq;
    struct token hash;
};

struct audit *audit_open(const char *path, struct error *err) {
    int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    if (fd < 0) {
        error_errno(err, "cannot open the audit log %s", path);
        return NULL;
    }
    return NEW(struct audit, .path = xstrdup(path), .fd = fd);
}

void audit_close(struct audit *audit) {
    if (!audit)
        return;
    close(audit->fd);
    free(audit->path);
    free(audit);
}

static struct str hashed_part(struct str line) {
    return str_upto(line, line.len - LESSER(line.len, HASH_TAIL_BYTES));
}

static struct token stated_hash(struct str line) {
    struct token hash = {0};
    struct str tail = str_from(line, hashed_part(line).len);
    if (tail.len == HASH_TAIL_BYTES && str_skip(&tail, HASH_MEMBER))
        memcpy(hash.text, tail.data, HASH_DIGITS);
    return hash;
}

/* Learns the last record, which another process wrote. Bytes after it are a record that a kill cut short. */
static bool catch_up(struct audit *audit, size_t size) {
    char *bytes = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, audit->fd, 0) : "";
    if (bytes == MAP_FAILED)
        return false;
    size_t whole = size - str_last_line((struct str){bytes, size}).len;
    struct str last = str_last_line((struct str){bytes, whole - (whole > 0)});
    AUTO_JSON cJSON *record = json_parse(last, NULL);
    audit->seq = json_get_int(record, "seq");
    audit->hash = stated_hash(last);
    audit->size = (off_t)whole;
    if (size)
        munmap(bytes, size);
    return whole == size || ftruncate(audit->fd, audit->size) == 0;
}

static bool append_locked(struct audit *audit, const char *type, const cJSON *fields) {
    struct stat info;
    if (fstat(audit->fd, &info) < 0 ||
        (info.st_size != audit->size && !catch_up(audit, (size_t)info.st_size)))
        return false;
    AUTO_BUF(line);
    buf_addf(&line, "{\"seq\":%lld,\"time\":%lld,\"type\":\"%s\",\"prev\":", (long long)audit->seq + 1,
             (long long)clock_wall_ns() / 1000000, type);
    json_write_string(&line, str_of(audit->hash.text));
    if (json_first(fields)) {
        size_t brace = line.len;
        json_write(&line, fields);
        line.data[brace] = ',';
        buf_set_len(&line, line.len - 1);
    }
    struct token hash = hash_hex(buf_str(&line), HASH_DIGITS);
    buf_addf(&line, HASH_MEMBER "%s\"}\n", hash.text);
    if (!file_append_whole(audit->fd, audit->size, buf_str(&line)))
        return false;
    audit->size += (off_t)line.len;
    audit->seq++;
    audit->hash = hash;
    return true;
}

int64_t audit_append(struct audit *audit, const char *type, cJSON *fields, struct error *err) {
    bool written = flock(audit->fd, LOCK_EX) == 0 && append_locked(audit, type, fields);
    if (!written)
        error_errno(err, "cannot write the audit log %s", audit->path);
    flock(audit->fd, LOCK_UN);
    cJSON_Delete(fields);
    return written ? audit->seq : 0;
}

bool audit_next(struct audit_reader *reader) {
    reader->file = reader->file ? reader->file : fopen(reader->path, "re");
    ssize_t len = reader->file ? getline(&reader->storage, &reader->cap, reader->file) : -1;
    if (!reader->file || ferror(reader->file))
        return error_errno(&reader->error, "cannot read %s", reader->path);
    reader->line = (struct str){reader->storage, len > 0 ? (size_t)len - 1 : 0};
    reader->number++;
    return len > 0 && reader->storage[len - 1] == '\n';
}

void audit_reader_release(struct audit_reader *reader) {
    if (reader->file)
        fclose(reader->file);
    free(reader->storage);
}

/* Where the member to pass over starts, or NULL. These patterns cannot match inside a string, where quotes
 * are escaped. */
static const char *find_bulk(struct str head, bool with_args) {
    if (str_find(head, str_of(",\"type\":\"call\",")))
        return with_args ? NULL : str_find(head, str_of(",\"args\":"));
    bool has_text =
        str_find(head, str_of(",\"type\":\"result\",")) || str_find(head, str_of(",\"type\":\"cleared\","));
    return has_text ? str_find(head, str_of(",\"text\":")) : NULL;
}

/* Only `turn` and `hash` follow the bulk. */
cJSON *audit_skim(struct str line, bool with_args) {
    const char *bulk = find_bulk(str_upto(line, SKIMMED_BYTES), with_args);
    struct str body = hashed_part(line);
    if (!bulk || !*stated_hash(line).text || bulk >= str_end(body))
        return json_parse(line, NULL);
    struct str last = str_from_last(body, ',');
    AUTO_BUF(lean);
    buf_add(&lean, str_between(line.data, bulk));
    if (str_starts(last, ",\"turn\":\"") && str_ends(last, "\""))
        buf_add(&lean, last);
    buf_addc(&lean, '}');
    return json_parse(buf_str(&lean), NULL);
}

cJSON *audit_read(const char *path, int64_t seq, struct error *err) {
    AUTO_AUDIT_READER(log, path);
    cJSON *record = NULL;
    while (log.number < seq && audit_next(&log))
        record = log.number == seq ? json_parse(log.line, NULL) : NULL;
    if (log.error.kind)
        *err = log.error;
    else if (!record)
        error_set(err, ERROR_NOT_FOUND, "the audit log has no record %lld", (long long)seq);
    return record;
}

bool audit_verify(const char *path, struct audit_head *head, struct error *err) {
    AUTO_AUDIT_READER(log, path);
    for (*head = (struct audit_head){0}; audit_next(&log);) {
        struct token hash = hash_hex(hashed_part(log.line), HASH_DIGITS);
        AUTO_JSON cJSON *record = json_parse(log.line, NULL);
        if (!record || !streq(hash.text, stated_hash(log.line).text) || !str_ends(log.line, "\"}"))
            return error_set(err, ERROR_FAILED, "%s:%lld: this record was altered", path,
                             (long long)log.number);
        if (json_get_int(record, "seq") != log.number ||
            !streq(json_get_string(record, "prev"), head->hash.text))
            return error_set(err, ERROR_FAILED,
                             "%s:%lld: this record does not follow the one before it; records were cut out, "
                             "added or replaced",
                             path, (long long)log.number);
        *head = (struct audit_head){log.number, hash};
    }
    *err = log.error;
    return !err->kind;
}
