/* The interface that every stage implements. A stage is an option table, its ports and a few
 * callbacks, written once against the device interface. docs/internals/new-stage.md walks through
 * one.
 *
 * The planner makes one GpStage for each kind of frame, parses the options into `self`, and calls:
 *
 *   declare   options -> traits        also once when the pipeline is loaded
 *   load      reads parameter files    also then, unless a path depends on the frame
 *   shape     config -> shape
 *   tag       corrects meta.gpipe      again whenever a frame brings other tags
 *
 * A light stage is then described, and a heavy one is prepared; either only if it will run:
 *
 *   describe  adds its arithmetic to the plan's graph, from which kernels are generated
 *   prepare   shape -> resources
 *   fit_state resources -> state       for an ordered stage, when its frames change plan
 *
 * After that, each frame costs a heavy stage one call of `enqueue`. When the device has finished,
 * every stage gets one of `complete`. Those two may run on different threads, for different frames
 * at once. */
#pragma once

#include "codegen/graph.h"
#include "config/component.h"
#include "frame/properties.h"
#include "kernels/device.h"
#include "kernels/ops/table.h"
#include "util/warnings.h"

enum { GP_MAX_PORTS = 8, GP_MAX_COUNTS = 2 };

/* What a stage can read. The planner adapts the input to it, or refuses the pipeline. A zeroed port
 * takes float32 or complex64, with nodata as NaN, and the axes in whatever order they are stored.
 */
typedef struct {
    const char *name; /* NULL for a stage's only port */

    /* The axes that the stage works along. Those that the input has are moved to the end, in this
     * order, and it must have at least one. The axes before them are the batch. */
    const char *axes;
    bool keeps_order;     /* `axes` stay in the order in which they are stored */
    const char *required; /* the axes that the input must have */
    char first;           /* an axis to move in front of all others, if the input has it */

    unsigned stored_dtypes; /* the GP_DTYPE_BITs of other types that it reads without widening */
    bool keeps_values;      /* it takes every type as it is, nodata included */
    bool keeps_precision;   /* it takes the types of ops/wide.h as they are, nodata included */
    bool keeps_integers;    /* likewise for the real integer types */
    bool is_real;           /* it refuses complex values */
    bool takes_table;       /* it can read a table, and touches only its filled rows */
} GpInputPort;

/* What a stage gives. A zeroed port is an array with the input's rows, and the planner puts its
 * axes back in the order in which the input came. */
typedef struct {
    const char *name; /* NULL for a stage's only port */
    bool own_order;   /* the axes stay as the stage lays them out */
    bool own_rows;    /* its rows are not the input's, so it is no part of a strip or a table */
    /* It is a table: its first axis is a capacity, and the stage writes the number of rows that it
     * has filled to GpWork.table_rows. This implies the two above. */
    bool is_table;
} GpOutputPort;

/* What follows from a stage's options alone. */
typedef struct {
    /* The inputs, named as in `from`, with "" for the usual one. NULL means that one alone. It is
     * freed with the stage. */
    char **reads;
    bool is_ordered;        /* a frame's work needs the state that the frame before it left */
    bool gives_every_frame; /* it is ordered, but never sets GpWork.no_output */
    /* It is ordered, gives a result for each frame once it has had enough, and none in a flush. */
    bool holds_only_at_start;
    bool filters; /* it is described, and GpDescription.passes decides on each frame */
    /* It writes missing values. So although its port keeps values, integers are widened unless
     * they have a nodata that they can hold. */
    bool marks_missing;
    bool has_code;     /* the user has written it, so it must be compiled to be checked */
    bool skips_pixels; /* though its type only moves values, a mask cannot follow them */
    bool has_port;     /* `port` takes the place of its type's input port */
    GpInputPort port;
    bool has_effect; /* it runs even if nothing reads its outputs */
    /* If it cannot work on a strip block by block: why not, and what the user can do. */
    const char *needs_whole;
} GpStageTraits;

