/* NumPy's .npy: a Python dictionary that describes one array, then the array. */
#include "formats/extension.h"
#include "formats/fortran.h"
#include "formats/write/widen.h"
#include "formats/write/writer_type.h"

#include <string.h>

#define MAGIC "\x93NUMPY"

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 65536 };

typedef struct {
    GpReader base;
    GpArrayFrames array;
    GpStored stored; /* the first frame */
    bool fortran_order;
    GpFortranBatch batch;
} NpyReader;

static bool recognises(const GpReader *reader, const char *head) {
    return memcmp(head, MAGIC, MAGIC_BYTES) == 0 || gp_has_extension(reader->path, ".npy");
}

/* The first group of `value` where it follows 'key': in the header. */
static char *header_value(const char *header, const char *key, const char *value) {
    g_autofree char *pattern = g_strdup_printf("['\"]%s['\"]\\s*:\\s*%s", key, value);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, header, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static bool parse_type(NpyReader *npy, GpFileLayout *layout, const char *header, GError **error) {
    g_autofree char *type = header_value(header, "descr", "['\"]([<>|=][biufc][0-9]{1,2})['\"]");
    if (type) {
        char kind = (char)(type[1] == 'b' ? 'u' : type[1] == 'c' ? 'f' : type[1]);
        layout->dtype = gp_dtype_find(kind, g_ascii_strtoull(type + 2, NULL, 10), type[1] == 'c');
        npy->stored.byte_order = type[0] == '>' ? GP_BIG_ENDIAN : GP_LITTLE_ENDIAN;
    }
    return layout->dtype != GP_NO_DTYPE ||
           gp_fail(error, GP_ERROR_DATA,
                   "the array does not hold plain numbers; save integers, floats or complex "
                   "numbers of up to 64 bits a part");
}

static bool parse_shape(GpFileLayout *layout, const char *header, GError **error) {
    g_autofree char *shape = header_value(header, "shape", "\\(([0-9L, ]*)\\)");
    if (!shape)
        return gp_fail(error, GP_ERROR_DATA, "the .npy header is damaged: it has no shape");
    for (char *c = shape; *(c += strspn(c, "L, ")); layout->rank++) {
        size_t size = g_ascii_strtoull(c, &c, 10);
        if (layout->rank < GP_MAX_FILE_AXES)
            layout->shape[layout->rank] = size;
    }
    if (layout->rank == 0)
        layout->shape[layout->rank++] = 1;
    return layout->rank <= GP_MAX_FILE_AXES ||
           gp_fail(error, GP_ERROR_DATA,
                   "the array has %d axes, and a file has up to %d after a leading t; merge some",
                   layout->rank, GP_MAX_AXES);
}

static char *read_header(NpyReader *npy, GError **error) {
    unsigned char start[12] = {0};
    if (!gp_read_at(npy->base.fd, start, sizeof start, 0, error))
        return NULL;
    int version = start[MAGIC_BYTES];
    size_t length = start[8] | start[9] << 8, at = version == 1 ? 10 : 12;
    if (version > 1)
        length |= (size_t)start[10] << 16 | (size_t)start[11] << 24;
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0 || version < 1 || version > 3) {
        gp_set_error(error, GP_ERROR_DATA,
                     "not a .npy file of version 1 to 3; save it with numpy.save");
        return NULL;
    }
    if (length > MAX_HEADER_BYTES) {
        gp_set_error(error, GP_ERROR_DATA, "its header states %zu bytes, and the most is %d",
                     length, MAX_HEADER_BYTES);
        return NULL;
    }
    npy->stored.offset = at + length;
    g_autofree char *header = g_malloc0(length + 1);
    return gp_read_at(npy->base.fd, header, length, at, error) ? g_steal_pointer(&header) : NULL;
}

static bool check_size(const NpyReader *npy, GError **error) {
    const GpArrayFrames *array = &npy->array;
    size_t held = npy->base.file_bytes - npy->stored.offset, bytes = 0;
    bool is_countable = g_size_checked_mul(&bytes, array->frames, npy->stored.row_bytes);
    if (is_countable && held == bytes)
        return true;
    g_autofree char *frame = gp_layout_describe(&array->frame);
    g_autofree char *stated = array->t_counts_frames
                                  ? g_strdup_printf("a series of %zu of %s", array->frames, frame)
                                  : g_strdup(frame);
    if (!is_countable)
        return gp_fail(error, GP_ERROR_DATA, "%s is too large; the header is damaged", stated);
    return gp_fail(error, GP_ERROR_DATA, "%s takes %zu bytes and the file has %zu; %s", stated,
                   bytes, held, held < bytes ? "it is truncated" : "save one array per file");
}

