/* Frames to files. The extension chooses the format. */
#pragma once

#include "core/frame.h"
#include "formats/output.h"

typedef struct GpWriterType GpWriterType;

/* Formats extend this. */
typedef struct {
    const GpWriterType *type;
    GpOutput output;
} GpWriter;

struct GpWriterType {
    const char *extensions[3];
    size_t size;
    bool appends;                                            /* a file can hold several frames */
    bool (*accepts)(const GpLayout *layout, GError **error); /* optional */
    bool (*write)(GpWriter *writer, const GpFrame *frame, GError **error);
    void (*close)(GpWriter *writer); /* optional */
};

extern const GpWriterType gp_npy_writer, gp_png_writer, gp_raw_writer, gp_tiff_writer;

const GpWriterType *gp_writer_type(const char *path, GError **error);

/* The file is complete after each successful write. Commit `output` to keep it. */
GpWriter *gp_writer_open(const GpWriterType *type, const char *path, GError **error);
void gp_writer_close(GpWriter *writer);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpWriter, gp_writer_close)

/* A frame as image formats see it. Of the axes other than b, the last two as stored are rows and
 * columns, and those before them count pages. Strides are in bytes. */
typedef struct {
    size_t pages, rows, columns, bands;
    size_t page_stride, row_stride, column_stride, band_stride;
    size_t element_bytes;
} GpImageView;

GpImageView gp_image_view(const GpLayout *layout);

/* One row with `bands` values per pixel, from `first_band` on. The result points into the frame
 * if the row lies there in that order, and otherwise into `spare`. */
const void *gp_image_row(const GpImageView *view, const void *page, size_t row, size_t first_band,
                         size_t bands, void *spare);
