/* CSV and JSON Lines output. A frame is a table if meta.gpipe.columns names its last axis. */
#include "formats/write/writer_type.h"
#include "frame/values.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { FLUSH_BYTES = 1 << 16, MOST_EMPTY_ROWS = 1 << 20 };

typedef struct {
    GpWriter base;
    GString *text;   /* what has yet to be written, so that small frames share a system call */
    json_t *columns; /* the first frame's */
    char *heading;   /* NULL before a CSV file's first frame; empty if it has no heading */
    size_t width;
    unsigned adds; /* as for the first frame */
} TableWriter;

static size_t width_of(const GpFrame *frame) {
    return frame->layout.shape[frame->layout.rank - 1];
}

static size_t rows_of(const GpFrame *frame) {
    return gp_layout_span(&frame->layout, 0, frame->layout.rank - 1);
}

static const json_t *columns_of(const GpFrame *frame) {
    const json_t *columns = gp_frame_tag(frame, "columns");
    bool fits = frame->layout.rank <= 2 && json_array_size(columns) == width_of(frame);
    return fits ? columns : NULL;
}

/* Those of the GP_ADDS_ bits `adds` that do not name one of the frame's own columns. */
static unsigned lacking(const GpFrame *frame, unsigned adds) {
    const json_t *columns = columns_of(frame);
    for (size_t i = 0; adds && i < json_array_size(columns); i++) {
        const char *name = gp_json_text_at(columns, i);
        adds &= ~(strcmp(name, "seq") == 0       ? GP_ADDS_SEQ
                  : strcmp(name, "time_ns") == 0 ? GP_ADDS_TIME
                                                 : 0U);
    }
    return adds;
}

/* What starts each of the frame's rows, with a comma after each number. Free it with g_free. */
static char *added_cells(const GpFrame *frame, unsigned adds, bool as_json) {
    GString *text = g_string_new(NULL);
    adds = lacking(frame, adds);
    if (adds & GP_ADDS_SEQ)
        g_string_append_printf(text, "%s%" PRIu64 ",", as_json ? "\"seq\":" : "", frame->seq);
    if (adds & GP_ADDS_TIME)
        g_string_append_printf(text, "%s%" PRId64 ",", as_json ? "\"time_ns\":" : "",
                               frame->time_ns);
    return g_string_free(text, FALSE);
}

static void append_value(GString *text, const GpFrame *frame, size_t index, bool as_json) {
    GpDtype dtype = frame->layout.dtype;
    const void *element = (const char *)frame->buffer.data + index * gp_dtype_size(dtype);
    double parts[2] = {0};
    if (dtype == GP_INT64 || dtype == GP_UINT64) {
        g_string_append_printf(text, dtype == GP_INT64 ? "%" PRId64 : "%" PRIu64,
                               *(const uint64_t *)element);
        return;
    }
    gp_dtype_to_doubles(dtype, element, 1, parts);
    bool is_complex = gp_dtype_is_complex(dtype);
    g_string_append(text, is_complex && as_json ? "[" : "");
    for (int i = 0; i <= is_complex; i++) {
        if (i > 0)
            g_string_append(text, as_json ? "," : signbit(parts[1]) && !isnan(parts[1]) ? "" : "+");
        const char *quote = as_json && !isfinite(parts[i]) ? "\"" : "";
        gp_append_number(g_string_append(text, quote), parts[i]);
        g_string_append(text, quote);
    }
    g_string_append(text, !is_complex ? "" : as_json ? "]" : "j");
}

static bool flush(GpWriter *writer, GString *text, size_t least, GError **error) {
    if (text->len < least)
        return true;
    bool ok = gp_output_write(&writer->output, text->str, text->len, error);
    g_string_truncate(text, 0);
    return ok;
}

static GString *text_of(GpWriter *writer) {
    TableWriter *table = (TableWriter *)writer;
    return table->text ? table->text : (table->text = g_string_new(NULL));
}

