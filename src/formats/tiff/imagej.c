#include "formats/tiff/imagej.h"

#include "formats/tiff/geometry.h"
#include "formats/tiff/stack.h"
#include "frame/tags.h"
#include "frame/values.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

/* "IJIJ", and the kinds of entry "labl", "rang" and "luts" */
enum { MAGIC = 0x494a494a, LABELS = 0x6c61626c, RANGES = 0x72616e67, LUTS = 0x6c757473 };

/* ImageJ's calibration functions have up to this many coefficients. */
enum { STRAIGHT_LINE = 0, MOST_COEFFICIENTS = 10 };

static char *value_of(const char *description, const char *key) {
    g_autofree char *start = g_strdup_printf("\n%s=", key);
    const char *value = strstr(description, start);
    if (!value)
        return NULL;
    value += strlen(start);
    return g_strstrip(g_strndup(value, strcspn(value, "\n")));
}

static size_t count_of(const char *description, const char *key) {
    g_autofree char *text = value_of(description, key);
    int64_t count = 0;
    return text && gp_parse_integer(text, &count) && count > 0
               ? MIN((size_t)count, GP_MAX_STACK_PAGES + 1)
               : 1;
}

size_t gp_imagej_images(const char *description) {
    bool is_imagej = description && (g_str_has_prefix(description, "ImageJ=") ||
                                     g_str_has_prefix(description, "SCIFIO="));
    return is_imagej ? count_of(description, "images") : 0;
}

/* Returns NaN if there is none. */
static double number_of(const char *description, const char *key) {
    g_autofree char *text = value_of(description, key);
    double number = 0;
    return text && gp_parse_real(text, &number) && isfinite(number) ? number : NAN;
}

/* Returns NULL if there is none. ImageJ writes what is not ASCII as JSON does: \u00B5m. */
static json_t *text_of(const char *description, const char *key) {
    g_autofree char *text = value_of(description, key);
    if (!text)
        return NULL;
    g_autofree char *quoted = g_strdup_printf("\"%s\"", text);
    json_t *unquoted = json_loads(quoted, JSON_DECODE_ANY, NULL);
    return unquoted ? unquoted : gp_json_text(text);
}

/* Converts the size along y or z to the unit of x, if that axis has a unit of its own. */
static void set_size(json_t *spacing, const char *description, char axis, double size) {
    g_autoptr(json_t) own = text_of(description, (char[]){axis, 'u', 'n', 'i', 't', 0});
    double factor = own ? gp_nanometres_in(json_string_value(own)) /
                              gp_nanometres_in(json_string_value(json_object_get(spacing, "unit")))
                        : 1;
    gp_tags_set_number(spacing, (char[]){axis, 0},
                       (isnan(size) ? 1 : size) * (isnan(factor) ? 1 : factor));
}

static void read_spacing(TIFF *tiff, const char *description, GpTiffStack *stack) {
    json_t *unit = text_of(description, "unit");
    double step = number_of(description, "spacing");
    if (!unit && isnan(step))
        return;
    json_t *spacing = json_pack("{so}", "unit", unit ? unit : json_string("pixel"));
    if (!isnan(step) || stack->slices > 1)
        set_size(spacing, description, 'z', step);
    for (const char *axis = "yx"; *axis; axis++)
        set_size(spacing, description, *axis, gp_tiff_pixel_size(tiff, *axis));
    json_object_set_new(stack->tags, "spacing", spacing);
}

static void read_origin(const char *description, json_t *tags) {
    g_autoptr(json_t) origin = json_object();
    for (const char *axis = "zyx"; *axis; axis++) {
        g_autofree char *key = g_strdup_printf("%corigin", *axis);
        if (!isnan(number_of(description, key)))
            gp_tags_set_number(origin, (char[]){*axis, 0}, number_of(description, key));
    }
    if (json_object_size(origin) > 0)
        json_object_set(tags, "origin", origin);
}

static void read_interval(const char *description, json_t *tags) {
    double interval = number_of(description, "finterval");
    if (interval > 0)
        json_object_set_new(tags, "frame_interval",
                            json_pack("{so so*}", "value", gp_json_number(interval), "unit",
                                      text_of(description, "tunit")));
}

/* Sets a tag that has the same value, which it takes, for each channel. */
static void set_for_channels(GpTiffStack *stack, const char *key, json_t *value) {
    json_t *list = json_array();
    for (size_t i = 0; i < stack->channels; i++)
        json_array_append(list, value);
    json_decref(value);
    json_object_set_new(stack->tags, key, list);
}

