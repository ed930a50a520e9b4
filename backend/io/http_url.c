#include "io/http_url.h"

#include "base/env.h"

#include <arpa/inet.h>
#include <curl/curl.h>

/* So that a host has one spelling, for rules and for the user's eyes. */
#if CURL_AT_LEAST_VERSION(7, 88, 0)
#define ASCII_HOST CURLU_PUNYCODE
#else
#define ASCII_HOST 0
#endif

static char *url_part(const char *url, CURLUPart part, unsigned flags) {
    CURLU *parsed = curl_url();
    char *found = NULL;
    if (url && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parsed, part, &found, flags);
    char *copy = xstrdup(found);
    curl_free(found);
    curl_url_cleanup(parsed);
    return copy;
}

char *url_origin(const char *url) {
    AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME, 0);
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST, 0);
    AUTO_FREE char *port = url_part(url, CURLUPART_PORT, 0);
    if (!host || !(streq(scheme, "http") || streq(scheme, "https")))
        return NULL;
    return xformat("%s://%s%s%s", scheme, host, port ? ":" : "", port ? port : "");
}

char *url_host(const char *url) {
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST, 0);
    return host ? str_dup_lower(str_of(host)) : NULL;
}

char *url_login(const char *url) {
    AUTO_FREE char *whole = xformat("%s%s", strstr(url, "://") ? "" : "http://", url);
    AUTO_FREE char *user = url_part(whole, CURLUPART_USER, CURLU_URLDECODE);
    AUTO_FREE char *password = url_part(whole, CURLUPART_PASSWORD, CURLU_URLDECODE);
    return user ? xformat("%s:%s", user, password ? password : "") : NULL;
}

char *url_path(const char *url) {
    return url_part(url, CURLUPART_PATH, CURLU_URLDECODE);
}

/* libcurl would put a lone fragment or an empty reference in place of the base's last segment. */
static void add_reference(struct buf *out, const char *base, struct str reference) {
    if (base && (!reference.len || str_starts(reference, "#")))
        buf_add(out, str_upto(str_of(base), strcspn(base, "#")));
    for (size_t i = 0; i < reference.len; i++) {
        unsigned char byte = (unsigned char)reference.data[i];
        if (byte <= ' ' || byte > '~' || strchr("\"<>\\", byte))
            buf_addf(out, "%%%02X", byte);
        else
            buf_addc(out, (char)byte);
    }
}

char *url_resolve(const char *base, const char *reference) {
    AUTO_BUF(escaped);
    add_reference(&escaped, base, str_trim(str_of(reference)));
    /* To libcurl, "mailto:x" is a relative path. */
    const char *text = buf_cstr(&escaped), *colon = text + strcspn(text, ":/?#");
    if (*colon == ':' && !text_starts(colon, "://"))
        return NULL;
    CURLU *parsed = curl_url();
    char *found = NULL;
    if (base)
        curl_url_set(parsed, CURLUPART_URL, base, 0);
    if (curl_url_set(parsed, CURLUPART_URL, text, 0) == CURLUE_OK)
        curl_url_get(parsed, CURLUPART_URL, &found, ASCII_HOST);
    AUTO_FREE char *origin = url_origin(found);
    AUTO_FREE char *user = url_part(found, CURLUPART_USER, 0);
    char *url = origin && !user ? xstrdup(found) : NULL;
    curl_free(found);
    curl_url_cleanup(parsed);
    return url;
}

int url_port(const char *url) {
    AUTO_FREE char *port = url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    return port ? (int)strtol(port, NULL, 10) : 0;
}

static bool ipv4_is_public(const void *bytes) {
    static const struct {
        uint32_t network;
        int bits;
    } reserved[] = {
        {0x00000000, 8},  {0x0A000000, 8},  {0x64400000, 10}, {0x7F000000, 8},  {0xA9FE0000, 16},
        {0xAC100000, 12}, {0xC0000000, 24}, {0xC0A80000, 16}, {0xC6120000, 15}, {0xE0000000, 3},
    };
    uint32_t address;
    memcpy(&address, bytes, sizeof address);
    for (size_t i = 0; i < COUNT(reserved); i++)
        if ((ntohl(address) ^ reserved[i].network) >> (32 - reserved[i].bits) == 0)
            return false;
    return true;
}