/* A growing file takes each frame at once. */
static bool end_frame(GpWriter *writer, GError **error) {
    return flush(writer, text_of(writer), writer->output.record ? 1 : FLUSH_BYTES, error);
}

static bool commit_table(GpWriter *writer, GpIfExists if_exists, bool sync, GError **error) {
    return flush(writer, text_of(writer), 1, error) &&
           gp_output_commit(&writer->output, if_exists, sync, error);
}

static void close_table(GpWriter *writer) {
    TableWriter *table = (TableWriter *)writer;
    g_string_free(text_of(writer), TRUE);
    json_decref(table->columns);
    g_free(table->heading);
}

/* Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first. */
static void append_cell(GString *line, const char *text) {
    g_autoptr(GString) cell = g_string_new(text);
    char first = text[strspn(text, " \t\r\n")];
    if (first && strchr("=+-@", first))
        g_string_prepend_c(cell, '\'');
    const char *quote = strpbrk(text, ",;\"\t\r\n") || !*text ? "\"" : "";
    g_string_replace(cell, "\"", "\"\"", 0);
    g_string_append_printf(line, "%s%s%s", quote, cell->str, quote);
}

static char *heading_of(const GpFrame *frame, unsigned adds) {
    const json_t *columns = columns_of(frame);
    adds = columns ? lacking(frame, adds) : 0;
    GString *line = g_string_new(adds & GP_ADDS_SEQ ? "seq," : "");
    g_string_append(line, adds & GP_ADDS_TIME ? "time_ns," : "");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        append_cell(line, gp_json_text_at(columns, i));
        g_string_append_c(line, i + 1 < json_array_size(columns) ? ',' : '\n');
    }
    return g_string_free(line, FALSE);
}

static bool csv_accepts(const GpLayout *layout, GError **error) {
    g_autofree char *given = gp_layout_describe(layout);
    return (layout->rank <= 2 && layout->shape[layout->rank - 1] > 0) ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "CSV holds rows of one or more columns, not %s; write .jsonl or .npy", given);
}

static bool csv_admits(GpWriter *writer, const GpFrame *frame, GError **error) {
    const TableWriter *csv = (TableWriter *)writer;
    g_autofree char *heading =
        columns_of(frame) == csv->columns ? NULL : heading_of(frame, writer->adds);
    return !csv->heading ||
           (csv->width == width_of(frame) && csv->adds == writer->adds &&
            (!heading || strcmp(csv->heading, heading) == 0)) ||
           gp_fail(error, GP_ERROR_DATA,
                   "%s: this frame's columns differ from the file's; put {seq} or {stem} in the "
                   "path, or write .jsonl",
                   writer->output.path);
}

static bool write_csv(GpWriter *writer, const GpFrame *frame, GError **error) {
    TableWriter *csv = (TableWriter *)writer;
    GString *text = text_of(writer);
    if (!csv->heading) {
        csv->width = width_of(frame);
        csv->adds = writer->adds;
        csv->columns = json_incref((json_t *)columns_of(frame));
        g_string_append(text, csv->heading = heading_of(frame, writer->adds));
    }
    g_autofree char *added = added_cells(frame, writer->adds, false);
    for (size_t i = 0, count = gp_layout_count(&frame->layout); i < count; i++) {
        append_value(i % csv->width ? text : g_string_append(text, added), frame, i, false);
        g_string_append_c(text, (i + 1) % csv->width ? ',' : '\n');
        if (!flush(writer, text, FLUSH_BYTES, error))
            return false;
    }
    return end_frame(writer, error);
}

static size_t csv_lines_for(const GpFrame *frame, bool is_first) {
    g_autofree char *heading = is_first ? heading_of(frame, 0) : g_strdup("");
    size_t lines = rows_of(frame);
    for (const char *c = heading; *c; c++)
        lines += *c == '\n';
    return lines;
}

static size_t count_lines(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return SIZE_MAX;
    size_t lines = 0;
    for (int c; (c = getc_unlocked(file)) != EOF;)
        lines += c == '\n';
    (void)fclose(file);
    return lines;
}

