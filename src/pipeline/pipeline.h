/* A pipeline file as a checked graph. Nothing here depends on a frame or a device. */
#pragma once

#include "io/sink.h"
#include "stages/plugin/plugins.h"

enum { GP_MAX_SINKS = 64 };

/* An output of an earlier stage, or of the source. */
typedef struct {
    int stage, output;
} GpPort;

enum { GP_SOURCE = -1 };

typedef struct {
    const GpStageType *type;
    char *id;
    const GpNode *options;
    GpPlace place;
    bool frames_bring_values; /* so a record, such as `radar`, may lack required keys */
    bool files_vary;          /* a parameter file depends on the frame */
    bool has_code;            /* as in its traits */
    bool filters;             /* likewise */
    bool may_hold;            /* it can hold a frame back for a later result */
    GpEarlierStages earlier;
    bool only_moves; /* as its type does, unless it skips pixels */
    int inputs;
    GpPort from[GP_MAX_PORTS];
} GpStageNode;

typedef struct {
    const GpSinkType *type;
    void *options;
    GpPlace place;
    GpPort from;
} GpSinkNode;

typedef struct {
    GpContext *context; /* it outlives the pipeline */
    char *path, *name;
    GpNode *written, *root; /* before and after variables are expanded */
    GpPlugins *plugins;
    const GpSourceType *source;
    GpPlace source_place;
    GpSourceDefaults *source_options; /* the start of the source's own options */
    GpBlockOptions block;             /* of those */
    int stage_count, sink_count;
    GpStageNode stages[GP_MAX_STAGES];
    const char *ids[GP_MAX_STAGES]; /* of the stages */
    GpSinkNode sinks[GP_MAX_SINKS];
    GArray *files; /* GpFileUse: the parameter files that are the same for every frame */
    bool has_code; /* a stage has */
    bool varies;   /* a stage has a parameter file that depends on the frame */
    const char *stateful_stage; /* the id of one whose result depends on earlier frames, or NULL */
} GpPipeline;

/* From the command line or the daemon's file. Any of it may be NULL. */
typedef struct {
    char **settings;         /* NAME=VALUE */
    const GpNode *variables; /* a map; settings come before it, and it before the file's vars */
    const char *name;
    char **inputs;
    char *output;
    /* The caller brings frames and takes results: the source is left out, and each sink is just
     * the port that it reads. */
    bool stages_only;
    /* With that: the ports to read in place of the sinks', then NULL. None is the last stage's. */
    const char *const *ports;
} GpOverrides;

GpPipeline *gp_pipeline_load(GpContext *context, const char *path, const GpOverrides *overrides,
                             GError **error);
GpPipeline *gp_pipeline_new(GpContext *context, const char *path, const GpNode *written,
                            const GpOverrides *overrides, GError **error);
void gp_pipeline_free(GpPipeline *pipeline);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpPipeline, gp_pipeline_free)

/* Logs what is allowed but may not be meant. */
void gp_pipeline_warn(const GpPipeline *pipeline);

/* Fills the placeholders in the pipeline's options, and adds the files that they name to `files`.
 * Without a `frame`, paths that depend on one are deferred. */
GpResolver gp_pipeline_resolver(const GpPipeline *pipeline, const GpFrame *frame, GArray *files);

/* A stage with its options parsed, its traits declared and, unless the resolver defers them, its
 * files loaded. `warnings` may be NULL. */
GpStage *gp_pipeline_make_stage(const GpStageNode *node, GpResolver *resolver, GpWarnings *warnings,
                                GError **error);

/* Fails if the stage gives a reason in `needs_whole`, and the source has blocks with an automatic
 * overlap, which promises the same result as the whole frame. */
bool gp_pipeline_check_blocks(const GpPipeline *pipeline, const GpStageNode *node,
                              const char *needs_whole, GError **error);

/* Sets `needed[i]` for each stage that `stage` reads, at first hand or not, and for itself.
 * `needed` starts zeroed, and `stage` may be GP_SOURCE. */
void gp_pipeline_find_upstream(const GpPipeline *pipeline, int stage, bool needed[GP_MAX_STAGES]);

/* "source", "id" or "id.output". */
char *gp_pipeline_port_name(const GpPipeline *pipeline, GpPort port);
