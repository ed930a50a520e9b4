#include "changes/recovery.h"

#include "base/file.h"
#include "changes/journal.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    DYING_NS = 4 * JOURNAL_TICK_MS * 1000000 /* how long a command may outlive the last tick */
};

bool open_list_add(struct open_list *list, const struct checkpoint *checkpoint, struct str lines,
                   struct error *err) {
    AUTO_BUF(text);
    if (!list->path)
        list->path = checkpoint_path("open", random_id(12).text);
    if (list->fd < 0 && (list->fd = file_lock(list->path, FILE_LOCK_CREATE | FILE_LOCK_WAIT)) >= 0)
        fcntl(list->fd, F_SETFL, O_APPEND);
    if (!list->bytes) {
        AUTO_JSON cJSON *author =
            json_object("turn", json_string(checkpoint->turn), "call", json_string(checkpoint->call), "store",
                        json_string(checkpoint->store), "root", json_string(checkpoint->root));
        json_write(&text, author);
        buf_addc(&text, '\n');
    }
    buf_add(&text, lines);
    if (list->fd < 0 || !file_append_whole(list->fd, list->bytes, buf_str(&text)))
        return error_errno(err, "cannot write %s", list->path);
    list->bytes += (off_t)text.len;
    return true;
}

void open_list_clear(struct open_list *list) {
    if (list->bytes && ftruncate(list->fd, 0) == 0)
        list->bytes = 0;
}

void open_list_release(struct open_list *list, bool done) {
    if (list->fd >= 0 && done)
        unlink(list->path);
    file_close(&list->fd);
    free(list->path);
}

static void recover(const char *path) {
    AUTO_CLOSE int list = file_lock(path, 0);
    AUTO_BUF(text);
    struct stat info;
    if (list < 0 || fstat(list, &info) < 0 || !file_read_fd(list, path, MAX_VERSION_BYTES, &text, NULL))
        return;
    struct str lines = buf_str(&text), line = {0};
    str_next(&lines, '\n', &line);
    AUTO_JSON cJSON *json = json_parse(line, NULL);
    struct author author = {json_get_string(json, "turn"), json_get_string(json, "call"),
                            json_get_text(json, "store"), json_get_text(json, "root")};
    AUTO(change_records_release) change_records listed = {0};
    for (struct change_record record; str_next(&lines, '\n', &line) && change_record_parse(&record, line);)
        vec_push(&listed, record);
    if (id_is_valid(author.turn) && !journal_resume(&author, &listed, stamp_of(&info).modified_ns + DYING_NS))
        return;
    if (checkpoint_exists(author.turn))
        ledger_add_turn(author.store, author.turn, NULL);
    unlink(path);
}

bool recovery_is_due(void) {
    AUTO_FREE char *folder = checkpoint_path("open", "");
    AUTO_STRINGS(lists);
    file_list(folder, &lists);
    return lists.len;
}

void recovery_run(void) {
    journal_finish(NULL);
    AUTO_FREE char *folder = checkpoint_path("open", "");
    file_each (list, folder)
        recover(list.path);
}