/* What the planner tells a stage about the frames that it will get. */
typedef struct {
    int inputs;
    GpLayout in[GP_MAX_PORTS]; /* as adapted to the ports */
    int batch_rank;            /* how many of in[0]'s axes come before the port's `axes` */
    size_t batch;              /* the product of their sizes */
    const GpProperties *properties, *source_properties; /* of in[0], and of the source's frame */
    double nodata[GP_MAX_PORTS];                        /* of each input; NaN for none */
    const GpMeasurement *measurement;                   /* from its analysis pass, or NULL */
    bool is_block;                                      /* in[0] is a block of a strip */
    bool can_compile;    /* otherwise a description is interpreted, which is slow for windows */
    bool may_feed_state; /* its pipeline has an ordered stage */
    bool files_vary;     /* its parameter files depend on the frame */
    size_t kept_first, kept_end; /* the rows of in[0] that are not overlap */
} GpStageConfig;

/* Output row i needs the input's rows from i * step - before to (i + 1) * step + after. */
typedef struct {
    size_t before, after, step;
} GpHalo;

/* What a stage tells the planner in return. */
typedef struct {
    GpLayout out[GP_MAX_PORTS]; /* each starts as a copy of in[0] */
    GpHalo halo;                /* starts as one row for one */
    const char *needs_whole;    /* starts as the trait */
    bool own_rows;              /* as for a port, and for every output */
    bool is_described;   /* starts as whether the type can be; if not, the stage is enqueued */
    bool works_in_place; /* out[0] has in[0]'s size, and may be given the same memory */
    /* It must measure something in the data before it can be prepared. The frame then goes through
     * an analysis pass, which is a plan that ends at this stage and wants none of its outputs. */
    bool needs_analysis;
} GpStageShape;

/* What a stage needs on the device. It is freed with the stage. */
typedef struct {
    GpDevice *device;
    GpPrepared *prepared;  /* an operation's; the scratch is made at least as large as it asks */
    GpPrepared *constants; /* from gp_stage_upload */
    size_t scratch_bytes, host_scratch_bytes; /* for each frame in flight */
} GpStageResources;

/* What becomes of the scale, offset and unit of in[0]'s values, which frame/scale.h describes. */
typedef enum {
    GP_SCALE_NEEDED,  /* they would change the result, so they are dropped with a warning */
    GP_SCALE_CANCELS, /* the result is the same without them, and they are dropped */
    GP_SCALE_KEPT,    /* they hold for the result, after `tag`; so does a port with keeps_values */
} GpScaleUse;

/* For `describe`. Inputs and outputs are stored values, of the types in their layouts. */
typedef struct {
    GpGraph *graph;
    GpPixel in[GP_MAX_PORTS], out[GP_MAX_PORTS];
    GpIr counts[GP_MAX_COUNTS]; /* optional: BOOLs, whose true values over out[0] `complete` is told
                                 */
    GpIr passes; /* of a stage that filters, in place of counts: a BOOL with one value */
} GpDescription;

/* A light stage's work, in terms that let the heavy stage before it do that as it stores. */
typedef struct {
    enum { GP_NO_EPILOGUE, GP_MODULUS, GP_POWER, GP_SUM_OVER_AXES, GP_MEAN_OVER_AXES } kind;
    const char *axes; /* of a sum or mean, which leaves out NaN */
} GpEpilogue;

/* A heavy stage's input, or an earlier array that it could read instead. That differs in its type,
 * in the place of the input's last axis, and by `scalings`. */
typedef struct {
    GpLayout stored;
    /* NULL for none, or a row for each place along that axis. A row has `period` entries, which
     * repeat through the other axes in C order. A stage that accepts frees it with g_free. */
    GpScaling *scalings;
    size_t period;
} GpPrologue;

/* The ids of the stages before one. */
typedef struct {
    const char *const *ids;
    int count;
} GpEarlierStages;

typedef struct GpStageType GpStageType;

