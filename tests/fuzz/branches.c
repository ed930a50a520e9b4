/* The store's tree of branches, which a crash can damage. */
#include "fuzz.h"

#include "base/path.h"
#include "session/branches.h"

static void check_below(struct session *session, struct node *node) {
    AUTO_BUF(text);
    AUTO_STRINGS(turns);
    struct node *root = branches_find(session, "");
    const struct node *end = node_latest_end(node);
    assert(node_common_ancestor(node, end) == node && branches_find(session, node->id.text) == node);
    node_turns(end, root, &turns);
    branches_read(session, end, root, &text, NULL);
    vec_each (child, &node->children)
        check_below(session, *child);
}

void fuzz_branches(struct str input) {
    struct session session = {.workspace.store.folder = fuzz_project};
    put(BRANCHES_FILE, input);
    check_below(&session, branches_find(&session, ""));
    branches_close(&session);
}
