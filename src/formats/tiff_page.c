#include "formats/tiff_page.h"

#include "core/text.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { PLAIN_CHUNK_BYTES = 2 << 20 };

static uint16_t short_field(TIFF *tiff, uint32_t tag, uint16_t fallback) {
    uint16_t value = 0;
    return TIFFGetField(tiff, tag, &value) ? value : fallback;
}

static uint32_t long_field(TIFF *tiff, uint32_t tag, uint32_t fallback) {
    uint32_t value = 0;
    return TIFFGetField(tiff, tag, &value) ? value : fallback;
}

static uint16_t compression_of(TIFF *tiff) {
    return short_field(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
}

static bool is_ycbcr(TIFF *tiff) {
    return short_field(tiff, TIFFTAG_PHOTOMETRIC, 0) == PHOTOMETRIC_YCBCR &&
           short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) == 3;
}

static bool is_planar(TIFF *tiff) {
    return short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
}

static bool codec_gives_rgb(TIFF *tiff) {
    return compression_of(tiff) == COMPRESSION_JPEG && is_ycbcr(tiff) && !is_planar(tiff);
}

static void set_up_codec(TIFF *tiff) {
    uint16_t compression = compression_of(tiff);
    if (codec_gives_rgb(tiff))
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    if (compression == COMPRESSION_SGILOG || compression == COMPRESSION_SGILOG24)
        TIFFSetField(tiff, TIFFTAG_SGILOGDATAFMT, SGILOGDATAFMT_FLOAT);
}

bool gp_tiff_page_select(TIFF *tiff, uint64_t directory, GError **error) {
    if (TIFFCurrentDirOffset(tiff) != directory && !TIFFSetSubDirectory(tiff, directory))
        return gp_tiff_fail(error);
    set_up_codec(tiff);
    gp_tiff_set_error(NULL);
    return true;
}