/* A callback may change `self`, and the one part that it is handed. */
typedef struct {
    const GpStageType *type;
    void *self;      /* the stage's own struct, zeroed and then filled from its options */
    GpWarner warner; /* for gp_warn, from any callback */
    GpEarlierStages earlier;
    GpStageTraits traits;       /* valid after declare */
    GpStageConfig config;       /* valid from shape on */
    GpStageShape shape;         /* valid after shape */
    bool wanted[GP_MAX_PORTS];  /* whether anything reads each output; valid from prepare on */
    GpStageResources resources; /* valid after prepare */
    bool has_fitted_state;      /* for the executor */
} GpStage;

/* What a stage can tell the executor about a frame. */
typedef enum {
    GP_NOTE_NONE,
    GP_NOTE_FILTERED, /* the frame has no result and goes into none, by design */
    /* The stage gives a result for each frame once it has had enough. Until then, a result that is
     * absent or all missing deserves no warning. */
    GP_NOTE_STARTING,
} GpFrameNote;

/* One frame's memory on the device, for `enqueue`. */
typedef struct {
    GpStream *stream;
    const void *in[GP_MAX_PORTS];
    void *out[GP_MAX_PORTS]; /* NULL for an output that is not wanted */
    /* If the inputs are a table, where its length is. Each output with the input's rows has that
     * length too. Otherwise NULL. */
    const unsigned long long *filled_rows;
    /* For each output that is a table: where to write the number of rows found, which may exceed
     * the capacity. */
    unsigned long long *table_rows[GP_MAX_PORTS];
    void *scratch;
    void *host_scratch; /* pinned, and this frame's until `complete` has returned */
    void *state;        /* of an ordered stage: zeroed at first, then kept whatever the plan */
    /* A stage sets this to give no result for the frame. An ordered one thereby holds the frame for
     * a later result; if it holds any when the series ends, `enqueue` is called with no inputs.
     * If it then gives no result either, those frames are dropped. */
    bool *no_output;
    GpFrameNote *note;
    /* Unless NULL, an ordered stage may point this at aligned memory in its state, in place of
     * writing out[0]. Its work on the next frame then waits for all that reads the result. */
    const void **result_in_state;
    const GpFrame *frame; /* the source's, if the type reads it; its data is not for the stage */
    int64_t first_row;    /* the strip's number for row 0 of in[0]; 0 outside a strip */
} GpWork;

/* A frame that the device has finished, for `complete`. */
typedef struct {
    const GpFrame *frame;
    const void *host_scratch;
    size_t table_rows[GP_MAX_PORTS]; /* what the stage wrote to GpWork.table_rows */
    uint64_t counts[GP_MAX_COUNTS];  /* as in its description */
    uint64_t *clipped;               /* the count of clipped values, to add to */
    GpMeasurement *measurement;      /* in an analysis pass, gets the values */
} GpOutcome;

/* It needs `describe` or `enqueue`, or both; the rest is optional. Errors need not name the stage.
 */
struct GpStageType {
    GpComponent component;
    /* An input that has no named port of its own is treated as the first. */
    GpInputPort inputs[GP_MAX_PORTS];
    GpOutputPort outputs[GP_MAX_PORTS]; /* the default first */
    size_t state_size;                  /* of an ordered stage's GpWork.state */
    GpScaleUse scale;
    bool only_moves; /* it picks, reorders or widens values, and computes none */
    /* Its files affect only the arrays of its description. So a frame with other files of the same
     * shapes needs no new plan. */
    bool takes_files_as_inputs;
    /* Its `enqueue` needs GpWork.frame. Otherwise, unless it is ordered, what it queues for one
     * frame may be replayed for others in place of a call. */
    bool reads_frame;
    /* Its `complete` fails only over a table that is wanted. So without one, its results can be
     * used before that call. */
    bool never_refuses;