/* The function from stored to real values. ImageJ stores int16 as uint16 with a straight line. */
static void read_calibration(const char *description, GpTiffStack *stack) {
    double function = number_of(description, "cf"), values[MOST_COEFFICIENTS];
    size_t count = 0;
    while (count < MOST_COEFFICIENTS &&
           !isnan(values[count] = number_of(description, (char[]){'c', (char)('0' + count), 0})))
        count++;
    if (isnan(function))
        return;
    json_t *unit = text_of(description, "vunit");
    if (function != STRAIGHT_LINE || count < 2) {
        json_object_set_new(stack->tags, "calibration",
                            json_pack("{so so so*}", "function", gp_json_number(function),
                                      "coefficients", gp_json_numbers(values, count), "unit",
                                      unit));
        return;
    }
    set_for_channels(stack, "band_offsets", gp_json_number(values[0]));
    set_for_channels(stack, "band_scales", gp_json_number(values[1]));
    if (unit)
        set_for_channels(stack, "band_units", unit);
}

static uint32_t word_at(const uint8_t *bytes, bool big_endian) {
    uint32_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return big_endian ? GUINT32_FROM_BE(word) : word;
}

json_t *gp_imagej_lut(const uint8_t bytes[GP_LUT_BYTES]) {
    g_autofree char *text = g_base64_encode(bytes, GP_LUT_BYTES);
    return json_string(text);
}

json_t *gp_imagej_ramp(uint32_t color) {
    uint8_t lut[GP_LUT_BYTES];
    for (size_t at = 0; at < sizeof lut; at++)
        lut[at] = (uint8_t)((color >> (16 - at / 256 * 8) & 255) * (at % 256) / 255);
    return gp_imagej_lut(lut);
}

uint32_t gp_imagej_color(const json_t *tags, size_t band) {
    gsize bytes = 0;
    g_autofree guchar *lut =
        g_base64_decode(gp_json_text_at(json_object_get(tags, "luts"), band), &bytes);
    return bytes == GP_LUT_BYTES ? (uint32_t)lut[255] << 16 | (uint32_t)lut[511] << 8 | lut[767]
                                 : 0xffffff;
}

static double double_at(const uint8_t *bytes, bool big_endian) {
    double value = 0;
    memcpy(&value, bytes, sizeof value);
    if (big_endian)
        gp_dtype_swap_bytes(GP_FLOAT64, &value, 1);
    return value;
}

static void append_entry(json_t *list, uint32_t kind, const uint8_t *data, size_t bytes, bool big) {
    if (kind == LABELS) {
        g_autofree char *text = g_convert((const char *)data, (gssize)bytes, "UTF-8",
                                          big ? "UTF-16BE" : "UTF-16LE", NULL, NULL, NULL);
        json_array_append_new(list, gp_json_text(text ? text : ""));
    } else if (kind == LUTS && bytes == GP_LUT_BYTES) {
        json_array_append_new(list, gp_imagej_lut(data));
    } else if (kind == RANGES) {
        for (size_t at = 0; at + 16 <= bytes; at += 16)
            json_array_append_new(
                list, gp_json_numbers(
                          (double[]){double_at(data + at, big), double_at(data + at + 8, big)}, 2));
    }
}

/* Lists the entries of one kind. ImageJ's data tag starts with each kind and its count, and its
 * sizes tag gives each entry's bytes. */
static json_t *read_entries(TIFF *tiff, uint32_t kind) {
    size_t entries = 0, bytes = 0;
    const uint32_t *sizes = gp_tiff_values(tiff, GP_TAG_IMAGEJ_SIZES, TIFF_LONG, &entries);
    const uint8_t *data = gp_tiff_values(tiff, GP_TAG_IMAGEJ_DATA, TIFF_BYTE, &bytes);
    json_t *list = json_array();
    if (!sizes || !data || sizes[0] > bytes || sizes[0] < 12)
        return list;
    bool big = word_at(data, true) == MAGIC;
    for (size_t type = 4, entry = 1, at = sizes[0]; type + 8 <= sizes[0]; type += 8) {
        for (uint32_t left = word_at(data + type + 4, big);
             left > 0 && entry < entries && sizes[entry] <= bytes - at;
             left--, at += sizes[entry++]) {
            if (word_at(data + type, big) == kind)
                append_entry(list, kind, data + at, sizes[entry], big);
        }
    }
    return list;
}

static void read_display(TIFF *tiff, const char *description, GpTiffStack *stack) {
    g_autoptr(json_t) luts = read_entries(tiff, LUTS), ranges = read_entries(tiff, RANGES);
    double range[] = {number_of(description, "min"), number_of(description, "max")};
    if (json_array_size(ranges) == 0 && !isnan(range[0] + range[1]))
        json_array_append_new(ranges, gp_json_numbers(range, 2));
    if (json_array_size(ranges) == stack->channels)
        json_object_set(stack->tags, "display_ranges", ranges);
    if (json_array_size(luts) == stack->channels)
        json_object_set(stack->tags, "luts", luts);
    g_autofree char *mode = value_of(description, "mode");
    if (mode && strcmp(mode, "grayscale") != 0)
        json_object_set_new(stack->tags, "display_mode", gp_json_text(mode));
}

