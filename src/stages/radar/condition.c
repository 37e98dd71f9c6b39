#include "frame/rows.h"
#include "stages/stage.h"

typedef struct {
    GpNumbers bias;
    bool swap, offset_binary;
    int64_t bits, row_header;
    GpConditionArgs args;
} Condition;

static const GpOption options[] = {
    {GP_OPTION(Condition, bias, REALS), .or_auto = true, .min_count = 1, .max_count = 2,
     .help = "Subtracted last, from I and Q or as `[I, Q]`. `auto` is the mean of the frame, or of "
             "a strip's first block."},
    {GP_OPTION(Condition, swap, BOOL), .fallback = "false", .help = "Q comes before I."},
    {GP_OPTION(Condition, offset_binary, BOOL), .fallback = "false",
     .help = "Each part is unsigned, whatever its type says, and 2^(bits - 1) stands for 0."},
    {GP_OPTION(Condition, bits, INTEGER), .min = 1, .max = 16,
     .help = "For `offset_binary`, and no more than the type has. Otherwise all of those."},
    {GP_OPTION(Condition, row_header, INTEGER), .fallback = "0", .max = 1e9, .unit = "bytes",
     .help = "What to leave out before each line of samples. It does not count as range."},
    {0}};

static bool choose_part(Condition *self, GpDtype dtype, GError **error) {
    GpDtype part = self->args.part = gp_dtype_part(dtype);
    int64_t bits = 8 * (int64_t)gp_dtype_size(part);
    if (gp_dtype_kind(part) == 'f' ? part != GP_FLOAT32 || self->offset_binary : bits > 16)
        return gp_fail(
            error, GP_ERROR_CONFIG,
            "it takes integers of 8 or 16 bits, or without offset_binary, 32-bit floats");
    if (self->bits > (self->offset_binary ? bits : 0))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "bits goes with offset_binary, and must fit the type");
    if (self->offset_binary) {
        self->args.part = bits == 8 ? GP_UINT8 : GP_UINT16;
        self->args.zero = ldexpf(1, (int)(self->bits ? self->bits : bits) - 1);
    }
    return true;
}

/* A signed type that is read as unsigned has its nodata read that way too. */
static void set_nodata(GpConditionArgs *args, GpDtype dtype, double nodata) {
    bool is_reread = args->part != gp_dtype_part(dtype);
    args->has_nodata = !isnan(nodata);
    args->is_complex = gp_dtype_is_complex(dtype);
    args->nodata =
        (float)(is_reread && nodata < 0 ? nodata + ldexp(1, 8 * (int)gp_dtype_size(args->part))
                                        : nodata);
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Condition *self = stage->self;
    GpConditionArgs *args = &self->args;
    GpLayout *out = &shape->out[0];
    if (!choose_part(self, out->dtype, error))
        return false;
    set_nodata(args, out->dtype, stage->config.properties->nodata);
    bool is_complex = args->is_complex;
    if (!is_complex && out->rank > 1 && out->shape[out->rank - 1] == 2 &&
        out->axes[out->rank - 1] == 'b') {
        out->axes[--out->rank] = '\0';
        is_complex = true;
    }
    size_t *length = &out->shape[out->rank - 1], parts = *length << is_complex,
           size = gp_dtype_size(args->part);
    args->header = (size_t)self->row_header / size;
    if (out->axes[out->rank - 1] != 'x' && (args->header > 0 || !is_complex))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "it needs x as the last axis; check the source's axes");
    if ((size_t)self->row_header % size != 0 || args->header >= parts ||
        (parts - args->header) % 2 != 0)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "a line of %zu bytes, less row_header, is not whole pairs of I and Q",
                       parts * size);
    args->length = *length = (parts - args->header) / 2;
    args->lines = gp_layout_span(out, 0, out->rank - 1);
    args->swap = self->swap;
    out->dtype = GP_COMPLEX64;
    const GpMeasurement *mean = stage->config.measurement;
    if (mean)
        self->bias = (GpNumbers){.count = 2, .at = {mean->values[0], mean->values[1]}};
    args->bias = gp_complex((float)self->bias.at[0], (float)self->bias.at[self->bias.count == 2]);
    shape->needs_analysis = self->bias.is_auto && stage->config.is_block && !mean;
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    json_object_del(tags, "nodata");
}

