#include "formats/tiff/contents.h"

#include "formats/image_view.h"
#include "formats/tiff/imagej.h"
#include "formats/tiff/ome.h"
#include "formats/tiff/stack.h"
#include "formats/tiff/tags.h"
#include "formats/tiff/tifffile.h"

enum { MOST_READINGS = 64, MOST_ABSENT_FRAMES = 1000 };

static void clear_page(void *page) {
    g_free(((GpTiffPage *)page)->problem);
}

const GpTiffPage *gp_tiff_page_at(const GpTiffContents *self, size_t number) {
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

static void add_page(GpTiffContents *self) {
    GpTiffPage page = gp_tiff_page_inspect(self->tiff, self->reader->file_bytes);
    page.ifd = self->directories;
    void *number = GSIZE_TO_POINTER(self->pages->len);
    const char *description = NULL;
    if (!page.problem && TIFFGetField(self->tiff, TIFFTAG_IMAGEDESCRIPTION, &description)) {
        GpTiffSeries series;
        if (self->pages->len > 0 && gp_tifffile_truncated_images(description, &page) > 1)
            page.problem = g_strdup(IMPLIED_AMONG_PAGES);
        /* A user who names the two axes of a page wants the pages one by one. */
        else if ((page.samples > 1 || !self->names_page_axes) &&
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
static void add_mask(GpTiffContents *self) {
    size_t number = (size_t)self->pages->len - 1;
    const GpTiffPage *page = gp_tiff_page_at(self, number);
    if (!page || g_hash_table_contains(self->masks, GSIZE_TO_POINTER(number)))
        return;
    GpTiffPage mask = gp_tiff_page_inspect(self->tiff, self->reader->file_bytes);
    if (mask.problem ||
        (mask.rows == page->rows && mask.columns == page->columns && mask.dtype == GP_UINT8 &&
         (mask.samples == 1 || mask.samples == page->samples)))
        g_hash_table_insert(self->masks, GSIZE_TO_POINTER(number), g_memdup2(&mask, sizeof mask));
}

/* Bounds the work of listing the pages, as every directory of a small file can point to the same
 * large tag. */
static bool check_effort(const GpTiffContents *self, GError **error) {
    return gp_tiff_bytes_read(self->tiff) / MOST_READINGS <=
               MAX(self->reader->file_bytes, 1 << 20) ||
           gp_fail(error, GP_ERROR_DATA, "its directories come to over %d times its size",
                   MOST_READINGS);
}

/* Where the chain of directories breaks, a last page carries the problem. */
static void list_pages(GpTiffContents *self) {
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
static bool add_implied_pages(GpTiffContents *self, const char *description, GError **error) {
    GpTiffPage page = *gp_tiff_page_at(self, 0);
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
    size_t held = (self->reader->file_bytes - page.plain_offset) / bytes;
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

GpLayout gp_tiff_page_layout(const GpTiffPage *page) {
    return layout_of_pages(page, 1, 1, page->planar);
}

static void add_array(GpTiffContents *self, const size_t *pages, size_t slices, size_t channels,
                      const GpTiffStack *stack) {
    GpTiffArray array = {.first = self->members->len,
                         .count = slices * channels,
                         .tags = stack ? stack->tags : NULL,
                         .is_hyperstack = stack && stack->is_hyperstack,
                         .series = stack ? self->series_count : 0};
    g_array_append_vals(self->members, pages, (guint)array.count);
    const GpTiffPage *page = gp_tiff_page_at(self, pages[0]);
    if (page && !page->problem)
        array.layout = layout_of_pages(page, slices, channels,
                                       page->planar || (stack && array.count * stack->times > 1));
    g_array_append_val(self->arrays, array);
}

/* Adds an array whose pages follow one another from `first` on. */
static void add_run(GpTiffContents *self, GpTiffArray array, size_t first) {
    array.first = self->members->len;
    for (size_t number = first; number < first + array.count; number++)
        g_array_append_val(self->members, number);
    g_array_append_val(self->arrays, array);
}

/* Adds the frames of the tifffile series that starts at page `first`, and returns its number of
 * pages, or 0 if there is none. Frames that share a page are one array with a leading t. */
static size_t add_series(GpTiffContents *self, size_t first) {
    const GpTiffSeries *series = g_hash_table_lookup(self->series, GSIZE_TO_POINTER(first));
    if (!series || series->pages > self->pages->len - first)
        return 0;
    size_t arrays = series->pages % series->frames == 0 ? series->frames : 1;
    GpTiffArray array = {.count = series->pages / arrays,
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
static size_t add_own_array(GpTiffContents *self, size_t first) {
    const GpLayout *stated = g_hash_table_lookup(self->stated, GSIZE_TO_POINTER(first));
    const GpTiffPage *page = gp_tiff_page_at(self, first);
    if (!stated || page->problem)
        return 0;
    GpImageView view = gp_image_view(stated);
    size_t count = view.pages * view.bands / page->samples;
    if (view.rows != page->rows || view.columns != page->columns ||
        (page->samples != 1 && page->samples != view.bands) || count > self->pages->len - first)
        return 0;
    GpTiffArray array = {.count = count, .layout = *stated, .is_own = true};
    array.layout.dtype = page->dtype;
    add_run(self, array, first);
    return count;
}

/* Pages that no stack claims are frames too, so that none is lost. */
static void group_pages(GpTiffContents *self) {
    g_autofree bool *claimed = g_new0(bool, self->pages->len);
    size_t absent = 0;
    for (guint i = 0; i < self->stacks->len; i++) {
        const GpTiffStack *stack = &g_array_index(self->stacks, GpTiffStack, i);
        size_t planes = stack->slices * stack->channels;
        self->series_count += stack->times > 0;
        for (size_t time = 0; time < stack->times; time++) {
            const size_t *pages = stack->pages + time * planes;
            if (gp_tiff_page_at(self, pages[0]) ||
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

static bool find_stacks(GpTiffContents *self, GError **error) {
    const GpTiffPage *first = gp_tiff_page_at(self, 0);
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
    return gp_ome_find_stacks(description, self->reader->path, gp_tiff_page_at(self, 0),
                              self->pages->len, self->directories, self->stacks, error);
}

bool gp_tiff_contents_read(GpTiffContents *self, GError **error) {
    self->pages = g_array_new(FALSE, FALSE, sizeof(GpTiffPage));
    g_array_set_clear_func(self->pages, clear_page);
    self->stacks = gp_tiff_stacks_new();
    self->arrays = g_array_new(FALSE, FALSE, sizeof(GpTiffArray));
    self->members = g_array_new(FALSE, FALSE, sizeof(size_t));
    self->stated = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->series = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    self->masks = g_hash_table_new_full(NULL, NULL, NULL, free_page);
    if (!(self->tiff = gp_tiff_open(self->reader->fd, error))) {
        g_prefix_error(error, "not a TIFF file, or a truncated or damaged one: ");
        return false;
    }
    list_pages(self);
    if (self->pages->len == 0)
        return gp_fail(error, GP_ERROR_DATA,
                       "the file holds only overviews or masks; give the full image");
    /* A handle that has met a broken directory is in no known state. */
    if (gp_tiff_page_at(self, self->pages->len - 1)->problem) {
        TIFFClose(self->tiff);
        self->tiff = gp_tiff_open(self->reader->fd, error);
    }
    if (!self->tiff || !find_stacks(self, error))
        return false;
    group_pages(self);
    return true;
}

void gp_tiff_contents_clear(GpTiffContents *self) {
    g_clear_pointer(&self->tiff, TIFFClose);
    g_array_unref(self->pages);
    g_array_unref(self->stacks);
    g_array_unref(self->arrays);
    g_array_unref(self->members);
    g_hash_table_unref(self->stated);
    g_hash_table_unref(self->series);
    g_hash_table_unref(self->masks);
}
