/* Uncompressed TIFF, a page for each image. A frame's axes, seq, time and meta go into its
 * ImageDescription as JSON. */
#include "formats/tiff_writer.h"

#include "formats/tiff_handle.h"
#include "formats/writer.h"

#include <string.h>

/* With room for the directory that follows the data. */
size_t gp_tiff_classic_bytes = ((size_t)1 << 32) - (32 << 20);

enum { STRIP_BYTES = 1 << 20 };

typedef struct {
    GpWriter base;
    TIFF *tiff;
} TiffWriter;

static bool accepts(const GpLayout *layout, GError **error) {
    GpImageView view = gp_image_view(layout);
    g_autofree char *given = gp_layout_describe(layout);
    if (gp_layout_count(layout) == 0 || view.bands > UINT16_MAX ||
        MAX(view.rows, view.columns) > INT32_MAX)
        return gp_fail(
            error, GP_ERROR_CONFIG,
            "TIFF holds 1 to 65535 bands and 1 to 2^31 - 1 rows and columns, not %s; write .npy",
            given);
    return true;
}

/* Other software has no cint8. */
static GpDtype stored_dtype(GpDtype dtype) {
    return dtype == GP_CINT8 ? GP_CINT16 : dtype;
}

static int sample_format(GpDtype dtype) {
    char kind = gp_dtype_kind(dtype);
    if (gp_dtype_is_complex(dtype))
        return kind == 'f' ? SAMPLEFORMAT_COMPLEXIEEEFP : SAMPLEFORMAT_COMPLEXINT;
    return kind == 'f' ? SAMPLEFORMAT_IEEEFP : kind == 'i' ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT;
}

typedef struct {
    GpDtype dtype;
    GpImageView view;
    size_t planes, plane_bands, strip_rows, row_bytes;
    char *spare; /* a strip, as stored */
} Pages;

static bool set_page_tags(TIFF *tiff, const Pages *pages) {
    const GpImageView *view = &pages->view;
    bool rgb = pages->dtype == GP_UINT8 && pages->plane_bands == 3;
    g_autofree uint16_t *extras = g_new0(uint16_t, view->bands);
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)view->columns) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)view->rows) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)view->bands) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE,
                        8 * (int)gp_dtype_size(stored_dtype(pages->dtype))) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, sample_format(pages->dtype)) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
                        pages->planes > 1 ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                        rgb ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK) &&
           TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)pages->strip_rows) &&
           (rgb || view->bands == 1 ||
            TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, (int)view->bands - 1, extras));
}

static void *strip_data(const Pages *pages, const char *page, size_t plane, size_t top,
                        size_t rows) {
    const GpImageView *view = &pages->view;
    for (size_t i = 0; i < rows; i++) {
        char *to = pages->spare + i * pages->row_bytes;
        const int8_t *row = gp_image_row(view, page, top + i, plane, pages->plane_bands, to);
        if (pages->dtype == GP_CINT8) {
            for (size_t part = pages->row_bytes / 2;
                 part-- > 0;) /* backwards: it may be in place */
                ((int16_t *)to)[part] = (int16_t)row[part];
        } else if ((const char *)row != to) {
            if (view->row_stride == pages->row_bytes)
                return (void *)row;
            memcpy(to, row, pages->row_bytes);
        }
    }
    return pages->spare;
}

static bool write_strips(TIFF *tiff, const Pages *pages, const char *page) {
    uint32_t strip = 0;
    for (size_t plane = 0; plane < pages->planes; plane++) {
        for (size_t top = 0; top < pages->view.rows; top += pages->strip_rows) {
            size_t rows = MIN(pages->strip_rows, pages->view.rows - top);
            if (TIFFWriteRawStrip(tiff, strip++, strip_data(pages, page, plane, top, rows),
                                  (tmsize_t)(rows * pages->row_bytes)) < 0)
                return false;
        }
    }
    return true;
}

static bool copy_tags(TIFF *from, TIFF *to) {
    static const uint32_t shorts[] = {TIFFTAG_SAMPLESPERPIXEL, TIFFTAG_BITSPERSAMPLE,
                                      TIFFTAG_SAMPLEFORMAT,    TIFFTAG_PLANARCONFIG,
                                      TIFFTAG_PHOTOMETRIC,     TIFFTAG_COMPRESSION};
    static const uint32_t longs[] = {TIFFTAG_IMAGEWIDTH, TIFFTAG_IMAGELENGTH, TIFFTAG_ROWSPERSTRIP};
    uint16_t count = 0;
    uint32_t size = 0;
    void *values = NULL;
    bool ok = true;
    for (size_t i = 0; i < G_N_ELEMENTS(shorts); i++)
        ok &= TIFFGetField(from, shorts[i], &count) && TIFFSetField(to, shorts[i], count);
    for (size_t i = 0; i < G_N_ELEMENTS(longs); i++)
        ok &= TIFFGetField(from, longs[i], &size) && TIFFSetField(to, longs[i], size);
    if (TIFFGetField(from, TIFFTAG_EXTRASAMPLES, &count, &values))
        ok &= TIFFSetField(to, TIFFTAG_EXTRASAMPLES, count, values) != 0;
    if (TIFFGetField(from, TIFFTAG_IMAGEDESCRIPTION, &values))
        ok &= TIFFSetField(to, TIFFTAG_IMAGEDESCRIPTION, values) != 0;
    return ok;
}

