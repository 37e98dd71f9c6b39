/* TIFF input: gives the file's arrays out as frames. An array is one frame, or a frame for each t
 * if it leads with that axis. */
#include "formats/extension.h"
#include "formats/geo/sidecars.h"
#include "formats/image_view.h"
#include "formats/mask.h"
#include "formats/stored.h"
#include "formats/tiff/categories.h"
#include "formats/tiff/color.h"
#include "formats/tiff/contents.h"
#include "formats/tiff/decoder.h"
#include "formats/tiff/geometry.h"
#include "formats/tiff/tags.h"

#include <string.h>

/* Where a frame's values are. */
typedef struct {
    const GpTiffArray *array;
    GpLayout layout;   /* as the frame is given out */
    GpTiffArray pages; /* what must be decoded: all of the array, or the frame's own pages */
    bool is_in_page;   /* the frame is only part of one page */
    size_t time;       /* its index along the array's t, or 0 */
} Place;

typedef struct {
    GpReader base;
    GpTiffContents file;
    GpTiffDecoder *decoder;
    json_t *sidecars;
    bool has_frames_in_page;
    GpFrame decoded; /* the last page that holds several frames; its seq is its `first_frame` */
} TiffReader;

static bool recognises(const GpReader *reader, const char *head) {
    static const char magics[][4] = {
        {'I', 'I', 42, 0}, {'M', 'M', 0, 42}, {'I', 'I', 43, 0}, {'M', 'M', 0, 43}};
    for (size_t i = 0; i < G_N_ELEMENTS(magics); i++)
        if (memcmp(head, magics[i], 4) == 0 && !gp_has_extension(reader->path, ".raw"))
            return true;
    return gp_has_extension(reader->path, ".tif") || gp_has_extension(reader->path, ".tiff");
}

/* The user's letters for a plain page. A t before two others counts the pages themselves. */
static const char *page_axes(const TiffReader *self) {
    const char *axes = self->base.hints.layout.axes;
    return axes + (axes[0] == 't' && strlen(axes) > 2);
}

static bool states_axes(const GpTiffArray *array) {
    return array->is_own || array->is_flat;
}

/* Whether the array is one page of one sample, whose axes the file does not state. */
static bool is_plain_page(const GpTiffArray *array) {
    return !states_axes(array) && array->count == 1 && array->layout.rank == 2;
}

/* Whether the frames along the array's t are parts of pages, rather than whole ones. */
static bool t_is_in_page(const GpTiffArray *array) {
    return array->is_flat || !gp_image_view(&array->layout).is_stack;
}

/* The array's layout, with the user's axes if it is a plain page. */
static GpLayout named_layout(const TiffReader *self, const GpTiffArray *array) {
    GpLayout layout = array->layout;
    if (is_plain_page(array) && self->file.names_page_axes)
        g_strlcpy(layout.axes, page_axes(self), sizeof layout.axes);
    return layout;
}

/* Letters that do not fit a plain page are ignored if they are among z, y, x and b, as they may be
 * meant for a stack or for other files. With any other letter, the user expects pages to be grouped
 * in a way that the file does not state. */
static bool check_axes(const TiffReader *self, const GpTiffArray *array, GError **error) {
    const char *axes = self->base.hints.layout.axes;
    return !is_plain_page(array) || array->tags || self->file.names_page_axes ||
           !axes[strspn(axes, "zyxb")] ||
           gp_fail(error, GP_ERROR_DATA,
                   "axes '%s' do not fit plain TIFF pages, which have 2 axes; give two letters, "
                   "with or without a t before them, or save an ImageJ or OME stack",
                   axes);
}

static bool t_counts_frames(const TiffReader *self, const GpTiffArray *array,
                            const GpLayout *named) {
    const GpReadHints *hints = &self->base.hints;
    return named->axes[0] == 't' && gp_t_counts_frames(hints->stack) &&
           (states_axes(array) || hints->layout.axes[0] == 't');
}

static void number_frames(TiffReader *self) {
    GpReader *reader = &self->base;
    for (guint i = 0; i < self->file.arrays->len; i++) {
        GpTiffArray *array = &g_array_index(self->file.arrays, GpTiffArray, i);
        GpLayout named = named_layout(self, array);
        bool is_split = t_counts_frames(self, array, &named);
        array->first_frame = reader->frames;
        reader->frames += is_split ? named.shape[0] : 1;
        self->has_frames_in_page |= is_split && t_is_in_page(array);
        if (is_split && !states_axes(array))
            reader->split = gp_file_layout_from_frame(&named);
    }
}

