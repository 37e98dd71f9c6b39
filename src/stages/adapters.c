#include "stages/adapters.h"

#include "core/tags.h"

typedef struct {
    double nodata;
} Widen;

static bool shape_widened(GpStage *stage, GError **error) {
    ((Widen *)stage->self)->nodata = gp_tags_number(stage->tags, "nodata", NAN);
    stage->out[0].dtype = gp_dtype_working(stage->in[0].dtype);
    return true;
}

static void tag_widened(const GpStage *stage, int output, json_t *tags) {
    json_object_del(tags, "classes");
    if (json_object_get(tags, "nodata"))
        gp_tags_set_number(tags, "nodata", NAN);
}

static bool enqueue_widen(const GpStage *stage, const GpWork *work, GError **error) {
    GpWidenArgs args = {work->in[0], work->out[0], stage->in[0].dtype,
                        gp_layout_count(&stage->in[0]), ((const Widen *)stage->self)->nodata};
    return gp_enqueue(work->stream, widen, &args, error);
}

GpStage *gp_widen_stage_new(void) {
    static const GpStageType type = {{.name = "widen", .size = sizeof(Widen)},
                                     .shape = shape_widened,
                                     .tag = tag_widened,
                                     .enqueue = enqueue_widen};
    return gp_stage_new(&type);
}

typedef struct {
    int from, to;
} MoveBands;

static bool shape_moved(GpStage *stage, GError **error) {
    MoveBands *move = stage->self;
    move->from = gp_layout_find(&stage->in[0], 'b');
    stage->out[0] = gp_layout_move_axis(&stage->in[0], move->from, move->to);
    return true;
}

/* Moving an axis past several others swaps it with all of them taken as one. */
static bool enqueue_move(const GpStage *stage, const GpWork *work, GError **error) {
    const MoveBands *move = stage->self;
    const GpLayout *in = &stage->in[0];
    GpAxisPair shape = gp_layout_pair(in, move->from, move->to);
    *(move->from < move->to ? &shape.second : &shape.first) *= shape.middle;
    shape.middle = 1;
    GpSwapAxesArgs args = {work->in[0], work->out[0], shape, gp_dtype_size(in->dtype)};
    return gp_enqueue(work->stream, swap_axes, &args, error);
}

GpStage *gp_move_bands_stage_new(int position) {
    static const GpStageType type = {{.name = "move bands", .size = sizeof(MoveBands)},
                                     .shape = shape_moved,
                                     .enqueue = enqueue_move};
    GpStage *stage = gp_stage_new(&type);
    ((MoveBands *)stage->self)->to = position;
    return stage;
}
