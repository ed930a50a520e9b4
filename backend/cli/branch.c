#include "edits/branch.h"
#include "base/diff.h"
#include "cli/commands.h"
#include "report/table.h"

#include <getopt.h>

enum {
    MAX_DIFF_BYTES = 64 << 20
};

struct branching {
    const char *id, *other;
    bool json;
};

static void list(struct task *task, void *ctx) {
    static const struct column columns[] = {
        {"", {"mark"}, CELL_TEXT},         {"ID", {"id"}, CELL_TEXT},
        {"MODEL", {"model"}, CELL_TEXT},   {"FILES", {"count"}, CELL_NUMBER},
        {"CHECK", {"check"}, CELL_TEXT},   {"COST", {"cost"}, CELL_COST},
        {"PROMPT", {"prompt"}, CELL_TEXT}, {0}};
    bool json = ((struct branching *)ctx)->json;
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

static void switch_to(struct task *task, void *ctx) {
    branch_switch(task, (struct branch_target){.id = ((struct branching *)ctx)->id});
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

static void diff(struct task *task, void *ctx) {
    const struct branching *b = ctx;
    branch_diff(task, (struct branch_target){.id = b->id}, b->other);
    const cJSON *details = task_must_end(task) ? NULL : task->details;
    AUTO_FREE char *old = xformat("branch %s", json_get_text(json_get(details, "old"), "id"));
    AUTO_FREE char *new = xformat("branch %s", json_get_text(json_get(details, "new"), "id"));
    if (details && b->json)
        console_print_json(details);
    else if (details)
        print_diff(json_get(details, "replies"), old, new);
    json_each (file, b->json ? NULL : json_get(details, "files"))
        print_diff(file, json_get_string(file, "path"), json_get_string(file, "path"));
}

int command_branch(int argc, char **argv) {
    static const struct option flags[] = {
        {"session", required_argument, NULL, 's'}, {"json", no_argument, NULL, 'j'}, {0}};
    struct branching b = {0};
    const char *name = NULL;
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (flag == '?')
            return command_usage("branch");
        name = flag == 's' ? optarg : name;
        b.json |= flag == 'j';
    }
    const char *verb = argv[optind];
    int ids = argc - optind - 1;
    b.id = ids > 0 ? argv[optind + 1] : NULL;
    b.other = ids > 1 ? argv[optind + 2] : NULL;
    void (*run)(struct task *, void *) = streq(verb, "list") && ids == 0                ? list
                                         : streq(verb, "switch") && ids == 1 && !b.json ? switch_to
                                         : streq(verb, "diff") && ids > 0 && ids <= 2   ? diff
                                                                                        : NULL;
    return name && run ? command_run_task(name, run, &b) : command_usage("branch");
}
