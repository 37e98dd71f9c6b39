/* Divides a frame into a TIFF's pages, and those into strips or tiles, and writes them. */
#pragma once

#include "formats/chunked/codecs.h"
#include "formats/image_view.h"
#include "formats/tiff/directory.h"
#include "formats/write/writer_type.h"

/* A stack has a page for each band of each image, unless they are RGB. */
typedef struct {
    GpImageView view;
    GpDtype dtype;
    size_t bits;                   /* of a sample */
    size_t pages, samples, planes; /* planes are stored apart within a page */
    size_t row_bytes, strip_rows;
    size_t tile; /* 0 for strips */
    GpCompression compression;
    bool is_stack;
} GpTiffPages;

GpTiffPages gp_tiff_pages(const GpFrame *frame, GpWriteSettings settings, bool is_ome);

/* A frame's mask is a page of one bit for each pixel. */
GpTiffPages gp_tiff_mask_page(const GpFrame *frame);

/* Appends the frame's pixels, and adds their bytes to `end`. Unless they are plain strips, the size
 * of each strip or tile is appended to `sizes`, which has uint64_t. */
bool gp_tiff_write_pixels(const GpTiffPages *pages, const GpFrame *frame, const GpCoders *coders,
                          GpOutput *output, size_t *end, GArray *sizes, GError **error);

/* Where a page's pixels start in the file, and in such sizes. */
typedef struct {
    size_t offset;
    const GArray *sizes;
    size_t first_size;
} GpTiffPlace;

/* Adds the tags for a page's pixels, and moves `place` on to the next page. */
void gp_tiff_describe_pixels(GpTiffDirectory *to, const GpTiffPages *pages, GpTiffPlace *place);
