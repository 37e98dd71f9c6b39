#include "stages/common/input_survey.h"
#include "stages/radar/centroid.h"
#include "stages/radar/swaths.h"

/* Keeps every index along either axis within an int, padding included. */
enum { LONGEST_SIDE = 1 << 26 };

typedef struct {
    GpRadar radar;
    GpWindow window;
    double column_offset; /* of the input */
    GpCentroidAnalysis analysis;
    GpSwaths swaths;
    GpPrepared *focus[GP_MAX_SWATHS];
    size_t focus_offset; /* in scratch, after room for a swath */
    GpInputSurvey survey;
} AzimuthCompress;

/* The values of the stage's measurement. */
enum { CENTROID_HZ, CONFIDENCE };

/* An estimated centroid with less confidence gets a warning. */
static const double LEAST_CONFIDENCE = 0.95;

static const GpOption options[] = {{GP_OPTION(AzimuthCompress, radar, RECORD), .stands_alone = true,
                                    .fields = gp_azimuth_radar_fields, .help = GP_RADAR_HELP},
                                   GP_WINDOW_OPTIONS(AzimuthCompress, "none", "the Doppler band"),
                                   {0}};

static bool load(const GpStage *stage, GError **error) {
    return gp_radar_check(&((const AzimuthCompress *)stage->self)->radar, error);
}

/* Until the analysis pass has measured it, the whole PRFs stand in for the centroid. */
static void settle_centroid(const GpMeasurement *measured, GpRadar *radar) {
    double hz =
        measured ? measured->values[CENTROID_HZ] : radar->doppler_ambiguity.at[0] * radar->prf_hz;
    radar->doppler_centroid_hz = (GpNumbers){1, .at = {hz}};
    if (measured && radar->doppler_ambiguity.count == 0)
        radar->doppler_ambiguity = (GpNumbers){1, .at = {rint(hz / radar->prf_hz)}};
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    AzimuthCompress *self = stage->self;
    const GpLayout *in = &stage->config.in[0];
    size_t rows = gp_layout_size(in, 'y'), columns = gp_layout_size(in, 'x');
    if (!gp_radar_complete(&self->radar, gp_azimuth_radar_fields, stage, error))
        return false;
    if (!gp_dtype_is_complex(in->dtype))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "it needs complex samples; put range_compress before it");
    if (MAX(rows, columns) > LONGEST_SIDE)
        return gp_fail(error, GP_ERROR_DATA,
                       "it takes up to %d pulses and samples; split the frame", LONGEST_SIDE);
    /* Data that has lost its tags is taken to be as range_compress leaves it. */
    const GpProperties *properties = stage->config.properties;
    self->column_offset = properties->has_column_offset
                              ? properties->column_offset
                              : -gp_radar_compressed_columns(&self->radar, columns).begin;
    if (!(fabs(self->column_offset) < 1e12))
        return gp_fail(error, GP_ERROR_DATA,
                       "meta.gpipe.column_offset is %g; give a number of samples",
                       self->column_offset);
    if (self->radar.doppler_centroid_hz.is_auto) {
        shape->needs_analysis = !stage->config.measurement;
        settle_centroid(stage->config.measurement, &self->radar);
    }
    if (!gp_swaths_cut(&self->radar, rows, columns, self->column_offset, &self->swaths, error))
        return false;
    shape->halo = gp_swaths_halo(&self->swaths);
    shape->works_in_place = self->swaths.count == 1;
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    const AzimuthCompress *self = stage->self;
    const GpStripmap *scene = &self->swaths.at[0].whole;
    GpInterval rows = gp_tags_focused(tags, 'y', (GpInterval){0, (double)scene->rows});
    GpInterval columns =
        gp_tags_focused(tags, 'x', gp_radar_compressed_columns(&self->radar, scene->columns));
    gp_tags_shift_geo(tags, 'y', scene->row_shift);
    gp_tags_shift_geo(tags, 'x',
                      self->column_offset + scene->column_shift -
                          gp_tags_number(tags, "column_offset", 0));
    gp_tags_set_number(tags, "row_offset",
                       gp_tags_number(tags, "row_offset", 0) + scene->row_shift);
    gp_tags_set_number(tags, "column_offset", self->column_offset + scene->column_shift);
    gp_tags_set_focused(tags, 'y', gp_swaths_focused_rows(&self->swaths, rows), scene->rows);
    gp_tags_set_focused(tags, 'x', gp_swaths_focused_columns(&self->swaths, columns),
                        scene->columns);
    gp_radar_tag(&self->radar, tags);
    json_object_del(tags, "doppler_confidence");
    if (stage->config.measurement)
        gp_tags_set_number(tags, "doppler_confidence",
                           stage->config.measurement->values[CONFIDENCE]);
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    AzimuthCompress *self = stage->self;
    if (gp_stage_is_analysing(stage)) {
        const GpStripmap *scene = &self->swaths.at[0].whole;
        self->analysis = gp_centroid_analysis(&self->radar, scene->rows, scene->columns);
        resources->scratch_bytes = resources->host_scratch_bytes = self->analysis.bytes;
        return true;
    }
    size_t swath_bytes = 0, focus_bytes = 0;
    for (int i = 0; i < self->swaths.count; i++) {
        const GpSwath *swath = &self->swaths.at[i];
        GpStripmap part = gp_stripmap_part(&swath->whole, swath->in_first, swath->in_end);
        GpFocusSpec spec = gp_stripmap_focus_spec(&part, &self->window, error);
        self->focus[i] =
            spec.bins ? resources->device->backend->prepare_focus(resources->device, &spec, error)
                      : NULL;
        g_free((void *)spec.bins);
        if (!self->focus[i])
            return false;
        swath_bytes = MAX(swath_bytes, part.rows * part.columns * sizeof(GpComplex));
        focus_bytes = MAX(focus_bytes, self->focus[i]->scratch_bytes);
    }
    gp_stage_add_scratch(&resources->scratch_bytes, self->swaths.count > 1 ? swath_bytes : 0);
    self->focus_offset = gp_stage_add_scratch(&resources->scratch_bytes, focus_bytes);
    gp_input_survey_prepare(&self->survey, resources);
    return true;
}

