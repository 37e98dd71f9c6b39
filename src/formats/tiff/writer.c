/* Uncompressed TIFF. The pixels of all frames come first and the directories last, when it is
 * known whether the file is one ImageJ hyperstack and whether it must be a BigTIFF. */
#include "formats/tiff/writer.h"

#include "formats/mask.h"
#include "formats/reader.h"
#include "formats/tiff/categories.h"
#include "formats/tiff/color.h"
#include "formats/tiff/geometry.h"
#include "formats/tiff/imagej.h"
#include "formats/tiff/tags.h"
#include "formats/tiff/tifffile.h"
#include "frame/tags.h"
#include "util/host_memory.h"

#include <string.h>
#include <unistd.h>

enum { STRIP_BYTES = 1 << 20, HEADER_BYTES = 16 };

/* The most directories that libtiff reads from a file. */
enum { MOST_PAGES = (1 << 20) - 1 };

typedef struct {
    GpFrame frame;              /* without data; equal meta is shared with the frame before */
    size_t offset, mask_offset; /* of its pixels, and of its mask or 0 */
} Written;

typedef struct {
    GpWriter base;
    GArray *frames; /* Written */
    size_t end, pages;
    uint32_t classic_limit; /* 0 for the format's own */
} TiffWriter;

void gp_tiff_writer_set_classic_limit(GpWriter *writer, uint32_t bytes) {
    ((TiffWriter *)writer)->classic_limit = bytes;
}

static bool needs_bigtiff(const TiffWriter *writer) {
    return writer->end > (writer->classic_limit ? writer->classic_limit : UINT32_MAX);
}

/* How a frame is divided into pages and strips. A stack has a page for each band of each image,
 * unless they are RGB. */
typedef struct {
    GpImageView view;
    GpDtype dtype;
    size_t pages, samples, planes; /* planes are stored apart within a page */
    size_t row_bytes, strip_rows;
    bool is_stack;
} Pages;

static bool accepts(const GpLayout *layout, GError **error) {
    GpImageView view = gp_image_view(layout);
    g_autofree char *given = gp_layout_describe(layout);
    if (gp_layout_count(layout) == 0 || view.bands > UINT16_MAX ||
        MAX(view.rows, view.columns) > INT32_MAX)
        return gp_fail(
            error, GP_ERROR_CONFIG,
            "TIFF holds 1 to 65535 bands and 1 to 2^31 - 1 rows and columns, not %s; write .npy",
            given);
    return !view.is_stack || view.pages * view.bands <= MOST_PAGES ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "a TIFF file holds up to %d pages, and %s has %zu; write .npy or .raw",
                   MOST_PAGES, given, view.pages * view.bands);
}

static size_t sample_format(GpDtype dtype) {
    char kind = gp_dtype_kind(dtype);
    if (gp_dtype_is_complex(dtype))
        return kind == 'f' ? SAMPLEFORMAT_COMPLEXIEEEFP : SAMPLEFORMAT_COMPLEXINT;
    return kind == 'f' ? SAMPLEFORMAT_IEEEFP : kind == 'i' ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT;
}

/* Whether a single image came from a hyperstack and can go back into one. Bands that are
 * interleaved stay so, because a strip's rows are written as they come. */
static bool is_in_hyperstack(const GpFrame *frame, const GpImageView *view) {
    return gp_frame_tag(frame, "hyperstack") && !gp_frame_tag(frame, "geo") &&
           !gp_frame_tag(frame, "mask") && gp_imagej_can_describe(&frame->layout) &&
           (view->bands == 1 || frame->layout.axes[0] == 'b' || gp_tiff_is_rgb(frame));
}

static Pages cut_up(const GpFrame *frame) {
    const GpLayout *layout = &frame->layout;
    GpImageView view = gp_image_view(layout);
    /* Other software has no cint8. */
    Pages pages = {view, layout->dtype == GP_CINT8 ? GP_CINT16 : layout->dtype,
                   .is_stack = view.is_stack || is_in_hyperstack(frame, &view)};
    pages.samples = !pages.is_stack || gp_tiff_is_rgb(frame) ? view.bands : 1;
    pages.pages = view.pages * view.bands / pages.samples;
    pages.planes = !pages.is_stack && view.band_stride > view.column_stride ? pages.samples : 1;
    pages.row_bytes = view.columns * pages.samples / pages.planes * gp_dtype_size(pages.dtype);
    pages.strip_rows = CLAMP(STRIP_BYTES / pages.row_bytes, 1, view.rows);
    return pages;
}