static bool copy_page(TIFF *from, TIFF *to) {
    tmsize_t capacity = TIFFStripSize(from);
    g_autofree void *data = g_try_malloc((size_t)capacity);
    if (!data || !copy_tags(from, to))
        return false;
    for (uint32_t strip = 0; strip < TIFFNumberOfStrips(from); strip++) {
        tmsize_t bytes = TIFFReadRawStrip(from, strip, data, capacity);
        if (bytes < 0 || TIFFWriteRawStrip(to, strip, data, bytes) < 0)
            return false;
    }
    return TIFFWriteDirectory(to);
}

/* A series has no known length, and not all software reads BigTIFF. So a file starts classic,
 * and its pages are copied over once if it outgrows that. */
static bool become_big(TiffWriter *writer, GError **error) {
    g_auto(GpOutput) classic = writer->base.output;
    writer->base.output = (GpOutput){0};
    g_clear_pointer(&writer->tiff, TIFFClose);
    g_autoptr(TIFF) from = gp_tiff_open(classic.fd, "rc", error);
    if (!from || !gp_output_open(&writer->base.output, classic.path, error))
        return false;
    writer->tiff = gp_tiff_open(writer->base.output.fd, "w8", error);
    while (writer->tiff) {
        if (!copy_page(from, writer->tiff))
            return gp_tiff_fail(error);
        if (TIFFLastDirectory(from))
            return true;
        if (!TIFFReadDirectory(from))
            return gp_tiff_fail(error);
    }
    return false;
}

static bool make_room(TiffWriter *writer, size_t bytes, GError **error) {
    TIFF *tiff = writer->tiff;
    if (!tiff) {
        writer->tiff =
            gp_tiff_open(writer->base.output.fd, bytes > gp_tiff_classic_bytes ? "w8" : "w", error);
        return writer->tiff != NULL;
    }
    return TIFFIsBigTIFF(tiff) ||
           TIFFGetSizeProc(tiff)(TIFFClientdata(tiff)) + bytes <= gp_tiff_classic_bytes ||
           become_big(writer, error);
}

static char *describe_frame(const GpFrame *frame) {
    g_autoptr(json_t) description = json_pack(
        "{si ss sI sI sO*}", "gpipe", 1, "axes", frame->layout.axes, "seq", (json_int_t)frame->seq,
        "time_ns", (json_int_t)frame->time_ns, "meta", frame->meta);
    return json_dumps(description, JSON_ENSURE_ASCII);
}

static bool write_pages(TiffWriter *writer, const GpFrame *frame, GError **error) {
    Pages pages = {.dtype = frame->layout.dtype, .view = gp_image_view(&frame->layout)};
    const GpImageView *view = &pages.view;
    pages.planes = view->band_stride > view->column_stride ? view->bands : 1;
    pages.plane_bands = view->bands / pages.planes;
    pages.row_bytes = view->columns * pages.plane_bands * gp_dtype_size(stored_dtype(pages.dtype));
    pages.strip_rows = CLAMP(STRIP_BYTES / pages.row_bytes, 1, view->rows);
    g_autofree char *spare = pages.spare = g_try_malloc(pages.strip_rows * pages.row_bytes);
    g_autofree char *description = describe_frame(frame);
    if (!spare || !description)
        return gp_fail(error, GP_ERROR_MEMORY, "not enough host memory");

    size_t page_bytes = pages.planes * (view->rows * pages.row_bytes + 8) + 8 * view->bands + 256;
    if (!make_room(writer, view->pages * page_bytes + strlen(description), error))
        return false;
    for (size_t page = 0; page < view->pages; page++) {
        TIFF *tiff = writer->tiff;
        if (!set_page_tags(tiff, &pages) ||
            (page == 0 && !TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description)) ||
            !write_strips(tiff, &pages, (const char *)frame->data + page * view->page_stride) ||
            !TIFFWriteDirectory(tiff))
            return gp_tiff_fail(error);
    }
    return true;
}

static bool write_tiff(GpWriter *writer, const GpFrame *frame, GError **error) {
    g_autofree char *path = g_strdup(writer->output.path);
    bool ok = write_pages((TiffWriter *)writer, frame, error);
    if (!ok)
        g_prefix_error(error, "%s: cannot write: ", path);
    return ok;
}

static void close_tiff(GpWriter *writer) {
    g_clear_pointer(&((TiffWriter *)writer)->tiff, TIFFClose);
}

const GpWriterType gp_tiff_writer = {.extensions = {".tif", ".tiff"},
                                     .size = sizeof(TiffWriter),
                                     .appends = true,
                                     .accepts = accepts,
                                     .write = write_tiff,
                                     .close = close_tiff};