static Place find_frame(const TiffReader *self, size_t index) {
    const GpTiffArray *array = &g_array_index(self->file.arrays, GpTiffArray, 0);
    for (size_t count = self->file.arrays->len; count > 1; count -= count / 2)
        array += array[count / 2].first_frame <= index ? count / 2 : 0;
    Place place = {.array = array,
                   .layout = named_layout(self, array),
                   .pages = *array,
                   .time = index - array->first_frame};
    if (!t_counts_frames(self, array, &place.layout))
        return place;
    place.layout = gp_layout_drop_axis(&place.layout, 0);
    place.is_in_page = t_is_in_page(array);
    if (!place.is_in_page) {
        place.pages.layout = place.layout;
        place.pages.count /= array->layout.shape[0];
        place.pages.first += place.time * place.pages.count;
    }
    return place;
}

static bool open_tiff(GpReader *reader, GError **error) {
    TiffReader *self = (TiffReader *)reader;
    self->file =
        (GpTiffContents){.reader = reader, .names_page_axes = strlen(page_axes(self)) == 2};
    self->decoder = gp_tiff_decoder_new(reader);
    if (!gp_tiff_contents_read(&self->file, error))
        return false;
    number_frames(self);
    self->sidecars = gp_sidecars_read(reader->path, true, reader->hints.warner);
    return true;
}

static const GpTiffPage **pages_of(const TiffReader *self, const GpTiffArray *array,
                                   GError **error) {
    g_autofree const GpTiffPage **pages = g_new0(const GpTiffPage *, array->count);
    for (size_t i = 0; i < array->count; i++) {
        size_t number = g_array_index(self->file.members, size_t, array->first + i);
        const GpTiffPage *page = pages[i] = gp_tiff_page_at(&self->file, number);
        if (!page)
            gp_set_error(error, GP_ERROR_DATA,
                         "the stack lacks an image that its description states; the file has %u, "
                         "and is truncated or incomplete",
                         self->file.pages->len);
        else if (page->problem)
            gp_set_error(error, GP_ERROR_DATA, "page %zu: %s", number, page->problem);
        else if (!gp_tiff_pages_match(page, pages[0]))
            gp_set_error(error, GP_ERROR_DATA,
                         "page %zu differs in size or type from the rest of its stack", number);
        else
            continue;
        return NULL;
    }
    return g_steal_pointer(&pages);
}

static const GpTiffPage *first_page(const TiffReader *self, const GpTiffArray *array) {
    return gp_tiff_page_at(&self->file, g_array_index(self->file.members, size_t, array->first));
}

typedef struct {
    GpTiffDecoder *decoder;
    const GpTiffPage *page;
} MaskPage;

static bool read_mask_rows(void *data, GpRowRange range, GError **error) {
    const MaskPage *mask = data;
    GpLayout whole = gp_tiff_page_layout(mask->page),
             room = gp_layout_with_rows(&whole, range.room);
    return gp_tiff_decode(mask->decoder, &mask->page, 1, &room, range, error);
}

static bool attach_mask(const TiffReader *self, const Place *place, GpFrame *frame,
                        GError **error) {
    size_t number = g_array_index(self->file.members, size_t, place->pages.first);
    MaskPage mask = {self->decoder,
                     g_hash_table_lookup(self->file.masks, GSIZE_TO_POINTER(number))};
    if (!mask.page || self->base.hints.mask == GP_MASK_IGNORE)
        return true;
    if (mask.page->problem)
        return gp_fail(error, GP_ERROR_DATA, "the mask of page %zu: %s", number,
                       mask.page->problem);
    if (place->pages.count > 1 || place->is_in_page || gp_image_view(&frame->layout).is_stack) {
        gp_warn(self->base.hints.warner, "mask_ignored",
                "%s: masks count only where a frame is one whole page, so masked pixels look valid",
                self->base.path);
        return true;
    }
    GpLayout layout = gp_tiff_page_layout(mask.page);
    return gp_mask_attach(frame, &layout, read_mask_rows, &mask, error);
}

static bool describe_tiff(GpReader *reader, size_t index, GpFrame *frame, GError **error) {
    TiffReader *self = (TiffReader *)reader;
    Place place = find_frame(self, index);
    const GpTiffArray *array = place.array;
    g_autofree const GpTiffPage **pages = pages_of(self, &place.pages, error);
    if (!pages || !check_axes(self, array, error) ||
        !gp_tiff_page_select(self->file.tiff, first_page(self, array)->directory, error))
        return false;
    frame->layout = array->layout;
    reader->recorded = gp_tiff_read_tags(self->file.tiff, array->is_own, array->tags, frame);
    gp_sidecars_apply(self->sidecars, frame);
    frame->layout = place.layout;
    gp_tiff_read_geometry(self->file.tiff, array->is_own, frame);
    if (!array->lacks_colors)
        gp_tiff_read_color(self->file.tiff, first_page(self, array), array->is_own, frame);
    if (index == 0 && !array->is_own && pages[0]->kind != 'f')
        gp_categories_read(gp_sidecars_first_band(self->sidecars), frame);
    if (array->is_hyperstack && !gp_image_view(&frame->layout).is_stack)
        gp_frame_set_tag(frame, "hyperstack", json_true());
    if (array->series > 0 && self->file.series_count > 1)
        gp_frame_set_tag(frame, "series", json_integer((json_int_t)array->series - 1));
    return attach_mask(self, &place, frame, error);
}

