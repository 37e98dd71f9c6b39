#include "formats/chunked/series_writer.h"

#include "formats/chunked/chunks.h"
#include "formats/chunked/encode.h"
#include "frame/tags.h"

#include <math.h>

/* Entries smaller than SHARED_BYTES share a chunk. Bitshuffle-LZ4 has a chunk for each frame, as
 * programs for detectors expect. */
enum { CHUNK_BYTES = 2 << 20, SHARED_BYTES = 128 << 10, GROWING_BYTES = 8 << 10 };
enum { DETECTOR_CHUNK_BYTES = 256 << 20, LONGEST_ROW = 8192, TILE_SIDE = 1024 };

static bool is_table(const GpFrame *frame) {
    return frame->layout.rank == 2 && frame->layout.axes[0] == 'y' &&
           gp_frame_tag(frame, "columns");
}

/* Whether the frame's first axis is the one along which frames are joined. */
static bool joins_along_own_axis(const GpFrame *frame) {
    return is_table(frame) || frame->layout.axes[0] == 't';
}

static bool refuse_empty(GpErrorCode code, GError **error) {
    return gp_fail(error, code, "HDF5 and Zarr files hold no empty frames; write .npy");
}

bool gp_series_accepts(const GpLayout *layout, GError **error) {
    return gp_layout_span(layout, 1, layout->rank) > 0 || refuse_empty(GP_ERROR_CONFIG, error);
}

bool gp_series_admits(GpWriter *base, const GpFrame *frame, GError **error) {
    const GpFrame *first = &((GpSeriesWriter *)base)->first;
    GpLayout alike = frame->layout;
    if (!joins_along_own_axis(frame) && alike.shape[0] == 0)
        return refuse_empty(GP_ERROR_DATA, error);
    if (joins_along_own_axis(frame))
        alike.shape[0] = first->layout.shape[0];
    if (first->layout.rank == 0 ||
        (gp_layout_equal(&first->layout, &alike) &&
         gp_tags_equal(gp_frame_tag(first, "columns"), gp_frame_tag(frame, "columns"))))
        return true;
    g_autofree char *held = gp_layout_describe(&first->layout),
                    *given = gp_layout_describe(&frame->layout);
    return gp_fail(
        error, GP_ERROR_DATA, "%s holds %s, so %s%s cannot follow; put {seq} or {stem} in the path",
        base->output.path, held, given, strcmp(held, given) ? "" : " with other columns");
}

static size_t entry_bytes(const GpNewArray *array) {
    GpBox entry = gp_box_whole(&array->layout);
    entry.count[0] = 1;
    return gp_box_count(&entry) * gp_dtype_size(array->layout.dtype);
}

/* A growing file has its last chunk written over and over. That is safe only without compression,
 * since what the chunk held before then stays as it is. */
static void choose_chunks(GpSeriesWriter *writer, GpNewArray *array, GpCompression compression) {
    bool grows = writer->base.settings.grows, is_list = array->name || writer->is_table;
    GpFileLayout entry = array->layout;
    entry.shape[0] = 1;
    int last = entry.rank - 1;
    if (writer->is_ome && entry.shape[last] > LONGEST_ROW)
        entry.shape[last] = TILE_SIDE;
    gp_choose_chunk_shape(&entry, compression == GP_BSLZ4 ? DETECTOR_CHUNK_BYTES : CHUNK_BYTES,
                          array->chunk_shape);
    if (is_list || (!grows && compression != GP_BSLZ4))
        array->chunk_shape[0] = MAX((grows ? GROWING_BYTES : SHARED_BYTES) / entry_bytes(array), 1);
    if (compression != GP_UNCOMPRESSED && !(grows && is_list))
        array->codecs = writer->format->codecs(compression, gp_dtype_size(entry.dtype));
}

