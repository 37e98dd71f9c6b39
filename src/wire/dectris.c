#include "wire/dectris.h"

#include "kernels/lz4_blocks.h"
#include "wire/cbor_json.h"

#include <math.h>

/* CBOR tags: those of RFC 8746, and DECTRIS's for compression. */
enum { SHAPED_TAG = 40, FIRST_TYPED_TAG = 64, LAST_TYPED_TAG = 86, COMPRESSED_TAG = 56500 };

enum { MOST_THREADS = 8, LARGEST_ELEMENT = 16, LEAST_PACKED_BYTES = 1 << 20 };

/* One threshold's image. */
typedef struct {
    GpLayout layout;
    bool is_big_endian;
    const json_t *content;
} Channel;

void gp_dectris_clear(GpDectris *stream) {
    json_decref(stream->start);
    gp_thread_pool_free(stream->pool);
    *stream = (GpDectris){0};
}

/* The tag's low bits are: float, signed, little-endian, and two for the size. */
static bool read_type(const json_t *typed, Channel *channel) {
    json_int_t tag = json_integer_value(json_object_get(typed, "tag"));
    bool is_float = tag & 16;
    if (tag < FIRST_TYPED_TAG || tag > LAST_TYPED_TAG)
        return false;
    char kind = "uiff"[tag >> 3 & 3];
    channel->layout.dtype = gp_dtype_find(kind, (size_t)1 << (is_float + (tag & 3)), false);
    channel->is_big_endian = !(tag & 4);
    channel->content = json_object_get(typed, "value");
    return channel->layout.dtype != GP_NO_DTYPE;
}

static bool read_channel(const json_t *item, Channel *channel, GError **error) {
    json_int_t rows = 0, columns = 0;
    json_t *shaped = (json_t *)gp_cbor_untag(item, SHAPED_TAG), *typed = NULL;
    *channel = (Channel){0};
    if (!shaped || json_unpack(shaped, "[[II!]o!]", &rows, &columns, &typed) != 0 || rows < 1 ||
        columns < 1 || !read_type(typed, channel))
        return gp_fail(error, GP_ERROR_DATA, "a channel is not a typed array of two dimensions");
    channel->layout = (GpLayout){channel->layout.dtype, 2, {(size_t)rows, (size_t)columns}, "yx"};
    return gp_layout_complete(&channel->layout, error);
}

static bool find_stream(const Channel *channel, GpPart message, GpBlockStream *found,
                        GError **error) {
    const json_t *compressed = gp_cbor_untag(channel->content, COMPRESSED_TAG);
    const char *method = json_string_value(json_array_get(compressed, 0));
    json_int_t element = json_integer_value(json_array_get(compressed, 1));
    bool is_shuffled = g_strcmp0(method, "bslz4") == 0;
    GpPart blocks;
    if (method && !is_shuffled && strcmp(method, "lz4") != 0)
        return gp_fail(error, GP_ERROR_DATA, "'%.20s' is no known compression; use bslz4 or lz4",
                       method);
    if (!method || !gp_cbor_bytes(json_array_get(compressed, 2), message, &blocks) ||
        (is_shuffled && (element < 1 || element > LARGEST_ELEMENT)))
        return gp_fail(error, GP_ERROR_DATA, "a channel holds neither bytes nor compressed bytes");
    *found = (GpBlockStream){.data = blocks.data,
                             .bytes = blocks.size,
                             .element_bytes = is_shuffled ? (size_t)element : 0};
    return true;
}

static bool expand(GpDectris *stream, const Channel *channel, GpPart message, void *out,
                   GError **error) {
    GpBlockStream blocks;
    if (!stream->pool)
        stream->pool = gp_thread_pool_new(MIN(gp_thread_count(), MOST_THREADS));
    return find_stream(channel, message, &blocks, error) &&
           gp_lz4_blocks_expand(blocks, out, gp_layout_bytes(&channel->layout), stream->pool,
                                error);
}

/* Gives the frame its channels as they are compressed. After false they must be expanded, which
 * also reports what is wrong with them. */
static bool pack(json_t *data, GpPart message, const GpLayout *one, GpFrame *frame) {
    size_t bytes = gp_layout_bytes(one), all = gp_layout_bytes(&frame->layout),
           room = MIN(all, message.size + all / 32);
    g_auto(GpFrame) packed = {.layout = {GP_UINT8, 1, {room}, "x"}};
    if (all < LEAST_PACKED_BYTES || !gp_frame_allocate(&packed, NULL, NULL))
        return false;
    g_auto(GpPacker) packer = {.data = packed.buffer.data, .room = room};
    for (void *item = json_object_iter(data); item; item = json_object_iter_next(data, item)) {
        Channel channel;
        GpBlockStream blocks;
        void *copy = NULL;
        if (!read_channel(json_object_iter_value(item), &channel, NULL) || channel.is_big_endian ||
            !gp_layout_equal(&channel.layout, one) ||
            !find_stream(&channel, message, &blocks, NULL) || !blocks.element_bytes ||
            !(copy = gp_packer_reserve(&packer, blocks.bytes)))
            return false;
        blocks.data = memcpy(copy, blocks.data, blocks.bytes);
        if (!gp_packer_add(&packer, blocks, bytes, bytes))
            return false;
    }
    frame->is_packed = gp_packer_finish(&packer, all);
    if (frame->is_packed)
        frame->buffer = gp_buffer_ref(&packed.buffer);
    return frame->is_packed;
}

