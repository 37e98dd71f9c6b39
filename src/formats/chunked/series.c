#include "formats/chunked/series.h"

#include "frame/scale.h"
#include "frame/tags.h"
#include "frame/values.h"

#include <math.h>

/* A few bytes of metadata can state any number of frames that hold only the fill value. */
#define MOST_FRAMES ((size_t)1 << 32)

enum { MOST_COORDINATES = 1 << 20, MOST_BANDS = 1 << 16 };

GpSeries *gp_series_new(GpDataset *dataset) {
    GpSeries *series = g_new0(GpSeries, 1);
    series->dataset = dataset;
    series->meta = json_pack("{s{}}", "gpipe");
    return series;
}

void gp_series_free(GpSeries *series) {
    for (GpAxis *axis = series->axes; axis < series->axes + GP_MAX_FILE_AXES; axis++) {
        g_free(axis->name);
        g_free(axis->unit);
        gp_dataset_free(axis->coordinates);
    }
    gp_dataset_free(series->dataset);
    gp_frame_log_clear(&series->log);
    json_decref(series->attributes);
    json_decref(series->meta);
    json_decref(series->record);
    g_free(series);
}

static json_t *tags_of(const GpSeries *series) {
    return json_object_get(series->meta, "gpipe");
}

void gp_series_set_tag(GpSeries *series, const char *key, json_t *value) {
    json_object_set_new(tags_of(series), key, value);
}

