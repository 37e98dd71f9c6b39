#include "stages/time/history.h"

typedef struct {
    int64_t frames;
    GpFill fill;
} Delay;

static const GpOption options[] = {
    {GP_OPTION(Delay, frames, INTEGER), .fallback = "1", .stands_alone = true, .min = 1,
     .max = 1000000, .help = "How many frames ago."},
    {"fill", GP_OPTION_REAL, offsetof(Delay, fill.value),
     .help = "The value until there is such a frame. Otherwise the input's nodata or NaN, and "
             "integers that have no nodata become float32."},
    {0}};

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    traits->is_ordered = traits->gives_every_frame = true;
    traits->marks_missing = isnan(((const Delay *)stage->self)->fill.value);
    traits->needs_whole = "it delays whole frames";
    return true;
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    return gp_fill_check(&((const Delay *)stage->self)->fill, stage, error);
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    return gp_fill_prepare(&((Delay *)stage->self)->fill, stage, resources, error);
}

static bool fit_state(const GpStage *stage, void *data, bool holds_frames, GError **error) {
    return gp_frame_ring_fit(data, stage, (size_t)((const Delay *)stage->self)->frames + 1, error);
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Delay *self = stage->self;
    GpFrameRing *ring = work->state;
    if (!gp_frame_ring_push(ring, work->in[0], work->stream, error))
        return false;
    if (ring->count < ring->capacity) {
        *work->note = GP_NOTE_STARTING;
        return gp_fill_enqueue(&self->fill, work->out[0], gp_layout_bytes(&ring->layout),
                               work->stream, error);
    }
    bool ok = gp_frame_ring_give(ring, 1, work, error);
    gp_frame_ring_pop(ring, 1);
    return ok;
}

static void clear_state(void *ring, GpDevice *device) {
    gp_frame_ring_clear(ring, device);
}

const GpStageType gp_delay_stage = {
    {"delay",
     "The values of an earlier frame, as stored, with the seq, time and meta of the present one. "
     "It starts afresh with each series, at a reload, and when the frames change size.",
     options, sizeof(Delay)},
    .inputs = {{.keeps_values = true}},
    .outputs = {{.own_rows = true}},
    .state_size = sizeof(GpFrameRing),
    .declare = declare,
    .shape = lay_out,
    .prepare = prepare,
    .fit_state = fit_state,
    .enqueue = enqueue,
    .clear_state = clear_state,
};
