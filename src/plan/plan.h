/* A plan is everything about running a pipeline on one kind of frame that can be settled
 * beforehand: the steps and their shapes, what they need on the device, and where each array lies.
 *
 * A step is one of the pipeline's stages, or an adapter that serves it. A value is an array that
 * the source or a step produces. A launch is what a frame queues on the device: a heavy step's own
 * work, or a kernel that was generated from light steps. Making a plan takes four passes: steps.c
 * adds the steps and values, plan.c keeps the steps that a sink needs and prepares the heavy ones,
 * launches.c fuses the light ones, and placement.c gives out the memory. A plan belongs to the
 * thread that made it; other threads may only read it. */
#pragma once

#include "codegen/program.h"
#include "pipeline/pipeline.h"

enum { GP_MAX_BATCH = 64 };

/* A bit for each sink. */
typedef uint64_t GpSinkSet;
#define GP_ALL_SINKS UINT64_MAX

/* Where a value lies on the device. */
typedef enum {
    GP_IN_ARENA,  /* at `arena_offset` in the slot's arena, whose room other values reuse */
    GP_IN_INPUT,  /* where the frame is, on the device or in pinned memory; it is only read */
    GP_IN_BUFFER, /* in the slot's buffer number `buffer`, which leaves as a result */
} GpStorage;

/* Value 0 is the source's. */
typedef struct {
    GpLayout layout;
    size_t bytes;
    json_t *tags;             /* of the frame that the plan was made for */
    GpProperties *properties; /* the same for every frame that fits the plan */
    size_t row_step; /* the source's rows for each of its own; 0 unless it is part of a strip */
    /* For a table, whose first axis is a capacity: which of the plan's row counts is its length.
     * Otherwise -1. */
    int table;
    int last_reader; /* a step, or -1 */
    bool delivered;  /* a sink reads it */
    int home; /* the value whose memory it is in: itself, unless no step had to move anything */
    int first_use, last_use; /* the launches that write and last touch its memory; -1 for none */
    GpStorage storage;
    size_t arena_offset;
    int buffer; /* for a delivered value: the slot's buffer that its result is in */
} GpValue;

typedef struct {
    GpStage *stage;
    int node; /* the index of the pipeline's stage that it is, or serves */
    int in[GP_MAX_PORTS];
    int loaded;    /* the value that it reads for in[0]: that, or an earlier one; see prologues.c */
    int first_out; /* its outputs are consecutive values */
    bool runs;
    int absorbed_by;  /* the heavy step that does its work, or -1; see epilogues.c */
    bool is_isolated; /* it is described, but its kernels read and store its own values alone */
    int first_launch, end_launch;
    int end_of_counting;        /* of a step that filters: the launches before this one decide */
    int counts[GP_MAX_COUNTS];  /* which of the plan's each of its description's is, or -1 */
    guint first_file, end_file; /* among the plan's */
    size_t scratch_offset, host_scratch_offset;
} GpStep;

typedef struct {
    int step;
    double fraction;
} GpShare;

typedef struct {
    int step;       /* at which it is queued */
    int kernel;     /* of the program, or -1 for the step's own `enqueue` */
    GArray *shares; /* GpShare: the steps whose work it does, with their parts of its time */
} GpLaunch;

/* Where one of the graph's buffers is. */
typedef struct {
    enum {
        GP_OPERAND_OWN,   /* the graph's: `array`, or a temporary or the counts at `arena_offset` */
        GP_OPERAND_VALUE, /* value `index` */
        GP_OPERAND_INPUT, /* input `index` of an isolated step */
        GP_OPERAND_ROW_COUNT, /* the length of the table that value `index` is */
    } kind;
    int index;
    bool is_used;
    int first_use, last_use;
    size_t arena_offset;
    GpPooledBuffer *array;
} GpOperand;

/* A pooled buffer that each slot needs. */
typedef struct {
    size_t bytes;
    GpMemoryDomain domain;
} GpPlanBuffer;

/* The meta that the plan last worked out for its results. Private to results.c. */
typedef struct {
    bool is_valid;
    json_t *source_meta, *tags[GP_MAX_SINKS], *meta[GP_MAX_SINKS];
    GPtrArray *value_tags; /* of each value */
} GpResultMeta;