const GpWriterType gp_csv_writer = {.extensions = {".csv"},
                                    .size = sizeof(TableWriter),
                                    .appends = true,
                                    .grows = true,
                                    .can_add = true,
                                    .accepts = csv_accepts,
                                    .write = write_csv,
                                    .admits = csv_admits,
                                    .commit = commit_table,
                                    .close = close_table,
                                    .records_for = csv_lines_for,
                                    .count_records = count_lines};

static bool write_rows(GpWriter *writer, const GpFrame *frame, GString *text, GError **error) {
    const json_t *columns = columns_of(frame);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *added = added_cells(frame, writer->adds | GP_ADDS_SEQ, true);
    for (size_t i = 0; i < width_of(frame); i++) {
        g_autoptr(json_t) name = json_string(gp_json_text_at(columns, i));
        g_ptr_array_add(keys, json_dumps(name, JSON_ENCODE_ANY));
    }
    for (size_t row = 0; row < rows_of(frame); row++) {
        g_string_append(g_string_append_c(text, '{'), added);
        if (keys->len == 0)
            g_string_truncate(text, text->len - 1); /* the comma */
        for (guint i = 0; i < keys->len; i++) {
            g_string_append_printf(text, "%s%s:", i ? "," : "", (char *)g_ptr_array_index(keys, i));
            append_value(text, frame, row * keys->len + i, true);
        }
        if (!flush(writer, g_string_append(text, "}\n"), FLUSH_BYTES, error))
            return false;
    }
    return true;
}

static bool write_lists(GpWriter *writer, const GpFrame *frame, int axis, size_t *index,
                        GString *text, GError **error) {
    if (axis >= MIN(frame->layout.rank, GP_MAX_AXES)) {
        append_value(text, frame, (*index)++, true);
        return flush(writer, text, FLUSH_BYTES, error);
    }
    g_string_append_c(text, '[');
    for (size_t i = 0; i < frame->layout.shape[axis]; i++)
        if (!write_lists(writer, frame, axis + 1, index, g_string_append(text, i ? "," : ""),
                         error))
            return false;
    g_string_append_c(text, ']');
    return true;
}

/* Bounds the output for a frame without values, which can still have any number of empty rows. */
static bool jsonl_accepts(const GpLayout *layout, GError **error) {
    size_t lists = 1;
    for (int axis = 0; axis < layout->rank && layout->shape[axis] > 0; axis++)
        lists *= layout->shape[axis];
    return gp_layout_count(layout) > 0 || lists <= MOST_EMPTY_ROWS ||
           gp_fail(error, GP_ERROR_DATA, "the frame has %zu rows and no values; check its shape",
                   lists);
}

static bool write_jsonl(GpWriter *writer, const GpFrame *frame, GError **error) {
    GString *text = text_of(writer);
    if (columns_of(frame))
        return write_rows(writer, frame, text, error) && end_frame(writer, error);
    size_t index = 0;
    g_autofree char *added = added_cells(frame, writer->adds | GP_ADDS_SEQ, true);
    g_string_append_printf(text, "{%s\"axes\":\"%s\",\"data\":", added, frame->layout.axes);
    return write_lists(writer, frame, 0, &index, text, error) && g_string_append(text, "}\n") &&
           end_frame(writer, error);
}

static size_t jsonl_lines_for(const GpFrame *frame, bool is_first) {
    return columns_of(frame) ? rows_of(frame) : 1;
}

const GpWriterType gp_jsonl_writer = {.extensions = {".jsonl"},
                                      .size = sizeof(TableWriter),
                                      .appends = true,
                                      .grows = true,
                                      .can_add = true,
                                      .holds = GP_HOLDS_AXES,
                                      .accepts = jsonl_accepts,
                                      .write = write_jsonl,
                                      .commit = commit_table,
                                      .close = close_table,
                                      .records_for = jsonl_lines_for,
                                      .count_records = count_lines};
