#include "stages/common/fourier.h"
#include "stages/common/input_survey.h"
#include "stages/radar/radar.h"
#include "util/host_memory.h"

typedef struct {
    GpWindow window;
    enum { AUTO, BOTH_AXES, PULSES_ONLY } axes;
    GpInputSurvey survey;
    GpFourier fourier;
    GpPrepared *sum;     /* over the antennas, if the FFT cannot make that */
    size_t power_offset; /* in scratch, of what that reads */
} RangeDoppler;

static const char *const axes[] = {"auto", "yx", "y", NULL};

static const GpOption options[] = {
    GP_WINDOW_OPTIONS(RangeDoppler, "hann", "the axes that are transformed"),
    {GP_OPTION(RangeDoppler, axes, CHOICE), .fallback = "auto", .choices = axes,
     .help = "What to transform: `yx` for FMCW, and `y` where the columns are range already. "
             "`auto` is `y` after range_compress, and otherwise `yx`."},
    {0}};

static bool keeps_columns(const GpStage *stage) {
    const RangeDoppler *self = stage->self;
    return self->axes == AUTO ? stage->config.properties->is_focused : self->axes == PULSES_ONLY;
}

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    traits->needs_whole =
        "it transforms every row at once; give overlap: 0 for a map of each block";
    return true;
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    int antennas = gp_layout_find(&shape->out[0], 'b');
    if (antennas >= 0)
        shape->out[0] = gp_layout_drop_axis(&shape->out[0], antennas);
    shape->out[0].dtype = GP_FLOAT32;
    return true;
}

/* The range bin of column 0. range_compress counts its offset from the pulse's leading edge, and
 * bins are its own columns. */
static double first_range_bin(const json_t *tags) {
    const json_t *values = json_object_get(tags, "radar");
    GpRadar radar = {.range_sample_rate_hz = gp_tags_number(values, "range_sample_rate_hz", 0),
                     .pulse_length_s = gp_tags_number(values, "pulse_length_s", 0)};
    double samples = radar.pulse_length_s * radar.range_sample_rate_hz;
    bool is_compressed = json_object_get(tags, "focused") && samples >= 1 && samples < INT32_MAX;
    return gp_tags_number(tags, "column_offset", 0) +
           (is_compressed ? gp_radar_compressed_columns(&radar, 0).begin : 0);
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    g_autoptr(json_t) before = json_copy(tags);
    size_t rows = gp_layout_size(&stage->shape.out[0], 'y'), zero_doppler = rows / 2;
    json_t *sizes = json_object();
    json_object_clear(tags);
    gp_tags_add_filled(tags, json_object_get(before, "filled_rows"));
    gp_tags_set_number(tags, "row_offset", -(double)zero_doppler);
    json_object_set_new(tags, "range_doppler", json_true());
    json_object_set_new(tags, "fft_size", sizes);
    gp_tags_set_number(sizes, "y", (double)rows);
    if (!keeps_columns(stage)) {
        gp_tags_set_number(sizes, "x", (double)gp_layout_size(&stage->shape.out[0], 'x'));
        return;
    }
    gp_tags_set_number(tags, "column_offset", first_range_bin(before));
    json_t *spacing = json_copy(json_object_get(before, "spacing"));
    json_object_del(spacing, "y");
    json_object_set_new(tags, "spacing", spacing);
}

/* Integers are never missing, nor large enough to be outliers. */
static bool has_floats(const GpStage *stage) {
    GpDtype dtype = stage->config.in[0].dtype;
    return dtype == gp_dtype_working(dtype);
}

static bool prepare_sum(const GpStage *stage, GpStageResources *resources, GError **error) {
    RangeDoppler *self = stage->self;
    const GpLayout *in = &stage->config.in[0];
    int axis = gp_layout_find(in, 'b');
    size_t antennas = in->shape[axis];
    if (antennas > INT32_MAX)
        return gp_fail(error, GP_ERROR_DATA, "it has %zu antennas; split the frame", antennas);
    g_autofree int *used = gp_host_new(int, antennas, "the antennas", error);
    g_autofree double *ones = used ? gp_host_new(double, antennas, "the antennas", error) : NULL;
    for (size_t i = 0; ones && i < antennas; i++)
        used[i] = (int)i, ones[i] = 1;
    GpMixSpec spec = {.dtype = GP_FLOAT32,
                      .outer = gp_layout_span(in, 0, axis),
                      .inner = gp_layout_span(in, axis + 1, in->rank),
                      .stored_inputs = (int)antennas,
                      .inputs = (int)antennas,
                      .outputs = 1,
                      .used = used,
                      .matrix = ones};
    if (!ones ||
        !(self->sum = resources->device->backend->prepare_mix(resources->device, &spec, error)))
        return false;
    resources->scratch_bytes = MAX(resources->scratch_bytes, self->sum->scratch_bytes);
    self->power_offset =
        gp_stage_add_scratch(&resources->scratch_bytes, gp_layout_count(in) * sizeof(float));
    return true;
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    RangeDoppler *self = stage->self;
    const GpLayout *in = &stage->config.in[0];
    GpFourierSpec spec = {.in = *in,
                          .axes = {'y', keeps_columns(stage) ? '\0' : 'x'},
                          .lengths = {gp_layout_size(in, 'y'), gp_layout_size(in, 'x')},
                          .window = self->window,
                          .zeroes_missing = has_floats(stage),
                          .shift = true,
                          .unshifted = 'x',
                          .result = GP_FFT_POWER,
                          .summed = "b"};
    bool has_antennas = gp_layout_size(in, 'b') > 1;
    if (!has_antennas || !gp_fourier_can_sum(&spec))
        spec.summed[0] = '\0';
    if (!gp_fourier_prepare(&self->fourier, &spec, resources->device, error))
        return false;
    resources->scratch_bytes = self->fourier.scratch_bytes;
    if (has_antennas && !spec.summed[0] && !prepare_sum(stage, resources, error))
        return false;
    if (has_floats(stage))
        gp_input_survey_prepare(&self->survey, resources);
    return true;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const RangeDoppler *self = stage->self;
    void *power = self->sum ? (char *)work->scratch + self->power_offset : work->out[0];
    GpMixArgs sum = {self->sum, power, work->out[0], work->scratch};
    return gp_fourier_enqueue(&self->fourier, work->stream, work->in[0], power, work->scratch,
                              error) &&
           (!self->sum || gp_enqueue(work->stream, mix, &sum, error)) &&
           (!has_floats(stage) || gp_input_survey_enqueue(&self->survey, stage, work, error));
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    if (has_floats(stage))
        gp_warn_of_bad_samples(stage, outcome->host_scratch);
    return true;
}

static void clear(void *data) {
    RangeDoppler *self = data;
    gp_fourier_clear(&self->fourier);
    gp_prepared_free(self->sum);
}

const GpStageType gp_range_doppler_stage = {
    {"range_doppler",
     "The power of the unscaled FFT over samples (x) and chirps (y), summed over antennas (b). "
     "Zero Doppler is at row n//2. Missing samples count as 0.",
     options, sizeof(RangeDoppler)},
    .inputs = {{.required = "yx", .stored_dtypes = GP_FFT_DTYPES}},
    .outputs = {{.own_rows = true}},
    .declare = declare,
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .enqueue = enqueue,
    .never_refuses = true,
    .complete = complete,
    .clear = clear,
};