static bool read_pixels(GpDectris *stream, const Channel *channel, GpPart message, void *out,
                        GError **error) {
    size_t bytes = gp_layout_bytes(&channel->layout);
    GpPart plain;
    if (gp_cbor_bytes(channel->content, message, &plain)) {
        if (plain.size != bytes)
            return gp_fail(error, GP_ERROR_DATA, "a channel has %zu bytes and its shape takes %zu",
                           plain.size, bytes);
        memcpy(out, plain.data, bytes);
    } else if (!expand(stream, channel, message, out, error)) {
        return false;
    }
    if (channel->is_big_endian)
        gp_dtype_swap_bytes(channel->layout.dtype, out, gp_layout_count(&channel->layout));
    return true;
}

static bool read_channels(GpDectris *stream, json_t *data, GpPart message, size_t max_frame_bytes,
                          GpFrame *frame, GError **error) {
    Channel first, channel;
    size_t count = json_object_size(data);
    if (count == 0)
        return gp_fail(error, GP_ERROR_DATA, "the image message has no data");
    if (!read_channel(json_object_iter_value(json_object_iter(data)), &first, error))
        return false;
    const GpLayout *one = &first.layout;
    frame->layout =
        count == 1 ? *one : (GpLayout){one->dtype, 3, {count, one->shape[0], one->shape[1]}, "byx"};
    if (!gp_layout_complete(&frame->layout, error) ||
        !gp_check_frame_size(&frame->layout, max_frame_bytes, error))
        return false;
    if (stream->packs && pack(data, message, one, frame))
        return true;
    if (!gp_frame_allocate(frame, NULL, error))
        return false;
    char *out = frame->buffer.data;
    for (void *item = json_object_iter(data); item; item = json_object_iter_next(data, item)) {
        if (!read_channel(json_object_iter_value(item), &channel, error))
            return false;
        if (!gp_layout_equal(&channel.layout, one))
            return gp_fail(error, GP_ERROR_DATA, "the image's channels differ in type or shape");
        if (!read_pixels(stream, &channel, message, out, error))
            return false;
        out += gp_layout_bytes(one);
    }
    return true;
}

/* Converts a pair [ticks, ticks per second] to seconds. NaN if `ratio` is no such pair. */
static double seconds_of(const json_t *ratio) {
    double ticks = 0, rate = 0;
    return ratio && json_unpack((json_t *)ratio, "[FF!]", &ticks, &rate) == 0 && rate > 0
               ? ticks / rate
               : NAN;
}

/* When the image's exposure began, or the present time if the message does not say. */
static int64_t time_of(const json_t *image) {
    const char *date = json_string_value(json_object_get(image, "series_date"));
    g_autoptr(GDateTime) series = date ? g_date_time_new_from_iso8601(date, NULL) : NULL;
    double later = seconds_of(json_object_get(image, "start_time"));
    if (!series || !(fabs((double)g_date_time_to_unix(series)) + fabs(later) < 9e9))
        return g_get_real_time() * 1000;
    return g_date_time_to_unix(series) * 1000000000 + g_date_time_get_microsecond(series) * 1000L +
           llround(later * 1e9);
}

/* Sets the frame's time and meta. `nodata` is an unsigned type's largest value, with which
 * detectors mark gaps and bad pixels. */
static void describe(const GpDectris *stream, json_t *image, GpFrame *frame) {
    json_t *names = json_array(), *data = json_object_get(image, "data");
    for (void *item = json_object_iter(data); item; item = json_object_iter_next(data, item))
        json_array_append_new(names, json_string(json_object_iter_key(item)));
    frame->time_ns = time_of(image);
    json_object_del(image, "data");
    json_object_del(image, "type");
    if (json_equal(json_object_get(image, "series_unique_id"),
                   json_object_get(stream->start, "series_unique_id")))
        json_object_set_new(image, "start", json_deep_copy(stream->start));
    frame->meta = json_pack("{sO}", "dectris", image);
    gp_frame_set_tag(frame, "band_names", names);
    size_t size = gp_dtype_size(frame->layout.dtype);
    if (gp_dtype_kind(frame->layout.dtype) == 'u' && size <= 4)
        gp_frame_set_tag(frame, "nodata", json_integer((1LL << 8 * size) - 1));
}

static void keep_start(GpDectris *stream, json_t *start) {
    static const char *const left_out[] = {"type", "countrate_correction_lookup_table", "flatfield",
                                           "pixel_mask"};
    for (size_t i = 0; i < G_N_ELEMENTS(left_out); i++)
        json_object_del(start, left_out[i]);
    json_decref(stream->start);
    stream->start = json_incref(start);
}

bool gp_dectris_read(GpDectris *stream, GpPart message, size_t max_frame_bytes, GpHeader *header,
                     GpFrame *frame, GError **error) {
    g_autoptr(json_t) map = gp_cbor_to_json(message, error);
    const char *type = json_string_value(json_object_get(map, "type"));
    if (!map)
        return false;
    if (g_strcmp0(type, "image") == 0) {
        const json_t *id = json_object_get(map, "image_id");
        header->seq = json_is_integer(id) ? MAX(json_integer_value(id), -1) : -1;
        if (!read_channels(stream, json_object_get(map, "data"), message, max_frame_bytes, frame,
                           error))
            return false;
        describe(stream, map, frame);
        return true;
    }
    header->is_end = g_strcmp0(type, "end") == 0;
    if (g_strcmp0(type, "start") == 0)
        keep_start(stream, map);
    else if (!header->is_end)
        return gp_fail(error, GP_ERROR_DATA, "the message's type is not start, image or end");
    return true;
}
