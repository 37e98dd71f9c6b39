#include "formats/tiff/pixels.h"

#include "formats/chunked/box.h"
#include "formats/chunked/encode.h"
#include "formats/tiff/color.h"
#include "formats/tiff/imagej.h"

#include <string.h>

enum { STRIP_BYTES = 1 << 20, COMPRESSED_STRIP_BYTES = 256 << 10 };
enum { USUAL_TILE = 512, LONGEST_UNTILED = 4096 };

/* Whether a single image came from a hyperstack and can go back into one. Bands that are
 * interleaved stay so, because a strip's rows are written as they come. */
static bool is_in_hyperstack(const GpFrame *frame, const GpImageView *view) {
    return gp_frame_tag(frame, "hyperstack") && !gp_frame_tag(frame, "geo") &&
           !gp_frame_tag(frame, "mask") && gp_imagej_can_describe(&frame->layout) &&
           (view->bands == 1 || frame->layout.axes[0] == 'b' || gp_tiff_is_rgb(frame));
}

GpTiffPages gp_tiff_pages(const GpFrame *frame, GpWriteSettings settings, bool is_ome) {
    const GpLayout *layout = &frame->layout;
    GpImageView view = gp_image_view(layout);
    bool is_compressed = settings.compression != GP_UNCOMPRESSED;
    GpTiffPages pages = {.view = view,
                         /* Other software has no cint8. */
                         .dtype = layout->dtype == GP_CINT8 ? GP_CINT16 : layout->dtype,
                         .tile = settings.tile,
                         .compression = settings.compression,
                         .is_stack = is_ome || view.is_stack || is_in_hyperstack(frame, &view)};
    pages.bits = 8 * gp_dtype_size(pages.dtype);
    pages.samples = !pages.is_stack || gp_tiff_is_rgb(frame) ? view.bands : 1;
    pages.pages = view.pages * view.bands / pages.samples;
    pages.planes = !pages.is_stack && view.band_stride > view.column_stride ? pages.samples : 1;
    pages.row_bytes = view.columns * pages.samples / pages.planes * gp_dtype_size(pages.dtype);
    pages.strip_rows = CLAMP(
        (is_compressed ? COMPRESSED_STRIP_BYTES : STRIP_BYTES) / pages.row_bytes, 1, view.rows);
    if (!pages.tile && (is_compressed || is_ome) &&
        MAX(view.rows, view.columns) > LONGEST_UNTILED &&
        MIN(view.rows, view.columns) >= USUAL_TILE)
        pages.tile = pages.samples > 4 * pages.planes ? USUAL_TILE / 4 : USUAL_TILE;
    return pages;
}

GpTiffPages gp_tiff_mask_page(const GpFrame *frame) {
    GpTiffPages pages = {
        gp_image_view(&frame->layout), GP_UINT8, .bits = 1, .pages = 1, .samples = 1, .planes = 1};
    pages.row_bytes = gp_divide_up(pages.view.columns, 8);
    pages.strip_rows = CLAMP(STRIP_BYTES / pages.row_bytes, 1, pages.view.rows);
    return pages;
}

static bool is_encoded(const GpTiffPages *pages) {
    return pages->tile > 0 || pages->compression != GP_UNCOMPRESSED;
}

/* Each integer is then stored less the one to its left. */
static bool has_predictor(const GpTiffPages *pages) {
    return pages->compression != GP_UNCOMPRESSED && gp_dtype_kind(pages->dtype) != 'f' &&
           !gp_dtype_is_complex(pages->dtype) && pages->bits <= 32;
}

/* A frame's strips or tiles, as a grid of planes x rows x columns. */
typedef struct {
    const GpTiffPages *pages;
    size_t shape[3];
    GpBox whole, cells;
    const GpFrame *frame;
    GpOutput *output;
    size_t *end;
    GArray *sizes;
} Grid;

static Grid grid_of(const GpTiffPages *pages) {
    Grid grid = {
        .pages = pages,
        .shape = {1, pages->tile ? pages->tile : pages->strip_rows,
                  pages->tile ? pages->tile : pages->view.columns},
        .whole = {.rank = 3,
                  .count = {pages->pages * pages->planes, pages->view.rows, pages->view.columns}}};
    grid.cells = gp_box_cells(&grid.whole, grid.shape);
    return grid;
}

