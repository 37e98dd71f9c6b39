#include "formats/array.h"
#include "frame/tags.h"
#include "stages/common/input_survey.h"
#include "stages/common/window.h"
#include "util/host_memory.h"

typedef struct {
    GpArraySource track;
    double first_frequency_hz, frequency_step_hz;
    GpNumbers size, spacing_m, centre_m;
    GpWindow window;
    GpArray places;
    GpBackprojectSpec spec;
    GpInputSurvey survey;
} Backproject;

/* Beyond this, float64 too rounds a range by a part of a wavelength. */
#define FURTHEST_M 1e10

static const GpOption options[] = {
    {GP_OPTION(Backproject, track, ARRAY), .required = true,
     .help = "For each pulse, in metres: the antenna's x, y and z, and the range r0 that its phase "
             "is relative to. Without that, r0 is the range to (0, 0, 0)."},
    {GP_OPTION(Backproject, first_frequency_hz, REAL), .required = true, .positive = true,
     .max = 1e15, .unit = "Hz", .help = "Of column 0."},
    {GP_OPTION(Backproject, frequency_step_hz, REAL), .required = true, .positive = true,
     .max = 1e15, .unit = "Hz", .help = "From one column to the next."},
    {GP_OPTION(Backproject, size, INTEGERS), .required = true, .min = 1, .max = 1 << 20,
     .min_count = 1, .max_count = 2, .unit = "pixels",
     .help = "Of the image; one number, or `[y, x]`."},
    {GP_OPTION(Backproject, spacing_m, REALS), .required = true, .positive = true, .max = 1e4,
     .min_count = 1, .max_count = 2, .unit = "m",
     .help = "Of its pixels; one number, or `[y, x]`."},
    {GP_OPTION(Backproject, centre_m, REALS), .fallback = "[0, 0, 0]", .min = -FURTHEST_M,
     .max = FURTHEST_M, .min_count = 3, .max_count = 3, .unit = "m",
     .help = "The x, y and z of the pixel at size//2. The image is level."},
    GP_WINDOW_OPTIONS(Backproject, "none", "pulses and frequencies"),
    {0}};

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    traits->needs_whole = "every pulse adds to every pixel";
    return true;
}

/* Values that were stored in float32 use all its bits and no more, unlike round ones. */
static void warn_of_coarse_track(const GpStage *stage) {
    const Backproject *self = stage->self;
    float step = 0;
    for (size_t i = 0; i < gp_layout_count(&self->places.layout); i++) {
        float value = (float)fabs(self->places.values[i]);
        if (value != fabs(self->places.values[i]))
            return;
        if (gp_float_bits(value) & 1)
            step = fmaxf(step, nextafterf(value, INFINITY) - value);
    }
    if (step > GP_LIGHT_M_PER_S / self->first_frequency_hz / 8)
        gp_warn(
            stage->warner, "coarse_track",
            "the track is rounded to float32, in steps of %.2g m, which blurs the image at this "
            "wavelength; keep it in float64",
            step);
}

/* The image repeats in range, so a larger one shows each target more than once. */
static void warn_of_repeats(const GpStage *stage) {
    const Backproject *self = stage->self;
    const GpBackprojectSpec *spec = &self->spec;
    const double *antenna = self->places.values + spec->pulses / 2 * self->places.layout.shape[1];
    double low[] = {spec->x, spec->y}, near = 0, far = 0;
    double high[] = {spec->x + (double)(spec->columns - 1) * spec->column_step,
                     spec->y + (double)(spec->rows - 1) * spec->row_step};
    for (int i = 0; i < 2; i++) {
        near = hypot(near, antenna[i] - CLAMP(antenna[i], low[i], high[i]));
        far = hypot(far, fmax(antenna[i] - low[i], high[i] - antenna[i]));
    }
    double height = antenna[2] - spec->z, span = hypot(far, height) - hypot(near, height);
    double period = GP_LIGHT_M_PER_S / (2 * spec->step_hz);
    if (spec->frequencies > 1 && span > period)
        gp_warn(stage->warner, "range_ambiguity",
                "the image spans %.4g m of range and repeats every %.4g m, so targets have ghosts; "
                "make it smaller, or check frequency_step_hz",
                span, period);
}

