/* What sam and match share: the search of a library for each pixel's nearest reference. The struct
 * of such a stage is a GpNearest, and the functions here are its callbacks. */
#pragma once

#include "stages/spectral/library.h"

/* The outputs. Only sam has the last. */
enum { GP_NEAREST_CLASS, GP_NEAREST_DISTANCE, GP_NEAREST_ANGLES };

typedef struct {
    GpLibrary library;
    double limit; /* the distance beyond which a pixel has class 0, or NaN */

    /* gp_nearest_shape allocates `references`. The stage fills it, and sets the other two, as for a
     * GpNearestSpec. */
    float *references;
    bool is_euclidean;
    float scale;

    json_t *classes;
    GpPrologue prologue; /* its rank is 0 if there is none */
    GpPixels pixels;
    size_t dead_offset; /* in scratch */
} GpNearest;

// clang-format off
#define GP_NEAREST_LIBRARY_OPTION                                                                  \
    {GP_LIBRARY_PATH_OPTION("library"), .required = true,                                          \
     .help = "Up to 65535 reference spectra: " GP_LIBRARY_FORMATS}
#define GP_NEAREST_LIMIT_OPTION(option)                                                            \
    .name = (option), .type = GP_OPTION_REAL, .offset = offsetof(GpNearest, limit),                \
    .help = "A pixel that is further than this from every reference has class 0."

/* All but `shape`. */
#define GP_NEAREST_CALLBACKS                                                                       \
    .load = gp_nearest_load, .tag = gp_nearest_tag, .prepare = gp_nearest_prepare,                 \
    .enqueue = gp_nearest_enqueue, .never_refuses = true, .complete = gp_nearest_complete, .clear = gp_nearest_clear
// clang-format on

bool gp_nearest_load(const GpStage *stage, GError **error);
bool gp_nearest_shape(const GpStage *stage, GpStageShape *shape, GError **error);
void gp_nearest_tag(const GpStage *stage, int output, json_t *tags);
bool gp_nearest_prepare(const GpStage *stage, GpStageResources *resources, GError **error);
bool gp_nearest_enqueue(const GpStage *stage, const GpWork *work, GError **error);
bool gp_nearest_complete(const GpStage *stage, const GpOutcome *outcome, GError **error);
void gp_nearest_clear(void *self);