/* Gives the block's rows that lie in gap number `index`, or false if there is no such gap. */
static bool find_gap(const GpStage *stage, const GpFrame *frame, size_t index, size_t *first,
                     size_t *count) {
    if (!stage->config.is_block || index >= gp_list_length(frame->gaps))
        return false;
    GpRowSpan gap = g_array_index(frame->gaps, GpRowSpan, index);
    int64_t rows = (int64_t)gp_layout_size(&stage->config.in[0], 'y');
    *first = (size_t)CLAMP(gap.first - frame->strip.row, 0, rows);
    *count = (size_t)CLAMP(gap.end - frame->strip.row, (int64_t)*first, rows) - *first;
    return true;
}

/* Rows that were filled in with zeros stay zeros. */
static bool blank_gaps(const GpStage *stage, const GpWork *work, GError **error) {
    GpRowView view = gp_row_view(&stage->shape.out[0]);
    size_t row = view.row_bytes / sizeof(GpComplex), first = 0, count = 0;
    for (size_t gap = 0; find_gap(stage, work->frame, gap, &first, &count); gap++) {
        for (size_t plane = 0; count > 0 && plane < view.planes; plane++) {
            GpComplex *rows = (GpComplex *)work->out[0] + (plane * view.rows + first) * row;
            GpConditionArgs args = {rows, rows, GP_FLOAT32, 1, count * row, .is_blank = true};
            if (!gp_enqueue(work->stream, condition, &args, error))
                return false;
        }
    }
    return true;
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    resources->scratch_bytes = (1 + GP_CONDITION_PIECES) * sizeof(GpSampleSums);
    resources->host_scratch_bytes = sizeof(GpSampleSums);
    return true;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Condition *self = stage->self;
    GpConditionArgs args = self->args;
    args.in = work->in[0];
    args.out = work->out[0];
    args.sums = self->bias.is_auto ? work->scratch : NULL;
    if (!gp_enqueue(work->stream, condition, &args, error))
        return false;
    return gp_stage_is_analysing(stage)
               ? gp_enqueue(work->stream, copy, work->host_scratch, args.sums, sizeof *args.sums,
                            GP_DOWNLOAD, error)
               : blank_gaps(stage, work, error);
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    if (!gp_stage_is_analysing(stage))
        return true;
    const GpSampleSums *sums = outcome->host_scratch;
    size_t row = gp_layout_count(&stage->shape.out[0]) / gp_layout_size(&stage->shape.out[0], 'y'),
           first = 0, count = 0;
    const GpConditionArgs *args = &((const Condition *)stage->self)->args;
    bool gaps_are_summed = !args->has_nodata || args->nodata != 0;
    double filled = 0;
    for (size_t gap = 0; gaps_are_summed && find_gap(stage, outcome->frame, gap, &first, &count);
         gap++)
        filled += (double)(count * row);
    double excess = filled * args->zero, samples = fmax(sums->count - filled, 1);
    outcome->measurement->values[0] = (sums->re + excess) / samples;
    outcome->measurement->values[1] = (sums->im + excess) / samples;
    return true;
}

const GpStageType gp_condition_stage = {
    {"condition",
     "Turns raw I and Q into complex64. Real input holds them in turn along x, or in a last axis b "
     "of 2. A sample with nodata becomes NaN.",
     options, sizeof(Condition)},
    .inputs = {{.axes = "zybx", .keeps_order = true, .keeps_values = true}},
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .reads_frame = true,
    .enqueue = enqueue,
    .never_refuses = true,
    .complete = complete,
};
