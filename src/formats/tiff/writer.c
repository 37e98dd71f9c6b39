/* TIFF and OME-TIFF. The pixels of all frames come first and the directories last, when it is
 * known whether the file is one ImageJ hyperstack and whether it must be a BigTIFF. */
#include "formats/tiff/writer.h"

#include "formats/mask.h"
#include "formats/tiff/categories.h"
#include "formats/tiff/color.h"
#include "formats/tiff/geometry.h"
#include "formats/tiff/imagej.h"
#include "formats/tiff/ome_writer.h"
#include "formats/tiff/pixels.h"
#include "formats/tiff/tags.h"
#include "formats/tiff/tifffile.h"
#include "formats/write/container_output.h"
#include "frame/tags.h"
#include "util/host_memory.h"

#include <string.h>
#include <unistd.h>

enum { HEADER_BYTES = 16 };

/* The most directories that libtiff reads from a file. */
enum { MOST_PAGES = (1 << 20) - 1 };

typedef struct {
    GpFrame frame;              /* without data; equal meta is shared with the frame before */
    size_t offset, mask_offset; /* of its pixels, and of its mask or 0 */
    size_t first_size;          /* its place in TiffWriter.sizes */
} Written;

typedef struct {
    GpWriter base;
    GArray *frames; /* Written */
    GArray *sizes;  /* uint64_t: of each strip or tile that is encoded */
    GpCoders coders;
    size_t end, pages;
    uint32_t classic_limit; /* 0 for the format's own */
} TiffWriter;

void gp_tiff_writer_set_classic_limit(GpWriter *writer, uint32_t bytes) {
    ((TiffWriter *)writer)->classic_limit = bytes;
}

static bool is_ome(const TiffWriter *writer, const GpFrame *frame) {
    return writer->base.type == &gp_ome_tiff_writer && gp_ome_can_describe(frame);
}

static GpTiffPages pages_of(const TiffWriter *writer, const GpFrame *frame) {
    return gp_tiff_pages(frame, writer->base.settings, is_ome(writer, frame));
}

static bool needs_bigtiff(const TiffWriter *writer) {
    return writer->end > (writer->classic_limit ? writer->classic_limit : UINT32_MAX);
}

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
                       .offset = writer->end,
                       .first_size = writer->sizes->len};
    written.frame.meta =
        json_equal(last, frame->meta) ? json_incref(last) : json_deep_copy(frame->meta);
    g_array_append_val(writer->frames, written);
}

static bool write_pixels(TiffWriter *writer, const GpFrame *frame, GError **error) {
    GpTiffPages pages = pages_of(writer, frame);
    return gp_tiff_write_pixels(&pages, frame, &writer->coders, &writer->base.output, &writer->end,
                                writer->sizes, error);
}

static size_t directories_for(const TiffWriter *writer, const GpFrame *frame) {
    return pages_of(writer, frame).pages + (gp_frame_tag(frame, "mask") != NULL);
}

static bool admits(GpWriter *writer, const GpFrame *frame, GError **error) {
    return ((TiffWriter *)writer)->pages + directories_for((TiffWriter *)writer, frame) <=
               MOST_PAGES ||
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
        writer->sizes = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        writer->coders = gp_coders_new(base->settings.pool);
        if (!append(writer, (char[HEADER_BYTES]){0}, HEADER_BYTES, error))
            return false;
    }
    if (base->type == &gp_ome_tiff_writer && !is_ome(writer, frame))
        gp_warn(base->warner, "not_ome",
                "%s is an ordinary TIFF: OME holds the axes t, z, b, y and x, in floats or "
                "integers of up to 32 bits, and no mask",
                base->output.path);
    remember(writer, frame);
    writer->pages += directories_for(writer, frame);
    return write_pixels(writer, frame, error);
}

static bool can_extend(const GpLayout *layout) {
    GpTiffPages pages = gp_tiff_pages(&(GpFrame){.layout = *layout}, (GpWriteSettings){0}, false);
    return gp_has_rows_first(layout) && pages.pages * pages.planes == 1;
}

static bool extend_tiff(GpWriter *base, const GpFrame *part, const GpFrame *whole, GError **error) {
    TiffWriter *writer = (TiffWriter *)base;
    GpFrame *last = &g_array_index(writer->frames, Written, writer->frames->len - 1).frame;
    gp_frame_clear(last);
    *last = gp_frame_describe(whole);
    return write_pixels(writer, part, error);
}

static bool write_mask(TiffWriter *writer, Written *written, GError **error) {
    if (!gp_frame_tag(&written->frame, "mask"))
        return true;
    GpTiffPages pages = gp_tiff_mask_page(&written->frame);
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
    GpTiffPages pages = pages_of(writer, frame);
    size_t end = first + 1;
    for (; end < writer->frames->len; end++) {
        const GpFrame *next = &written_at(writer, end)->frame;
        GpTiffPages others = pages_of(writer, next);
        if (!gp_layout_equal(&frame->layout, &next->layout) || others.samples != pages.samples ||
            others.is_stack != pages.is_stack ||
            !gp_tags_equal(gp_frame_tag(frame, "series"), gp_frame_tag(next, "series")))
            break;
    }
    return end - first;
}