typedef struct {
    int references;
    const GpPipeline *pipeline;
    GpWarnings *warnings; /* may be NULL */

    /* The key, with the layout and properties of value 0. */
    GArray *files; /* GpFileUse: the parameter files that the stages have read; some are inputs, and
                      change */
    GpStripPart strip;    /* without `row` and `origin` */
    GArray *measurements; /* GpMeasurement, or NULL */
    bool input_is_on_device;

    GArray *values, *steps;
    int stage_values[GP_MAX_STAGES][GP_MAX_PORTS], sink_values[GP_MAX_SINKS];
    int analysis_step; /* the first step that has yet to measure the data, or -1 */
    int table_count;
    bool can_compile;

    /* A plan that only checks shapes has no program and no launches. */
    GpDevice *device;
    GpProgram *program;
    GArray *launches, *operands;
    size_t input_bytes; /* of the frame, that go to the device */

    /* What a slot needs. Buffer 0 takes the input, unless that is on the device. */
    GpSinkSet device_sinks;
    bool gives_results_early; /* they stay on the device, and the host has nothing to learn first */
    size_t arena_bytes, host_scratch_bytes; /* each starts with the tables' row counts */
    size_t counts_offset, counts_bytes;     /* and then has the program's counts */
    int buffer_count;
    GpPlanBuffer buffers[1 + GP_MAX_SINKS];
    size_t device_bytes, host_bytes; /* the totals */

    /* For batches, which exec/slot.h describes. */
    int most_lanes;     /* a power of two; 1 if the frames are large, or cannot share a slot */
    bool keeps_results; /* no launch takes their room, so they can be downloaded after the last */
    bool can_replay;    /* every frame queues the same work */
    double frame_ms;    /* what a frame last took on the device, or 0; the executor sets it */

    GpResultMeta result_meta;
} GpPlan;

/* What a plan is made for. Only the pipeline is required. */
typedef struct {
    const GpPipeline *pipeline;
    GpDevice *device;       /* without this or a target, the plan only checks shapes */
    const GpTarget *target; /* what code is generated for, if not for the device */
    bool compiles; /* even without data, which finds faults in users' code and fills the cache */
    GpWarnings *warnings;
    /* The plan is to run. If a stage has yet to measure the frame, it is then that stage's analysis
     * pass and gives no results. Otherwise it has every step, with stand-ins for such values. */
    bool has_data;
    /* A result stays on the device if only these sinks read it. Others go to pinned memory. */
    GpSinkSet device_sinks;
} GpPlanSetup;

GpPlan *gp_plan_new(const GpPlanSetup *setup, const GpFrame *frame, GError **error);
GpPlan *gp_plan_ref(GpPlan *plan);
void gp_plan_unref(GpPlan *plan);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpPlan, gp_plan_unref)

/* Whether the frame, whose tags hold `properties`, has the plan's key and leads to its files. */
bool gp_plan_fits(const GpPlan *plan, const GpFrame *frame, const GpProperties *properties);

typedef enum { GP_FITS, GP_FITS_WITH_NEW_FILES, GP_DOES_NOT_FIT, GP_FIT_FAILED } GpFit;

/* The same for a plan with data, which reads the frame's own files where those are its inputs. */
GpFit gp_plan_adapt(GpPlan *plan, const GpFrame *frame, const GpProperties *properties,
                    GError **error);

/* Fills `numbers` with the frame's value for each parameter of the program's graph. */
bool gp_plan_read_parameters(GpPlan *plan, const GpFrame *frame, double *numbers, GError **error);

/* From one lane's part of a slot's memory to the next, if each needs `bytes`. */
static inline size_t gp_plan_lane_step(size_t bytes) {
    return gp_round_up(bytes, GP_ALIGNMENT);
}

static inline GpLaunch *gp_plan_launch(const GpPlan *plan, int index) {
    return &g_array_index(plan->launches, GpLaunch, index);
}

static inline int gp_plan_launch_count(const GpPlan *plan) {
    return (int)plan->launches->len;
}

static inline GpOperand *gp_plan_operand(const GpPlan *plan, int64_t buffer) {
    return &g_array_index(plan->operands, GpOperand, buffer);
}

static inline GpValue *gp_plan_value(const GpPlan *plan, int index) {
    return &g_array_index(plan->values, GpValue, index);
}

static inline GpStep *gp_plan_step(const GpPlan *plan, int index) {
    return &g_array_index(plan->steps, GpStep, index);
}

/* The value whose memory a step reads for an input. */
static inline int gp_step_loads(const GpStep *step, int input) {
    return input == 0 ? step->loaded : step->in[input];
}

static inline int gp_plan_step_count(const GpPlan *plan) {
    return (int)plan->steps->len;
}

static inline int gp_plan_port_value(const GpPlan *plan, GpPort port) {
    return port.stage == GP_SOURCE ? 0 : plan->stage_values[port.stage][port.output];
}

/* The strip's number for row 0 of a value, in this frame. */
int64_t gp_plan_first_row(const GpPlan *plan, int value, const GpFrame *frame);

/* Fills in a frame without data for each sink's result; clear them with gp_frame_clear. Frames with
 * the same meta as the one before share their results' meta, and cost no JSON work. */
void gp_plan_describe_results(GpPlan *plan, const GpFrame *frame, GpFrame *results);
