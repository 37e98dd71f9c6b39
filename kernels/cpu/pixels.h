/* For operations that hand batches of spectra to BLAS. */
#pragma once

#include "kernels/cpu/blas.h"
#include "kernels/ops/pixels.h"

#include <cblas.h>

#define CPU_LOAD_BANDS(Stored)                                                                     \
    do {                                                                                           \
        const Stored *stored =                                                                     \
            (const Stored *)pixels->data + pixel * (size_t)pixels->stored_bands;                   \
        for (int band = 0; !pixels->used && band < bands; band++)                                  \
            out[band] = stored[band];                                                              \
        for (int band = 0; pixels->used && band < bands; band++)                                   \
            out[band] = stored[pixels->used[band]];                                                \
    } while (0)

/* Returns whether all the bands are finite, but for dead ones. Those are then finite too. */
GP_PORTABLE bool cpu_check_pixel(const GpPixels *pixels, float *out) {
    int bands = pixels->bands, missing = 0;
    for (int band = 0; band < bands; band++)
        missing |= !gp_is_finite(out[band]);
    if (!missing || !gp_has_dead_bands(pixels))
        return !missing;
    missing = 0;
    for (int band = 0; band < bands; band++) {
        out[band] = pixels->dead[band] ? 0 : out[band];
        missing |= !gp_is_finite(out[band]);
    }
    return !missing;
}

/* Returns as cpu_check_pixel does. */
GP_PORTABLE bool cpu_load_pixel(const GpPixels *pixels, size_t pixel, float *restrict out) {
    int bands = pixels->bands;
    if (pixels->dtype == GP_INT16)
        CPU_LOAD_BANDS(int16_t);
    else if (pixels->dtype == GP_UINT16)
        CPU_LOAD_BANDS(uint16_t);
    else
        CPU_LOAD_BANDS(float);
    return cpu_check_pixel(pixels, out);
}

/* Floats in a batch of spectra, which lives on a worker's stack. */
enum { CPU_BATCH_FLOATS = 1 << 16 };

GP_PORTABLE size_t cpu_batch_pixels(int bands) {
    return MIN(CPU_BATCH_FLOATS / (size_t)bands, 1024);
}
