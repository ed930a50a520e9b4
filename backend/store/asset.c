#include "store/asset.h"

#include "base/file.h"
#include "base/path.h"
#include "config/paths.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <uv.h>

enum {
    REF_DIGITS = 24,
    MAX_ASSET_BYTES = 32 << 20,
    MAX_IMAGE_SIDE = 8000
};

static char *folder; /* resolving it anew would cost more than reading a signature */

static void find_folder(void) {
    folder = paths_state("assets");
}

/* What is no asset's name leads nowhere. */
static struct path asset_path(const char *ref) {
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, find_folder);
    return id_is_valid(ref) ? path_format("%s/%s", folder, ref) : (struct path){""};
}

static struct token asset_put(struct str bytes, struct error *err) {
    struct token ref = hash_hex(bytes, REF_DIGITS);
    return file_write(asset_path(ref.text).text, bytes, PRIVATE_FILE, err) ? ref : (struct token){0};
}

bool asset_get(const char *ref, struct buf *bytes) {
    return file_read(asset_path(ref).text, MAX_ASSET_BYTES, bytes, NULL) &&
           streq(hash_hex(buf_str(bytes), REF_DIGITS).text, ref);
}

bool asset_exists(const char *ref) {
    return file_exists(asset_path(ref).text);
}

const char *asset_image_type(struct str bytes) {
    if (str_starts(bytes, "\x89PNG\r\n\x1A\n"))
        return "image/png";
    if (str_starts(bytes, "GIF87a") || str_starts(bytes, "GIF89a"))
        return "image/gif";
    if (str_starts(bytes, "RIFF") && str_starts(str_from(bytes, 8), "WEBPVP8"))
        return "image/webp";
    if (str_starts(bytes, "%PDF-"))
        return PDF_TYPE;
    return str_starts(bytes, "\xFF\xD8\xFF") ? "image/jpeg" : NULL;
}

static size_t little_endian(struct str bytes, size_t at, size_t len) {
    size_t number = 0;
    while (len--)
        number = number << 8 | str_big_endian(bytes, at + len, 1);
    return number;
}

/* The extended, lossless and lossy kinds each have a header of their own. */
static size_t longer_webp_side(struct str bytes) {
    const size_t low_14 = 0x3FFF, lossless = little_endian(bytes, 21, 4);
    if (str_starts(str_from(bytes, 12), "VP8X"))
        return 1 + GREATER(little_endian(bytes, 24, 3), little_endian(bytes, 27, 3));
    if (str_starts(str_from(bytes, 12), "VP8L"))
        return 1 + GREATER(lossless & low_14, lossless >> 14 & low_14);
    return GREATER(little_endian(bytes, 26, 2) & low_14, little_endian(bytes, 28, 2) & low_14);
}

static size_t longer_side(struct str bytes) {
    const char *type = asset_image_type(bytes);
    if (streq(type, "image/png"))
        return GREATER(str_big_endian(bytes, 16, 4), str_big_endian(bytes, 20, 4));
    if (streq(type, "image/gif"))
        return GREATER(little_endian(bytes, 6, 2), little_endian(bytes, 8, 2));
    if (streq(type, "image/webp"))
        return longer_webp_side(bytes);
    if (streq(type, PDF_TYPE))
        return 0;
    for (size_t at = 2; at < bytes.len; at += 2 + str_big_endian(bytes, at + 2, 2)) {
        size_t segment = str_big_endian(bytes, at, 2);
        if (segment >= 0xFFC0 && segment <= 0xFFC3) /* a frame header */
            return GREATER(str_big_endian(bytes, at + 5, 2), str_big_endian(bytes, at + 7, 2));
    }
    return 0;
}

struct image asset_image(const char *ref) {
    AUTO_CLOSE int fd = open(asset_path(ref).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat info;
    void *map = fd >= 0 && fstat(fd, &info) == 0
                    ? mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                    : MAP_FAILED;
    if (map == MAP_FAILED)
        return (struct image){0};
    struct str bytes = {map, (size_t)info.st_size};
    struct image image = {asset_image_type(bytes), bytes.len, longer_side(bytes)};
    munmap(map, bytes.len);
    return image;
}

struct token asset_put_image(struct str bytes, struct error *err) {
    bool is_pdf = streq(asset_image_type(bytes), PDF_TYPE);
    if (!asset_image_type(bytes))
        error_set(err, ERROR_FAILED, "only PNG, JPEG, GIF, WebP and PDF can be sent");
    else if (is_pdf && bytes.len > MAX_PDF_BYTES)
        error_set(err, ERROR_FAILED, "the PDF is larger than the limit of 10 MB; split it, or use pdftotext");
    else if (!is_pdf && bytes.len > MAX_IMAGE_BYTES)
        error_set(err, ERROR_FAILED, "the image is larger than the limit of 3.3 MB; scale it down");
    else if (longer_side(bytes) > MAX_IMAGE_SIDE)
        error_set(err, ERROR_FAILED, "the image is over the limit of %d pixels a side; scale it down",
                  MAX_IMAGE_SIDE);
    else
        return asset_put(bytes, err);
    return (struct token){0};
}

struct token asset_put_opaque(const cJSON *opaque, struct str thinking, struct error *err) {
    AUTO_JSON cJSON *record = json_object("opaque", json_copy(opaque), "thinking", json_str(thinking));
    AUTO_FREE char *json = json_print(record);
    return asset_put(str_of(json), err);
}

static bool same_but_for_space(struct str a, struct str b) {
    for (;; a = str_from(a, 1), b = str_from(b, 1)) {
        a = str_trim_start(a);
        b = str_trim_start(b);
        if (!a.len || !b.len || *a.data != *b.data)
            return !a.len && !b.len;
    }
}

cJSON *asset_get_opaque(const char *ref, struct str visible, struct buf *streamed) {
    AUTO_BUF(json);
    AUTO_JSON cJSON *record = asset_get(ref, &json) ? json_parse(buf_str(&json), NULL) : NULL;
    struct str thinking = str_of(json_get_string(record, "thinking"));
    if (!json_get(record, "opaque") || !same_but_for_space(thinking, visible))
        return NULL;
    if (streamed)
        buf_add(streamed, thinking);
    return cJSON_DetachItemFromObjectCaseSensitive(record, "opaque");
}
