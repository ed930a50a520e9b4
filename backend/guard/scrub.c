#include "guard/scrub.h"

#include "base/data.h"
#include "base/utf8.h"
#include "guard/secrets.h"

#include <ctype.h>
#include <strings.h>

#define URL_SIGNS "-._~%!$&*+=:@^" /* before its path; the others often end a URL in prose or code */

enum {
    MIN_PASSWORD_BYTES = 6,
    MIN_VALUE_BYTES = 12,
    MIN_BARE_TOKEN_BYTES = 36, /* in place of a URL's user */
    MIN_KEY_LINE_BYTES = 40,
    TELLING_BYTES = 24, /* of the start of a value that we know */
    MAX_KEY_HEADER_LINES = 8,
    MAX_VALUE_BYTES = SCRUB_REACH_BYTES,
    CONTEXT_BYTES = 4 << 10,
    SIGN_HASH_BITS = 12
};

struct finder {
    struct str text;
    bool strict;           /* it is a file of settings, where a credential's name is enough */
    bool from_credentials; /* it shows a file in which a likely name is enough */
    VEC(struct str) found, likely;
};

/* What a secret starts with, or follows; three bytes at least. */
struct sign {
    struct str text;
    bool any_case;
    void (*examine)(struct finder *f, struct sign *sign, const char *at);
    size_t length;      /* of a value that we know; for a token, the least that follows its prefix */
    const char *resume; /* it is passed over before this */
    uint32_t next;      /* 1 + the index of another with the same hash */
};

typedef VEC(struct sign) sign_list;

static const cJSON *listed(const char *name) {
    return json_get(data_json("secret-shapes.json"), name);
}

/* The letters, digits and `others` from `at` on. */
static struct str run_at(const char *at, const char *others) {
    size_t len = 0;
    while (len < MAX_VALUE_BYTES && at[len] && (isalnum((unsigned char)at[len]) || strchr(others, at[len])))
        len++;
    return (struct str){at, len};
}

static bool holds_any(struct str value, const char *list) {
    AUTO_FREE char *lower = str_dup_lower(value);
    json_each (word, listed(list))
        if (strstr(lower, word->valuestring))
            return true;
    return false;
}

/* How often it goes from a digit to a letter, or from a small letter to a capital that begins no word. Names
 * in code hardly ever do. */
static size_t count_jumps(struct str value) {
    const unsigned char *c = (const unsigned char *)value.data;
    size_t jumps = 0;
    for (size_t i = 1; i < value.len; i++)
        jumps += (isdigit(c[i - 1]) && isalpha(c[i])) ||
                 (islower(c[i - 1]) && isupper(c[i]) &&
                  !(i + 2 < value.len && islower(c[i + 1]) && islower(c[i + 2])));
    return jumps;
}

static bool has_digit(struct str value) {
    for (size_t i = 0; i < value.len; i++)
        if (isdigit((unsigned char)value.data[i]))
            return true;
    return false;
}

static bool is_code(struct str value) {
    const char *next = str_end(value);
    return (*next && strchr("([{<", *next) && next[1] != '/') || strchr("$%*.", *value.data);
}

/* In a place where only a password stands: not a variable, nor a word such as `password` or `YOUR_TOKEN`. */
static bool is_password(struct str value) {
    return value.len >= MIN_PASSWORD_BYTES && !is_code(value) &&
           (has_digit(value) || !(holds_any(value, "plain_words") || holds_any(value, "made_up")));
}

/* Whether a word can start after this: it may end in `\n` or a diff's sign, but not in `name-`. */
static bool starts_word(struct str before) {
    before.len -= before.len && strchr("+_-", str_end(before)[-1]);
    return !before.len || !isalnum((unsigned char)str_end(before)[-1]) ||
           (before.len > 1 && str_end(before)[-2] == '\\');
}

static void examine_token(struct finder *f, struct sign *sign, const char *at) {
    if (!starts_word(str_between(f->text.data, at)))
        return;
    struct str body = run_at(at + sign->text.len, strchr(sign->text.data, '/') ? "/" : "_-");
    bool in_base64 = *str_end(body) && strchr("+/", *str_end(body)) && isalpha((unsigned char)body.data[-1]);
    bool is_name = !count_jumps(body) && str_count(body, '_') + str_count(body, '-') > 1;
    if (body.len >= sign->length && !in_base64 && !is_name && !holds_any(body, "blanked_out"))
        vec_push(&f->found, str_between(at, str_end(body)));
}

