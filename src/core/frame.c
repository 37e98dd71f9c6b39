#include "core/frame.h"

void gp_frame_clear(GpFrame *frame) {
    json_decref(frame->meta);
    g_free(frame->input);
    *frame = (GpFrame){0};
}

json_t *gp_frame_tag(const GpFrame *frame, const char *key) {
    return json_object_get(json_object_get(frame->meta, "gpipe"), key);
}

static json_t *copy_or_new(json_t *object) {
    return json_is_object(object) ? json_copy(object) : json_object();
}

void gp_frame_set_tag(GpFrame *frame, const char *key, json_t *value) {
    json_t *meta = copy_or_new(frame->meta);
    json_t *tags = copy_or_new(json_object_get(meta, "gpipe"));
    json_object_set_new(tags, key, value);
    json_object_set_new(meta, "gpipe", tags);
    json_decref(frame->meta);
    frame->meta = meta;
}
