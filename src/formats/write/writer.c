#include "formats/write/writer.h"

#include "formats/extension.h"
#include "frame/color_order.h"
#include "frame/image_tags.h"
#include "frame/scale.h"
#include "frame/tags.h"
#include "util/path.h"

#include <math.h>
#include <string.h>

/* The first whose extension fits is taken. */
static const GpWriterType *const types[] = {
    &gp_ome_tiff_writer, &gp_tiff_writer, &gp_hdf5_writer, &gp_zarr_writer, &gp_npy_writer,
    &gp_raw_writer,      &gp_envi_writer, &gp_png_writer,  &gp_csv_writer,  &gp_jsonl_writer};

const char *const gp_compression_names[] = {"none", "deflate", "zstd", "blosc", "bslz4", NULL};

static bool check_type(const GpWriterType *type, const char *path, const GpLayout *layout,
                       GError **error) {
    if (gp_path_member(path) && !type->has_members)
        return gp_fail(error, GP_ERROR_CONFIG, "%s: only HDF5 and Zarr files have datasets to name",
                       path);
    return !layout || !type->accepts || type->accepts(layout, error);
}

const GpWriterType *gp_writer_type(const char *path, const GpLayout *layout, GError **error) {
    g_autofree char *file = gp_path_file(path);
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        for (const char *const *extension = types[i]->extensions; *extension; extension++)
            if (gp_has_extension(file, *extension))
                return check_type(types[i], path, layout, error) ? types[i] : NULL;
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 1; i < G_N_ELEMENTS(types); i++)
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", types[i]->extensions[0]);
    gp_set_error(error, GP_ERROR_CONFIG, "cannot tell the format of '%s'; end it with one of %s",
                 path, known->str);
    return NULL;
}

bool gp_writer_check_settings(const GpWriterType *type, GpWriteSettings settings, GError **error) {
    if (settings.tile > 0 && !(type->has_tiles && settings.tile % 16 == 0))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "tile is for TIFF files, and must be a multiple of 16");
    if (settings.compression == GP_UNCOMPRESSED || type->compressions >> settings.compression & 1)
        return true;
    g_autoptr(GString) known = g_string_new(NULL);
    for (unsigned i = 1; gp_compression_names[i]; i++)
        if (type->compressions >> i & 1)
            g_string_append_printf(known, "%s%s", known->len ? " or " : "give ",
                                   gp_compression_names[i]);
    return gp_fail(error, GP_ERROR_CONFIG, "a %s file cannot have compression %s; %s",
                   type->extensions[0], gp_compression_names[settings.compression],
                   known->len ? known->str : "write .tif, .h5 or .zarr");
}

GpWriter *gp_writer_open(const GpWriterType *type, const char *path, GpWarner warner,
                         GError **error) {
    g_autoptr(GpWriter) writer = g_malloc0(type->size);
    writer->type = type;
    writer->warner = warner;
    writer->proj = gp_proj_new();
    writer->member = g_strdup(gp_path_member(path));
    g_autofree char *file = gp_path_file(path);
    return (type->is_folder ? gp_output_open_folder : gp_output_open)(&writer->output, file, error)
               ? g_steal_pointer(&writer)
               : NULL;
}

void gp_writer_share_proj(GpWriter *writer, GpProj *proj) {
    gp_proj_unref(writer->proj);
    writer->proj = gp_proj_ref(proj);
}

/* Whether a reader would give the frame other letters. Two axes are an image in either order. */
static bool has_unusual_axes(const GpLayout *layout) {
    GpLayout unnamed = *layout;
    memset(unnamed.axes, 0, sizeof unnamed.axes);
    return layout->rank > 2 &&
           !(gp_layout_complete(&unnamed, NULL) && strcmp(unnamed.axes, layout->axes) == 0);
}

void gp_writer_warn_of_losses(const GpWriter *writer, const GpFrame *frame) {
    const GpWriterType *type = writer->type;
    const json_t *tags = gp_frame_tags(frame), *classes = json_object_get(tags, "classes");
    if (!(type->holds & GP_HOLDS_AXES) && has_unusual_axes(&frame->layout))
        gp_warn(writer->warner, "axes_lost",
                "a %s file cannot hold the axes' letters; read it with `axes: %s`, or write .tif",
                type->extensions[0], frame->layout.axes);
    const struct {
        unsigned part;
        bool is_stated;
        const char *cause, *what;
    } parts[] = {{GP_HOLDS_NODATA, !isnan(gp_tags_number(tags, "nodata", NAN)), "nodata_lost",
                  "the nodata value, so missing pixels will look valid"},
                 {GP_HOLDS_GEO, json_object_get(tags, "geo") != NULL, "geo_lost",
                  "the georeferencing and its coordinate system"},
                 {GP_HOLDS_SCALE,
                  gp_tags_have_scale(tags) || gp_tags_number(tags, "reflectance_scale", 1) != 1,
                  "scale_lost", "the values' scale and offset, which unscale applies"},
                 {GP_HOLDS_BANDS,
                  json_object_get(tags, "wavelengths") || json_object_get(tags, "bad_bands"),
                  "bands_lost", "wavelengths or bad bands"},
                 {GP_HOLDS_SPACING, gp_is_calibration(json_object_get(tags, "spacing")),
                  "spacing_lost", "the pixel size"},
                 {GP_HOLDS_PALETTE, classes && !json_object_get(classes, "names"), "palette_lost",
                  "the palette that its values index"},
                 {GP_HOLDS_MASK, json_object_get(tags, "mask") != NULL, "mask_lost",
                  "the mask, unless the source's `mask: apply` turns it into NaN"},
                 {GP_HOLDS_ORIENTATION, gp_tags_orientation(tags, false) != 1, "orientation_lost",
                  "the orientation, so the image will appear turned or mirrored"},
                 {GP_HOLDS_WHITE_IS_ZERO, json_object_get(tags, "white_is_zero") && !classes,
                  "white_is_zero_lost", "that 0 is white, so the image will appear inverted"}};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        if (parts[i].is_stated && !(type->holds & parts[i].part))
            gp_warn(writer->warner, parts[i].cause, "a %s file cannot hold %s; write .tif",
                    type->extensions[0], parts[i].what);
}

/* A TIFF can name its bands' colours, so their order is kept, except for a picture from imagezmq:
 * viewers would show that with red and blue swapped. */
const GpFrame *gp_writer_order_colors(const GpWriterType *type, const GpFrame *frame,
                                      GpFrame *spare, GError **error) {
    bool is_picture = json_object_get(frame->meta, "msg") &&
                      (frame->layout.dtype == GP_UINT8 || frame->layout.dtype == GP_UINT16);
    bool is_tiff = type == &gp_tiff_writer || type == &gp_ome_tiff_writer;
    if (!(type == &gp_png_writer || (is_tiff && is_picture)) || !gp_frame_needs_swap(frame, GP_RGB))
        return frame;
    return gp_frame_swap_red_and_blue(frame, spare, error) ? spare : NULL;
}

void gp_writer_close(GpWriter *writer) {
    if (!writer)
        return;
    if (writer->type->close)
        writer->type->close(writer);
    gp_output_close(&writer->output);
    gp_proj_unref(writer->proj);
    g_free(writer->member);
    g_free(writer);
}

bool gp_writer_commit(GpWriter *writer, GpIfExists if_exists, bool sync, GError **error) {
    return writer->type->commit ? writer->type->commit(writer, if_exists, sync, error)
                                : gp_output_commit(&writer->output, if_exists, sync, error);
}