/* ImageJ labels each image. The labels become band names if each channel has the same one at every
 * slice and time. */
static void read_band_names(TIFF *tiff, GpTiffStack *stack, size_t images) {
    g_autoptr(json_t) labels = read_entries(tiff, LABELS), names = json_array();
    if (json_array_size(labels) != images || stack->channels < 2)
        return;
    for (size_t i = 0; i < images; i++) {
        json_t *label = json_array_get(labels, stack->pages[i]);
        if (i < stack->channels)
            json_array_append(names, label);
        else if (!json_equal(label, json_array_get(names, i % stack->channels)))
            return;
    }
    json_object_set(stack->tags, "band_names", names);
}

void gp_imagej_find_stack(TIFF *tiff, const char *description, GArray *stacks) {
    size_t images = gp_imagej_images(description);
    if (images == 0)
        return;
    size_t channels = count_of(description, "channels"), slices = count_of(description, "slices"),
           times = count_of(description, "frames");
    /* Like ImageJ, take counts that do not add up as a plain run of slices. */
    if ((double)channels * (double)slices * (double)times != (double)images) {
        channels = times = 1;
        slices = images;
    }
    GpTiffStack *stack = gp_tiff_stack_add(stacks, channels, slices, times);
    if (!stack)
        return;
    g_autofree char *stated = value_of(description, "order");
    g_autofree char *order = g_ascii_strdown(stated ? stated : "", -1);
    for (size_t i = 0; i < images; i++)
        stack->pages[gp_tiff_stack_position(stack, gp_tiff_order_is_valid(order) ? order : "czt",
                                            i)] = i;
    stack->is_hyperstack = true;
    read_spacing(tiff, description, stack);
    read_origin(description, stack->tags);
    read_interval(description, stack->tags);
    read_calibration(description, stack);
    read_display(tiff, description, stack);
    read_band_names(tiff, stack, images);
}

/* The data tag, as it is built. */
typedef struct {
    GArray *header, *sizes; /* uint32_t */
    GByteArray *data;
} Entries;

static void start_kind(Entries *entries, uint32_t kind, size_t count) {
    const uint32_t words[] = {kind, (uint32_t)count};
    g_array_append_vals(entries->header, words, 2);
}

static void add_entry(Entries *entries, const void *data, size_t bytes) {
    g_array_append_vals(entries->sizes, &(uint32_t){(uint32_t)bytes}, 1);
    g_byte_array_append(entries->data, data, (guint)bytes);
}

static void add_labels(Entries *entries, const json_t *names, size_t images) {
    start_kind(entries, LABELS, images);
    for (size_t i = 0; i < images; i++) {
        glong units = 0;
        g_autofree gunichar2 *label = g_utf8_to_utf16(
            gp_json_text_at(names, i % json_array_size(names)), -1, NULL, &units, NULL);
        add_entry(entries, label, 2 * (size_t)units);
    }
}

static void add_ranges(Entries *entries, const json_t *ranges) {
    size_t count = 2 * json_array_size(ranges);
    g_autofree double *values = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = gp_json_number_at(json_array_get(ranges, i / 2), i % 2);
    start_kind(entries, RANGES, 1);
    add_entry(entries, values, count * sizeof *values);
}

static void add_luts(Entries *entries, const json_t *luts) {
    start_kind(entries, LUTS, json_array_size(luts));
    for (size_t i = 0; i < json_array_size(luts); i++) {
        size_t bytes = 0;
        uint8_t lut[GP_LUT_BYTES] = {0};
        g_autofree uint8_t *given = g_base64_decode(gp_json_text_at(luts, i), &bytes);
        if (bytes == sizeof lut)
            memcpy(lut, given, sizeof lut);
        add_entry(entries, lut, sizeof lut);
    }
}

/* The tag, if it has an entry for each channel. */
static const json_t *for_channels(const json_t *tags, const char *key, size_t channels) {
    const json_t *list = json_object_get(tags, key);
    return json_array_size(list) == channels ? list : NULL;
}

static void write_entries(GpTiffDirectory *directory, const json_t *tags, size_t channels,
                          size_t images) {
    g_autoptr(GArray) header = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) sizes = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GByteArray) data = g_byte_array_new();
    Entries entries = {header, sizes, data};
    g_array_append_vals(header, &(uint32_t){MAGIC}, 1);
    const json_t *names = for_channels(tags, "band_names", channels),
                 *ranges = for_channels(tags, "display_ranges", channels),
                 *luts = for_channels(tags, "luts", channels);
    if (names)
        add_labels(&entries, names, images);
    if (ranges && channels > 1)
        add_ranges(&entries, ranges);
    if (luts)
        add_luts(&entries, luts);
    if (sizes->len == 0)
        return;
    uint32_t header_bytes = header->len * (uint32_t)sizeof(uint32_t);
    g_array_prepend_val(sizes, header_bytes);
    g_byte_array_prepend(data, (const guint8 *)header->data, header_bytes);
    gp_tiff_directory_add(directory, GP_TAG_IMAGEJ_SIZES, TIFF_LONG, sizes->len, sizes->data);
    gp_tiff_directory_add(directory, GP_TAG_IMAGEJ_DATA, TIFF_BYTE, data->len, data->data);
}

