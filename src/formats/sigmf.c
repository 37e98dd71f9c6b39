/* SigMF recordings: JSON in a.sigmf-meta describes the raw samples in a.sigmf-data. */
#include "formats/pairs.h"
#include "formats/raw.h"
#include "formats/stored.h"
#include "frame/tags.h"
#include "util/host_memory.h"
#include "util/stamp.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

enum { MOST_HEADER_BYTES = 64 << 20 };

/* How samples are stored, and the frames' type. */
typedef struct {
    GpDtype part, dtype;
    GpDtype like; /* a type with the same size and parts, for the raw reader */
    GpByteOrder byte_order;
} Samples;

typedef struct {
    GpReader base;
    json_t *header;
    Samples samples;
    size_t channels;
    GpReader *raw;
} SigmfReader;

static json_t *load_header(const char *path, GError **error) {
    GpStamp stamp;
    json_error_t problem = {0};
    if (!gp_stamp_read(path, &stamp) || stamp.bytes > MOST_HEADER_BYTES) {
        gp_set_error(error, GP_ERROR_DATA, "%s is not a file within the limit of 64 MiB", path);
        return NULL;
    }
    if (!gp_host_check_room(16 * (size_t)stamp.bytes, "SigMF's metadata", error))
        return NULL;
    json_t *header = json_load_file(path, 0, &problem);
    if (!header)
        gp_set_error(error, GP_ERROR_DATA, "%s is damaged: line %d: %s", path, problem.line,
                     problem.text);
    return header;
}

static const json_t *global_value(const json_t *header, const char *key) {
    return json_object_get(json_object_get(header, "global"), key);
}

/* Complex samples that no type of gpipe's holds as they are become complex floats. */
static bool parse_datatype(const json_t *header, Samples *samples, GError **error) {
    const char *text = json_string_value(global_value(header, "core:datatype"));
    if (!text || !g_regex_match_simple("^[cr]([iu]8|([iu](16|32)|f(32|64))_[lb]e)$", text, 0, 0))
        return gp_fail(error, GP_ERROR_DATA,
                       "its core:datatype is not one of SigMF's, such as ci16_le");
    size_t size = g_ascii_strtoull(text + 2, NULL, 10) / 8;
    GpDtype part = gp_dtype_find(text[1], size, false),
            pair = gp_dtype_find(text[1], 2 * size, true);
    *samples = (Samples){part, part, part, strstr(text, "_be") ? GP_BIG_ENDIAN : GP_LITTLE_ENDIAN};
    if (*text == 'c') {
        samples->dtype = pair ? pair : size <= 2 ? GP_COMPLEX64 : GP_COMPLEX128;
        samples->like = pair ? pair : gp_dtype_find(size <= 2 ? 'i' : 'f', 2 * size, true);
    }
    return true;
}

/* A source that gives the data file another type, byte order or offset means it as raw. */
static bool recognises(const GpReader *reader, const char *head) {
    const GpReadHints *hints = &reader->hints;
    if (!g_str_has_suffix(reader->path, ".sigmf-data"))
        return g_str_has_suffix(reader->path, ".sigmf-meta");
    g_autofree char *path = gp_companion_file(reader->path);
    g_autoptr(json_t) header = path && hints->layout.dtype ? load_header(path, NULL) : NULL;
    Samples samples;
    return hints->layout.dtype == GP_NO_DTYPE ||
           (parse_datatype(header, &samples, NULL) && samples.dtype == hints->layout.dtype &&
            hints->offset == 0 && hints->row_header == 0 &&
            (hints->byte_order == GP_LITTLE_ENDIAN || samples.byte_order == GP_BIG_ENDIAN));
}

/* Some writers give whole numbers as 12.0. */
static size_t count_of(const json_t *value) {
    return (size_t)CLAMP(json_number_value(value), 0, 0x1p53);
}