static void lay_out(GpSeriesWriter *writer, const GpFrame *frame) {
    const GpLayout *own = &frame->layout;
    GpFileLayout *layout = &writer->data.layout;
    g_snprintf(writer->letters, sizeof writer->letters, "%s%s",
               joins_along_own_axis(frame) ? "" : "*", own->axes);
    writer->is_table = is_table(frame);
    writer->is_ome = writer->format->is_ome && !writer->is_table &&
                     !writer->letters[1 + strspn(writer->letters + 1, "bzyx")] &&
                     strchr(own->axes, 'y') && strchr(own->axes, 'x');
    bool widens = writer->format->is_ome && (own->dtype == GP_CINT8 || own->dtype == GP_CINT16);
    *layout = (GpFileLayout){widens ? GP_COMPLEX64 : own->dtype, 1, {0}, {writer->letters[0]}};
    for (const char *letter = writer->is_ome ? "bzyx" : writer->letters + 1; *letter; letter++) {
        if (strchr(own->axes, *letter)) {
            layout->axes[layout->rank] = *letter;
            layout->shape[layout->rank++] = gp_layout_size(own, *letter);
        }
    }
    GpCompression compression = writer->base.settings.compression;
    choose_chunks(writer, &writer->data, compression);
    for (int i = 0; i < GP_LOG_ARRAYS; i++) {
        writer->log[i] = (GpNewArray){.name = gp_log_names[i], .layout = gp_log_layouts[i]};
        choose_chunks(writer, &writer->log[i], GP_DEFLATE);
    }
}

/* A box of an array that is to be stored. It starts where a chunk does. */
typedef struct {
    GpSeriesWriter *writer;
    GpNewArray *array;
    const GpBox *box;
    GpStrided from;
    GpBox cells;
} Part;

static bool gather_chunk(const void *data, size_t nth, GpScratch *spare, GpBytes *values,
                         GError **error) {
    const Part *part = data;
    size_t element = gp_dtype_size(part->array->layout.dtype);
    GpBox chunk = gp_box_chunk(&part->cells, part->array->chunk_shape, nth),
          held = gp_box_common(&chunk, part->box);
    GpStrided from = gp_strided_part(part->from, part->box, &held);
    bool is_whole = gp_box_count(&held) == gp_box_count(&chunk);
    *values = (GpBytes){from.data + from.offset, gp_box_count(&chunk) * element};
    if (is_whole && gp_strided_is_dense(&from, &held, NULL, element))
        return true;
    if (!(values->data = gp_scratch_reserve(spare, values->bytes, error)))
        return false;
    memset(spare->data, 0, is_whole ? 0 : values->bytes);
    gp_box_copy(gp_strided_dense(spare->data, &chunk, NULL, element), from, &held, element, NULL);
    return true;
}

static bool store_chunk(const void *data, size_t nth, GpBytes stored, GError **error) {
    const Part *part = data;
    GpBox chunk = gp_box_chunk(&part->cells, part->array->chunk_shape, nth);
    return part->writer->format->store(part->writer, part->array, &chunk, stored, error);
}

static bool create(GpSeriesWriter *writer, GpNewArray *array, GError **error) {
    return array->is_created || (array->is_created = writer->format->create(writer, array, error));
}

static bool store_box(GpSeriesWriter *writer, GpNewArray *array, const GpBox *box, GpStrided from,
                      GError **error) {
    Part part = {writer, array, box, from, gp_box_cells(box, array->chunk_shape)};
    GpEncoding encoding = {&array->codecs, gp_box_count(&part.cells), gather_chunk, store_chunk,
                           &part};
    return create(writer, array, error) && gp_encode_chunks(&encoding, &writer->coders, error);
}

/* The box of the entries in the array's last chunk. */
static GpBox last_entries(const GpNewArray *array) {
    GpBox box = gp_box_whole(&array->layout);
    size_t length = MAX(array->chunk_shape[0], 1);
    box.start[0] = (box.count[0] - 1) / length * length;
    box.count[0] -= box.start[0];
    return box;
}

