#include "frame/image_tags.h"
#include "stages/time/history.h"

typedef struct {
    int64_t frames, step;
    char *axis;
    enum { DROP, PAD } partial;
    GpFill fill;
} Group;

typedef struct {
    GpFrameRing ring; /* the next group's frames so far */
    size_t to_skip;   /* before that group, if the step is the longer */
} State;

static const char *const partial_choices[] = {"drop", "pad", NULL};

static const GpOption options[] = {
    {GP_OPTION(Group, frames, INTEGER), .required = true, .min = 1, .max = 1000000,
     .help = "How many frames make a group."},
    {GP_OPTION(Group, step, INTEGER), .min = 1, .max = 1000000,
     .help = "From the start of a group to that of the next. Otherwise `frames`. With 1 the group "
             "slides, and the frames that a longer step leaves out count as `filtered`."},
    {GP_OPTION(Group, axis, TEXT), .fallback = "t", .help = "The new axis's letter."},
    {GP_OPTION(Group, partial, CHOICE), .fallback = "drop", .choices = partial_choices,
     .help = "For frames that are in no group yet when the series ends, the pipeline is reloaded "
             "or stops, or the size changes: count them as dropped, or complete their group with "
             "`fill`."},
    {"fill", GP_OPTION_REAL, offsetof(Group, fill.value),
     .help = "The value that pads. Otherwise the input's nodata or NaN, and integers that have no "
             "nodata become float32."},
    {0}};

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    Group *self = stage->self;
    if (strlen(self->axis) != 1 || !g_ascii_islower(self->axis[0]))
        return gp_fail(error, GP_ERROR_CONFIG, "axis cannot be '%s'; give one lower-case letter",
                       self->axis);
    if (self->partial != PAD && !isnan(self->fill.value))
        return gp_fail(error, GP_ERROR_CONFIG, "fill only pads a group; give `partial: pad` too");
    g_strdelimit(self->axis, "c", 'b');
    self->step = self->step ? self->step : self->frames;
    traits->is_ordered = true;
    traits->holds_only_at_start = self->step == 1 && self->partial == DROP;
    traits->marks_missing = self->partial == PAD && isnan(self->fill.value);
    traits->needs_whole = "it groups whole frames";
    return true;
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    const Group *self = stage->self;
    const GpLayout *in = &stage->config.in[0];
    if (gp_layout_find(in, self->axis[0]) >= 0)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "its input has a %s axis already; give `axis` another letter", self->axis);
    if (in->rank == GP_MAX_AXES)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "its input has %d axes already; join two with reshape", GP_MAX_AXES);
    GpLayout *out = &shape->out[0];
    *out = (GpLayout){in->dtype, in->rank + 1, {(size_t)self->frames}, {self->axis[0]}};
    memcpy(out->shape + 1, in->shape, (size_t)in->rank * sizeof *in->shape);
    memcpy(out->axes + 1, in->axes, (size_t)in->rank);
    return gp_fill_check(&self->fill, stage, error);
}

/* A file has the groups' t axes one after another, so their interval holds only if they adjoin. */
static void tag(const GpStage *stage, int output, json_t *tags) {
    const Group *self = stage->self;
    if (self->axis[0] != 't')
        gp_tags_decimate(tags, (size_t)self->step);
    else if (self->step != self->frames)
        json_object_del(tags, "frame_interval");
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    Group *self = stage->self;
    return self->partial != PAD || gp_fill_prepare(&self->fill, stage, resources, error);
}

static bool fit_state(const GpStage *stage, void *data, bool holds_frames, GError **error) {
    const Group *self = stage->self;
    State *state = data;
    GpFrameRing *ring = &state->ring;
    if (!gp_layout_equal(&ring->layout, &stage->config.in[0])) {
        /* The executor flushes the frames that are held, unless it could not foresee the change. */
        if (holds_frames)
            return gp_fail(error, GP_ERROR_DATA, "the frames of a group must have one size");
        state->to_skip = 0;
    }
    /* A group that slides has twice the room, so that it seldom needs rewinding. */
    size_t frames = (size_t)self->frames, step = (size_t)self->step;
    return gp_frame_ring_fit(ring, stage, step < frames ? 2 * frames : frames, error);
}

static bool flush(const GpStage *stage, const GpWork *work, GError **error) {
    const Group *self = stage->self;
    State *state = work->state;
    size_t count = state->ring.count, bytes = gp_layout_bytes(&state->ring.layout);
    *work->no_output = self->partial == DROP;
    gp_warn(stage->warner, "incomplete_group", "a group ended with %zu of its %zu frames, %s",
            count, (size_t)self->frames,
            self->partial == PAD ? "and is padded" : "and is dropped; `partial: pad` keeps it");
    bool ok = self->partial == DROP ||
              (gp_frame_ring_read(&state->ring, count, work, error) &&
               gp_fill_enqueue(&self->fill, (char *)work->out[0] + count * bytes,
                               ((size_t)self->frames - count) * bytes, work->stream, error));
    gp_frame_ring_pop(&state->ring, count);
    return ok;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Group *self = stage->self;
    State *state = work->state;
    GpFrameRing *ring = &state->ring;
    if (!work->in[0])
        return flush(stage, work, error);
    size_t frames = (size_t)self->frames, step = (size_t)self->step;
    if (state->to_skip > 0) {
        state->to_skip--;
        *work->no_output = true;
        *work->note = GP_NOTE_FILTERED;
        return true;
    }
    if (!gp_frame_ring_rewind(ring, work->stream, error) ||
        !gp_frame_ring_push(ring, work->in[0], work->stream, error))
        return false;
    if (ring->count < frames) {
        *work->no_output = true;
        *work->note = stage->traits.holds_only_at_start ? GP_NOTE_STARTING : GP_NOTE_NONE;
        return true;
    }
    bool ok = gp_frame_ring_give(ring, frames, work, error);
    gp_frame_ring_pop(ring, MIN(step, frames));
    state->to_skip = MAX(step, frames) - frames;
    return ok;
}

static void clear_state(void *state, GpDevice *device) {
    gp_frame_ring_clear(&((State *)state)->ring, device);
}

const GpStageType gp_group_stage = {
    {"group",
     "Several frames as one, as stored, along a new first axis with the oldest first. A result has "
     "the seq, time and meta of its last frame, and a stage that also reads the frames gets it "
     "with that one.",
     options, sizeof(Group)},
    .inputs = {{.keeps_values = true}},
    .outputs = {{.own_order = true, .own_rows = true}},
    .state_size = sizeof(State),
    .declare = declare,
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .fit_state = fit_state,
    .enqueue = enqueue,
    .clear_state = clear_state,
};