static bool ipv6_is_public(const struct in6_addr *address) {
    static const unsigned char nat64[12] = {0, 0x64, 0xFF, 0x9B}, six_to_four[2] = {0x20, 0x02};
    const unsigned char *bytes = address->s6_addr;
    if (IN6_IS_ADDR_V4MAPPED(address) || memcmp(bytes, nat64, sizeof nat64) == 0)
        return ipv4_is_public(bytes + 12);
    if (memcmp(bytes, six_to_four, sizeof six_to_four) == 0)
        return ipv4_is_public(bytes + 2);
    return bytes[0] >> 5 == 1; /* 2000::/3 is all the global unicast there is */
}

bool address_is_public(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return ipv4_is_public(&((const struct sockaddr_in *)address)->sin_addr);
    return address->sa_family == AF_INET6 &&
           ipv6_is_public(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

bool url_is_loopback(const char *url) {
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST, 0);
    unsigned char ipv4[4];
    return host && (str_is_nocase(str_of(host), "localhost") || streq(host, "[::1]") ||
                    (inet_pton(AF_INET, host, ipv4) == 1 && ipv4[0] == 127));
}

bool url_is_private(const char *url) {
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST, 0);
    struct in6_addr address;
    if (host && host[0] == '[') {
        host[strcspn(host, "]")] = '\0';
        return inet_pton(AF_INET6, host + 1, &address) != 1 || !ipv6_is_public(&address);
    }
    return url_is_loopback(url) ||
           (host && inet_pton(AF_INET, host, &address) == 1 && !ipv4_is_public(&address));
}

static bool is_exempt(const char *url) {
    AUTO_FREE char *host = url_host(url);
    AUTO_FREE char *dotted = xformat(".%s", host ? host : "");
    AUTO_FREE char *list = str_dup_lower(str_of(env_or("no_proxy", env_or("NO_PROXY", ""))));
    char *rest = NULL;
    for (const char *name = strtok_r(list, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        AUTO_FREE char *suffix = xformat(".%s", name + strspn(name, "*."));
        if (streq(name, "*") || str_ends(str_of(dotted), suffix))
            return true;
    }
    return false;
}

const char *url_proxy(const char *url, bool secure) {
    const char *any = env_or("all_proxy", env_or("ALL_PROXY", ""));
    if (url_is_private(url) || is_exempt(url))
        return "";
    return secure ? env_or("https_proxy", env_or("HTTPS_PROXY", any))
                  : env_or("http_proxy", env_or("HTTP_PROXY", any));
}

void url_add_escaped(struct buf *out, const char *text) {
    char *escaped = curl_easy_escape(NULL, text, 0);
    buf_add(out, str_of(escaped));
    curl_free(escaped);
}

void url_add_unescaped(struct buf *out, struct str text) {
    int len = 0; /* libcurl takes a length of 0 to mean a C string */
    char *bytes = curl_easy_unescape(NULL, text.len ? text.data : "", (int)text.len, &len);
    buf_add(out, (struct str){bytes, (size_t)len});
    curl_free(bytes);
}

void form_add(struct buf *form, const char *name, const char *value) {
    if (!value)
        return;
    buf_addf(form, "%s%s=", form->len ? "&" : "", name);
    url_add_escaped(form, value);
}

char *form_get(struct str form, const char *name) {
    for (struct str field; str_next(&form, '&', &field);) {
        if (!str_skip(&field, name) || !str_skip(&field, "="))
            continue;
        AUTO_BUF(spaced);
        AUTO_BUF(value);
        buf_add_replacing(&spaced, field, "+", str_of(" "));
        url_add_unescaped(&value, buf_str(&spaced));
        return buf_detach(&value);
    }
    return NULL;
}
