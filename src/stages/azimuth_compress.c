#include "stages/stage.h"
#include "stages/stripmap.h"

/* Keeps every index along either axis within an int, padding included. */
enum { LONGEST_SIDE = 1 << 26 };

typedef struct {
    GpRadar radar;
    GpWindow window;
    GpStripmap scene;
    double column_offset; /* of the input */
} AzimuthCompress;

static const GpOption options[] = {{GP_OPTION(AzimuthCompress, radar, RECORD), .required = true,
                                    .fields = gp_azimuth_radar_fields,
                                    .help = "The radar's values."},
                                   GP_WINDOW_OPTIONS(AzimuthCompress, "the Doppler band"),
                                   {0}};

static bool load(GpStage *stage, GError **error) {
    return gp_radar_check(&((const AzimuthCompress *)stage->self)->radar, error);
}

static bool shape(GpStage *stage, GError **error) {
    AzimuthCompress *self = stage->self;
    const GpLayout *in = &stage->in[0];
    size_t rows = gp_layout_size(in, 'y'), columns = gp_layout_size(in, 'x');
    if (!gp_stage_need_axes(stage, "yx", error))
        return false;
    if (!g_str_has_suffix(in->axes, "xy"))
        return gp_fail(error, GP_ERROR_CONFIG, "it needs the axes xy; put a corner_turn before it");
    if (!gp_dtype_is_complex(in->dtype))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "it needs complex samples; put range_compress before it");
    if (MAX(rows, columns) > LONGEST_SIDE)
        return gp_fail(error, GP_ERROR_DATA,
                       "it takes up to %d pulses and samples; split the frame", LONGEST_SIDE);
    /* Data that has lost its tags is taken to be as range_compress leaves it. */
    self->column_offset = gp_tags_number(stage->tags, "column_offset",
                                         -gp_radar_compressed_columns(&self->radar, columns).begin);
    if (!(fabs(self->column_offset) < 1e12))
        return gp_fail(error, GP_ERROR_DATA,
                       "meta.gpipe.column_offset is %g; give a number of samples",
                       self->column_offset);
    self->scene = gp_stripmap(&self->radar, rows, columns, self->column_offset);
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    const AzimuthCompress *self = stage->self;
    const GpStripmap *scene = &self->scene;
    GpInterval rows = gp_tags_focused(tags, 'y', (GpInterval){0, (double)scene->rows});
    GpInterval columns =
        gp_tags_focused(tags, 'x', gp_radar_compressed_columns(&self->radar, scene->columns));
    gp_tags_set_number(tags, "row_offset",
                       gp_tags_number(tags, "row_offset", 0) + scene->row_shift);
    gp_tags_set_number(tags, "column_offset", self->column_offset + scene->column_shift);
    gp_tags_set_focused(tags, 'y', gp_stripmap_focused_rows(scene, rows), scene->rows);
    gp_tags_set_focused(tags, 'x', gp_stripmap_focused_columns(scene, columns), scene->columns);
    gp_radar_tag(&self->radar, tags);
}

static bool prepare(GpStage *stage, GpDevice *device, GError **error) {
    const AzimuthCompress *self = stage->self;
    GpFocusSpec spec = gp_stripmap_focus_spec(&self->scene, &self->window);
    stage->prepared = device->backend->prepare_focus(device, &spec, error);
    g_free((void *)spec.bins);
    return stage->prepared != NULL;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const GpStripmap *scene = &((const AzimuthCompress *)stage->self)->scene;
    for (size_t at = 0; at < gp_layout_count(&stage->in[0]); at += scene->rows * scene->columns) {
        GpFocusArgs args = {stage->prepared, (const GpComplex *)work->in[0] + at,
                            (GpComplex *)work->out[0] + at, work->scratch};
        if (!gp_enqueue(work->stream, focus, &args, error))
            return false;
    }
    return true;
}

const GpStageType gp_azimuth_compress_stage = {
    {"azimuth_compress",
     "Focuses a range-compressed xy frame into a phase-preserving zero-Doppler image of the same "
     "size, with range migration correction and secondary range compression.",
     options, sizeof(AzimuthCompress)},
    .works_in_place = true,
    .bands = GP_BANDS_FIRST,
    .load = load,
    .shape = shape,
    .tag = tag,
    .prepare = prepare,
    .enqueue = enqueue,
};
