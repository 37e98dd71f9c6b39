/* The weighted sum over a sliding window. No tap is skipped, so a NaN covers the whole window. */
#pragma once

#include "kernels/border.h"

typedef struct {
    const float *in;
    float *out;
    const float *taps; /* one for each place in the window */
    GpSliding sliding;
} GpCorrelateArgs;

typedef bool GpCorrelate(GpStream *stream, const GpCorrelateArgs *args, GError **error);
