/* Times a pipeline's stages on random frames, for `gpipe bench`. */
#pragma once

#include "engine/engine.h"

typedef struct {
    double resident_ms;             /* device memory to device memory; the median */
    double streamed_ms;             /* pinned host to pinned host; per frame, in the steady state */
    double stage_ms[GP_MAX_STAGES]; /* resident; the means */
    size_t device_bytes;            /* of a slot */
} GpTiming;

/* With no `slots`, frames are not streamed. */
bool gp_time_pipeline(const GpPipeline *pipeline, const GpLayout *layout, GpDevice *device,
                      int slots, int batch, GpTiming *timing, GError **error);

/* Floats lie in (0, 1], or around 0 if complex, and wide integers below 2^13, as sensors give. */
void gp_fill_random(const GpLayout *layout, uint64_t seed, void *data);
