#include "formats/tiff/ome.h"

#include "formats/tiff/imagej.h"
#include "formats/tiff/stack.h"
#include "formats/tiff/xml.h"
#include "frame/tags.h"
#include "frame/values.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

enum { MOST_COLORED_CHANNELS = 1024 };

typedef struct {
    const char *uuid, *name; /* of this file */
    const GpTiffPage *pages;
    size_t page_count, directories, next_ifd, assignments;
    bool has_other_files;
} File;

static size_t count_of(const json_t *element, const char *attribute, size_t fallback) {
    const char *text = gp_xml_attribute(element, attribute);
    int64_t count = 0;
    return text && gp_parse_integer(text, &count) && count >= 0 ? (size_t)count : fallback;
}

/* OME counts every directory. Returns the page that has this one, or GP_NO_PAGE. */
static size_t page_of(const File *file, size_t ifd) {
    size_t page = 0;
    for (size_t count = file->page_count; count > 1; count -= count / 2)
        page += file->pages[page + count / 2].ifd <= ifd ? count / 2 : 0;
    return file->pages[page].ifd == ifd ? page : GP_NO_PAGE;
}

/* A plane that this file should have and lacks gets a page past the last, which fails its frame. */
static size_t page_or_absent(const File *file, size_t ifd) {
    size_t page = page_of(file, ifd);
    return page == GP_NO_PAGE ? file->page_count : page;
}

static bool is_elsewhere(const File *file, const json_t *block) {
    const json_t *uuid = json_array_get(gp_xml_children(block, "UUID"), 0);
    if (!uuid)
        return false;
    const char *name = gp_xml_attribute(uuid, "FileName");
    return file->uuid ? strcmp(file->uuid, gp_xml_text(uuid)) != 0
                      : name && strcmp(name, file->name) != 0;
}

/* A channel's colour is RGBA in an integer. Its table runs from black to that. */
static void read_luts(const json_t *channels, GpTiffStack *stack) {
    g_autoptr(json_t) luts = json_array();
    for (size_t i = 0; i < MIN(json_array_size(channels), MOST_COLORED_CHANNELS); i++) {
        const char *text = gp_xml_attribute(json_array_get(channels, i), "Color");
        int64_t rgba = 0;
        if (!text || !gp_parse_integer(text, &rgba))
            return;
        json_array_append_new(luts, gp_imagej_ramp((uint32_t)rgba >> 8));
    }
    if (json_array_size(luts) != stack->channels || stack->channels < 2)
        return;
    json_object_set(stack->tags, "luts", luts);
    json_object_set_new(stack->tags, "display_mode", json_string("composite"));
}

static void read_interval(const json_t *pixels, GpTiffStack *stack) {
    const char *text = gp_xml_attribute(pixels, "TimeIncrement"),
               *unit = gp_xml_attribute(pixels, "TimeIncrementUnit");
    double interval = 0;
    if (text && gp_parse_real(text, &interval) && interval > 0)
        json_object_set_new(stack->tags, "frame_interval",
                            json_pack("{so so}", "value", gp_json_number(interval), "unit",
                                      gp_json_text(unit ? unit : "s")));
}

static void read_tags(const json_t *pixels, GpTiffStack *stack) {
    g_autoptr(json_t) spacing = json_object(), names = json_array();
    const char *common_unit = NULL;
    for (const char *axis = "XYZ"; *axis; axis++) {
        g_autofree char *key = g_strdup_printf("PhysicalSize%c", *axis);
        g_autofree char *unit_key = g_strconcat(key, "Unit", NULL);
        const char *text = gp_xml_attribute(pixels, key),
                   *unit = gp_xml_attribute(pixels, unit_key);
        double size = 0;
        if (!text || !gp_parse_real(text, &size))
            continue;
        unit = unit ? unit : "µm";
        common_unit = common_unit ? common_unit : unit;
        if (strcmp(unit, common_unit) != 0)
            size *= gp_nanometres_in(unit) / gp_nanometres_in(common_unit);
        if (isfinite(size))
            gp_tags_set_number(spacing, (char[]){g_ascii_tolower(*axis), 0}, size);
    }
    if (common_unit) {
        json_object_set_new(spacing, "unit", gp_json_text(common_unit));
        json_object_set(stack->tags, "spacing", spacing);
    }
    const json_t *channels = gp_xml_children(pixels, "Channel");
    for (size_t i = 0; i < json_array_size(channels); i++) {
        const char *name = gp_xml_attribute(json_array_get(channels, i), "Name");
        if (name)
            json_array_append_new(names, gp_json_text(name));
    }
    if (json_array_size(names) == stack->channels)
        json_object_set(stack->tags, "band_names", names);
    read_luts(channels, stack);
    read_interval(pixels, stack);
}

