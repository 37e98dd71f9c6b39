#include "io/source.h"

void gp_source_add_meta(const GpSourceDefaults *defaults, GpFrame *frame) {
    if (!defaults->meta)
        return;
    json_t *meta = json_deep_copy(defaults->meta);
    if (frame->meta)
        json_object_update_recursive(meta, frame->meta);
    json_decref(frame->meta);
    frame->meta = meta;
}
