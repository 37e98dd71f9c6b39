/* TIFF input: finds the pages and groups them into arrays. An array is one frame, or a frame for
 * each t if it leads with that axis. */
#include "formats/extension.h"
#include "formats/geo/sidecars.h"
#include "formats/image_view.h"
#include "formats/mask.h"
#include "formats/stored.h"
#include "formats/tiff/categories.h"
#include "formats/tiff/color.h"
#include "formats/tiff/decoder.h"
#include "formats/tiff/geometry.h"
#include "formats/tiff/imagej.h"
#include "formats/tiff/ome.h"
#include "formats/tiff/stack.h"
#include "formats/tiff/tags.h"
#include "formats/tiff/tifffile.h"

#include <string.h>

enum { MOST_READINGS = 64, MOST_ABSENT_FRAMES = 1000 };

typedef struct {
    size_t first, count; /* its pages, in `members` */
    GpLayout layout;     /* of rank 0 if its first page cannot be read */
    json_t *tags;        /* of its stack, borrowed, or NULL */
    bool is_own;         /* gpipe wrote it, and its record still fits */
    bool is_flat;        /* its pages hold it in C order, whatever its axes */
    bool is_hyperstack;  /* it is to be written back as one */
    bool lacks_colors;   /* its pages' samples are not its bands */
    size_t series;       /* which of the file's it belongs to, from 1; or 0 */
    size_t first_frame;  /* its first frame's index in the file */
} Array;

/* Where a frame's values are. */
typedef struct {
    const Array *array;
    GpLayout layout; /* as the frame is given out */
    Array pages;     /* what must be decoded: all of the array, or the frame's own pages */
    bool is_in_page; /* the frame is only part of one page */
    size_t time;     /* its index along the array's t, or 0 */
} Place;

typedef struct {
    GpReader base;
    TIFF *tiff;
    GpTiffDecoder *decoder;
    GArray *pages, *stacks, *arrays;
    GArray *members;    /* the page numbers of each array in turn */
    GHashTable *stated; /* page number to the GpLayout in gpipe's own record */
    GHashTable *series; /* page number to the GpTiffSeries that starts there */
    GHashTable *masks;  /* page number to the GpTiffPage of its mask */
    json_t *sidecars;
    size_t directories, series_count;
    bool has_frames_in_page, has_flat_arrays;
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

static void clear_page(void *page) {
    g_free(((GpTiffPage *)page)->problem);
}

static const GpTiffPage *page_at(const TiffReader *self, size_t number) {
    return number < self->pages->len ? &g_array_index(self->pages, GpTiffPage, number) : NULL;
}

static void free_page(void *page) {
    clear_page(page);
    g_free(page);
}

/* The current directory's FILETYPE_REDUCEDIMAGE and FILETYPE_MASK bits. A page has neither. */
static uint32_t subfile_type(TIFF *tiff) {
    uint32_t type = 0;
    uint16_t photometric = 0;
    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &type);
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    return (type & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) |
           (photometric == PHOTOMETRIC_MASK ? FILETYPE_MASK : 0);
}

#define IMPLIED_AMONG_PAGES                                                                        \
    "it stands for several images, in a file with other pages; save each series alone"

/* The user's letters for a plain page. A t before two others counts the pages themselves. */
static const char *page_axes(const TiffReader *self) {
    const char *axes = self->base.hints.layout.axes;
    return axes + (axes[0] == 't' && strlen(axes) > 2);
}

static void add_page(TiffReader *self) {
    GpTiffPage page = gp_tiff_page_inspect(self->tiff, self->base.file_bytes);
    page.ifd = self->directories;
    void *number = GSIZE_TO_POINTER(self->pages->len);
    const char *description = NULL;
    if (!page.problem && TIFFGetField(self->tiff, TIFFTAG_IMAGEDESCRIPTION, &description)) {
        GpTiffSeries series;
        if (self->pages->len > 0 && gp_tifffile_truncated_images(description, &page) > 1)
            page.problem = g_strdup(IMPLIED_AMONG_PAGES);
        /* A user who names the two axes of a page wants the pages one by one. */
        else if ((page.samples > 1 || strlen(page_axes(self)) != 2) &&
                 gp_tifffile_read_series(description, &page, &series))
            g_hash_table_insert(self->series, number, g_memdup2(&series, sizeof series));
    }
    GpLayout stated = {0};
    g_autoptr(json_t) record = gp_tiff_own_record(self->tiff, &stated);
    if (record)
        g_hash_table_insert(self->stated, number, g_memdup2(&stated, sizeof stated));
    g_array_append_val(self->pages, page);
}