static bool choose_dtype(TIFF *tiff, GpTiffPage *page, GError **error) {
    int bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    int format = short_field(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    bool is_complex = format == SAMPLEFORMAT_COMPLEXINT || format == SAMPLEFORMAT_COMPLEXIEEEFP;
    bool is_float = format == SAMPLEFORMAT_IEEEFP || format == SAMPLEFORMAT_COMPLEXIEEEFP;
    page->kind = (char)(is_float ? 'f' : is_complex || format == SAMPLEFORMAT_INT ? 'i' : 'u');
    int part = page->part_bits = is_complex ? bits / 2 : bits;
    size_t bytes = 1;
    while (8 * bytes < (size_t)part)
        bytes *= 2;
    bool whole = 8 * bytes == (size_t)part;
    if (is_complex && !is_float && bits == 64)
        page->dtype = GP_COMPLEX128;
    else if (is_complex && whole && bits % 2 == 0)
        page->dtype = gp_dtype_find(page->kind, 2 * bytes, true);
    else if (!is_complex && part > 0 && (whole || !is_float || part == 24))
        page->dtype = gp_dtype_find(page->kind, bytes, false);
    return page->dtype != GP_NO_DTYPE ||
           gp_fail(error, GP_ERROR_DATA,
                   "%d-bit samples of SampleFormat %d are not supported; convert them to a "
                   "standard type",
                   bits, format);
}

static bool measure_chunks(TIFF *tiff, GpTiffPage *page, GError **error) {
    page->tiled = TIFFIsTiled(tiff);
    page->chunk_columns = page->tiled ? long_field(tiff, TIFFTAG_TILEWIDTH, 0) : page->columns;
    page->chunk_rows = page->tiled
                           ? long_field(tiff, TIFFTAG_TILELENGTH, 0)
                           : MIN(long_field(tiff, TIFFTAG_ROWSPERSTRIP, UINT32_MAX), page->rows);
    GpLayout image = {page->dtype, 3, .shape = {page->rows, page->columns, page->samples}};
    GpLayout chunk = {page->dtype, 3,
                      .shape = {page->chunk_rows, page->chunk_columns, page->samples}};
    if (!gp_layout_complete(&image, error) || !gp_layout_complete(&chunk, error))
        return false;
    return (page->rows && page->columns && page->samples && page->chunk_rows &&
            page->chunk_columns) ||
           gp_fail(error, GP_ERROR_DATA, "the image or its tiles have a size of 0");
}

/* Checks that every chunk is within the file, and notes if they make one plain array. */
static bool locate_chunks(TIFF *tiff, GpTiffPage *page, size_t file_bytes, GError **error) {
    size_t planes = page->planar ? page->samples : 1;
    size_t row_bytes = page->columns * page->samples / planes * gp_dtype_size(page->dtype);
    size_t down = gp_divide_up(page->rows, page->chunk_rows);
    bool uncompressed = compression_of(tiff) == COMPRESSION_NONE;
    bool plain = uncompressed && !page->tiled && !page->from_ycbcr &&
                 short_field(tiff, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) == FILLORDER_MSB2LSB &&
                 (size_t)page->part_bits == 8 * gp_dtype_size(gp_dtype_part(page->dtype));
    uint32_t count = page->tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    uint64_t first = TIFFGetStrileOffset(tiff, 0), next = first;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t offset = TIFFGetStrileOffset(tiff, i), bytes = TIFFGetStrileByteCount(tiff, i);
        size_t needed = MIN(page->chunk_rows, page->rows - i % down * page->chunk_rows) * row_bytes;
        if (offset > file_bytes || bytes > file_bytes - offset)
            return gp_fail(error, GP_ERROR_DATA, "the file is truncated: it ends inside its data");
        if (compression_of(tiff) != COMPRESSION_OJPEG &&
            ((offset == 0) != (bytes == 0) || (plain && bytes > 0 && bytes < needed)))
            return gp_fail(error, GP_ERROR_DATA,
                           "the file is damaged or truncated: strip or tile %u lacks data", i);
        plain &= offset == next && bytes > 0;
        next += needed;
    }
    if (plain) {
        page->plain_offset = first;
        page->chunk_rows = CLAMP(PLAIN_CHUNK_BYTES / row_bytes, 1, page->rows);
    }
    return true;
}

static bool inspect(TIFF *tiff, GpTiffPage *page, size_t file_bytes, GError **error) {
    if (!TIFFIsCODECConfigured(compression_of(tiff)))
        return gp_fail(error, GP_ERROR_DATA,
                       "libtiff cannot decode compression %d; save the file with LZW or Deflate",
                       compression_of(tiff));
    if (long_field(tiff, TIFFTAG_IMAGEDEPTH, 1) > 1)
        return gp_fail(error, GP_ERROR_DATA,
                       "pages with an ImageDepth are not supported; save a page for each slice");
    set_up_codec(tiff);
    page->rows = long_field(tiff, TIFFTAG_IMAGELENGTH, 0);
    page->columns = long_field(tiff, TIFFTAG_IMAGEWIDTH, 0);
    page->samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
    page->big_endian = TIFFIsBigEndian(tiff);
    page->from_ycbcr = is_ycbcr(tiff) && !codec_gives_rgb(tiff);
    page->planar = is_planar(tiff) && page->samples > 1 && !page->from_ycbcr;
    g_autofree char *nodata = gp_tiff_text(tiff, GP_TAG_GDAL_NODATA);
    if (!nodata || !gp_parse_real(nodata, &page->nodata))
        page->nodata = 0;
    if (!choose_dtype(tiff, page, error))
        return false;
    if (page->from_ycbcr && (page->part_bits != 8 || page->dtype != GP_UINT8))
        return gp_fail(error, GP_ERROR_DATA, "YCbCr is supported as uint8 only; save it as RGB");
    return measure_chunks(tiff, page, error) && locate_chunks(tiff, page, file_bytes, error);
}

