/* PNG output: grey, grey with alpha, RGB or RGBA by the number of bands, or classes in colour. */
#include "formats/image_view.h"
#include "formats/write/deflate.h"
#include "formats/write/writer_type.h"
#include "frame/image_tags.h"
#include "frame/tags.h"
#include "frame/values.h"

#include <math.h>
#include <png.h>

enum { LONGEST_ROW = 1 << 27 };

typedef struct {
    const GpFrame *frame;
    GpImageView view;
    const json_t *colours; /* of the classes, or NULL */
    size_t pixel_bytes;
    png_structp png;
    GpOutput *output;
    GpWarner warner;
    GError **error;
} Context;

static bool accepts(const GpLayout *layout, GError **error) {
    GpImageView view = gp_image_view(layout);
    g_autofree char *given = gp_layout_describe(layout);
    if (layout->dtype != GP_UINT8 && layout->dtype != GP_UINT16)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "PNG holds uint8 or uint16, not %s; add a stretch stage, or write .tif",
                       given);
    if (view.pages != 1 || view.bands > 4 || gp_layout_count(layout) == 0 ||
        view.rows > PNG_UINT_31_MAX || view.columns > LONGEST_ROW)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "PNG holds one image of 1 to 4 bands, not %s; write .tif", given);
    return true;
}

static void fail(png_structp png, const char *message) {
    const Context *context = png_get_error_ptr(png);
    gp_set_error(context->error, GP_ERROR_IO, "%s: cannot write: %s", context->output->path,
                 message);
    png_longjmp(png, 1);
}

static void write_bytes(png_structp png, png_bytep data, size_t bytes) {
    const Context *context = png_get_io_ptr(png);
    if (!gp_output_write(context->output, data, bytes, context->error))
        png_longjmp(png, 1);
}

static void flush(png_structp png) {}

static unsigned class_at(const GpFrame *frame, size_t index) {
    return frame->layout.dtype == GP_UINT8 ? ((const uint8_t *)frame->buffer.data)[index]
                                           : ((const uint16_t *)frame->buffer.data)[index];
}

/* The colours of the frame's classes, if every pixel has one. */
static const json_t *class_colours(const GpFrame *frame) {
    const json_t *colours = json_object_get(gp_frame_tag(frame, "classes"), "colors");
    size_t count = json_array_size(colours), pixels = gp_layout_count(&frame->layout);
    if (gp_layout_size(&frame->layout, 'b') > 1)
        return NULL;
    for (size_t i = 0; i < pixels; i++)
        if (class_at(frame, i) >= count)
            return NULL;
    return colours;
}

/* With more classes than a palette holds, the image is RGB. */
static void make_classes(const Context *context, size_t row, uint8_t *line) {
    for (size_t column = 0; column < context->view.columns; column++) {
        unsigned class = class_at(context->frame, row * context->view.columns + column);
        if (context->pixel_bytes == 1)
            line[column] = (uint8_t) class;
        else
            gp_class_colour(context->colours, class, line + 3 * column);
    }
}

/* Makes a row as PNG stores it: a filter byte, then each value's difference from the pixel to its
 * left. */
static void make_row(const void *data, size_t row, uint8_t *line) {
    const Context *context = data;
    const GpImageView *view = &context->view;
    *line++ = context->colours ? PNG_FILTER_VALUE_NONE : PNG_FILTER_VALUE_SUB;
    if (context->colours) {
        make_classes(context, row, line);
        return;
    }
    size_t step = context->pixel_bytes, bytes = view->columns * step;
    memmove(line, gp_image_row(view, context->frame->buffer.data, row, 0, view->bands, line),
            bytes);
    for (size_t i = 0; view->element_bytes == 2 && i < bytes; i += 2) { /* `line` is unaligned */
        uint8_t low = line[i];
        line[i] = line[i + 1];
        line[i + 1] = low;
    }
    for (size_t i = bytes; i-- > step;)
        line[i] -= line[i - step];
}

static void set_palette(const Context *context, png_infop info) {
    png_color palette[PNG_MAX_PALETTE_LENGTH];
    png_byte alphas[PNG_MAX_PALETTE_LENGTH];
    double nodata = gp_tags_number(gp_frame_tags(context->frame), "nodata", NAN);
    size_t count = json_array_size(context->colours), translucent = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t rgb[3];
        gp_class_colour(context->colours, i, rgb);
        palette[i] = (png_color){rgb[0], rgb[1], rgb[2]};
        double alpha = gp_json_number_at(json_array_get(context->colours, i), 3);
        alphas[i] = (png_byte)((double)i == nodata ? 0 : fmax(fmin(alpha, 255), 0));
        translucent = alphas[i] < 255 ? i + 1 : translucent;
    }
    png_set_PLTE(context->png, info, palette, (int)count);
    if (translucent > 0)
        png_set_tRNS(context->png, info, alphas, (int)translucent, NULL);
}

/* Makes nodata the transparent colour, as GDAL does. Returns false if PNG cannot say it. */
static bool set_nodata(const Context *context, png_infop info, int type, double nodata) {
    if (type == PNG_COLOR_TYPE_PALETTE)
        return true;
    if (context->colours || type & PNG_COLOR_MASK_ALPHA || nodata != floor(nodata) || nodata < 0 ||
        nodata >= (context->view.element_bytes == 1 ? 1 << 8 : 1 << 16))
        return false;
    png_uint_16 value = (png_uint_16)nodata;
    png_set_tRNS(context->png, info, NULL, 0,
                 &(png_color_16){.red = value, .green = value, .blue = value, .gray = value});
    return true;
}

