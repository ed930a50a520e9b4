/* The files that a checkpoint reads, and that a command or a crash can damage. The input is tried as each. */
#include "fuzz.h"

#include "base/file.h"
#include "base/path.h"
#include "changes/checkpoint.h"
#include "changes/formatting.h"
#include "changes/pack.h"
#include "project/git_index.h"
#include "project/git_status.h"
#include "project/ignore.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

static void check_index(struct str input) {
    AUTO(strings_release) struct strings paths = {0};
    put(".git/index", input);
    git_index_read(fuzz_project, &paths);
    assert(!paths.len || paths.len == str_big_endian(input, 8, 4));
    vec_each (path, &paths)
        assert(strlen(*path) <= PATH_MAX);
}

/* HEAD's commit is the first object of a pack, which the input is, and then the input is that pack's index.
 */
static void check_status(struct str input) {
    char index[8 + 256 * 4 + 20 + 8] = {0};
    for (size_t count_at = 8 + 3; count_at < 8 + 256 * 4; count_at += 4)
        index[count_at] = 1;
    index[sizeof index - 1] = 12;
    put(".git/HEAD", str_of("0000000000000000000000000000000000000000"));
    put(".git/objects/pack/a.pack", input);
    for (int round = 0; round < 2; round++) {
        AUTO(git_status_release) struct git_status status = {0};
        put(".git/objects/pack/a.idx", round ? input : (struct str){index, sizeof index});
        git_status_read(&status, fuzz_project);
        assert(status.branch);
    }
    put(".git/HEAD", str_of("ref: refs/heads/.invalid")); /* and then it is a table of refs */
    put(".git/reftable/tables.list", str_of("a"));
    put(".git/reftable/a", input);
    free(git_branch(fuzz_project));
}

/* Whatever the rules above them, the last two decide. */
static void check_ignore_file(struct str input) {
    AUTO_BUF(rules);
    AUTO(ignore_release) struct ignore ignore;
    AUTO_CLOSE int folder = open(fuzz_project, O_RDONLY);
    buf_add(&rules, input);
    buf_adds(&rules, "\n!kept.c\n/src/built/\n");
    put(".gitignore", buf_str(&rules));
    ignore_init(&ignore, fuzz_project);
    size_t mark = ignore_enter(&ignore, folder, 0);
    AUTO_FREE char *path = str_dup(str_last_line(input));
    assert(ignore_judge(&ignore, path, false, IGNORE_NOTHING) <= IGNORE_ALL);
    assert(ignore_judge(&ignore, "src/kept.c", false, IGNORE_NOTHING) == IGNORE_NOTHING);
    assert(ignore_judge(&ignore, "src/built", true, IGNORE_NOTHING) == IGNORE_ALL || ignore.tracked.len);
    ignore_leave(&ignore, mark);
    assert(ignore_judge(&ignore, path, false, IGNORE_NOTHING) == IGNORE_NOTHING);
}

struct packed {
    struct pack pack;
    struct str bytes;
    size_t count;
};

static void on_found(void *ctx, const char *path, const struct sighting *sighting) {
    struct packed *packed = ctx;
    struct version version = {0};
    assert(pack_read(&packed->pack, sighting, &version) && version.bytes.len == sighting->stamp.size);
    assert(str_equal(buf_str(&version.bytes),
                     str_upto(str_from(packed->bytes, sighting->offset), sighting->stamp.size)));
    buf_release(&version.bytes);
    packed->count++;
}

static void check_pack(struct str input) {
    static char *path;
    struct packed packed = {.bytes = input};
    if (!path) {
        assert(pack_open(&packed.pack, fuzz_project, on_found, &packed));
        path = xstrdup(packed.pack.path);
        pack_close(&packed.pack);
    }
    put(path, input);
    bool whole = pack_open(&packed.pack, fuzz_project, on_found, &packed);
    assert(!whole || packed.count || !input.len);
    pack_close(&packed.pack);
}

static void check_merges(struct str input) {
    struct str a = str_upto(input, input.len / 3), b = str_from(input, input.len / 3);
    AUTO_BUF(text);
    AUTO_BUF(index);
    formatting_merge(&text, input, a, b);
    assert(formatting_origin(a, b, 1).rows <= str_count_lines(a));
    assert(str_count(input, '\0') || formatting_is_all(input, input));
    if (git_index_merge(&index, str_of(""), input, input))
        assert(git_index_equal(buf_str(&index), buf_str(&index)));
}

static void check_record(struct str input) {
    AUTO(change_records_release) change_records records = {0};
    struct change_record record;
    if (change_record_parse(&record, input))
        vec_push(&records, record);
    assert(!records.len || *records.items->path == '/');
}

void fuzz_checkpoint(struct str input) {
    check_merges(input);
    check_record(input);
    check_index(input);
    check_status(input);
    check_ignore_file(input);
    check_pack(input);
}