static void examine_url(struct finder *f, struct sign *sign, const char *at) {
    struct str authority = run_at(at + sign->text.len, f->strict ? URL_SIGNS "(),;#?|" : URL_SIGNS);
    struct str host = str_from_last(authority, '@'), user = {0};
    struct str password = str_upto(authority, authority.len - host.len);
    if (!host.len || !str_next(&password, ':', &user))
        return;
    if (f->strict)
        vec_push(&f->found, str_between(user.data, host.data + 1));
    else if (user.len >= MIN_BARE_TOKEN_BYTES && count_jumps(user) > 2)
        vec_push(&f->found, user);
    else if (is_password(password) && !str_equal(user, password))
        vec_push(&f->found, password);
}

/* What follows a name that ends at `at`, as in `name = "value"`, `\"name\":\"value\"` or `<name>value`. */
static struct str value_after(const struct finder *f, const char *at, bool spaced) {
    at += strspn(at, "\\\"'");
    at += strspn(at, " \t");
    size_t separator = strncmp(at, "value=", 6) == 0 ? 6 : strspn(at, "=:>");
    if (!separator && !(spaced && at[-1] == ' '))
        return (struct str){at, 0};
    bool in_tag = separator && at[separator - 1] == '>' && *at != '=';
    at += separator + strspn(at + separator, " \t");
    size_t quotes = strspn(at, "\\\"'");
    if (!f->strict)
        return run_at(at + quotes, "+/=_-.~!@#$%^*");
    const char *end = in_tag ? strstr(at, "</") : NULL;
    if (end)
        return str_between(at, end);
    const char stops[] = {'\r', '\n', (char)(quotes ? at[quotes - 1] : 0), '\0'};
    return (struct str){at + quotes, quotes == 2 && *at == at[1] ? 0 : strcspn(at + quotes, stops)};
}

static bool is_harmless(struct str up_to_name) {
    json_each (name, listed("harmless_names"))
        if (str_is_nocase(utf8_tail(up_to_name, strlen(name->valuestring)), name->valuestring))
            return true;
    return false;
}

static bool looks_generated(struct str value) {
    size_t least_jumps = strchr("/@", *value.data) ? 6 : 3; /* or it is a path, or a package */
    return value.len >= MIN_VALUE_BYTES && !is_code(value) && has_digit(value) &&
           count_jumps(value) >= least_jumps && !holds_any(value, "made_up");
}

/* Empty if the name at `at` has none that could be a secret. */
static struct str named_value(const struct finder *f, struct sign *sign, const char *at) {
    bool spaced = str_ends(sign->text, "basic") || str_is_one_of(sign->text, "bearer password");
    const char *end = at + sign->text.len;
    struct str value = value_after(f, end, spaced);
    if (value.len > MAX_VALUE_BYTES / 8) /* to stay linear */
        sign->resume = str_end(value);
    return !value.len || f->strict || !is_harmless(str_between(f->text.data, end)) ? value : (struct str){0};
}

static void examine_credential(struct finder *f, struct sign *sign, const char *at) {
    struct str value = named_value(f, sign, at);
    if (value.len && (f->strict || is_password(value)))
        vec_push(&f->found, value);
}

static void examine_likely(struct finder *f, struct sign *sign, const char *at) {
    struct str value = named_value(f, sign, at);
    if (value.len && (f->strict || looks_generated(value)))
        vec_push(&f->found, value);
    else if (is_password(value))
        vec_push(&f->likely, value);
}

static void note_credentials(struct finder *f, struct sign *sign, const char *at) {
    f->from_credentials = true;
}

/* Bundler files a credential under the name of its host, which can be any. So only its mirrors are kept. */
static void find_bundler_settings(struct finder *f) {
    bool drops = false; /* a value may go on in indented lines */
    str_each (line, f->text, '\n') {
        struct str setting = str_strip(line, UTF8_BOM "\"'", "\r");
        if (!str_indent(line).len)
            drops = str_starts(setting, "BUNDLE_") && !str_starts(setting, "BUNDLE_MIRROR__") &&
                    (str_find(setting, str_of(": ")) || str_ends(setting, ":"));
        if (drops)
            vec_push(&f->found, line);
    }
}

