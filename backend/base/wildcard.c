#include "base/wildcard.h"

#include "base/buf.h"
#include "base/path.h"

enum {
    MAX_PATTERN_BYTES = 4096,
    MAX_CHOICES = 256
};

/* The first of `stops` that is not escaped or within braces; otherwise the end. */
static const char *skip_to(const char *at, const char *stops) {
    for (int depth = 0; *at && (depth || !strchr(stops, *at)); at++) {
        if (*at == '\\' && at[1])
            at++;
        else
            depth += (*at == '{') - (*at == '}' && depth);
    }
    return at;
}

static void add_choice(struct strings *choices, struct str pattern) {
    bool anchored = str_skip(&pattern, "./") || str_count(pattern, '/');
    strings_take(choices, xformat("%s%.*s%s", anchored ? "" : "**/", STR_ARGS(pattern),
                                  str_ends(pattern, "/") ? "**" : ""));
}

static void expand(struct strings *choices, const char *pattern) {
    const char *open = skip_to(pattern, "{"), *close = *open ? skip_to(open + 1, "}") : open;
    if (!*close) {
        add_choice(choices, str_of(pattern));
        return;
    }
    for (const char *at = open, *end; at < close && choices->len <= MAX_CHOICES; at = end) {
        end = skip_to(at + 1, ",}");
        AUTO_FREE char *choice = xformat("%.*s%.*s%s", STR_ARGS(str_between(pattern, open)),
                                         STR_ARGS(str_between(at + 1, end)), close + 1);
        expand(choices, choice);
    }
}

bool wildcard_parse(struct wildcard *wildcard, const char *pattern, struct error *err) {
    if (!pattern || !*pattern)
        return true;
    if (strlen(pattern) > MAX_PATTERN_BYTES)
        return error_set(err, ERROR_FAILED, "The glob is longer than %d bytes.", MAX_PATTERN_BYTES);
    wildcard->negated = *pattern == '!';
    expand(&wildcard->choices, pattern + wildcard->negated);
    if (wildcard->choices.len > MAX_CHOICES)
        return error_set(err, ERROR_FAILED, "The glob has more than %d alternatives.", MAX_CHOICES);
    /* Brackets and braces may be part of a name, as in `app/[id]/page.tsx`, and a name may be a folder's. */
    AUTO_BUF(literal);
    for (const char *at = pattern + wildcard->negated; *at; at++)
        buf_addf(&literal, strchr("[{?", *at) ? "\\%c" : "%c", *at);
    if (strpbrk(pattern, "[{?") && !strchr(pattern, '\\'))
        add_choice(&wildcard->choices, buf_str(&literal));
    for (size_t i = wildcard->choices.len; i-- > 0;)
        if (!strchr(path_name(wildcard->choices.items[i]), '*'))
            strings_take(&wildcard->choices, xformat("%s/**/*", wildcard->choices.items[i]));
    return true;
}

bool wildcard_matches(const struct wildcard *wildcard, const char *const *spellings) {
    for (; *spellings; spellings++)
        vec_each (choice, &wildcard->choices)
            if ((**choice == '/') == (**spellings == '/') &&
                path_matches(str_of(*choice), str_of(*spellings)))
                return !wildcard->negated;
    return wildcard->negated || !wildcard->choices.len;
}

void wildcard_release(struct wildcard *wildcard) {
    strings_release(&wildcard->choices);
}