/* PNG states whole pixels per metre. Returns false if that is too coarse, or too fine. */
static bool set_spacing(const Context *context, png_infop info, const json_t *spacing) {
    double units = 1e9 / gp_nanometres_in(json_string_value(json_object_get(spacing, "unit")));
    double across = units / gp_tags_number(spacing, context->view.is_turned ? "y" : "x", NAN);
    double down = units / gp_tags_number(spacing, context->view.is_turned ? "x" : "y", NAN);
    if (!(across >= 500 && down >= 500 && fmax(across, down) <= PNG_UINT_31_MAX))
        return false;
    png_set_pHYs(context->png, info, (png_uint_32)lrint(across), (png_uint_32)lrint(down),
                 PNG_RESOLUTION_METER);
    return true;
}

/* Exif is a TIFF header and directory, here with the one tag. */
static void write_orientation(const Context *context) {
    int orientation = gp_tags_orientation(gp_frame_tags(context->frame), context->view.is_turned);
    const uint8_t exif[26] = {'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1,
                              1,   18,  0, 3,  0, 0, 0, 1, 0, (uint8_t)orientation};
    if (orientation != 1)
        png_write_chunk(context->png, (png_const_bytep) "eXIf", exif, sizeof exif);
}

static void write_header(const Context *context, png_infop info) {
    static const int by_bands[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                   PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    const GpImageView *view = &context->view;
    int type = !context->colours           ? by_bands[view->bands - 1]
               : context->pixel_bytes == 1 ? PNG_COLOR_TYPE_PALETTE
                                           : PNG_COLOR_TYPE_RGB;
    png_set_user_limits(context->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_IHDR(context->png, info, (png_uint_32)view->columns, (png_uint_32)view->rows,
                 context->colours ? 8 : 8 * (int)view->element_bytes, type, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (type == PNG_COLOR_TYPE_PALETTE)
        set_palette(context, info);
    double nodata = gp_tags_number(gp_frame_tags(context->frame), "nodata", NAN);
    if (!isnan(nodata) && !set_nodata(context, info, type, nodata))
        gp_warn(context->warner, "nodata_lost",
                "this .png file cannot hold the nodata value, so missing pixels will look valid; "
                "write .tif");
    const json_t *spacing = gp_frame_tag(context->frame, "spacing");
    if (spacing && !set_spacing(context, info, spacing) && gp_is_calibration(spacing))
        gp_warn(context->warner, "spacing_lost",
                "a .png file cannot hold this pixel size; write .tif");
    png_write_info(context->png, info);
    write_orientation(context);
}

/* Each setjmp has a function of its own, because longjmp skips automatic cleanup and leaves changed
 * locals undefined. */
static bool try_header(const Context *context, png_infop info) {
    if (setjmp(png_jmpbuf(context->png)))
        return false;
    write_header(context, info);
    return true;
}

static bool try_chunk(const Context *context, const char *name, const uint8_t *data, size_t bytes) {
    if (setjmp(png_jmpbuf(context->png)))
        return false;
    png_write_chunk(context->png, (png_const_bytep)name, data, bytes);
    return true;
}

static bool take_piece(const void *context, const uint8_t *piece, size_t bytes, GError **error) {
    return try_chunk(context, "IDAT", piece, bytes);
}

/* The pixels go through gp_deflate_rows, because libpng compresses on one thread and would hold up
 * a GPU pipeline. */
static bool write_png(GpWriter *writer, const GpFrame *frame, GError **error) {
    GpImageView view = gp_image_view(&frame->layout);
    Context context = {frame,
                       view,
                       class_colours(frame),
                       view.bands * view.element_bytes,
                       .output = &writer->output,
                       .warner = writer->warner,
                       .error = error};
    if (context.colours)
        context.pixel_bytes = json_array_size(context.colours) <= PNG_MAX_PALETTE_LENGTH ? 1 : 3;
    context.png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &context, fail, NULL);
    png_infop info = png_create_info_struct(context.png);
    bool ok =
        info || gp_fail(error, GP_ERROR_MEMORY, "%s: not enough host memory", writer->output.path);
    if (ok) {
        GpRowStream rows = {view.rows, 1 + view.columns * context.pixel_bytes, make_row, take_piece,
                            &context};
        png_set_write_fn(context.png, &context, write_bytes, flush);
        ok = try_header(&context, info) && gp_deflate_rows(&rows, error) &&
             try_chunk(&context, "IEND", NULL, 0);
    }
    png_destroy_write_struct(&context.png, &info);
    return ok;
}

const GpWriterType gp_png_writer = {.extensions = {".png"},
                                    .size = sizeof(GpWriter),
                                    .holds = GP_HOLDS_AXES | GP_HOLDS_PALETTE |
                                             GP_HOLDS_ORIENTATION | GP_HOLDS_SPACING |
                                             GP_HOLDS_NODATA,
                                    .accepts = accepts,
                                    .write = write_png};