static bool focus_swath(const AzimuthCompress *self, int index, const GpWork *work,
                        size_t band_start, GError **error) {
    const GpSwath *swath = &self->swaths.at[index];
    size_t rows = swath->whole.rows;
    bool is_only = self->swaths.count == 1;
    GpComplex *out = (GpComplex *)work->out[0] + band_start + swath->first * rows;
    const GpSurvey *survey = (const GpSurvey *)((char *)work->scratch + self->survey.offset);
    GpFocusArgs args = {self->focus[index],
                        (const GpComplex *)work->in[0] + band_start + swath->in_first * rows,
                        is_only ? out : work->scratch, (char *)work->scratch + self->focus_offset,
                        &survey->extremes};
    return gp_enqueue(work->stream, focus, &args, error) &&
           (is_only ||
            gp_enqueue(work->stream, copy, out, args.out + (swath->first - swath->in_first) * rows,
                       (swath->end - swath->first) * rows * sizeof *out, GP_ON_DEVICE, error));
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const AzimuthCompress *self = stage->self;
    const GpStripmap *scene = &self->swaths.at[0].whole;
    if (gp_stage_is_analysing(stage))
        return gp_centroid_enqueue(&self->analysis, work, error);
    if (!gp_input_survey_enqueue(&self->survey, stage, work, error))
        return false;
    for (size_t at = 0; at < gp_layout_count(&stage->config.in[0]);
         at += scene->rows * scene->columns)
        for (int i = 0; i < self->swaths.count; i++)
            if (!focus_swath(self, i, work, at, error))
                return false;
    return true;
}

/* A block may lack focused rows because it is near an end of its strip. It speaks for the strip
 * only if its overlap falls short at both ends. */
static void warn_if_unfocused(const GpStage *stage) {
    const GpSwaths *swaths = &((const AzimuthCompress *)stage->self)->swaths;
    const GpStageConfig *config = &stage->config;
    size_t pulses = swaths->at[0].whole.rows, samples = swaths->at[0].whole.columns;
    GpInterval rows = gp_swaths_focused_rows(swaths, (GpInterval){0, (double)pulses}),
               columns = gp_swaths_focused_columns(swaths, (GpInterval){0, (double)samples});
    bool is_alone = !config->is_block || (config->kept_first < stage->shape.halo.before &&
                                          pulses - config->kept_end < stage->shape.halo.after);
    if (is_alone && ceil(rows.begin) >= floor(rows.end))
        gp_warn(stage->warner, "nothing_focused",
                "no row is fully focused, since there are %zu pulses and the aperture takes %.0f; "
                "give more pulses, or a smaller doppler_bandwidth_hz",
                pulses, ceil((double)pulses - (rows.end - rows.begin)));
    else if (fmax(ceil(columns.begin), 0) >= fmin(floor(columns.end), (double)samples))
        gp_warn(stage->warner, "nothing_focused",
                "no column is fully focused, since an echo migrates across more than the %zu "
                "samples of a row; give longer rows",
                samples);
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    const AzimuthCompress *self = stage->self;
    if (gp_stage_is_analysing(stage))
        return gp_centroid_estimate(&self->analysis, &self->radar, outcome->host_scratch,
                                    &outcome->measurement->values[CENTROID_HZ],
                                    &outcome->measurement->values[CONFIDENCE], error);
    const GpMeasurement *measured = stage->config.measurement;
    if (measured && measured->values[CONFIDENCE] < LEAST_CONFIDENCE)
        gp_warn(stage->warner, "doppler_unsure",
                "the Doppler centroid of %g Hz is estimated with a confidence of only %g, and a "
                "wrong one moves and blurs the image; give doppler_ambiguity, or "
                "doppler_centroid_hz itself",
                measured->values[CENTROID_HZ], measured->values[CONFIDENCE]);
    gp_warn_of_bad_samples(stage, outcome->host_scratch);
    warn_if_unfocused(stage);
    return true;
}

static void clear(void *data) {
    for (int i = 0; i < GP_MAX_SWATHS; i++)
        gp_prepared_free(((AzimuthCompress *)data)->focus[i]);
}

const GpStageType gp_azimuth_compress_stage = {
    {"azimuth_compress",
     "Focuses a range-compressed frame into a phase-preserving zero-Doppler image of the same "
     "size, with range migration correction and secondary range compression. It is quickest on xy, "
     "as after corner_turn.",
     options, sizeof(AzimuthCompress)},
    .inputs = {{.axes = "xy", .required = "yx"}},
    .load = load,
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .enqueue = enqueue,
    .never_refuses = true,
    .complete = complete,
    .clear = clear,
};