static void subtract_neighbours(char *data, size_t rows, size_t row_values, size_t samples,
                                size_t size) {
    for (char *row = data; row < data + rows * row_values * size; row += row_values * size) {
        for (size_t i = row_values - 1; size == 1 && i >= samples; i--)
            ((uint8_t *)row)[i] -= ((uint8_t *)row)[i - samples];
        for (size_t i = row_values - 1; size == 2 && i >= samples; i--)
            ((uint16_t *)row)[i] -= ((uint16_t *)row)[i - samples];
        for (size_t i = row_values - 1; size == 4 && i >= samples; i--)
            ((uint32_t *)row)[i] -= ((uint32_t *)row)[i - samples];
    }
}

/* The values point into the frame if they lie there as the file needs them. A tile is padded with
 * zeros, and the last strip is short. */
static bool gather(const void *data, size_t nth, GpScratch *spare, GpBytes *values,
                   GError **error) {
    const Grid *grid = data;
    const GpTiffPages *pages = grid->pages;
    const GpImageView *view = &pages->view;
    GpBox cell = gp_box_chunk(&grid->cells, grid->shape, nth),
          held = gp_box_common(&cell, &grid->whole);
    size_t samples = pages->samples / pages->planes, band = cell.start[0] * samples;
    GpBox part = {.rank = 3, .count = {held.count[1], held.count[2], samples}},
          room = {.rank = 3,
                  .count = {pages->tile ? pages->tile : held.count[1], cell.count[2], samples}};
    GpStrided from = {grid->frame->buffer.data,
                      gp_image_page_offset(view, band / view->bands) +
                          band % view->bands * view->band_stride +
                          cell.start[1] * view->row_stride + cell.start[2] * view->column_stride,
                      {view->row_stride, view->column_stride, view->band_stride}};
    bool is_whole = gp_box_count(&part) == gp_box_count(&room),
         widens = grid->frame->layout.dtype == GP_CINT8;
    *values = (GpBytes){from.data + from.offset, gp_box_count(&room) * pages->bits / 8};
    if (is_whole && !widens && !has_predictor(pages) &&
        gp_strided_is_dense(&from, &part, NULL, view->element_bytes))
        return true;
    if (!(values->data = gp_scratch_reserve(spare, values->bytes, error)))
        return false;
    memset(spare->data, 0, is_whole ? 0 : values->bytes);
    gp_box_copy(gp_strided_dense(spare->data, &room, NULL, view->element_bytes), from, &part,
                view->element_bytes, NULL);
    for (size_t i = widens ? values->bytes / 2 : 0; i-- > 0;)
        ((int16_t *)spare->data)[i] = (int16_t)((const int8_t *)spare->data)[i];
    if (has_predictor(pages))
        subtract_neighbours(spare->data, room.count[0], room.count[1] * samples, samples,
                            pages->bits / 8);
    return true;
}

static bool append(const Grid *grid, GpBytes bytes, GError **error) {
    *grid->end += bytes.bytes;
    return gp_output_write(grid->output, bytes.data, bytes.bytes, error);
}

static bool store(const void *data, size_t nth, GpBytes stored, GError **error) {
    const Grid *grid = data;
    g_array_append_vals(grid->sizes, &(uint64_t){stored.bytes}, 1);
    return append(grid, stored, error);
}

/* Strips that follow each other in the frame are written as one. */
static bool write_plain(const Grid *grid, GpScratch *spare, GError **error) {
    GpBytes run = {0}, strip = {0};
    for (size_t nth = 0, count = gp_box_count(&grid->cells); nth < count; nth++) {
        if (!gather(grid, nth, spare, &strip, error))
            return false;
        if (run.bytes > 0 && strip.data == run.data + run.bytes) {
            run.bytes += strip.bytes;
            continue;
        }
        bool is_copy = strip.data == spare->data;
        if (!append(grid, run, error) || (is_copy && !append(grid, strip, error)))
            return false;
        run = is_copy ? (GpBytes){0} : strip;
    }
    return append(grid, run, error);
}