/* Of a key's line, which may have a diff's sign or a file's name before it, or `\n` for its end. */
static struct str longest_base64(struct str line) {
    struct str longest = {line.data, 0};
    for (const char *at = line.data; at < str_end(line); at++) {
        struct str run = run_at(at, "+/=");
        longest = run.len > longest.len ? run : longest;
        at += run.len;
    }
    return longest;
}

static struct str take_key_line(const char **at, const char *limit, char separator) {
    const char *start = *at + (**at == 'n' || **at == 'r' ? (*at)[-1] == '\\' : 0);
    size_t len = 0;
    while (start + len < limit && start[len] != separator && start[len] != '\\' && start[len] != '\n')
        len++;
    *at = start + len + (start + len < limit);
    return longest_base64((struct str){start, len});
}

/* A block may be cut short, so it goes by the lines: long ones, and a short one if it ends the block. */
static void examine_private_key(struct finder *f, struct sign *sign, const char *title) {
    const char *at = title + sign->text.len;
    at += strncmp(at, " BLOCK", 6) == 0 ? 6 : 0;
    struct str before = utf8_tail(str_between(f->text.data, title), 20);
    if (strncmp(at, "-----", 5) != 0 || !str_find(before, str_of("BEGIN ")))
        return;
    const char *next = str_find(str_between(at, str_end(f->text)), str_of("BEGIN "));
    const char *limit = next ? next : str_end(f->text);
    char separator = at[5] == ' ' ? ' ' : '\n'; /* a shell may have joined its lines */
    bool in_key = false;
    for (size_t others = 0; at < limit && others <= MAX_KEY_HEADER_LINES;) {
        const char *start = at;
        struct str line = take_key_line(&at, limit, separator);
        bool ends = str_find(str_between(start, at), str_of("-----END"));
        struct str rest = str_between(at, str_end(f->text));
        bool is_last = in_key && !ends && line.len > 3 &&
                       (rest.len ? str_find(str_upto(rest, 200), str_of("-----END")) != NULL
                                 : str_equal(line, str_trim(str_between(start, at))));
        bool is_key = line.len >= MIN_KEY_LINE_BYTES || is_last;
        if (is_key)
            vec_push(&f->found, line);
        if (ends || (in_key && line.len && !is_key))
            break;
        in_key |= is_key;
        others = is_key ? 0 : others + 1;
    }
}

/* A server may quote only the start of a key. Another value that starts alike goes on with a letter. */
static void examine_known(struct finder *f, struct sign *sign, const char *at) {
    struct str value = {sign->text.data, sign->length};
    size_t len = str_common_start(str_between(at, str_end(f->text)), value);
    if (len == value.len || (!isalnum((unsigned char)at[len]) && !str_find(value, str_of("://"))))
        vec_push(&f->found, (struct str){at, len});
}

static void add_known(sign_list *signs, const struct strings *values) {
    vec_each (each, values) {
        struct str value = str_of(*each);
        if (value.len >= MIN_SECRET_BYTES)
            vec_push(signs, (struct sign){str_upto(value, TELLING_BYTES), false, examine_known,
                                          .length = value.len});
    }
}

static void add_names(sign_list *signs, const char *list,
                      void (*examine)(struct finder *, struct sign *, const char *)) {
    json_each (name, listed(list))
        vec_push(signs, (struct sign){str_of(name->valuestring), true, .examine = examine});
}

/* Of the three bytes at `at`, whatever their case. A fourth must be there. */
static size_t sign_hash(const char *at) {
    uint32_t bytes, mask;
    memcpy(&bytes, at, sizeof bytes);
    memcpy(&mask, "\x5F\x5F\x5F", sizeof mask);
    return (bytes & mask) * 2654435761U >> (32 - SIGN_HASH_BITS);
}

/* One pass for all, as there are a hundred signs, and a command's output can be 64 MB. */
static void search(struct finder *f, sign_list *signs) {
    uint32_t first[1 << SIGN_HASH_BITS] = {0};
    for (size_t i = 0; i < signs->len; i++) {
        uint32_t *slot = &first[sign_hash(signs->items[i].text.data)];
        signs->items[i].next = *slot;
        *slot = (uint32_t)i + 1;
    }
    for (const char *at = f->text.data, *end = str_end(f->text); end - at >= 3; at++) {
        for (size_t number = first[sign_hash(at)]; number; number = signs->items[number - 1].next) {
            struct sign *sign = &signs->items[number - 1];
            if ((sign->any_case ? strncasecmp : strncmp)(at, sign->text.data, sign->text.len) == 0 &&
                (!sign->resume || at >= sign->resume))
                sign->examine(f, sign, at);
        }
    }
}