static bool check_numbers(const json_t *object, GError **error) {
    static const char *const keys[] = {"core:sample_rate",    "core:num_channels", "core:offset",
                                       "core:trailing_bytes", "core:sample_start", "core:frequency",
                                       "core:header_bytes"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const json_t *value = json_object_get(object, keys[i]);
        if (value && !json_is_number(value) && !json_is_null(value))
            return gp_fail(error, GP_ERROR_DATA, "its %s is not a number", keys[i]);
    }
    return true;
}

/* The reader's descriptor becomes that of the data. */
static bool open_data(GpReader *reader, const char *path, GError **error) {
    GpStamp stamp;
    close(reader->fd);
    reader->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader->fd < 0 || !gp_stamp_read_fd(reader->fd, &stamp))
        return gp_fail_errno(error, "read", path);
    reader->file_bytes = (size_t)stamp.bytes;
    return true;
}

static bool open_sigmf(GpReader *reader, GError **error) {
    SigmfReader *self = (SigmfReader *)reader;
    bool is_header = gp_is_header_file(reader->path);
    g_autofree char *other = gp_companion_file(reader->path);
    if (!other)
        return gp_fail(error, GP_ERROR_DATA, "its .sigmf-%s file is missing",
                       is_header ? "data" : "meta");
    if (!(self->header = load_header(is_header ? reader->path : other, error)) ||
        !parse_datatype(self->header, &self->samples, error) ||
        (is_header && !open_data(reader, other, error)))
        return false;
    const json_t *captures = json_object_get(self->header, "captures");
    if (!check_numbers(json_object_get(self->header, "global"), error))
        return false;
    for (size_t i = 0; i < json_array_size(captures); i++) {
        const json_t *capture = json_array_get(captures, i);
        if (!check_numbers(capture, error))
            return false;
        if (i > 0 && count_of(json_object_get(capture, "core:header_bytes")) > 0)
            return gp_fail(error, GP_ERROR_DATA,
                           "it has headers between its captures; remove them");
    }
    GpReader file = *reader;
    GpFileLayout *layout = &file.hints.layout;
    self->channels = MAX(count_of(global_value(self->header, "core:num_channels")), 1);
    if (layout->rank == 0)
        *layout = (GpFileLayout){.rank = 1 + (self->channels > 1),
                                 .shape = {GP_AUTO_SIZE, self->channels},
                                 .axes = {'x', self->channels > 1 ? 'b' : '\0'}};
    if (self->channels > 1 && layout->shape[layout->rank - 1] != self->channels)
        return gp_fail(error, GP_ERROR_DATA, "it has %zu channels; end the shape with that",
                       self->channels);
    layout->dtype = self->samples.like;
    file.hints.byte_order = self->samples.byte_order;
    file.hints.offset =
        (int64_t)count_of(json_object_get(json_array_get(captures, 0), "core:header_bytes"));
    file.file_bytes -=
        MIN(file.file_bytes, count_of(global_value(self->header, "core:trailing_bytes")));
    if (!(self->raw = gp_raw_open(&file, error)))
        return false;
    reader->frames = self->raw->frames;
    return true;
}

static size_t start_of(const json_t *captures, size_t index) {
    return count_of(json_object_get(json_array_get(captures, index), "core:sample_start"));
}

/* The index of the capture that has this sample. */
static size_t find_capture(const json_t *captures, size_t sample) {
    size_t index = 0;
    for (size_t count = json_array_size(captures); count > 1; count -= count / 2)
        index += start_of(captures, index + count / 2) <= sample ? count / 2 : 0;
    return index;
}