/* A mask belongs to the page before it. As in GDAL, one of another size is ignored. */
static void add_mask(TiffReader *self) {
    size_t number = (size_t)self->pages->len - 1;
    const GpTiffPage *page = page_at(self, number);
    if (!page || g_hash_table_contains(self->masks, GSIZE_TO_POINTER(number)))
        return;
    GpTiffPage mask = gp_tiff_page_inspect(self->tiff, self->base.file_bytes);
    if (mask.problem ||
        (mask.rows == page->rows && mask.columns == page->columns && mask.dtype == GP_UINT8 &&
         (mask.samples == 1 || mask.samples == page->samples)))
        g_hash_table_insert(self->masks, GSIZE_TO_POINTER(number), g_memdup2(&mask, sizeof mask));
}

/* Bounds the work of listing the pages, as every directory of a small file can point to the same
 * large tag. */
static bool check_effort(const TiffReader *self, GError **error) {
    return gp_tiff_bytes_read(self->tiff) / MOST_READINGS <= MAX(self->base.file_bytes, 1 << 20) ||
           gp_fail(error, GP_ERROR_DATA, "its directories come to over %d times its size",
                   MOST_READINGS);
}

/* Where the chain of directories breaks, a last page carries the problem. */
static void list_pages(TiffReader *self) {
    g_autoptr(GError) error = NULL;
    for (bool more = true; more && check_effort(self, &error);) {
        uint32_t type = subfile_type(self->tiff);
        if (type == 0)
            add_page(self);
        else if (type == FILETYPE_MASK)
            add_mask(self);
        self->directories++;
        gp_tiff_set_error(NULL);
        bool is_last = TIFFLastDirectory(self->tiff);
        if (is_last && gp_tiff_chain_ends(self->tiff))
            return;
        more = !is_last && TIFFReadDirectory(self->tiff);
    }
    gp_tiff_set_error(error ? NULL : &error);
    GpTiffPage broken = {.ifd = self->directories,
                         .problem = g_strdup_printf("the file is truncated or damaged, and any "
                                                    "later pages are lost: %s",
                                                    error->message)};
    g_array_append_val(self->pages, broken);
}

/* MetaMorph's STK files have a private tag with an entry for each image. */
static size_t metamorph_images(TIFF *tiff) {
    enum { UIC2_TAG = 33629 };
    uint32_t count = 0;
    void *entries = NULL;
    return TIFFFindField(tiff, UIC2_TAG, TIFF_ANY) && TIFFGetField(tiff, UIC2_TAG, &count, &entries)
               ? count
               : 0;
}

/* ImageJ's stacks over 4 GiB and others have one directory, and their images follow the first. */
static bool add_implied_pages(TiffReader *self, const char *description, GError **error) {
    GpTiffPage page = *page_at(self, 0);
    size_t planes = metamorph_images(self->tiff);
    if (self->pages->len > 1)
        return MAX(planes, gp_tifffile_truncated_images(description, &page)) <= 1 ||
               gp_fail(error, GP_ERROR_DATA, "page 0: " IMPLIED_AMONG_PAGES);
    if (!page.plain_offset)
        return planes <= 1 ||
               gp_fail(error, GP_ERROR_DATA,
                       "a compressed MetaMorph stack cannot be read; save it uncompressed");
    size_t images = MAX(planes, MAX(gp_imagej_images(description),
                                    gp_tifffile_truncated_images(description, &page)));
    size_t bytes = page.rows * page.columns * page.samples * gp_dtype_size(page.dtype);
    size_t held = (self->base.file_bytes - page.plain_offset) / bytes;
    if (images > MIN(held, GP_MAX_STACK_PAGES))
        return gp_fail(error, GP_ERROR_DATA,
                       "the description states %zu images and the file holds %zu; it is "
                       "truncated, or the description was copied from another file",
                       images, held);
    for (size_t i = 1; i < images; i++) {
        page.plain_offset += bytes;
        page.ifd++;
        g_array_append_val(self->pages, page);
    }
    return true;
}

static void add_axis(GpLayout *layout, char axis, size_t size) {
    layout->axes[layout->rank] = axis;
    layout->shape[layout->rank++] = size;
}

static GpLayout layout_of_pages(const GpTiffPage *page, size_t slices, size_t channels,
                                bool bands_first) {
    GpLayout layout = {.dtype = page->dtype};
    size_t bands = channels * page->samples;
    if (slices > 1)
        add_axis(&layout, 'z', slices);
    if (bands > 1 && bands_first)
        add_axis(&layout, 'b', bands);
    add_axis(&layout, 'y', page->rows);
    add_axis(&layout, 'x', page->columns);
    if (bands > 1 && !bands_first)
        add_axis(&layout, 'b', bands);
    return layout;
}