/* The pixels of one strip. The result points into the frame if they lie there in the file's order,
 * and otherwise to `spare`. */
static const void *strip_data(const Pages *pages, const GpFrame *frame, size_t plane, size_t top,
                              size_t rows, char *spare) {
    const GpImageView *view = &pages->view;
    size_t samples = pages->samples / pages->planes, band = plane * samples;
    const char *image =
        (const char *)frame->buffer.data + gp_image_page_offset(view, band / view->bands);
    for (size_t i = 0; i < rows; i++) {
        char *to = spare + i * pages->row_bytes;
        const int8_t *row = gp_image_row(view, image, top + i, band % view->bands, samples, to);
        if (frame->layout.dtype == GP_CINT8) {
            /* Widen from the end, because `row` may be `to`. */
            for (size_t part = pages->row_bytes / 2; part-- > 0;)
                ((int16_t *)to)[part] = (int16_t)row[part];
        } else if ((const char *)row != to) {
            if (view->row_stride == pages->row_bytes)
                return row;
            memcpy(to, row, pages->row_bytes);
        }
    }
    return spare;
}

static bool append(TiffWriter *writer, const void *data, size_t bytes, GError **error) {
    writer->end += bytes;
    return gp_output_write(&writer->base.output, data, bytes, error);
}

static void clear_written(void *written) {
    gp_frame_clear(&((Written *)written)->frame);
}

static const Written *written_at(const TiffWriter *writer, size_t index) {
    return &g_array_index(writer->frames, Written, index);
}

static void remember(TiffWriter *writer, const GpFrame *frame) {
    json_t *last =
        writer->frames->len ? written_at(writer, writer->frames->len - 1)->frame.meta : NULL;
    Written written = {{frame->layout, .seq = frame->seq, .time_ns = frame->time_ns},
                       .offset = writer->end};
    written.frame.meta =
        json_equal(last, frame->meta) ? json_incref(last) : json_deep_copy(frame->meta);
    g_array_append_val(writer->frames, written);
}

static bool write_pixels(TiffWriter *writer, const GpFrame *frame, GError **error) {
    Pages pages = cut_up(frame);
    g_autofree char *spare =
        gp_host_new(char, pages.strip_rows *pages.row_bytes, "a TIFF strip", error);
    if (!spare)
        return false;
    const char *run = NULL; /* strips that follow each other in the frame are written as one */
    size_t run_bytes = 0;
    for (size_t plane = 0; plane < pages.pages * pages.planes; plane++) {
        for (size_t top = 0; top < pages.view.rows; top += pages.strip_rows) {
            size_t rows = MIN(pages.strip_rows, pages.view.rows - top);
            const char *strip = strip_data(&pages, frame, plane, top, rows, spare);
            if (run_bytes > 0 && strip != run + run_bytes) {
                if (!append(writer, run, run_bytes, error))
                    return false;
                run_bytes = 0;
            }
            run = run_bytes > 0 ? run : strip;
            run_bytes += rows * pages.row_bytes;
            if (strip == spare && !append(writer, spare, run_bytes, error))
                return false;
            run_bytes = strip == spare ? 0 : run_bytes;
        }
    }
    return append(writer, run, run_bytes, error);
}

static size_t directories_for(const GpFrame *frame) {
    return cut_up(frame).pages + (gp_frame_tag(frame, "mask") != NULL);
}

static bool admits(GpWriter *writer, const GpFrame *frame, GError **error) {
    return ((TiffWriter *)writer)->pages + directories_for(frame) <= MOST_PAGES ||
           gp_fail(error, GP_ERROR_DATA,
                   "%s: a TIFF file holds up to %d pages; put {seq} or {time} in the path, or "
                   "write .raw",
                   writer->output.path, MOST_PAGES);
}

static bool write_tiff(GpWriter *base, const GpFrame *frame, GError **error) {
    TiffWriter *writer = (TiffWriter *)base;
    if (!writer->frames) {
        writer->frames = g_array_new(FALSE, FALSE, sizeof(Written));
        g_array_set_clear_func(writer->frames, clear_written);
        if (!append(writer, (char[HEADER_BYTES]){0}, HEADER_BYTES, error))
            return false;
    }
    remember(writer, frame);
    writer->pages += directories_for(frame);
    return write_pixels(writer, frame, error);
}

static bool can_extend(const GpLayout *layout) {
    Pages pages = cut_up(&(GpFrame){.layout = *layout});
    return gp_has_rows_first(layout) && pages.pages * pages.planes == 1;
}