static bool open_npy(GpReader *reader, GError **error) {
    NpyReader *npy = (NpyReader *)reader;
    g_autofree char *header = read_header(npy, error);
    GpFileLayout layout = {0};
    if (!header || !parse_type(npy, &layout, header, error) || !parse_shape(&layout, header, error))
        return false;
    g_autofree char *order = header_value(header, "fortran_order", "(True|False)");
    if (!order)
        return gp_fail(error, GP_ERROR_DATA, "the .npy header is damaged: it has no fortran_order");
    npy->fortran_order = order[0] == 'T';
    if (!gp_find_array_frames(&reader->hints, &layout, &npy->array, error))
        return false;
    npy->stored.dtype = layout.dtype;
    npy->stored.rows = 1;
    npy->stored.row_bytes = gp_layout_bytes(&npy->array.frame);
    gp_reader_set_frames(reader, &npy->array);
    return check_size(npy, error);
}

static bool describe_npy(GpReader *reader, size_t index, GpFrame *frame, GError **error) {
    frame->layout = ((NpyReader *)reader)->array.frame;
    return true;
}

static bool read_npy(GpReader *reader, size_t index, void *data, GError **error) {
    NpyReader *npy = (NpyReader *)reader;
    if (npy->fortran_order)
        return gp_fortran_read(reader, &npy->stored, &npy->array, index, &npy->batch, data, error);
    GpStored stored = gp_stored_nth(&npy->stored, index);
    return gp_stored_read(reader, &stored, data, error);
}

static bool has_rows(GpReader *reader, size_t index, const GpLayout *layout) {
    return !((NpyReader *)reader)->fortran_order;
}

static bool read_rows(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                      GError **error) {
    GpStored stored = gp_stored_nth(&((NpyReader *)reader)->stored, index);
    return gp_stored_read_rows(reader, &stored, layout, range, error);
}

static const GpStored *first_stored(const GpReader *reader) {
    const NpyReader *npy = (const NpyReader *)reader;
    return npy->fortran_order ? NULL : &npy->stored;
}

static void close_npy(GpReader *reader) {
    gp_fortran_batch_clear(&((NpyReader *)reader)->batch);
}

const GpReaderType gp_npy_reader = {.name = "NumPy",
                                    .size = sizeof(NpyReader),
                                    .recognises = recognises,
                                    .open = open_npy,
                                    .describe = describe_npy,
                                    .read = read_npy,
                                    .first_stored = first_stored,
                                    .has_rows = has_rows,
                                    .read_rows = read_rows,
                                    .close = close_npy};

/* NumPy has no complex integers. complex64 holds them exactly. */
static GpDtype stored_dtype(GpDtype dtype) {
    return dtype == GP_CINT8 || dtype == GP_CINT16 ? GP_COMPLEX64 : dtype;
}

/* The header's length is the same for any layout within GP_MAX_ARRAY_BYTES, so it can be rewritten
 * in place as the first axis grows. */
static GString *header_of(const GpLayout *layout) {
    enum { HEADER_BYTES = 128 };
    GString *header = g_string_new_len(MAGIC "\1\0\0\0", 10);
    GpDtype dtype = stored_dtype(layout->dtype);
    size_t size = gp_dtype_size(dtype);
    g_string_append_printf(header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                           size == 1 ? '|' : '<',
                           gp_dtype_is_complex(dtype) ? 'c' : gp_dtype_kind(dtype), size);
    for (int i = 0; i < layout->rank; i++)
        g_string_append_printf(header, "%zu, ", layout->shape[i]);
    g_string_append(header, "), }");
    while (header->len % HEADER_BYTES != HEADER_BYTES - 1)
        g_string_append_c(header, ' ');
    g_string_append_c(header, '\n');
    header->str[8] = (char)(header->len - 10); /* always under 256 */
    return header;
}

static bool write_npy(GpWriter *writer, const GpFrame *frame, GError **error) {
    g_autoptr(GString) header = header_of(&frame->layout);
    return gp_output_write(&writer->output, header->str, header->len, error) &&
           gp_write_widened(&writer->output, frame, stored_dtype(frame->layout.dtype), error);
}

static bool extend_npy(GpWriter *writer, const GpFrame *part, const GpFrame *whole,
                       GError **error) {
    g_autoptr(GString) header = header_of(&whole->layout);
    return gp_output_write_at(&writer->output, header->str, header->len, 0, error) &&
           gp_write_widened(&writer->output, part, stored_dtype(part->layout.dtype), error);
}

const GpWriterType gp_npy_writer = {.extensions = {".npy"},
                                    .size = sizeof(GpWriter),
                                    .write = write_npy,
                                    .can_extend = gp_has_rows_first,
                                    .extend = extend_npy};
