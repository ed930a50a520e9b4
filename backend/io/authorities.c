#include "io/authorities.h"

#include "base/env.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "io/work.h"

#include <dirent.h>
#include <openssl/pem.h>
#include <sys/time.h>

enum {
    MAX_BUNDLE_BYTES = 8 << 20
};

static char *(*private_path)(const char *name);

/* A bundle, and the folder that is named for its content, so that a changed bundle is never outlived. */
struct split {
    struct buf bundle;
    char *folder;
};

void authorities_keep_in(char *(*place)(const char *name)) {
    private_path = place;
}

static bool has_hashed_names(const char *folder) {
    DIR *dir = folder ? opendir(folder) : NULL;
    if (!dir)
        return false;
    const struct dirent *entry;
    while ((entry = readdir(dir)) && !str_ends(str_of(entry->d_name), ".0"))
        continue;
    bool found = entry;
    closedir(dir);
    return found;
}

/* Takes the next PEM block, with any comment before it. */
static bool next_block(struct str *rest, struct str *block) {
    const char *end = str_find(*rest, str_of("-----END "));
    if (!end)
        return false;
    *block = str_between(rest->data, str_end(str_first_line(str_between(end, str_end(*rest)))));
    *rest = str_from(*rest, block->len);
    return true;
}

static bool write_block(const char *folder, struct str block) {
    BIO *text = BIO_new_mem_buf(block.data, (int)block.len);
    X509 *certificate = PEM_read_bio_X509_AUX(text, NULL, NULL, NULL);
    BIO_free(text);
    if (!certificate)
        return false;
    unsigned long hash = X509_subject_name_hash(certificate);
    X509_free(certificate);
    for (int twin = 0;; twin++) {
        AUTO_FREE char *path = xformat("%s/%08lx.%d", folder, hash, twin);
        if (!file_exists(path))
            return file_write(path, block, PRIVATE_FILE, NULL);
    }
}

/* Cleaners of caches remove single files. */
static bool is_complete(const struct split *split) {
    AUTO_STRINGS(names);
    size_t blocks = 0;
    file_list(split->folder, &names);
    for (struct str rest = buf_str(&split->bundle), block; next_block(&rest, &block);)
        blocks++;
    return blocks && blocks == names.len;
}

/* A bundle that holds anything but certificates is left whole. */
static void write_split(void *ctx) {
    const struct split *split = ctx;
    AUTO_FREE char *draft = xformat("%s-%s", split->folder, random_id(8).text);
    bool whole = true;
    for (struct str rest = buf_str(&split->bundle), block; whole && next_block(&rest, &block);)
        whole = write_block(draft, block);
    if (!is_complete(split)) /* another process may have been quicker */
        file_remove_tree(split->folder);
    if (!whole || rename(draft, split->folder) < 0)
        file_remove_tree(draft);
}

static void split_free(void *ctx) {
    struct split *split = ctx;
    buf_release(&split->bundle);
    free(split->folder);
    free(split);
}

/* The folder that holds the same as `file`, which the caller frees. NULL if it is still to be made. */
static char *split_of(const char *file) {
    static bool started;
    struct split *split = NEW(struct split, .folder = NULL);
    char *ready = NULL;
    AUTO_FREE char *splits = private_path("authorities");
    if (!strchr(splits, ':') && file_read(file, MAX_BUNDLE_BYTES, &split->bundle, NULL)) {
        split->folder = path_join(splits, hash_hex(buf_str(&split->bundle), 32).text);
        ready = is_complete(split) ? xstrdup(split->folder) : NULL;
        utimes(split->folder, NULL); /* the clean-up goes by this time */
    }
    if (split->folder && !ready && !started) {
        started = true;
        work_start(write_split, split_free, split);
    } else {
        split_free(split);
    }
    return ready;
}

void authorities_set(CURL *easy) {
    const curl_version_info_data *built = curl_version_info(CURLVERSION_NOW);
    const char *file = env_or("SSL_CERT_FILE", env_or("CURL_CA_BUNDLE", NULL));
    const char *folder = env_or("SSL_CERT_DIR", NULL);
    /* Given both a bundle and a folder, as on Debian, libcurl parses the bundle for every connection. */
    if (has_hashed_names(built->capath) && !folder)
        folder = built->capath;
    else if (!file)
        file = built->cainfo;
    bool can_split = file && private_path && text_starts(built->ssl_version, "OpenSSL/");
    AUTO_FREE char *split = can_split ? split_of(file) : NULL;
    AUTO_FREE char *folders =
        split && folder ? xformat("%s:%s", split, folder) : xstrdup(split ? split : folder);
    curl_easy_setopt(easy, CURLOPT_CAINFO, split ? NULL : file);
    curl_easy_setopt(easy, CURLOPT_CAPATH, folders);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, split ? NULL : file);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, folders);
}