static int by_start(const void *a, const void *b) {
    const char *left = ((const struct str *)a)->data, *right = ((const struct str *)b)->data;
    return (left > right) - (left < right);
}

/* Leaves `found` in order, with those that overlap joined. `text` must end in a NUL. */
static void find_all(struct finder *f, const struct guard *guard) {
    sign_list signs = {0};
    if (guard)
        add_known(&signs, guard->secret_values);
    add_known(&signs, secrets_remembered());
    json_each (prefix, listed("prefixes"))
        vec_push(&signs, (struct sign){str_of(prefix->string), false, examine_token,
                                       .length = (size_t)prefix->valueint});
    vec_push(&signs, (struct sign){str_of("://"), .examine = examine_url});
    vec_push(&signs, (struct sign){str_of("PRIVATE KEY"), .examine = examine_private_key});
    add_names(&signs, "credential_names", examine_credential);
    add_names(&signs, "likely_names", examine_likely);
    add_names(&signs, "credential_files", note_credentials);
    if (f->strict) {
        add_names(&signs, "names_in_settings", examine_credential);
        find_bundler_settings(f);
    }
    search(f, &signs);
    for (size_t i = 0; f->from_credentials && i < f->likely.len; i++)
        vec_push(&f->found, f->likely.items[i]);
    vec_release(&f->likely);
    vec_release(&signs);
    vec_sort(&f->found, by_start);
    size_t kept = 0;
    vec_each (span, &f->found) {
        struct str *last = kept ? &f->found.items[kept - 1] : NULL;
        if (last && span->data < str_end(*last))
            *last = str_between(last->data, GREATER(str_end(*last), str_end(*span)));
        else
            f->found.items[kept++] = *span;
    }
    f->found.len = kept;
}

static void add_marked(struct buf *out, const struct finder *f, struct str part) {
    const char *from = part.data;
    vec_each (span, &f->found) {
        if (str_end(*span) <= from || span->data >= str_end(part))
            continue;
        buf_add(out, str_between(from, GREATER(from, span->data)));
        /* In TOML or Groovy a name with no value is an error. */
        bool is_bare = span->data > f->text.data && strchr("=: \t", span->data[-1]);
        buf_adds(out, !f->strict ? PLACEHOLDER : is_bare ? "\"\"" : "");
        from = LESSER(str_end(*span), str_end(part));
    }
    buf_add(out, str_between(from, str_end(part)));
}

static void replace_all(const struct guard *guard, struct buf *text, bool strict) {
    struct finder f = {.text = buf_str(text), .strict = strict};
    struct buf clean = {0};
    find_all(&f, guard);
    if (f.found.len) {
        add_marked(&clean, &f, f.text);
        buf_move(text, &clean);
    }
    vec_release(&f.found);
}

void scrub(const struct guard *guard, struct buf *text) {
    replace_all(guard, text, false);
}

void scrub_add_part(struct buf *out, const struct guard *guard, struct str whole, struct str part) {
    size_t offset = part.len ? (size_t)(part.data - whole.data) : 0,
           before = LESSER(offset, SCRUB_REACH_BYTES);
    AUTO_BUF(around);
    buf_add(&around, str_upto(str_from(whole, offset - before), before + part.len + SCRUB_REACH_BYTES));
    struct finder f = {.text = buf_str(&around)};
    find_all(&f, guard);
    add_marked(out, &f, (struct str){f.text.data + before, part.len});
    vec_release(&f.found);
}

void scrub_add_excerpt(struct buf *out, const struct guard *guard, struct str text, size_t max) {
    AUTO_BUF(clean);
    text = str_trim(text);
    struct str head = utf8_head(text, max);
    scrub_add_part(&clean, guard, text, head);
    buf_adds(&clean, head.len < text.len ? "…" : "");
    utf8_add_excerpt(out, buf_str(&clean), SIZE_MAX);
}

void scrub_json(const struct guard *guard, cJSON *node) {
    json_each (child, node)
        scrub_json(guard, child);
    if (!cJSON_IsString(node) || strlen(node->valuestring) < MIN_PASSWORD_BYTES)
        return;
    AUTO_BUF(text);
    buf_adds(&text, node->valuestring);
    scrub(guard, &text);
    cJSON_SetValuestring(node, buf_cstr(&text));
}

