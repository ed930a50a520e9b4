/* The signs of each obstacle, and the words for it, are in data/sandbox.json. */
#include "base/data.h"
#include "base/path.h"
#include "base/utf8.h"
#include "sandbox/sandbox.h"

#define WORD_BREAKS " \t\n'\"`:;,=|&<>()[]{}\xE2" /* the last begins a typographic quote */

enum {
    /* A failure can hide behind `| tail` or `; echo`, but earlier in a success its words are mere text. */
    LAST_WORDS_BYTES = 300
};

static bool shows_sign(const cJSON *entry, struct str text) {
    json_each (sign, json_get(entry, "signs"))
        if (str_find(text, str_of(sign->valuestring)))
            return true;
    return false;
}

const char *sandbox_remedy(const char *cause) {
    json_each (entry, json_get(data_json("sandbox.json"), "remedies"))
        if (!entry->next || shows_sign(entry, str_of(cause)))
            return json_get_string(entry, "remedy");
    return NULL;
}

static bool names_downloads(struct str output) {
    AUTO_STRINGS(folders);
    mounts_list_places(&folders, "downloads");
    vec_each (folder, &folders)
        if (str_find(output, str_of(*folder)))
            return true;
    return false;
}

/* What has a price is given only to a session that turns out to need it. Without layers, the user's caches
 * may hold private packages that our own lack; and a proxy for all of Java adds a line to what it prints. */
static const char *adapt(struct sandbox *s, struct str output, struct str telling, enum access access) {
    const cJSON *downloads = json_at(data_json("sandbox.json"), "adaptations", "own_downloads");
    const cJSON *java = json_at(data_json("sandbox.json"), "adaptations", "all_java");
    if (!s->all_java && access == ACCESS_SANDBOX && shows_sign(java, telling)) {
        s->all_java = true;
        return json_get_string(java, "note");
    }
    if (!s->own_downloads && s->lacks.layers && shows_sign(downloads, output) && names_downloads(output)) {
        s->own_downloads = true;
        return json_get_string(downloads, "note");
    }
    return NULL;
}

/* The first word of this line that is the path of something hidden, if the line says that something is
 * missing. */
static char *find_hidden(const struct sandbox *s, struct str line) {
    AUTO_FREE char *text = str_dup(line);
    if (!strcasestr(text, "no such file") && !strstr(text, "not found"))
        return NULL;
    for (char *rest = text, *word; (word = strsep(&rest, WORD_BREAKS));) {
        AUTO_FREE char *path = strpbrk(word, "./") ? path_resolve(s->guard->cwd, word) : NULL;
        if (path && mounts_find(&s->mounts, path)->kind == MOUNT_HIDDEN)
            return xstrdup(word);
    }
    return NULL;
}

char *sandbox_obstacle(struct sandbox *s, struct str output, enum access access, bool failed) {
    struct str telling = failed ? output : utf8_tail(output, LAST_WORDS_BYTES);
    const char *adapted = adapt(s, output, telling, access);
    if (adapted)
        return xstrdup(adapted);
    if (s->guard->mode == MODE_READ_ONLY && str_find(telling, str_of("ead-only file system")))
        return xstrdup("The sandbox keeps the project read-only in this mode, and refuses wider access.");
    json_each (obstacle, json_get(data_json("sandbox.json"), "obstacles")) {
        bool lifted = access == ACCESS_NETWORK && json_get_bool(obstacle, "lifted_by_network");
        if (!lifted && shows_sign(obstacle, json_get_bool(obstacle, "even_on_success") ? output : telling))
            return xstrdup(json_get_string(obstacle, "note"));
    }
    str_each (line, telling, '\n') {
        AUTO_FREE char *hidden = find_hidden(s, line);
        if (hidden)
            return xformat("The sandbox hides %s. If you need it, retry with access: host.", hidden);
    }
    return NULL;
}
