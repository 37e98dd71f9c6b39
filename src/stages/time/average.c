#include "frame/image_tags.h"
#include "stages/time/history.h"

typedef struct {
    int64_t frames;
    bool running;
} Average;

typedef struct {
    GpLayout layout;
    int64_t frames;    /* in the totals */
    bool is_cut_short; /* the last result came from a flush */
    GpValueMeaning meaning;
    GpAllocation totals;
} State;

static const GpOption options[] = {
    {GP_OPTION(Average, frames, INTEGER), .min = 1, .max = UINT32_MAX,
     .help = "Start again after this many. Otherwise the mean is over the whole series."},
    {GP_OPTION(Average, running, BOOL), .fallback = "false",
     .help = "Give the mean so far for every frame."},
    {0}};

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    traits->is_ordered = true;
    traits->needs_whole = "it averages whole frames";
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    const Average *self = stage->self;
    if (self->frames > 0 && !self->running)
        gp_tags_decimate(tags, (size_t)self->frames);
}

static size_t count_values(const GpStage *stage) {
    return gp_layout_bytes(&stage->config.in[0]) / sizeof(float);
}

static bool fit_state(const GpStage *stage, void *data, bool holds_frames, GError **error) {
    State *state = data;
    const GpLayout *in = &stage->config.in[0];
    if (state->layout.rank > 0 && !gp_layout_equal(&state->layout, in)) {
        g_autofree char *given = gp_layout_describe(in),
                        *earlier = gp_layout_describe(&state->layout);
        /* The executor flushes the frames that are held, unless it could not foresee the change. */
        if (state->frames > 0 && !((const Average *)stage->self)->running)
            return gp_fail(error, GP_ERROR_DATA, "%s cannot be averaged with %s", given, earlier);
        if (state->is_cut_short || state->frames > 0)
            gp_warn(stage->warner, "size_changed",
                    "%s cannot be averaged with %s, so that mean has fewer frames and a new one "
                    "starts; keep each size to a series of its own",
                    given, earlier);
        state->frames = 0;
    }
    state->layout = *in;
    gp_value_meaning_update(&state->meaning, stage, state->frames > 0);
    return gp_device_reserve(stage->resources.device, &state->totals,
                             count_values(stage) * (sizeof(double) + sizeof(uint32_t)), error);
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Average *self = stage->self;
    State *state = work->state;
    size_t count = count_values(stage);
    bool restart = state->frames == 0;
    bool complete = !work->in[0] || ++state->frames == (self->frames ? self->frames : UINT32_MAX);
    state->is_cut_short = !work->in[0];
    *work->no_output = !complete && !self->running;
    state->frames = complete ? 0 : state->frames;
    double *sums = state->totals.data;
    GpRunningMeanArgs args = {work->in[0], *work->no_output ? NULL : work->out[0],
                              sums,        (uint32_t *)(sums + count),
                              count,       restart};
    return gp_enqueue(work->stream, running_mean, &args, error);
}

static void clear_state(void *data, GpDevice *device) {
    State *state = data;
    gp_value_meaning_clear(&state->meaning);
    gp_device_release(device, &state->totals);
}

const GpStageType gp_average_stage = {
    {"average",
     "The mean of each pixel over time, leaving out NaN. A result has the seq, time and meta of "
     "its last frame. "
     "When the series ends or the frames change size, what has been added so far gives one more. A "
     "stage that also reads the frames gets each mean with the last of its frames.",
     options, sizeof(Average)},
    .outputs = {{.own_rows = true}},
    .state_size = sizeof(State),
    .scale = GP_SCALE_KEPT,
    .declare = declare,
    .tag = tag,
    .fit_state = fit_state,
    .enqueue = enqueue,
    .clear_state = clear_state,
};
