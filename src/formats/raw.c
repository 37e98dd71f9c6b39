/* Raw files: arrays without a header, one frame after another. */
#include "formats/raw.h"

#include "formats/stored.h"
#include "formats/write/writer_type.h"

#include <string.h>
#include <sys/stat.h>

typedef struct {
    GpReader base;
    GpFileLayout declared; /* with a size in place of auto, once that is known */
    GpArrayFrames array;   /* the file holds one or more of these */
    GpStored first_frame;
    size_t array_bytes; /* with row headers */
} RawReader;

size_t gp_raw_count_rows(const GpLayout *layout) {
    int y = gp_layout_find(layout, 'y');
    return gp_layout_span(layout, 0,
                          y >= 0 ? y + 1 : layout->rank - (strcmp(layout->axes, "t") != 0));
}

static bool lay_out(RawReader *raw, GError **error) {
    const GpReadHints *hints = &raw->base.hints;
    const GpLayout *frame = &raw->array.frame;
    if (!gp_find_array_frames(hints, &raw->declared, &raw->array, error))
        return false;
    if (gp_layout_count(frame) == 0)
        return gp_fail(error, GP_ERROR_DATA, "a size of its shape is 0; give sizes above 0");
    size_t rows = gp_raw_count_rows(frame), frame_bytes = 0;
    raw->first_frame = (GpStored){.offset = (size_t)hints->offset,
                                  .rows = rows,
                                  .row_bytes = gp_layout_bytes(frame) / rows,
                                  .row_header = (size_t)hints->row_header,
                                  .dtype = frame->dtype,
                                  .byte_order = hints->byte_order};
    if (!g_size_checked_mul(&frame_bytes, rows,
                            raw->first_frame.row_bytes + (size_t)hints->row_header))
        return gp_fail(error, GP_ERROR_DATA, "row_header is too large for this shape");
    return g_size_checked_mul(&raw->array_bytes, raw->array.frames, frame_bytes) ||
           gp_fail(error, GP_ERROR_DATA, "no file holds %zu such frames; give t the size auto",
                   raw->array.frames);
}

/* `unit` is the bytes that one `noun` takes. */
static bool refuse_size(const RawReader *raw, size_t bytes, size_t unit, const char *noun,
                        GError **error) {
    GpLayout frame;
    gp_file_layout_to_frame(&raw->base.hints.layout, raw->array.t_counts_frames, &frame, NULL);
    g_autofree char *declared = gp_layout_describe(&frame);
    return gp_fail(
        error, GP_ERROR_DATA,
        "its %zu bytes of data do not fit %s, which takes %zu bytes a %s: %zu are left "
        "over; the file is truncated, or dtype or shape is wrong. `partial: drop` leaves them out",
        bytes, declared, unit, noun, bytes % unit);
}

static const char *step_noun(const GpArrayFrames *array, int axis) {
    if (!array->t_counts_frames)
        return array->frame.axes[axis] == 'y' ? "row" : "step along auto";
    return axis == 0 ? "frame" : "step along auto in every frame";
}

/* Finds the size of the auto axis, along which each step adds the same number of bytes. */
static bool size_auto_axis(RawReader *raw, int axis, size_t bytes, GError **error) {
    size_t sizes[2];
    for (size_t steps = 1; steps <= 2; steps++) {
        raw->declared.shape[axis] = steps;
        if (!lay_out(raw, error))
            return false;
        sizes[steps - 1] = raw->array_bytes;
    }
    size_t step = sizes[1] - sizes[0], headers = sizes[0] - step;
    if (bytes < sizes[0] || ((bytes - headers) % step != 0 && !raw->base.hints.drops_partial))
        return refuse_size(raw, bytes - MIN(bytes, headers), step, step_noun(&raw->array, axis),
                           error);
    raw->declared.shape[axis] = (bytes - headers) / step;
    return true;
}