static GpLayout layout_of_page(const GpTiffPage *page) {
    return layout_of_pages(page, 1, 1, page->planar);
}

static void add_array(TiffReader *self, const size_t *pages, size_t slices, size_t channels,
                      const GpTiffStack *stack) {
    Array array = {.first = self->members->len,
                   .count = slices * channels,
                   .tags = stack ? stack->tags : NULL,
                   .is_hyperstack = stack && stack->is_hyperstack,
                   .series = stack ? self->series_count : 0};
    g_array_append_vals(self->members, pages, (guint)array.count);
    const GpTiffPage *page = page_at(self, pages[0]);
    if (page && !page->problem)
        array.layout = layout_of_pages(page, slices, channels,
                                       page->planar || (stack && array.count * stack->times > 1));
    g_array_append_val(self->arrays, array);
}

/* Adds an array whose pages follow one another from `first` on. */
static void add_run(TiffReader *self, Array array, size_t first) {
    array.first = self->members->len;
    for (size_t number = first; number < first + array.count; number++)
        g_array_append_val(self->members, number);
    g_array_append_val(self->arrays, array);
}

/* Adds the frames of the tifffile series that starts at page `first`, and returns its number of
 * pages, or 0 if there is none. Frames that share a page are one array with a leading t. */
static size_t add_series(TiffReader *self, size_t first) {
    const GpTiffSeries *series = g_hash_table_lookup(self->series, GSIZE_TO_POINTER(first));
    if (!series || series->pages > self->pages->len - first)
        return 0;
    size_t arrays = series->pages % series->frames == 0 ? series->frames : 1;
    Array array = {.count = series->pages / arrays,
                   .layout = series->layout,
                   .is_flat = true,
                   .is_hyperstack = series->is_hyperstack,
                   .lacks_colors = !series->has_colors,
                   .series = ++self->series_count};
    if (arrays < series->frames)
        gp_stack_layout(&array.layout, 't', series->frames, NULL);
    for (size_t i = 0; i < arrays; i++)
        add_run(self, array, first + i * array.count);
    self->has_flat_arrays = true;
    return series->pages;
}

/* Adds the array that gpipe's record on page `first` states, and returns its number of pages.
 * Returns 0 if the record does not fit them, as when other software has copied it into a file of
 * another shape. */
static size_t add_own_array(TiffReader *self, size_t first) {
    const GpLayout *stated = g_hash_table_lookup(self->stated, GSIZE_TO_POINTER(first));
    const GpTiffPage *page = page_at(self, first);
    if (!stated || page->problem)
        return 0;
    GpImageView view = gp_image_view(stated);
    size_t count = view.pages * view.bands / page->samples;
    if (view.rows != page->rows || view.columns != page->columns ||
        (page->samples != 1 && page->samples != view.bands) || count > self->pages->len - first)
        return 0;
    Array array = {.count = count, .layout = *stated, .is_own = true};
    array.layout.dtype = page->dtype;
    add_run(self, array, first);
    return count;
}

/* Pages that no stack claims are frames too, so that none is lost. */
static void group_pages(TiffReader *self) {
    g_autofree bool *claimed = g_new0(bool, self->pages->len);
    size_t absent = 0;
    for (guint i = 0; i < self->stacks->len; i++) {
        const GpTiffStack *stack = &g_array_index(self->stacks, GpTiffStack, i);
        size_t planes = stack->slices * stack->channels;
        self->series_count += stack->times > 0;
        for (size_t time = 0; time < stack->times; time++) {
            const size_t *pages = stack->pages + time * planes;
            if (page_at(self, pages[0]) ||
                absent++ < MOST_ABSENT_FRAMES) /* each absent one is a failed frame */
                add_array(self, pages, stack->slices, stack->channels, stack);
        }
        for (size_t plane = 0; plane < planes * stack->times; plane++)
            if (stack->pages[plane] < self->pages->len)
                claimed[stack->pages[plane]] = true;
    }
    for (size_t number = 0; number < self->pages->len;) {
        size_t taken = claimed[number] ? 1 : add_own_array(self, number);
        if (taken == 0)
            taken = add_series(self, number);
        if (taken == 0)
            add_array(self, &number, 1, 1, NULL);
        number += MAX(taken, 1);
    }
}

