/* Which of a conversation's images a model can be sent. The others go as a few words that say why not, and
 * are never read. */
#include "provider/wire.h"
#include "store/asset.h"

static bool exceeds(const cJSON *limits, const char *name, size_t value) {
    return json_get(limits, name) && (int64_t)value > json_get_int(limits, name);
}

static size_t encoded_size(struct image image) {
    return (image.size + 2) / 3 * 4;
}

static const char *objection(const struct encoder *e, const struct part *part, struct image *image) {
    const cJSON *limits = e->image_limits;
    if (!cJSON_IsObject(limits))
        return "[An image is left out here: this model does not take images.]";
    if (json_get(e->request->model->refused, part->image))
        return "[An image is left out here: the provider refused it.]";
    *image = asset_image(part->image);
    if (streq(image->type, PDF_TYPE))
        return json_get_bool(limits, "pdf")
                   ? NULL
                   : "[A PDF is left out here: this model takes none. Try pdftotext.]";
    if (!json_has_string(json_get(limits, "types"), str_of(image->type).data))
        return "[An image is left out here: this model does not take its format.]";
    if (exceeds(limits, "bytes", encoded_size(*image)) || exceeds(limits, "side", image->side))
        return "[An image is left out here: it is too large for this model.]";
    return NULL;
}

static bool fit_together(const cJSON *limits, const struct image *images, size_t count) {
    size_t bytes = 0, side = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += encoded_size(images[i]);
        side = GREATER(side, images[i].side);
    }
    return !exceeds(limits, "count", count) && !exceeds(limits, "total_bytes", bytes) &&
           !(exceeds(limits, "many", count) && exceeds(limits, "side_if_many", side));
}

void encoder_plan_images(struct encoder *e) {
    VEC(struct image) all = {0};
    size_t first = 0;
    e->image_limits = json_get(e->quirks, "images");
    vec_each (message, &e->conversation->messages)
        vec_each (part, &message->parts) {
            struct image image;
            if (!part->image || objection(e, part, &image))
                continue;
            vec_push(&all, image);
            while (all.len - first > 1 && !fit_together(e->image_limits, all.items + first, all.len - first))
                first += (all.len - first) / 2;
        }
    e->old_images = first;
    vec_release(&all);
}

const char *encoder_load_image(struct encoder *e, const struct part *part) {
    struct image image;
    const char *why = objection(e, part, &image);
    if (why)
        return why;
    if (e->old_images) {
        e->old_images--;
        return "[An older image is left out here, to make room for newer ones.]";
    }
    buf_clear(&e->image);
    return asset_get(part->image, &e->image) ? NULL : "[An image is left out here: its file is damaged.]";
}

void encoder_block(struct encoder *e, const struct part *part) {
    const struct wire *wire = e->request->model->wire;
    const char *words = part->image ? encoder_load_image(e, part) : NULL;
    if (words || !part->image)
        encoder_item(e, wire->text, words ? str_of(words) : part->text);
    else
        encoder_item(e, streq(asset_image_type(buf_str(&e->image)), PDF_TYPE) ? wire->pdf : wire->image);
}