static bool open_raw(GpReader *reader, GError **error) {
    RawReader *raw = (RawReader *)reader;
    raw->declared = reader->hints.layout;
    if (raw->declared.dtype == GP_NO_DTYPE || raw->declared.rank == 0)
        return gp_fail(error, GP_ERROR_DATA,
                       "not a format that gpipe knows; use TIFF, PNG, HDF5, Zarr, SigMF, ENVI with "
                       "its .hdr, .npy or .csv, or give a source of raw "
                       "data a dtype and a shape");
    if ((size_t)reader->hints.offset >= reader->file_bytes)
        return gp_fail(error, GP_ERROR_DATA, "its %zu bytes end before offset %" G_GINT64_FORMAT,
                       reader->file_bytes, reader->hints.offset);
    size_t bytes = reader->file_bytes - (size_t)reader->hints.offset;
    for (int axis = 0; axis < raw->declared.rank; axis++)
        if (raw->declared.shape[axis] == GP_AUTO_SIZE && !size_auto_axis(raw, axis, bytes, error))
            return false;
    if (!lay_out(raw, error))
        return false;
    /* With a wrong shape every frame would be wrong, so none is taken. */
    size_t frame_bytes = raw->array_bytes / raw->array.frames;
    if (reader->hints.drops_partial ? bytes < frame_bytes : bytes % raw->array_bytes != 0)
        return refuse_size(raw, bytes, raw->array_bytes,
                           raw->array.frames > 1 ? "series along t" : "frame", error);
    if (bytes % frame_bytes != 0)
        gp_warn(reader->hints.warner, "partial_frame",
                "%s ends with %zu bytes of an unfinished frame, which are left out", reader->path,
                bytes % frame_bytes);
    gp_reader_set_frames(reader, &raw->array);
    reader->frames = bytes / frame_bytes;
    return true;
}

GpReader *gp_raw_open(const GpReader *file, GError **error) {
    RawReader *raw = g_new(RawReader, 1);
    *raw = (RawReader){.base = *file};
    raw->base.type = &gp_raw_reader;
    if (!open_raw(&raw->base, error))
        g_clear_pointer(&raw, g_free);
    return (GpReader *)raw;
}

static bool describe_raw(GpReader *reader, size_t index, GpFrame *frame, GError **error) {
    frame->layout = ((RawReader *)reader)->array.frame;
    return true;
}

static bool read_raw(GpReader *reader, size_t index, void *data, GError **error) {
    GpStored stored = gp_stored_nth(&((RawReader *)reader)->first_frame, index);
    return gp_stored_read(reader, &stored, data, error);
}

static bool read_rows(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                      GError **error) {
    GpStored stored = gp_stored_nth(&((RawReader *)reader)->first_frame, index);
    return gp_stored_read_rows(reader, &stored, layout, range, error);
}

static const GpStored *first_stored(const GpReader *reader) {
    return &((const RawReader *)reader)->first_frame;
}

const GpReaderType gp_raw_reader = {.name = "raw",
                                    .size = sizeof(RawReader),
                                    .open = open_raw,
                                    .describe = describe_raw,
                                    .read = read_raw,
                                    .first_stored = first_stored,
                                    .read_rows = read_rows};

typedef struct {
    GpWriter base;
    GpLayout first;
} RawWriter;

/* A raw file has no header, so it can be read back only if its frames agree in type and in every
 * size but the first. */
static bool admits(GpWriter *writer, const GpFrame *frame, GError **error) {
    const GpLayout *first = &((RawWriter *)writer)->first, *next = &frame->layout;
    if (first->rank == 0 || (first->dtype == next->dtype && first->rank == next->rank &&
                             memcmp(first->shape + 1, next->shape + 1,
                                    (size_t)(next->rank - 1) * sizeof *next->shape) == 0))
        return true;
    g_autofree char *held = gp_layout_describe(first), *given = gp_layout_describe(next);
    return gp_fail(error, GP_ERROR_DATA,
                   "%s holds %s, so %s cannot follow; put {seq} or {stem} in the path",
                   writer->output.path, held, given);
}

static bool write_raw(GpWriter *writer, const GpFrame *frame, GError **error) {
    if (((RawWriter *)writer)->first.rank == 0)
        ((RawWriter *)writer)->first = frame->layout;
    return gp_output_write(&writer->output, frame->buffer.data, gp_layout_bytes(&frame->layout),
                           error);
}

static size_t bytes_for(const GpFrame *frame, bool is_first) {
    return gp_layout_bytes(&frame->layout);
}

static size_t count_bytes(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (size_t)status.st_size : SIZE_MAX;
}

const GpWriterType gp_raw_writer = {.extensions = {".raw"},
                                    .size = sizeof(RawWriter),
                                    .appends = true,
                                    .grows = true,
                                    /* Its reader is told the axes, as it is the type and shape. */
                                    .holds = GP_HOLDS_AXES,
                                    .write = write_raw,
                                    .admits = admits,
                                    .records_for = bytes_for,
                                    .count_records = count_bytes};
