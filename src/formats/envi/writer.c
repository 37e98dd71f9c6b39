/* ENVI output: a.hdr and a.img, or a.sli for a spectral library. */
#include "formats/envi/envi.h"
#include "formats/image_view.h"
#include "formats/write/widen.h"
#include "formats/write/writer_type.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    GpWriter base; /* its output is the header */
    GpOutput data;
    GString *header;
    bool is_library;
} EnviWriter;

static bool accepts(const GpLayout *layout, GError **error) {
    g_autofree char *given = gp_layout_describe(layout);
    if (layout->axes[strspn(layout->axes, "zyxb")])
        return gp_fail(error, GP_ERROR_CONFIG,
                       "ENVI has the axes y, x and b, not those of %s; write .tif or .npy", given);
    return (gp_image_view(layout).pages == 1 && gp_layout_count(layout) > 0) ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "ENVI holds one image with any number of bands, not %s; write .tif or .npy",
                   given);
}

static bool is_library(const GpFrame *frame) {
    return frame->layout.rank == 2 && frame->layout.axes[1] == 'b' &&
           json_array_size(gp_frame_tag(frame, "spectra_names")) == frame->layout.shape[0];
}

static char *data_path(const char *header, bool library) {
    g_autofree char *stem = g_strndup(header, strlen(header) - strlen(".hdr"));
    bool has_extension = g_regex_match_simple("\\.(img|sli|dat|raw|bsq|bil|bip)$", stem,
                                              G_REGEX_CASELESS | G_REGEX_RAW, 0);
    return g_strconcat(stem, has_extension ? "" : library ? ".sli" : ".img", NULL);
}

static char *companion(const char *path, const GpFrame *frame) {
    return data_path(path, is_library(frame));
}

static GpDtype stored_dtype(GpDtype dtype) {
    return gp_envi_type_code(dtype) ? dtype : dtype == GP_INT8 ? GP_INT16 : gp_dtype_working(dtype);
}

static const char *interleave(const GpLayout *layout) {
    int position = gp_layout_find(layout, 'b');
    if (gp_layout_size(layout, 'b') == 1 || (position == 0 && layout->rank > 1))
        return "bsq";
    GpImageView view = gp_image_view(layout);
    size_t after = gp_layout_span(layout, position + 1, layout->rank);
    if (position == layout->rank - 1 || (after == 1 && layout->rank > 3))
        return "bip";
    return after == view.columns ? "bil" : "bsq";
}

static bool describe(EnviWriter *envi, const GpFrame *frame, GError **error) {
    GpImageView view = gp_image_view(&frame->layout);
    GpDtype dtype = stored_dtype(frame->layout.dtype);
    bool library = envi->is_library = is_library(frame);
    json_t *given = json_object_get(frame->meta, "gpipe");
    g_autoptr(json_t) tags = json_deep_copy(given);
    if (!library)
        json_object_del(tags, "spectra_names");
    if (view.bands > 1 || gp_dtype_kind(dtype) == 'f')
        json_object_del(tags, "classes");
    const char *type = json_object_get(tags, "classes") ? "Classification" : "Standard";
    GString *header = envi->header = envi->header ? envi->header : g_string_new(NULL);
    g_string_printf(header,
                    "ENVI\nsamples = %zu\nlines = %zu\nbands = %zu\nheader offset = 0\n"
                    "file type = ENVI %s\ndata type = %d\ninterleave = %s\nbyte order = 0\n",
                    library ? view.bands : view.columns, library ? view.columns : view.rows,
                    library ? 1 : view.bands, library ? "Spectral Library" : type,
                    gp_envi_type_code(dtype), library ? "bsq" : interleave(&frame->layout));
    if (!gp_envi_write_geo(header, &envi->base, json_object_get(tags, "geo"), view.is_turned,
                           error)) {
        g_prefix_error(error, "%s: ", envi->base.output.path);
        return false;
    }
    gp_envi_write_tags(header, tags, &view, dtype);
    return true;
}

static bool extend_envi(GpWriter *writer, const GpFrame *part, const GpFrame *whole,
                        GError **error) {
    EnviWriter *envi = (EnviWriter *)writer;
    return describe(envi, whole, error) &&
           gp_write_widened(&envi->data, part, stored_dtype(part->layout.dtype), error);
}

static bool write_envi(GpWriter *writer, const GpFrame *frame, GError **error) {
    g_autofree char *path = companion(writer->output.path, frame);
    return gp_output_open(&((EnviWriter *)writer)->data, path, error) &&
           extend_envi(writer, frame, frame, error);
}

static void take_free_number(EnviWriter *envi) {
    g_autofree char *wanted = g_strdup(envi->base.output.path);
    for (size_t number = gp_free_number(wanted);
         access(envi->base.output.path, F_OK) == 0 || access(envi->data.path, F_OK) == 0;
         number++) {
        g_free(envi->base.output.path);
        g_free(envi->data.path);
        envi->base.output.path = gp_numbered_name(wanted, number);
        envi->data.path = data_path(envi->base.output.path, envi->is_library);
    }
}

/* An old header is removed first and the new one is named last, so that no header ever appears
 * beside other data than its own. */
static bool commit_envi(GpWriter *writer, GpIfExists if_exists, bool sync, GError **error) {
    EnviWriter *envi = (EnviWriter *)writer;
    if (!gp_output_write(&writer->output, envi->header->str, envi->header->len, error) ||
        !gp_output_flush(&envi->data, sync, error) ||
        !gp_output_flush(&writer->output, sync, error))
        return false;
    if (if_exists == GP_NUMBER)
        take_free_number(envi);
    if (if_exists == GP_REPLACE && unlink(writer->output.path) != 0 && errno != ENOENT)
        return gp_fail_errno(error, "replace", writer->output.path);
    if_exists = if_exists == GP_REPLACE || if_exists == GP_VERIFY ? if_exists : GP_FAIL;
    return gp_output_commit(&envi->data, if_exists, sync, error) &&
           gp_output_commit(&writer->output, if_exists, sync, error);
}

static void close_envi(GpWriter *writer) {
    EnviWriter *envi = (EnviWriter *)writer;
    gp_output_close(&envi->data);
    if (envi->header)
        g_string_free(envi->header, TRUE);
}

const GpWriterType gp_envi_writer = {
    .extensions = {".hdr"},
    .size = sizeof(EnviWriter),
    .holds = GP_HOLDS_ALL & ~(GP_HOLDS_MASK | GP_HOLDS_ORIENTATION | GP_HOLDS_WHITE_IS_ZERO),
    .accepts = accepts,
    .write = write_envi,
    .can_extend = gp_has_rows_first,
    .extend = extend_envi,
    .commit = commit_envi,
    .close = close_envi,
    .companion = companion};