static bool load(const GpStage *stage, GError **error) {
    Backproject *self = stage->self;
    if (!gp_array_load(&self->track, &self->places, error))
        return false;
    const GpLayout *layout = &self->places.layout;
    g_autofree char *given = gp_layout_describe(layout);
    if (layout->rank != 2 || layout->shape[1] < 3 || layout->shape[1] > 4 ||
        gp_dtype_is_complex(layout->dtype))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "the track is %s; give a row of 3 or 4 real numbers for each pulse", given);
    for (size_t i = 0; i < gp_layout_count(layout); i++)
        if (fabs(self->places.values[i]) > FURTHEST_M)
            return gp_fail(error, GP_ERROR_CONFIG, "the track holds %g; give metres",
                           self->places.values[i]);
    return true;
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Backproject *self = stage->self;
    GpBackprojectSpec *spec = &self->spec;
    GpLayout *out = &shape->out[0];
    *spec = (GpBackprojectSpec){gp_layout_size(out, 'y'),
                                gp_layout_size(out, 'x'),
                                self->first_frequency_hz,
                                self->frequency_step_hz,
                                .rows = (size_t)self->size.at[0],
                                .columns = (size_t)self->size.at[self->size.count - 1],
                                .z = self->centre_m.at[2],
                                .column_step = self->spacing_m.at[self->spacing_m.count - 1],
                                .row_step = self->spacing_m.at[0]};
    spec->x = self->centre_m.at[0] - floor((double)spec->columns / 2) * spec->column_step;
    spec->y = self->centre_m.at[1] - floor((double)spec->rows / 2) * spec->row_step;
    out->shape[out->rank - 2] = spec->rows;
    out->shape[out->rank - 1] = spec->columns;
    if (!gp_dtype_is_complex(out->dtype))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "it needs a complex phase history of pulses x frequencies");
    if (spec->frequencies > GP_MAX_FREQUENCIES)
        return gp_fail(error, GP_ERROR_DATA, "it takes up to %d frequencies", GP_MAX_FREQUENCIES);
    if (spec->pulses != self->places.layout.shape[0])
        return gp_fail(error, GP_ERROR_DATA,
                       "the track has %zu places and the frame %zu pulses; give one for each",
                       self->places.layout.shape[0], spec->pulses);
    warn_of_coarse_track(stage);
    warn_of_repeats(stage);
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    const GpBackprojectSpec *spec = &((const Backproject *)stage->self)->spec;
    for (const char *const *key =
             (const char *const[]){"spacing", "geo", "focused", "columns", NULL};
         *key; key++)
        json_object_del(tags, *key);
    gp_tags_set_spacing(tags, 'y', spec->row_step);
    gp_tags_set_spacing(tags, 'x', spec->column_step);
    gp_tags_set_number(tags, "row_offset", spec->y / spec->row_step);
    gp_tags_set_number(tags, "column_offset", spec->x / spec->column_step);
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    Backproject *self = stage->self;
    GpBackprojectSpec spec = self->spec;
    size_t width = self->places.layout.shape[1];
    g_autofree GpAntenna *track = gp_host_new(GpAntenna, spec.pulses, "the track", error);
    if (!track)
        return false;
    g_autofree float *taper = gp_window_pair(&self->window, spec.pulses, spec.frequencies, error);
    for (size_t i = 0; i < spec.pulses; i++) {
        const double *at = self->places.values + i * width;
        track[i] =
            (GpAntenna){at[0], at[1], at[2],
                        width == 4 ? at[3] : sqrt(at[0] * at[0] + at[1] * at[1] + at[2] * at[2])};
    }
    spec.track = track;
    spec.taper = taper;
    if (taper)
        resources->prepared =
            resources->device->backend->prepare_backproject(resources->device, &spec, error);
    gp_input_survey_prepare(&self->survey, resources);
    return resources->prepared != NULL;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const GpBackprojectSpec *spec = &((const Backproject *)stage->self)->spec;
    for (size_t image = 0; image < stage->config.batch; image++) {
        GpBackprojectArgs args = {
            stage->resources.prepared,
            (const GpComplex *)work->in[0] + image * spec->pulses * spec->frequencies,
            (GpComplex *)work->out[0] + image * spec->rows * spec->columns, work->scratch};
        if (!gp_enqueue(work->stream, backproject, &args, error))
            return false;
    }
    return gp_input_survey_enqueue(&((const Backproject *)stage->self)->survey, stage, work, error);
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    gp_warn_of_bad_samples(stage, outcome->host_scratch);
    return true;
}

static void clear(void *data) {
    gp_array_clear(&((Backproject *)data)->places);
}

const GpStageType gp_backproject_stage = {
    {"backproject",
     "Forms a complex ground image from a phase history of pulses (y) x frequencies (x), for any "
     "track. A pixel at q is the mean of "
     "`s exp(j 4 pi f (R - r0) / c)`, where R is the antenna's range to q.",
     options, sizeof(Backproject)},
    .inputs = {{.axes = "yx", .required = "yx"}},
    .outputs = {{.own_rows = true}},
    .declare = declare,
    .load = load,
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .enqueue = enqueue,
    .never_refuses = true,
    .complete = complete,
    .clear = clear,
};
