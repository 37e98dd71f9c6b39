/* A stage is an option table and a few steps, written once against the device interface.
 *
 * The planner makes one GpStage for each kind of frame and calls load, shape and prepare on it.
 * After that, each frame costs one call of enqueue. */
#pragma once

#include "core/component.h"
#include "kernels/device.h"

enum { GP_MAX_PORTS = 8 };

#define GP_EVERY_DTYPE (~0U)

typedef struct GpStageType GpStageType;

typedef struct {
    const GpStageType *type;
    void *self; /* the stage's own struct, zeroed and then filled from its options */
    int inputs;
    GpLayout in[GP_MAX_PORTS];
    GpLayout out[GP_MAX_PORTS]; /* each starts as in[0] */
    bool wanted[GP_MAX_PORTS];  /* whether anything reads an output; known from prepare on */
    json_t *tags;               /* meta.gpipe of in[0], less the tags that only describe it */
    GpPrepared *prepared;       /* if set, it is freed with the stage and gets its scratch */
    size_t scratch_bytes;
} GpStage;

/* One frame's buffers on the device. Outputs that are not wanted are NULL. */
typedef struct {
    GpStream *stream;
    const void *in[GP_MAX_PORTS];
    void *out[GP_MAX_PORTS];
    void *scratch;
} GpWork;

typedef enum { GP_BANDS_ANYWHERE, GP_BANDS_FIRST, GP_BANDS_LAST } GpBandPosition;

/* Only `enqueue` is required. Errors need not name the stage. */
struct GpStageType {
    GpComponent component;
    const char *const *outputs; /* names, the default first; NULL for a single output */

    /* The planner hands a stage float32 or complex64 with nodata as NaN, and moves the band axis
     * to where it wants it and back again. */
    unsigned stored_dtypes; /* GP_DTYPE_BITs that it can also read as they are */
    bool keeps_values;      /* it only moves values, so it takes any type and leaves nodata be */
    GpBandPosition bands;

    /* Checks options and reads parameter files. It may be called with no frame in sight. */
    bool (*load)(GpStage *stage, GError **error);
    /* Checks the inputs and sets the outputs' layouts. */
    bool (*shape)(GpStage *stage, GError **error);
    /* Makes a copy of in[0]'s tags true for an output. It replaces values, never edits them. */
    void (*tag)(const GpStage *stage, int output, json_t *tags);
    bool (*prepare)(GpStage *stage, GpDevice *device, GError **error);
    bool (*enqueue)(const GpStage *stage, const GpWork *work, GError **error);
    /* Frees what the other steps put in `self`. */
    void (*clear)(GpStage *stage);
};

extern const GpComponent *const gp_stage_registry[];

int gp_stage_output_count(const GpStageType *type);

GpStage *gp_stage_new(const GpStageType *type);
void gp_stage_free(GpStage *stage);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpStage, gp_stage_free)

/* Fails unless in[0] has all of these axes. */
bool gp_stage_need_axes(const GpStage *stage, const char *axes, GError **error);
