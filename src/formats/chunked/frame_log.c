#include "formats/chunked/frame_log.h"

#include "util/host_memory.h"

enum { MOST_META_BYTES = 256 << 20 };

const char *const gp_log_names[GP_LOG_ARRAYS] = {"meta", "places", "time_ns", "seq"};

const GpFileLayout gp_log_layouts[GP_LOG_ARRAYS] = {{GP_UINT8, 1, {0}, ""},
                                                    {GP_UINT64, 2, {0, 4}, ""},
                                                    {GP_INT64, 1, {0}, ""},
                                                    {GP_UINT64, 1, {0}, ""}};

static bool read_entries(GpFrameLog *log, GpLogArray which, size_t first, size_t count, void *data,
                         const GpCoders *coders, GError **error) {
    GpBox box = gp_box_whole(&log->arrays[which]->layout);
    bool fits = first <= box.count[0] && count <= box.count[0] - first;
    box.start[0] = first, box.count[0] = count;
    if (fits ? gp_dataset_read(log->arrays[which], &box, data, coders, error)
             : gp_fail(error, GP_ERROR_DATA, "it is too short"))
        return true;
    g_prefix_error(error, "the frames' %s: ", gp_log_names[which]);
    return false;
}

bool gp_frame_log_place(GpFrameLog *log, size_t index, const GpCoders *coders, GpLogPlace *place,
                        GError **error) {
    return read_entries(log, GP_LOG_PLACES, index, 1, place, coders, error);
}

/* A writer that is at work, or was killed, may have logged a frame that the array lacks. */
bool gp_frame_log_count(GpFrameLog *log, size_t length, const GpCoders *coders, size_t *frames,
                        GError **error) {
    for (int i = 0; i < GP_LOG_ARRAYS; i++) {
        const GpFileLayout *own = &log->arrays[i]->layout, *usual = &gp_log_layouts[i];
        if (own->dtype != usual->dtype || own->rank != usual->rank ||
            own->shape[1] != usual->shape[1])
            return gp_fail(error, GP_ERROR_DATA,
                           "the frames' %s has another type or shape than gpipe gave it",
                           gp_log_names[i]);
    }
    size_t whole = 0, end = log->arrays[GP_LOG_SEQ]->layout.shape[0];
    for (size_t last = end - 1; whole < end; last = whole + (end - whole) / 2) {
        GpLogPlace place;
        if (!gp_frame_log_place(log, last, coders, &place, error))
            return false;
        if (place.first <= length && place.count <= length - place.first)
            whole = last + 1;
        else
            end = last;
    }
    *frames = whole;
    return true;
}

static bool read_meta(GpFrameLog *log, GpLogPlace place, const GpCoders *coders, GError **error) {
    if (log->latest.meta_first == place.meta_first && log->latest.meta_bytes == place.meta_bytes)
        return true;
    if (place.meta_bytes > MOST_META_BYTES)
        return gp_fail(error, GP_ERROR_DATA,
                       "the frame's meta is larger than the limit of 256 MiB");
    g_autofree char *text = gp_host_new(char, place.meta_bytes, "the frame's meta", error);
    if (!text ||
        !read_entries(log, GP_LOG_META, place.meta_first, place.meta_bytes, text, coders, error))
        return false;
    g_autoptr(json_t) meta = json_loadb(text, place.meta_bytes, JSON_ALLOW_NUL, NULL);
    if (place.meta_bytes > 0 && !json_is_object(meta))
        return gp_fail(error, GP_ERROR_DATA, "the frame's meta is damaged");
    json_decref(log->meta);
    log->meta = g_steal_pointer(&meta);
    log->latest = place;
    return true;
}

bool gp_frame_log_read(GpFrameLog *log, size_t index, const GpCoders *coders, GpFrame *frame,
                       GError **error) {
    GpLogPlace place;
    if (!gp_frame_log_place(log, index, coders, &place, error) ||
        !read_meta(log, place, coders, error) ||
        !read_entries(log, GP_LOG_TIME, index, 1, &frame->time_ns, coders, error) ||
        !read_entries(log, GP_LOG_SEQ, index, 1, &frame->seq, coders, error))
        return false;
    frame->meta = json_incref(log->meta);
    return true;
}

void gp_frame_log_clear(GpFrameLog *log) {
    for (int i = 0; i < GP_LOG_ARRAYS; i++)
        gp_dataset_free(log->arrays[i]);
    json_decref(log->meta);
    *log = (GpFrameLog){0};
}