static bool states_axes(const Array *array) {
    return array->is_own || array->is_flat;
}

/* Whether the array is one page of one sample, whose axes the file does not state. */
static bool is_plain_page(const Array *array) {
    return !states_axes(array) && array->count == 1 && array->layout.rank == 2;
}

/* Whether the frames along the array's t are parts of pages, rather than whole ones. */
static bool t_is_in_page(const Array *array) {
    return array->is_flat || !gp_image_view(&array->layout).is_stack;
}

/* The array's layout, with the user's axes if it is a plain page. */
static GpLayout named_layout(const TiffReader *self, const Array *array) {
    GpLayout layout = array->layout;
    if (is_plain_page(array) && strlen(page_axes(self)) == 2)
        g_strlcpy(layout.axes, page_axes(self), sizeof layout.axes);
    return layout;
}

/* Letters that do not fit a plain page are ignored if they are among z, y, x and b, as they may be
 * meant for a stack or for other files. With any other letter, the user expects pages to be grouped
 * in a way that the file does not state. */
static bool check_axes(const TiffReader *self, const Array *array, GError **error) {
    const char *axes = self->base.hints.layout.axes;
    return !is_plain_page(array) || array->tags || strlen(page_axes(self)) == 2 ||
           !axes[strspn(axes, "zyxb")] ||
           gp_fail(error, GP_ERROR_DATA,
                   "axes '%s' do not fit plain TIFF pages, which have 2 axes; give two letters, "
                   "with or without a t before them, or save an ImageJ or OME stack",
                   axes);
}

static bool t_counts_frames(const TiffReader *self, const Array *array, const GpLayout *named) {
    const GpReadHints *hints = &self->base.hints;
    return named->axes[0] == 't' && gp_t_counts_frames(hints->stack) &&
           (states_axes(array) || hints->layout.axes[0] == 't');
}

