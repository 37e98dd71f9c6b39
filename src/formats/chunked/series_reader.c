#include "formats/chunked/series_reader.h"

#include "frame/tags.h"
#include "frame/values.h"

enum { MOST_LISTED = 20 };

static void clear_entry(void *entry) {
    gp_series_free(((GpSeriesEntry *)entry)->series);
}

void gp_series_reader_init(GpSeriesReader *reader) {
    reader->coders = gp_coders_new(reader->base.pool);
    reader->entries = g_array_new(FALSE, FALSE, sizeof(GpSeriesEntry));
    g_array_set_clear_func(reader->entries, clear_entry);
}

void gp_series_reader_close(GpReader *base) {
    GpSeriesReader *reader = (GpSeriesReader *)base;
    g_clear_pointer(&reader->entries, g_array_unref);
    gp_coders_clear(&reader->coders);
}

/* `split` tells a worker the axes that the user gave. Those that the file states need no telling.
 */
bool gp_series_reader_add(GpSeriesReader *reader, GpSeries *series, GError **error) {
    GpReader *base = &reader->base;
    GpSeriesEntry entry = {series, base->frames, reader->positions};
    g_array_append_val(reader->entries, entry);
    if (!gp_series_lay_out(series, &base->hints, &reader->coders, error))
        return false;
    base->frames += series->frames;
    reader->positions += series->positions;
    base->has_one_layout = reader->entries->len == 1 && !series->is_table;
    base->split = (GpFileLayout){0};
    if (base->has_one_layout && series->counting == 1 && series->positions == 1 &&
        !series->record) {
        base->split = series->dataset->layout;
        g_snprintf(base->split.axes, sizeof base->split.axes, "t%s",
                   base->split.rank > 1 ? series->frame.axes : "");
    }
    return true;
}

static const GpSeriesEntry *entry_at(const GpSeriesReader *reader, guint index) {
    return &g_array_index(reader->entries, GpSeriesEntry, index);
}

/* A frame's place. */
typedef struct {
    GpSeries *series;
    size_t index, position; /* within the series; and of its stage position within the file */
    GpBox box;
} Place;

static bool find_frame(GpSeriesReader *reader, size_t index, Place *place, GError **error) {
    guint found = reader->latest;
    while (index < entry_at(reader, found)->first_frame)
        found--;
    while (found + 1 < reader->entries->len && index >= entry_at(reader, found + 1)->first_frame)
        found++;
    GpDataset *before = entry_at(reader, reader->latest)->series->dataset;
    if (found != reader->latest && before->rest)
        before->rest(before);
    const GpSeriesEntry *entry = entry_at(reader, reader->latest = found);
    place->series = entry->series;
    place->index = index - entry->first_frame;
    place->position =
        entry->first_position + place->index / (entry->series->frames / entry->series->positions);
    return gp_series_box(place->series, place->index, &reader->coders, &place->box, error);
}

static void set_meta(GpFrame *frame, const char *key, json_t *value) {
    json_t *meta = frame->meta ? json_copy(frame->meta) : json_object();
    json_object_set_new(meta, key, value);
    json_decref(frame->meta);
    frame->meta = meta;
}

/* The frame's own values along the axes that count frames, such as its time or angle. */
static bool add_coordinates(const GpSeriesReader *reader, const Place *place, GpFrame *frame,
                            GError **error) {
    g_autoptr(json_t) values = json_object();
    for (int i = 0; i < place->series->counting; i++) {
        const GpAxis *axis = &place->series->axes[place->series->order[i]];
        GpBox box = {1, {place->box.start[place->series->order[i]]}, {1}};
        double stored = 0, value = (double)box.start[0] * axis->step;
        if (axis->coordinates) {
            if (!gp_dataset_read(axis->coordinates, &box, &stored, &reader->coders, error))
                return false;
            gp_dtype_to_doubles(axis->coordinates->layout.dtype, &stored, 1, &value);
        }
        if (axis->name && (axis->coordinates || (axis->step > 0 && axis->unit)))
            json_object_set_new(values, axis->name, gp_json_number(value));
    }
    if (json_object_size(values) > 0)
        set_meta(frame, "coordinates", json_incref(values));
    return true;
}