static bool extend_tiff(GpWriter *base, const GpFrame *part, const GpFrame *whole, GError **error) {
    TiffWriter *writer = (TiffWriter *)base;
    GpFrame *last = &g_array_index(writer->frames, Written, writer->frames->len - 1).frame;
    gp_frame_clear(last);
    *last = gp_frame_describe(whole);
    return write_pixels(writer, part, error);
}

static void describe_pixels(GpTiffDirectory *to, const Pages *pages, size_t bits, size_t offset) {
    size_t rows = pages->view.rows, down = gp_divide_up(rows, pages->strip_rows);
    size_t strips = pages->planes * down, samples = pages->samples;
    g_autofree uint64_t *offsets = g_new(uint64_t, strips), *sizes = g_new(uint64_t, strips);
    for (size_t i = 0, top = 0; i < strips; offset += sizes[i++]) {
        offsets[i] = offset;
        sizes[i] = MIN(pages->strip_rows, rows - top) * pages->row_bytes;
        top = top + pages->strip_rows < rows ? top + pages->strip_rows : 0;
    }
    gp_tiff_directory_add_long(to, TIFFTAG_IMAGEWIDTH, pages->view.columns);
    gp_tiff_directory_add_long(to, TIFFTAG_IMAGELENGTH, rows);
    gp_tiff_directory_add_long(to, TIFFTAG_ROWSPERSTRIP, pages->strip_rows);
    gp_tiff_directory_add(to, TIFFTAG_STRIPOFFSETS, TIFF_LONG8, strips, offsets);
    gp_tiff_directory_add(to, TIFFTAG_STRIPBYTECOUNTS, TIFF_LONG8, strips, sizes);
    gp_tiff_directory_add_shorts(to, TIFFTAG_SAMPLESPERPIXEL, 1, samples);
    gp_tiff_directory_add_shorts(to, TIFFTAG_BITSPERSAMPLE, samples, bits);
    gp_tiff_directory_add_shorts(to, TIFFTAG_SAMPLEFORMAT, samples, sample_format(pages->dtype));
    gp_tiff_directory_add_shorts(to, TIFFTAG_COMPRESSION, 1, COMPRESSION_NONE);
    gp_tiff_directory_add_shorts(to, TIFFTAG_PLANARCONFIG, 1,
                                 pages->planes > 1 ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
}

/* A frame's mask is a page of one bit for each pixel. */
static Pages cut_up_mask(const GpFrame *frame) {
    Pages pages = {gp_image_view(&frame->layout), GP_UINT8, .pages = 1, .samples = 1, .planes = 1};
    pages.row_bytes = gp_divide_up(pages.view.columns, 8);
    pages.strip_rows = CLAMP(STRIP_BYTES / pages.row_bytes, 1, pages.view.rows);
    return pages;
}

static bool write_mask(TiffWriter *writer, Written *written, GError **error) {
    if (!gp_frame_tag(&written->frame, "mask"))
        return true;
    Pages pages = cut_up_mask(&written->frame);
    g_auto(GpMask) mask = {0};
    g_autoptr(GError) problem = NULL;
    if (pages.view.is_stack || !gp_mask_expand(&written->frame, &mask, &problem) ||
        mask.bands > 1) {
        gp_warn(writer->base.warner, "mask_lost",
                "%s: the mask is not written, so masked pixels look valid: %s",
                writer->base.output.path,
                problem ? problem->message : "TIFF holds one mask for a single image");
        return true;
    }
    g_autofree uint8_t *bits =
        gp_host_allocate(pages.view.rows, pages.row_bytes, true, "the mask", error);
    if (!bits)
        return false;
    for (size_t row = 0; row < pages.view.rows; row++)
        for (size_t column = 0; column < pages.view.columns; column++)
            if (gp_mask_is_valid(&mask, row, column, 0))
                bits[row * pages.row_bytes + column / 8] |= 0x80 >> column % 8;
    written->mask_offset = writer->end;
    return append(writer, bits, pages.view.rows * pages.row_bytes, error);
}

/* How many frames from `first` on are alike, and of one series. */
static size_t count_alike(const TiffWriter *writer, size_t first) {
    const GpFrame *frame = &written_at(writer, first)->frame;
    Pages pages = cut_up(frame);
    size_t end = first + 1;
    for (; end < writer->frames->len; end++) {
        const GpFrame *next = &written_at(writer, end)->frame;
        Pages others = cut_up(next);
        if (!gp_layout_equal(&frame->layout, &next->layout) || others.samples != pages.samples ||
            others.is_stack != pages.is_stack ||
            !gp_tags_equal(gp_frame_tag(frame, "series"), gp_frame_tag(next, "series")))
            break;
    }
    return end - first;
}

/* How the description of a series' first page tells other software what the pages are. */
typedef enum { PLAIN_PAGES, IMAGEJ_HYPERSTACK, SHAPED_SERIES } Grouping;

static Grouping choose_grouping(const TiffWriter *writer) {
    const GpFrame *first = &written_at(writer, 0)->frame;
    for (guint i = 0; i < writer->frames->len; i++)
        if (written_at(writer, i)->mask_offset)
            return PLAIN_PAGES;
    if (count_alike(writer, 0) < writer->frames->len)
        return gp_frame_tag(first, "series") ? SHAPED_SERIES : PLAIN_PAGES;
    if (!cut_up(first).is_stack)
        return PLAIN_PAGES;
    return gp_imagej_can_describe(&first->layout) ? IMAGEJ_HYPERSTACK : SHAPED_SERIES;
}

static void describe_series(GpTiffDirectory *to, const GpFrame *frame, size_t frames) {
    Pages pages = cut_up(frame);
    const GpImageView *view = &pages.view;
    char axes[GP_MAX_AXES + 4] = "";
    size_t shape[sizeof axes], rank = 0;
    if (frames > 1) {
        axes[rank] = gp_layout_find(&frame->layout, 't') < 0 ? 'T' : 'Q';
        shape[rank++] = frames;
    }
    for (int i = 0; i < view->page_axes.rank; i++) {
        axes[rank] = g_ascii_toupper(view->page_axes.axes[i]);
        shape[rank++] = view->page_axes.shape[i];
    }
    bool is_interleaved = pages.samples > pages.planes;
    if (gp_layout_find(&frame->layout, 'b') >= 0 && !is_interleaved) {
        axes[rank] = pages.planes > 1 ? 'S' : 'C';
        shape[rank++] = view->bands;
    }
    axes[rank] = (char)(view->row_axis ? g_ascii_toupper(view->row_axis) : 'Y');
    shape[rank++] = view->rows;
    axes[rank] = (char)(view->column_axis ? g_ascii_toupper(view->column_axis) : 'X');
    shape[rank++] = view->columns;
    axes[rank] = is_interleaved ? 'S' : '\0';
    shape[rank] = view->bands;
    gp_tifffile_describe(to, axes, shape);
}

/* A frame's place among the directories that are being written. */
typedef struct {
    bool big;
    Grouping grouping;
    size_t series_frames; /* how many frames its series has, if it is the first of them; or 0 */
    bool is_last;
} Position;

static void remove_tag(GpFrame *frame, const char *key) {
    gp_frame_set_tag(frame, key, json_null()); /* which gives the frame tags of its own */
    json_object_del(gp_frame_tags(frame), key);
}

static void describe_frame(GpTiffDirectory *to, const GpWriter *writer, const GpFrame *given,
                           const Pages *pages, const Position *position, bool has_colors) {
    g_auto(GpFrame) frame = gp_frame_ref(given);
    if (gp_frame_tag(&frame, "mask"))
        remove_tag(&frame, "mask");
    g_autofree char *record = gp_tiff_make_record(&frame);
    gp_tiff_directory_add_text(
        to, position->grouping == PLAIN_PAGES ? TIFFTAG_IMAGEDESCRIPTION : GP_TAG_RECORD, record);
    if (has_colors) /* so GDAL's metadata need not state them */
        remove_tag(&frame, "color_interpretation");
    gp_tiff_write_tags(to, writer, &frame);
    if (position->series_frames > 0 && position->grouping == IMAGEJ_HYPERSTACK)
        gp_imagej_describe(to, &pages->view, position->series_frames,
                           pages->view.bands / pages->samples, gp_frame_tags(&frame));
    if (position->series_frames > 0 && position->grouping == SHAPED_SERIES)
        describe_series(to, given, position->series_frames);
}

static bool append_directory(TiffWriter *writer, GpTiffDirectory *directory, bool is_last,
                             GError **error) {
    g_autoptr(GByteArray) bytes = gp_tiff_directory_encode(directory, writer->end, is_last);
    return append(writer, bytes->data, bytes->len, error);
}

static bool write_frame_directories(TiffWriter *writer, const Written *written,
                                    const Position *position, GError **error) {
    const GpFrame *frame = &written->frame;
    Pages pages = cut_up(frame);
    size_t page_bytes = pages.planes * pages.view.rows * pages.row_bytes;
    for (size_t page = 0; page < pages.pages; page++) {
        g_autoptr(GpTiffDirectory) directory = gp_tiff_directory_new(position->big);
        describe_pixels(directory, &pages, 8 * gp_dtype_size(pages.dtype),
                        written->offset + page * page_bytes);
        bool has_colors = gp_tiff_write_color(directory, frame, pages.samples, pages.planes > 1);
        gp_tiff_write_geometry(directory, frame, position->grouping == IMAGEJ_HYPERSTACK);
        if (page == 0)
            describe_frame(directory, &writer->base, frame, &pages, position, has_colors);
        bool is_last = position->is_last && page + 1 == pages.pages && !written->mask_offset;
        if (!append_directory(writer, directory, is_last, error))
            return false;
    }
    if (!written->mask_offset)
        return true;
    g_autoptr(GpTiffDirectory) directory = gp_tiff_directory_new(position->big);
    Pages mask = cut_up_mask(frame);
    describe_pixels(directory, &mask, 1, written->mask_offset);
    gp_tiff_directory_add_long(directory, TIFFTAG_SUBFILETYPE, FILETYPE_MASK);
    gp_tiff_directory_add_shorts(directory, TIFFTAG_PHOTOMETRIC, 1, PHOTOMETRIC_MASK);
    return append_directory(writer, directory, position->is_last, error);
}

/* Stops without an error once a classic file has grown too large. */
static bool write_directories(TiffWriter *writer, bool big, GError **error) {
    Position position = {.big = big, .grouping = choose_grouping(writer)};
    size_t next_series = 0;
    for (size_t i = 0; i < writer->frames->len && (big || !needs_bigtiff(writer)); i++) {
        position.series_frames = i == next_series ? count_alike(writer, i) : 0;
        position.is_last = i + 1 == writer->frames->len;
        next_series += position.series_frames;
        if (!write_frame_directories(writer, written_at(writer, i), &position, error))
            return false;
    }
    return true;
}

static bool seek(TiffWriter *writer, size_t offset, GError **error) {
    writer->end = offset;
    return lseek(writer->base.output.fd, (off_t)offset, SEEK_SET) >= 0 ||
           gp_fail_errno(error, "write", writer->base.output.path);
}

/* Not all software reads BigTIFF, so classic directories are tried first. BigTIFF's are longer, so
 * they overwrite all of that attempt. */
static bool commit_tiff(GpWriter *base, GpIfExists if_exists, bool sync, GError **error) {
    TiffWriter *writer = (TiffWriter *)base;
    for (guint i = 0; i < writer->frames->len; i++)
        if (!write_mask(writer, &g_array_index(writer->frames, Written, i), error))
            return false;
    uint64_t first = gp_round_up(writer->end, 2);
    if (!seek(writer, first, error) || !write_directories(writer, false, error))
        return false;
    bool big = needs_bigtiff(writer);
    if (big && !(seek(writer, first, error) && write_directories(writer, true, error)))
        return false;
    char header[HEADER_BYTES] = {'I', 'I', big ? 43 : 42, 0, 8};
    memcpy(header + (big ? 8 : 4), &first, big ? 8 : 4);
    return seek(writer, 0, error) && append(writer, header, sizeof header, error) &&
           gp_output_commit(&base->output, if_exists, sync, error) &&
           gp_categories_write(base->output.path, &written_at(writer, 0)->frame, if_exists, sync,
                               error);
}

static void close_tiff(GpWriter *writer) {
    g_clear_pointer(&((TiffWriter *)writer)->frames, g_array_unref);
}

/* How many frames the reader finds where this one is written. */
static size_t frames_for(const GpFrame *frame, bool is_first) {
    return frame->layout.axes[0] == 't' ? frame->layout.shape[0] : 1;
}

static size_t count_frames(const char *path) {
    g_autoptr(GpReader) reader = gp_reader_open(path, NULL, NULL, NULL);
    return reader ? reader->frames : SIZE_MAX;
}

const GpWriterType gp_tiff_writer = {.extensions = {".tif", ".tiff"},
                                     .size = sizeof(TiffWriter),
                                     .appends = true,
                                     .holds = GP_HOLDS_ALL,
                                     .accepts = accepts,
                                     .write = write_tiff,
                                     .admits = admits,
                                     .can_extend = can_extend,
                                     .extend = extend_tiff,
                                     .commit = commit_tiff,
                                     .close = close_tiff,
                                     .records_for = frames_for,
                                     .count_records = count_frames};