/* How the description of a series' first page tells other software what the pages are. */
typedef enum { PLAIN_PAGES, IMAGEJ_HYPERSTACK, SHAPED_SERIES, OME_IMAGES } Grouping;

static Grouping choose_grouping(const TiffWriter *writer) {
    const GpFrame *first = &written_at(writer, 0)->frame;
    size_t described = 0;
    while (described < writer->frames->len && is_ome(writer, &written_at(writer, described)->frame))
        described++;
    if (described == writer->frames->len)
        return OME_IMAGES;
    for (guint i = 0; i < writer->frames->len; i++)
        if (written_at(writer, i)->mask_offset)
            return PLAIN_PAGES;
    if (count_alike(writer, 0) < writer->frames->len)
        return gp_frame_tag(first, "series") ? SHAPED_SERIES : PLAIN_PAGES;
    if (!pages_of(writer, first).is_stack)
        return PLAIN_PAGES;
    return gp_imagej_can_describe(&first->layout) ? IMAGEJ_HYPERSTACK : SHAPED_SERIES;
}

static void describe_ome(GpTiffDirectory *to, const TiffWriter *writer) {
    GpOmeText text = gp_ome_begin();
    for (size_t first = 0, count = 0; first < writer->frames->len; first += count) {
        const GpFrame *frame = &written_at(writer, first)->frame;
        GpTiffPages pages = pages_of(writer, frame);
        gp_ome_add_image(&text, frame, &pages, count = count_alike(writer, first));
    }
    g_autofree char *description = gp_ome_end(&text);
    gp_tiff_directory_add_text(to, TIFFTAG_IMAGEDESCRIPTION, description);
}

static void describe_series(GpTiffDirectory *to, const TiffWriter *writer, const GpFrame *frame,
                            size_t frames) {
    GpTiffPages pages = pages_of(writer, frame);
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
                           const GpTiffPages *pages, const Position *position, bool has_colors) {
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
        describe_series(to, (const TiffWriter *)writer, given, position->series_frames);
}

static bool append_directory(TiffWriter *writer, GpTiffDirectory *directory, bool is_last,
                             GError **error) {
    g_autoptr(GByteArray) bytes = gp_tiff_directory_encode(directory, writer->end, is_last);
    return append(writer, bytes->data, bytes->len, error);
}

static bool write_frame_directories(TiffWriter *writer, const Written *written,
                                    const Position *position, GError **error) {
    const GpFrame *frame = &written->frame;
    GpTiffPages pages = pages_of(writer, frame);
    GpTiffPlace place = {written->offset, writer->sizes, written->first_size};
    for (size_t page = 0; page < pages.pages; page++) {
        g_autoptr(GpTiffDirectory) directory = gp_tiff_directory_new(position->big);
        gp_tiff_describe_pixels(directory, &pages, &place);
        bool has_colors = gp_tiff_write_color(directory, frame, pages.samples, pages.planes > 1);
        gp_tiff_write_geometry(directory, frame, position->grouping == IMAGEJ_HYPERSTACK);
        if (page == 0)
            describe_frame(directory, &writer->base, frame, &pages, position, has_colors);
        if (page == 0 && position->grouping == OME_IMAGES && written == written_at(writer, 0))
            describe_ome(directory, writer);
        bool is_last = position->is_last && page + 1 == pages.pages && !written->mask_offset;
        if (!append_directory(writer, directory, is_last, error))
            return false;
    }
    if (!written->mask_offset)
        return true;
    g_autoptr(GpTiffDirectory) directory = gp_tiff_directory_new(position->big);
    GpTiffPages mask = gp_tiff_mask_page(frame);
    gp_tiff_describe_pixels(directory, &mask, &(GpTiffPlace){.offset = written->mask_offset});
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
    g_clear_pointer(&((TiffWriter *)writer)->sizes, g_array_unref);
    gp_coders_clear(&((TiffWriter *)writer)->coders);
}

#define TIFF_WRITER_MEMBERS                                                                        \
    .size = sizeof(TiffWriter), .appends = true, .has_tiles = true, .holds = GP_HOLDS_ALL,         \
    .compressions = 1U << GP_DEFLATE | 1U << GP_ZSTD, .accepts = accepts, .write = write_tiff,     \
    .admits = admits, .commit = commit_tiff, .close = close_tiff,                                  \
    .records_for = gp_frames_read_back, .count_records = gp_count_frames

const GpWriterType gp_tiff_writer = {.extensions = {".tif", ".tiff"},
                                     .can_extend = can_extend,
                                     .extend = extend_tiff,
                                     TIFF_WRITER_MEMBERS};

const GpWriterType gp_ome_tiff_writer = {.extensions = {".ome.tif", ".ome.tiff"},
                                         TIFF_WRITER_MEMBERS};