void scrub_settings(struct buf *text) {
    if (str_count(buf_str(text), '\0')) /* UTF-16, in which we would find nothing */
        buf_clear(text);
    replace_all(NULL, text, true);
}

static void hide_private(cJSON *node, bool is_within) {
    json_each (child, node) {
        bool is_private = is_within || json_has_string(listed("private_settings"), child->string);
        const char *text = cJSON_GetStringValue(child);
        if (text && is_private && child->string && !strstr(text, "${"))
            cJSON_SetValuestring(child, PLACEHOLDER);
        else if (text && strstr(text, "://") && strpbrk(text, "?@"))
            cJSON_SetValuestring(child, "… (a URL with a query or a user)");
        hide_private(child, is_private);
    }
}

void scrub_for_report(cJSON *settings) {
    hide_private(settings, false);
}

/* Putting secrets back. */

/* A placeholder in a source as the model saw it. One that really stands there is its own value. */
struct sighting {
    struct str value;
    size_t offset;
};

struct sightings {
    struct buf seen; /* all the sources, scrubbed */
    VEC(struct sighting) all;
    size_t literal;
};

static void add_plain(struct sightings *sightings, struct str text) {
    for (const char *at = text.data; (at = str_find(str_between(at, str_end(text)), str_of(PLACEHOLDER)));
         at++) {
        vec_push(&sightings->all,
                 (struct sighting){str_of(PLACEHOLDER), sightings->seen.len + (size_t)(at - text.data)});
        sightings->literal++;
    }
    buf_add(&sightings->seen, text);
}

static void add_source(struct sightings *sightings, const struct guard *guard, const char *source) {
    struct finder f = {.text = str_of(source)};
    find_all(&f, guard);
    vec_each (span, &f.found) {
        add_plain(sightings, str_between(source, span->data));
        vec_push(&sightings->all, (struct sighting){*span, sightings->seen.len});
        buf_adds(&sightings->seen, PLACEHOLDER);
        source = str_end(*span);
    }
    add_plain(sightings, str_of(source));
    buf_addc(&sightings->seen, '\n');
    vec_release(&f.found);
}

/* The value with the most text in common around it, provided that this includes the word before it. */
static const struct str *find_value(const struct sightings *sightings, struct str before, struct str after) {
    struct str line = str_trim_start(str_last_line(before)), seen = buf_str(&sightings->seen);
    size_t word = line.len, best = 0;
    while (word && !isalnum((unsigned char)line.data[word - 1]))
        word--;
    while (word && isalnum((unsigned char)line.data[word - 1]))
        word--;
    before = str_from(before, before.len - LESSER(before.len, (size_t)CONTEXT_BYTES));
    const struct str *chosen = NULL;
    bool tied = false;
    vec_each (sighting, &sightings->all) {
        size_t left = str_common_end(before, str_upto(seen, sighting->offset));
        size_t score =
            left + str_common_start(str_upto(after, CONTEXT_BYTES), str_from(seen, sighting->offset));
        score += !before.len && (!sighting->offset || seen.data[sighting->offset - 1] == '\n');
        if (left < line.len - word || score < best)
            continue;
        tied = chosen && score == best && (tied || !str_equal(*chosen, sighting->value));
        chosen = &sighting->value;
        best = score;
    }
    return tied ? NULL : chosen;
}

size_t scrub_undo(const struct guard *guard, const struct strings *sources, struct buf *text) {
    struct sightings sightings = {0};
    vec_each (source, sources)
        add_source(&sightings, guard, *source);
    bool all_literal = sightings.literal && sightings.literal == sightings.all.len;
    struct str whole = buf_str(text);
    AUTO_BUF(restored);
    const char *from = whole.data;
    size_t lost = 0;
    for (const char *at;
         !all_literal && !lost && (at = str_find(str_between(from, str_end(whole)), str_of(PLACEHOLDER)));) {
        struct str before = str_between(whole.data, at);
        const struct str *value = find_value(&sightings, before, str_between(at, str_end(whole)));
        buf_add(&restored, str_between(from, at));
        buf_add(&restored, value ? *value : str_of(""));
        lost = value ? 0 : str_count(before, '\n') + 1;
        from = at + strlen(PLACEHOLDER);
    }
    buf_add(&restored, str_between(from, str_end(whole)));
    if (!lost)
        buf_move(text, &restored);
    buf_release(&sightings.seen);
    vec_release(&sightings.all);
    return lost;
}