GpTiffPage gp_tiff_page_inspect(TIFF *tiff, size_t file_bytes) {
    GpTiffPage page = {.directory = TIFFCurrentDirOffset(tiff)};
    g_autoptr(GError) error = NULL;
    if (!gp_tiff_check_intact(&error) || !inspect(tiff, &page, file_bytes, &error))
        page.problem = g_strdup(error->message);
    return page;
}

bool gp_tiff_pages_match(const GpTiffPage *a, const GpTiffPage *b) {
    return a->rows == b->rows && a->columns == b->columns && a->samples == b->samples &&
           a->dtype == b->dtype;
}

/* A sign, 7 bits of exponent and 16 of fraction. */
static float float24_value(uint32_t bits) {
    int exponent = (int)(bits >> 16) & 127;
    float fraction = (float)(bits & 0xffff);
    float magnitude = exponent ? ldexpf(65536 + fraction, exponent - 79) : ldexpf(fraction, -78);
    if (exponent == 127)
        magnitude = fraction > 0 ? NAN : INFINITY;
    return bits >> 23 ? -magnitude : magnitude;
}

/* Packed values run from the most significant bit on, whatever the file's byte order. */
static uint64_t bits_at(const uint8_t *stored, size_t position, int bits) {
    uint64_t value = 0;
    while (bits > 0) {
        int left = 8 - (int)(position % 8), taken = MIN(left, bits);
        value = value << taken | ((stored[position / 8] >> (left - taken)) & ((1U << taken) - 1));
        position += (size_t)taken;
        bits -= taken;
    }
    return value;
}

void gp_tiff_widen_row(const GpTiffPage *page, const uint8_t *stored, size_t parts, void *out) {
    size_t size = gp_dtype_size(gp_dtype_part(page->dtype));
    int bits = page->part_bits;
    if (page->dtype == GP_COMPLEX128) {
        gp_dtype_to_doubles(GP_INT32, stored, parts, out);
        return;
    }
    for (size_t i = 0; i < parts; i++) {
        if (page->kind == 'f') {
            const uint8_t *bytes = stored + 3 * i;
            ((float *)out)[i] = float24_value(bytes[0] | bytes[1] << 8 | (uint32_t)bytes[2] << 16);
            continue;
        }
        uint64_t value = bits_at(stored, i * (size_t)bits, bits);
        if (page->kind == 'i' && value >> (bits - 1))
            value |= UINT64_MAX << bits;
        memcpy((char *)out + i * size, &value, size);
    }
}

static uint16_t half_bits(double value) {
    double magnitude = fabs(value);
    int exponent = 0;
    if (!(magnitude < 65520))
        return isnan(value) ? 0x7e00 : value < 0 ? 0xfc00 : 0x7c00;
    (void)frexp(fmax(magnitude, 0x1p-14), &exponent);
    long bits = (exponent + 13) * 1024L + lrint(ldexp(magnitude, 11 - exponent));
    return (uint16_t)(bits | (value < 0 ? 0x8000 : 0));
}

void gp_tiff_fill_absent(const GpTiffPage *page, void *out, size_t count) {
    union {
        uint64_t integer;
        float single;
        double parts[2];
    } element = {.parts = {0, 0}};
    double value = page->nodata;
    GpDtype part = gp_dtype_part(page->dtype);
    if (part == GP_FLOAT64)
        element.parts[0] = value;
    else if (part == GP_FLOAT32)
        element.single = (float)(isfinite(value) ? CLAMP(value, -FLT_MAX, FLT_MAX) : value);
    else if (part == GP_FLOAT16)
        element.integer = half_bits(value);
    else if (value >= 0)
        element.integer = value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
    else if (value >= -0x1p63)
        element.integer = (uint64_t)(int64_t)value;
    size_t size = gp_dtype_size(page->dtype);
    memset(out, 0, count * size);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)out + i * size, &element, gp_dtype_size(part));
}
