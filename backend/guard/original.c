#include "guard/original.h"

#include "base/file.h"
#include "base/path.h"
#include "config/gitconfig.h"

char *original_move_path(char *path, const char *from, const char *to) {
    if (!path || !path_within(path, from))
        return path;
    AUTO_FREE char *old = path;
    return xformat("%s%s", to, old + strlen(from));
}

char *original_objects(const struct original *original, const char *work_tree) {
    AUTO_FREE char *top = path_resolve_in(original->root, work_tree);
    AUTO_FREE char *common = path_within(top, original->root) ? git_common_folder(top) : NULL;
    if (!common)
        return NULL;
    AUTO_FREE char *objects = path_join(common, "objects"), *real = path_resolve(NULL, objects);
    return streq(real, objects) && file_is_folder(objects) ? xstrdup(objects) : NULL;
}

bool original_is_borrowed(const struct original *original, const char *relative) {
    vec_each (name, &original->borrowed)
        if (path_within(relative, *name))
            return true;
    return false;
}

void original_release(struct original *original) {
    free(original->root);
    strings_release(&original->work_trees);
    strings_release(&original->borrowed);
}
