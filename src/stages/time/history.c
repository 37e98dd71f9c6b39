#include "stages/time/history.h"

#include "stages/common/conversion.h"

#define GP_INLINE static inline
#include "codegen/runtime.h"

enum { PATTERN_BYTES = 1 << 16 };

void gp_value_meaning_update(GpValueMeaning *meaning, const GpStage *stage, bool has_frames) {
    const GpProperties *frame = stage->config.properties;
    if (has_frames && meaning->nodata != frame->nodata &&
        !(isnan(meaning->nodata) && isnan(frame->nodata)))
        gp_warn(stage->warner, "nodata_changed",
                "the frames differ in nodata, so missing pixels of the earlier ones will look "
                "valid; put `convert` with one nodata before it");
    meaning->nodata = frame->nodata;
    if (gp_lists_equal(meaning->scales, frame->band_scales) &&
        gp_lists_equal(meaning->offsets, frame->band_offsets))
        return;
    if (has_frames)
        gp_warn(stage->warner, "scale_changed",
                "the frames differ in scale or offset, so a result of their stored values has no "
                "one scale; put unscale before it");
    gp_value_meaning_clear(meaning);
    meaning->scales = gp_list_ref(frame->band_scales);
    meaning->offsets = gp_list_ref(frame->band_offsets);
}

void gp_value_meaning_clear(GpValueMeaning *meaning) {
    g_clear_pointer(&meaning->scales, g_array_unref);
    g_clear_pointer(&meaning->offsets, g_array_unref);
}

bool gp_frame_ring_fit(GpFrameRing *ring, const GpStage *stage, size_t capacity, GError **error) {
    const GpLayout *in = &stage->config.in[0];
    if (!gp_layout_equal(&ring->layout, in)) {
        if (ring->count > 0) {
            g_autofree char *given = gp_layout_describe(in),
                            *earlier = gp_layout_describe(&ring->layout);
            gp_warn(
                stage->warner, "size_changed",
                "%s cannot follow %s, so it starts afresh; keep each size to a series of its own",
                given, earlier);
        }
        ring->layout = *in;
        ring->first = ring->count = 0;
    }
    ring->capacity = capacity;
    gp_value_meaning_update(&ring->meaning, stage, ring->count > 0);
    size_t bytes = 0;
    if (!g_size_checked_mul(&bytes, capacity, gp_layout_bytes(in)) || bytes > GP_MAX_ARRAY_BYTES)
        return gp_fail(error, GP_ERROR_MEMORY, "%zu such frames are over 16 TiB; give fewer",
                       capacity);
    return gp_device_reserve(stage->resources.device, &ring->memory, bytes, error);
}

static char *frame_at(const GpFrameRing *ring, size_t age) {
    return (char *)ring->memory.data +
           (ring->first + age) % ring->capacity * gp_layout_bytes(&ring->layout);
}

bool gp_frame_ring_push(GpFrameRing *ring, const void *frame, GpStream *stream, GError **error) {
    bool ok = gp_enqueue(stream, copy, frame_at(ring, ring->count), frame,
                         gp_layout_bytes(&ring->layout), GP_ON_DEVICE, error);
    ring->count += ok;
    return ok;
}

bool gp_frame_ring_rewind(GpFrameRing *ring, GpStream *stream, GError **error) {
    if (ring->first + ring->count < ring->capacity)
        return true;
    bool ok = gp_enqueue(stream, copy, ring->memory.data, frame_at(ring, 0),
                         ring->count * gp_layout_bytes(&ring->layout), GP_ON_DEVICE, error);
    ring->first = ok ? 0 : ring->first;
    return ok;
}

bool gp_frame_ring_read(const GpFrameRing *ring, size_t count, const GpWork *work, GError **error) {
    return gp_enqueue(work->stream, copy, work->out[0], frame_at(ring, 0),
                      count * gp_layout_bytes(&ring->layout), GP_ON_DEVICE, error);
}

bool gp_frame_ring_give(const GpFrameRing *ring, size_t count, const GpWork *work, GError **error) {
    const char *oldest = frame_at(ring, 0);
    if (!work->result_in_state || (uintptr_t)oldest % GP_ALIGNMENT != 0)
        return gp_frame_ring_read(ring, count, work, error);
    *work->result_in_state = oldest;
    return true;
}

void gp_frame_ring_pop(GpFrameRing *ring, size_t count) {
    ring->count -= count;
    ring->first = ring->count ? (ring->first + count) % ring->capacity : 0;
}

void gp_frame_ring_clear(GpFrameRing *ring, GpDevice *device) {
    gp_value_meaning_clear(&ring->meaning);
    gp_device_release(device, &ring->memory);
}

/* As the input's type holds it, or NaN. */
static double fill_value(const GpFill *fill, const GpStage *stage) {
    return gp_dtype_nearest(stage->config.in[0].dtype,
                            isnan(fill->value) ? stage->config.properties->nodata : fill->value);
}

bool gp_fill_check(const GpFill *fill, const GpStage *stage, GError **error) {
    GpDtype dtype = stage->config.in[0].dtype;
    return isnan(fill->value) || !isnan(fill_value(fill, stage)) ||
           gp_fail(error, GP_ERROR_CONFIG, "%s cannot hold a fill of %g; give one that it can",
                   gp_dtype_name(dtype), fill->value);
}

/* Integers are little-endian, so a short one is the start of a long one. */
static void store_part(double value, GpDtype part, void *to) {
    float single = (float)value;
    uint64_t whole = part == GP_FLOAT16           ? (uint64_t)gp_to_half(value)
                     : gp_dtype_kind(part) == 'u' ? (uint64_t)value
                     : gp_dtype_kind(part) == 'i' ? (uint64_t)(int64_t)value
                                                  : 0;
    memcpy(to,
           part == GP_FLOAT64   ? (void *)&value
           : part == GP_FLOAT32 ? (void *)&single
                                : (void *)&whole,
           gp_dtype_size(part));
}

bool gp_fill_prepare(GpFill *fill, const GpStage *stage, GpStageResources *resources,
                     GError **error) {
    GpDtype dtype = stage->config.in[0].dtype, part = gp_dtype_part(dtype);
    double value = fill_value(fill, stage);
    g_autofree char *pattern = g_malloc0(PATTERN_BYTES);
    for (size_t at = 0; at < PATTERN_BYTES; at += gp_dtype_size(isnan(value) ? part : dtype))
        store_part(value, part, pattern + at);
    return (fill->pattern = gp_stage_upload(resources, pattern, PATTERN_BYTES, error)) != NULL;
}

/* Each copy doubles what has been filled. */
bool gp_fill_enqueue(const GpFill *fill, void *to, size_t bytes, GpStream *stream, GError **error) {
    bool ok =
        gp_enqueue(stream, copy, to, fill->pattern, MIN(bytes, PATTERN_BYTES), GP_ON_DEVICE, error);
    for (size_t done = PATTERN_BYTES; ok && done < bytes; done *= 2)
        ok = gp_enqueue(stream, copy, (char *)to + done, to, MIN(done, bytes - done), GP_ON_DEVICE,
                        error);
    return ok;
}