static void number_frames(TiffReader *self) {
    GpReader *reader = &self->base;
    for (guint i = 0; i < self->arrays->len; i++) {
        Array *array = &g_array_index(self->arrays, Array, i);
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
    const Array *array = &g_array_index(self->arrays, Array, 0);
    for (size_t count = self->arrays->len; count > 1; count -= count / 2)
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

static bool find_stacks(TiffReader *self, GError **error) {
    const GpTiffPage *first = page_at(self, 0);
    /* Without the first page's description, the others could be taken for what they are not. */
    if (first->problem)
        return gp_fail(error, GP_ERROR_DATA, "page 0: %s", first->problem);
    if (!gp_tiff_page_select(self->tiff, first->directory, error))
        return false;
    g_autofree char *description = gp_tiff_text(self->tiff, TIFFTAG_IMAGEDESCRIPTION);
    if (!add_implied_pages(self, description, error))
        return false;
    if (g_hash_table_contains(self->stated, NULL) &&
        gp_imagej_images(description) <= self->pages->len)
        return true;
    gp_imagej_find_stack(self->tiff, description, self->stacks);
    return gp_ome_find_stacks(description, self->base.path, page_at(self, 0), self->pages->len,
                              self->directories, self->stacks, error);
}

static bool open_tiff(GpReader *reader, GError **error) {
    TiffReader *self = (TiffReader *)reader;
    self->pages = g_array_new(FALSE, FALSE, sizeof(GpTiffPage));
    g_array_set_clear_func(self->pages, clear_page);
    self->stacks = gp_tiff_stacks_new();
    self->arrays = g_array_new(FALSE, FALSE, sizeof(Array));
    self->members = g_array_new(FALSE, FALSE, sizeof(size_t));
    self->stated = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->series = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->masks = g_hash_table_new_full(NULL, NULL, NULL, free_page);
    self->decoder = gp_tiff_decoder_new(reader);
    if (!(self->tiff = gp_tiff_open(reader->fd, error))) {
        g_prefix_error(error, "not a TIFF file, or a truncated or damaged one: ");
        return false;
    }
    list_pages(self);
    if (self->pages->len == 0)
        return gp_fail(error, GP_ERROR_DATA,
                       "the file holds only overviews or masks; give the full image");
    /* A handle that has met a broken directory is in no known state. */
    if (page_at(self, self->pages->len - 1)->problem) {
        TIFFClose(self->tiff);
        self->tiff = gp_tiff_open(reader->fd, error);
    }
    if (!self->tiff || !find_stacks(self, error))
        return false;
    group_pages(self);
    number_frames(self);
    self->sidecars = gp_sidecars_read(reader->path, true, reader->hints.warner);
    return true;
}

static const GpTiffPage **pages_of(const TiffReader *self, const Array *array, GError **error) {
    g_autofree const GpTiffPage **pages = g_new0(const GpTiffPage *, array->count);
    for (size_t i = 0; i < array->count; i++) {
        size_t number = g_array_index(self->members, size_t, array->first + i);
        const GpTiffPage *page = pages[i] = page_at(self, number);
        if (!page)
            gp_set_error(error, GP_ERROR_DATA,
                         "the stack lacks an image that its description states; the file has %u, "
                         "and is truncated or incomplete",
                         self->pages->len);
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

static const GpTiffPage *first_page(const TiffReader *self, const Array *array) {
    return page_at(self, g_array_index(self->members, size_t, array->first));
}

typedef struct {
    GpTiffDecoder *decoder;
    const GpTiffPage *page;
} MaskPage;

static bool read_mask_rows(void *data, GpRowRange range, GError **error) {
    const MaskPage *mask = data;
    GpLayout whole = layout_of_page(mask->page), room = gp_layout_with_rows(&whole, range.room);
    return gp_tiff_decode(mask->decoder, &mask->page, 1, &room, range, error);
}

static bool attach_mask(const TiffReader *self, const Place *place, GpFrame *frame,
                        GError **error) {
    size_t number = g_array_index(self->members, size_t, place->pages.first);
    MaskPage mask = {self->decoder, g_hash_table_lookup(self->masks, GSIZE_TO_POINTER(number))};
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
    GpLayout layout = layout_of_page(mask.page);
    return gp_mask_attach(frame, &layout, read_mask_rows, &mask, error);
}

static bool describe_tiff(GpReader *reader, size_t index, GpFrame *frame, GError **error) {
    TiffReader *self = (TiffReader *)reader;
    Place place = find_frame(self, index);
    const Array *array = place.array;
    g_autofree const GpTiffPage **pages = pages_of(self, &place.pages, error);
    if (!pages || !check_axes(self, array, error) ||
        !gp_tiff_page_select(self->tiff, first_page(self, array)->directory, error))
        return false;
    frame->layout = array->layout;
    reader->recorded = gp_tiff_read_tags(self->tiff, array->is_own, array->tags, frame);
    gp_sidecars_apply(self->sidecars, frame);
    frame->layout = place.layout;
    gp_tiff_read_geometry(self->tiff, array->is_own, frame);
    if (!array->lacks_colors)
        gp_tiff_read_color(self->tiff, first_page(self, array), array->is_own, frame);
    if (index == 0 && !array->is_own && pages[0]->kind != 'f')
        gp_categories_read(reader->path, frame);
    if (array->is_hyperstack && !gp_image_view(&frame->layout).is_stack)
        gp_frame_set_tag(frame, "hyperstack", json_true());
    if (array->series > 0 && self->series_count > 1)
        gp_frame_set_tag(frame, "series", json_integer((json_int_t)array->series - 1));
    return attach_mask(self, &place, frame, error);
}

static bool decode(TiffReader *self, const Array *array, const GpLayout *layout, GpRowRange range,
                   GError **error) {
    g_autofree const GpTiffPage **pages = pages_of(self, array, error);
    return pages && gp_tiff_decode(self->decoder, pages, array->count, layout, range, error);
}

static bool decode_whole(TiffReader *self, const Array *array, void *data, GError **error) {
    GpLayout layout = array->is_flat ? layout_of_page(first_page(self, array)) : array->layout;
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
    GpLayout own = layout_of_page(page);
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
    return !self->has_frames_in_page && !self->has_flat_arrays &&
           self->members->len == reader->slices * find_frame(self, 0).pages.count;
}

/* One loop over all the pages keeps the threads busy where each page is small. */
static bool read_all_frames(GpReader *reader, void *data, GError **error) {
    TiffReader *self = (TiffReader *)reader;
    Array all = find_frame(self, 0).pages;
    all.count = self->members->len;
    return decode_whole(self, &all, data, error);
}

static void close_tiff(GpReader *reader) {
    TiffReader *self = (TiffReader *)reader;
    g_clear_pointer(&self->tiff, TIFFClose);
    gp_frame_clear(&self->decoded);
    gp_tiff_decoder_free(self->decoder);
    json_decref(self->sidecars);
    g_array_unref(self->pages);
    g_array_unref(self->stacks);
    g_array_unref(self->arrays);
    g_array_unref(self->members);
    g_hash_table_unref(self->stated);
    g_hash_table_unref(self->series);
    g_hash_table_unref(self->masks);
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