static bool add_meta(GpSeriesReader *reader, const Place *place, GpFrame *frame, GError **error) {
    GpSeries *series = place->series;
    if (series->record) {
        GpFrame logged = {0};
        if (!gp_frame_log_read(&series->log, place->index, &reader->coders, &logged, error))
            return false;
        frame->meta = logged.meta;
        frame->time_ns = logged.time_ns;
        reader->base.recorded = (GpRecorded){true, logged.seq, logged.time_ns};
        return true;
    }
    frame->meta = json_object_size(series->meta) > 0 ? json_incref(series->meta) : NULL;
    if (reader->positions > 1)
        gp_frame_set_tag(frame, "series", json_integer((json_int_t)place->position));
    return add_coordinates(reader, place, frame, error);
}

bool gp_series_describe(GpReader *base, size_t index, GpFrame *frame, GError **error) {
    GpSeriesReader *reader = (GpSeriesReader *)base;
    Place place;
    if (!find_frame(reader, index, &place, error))
        return false;
    frame->layout = place.series->frame;
    if (place.series->is_table)
        frame->layout.shape[0] = place.box.count[0];
    GpDataset *dataset = place.series->dataset;
    return dataset->read(dataset, &place.box, &(GpDestination){.coders = &reader->coders}, error) &&
           add_meta(reader, &place, frame, error);
}

/* `room` has the sizes of the array at `data`, which can be larger than the box. */
static bool read_box(GpSeriesReader *reader, const Place *place, const GpBox *room, void *data,
                     GpPacker *packer, GError **error) {
    GpDataset *dataset = place->series->dataset;
    GpDestination destination = {
        gp_strided_dense(data, room, place->series->order, gp_dtype_size(dataset->layout.dtype)),
        packer, &reader->coders};
    return dataset->read(dataset, &place->box, &destination, error);
}

bool gp_series_read(GpReader *base, size_t index, void *data, GError **error) {
    GpSeriesReader *reader = (GpSeriesReader *)base;
    Place place;
    return find_frame(reader, index, &place, error) &&
           read_box(reader, &place, &place.box, data, NULL, error);
}

bool gp_series_read_rows(GpReader *base, size_t index, const GpLayout *layout, GpRowRange range,
                         GError **error) {
    GpSeriesReader *reader = (GpSeriesReader *)base;
    Place place;
    if (!find_frame(reader, index, &place, error))
        return false;
    GpBox room = place.box;
    if (gp_layout_find(layout, 'y') >= 0) {
        int y = place.series->order[place.series->counting + gp_layout_find(layout, 'y')];
        place.box.start[y] += range.first;
        place.box.count[y] = range.count;
        room.count[y] = range.room;
    }
    return read_box(reader, &place, &room, range.to, NULL, error);
}

bool gp_series_read_packed(GpReader *base, size_t index, void *data, size_t room) {
    GpSeriesReader *reader = (GpSeriesReader *)base;
    g_auto(GpPacker) packer = {.data = data, .room = room};
    Place place;
    return find_frame(reader, index, &place, NULL) &&
           read_box(reader, &place, &place.box, NULL, &packer, NULL) &&
           gp_packer_finish(&packer,
                            gp_box_count(&place.box) * gp_dtype_size(place.series->frame.dtype));
}

char *gp_describe_dataset(const char *name, const GpFileLayout *layout) {
    g_autofree char *readable = gp_to_utf8(name);
    GString *text = g_string_new(readable);
    g_string_append_printf(text, " (%s", gp_dtype_name(layout->dtype));
    for (int axis = 0; axis < layout->rank; axis++)
        g_string_append_printf(text, "%s%zu", axis ? " x " : " ", layout->shape[axis]);
    return g_string_free(g_string_append_c(text, ')'), FALSE);
}

bool gp_fail_to_choose(const char *path, const GPtrArray *found, GError **error) {
    if (found->len == 0)
        return gp_fail(error, GP_ERROR_DATA, "it holds no array of numbers");
    g_autofree char *name = g_path_get_basename(path);
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < MIN(found->len, MOST_LISTED); i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "", (const char *)found->pdata[i]);
    if (found->len > MOST_LISTED)
        g_string_append_printf(list, " and %u more", found->len - MOST_LISTED);
    return gp_fail(error, GP_ERROR_DATA, "name the array to read, as in %s::/NAME. It has %s", name,
                   list->str);
}