static GpStrided place_of_pending(const GpNewArray *array) {
    GpBox box = last_entries(array);
    return gp_strided_dense(array->pending.data, &box, NULL, gp_dtype_size(array->layout.dtype));
}

static bool append(GpSeriesWriter *writer, GpNewArray *array, GpStrided from, size_t entries,
                   GError **error) {
    size_t length = array->chunk_shape[0];
    if (length > 1 && !gp_scratch_reserve(&array->pending, length * entry_bytes(array), error))
        return false;
    while (entries > 0) {
        GpBox box = gp_box_whole(&array->layout);
        box.start[0] = box.count[0];
        box.count[0] = length > 1 ? MIN(entries, length - box.start[0] % length) : entries;
        array->layout.shape[0] += box.count[0];
        if (length == 1)
            return store_box(writer, array, &box, from, error);
        GpBox last = last_entries(array);
        gp_box_copy(gp_strided_part(place_of_pending(array), &last, &box), from, &box,
                    gp_dtype_size(array->layout.dtype), NULL);
        if (last.count[0] == length &&
            !store_box(writer, array, &last, place_of_pending(array), error))
            return false;
        from.offset += box.count[0] * from.strides[0];
        entries -= box.count[0];
    }
    return true;
}

static bool append_to_log(GpSeriesWriter *writer, GpLogArray which, const void *data,
                          size_t entries, GError **error) {
    GpNewArray *array = &writer->log[which];
    GpStrided from = {(char *)data, 0, {entry_bytes(array), gp_dtype_size(array->layout.dtype)}};
    return append(writer, array, from, entries, error);
}

/* Frames that follow each other with the same meta share its text. */
static bool log_meta(GpSeriesWriter *writer, json_t *meta, GError **error) {
    if (gp_tags_equal(meta, writer->meta))
        return true;
    json_decref(writer->meta);
    writer->meta = json_incref(meta);
    g_autofree char *text = meta ? json_dumps(meta, JSON_COMPACT) : NULL;
    if (meta && !text)
        return gp_fail(error, GP_ERROR_MEMORY, "not enough host memory for the frame's meta");
    writer->place.meta_first = writer->log[GP_LOG_META].layout.shape[0];
    writer->place.meta_bytes = text ? strlen(text) : 0;
    return !text || (append_to_log(writer, GP_LOG_META, text, strlen(text), error) &&
                     append_to_log(writer, GP_LOG_META, "\n", 1, error));
}

/* A frame that leads with t is read back as a frame for each t, and so is logged as those. */
static bool log_frame(GpSeriesWriter *writer, const GpFrame *frame, size_t entries,
                      GError **error) {
    bool ok = log_meta(writer, frame->meta, error);
    for (size_t i = 0; ok && i < (writer->is_table ? 1 : entries); i++) {
        writer->place.first += writer->place.count;
        writer->place.count = writer->is_table ? entries : 1;
        ok = append_to_log(writer, GP_LOG_PLACES, &writer->place, 1, error) &&
             append_to_log(writer, GP_LOG_TIME, &frame->time_ns, 1, error) &&
             append_to_log(writer, GP_LOG_SEQ, &frame->seq, 1, error);
    }
    return ok;
}

static bool widen(const GpFrame *frame, GpFrame *wide, GError **error) {
    wide->layout = frame->layout;
    wide->layout.dtype = GP_COMPLEX64;
    if (!gp_frame_allocate(wide, NULL, error))
        return false;
    for (size_t i = 0, parts = 2 * gp_layout_count(&frame->layout); i < parts; i++)
        ((float *)wide->buffer.data)[i] = frame->layout.dtype == GP_CINT8
                                              ? (float)((const int8_t *)frame->buffer.data)[i]
                                              : (float)((const int16_t *)frame->buffer.data)[i];
    return true;
}

