#include "edits/branch.h"
#include "base/diff.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "report/table.h"

enum {
    MAX_DIFF_BYTES = 64 << 20
};

static void list(struct task *task, bool json) {
    static const struct column columns[] = {
        {"", {"mark"}, CELL_TEXT},         {"ID", {"id"}, CELL_TEXT},
        {"MODEL", {"model"}, CELL_TEXT},   {"FILES", {"count"}, CELL_NUMBER},
        {"CHECK", {"check"}, CELL_TEXT},   {"COST", {"cost"}, CELL_COST},
        {"PROMPT", {"prompt"}, CELL_TEXT}, {0}};
    AUTO_JSON cJSON *rows =
        session_configure(task->session, &task->error) ? branch_list(task->session) : NULL;
    AUTO_JSON cJSON *ends = cJSON_CreateArray();
    json_each (row, rows) {
        if (!json) {
            json_set(row, "mark", json_string(json_get_bool(row, "current") ? "*" : " "));
            json_set(row, "count", json_number(cJSON_GetArraySize(json_get(row, "files"))));
        }
        json_push(ends, json_get_bool(row, "end") ? json_copy(row) : NULL);
    }
    if (rows && json)
        console_print_json(ends);
    else if (rows)
        table_print(columns, json_first(ends), "-");
}

static void print_diff(const cJSON *pair, const char *old_name, const char *new_name) {
    AUTO(diff_release) struct diff diff;
    AUTO_BUF(text);
    diff_compute(&diff, str_of(json_get_string(pair, "old")), str_of(json_get_string(pair, "new")));
    buf_addf(&text, "--- %s\n+++ %s\n", json_get(pair, "old") ? old_name : "/dev/null",
             json_get(pair, "new") ? new_name : "/dev/null");
    diff_write(&text, &diff, MAX_DIFF_BYTES);
    console_print(stdout, buf_str(&text));
}

static void diff(struct task *task, const char *id, const char *other, bool json) {
    branch_diff(task, (struct branch_target){.id = id}, other);
    const cJSON *details = task_must_end(task) ? NULL : task->details;
    AUTO_FREE char *old = xformat("branch %s", json_get_text(json_get(details, "old"), "id"));
    AUTO_FREE char *new = xformat("branch %s", json_get_text(json_get(details, "new"), "id"));
    if (details && json)
        console_print_json(details);
    else if (details)
        print_diff(json_get(details, "replies"), old, new);
    json_each (file, json ? NULL : json_get(details, "files"))
        print_diff(file, json_get_string(file, "path"), json_get_string(file, "path"));
}

int command_branch(int argc, char **argv) {
    const char *name = NULL;
    bool json = false;
    int ids = options_parse(argc, argv, NULL, {"session", .value = &name}, {"json", .is_set = &json}) - 1;
    bool lists = ids == 0 && streq(argv[1], "list"), switches = ids == 1 && !json && streq(argv[1], "switch"),
         compares = (ids == 1 || ids == 2) && streq(argv[1], "diff");
    if (!name || !(lists || switches || compares))
        return command_usage("branch");
    struct terminal terminal;
    int code = terminal_open_existing(&terminal, name);
    if (code)
        return code;
    AUTO_TASK(task, terminal.session);
    if (lists)
        list(&task, json);
    else if (switches)
        branch_switch(&task, (struct branch_target){.id = argv[2]});
    else
        diff(&task, argv[2], argv[3], json);
    return terminal_conclude(&terminal, &task);
}