/* Each of these adds a line, unless the value is absent. */
static void append_text(GString *text, const char *key, const json_t *value) {
    if (!json_is_string(value))
        return;
    g_autofree char *quoted = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    g_string_append_printf(text, "%s=%.*s\n", key, (int)strlen(quoted) - 2, quoted + 1);
}

static void append_number(GString *text, const char *key, const json_t *value) {
    if (!isfinite(gp_json_to_number(value, NAN)))
        return;
    g_string_append_printf(text, "%s=", key);
    gp_append_number(text, gp_json_to_number(value, NAN));
    g_string_append_c(text, '\n');
}

/* The value that every band has in a tag, or NULL. */
static const json_t *common_value(const json_t *tags, const char *key) {
    const json_t *list = json_object_get(tags, key), *first = json_array_get(list, 0);
    for (size_t i = 1; i < json_array_size(list); i++)
        if (!json_equal(first, json_array_get(list, i)))
            return NULL;
    return first;
}

static void append_calibration(GString *text, const json_t *tags) {
    const json_t *scale = common_value(tags, "band_scales"),
                 *offset = common_value(tags, "band_offsets");
    if (scale && offset) {
        g_string_append_printf(text, "cf=%d\n", STRAIGHT_LINE);
        append_number(text, "c0", offset);
        append_number(text, "c1", scale);
        append_text(text, "vunit", common_value(tags, "band_units"));
        return;
    }
    const json_t *calibration = json_object_get(tags, "calibration");
    append_number(text, "cf", json_object_get(calibration, "function"));
    for (size_t i = 0; i < MOST_COEFFICIENTS; i++)
        append_number(text, (char[]){'c', (char)('0' + i), 0},
                      json_array_get(json_object_get(calibration, "coefficients"), i));
    append_text(text, "vunit", json_object_get(calibration, "unit"));
}

static void append_grid(GString *text, const json_t *tags, bool is_turned) {
    const json_t *spacing = json_object_get(tags, "spacing"),
                 *origin = json_object_get(tags, "origin"),
                 *interval = json_object_get(tags, "frame_interval");
    append_text(text, "unit", json_object_get(spacing, "unit"));
    append_number(text, "spacing", json_object_get(spacing, "z"));
    append_number(text, "finterval", json_object_get(interval, "value"));
    append_text(text, "tunit", json_object_get(interval, "unit"));
    append_number(text, "xorigin", json_object_get(origin, is_turned ? "y" : "x"));
    append_number(text, "yorigin", json_object_get(origin, is_turned ? "x" : "y"));
    append_number(text, "zorigin", json_object_get(origin, "z"));
}

bool gp_imagej_can_describe(const GpLayout *layout) {
    const char *axes = layout->axes + (layout->axes[0] == 't');
    return !axes[strspn(axes, "zyxb")] && strchr(axes, 'y') && strchr(axes, 'x');
}

void gp_imagej_describe(GpTiffDirectory *directory, const GpImageView *view, size_t frames,
                        size_t channels, const json_t *tags) {
    size_t images = frames * view->pages * channels;
    size_t times = frames * gp_layout_size(&view->page_axes, 't');
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "ImageJ=1.11a\nimages=%zu\n", images);
    if (channels > 1)
        g_string_append_printf(text, "channels=%zu\n", channels);
    g_string_append_printf(text, "slices=%zu\n", gp_layout_size(&view->page_axes, 'z'));
    if (times > 1)
        g_string_append_printf(text, "frames=%zu\n", times);
    g_string_append(text, "hyperstack=true\n");
    if (json_object_get(tags, "display_mode"))
        append_text(text, "mode", json_object_get(tags, "display_mode"));
    else if (channels == view->bands)
        g_string_append(text, "mode=grayscale\n");
    append_grid(text, tags, view->is_turned);
    append_calibration(text, tags);
    const json_t *range = json_array_get(for_channels(tags, "display_ranges", 1), 0);
    append_number(text, "min", json_array_get(range, 0));
    append_number(text, "max", json_array_get(range, 1));
    gp_tiff_directory_add_text(directory, TIFFTAG_IMAGEDESCRIPTION, text->str);
    write_entries(directory, tags, channels, images);
}