bool gp_tiff_write_pixels(const GpTiffPages *pages, const GpFrame *frame, const GpCoders *coders,
                          GpOutput *output, size_t *end, GArray *sizes, GError **error) {
    Grid grid = grid_of(pages);
    grid.frame = frame, grid.output = output, grid.end = end, grid.sizes = sizes;
    GpCodecs codecs = {pages->compression != GP_UNCOMPRESSED,
                       {{.kind = pages->compression == GP_ZSTD ? GP_CODEC_ZSTD : GP_CODEC_ZLIB}}};
    GpEncoding encoding = {&codecs, gp_box_count(&grid.cells), gather, store, &grid};
    return is_encoded(pages) ? gp_encode_chunks(&encoding, coders, error)
                             : write_plain(&grid, &coders->at[0].plain, error);
}

static size_t sample_format(GpDtype dtype) {
    char kind = gp_dtype_kind(dtype);
    if (gp_dtype_is_complex(dtype))
        return kind == 'f' ? SAMPLEFORMAT_COMPLEXIEEEFP : SAMPLEFORMAT_COMPLEXINT;
    return kind == 'f' ? SAMPLEFORMAT_IEEEFP : kind == 'i' ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT;
}

void gp_tiff_describe_pixels(GpTiffDirectory *to, const GpTiffPages *pages, GpTiffPlace *place) {
    Grid grid = grid_of(pages);
    size_t rows = pages->view.rows, samples = pages->samples,
           count = gp_box_count(&grid.cells) / pages->pages;
    g_autofree uint64_t *offsets = g_new(uint64_t, count), *sizes = g_new(uint64_t, count);
    for (size_t i = 0; i < count; place->offset += sizes[i++]) {
        size_t top = i % grid.cells.count[1] * pages->strip_rows;
        offsets[i] = place->offset;
        sizes[i] = is_encoded(pages) ? g_array_index(place->sizes, uint64_t, place->first_size++)
                                     : MIN(pages->strip_rows, rows - top) * pages->row_bytes;
    }
    gp_tiff_directory_add_long(to, TIFFTAG_IMAGEWIDTH, pages->view.columns);
    gp_tiff_directory_add_long(to, TIFFTAG_IMAGELENGTH, rows);
    gp_tiff_directory_add_long(to, pages->tile ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP,
                               grid.shape[1]);
    if (pages->tile)
        gp_tiff_directory_add_long(to, TIFFTAG_TILEWIDTH, pages->tile);
    gp_tiff_directory_add(to, pages->tile ? TIFFTAG_TILEOFFSETS : TIFFTAG_STRIPOFFSETS, TIFF_LONG8,
                          count, offsets);
    gp_tiff_directory_add(to, pages->tile ? TIFFTAG_TILEBYTECOUNTS : TIFFTAG_STRIPBYTECOUNTS,
                          TIFF_LONG8, count, sizes);
    gp_tiff_directory_add_shorts(to, TIFFTAG_SAMPLESPERPIXEL, 1, samples);
    gp_tiff_directory_add_shorts(to, TIFFTAG_BITSPERSAMPLE, samples, pages->bits);
    gp_tiff_directory_add_shorts(to, TIFFTAG_SAMPLEFORMAT, samples, sample_format(pages->dtype));
    gp_tiff_directory_add_shorts(to, TIFFTAG_COMPRESSION, 1,
                                 pages->compression == GP_DEFLATE ? COMPRESSION_ADOBE_DEFLATE
                                 : pages->compression == GP_ZSTD  ? COMPRESSION_ZSTD
                                                                  : COMPRESSION_NONE);
    if (has_predictor(pages))
        gp_tiff_directory_add_shorts(to, TIFFTAG_PREDICTOR, 1, PREDICTOR_HORIZONTAL);
    gp_tiff_directory_add_shorts(to, TIFFTAG_PLANARCONFIG, 1,
                                 pages->planes > 1 ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
}