char gp_axis_letter(const char *name) {
    static const char *const words[] = {
        "t time times frame frames ",
        "b c channel channels band bands wavelength wavelengths ",
        "z depth slice slices plane planes ",
        "y row rows line lines lat latitude ",
        "x col cols column columns lon longitude ",
        "p position positions series scene scenes well wells fov tile tiles "};
    if (!name || !*name || strchr(name, ' '))
        return 0;
    g_autofree char *lower = g_ascii_strdown(name, -1), *word = g_strconcat(" ", lower, " ", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (strstr(words[i], word))
            return words[i][0];
    return (char)(g_ascii_islower(*lower) && !lower[1] ? *lower : '\0');
}

/* An axis that the file does not name takes the usual letter of its place, or else a free one.
 * Returns whether the file has named them all. */
static bool find_stated_axes(const GpSeries *series, char *letters) {
    static const char *const usual[] = {"", "x", "yx", "tyx", "tzyx", "tbzyx"};
    int rank = series->dataset->layout.rank, named = 0;
    memset(letters, '?', (size_t)rank);
    for (int i = 0; i < rank; i++) {
        const GpAxis *axis = &series->axes[i];
        char letter = (char)(axis->letter ? axis->letter : gp_axis_letter(axis->name));
        if (letter && !strchr(letters, letter))
            letters[i] = letter, named++;
    }
    for (int i = 0; rank < (int)G_N_ELEMENTS(usual) && i < rank; i++)
        if (letters[i] == '?' && !strchr(letters, usual[rank][i]))
            letters[i] = usual[rank][i];
    const char *spare = "xyzqrsuvwn";
    for (int i = rank - 1; i >= 0 && (named > 0 || rank < (int)G_N_ELEMENTS(usual)); i--)
        while (letters[i] == '?')
            letters[i] = (char)(strchr(letters, *spare) ? '?' : *spare), spare++;
    return named == rank;
}

static bool choose_axes(const GpSeries *series, const GpReadHints *hints, char *letters,
                        GError **error) {
    int rank = series->dataset->layout.rank;
    const char *given = hints->layout.axes;
    if (find_stated_axes(series, letters))
        return true;
    if (!*given)
        return !strchr(letters, '?') ||
               gp_fail(error, GP_ERROR_DATA, "it does not name its %d axes; give `axes`", rank);
    given += (int)strlen(given) == rank + 1 && *given == gp_stack_axis(hints->stack);
    if ((int)strlen(given) != rank)
        return gp_fail(error, GP_ERROR_DATA,
                       "axes '%s' do not fit an array with %d axes; give a letter for each", given,
                       rank);
    g_strlcpy(letters, given, GP_MAX_FILE_AXES + 1);
    g_strdelimit(letters, "c", 'b');
    return true;
}

/* `letters` are the axes in the frames' order, and `stored` in the dataset's. A "*" is the axis
 * along which gpipe has put frames. The record only counts while it fits the dataset. */
static bool follow_record(GpSeries *series, char *letters) {
    const char *axes = NULL, *stored = NULL;
    int version = 0, is_table = 0, rank = series->dataset->layout.rank;
    if (!series->log.arrays[0] ||
        json_unpack(series->record, "{si ss ss sb}", "version", &version, "axes", &axes, "stored",
                    &stored, "table", &is_table) != 0 ||
        version != GP_RECORD_VERSION || (int)strlen(axes) != rank || (int)strlen(stored) != rank ||
        *axes != *stored || (is_table && rank != 2))
        return false;
    int order[GP_MAX_FILE_AXES] = {0};
    for (int i = 0; i < rank; i++) {
        if (!strchr(stored, axes[i]) || strchr(axes + i + 1, axes[i]))
            return false;
        order[i] = (int)(strchr(stored, axes[i]) - stored);
    }
    memcpy(series->order, order, sizeof order);
    g_strlcpy(letters, axes, GP_MAX_FILE_AXES + 1);
    g_strdelimit(letters, "*", 't');
    series->is_table = is_table;
    return true;
}

/* The values of a whole axis, or NULL. */
static double *read_coordinates(GpDataset *list, const GpCoders *coders) {
    if (!list || list->layout.shape[0] > MOST_COORDINATES)
        return NULL;
    GpBox box = gp_box_whole(&list->layout);
    g_autofree char *stored = g_malloc_n(box.count[0] + 1, gp_dtype_size(list->layout.dtype));
    if (!gp_dataset_read(list, &box, stored, coders, NULL))
        return NULL;
    double *values = g_new(double, box.count[0] + 1);
    gp_dtype_to_doubles(list->layout.dtype, stored, box.count[0], values);
    return values;
}

/* The step between evenly spaced values, or 0. */
static double find_step(const double *values, size_t count) {
    double step = values && count > 1 ? (values[count - 1] - values[0]) / (double)(count - 1) : 0;
    for (size_t i = 0; values && i < count; i++)
        if (!(fabs(values[i] - values[0] - (double)i * step) <= 0.01 * fabs(step)))
            return 0;
    return fabs(step);
}

static void tag_spacing(GpSeries *series, char letter, double step, const char *unit) {
    if (!json_object_get(tags_of(series), "spacing"))
        gp_series_set_tag(series, "spacing",
                          json_pack("{so}", "unit", gp_json_text(unit ? unit : "pixel")));
    json_t *spacing = json_object_get(tags_of(series), "spacing");
    g_autoptr(json_t) own = gp_json_text(unit ? unit : "pixel");
    if (!json_equal(own, json_object_get(spacing, "unit")))
        step *= gp_nanometres_in(unit) /
                gp_nanometres_in(json_string_value(json_object_get(spacing, "unit")));
    if (isfinite(step))
        gp_tags_set_number(spacing, (char[]){letter, 0}, step);
}

static void tag_axis(GpSeries *series, int index, char letter, const GpCoders *coders) {
    const GpAxis *axis = &series->axes[index];
    size_t count = series->dataset->layout.shape[index];
    bool is_length = isfinite(gp_nanometres_in(axis->unit));
    bool is_time = letter == 't' && (axis->letter == 't' || gp_axis_letter(axis->name) == 't');
    g_autofree double *values =
        is_length || is_time ? read_coordinates(axis->coordinates, coders) : NULL;
    double step = axis->step > 0 ? axis->step : find_step(values, count);
    if (letter == 'b' && values) {
        gp_series_set_tag(series, "wavelengths", gp_json_numbers(values, count));
        gp_series_set_tag(series, "wavelength_units", gp_json_text(axis->unit));
    } else if (step > 0 && is_time && axis->unit) {
        gp_series_set_tag(series, "frame_interval",
                          json_pack("{sf so}", "value", step, "unit", gp_json_text(axis->unit)));
    } else if (step > 0 && strchr("zyx", letter) && (axis->unit || step != 1)) {
        tag_spacing(series, letter, step, axis->unit);
    }
}

static json_t *for_each_band(const json_t *value, size_t bands) {
    json_t *list = value && bands <= MOST_BANDS ? json_array() : NULL;
    for (size_t i = 0; list && i < bands; i++)
        json_array_append(list, (json_t *)value);
    return list;
}

/* By the names of NeXus and of the CF conventions. A fill value of 0 is an ordinary value too. */
static void tag_values(GpSeries *series) {
    static const char *const band_tags[] = {"band_names", "luts", "display_ranges"};
    const json_t *attributes = series->attributes, *units = json_object_get(attributes, "units");
    size_t bands = gp_layout_size(&series->frame, 'b');
    double nodata = gp_tags_number(
        attributes, "_FillValue",
        gp_tags_number(attributes, "missing_value", series->fill != 0 ? series->fill : NAN));
    if (!isnan(nodata))
        gp_tags_set_number(tags_of(series), "nodata", nodata);
    if (json_string_length(units) > 0)
        gp_series_set_tag(series, "band_units", for_each_band(units, bands));
    g_autoptr(json_t) scales = for_each_band(json_object_get(attributes, "scale_factor"), bands),
                      offsets = for_each_band(json_object_get(attributes, "add_offset"), bands);
    gp_tags_set_scale(tags_of(series), scales, offsets);
    for (size_t i = 0; i < G_N_ELEMENTS(band_tags); i++)
        if (json_array_size(json_object_get(tags_of(series), band_tags[i])) != bands)
            json_object_del(tags_of(series), band_tags[i]);
}

/* Lets the axis at `place` count frames, after those that do already. */
static void count_along(GpSeries *series, char *letters, int place) {
    int axis = series->order[place];
    char letter = letters[place];
    for (; place > MAX(series->counting, 0); place--)
        series->order[place] = series->order[place - 1], letters[place] = letters[place - 1];
    series->order[place] = axis, letters[place] = letter;
    series->counting++;
}

static size_t size_along(const GpSeries *series, const char *letters, char letter) {
    const char *found = strchr(letters, letter);
    return found ? series->dataset->layout.shape[series->order[found - letters]] : 0;
}

/* A parameter file is one array: its frames become z if they can, and it has no lone channel. */
static void choose_counting_axes(GpSeries *series, const GpReadHints *hints, char *letters) {
    bool is_parameter = hints->stack == GP_STACK_IF_SEVERAL;
    if (gp_axis_letter(series->axes[0].name) == 'p' && letters[0] == 'p' && letters[1] &&
        !is_parameter) {
        series->positions = size_along(series, letters, 'p');
        count_along(series, letters, 0);
    }
    int next = series->counting;
    bool keeps_t = is_parameter ? strchr(letters, 'z') && size_along(series, letters, 't') > 1
                                : hints->stack == GP_STACK_ALONG_T;
    if (letters[next] == 't' && (!keeps_t || strchr(letters + next + 1, 't')))
        count_along(series, letters, next);
    if (is_parameter && size_along(series, letters, 'b') == 1 && !series->record)
        count_along(series, letters, (int)(strchr(letters, 'b') - letters));
}

static bool find_frames(GpSeries *series, const char *letters, GError **error) {
    const GpFileLayout *stored = &series->dataset->layout;
    GpFileLayout frame = {.dtype = stored->dtype, .rank = stored->rank - series->counting};
    GpBox counts = {.rank = series->counting};
    for (int i = 0; i < stored->rank; i++)
        *(i < series->counting ? &counts.count[i] : &frame.shape[i - series->counting]) =
            stored->shape[series->order[i]];
    g_strlcpy(frame.axes, letters + series->counting, sizeof frame.axes);
    if (frame.rank == 0)
        frame = (GpFileLayout){stored->dtype, 1, {1}, "x"};
    series->frames = gp_box_count(&counts);
    if (series->frames > MOST_FRAMES)
        return gp_fail(error, GP_ERROR_DATA, "it states more frames than the limit of 2^32");
    return gp_file_layout_to_frame(&frame, false, &series->frame, error) &&
           gp_layout_complete(&series->frame, error) &&
           (series->is_table || gp_layout_count(&series->frame) > 0 ||
            gp_fail(error, GP_ERROR_DATA, "a size of its shape is 0, so it holds no values"));
}

bool gp_series_lay_out(GpSeries *series, const GpReadHints *hints, const GpCoders *coders,
                       GError **error) {
    const GpFileLayout *stored = &series->dataset->layout;
    char letters[GP_MAX_FILE_AXES + 1] = "";
    for (int i = 0; i < stored->rank; i++)
        series->order[i] = i;
    series->positions = 1;
    size_t logged = 0;
    if (!follow_record(series, letters))
        g_clear_pointer(&series->record, json_decref);
    if (series->record ? !gp_frame_log_count(&series->log, stored->shape[0], coders, &logged, error)
                       : !choose_axes(series, hints, letters, error))
        return false;
    choose_counting_axes(series, hints, letters);
    if (!find_frames(series, letters, error))
        return false;
    if (series->is_table)
        series->frames = logged;
    else if (logged < stored->shape[0]) /* another program has added frames */
        g_clear_pointer(&series->record, json_decref);
    for (int i = stored->rank - 1; !series->record && i >= 0; i--)
        tag_axis(series, series->order[i], letters[i], coders);
    tag_values(series);
    if (json_object_size(tags_of(series)) == 0)
        json_object_del(series->meta, "gpipe");
    return series->frames > 0 || gp_fail(error, GP_ERROR_DATA, "it holds no frames");
}

bool gp_series_box(GpSeries *series, size_t index, const GpCoders *coders, GpBox *box,
                   GError **error) {
    *box = gp_box_whole(&series->dataset->layout);
    GpLogPlace place = {.count = box->count[0]};
    if (series->is_table && !gp_frame_log_place(&series->log, index, coders, &place, error))
        return false;
    if (place.first > box->count[0] || place.count > box->count[0] - place.first)
        return gp_fail(error, GP_ERROR_DATA, "the frame's rows are outside the table");
    box->start[0] = place.first, box->count[0] = place.count;
    for (int i = series->counting - 1; i >= 0; i--) {
        int axis = series->order[i];
        box->start[axis] = index % box->count[axis];
        index /= box->count[axis];
        box->count[axis] = 1;
    }
    return true;
}