static bool describe_sigmf(GpReader *reader, size_t index, GpFrame *frame, GError **error) {
    const SigmfReader *self = (SigmfReader *)reader;
    if (!self->raw->type->describe(self->raw, index, frame, error))
        return false;
    frame->layout.dtype = self->samples.dtype;
    const json_t *captures = json_object_get(self->header, "captures");
    size_t samples = gp_layout_count(&frame->layout) / self->channels,
           first = index * samples + count_of(global_value(self->header, "core:offset")),
           nth = find_capture(captures, first);
    json_t *capture = json_array_get(captures, nth),
           *frequency = json_object_get(capture, "core:frequency");
    for (size_t i = nth + 1; i <= find_capture(captures, first + samples - 1); i++)
        if (!gp_tags_equal(frequency,
                           json_object_get(json_array_get(captures, i), "core:frequency")))
            gp_warn(reader->hints.warner, "several_frequencies",
                    "%s changes its frequency within frame %zu, whose meta has the first",
                    reader->path, index);
    frame->meta =
        json_pack("{sO* sO* s{sO* sO*}}", "sample_rate_hz",
                  global_value(self->header, "core:sample_rate"), "frequency_hz", frequency,
                  "sigmf", "global", json_object_get(self->header, "global"), "capture", capture);
    const char *date = json_string_value(json_object_get(capture, "core:datetime"));
    g_autoptr(GDateTime) start = date ? g_date_time_new_from_iso8601(date, NULL) : NULL;
    double later = ((double)first - (double)start_of(captures, nth)) /
                   json_number_value(global_value(self->header, "core:sample_rate"));
    if (start && fabs((double)g_date_time_to_unix(start)) + fabs(later) < 9e9)
        frame->time_ns = g_date_time_to_unix(start) * 1000000000 +
                         g_date_time_get_microsecond(start) * 1000L + llround(later * 1e9);
    return true;
}

/* An unsigned I or Q has its zero in the middle of its range. The parts are widened in place, from
 * the last. */
static void widen(Samples samples, char *data, size_t parts) {
    enum { BLOCK = 1024 };
    size_t size = gp_dtype_size(samples.part);
    double zero = gp_dtype_kind(samples.part) == 'u' ? ldexp(1, 8 * (int)size - 1) : 0,
           values[BLOCK];
    for (size_t end = parts, first = 0; end > 0; end = first) {
        first = end - MIN(end, BLOCK);
        gp_dtype_to_doubles(samples.part, data + first * size, end - first, values);
        for (size_t i = first; i < end; i++) {
            if (samples.dtype == GP_COMPLEX64)
                ((float *)data)[i] = (float)(values[i - first] - zero);
            else
                ((double *)data)[i] = values[i - first] - zero;
        }
    }
}

static bool read_sigmf(GpReader *reader, size_t index, void *data, GError **error) {
    const SigmfReader *self = (SigmfReader *)reader;
    GpFrame frame = {0};
    if (!self->raw->type->describe(self->raw, index, &frame, error) ||
        !self->raw->type->read(self->raw, index, data, error))
        return false;
    if (self->samples.dtype != self->samples.like)
        widen(self->samples, data, 2 * gp_layout_count(&frame.layout));
    return true;
}

static bool has_rows(GpReader *reader, size_t index, const GpLayout *layout) {
    return ((SigmfReader *)reader)->samples.dtype == ((SigmfReader *)reader)->samples.like;
}

static bool read_rows(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                      GError **error) {
    GpReader *raw = ((SigmfReader *)reader)->raw;
    return raw->type->read_rows(raw, index, layout, range, error);
}

static const GpStored *first_stored(const GpReader *reader) {
    const SigmfReader *self = (const SigmfReader *)reader;
    return self->samples.dtype == self->samples.like ? self->raw->type->first_stored(self->raw)
                                                     : NULL;
}

static void close_sigmf(GpReader *reader) {
    json_decref(((SigmfReader *)reader)->header);
    g_free(((SigmfReader *)reader)->raw);
}

const GpReaderType gp_sigmf_reader = {.name = "SigMF",
                                      .size = sizeof(SigmfReader),
                                      .recognises = recognises,
                                      .open = open_sigmf,
                                      .describe = describe_sigmf,
                                      .read = read_sigmf,
                                      .has_rows = has_rows,
                                      .read_rows = read_rows,
                                      .first_stored = first_stored,
                                      .close = close_sigmf};
