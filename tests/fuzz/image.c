/* The headers of images. One that is kept has a type, and a size that providers take. */
#include "fuzz.h"

#include "base/path.h"
#include "config/paths.h"
#include "store/asset.h"

#include <unistd.h>

void fuzz_image(struct str input) {
    struct token ref = asset_put_image(input, NULL);
    struct image image = asset_image(ref.text);
    AUTO_FREE char *folder = paths_state("assets");
    assert(!*ref.text || (image.type && image.size == input.len && image.side <= 8000));
    unlink(path_format("%s/%s", folder, ref.text).text);
}