/* The place in the stored sequence of the first plane that a TiffData element covers. */
static size_t first_plane(const GpTiffStack *stack, const char *order, const json_t *block,
                          size_t samples) {
    size_t nth = 0;
    for (int i = 2; i >= 0; i--) {
        size_t size = order[i] == 'c'   ? stack->channels
                      : order[i] == 'z' ? stack->slices
                                        : stack->times;
        char key[] = {'F', 'i', 'r', 's', 't', g_ascii_toupper(order[i]), 0};
        size_t index = count_of(block, key, 0);
        if (order[i] == 'c' && index >= size) /* some writers count samples here */
            index /= samples;
        if (index >= size)
            return GP_MAX_STACK_PAGES;
        nth = nth * size + index;
    }
    return nth;
}

static void assign_pages(File *file, GpTiffStack *stack, const char *order, const json_t *blocks,
                         size_t samples) {
    size_t planes = stack->channels * stack->slices * stack->times;
    for (size_t i = 0;
         i < MAX(json_array_size(blocks), 1) && file->assignments <= GP_MAX_STACK_PAGES; i++) {
        const json_t *block = json_array_get(blocks, i);
        if (is_elsewhere(file, block)) {
            file->has_other_files = true;
            continue;
        }
        size_t ifd = count_of(block, "IFD", block ? 0 : file->next_ifd);
        size_t count =
            count_of(block, "PlaneCount",
                     count_of(block, "NumPlanes", gp_xml_attribute(block, "IFD") ? 1 : 0));
        size_t first = first_plane(stack, order, block, samples);
        for (size_t nth = first; nth < planes && (count == 0 || nth < first + count);
             nth++, file->assignments++)
            stack->pages[gp_tiff_stack_position(stack, order, nth)] = page_or_absent(file, ifd++);
        file->next_ifd = ifd;
    }
}

/* Removes the time points that lack a plane, as those are in other files of the set. */
static void keep_whole_times(GpTiffStack *stack) {
    size_t planes = stack->channels * stack->slices, kept = 0;
    for (size_t time = 0; time < stack->times; time++) {
        const size_t *pages = stack->pages + time * planes;
        size_t held = 0;
        while (held < planes && pages[held] != GP_NO_PAGE)
            held++;
        if (held == planes)
            memmove(stack->pages + kept++ * planes, pages, planes * sizeof *pages);
    }
    stack->times = kept;
}

static bool add_image(File *file, const json_t *pixels, GArray *stacks, GError **error) {
    const char *stated = gp_xml_attribute(pixels, "DimensionOrder");
    g_autofree char *order = g_ascii_strdown(stated ? stated : "", -1);
    const json_t *blocks = gp_xml_children(pixels, "TiffData");
    const json_t *block = json_array_get(blocks, 0);
    size_t ifd = count_of(block, "IFD", block ? 0 : file->next_ifd), first = page_of(file, ifd);
    size_t samples = first != GP_NO_PAGE ? MAX(file->pages[first].samples, 1) : 1;
    size_t channels = count_of(pixels, "SizeC", 1);
    GpTiffStack *stack = NULL;
    if (g_str_has_prefix(order, "xy") && gp_tiff_order_is_valid(order + 2))
        stack = gp_tiff_stack_add(stacks, channels % samples == 0 ? channels / samples : channels,
                                  count_of(pixels, "SizeZ", 1), count_of(pixels, "SizeT", 1));
    if (!stack)
        return gp_fail(error, GP_ERROR_DATA,
                       "the OME description is damaged: its DimensionOrder or sizes are wrong");
    file->has_other_files = false;
    assign_pages(file, stack, order + 2, blocks, samples);
    if (file->has_other_files)
        keep_whole_times(stack);
    /* An image in a directory that is no page is a thumbnail, and so no frame. */
    if (first == GP_NO_PAGE && ifd < file->directories && !is_elsewhere(file, block))
        stack->times = 0;
    read_tags(pixels, stack);
    return true;
}

bool gp_ome_find_stacks(const char *description, const char *path, const GpTiffPage *pages,
                        size_t page_count, size_t directories, GArray *stacks, GError **error) {
    if (!description || description[0] != '<' ||
        !(strstr(description, "<OME") || strstr(description, ":OME ")))
        return true;
    g_autoptr(json_t) document = gp_xml_parse(description, error);
    if (!document) {
        g_prefix_error(error, "the OME description is damaged: ");
        return false;
    }
    const json_t *root = json_array_get(gp_xml_children(document, "OME"), 0);
    const json_t *images = gp_xml_children(root, "Image");
    g_autofree char *name = g_path_get_basename(path);
    File file = {gp_xml_attribute(root, "UUID"), name, pages, .page_count = page_count,
                 .directories = directories};
    size_t planes = 0;
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *pixels =
            json_array_get(gp_xml_children(json_array_get(images, i), "Pixels"), 0);
        if (!add_image(&file, pixels, stacks, error))
            return false;
        const GpTiffStack *added = &g_array_index(stacks, GpTiffStack, stacks->len - 1);
        if ((planes += added->channels * added->slices * MAX(added->times, 1)) >
                GP_MAX_STACK_PAGES ||
            file.assignments > GP_MAX_STACK_PAGES)
            return gp_fail(error, GP_ERROR_DATA, "the OME description lists over %d planes",
                           GP_MAX_STACK_PAGES);
    }
    return true;
}