    /* Checks the options. It must open no file, since a path may still hold placeholders. */
    bool (*declare)(const GpStage *stage, GpStageTraits *traits, GError **error);
    bool (*load)(const GpStage *stage, GError **error);
    /* Checks what the ports cannot express, and lays out the outputs. */
    bool (*shape)(const GpStage *stage, GpStageShape *shape, GError **error);
    /* Makes a shallow copy of in[0]'s tags true for an output. It replaces values, never edits
     * them. */
    void (*tag)(const GpStage *stage, int output, json_t *tags);
    bool (*describe)(const GpStage *stage, GpDescription *description, GError **error);
    GpEpilogue (*as_epilogue)(const GpStage *stage);
    /* Offers a heavy stage with one output the work of the stage that alone reads that. If it
     * accepts, it must write that stage's result instead, and is offered the next one's work. */
    bool (*absorb)(const GpStage *stage, const GpEpilogue *epilogue);
    /* Offers a heavy stage with one input the work of the light steps before it. If it accepts,
     * GpWork.in[0] is the prologue's array. */
    bool (*take_prologue)(const GpStage *stage, const GpPrologue *prologue);
    bool (*prepare)(const GpStage *stage, GpStageResources *resources, GError **error);
    /* Readies an ordered stage's state for this plan's frames, and allocates its device memory. It
     * is called before the first of them, and again after those of another plan, with no work on
     * the state in flight. `holds_frames` says whether it holds earlier ones. */
    bool (*fit_state)(const GpStage *stage, void *state, bool holds_frames, GError **error);
    /* Queues operations on the frame's stream. It neither waits nor allocates. */
    bool (*enqueue)(const GpStage *stage, const GpWork *work, GError **error);
    /* Called on the host for each frame in order, before its results go to the sinks. */
    bool (*complete)(const GpStage *stage, const GpOutcome *outcome, GError **error);
    /* These free what the other callbacks have put in `self` and in the state. */
    void (*clear)(void *self);
    void (*clear_state)(void *state, GpDevice *device);
};

extern const GpComponent *const gp_stage_registry[];

/* The families' titles, ending with NULL, and the index among them of each registry entry's. */
extern const char *const gp_stage_families[];
extern const int gp_stage_family_of[];

int gp_stage_output_count(const GpStageType *type);
const GpInputPort *gp_stage_input_port(const GpStageType *type, int input);

GpStage *gp_stage_new(const GpStageType *type);
void gp_stage_free(GpStage *stage);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpStage, gp_stage_free)

/* Calls `shape`, once the config is set. */
bool gp_stage_lay_out(GpStage *stage, GError **error);

/* Lays the stage out, and describes it in a graph of its own, which stores its first output. */
GpGraph *gp_stage_describe_alone(GpStage *stage, GError **error);

/* A new reference to an output's tags, given those of in[0]. */
json_t *gp_stage_tags_after(const GpStage *stage, int output, json_t *tags);

/* Whether this plan is the stage's analysis pass. Valid from prepare on. */
static inline bool gp_stage_is_analysing(const GpStage *stage) {
    return stage->shape.needs_analysis && !stage->wanted[0];
}

/* The part of an array that an operation is to work on: all of it, unless it is a table. */
static inline GpFilledRows gp_work_filled(const GpWork *work, const GpLayout *layout) {
    return (GpFilledRows){work->filled_rows, gp_layout_span(layout, 1, layout->rank)};
}

/* Copies host data to device memory that lives as long as the stage. */
void *gp_stage_upload(GpStageResources *resources, const void *host, size_t bytes, GError **error);

/* Makes room for `bytes` more in scratch, and returns their aligned offset. */
size_t gp_stage_add_scratch(size_t *scratch_bytes, size_t bytes);

/* The checks behind a port's `required` and `is_real`, for needs that depend on an option. */
bool gp_need_axes(const GpLayout *layout, const char *axes, GError **error);
bool gp_need_real(const GpLayout *layout, GError **error);

/* Fails unless `operand` has the sizes of `frame`, or 1, along each of its axes. */
bool gp_need_fit(const GpLayout *operand, const GpLayout *frame, GError **error);

/* Such an operand's layout without the axes along which it repeats. */
GpLayout gp_layout_of_operand(const GpLayout *operand, const GpLayout *frame);

/* The position along an axis of this size, as an integer. In a block, y counts from the strip's
 * start. */
GpIr gp_describe_position(GpGraph *graph, char letter, size_t size, bool is_block);
