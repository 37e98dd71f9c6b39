/* PNG output: grey, grey with alpha, RGB or RGBA by the number of bands, or classes in colour. */
#include "formats/values.h"
#include "formats/writer.h"

#include <png.h>
#include <zlib.h>

typedef struct {
    GpOutput *output;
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
        MAX(view.rows, view.columns) > PNG_UINT_31_MAX)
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
    return frame->layout.dtype == GP_UINT8 ? ((const uint8_t *)frame->data)[index]
                                           : ((const uint16_t *)frame->data)[index];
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
static void write_classes(png_structp png, png_infop info, const GpFrame *frame,
                          const json_t *colours, uint8_t *line) {
    GpImageView view = gp_image_view(&frame->layout);
    size_t count = json_array_size(colours);
    bool indexed = count <= PNG_MAX_PALETTE_LENGTH;
    png_set_IHDR(png, info, (png_uint_32)view.columns, (png_uint_32)view.rows, 8,
                 indexed ? PNG_COLOR_TYPE_PALETTE : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (indexed) {
        png_color palette[PNG_MAX_PALETTE_LENGTH];
        for (size_t i = 0; i < count; i++) {
            uint8_t rgb[3];
            gp_class_colour(colours, i, rgb);
            palette[i] = (png_color){rgb[0], rgb[1], rgb[2]};
        }
        png_set_PLTE(png, info, palette, (int)count);
    }
    png_write_info(png, info);
    for (size_t row = 0, pixel = 0; row < view.rows; row++) {
        for (size_t column = 0; column < view.columns; column++, pixel++) {
            if (indexed)
                line[column] = (uint8_t)class_at(frame, pixel);
            else
                gp_class_colour(colours, class_at(frame, pixel), line + 3 * column);
        }
        png_write_row(png, line);
    }
}

static void write_values(png_structp png, png_infop info, const GpFrame *frame, void *spare) {
    static const int colours[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                  PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    GpImageView view = gp_image_view(&frame->layout);
    png_set_IHDR(png, info, (png_uint_32)view.columns, (png_uint_32)view.rows,
                 8 * (int)view.element_bytes, colours[view.bands - 1], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    /* Sensor images are noisy: searching for matches costs much time and finds few. */
    png_set_filter(png, 0, PNG_FILTER_SUB);
    png_set_compression_strategy(png, Z_RLE);
    png_set_compression_buffer_size(png, 1 << 18);
    png_write_info(png, info);
    png_set_swap(png);
    for (size_t row = 0; row < view.rows; row++)
        png_write_row(png, gp_image_row(&view, frame->data, row, 0, view.bands, spare));
}

static void write_image(png_structp png, png_infop info, const GpFrame *frame, void *spare) {
    const json_t *colours = class_colours(frame);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    if (colours)
        write_classes(png, info, frame, colours, spare);
    else
        write_values(png, info, frame, spare);
    png_write_end(png, NULL);
}

/* Alone in its function, because longjmp skips cleanup and spoils locals. */
static bool try_write_image(png_structp png, png_infop info, const GpFrame *frame, void *spare) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    write_image(png, info, frame, spare);
    return true;
}

static bool write_png(GpWriter *writer, const GpFrame *frame, GError **error) {
    GpImageView view = gp_image_view(&frame->layout);
    Context context = {&writer->output, error};
    g_autofree void *spare = g_try_malloc(view.columns * MAX(view.bands * view.element_bytes, 3));
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &context, fail, NULL);
    png_infop info = png_create_info_struct(png);
    bool ok = (spare && info) ||
              gp_fail(error, GP_ERROR_MEMORY, "%s: not enough host memory", writer->output.path);
    if (ok) {
        png_set_write_fn(png, &context, write_bytes, flush);
        ok = try_write_image(png, info, frame, spare);
    }
    png_destroy_write_struct(&png, &info);
    return ok;
}

const GpWriterType gp_png_writer = {
    .extensions = {".png"}, .size = sizeof(GpWriter), .accepts = accepts, .write = write_png};