bool gp_series_write(GpWriter *base, const GpSeriesFormat *format, const GpFrame *frame,
                     GError **error) {
    GpSeriesWriter *writer = (GpSeriesWriter *)base;
    if (!gp_series_admits(base, frame, error))
        return false;
    if (!writer->format) {
        writer->format = format;
        writer->first = gp_frame_describe(frame);
        writer->coders = gp_coders_new(base->settings.pool);
        lay_out(writer, frame);
    }
    const GpFileLayout *stored = &writer->data.layout;
    g_auto(GpFrame) wide = {0};
    if (stored->dtype != frame->layout.dtype && !widen(frame, &wide, error))
        return false;
    GpStrided from = {.data = wide.buffer.data ? wide.buffer.data : frame->buffer.data};
    for (int axis = 0; axis < stored->rank; axis++)
        from.strides[axis] =
            gp_dtype_size(stored->dtype) *
            gp_layout_span(&frame->layout, gp_layout_find(&frame->layout, stored->axes[axis]) + 1,
                           frame->layout.rank);
    size_t entries = joins_along_own_axis(frame) ? frame->layout.shape[0] : 1;
    return append(writer, &writer->data, from, entries, error) &&
           log_frame(writer, frame, entries, error);
}

/* An array that is complete within its first chunk needs no larger one. */
static bool publish(GpSeriesWriter *writer, GpNewArray *array, GError **error) {
    size_t length = array->layout.shape[0];
    bool is_new = !array->is_created, is_ragged = length % array->chunk_shape[0] != 0;
    if (!is_new && length == array->published)
        return true;
    if (is_new && !writer->base.settings.grows)
        array->chunk_shape[0] = MAX(length, 1);
    GpBox last = is_ragged ? last_entries(array) : (GpBox){0};
    if (!create(writer, array, error) ||
        (is_ragged && !store_box(writer, array, &last, place_of_pending(array), error)) ||
        !writer->format->publish(writer, array, error))
        return false;
    array->published = length;
    return true;
}

bool gp_series_publish(GpWriter *base, GError **error) {
    GpSeriesWriter *writer = (GpSeriesWriter *)base;
    if (!writer->format)
        return gp_fail(error, GP_ERROR_DATA, "%s has taken no frame", base->output.path);
    for (int i = 0; i < GP_LOG_ARRAYS; i++)
        if (!publish(writer, &writer->log[i], error))
            return false;
    return publish(writer, &writer->data, error);
}

json_t *gp_series_record(const GpSeriesWriter *writer, const char *log) {
    return json_pack("{si ss ss sb ss}", "version", GP_RECORD_VERSION, "axes", writer->letters,
                     "stored", writer->data.layout.axes, "table", writer->is_table, "log", log);
}

const char *gp_series_axis_name(const GpSeriesWriter *writer, int axis, char name[2]) {
    char letter = writer->data.layout.axes[axis];
    if (letter == '*')
        return strchr(writer->letters, 't') ? "frame" : "t";
    name[0] = (char)(letter == 'b' ? 'c' : letter), name[1] = '\0';
    return name;
}

double gp_series_fill_value(const GpSeriesWriter *writer) {
    GpDtype dtype = writer->data.layout.dtype;
    double nodata = gp_tags_number(gp_frame_tags(&writer->first), "nodata", 0);
    if (gp_dtype_is_complex(dtype) || dtype == GP_FLOAT16)
        return 0;
    if (gp_dtype_kind(dtype) == 'f')
        return nodata;
    bool is_signed = gp_dtype_kind(dtype) == 'i';
    double end = ldexp(1, MIN(8 * (int)gp_dtype_size(dtype) - is_signed, 53));
    return nodata == floor(nodata) && nodata < end && nodata >= (is_signed ? -end : 0) ? nodata : 0;
}

void gp_series_writer_close(GpWriter *base) {
    GpSeriesWriter *writer = (GpSeriesWriter *)base;
    gp_frame_clear(&writer->first);
    gp_scratch_clear(&writer->data.pending);
    for (int i = 0; i < GP_LOG_ARRAYS; i++)
        gp_scratch_clear(&writer->log[i].pending);
    gp_coders_clear(&writer->coders);
    json_decref(writer->meta);
}