static bool decode(TiffReader *self, const GpTiffArray *array, const GpLayout *layout,
                   GpRowRange range, GError **error) {
    g_autofree const GpTiffPage **pages = pages_of(self, array, error);
    return pages && gp_tiff_decode(self->decoder, pages, array->count, layout, range, error);
}

static bool decode_whole(TiffReader *self, const GpTiffArray *array, void *data, GError **error) {
    GpLayout layout = array->is_flat ? gp_tiff_page_layout(first_page(self, array)) : array->layout;
    return decode(self, array, &layout, (GpRowRange){.count = SIZE_MAX, .to = data}, error);
}

/* The page is decoded once for all of its frames. */
static bool read_from_page(TiffReader *self, const Place *place, void *data, GError **error) {
    GpFrame *decoded = &self->decoded;
    if (!decoded->buffer.data || decoded->seq != place->array->first_frame) {
        gp_frame_clear(decoded);
        *decoded = (GpFrame){.layout = place->array->layout, .seq = SIZE_MAX};
        if (!gp_layout_complete(&decoded->layout, error) ||
            !gp_frame_allocate(decoded, NULL, error) ||
            !decode_whole(self, place->array, decoded->buffer.data, error))
            return false;
        decoded->seq = place->array->first_frame;
    }
    size_t bytes = gp_layout_bytes(&place->layout);
    memcpy(data, (const char *)decoded->buffer.data + place->time * bytes, bytes);
    return true;
}

static bool read_tiff(GpReader *reader, size_t index, void *data, GError **error) {
    TiffReader *self = (TiffReader *)reader;
    Place place = find_frame(self, index);
    return place.is_in_page ? read_from_page(self, &place, data, error)
                            : decode_whole(self, &place.pages, data, error);
}

/* Rows are not read alone from a tall compressed strip, which would be decoded again for each
 * range. */
static bool has_rows(GpReader *reader, size_t index, const GpLayout *layout) {
    enum { TALLEST_CHUNK = 4096 };
    const TiffReader *self = (TiffReader *)reader;
    Place place = find_frame(self, index);
    const GpTiffPage *page = first_page(self, &place.pages);
    GpLayout own = gp_tiff_page_layout(page);
    return (page->plain_offset || page->chunk_rows <= TALLEST_CHUNK) &&
           (!place.pages.is_flat || gp_layout_equal(&own, &place.pages.layout)) &&
           gp_layout_find(layout, 'x') > gp_layout_find(layout, 'y') &&
           gp_layout_find(layout, 'y') >= 0;
}

static bool read_rows(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                      GError **error) {
    TiffReader *self = (TiffReader *)reader;
    Place place = find_frame(self, index);
    GpLayout room = gp_layout_with_rows(layout, range.room);
    return decode(self, &place.pages, &room, range, error);
}

/* Frames of one layout can still differ in how they are cut into pages. */
static bool can_read_all(const GpReader *reader) {
    const TiffReader *self = (const TiffReader *)reader;
    return !self->has_frames_in_page && !self->file.has_flat_arrays &&
           self->file.members->len == reader->slices * find_frame(self, 0).pages.count;
}

/* One loop over all the pages keeps the threads busy where each page is small. */
static bool read_all_frames(GpReader *reader, void *data, GError **error) {
    TiffReader *self = (TiffReader *)reader;
    GpTiffArray all = find_frame(self, 0).pages;
    all.count = self->file.members->len;
    return decode_whole(self, &all, data, error);
}

static void close_tiff(GpReader *reader) {
    TiffReader *self = (TiffReader *)reader;
    gp_tiff_contents_clear(&self->file);
    gp_frame_clear(&self->decoded);
    gp_tiff_decoder_free(self->decoder);
    json_decref(self->sidecars);
}

const GpReaderType gp_tiff_reader = {.name = "TIFF",
                                     .size = sizeof(TiffReader),
                                     .recognises = recognises,
                                     .open = open_tiff,
                                     .describe = describe_tiff,
                                     .read = read_tiff,
                                     .can_read_all = can_read_all,
                                     .read_all = read_all_frames,
                                     .has_rows = has_rows,
                                     .read_rows = read_rows,
                                     .close = close_tiff};
