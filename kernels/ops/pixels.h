/* A cube as a list of spectra, of which only some bands may be in use. */
#pragma once

#include "kernels/ops/operation.h"

#define GP_PIXEL_DTYPES                                                                            \
    (GP_DTYPE_BIT(GP_INT16) | GP_DTYPE_BIT(GP_UINT16) | GP_DTYPE_BIT(GP_FLOAT32))

enum { GP_MAX_BANDS = 16384 };

/* A stored value v stands for (v - offset) * gain. */
typedef struct {
    float offset, gain;
} GpScaling;

typedef struct {
    const void *data;
    GpDtype dtype; /* one of GP_PIXEL_DTYPES */
    size_t count;
    int stored_bands, bands;
    const int *used; /* device; each used band's stored index, or NULL for the first `bands` */
    /* Device, or NULL for none: a flag for each used band that is left out although it is NaN, and
     * then the number of those. See ops/dead_bands.h. */
    const int *dead;

    /* Only for operations that say that they read planar cubes. Such a cube is stored as
     * outer x bands x `inner`, which may be 1, and is scaled. For any other, `inner` is 0. */
    unsigned inner, period;
    const GpScaling *scalings; /* device, or NULL: stored bands x `period`, which pixels repeat */
} GpPixels;

/* Where a planar cube has a pixel's first band, in elements. */
GP_PORTABLE size_t gp_pixel_offset(const GpPixels *pixels, unsigned pixel) {
    return (size_t)(pixel / pixels->inner * pixels->inner) * (size_t)(pixels->stored_bands - 1) +
           pixel;
}

/* A pixel's value in a stored band, for a cube of any kind. */
GP_PORTABLE float gp_pixel_value(const GpPixels *pixels, size_t pixel, int stored) {
    size_t at = pixels->inner
                    ? gp_pixel_offset(pixels, (unsigned)pixel) + (size_t)stored * pixels->inner
                    : pixel * (size_t)pixels->stored_bands + (size_t)stored;
    float value = pixels->dtype == GP_INT16    ? (float)((const int16_t *)pixels->data)[at]
                  : pixels->dtype == GP_UINT16 ? (float)((const uint16_t *)pixels->data)[at]
                                               : ((const float *)pixels->data)[at];
    if (!pixels->scalings)
        return value;
    GpScaling scaling =
        pixels->scalings[(size_t)stored * pixels->period + (unsigned)pixel % pixels->period];
    return (value - scaling.offset) * scaling.gain;
}

GP_PORTABLE bool gp_pixels_may_be_nan(const GpPixels *pixels) {
    return pixels->dtype == GP_FLOAT32 || pixels->scalings;
}

GP_PORTABLE int gp_stored_band(const GpPixels *pixels, int band) {
    return pixels->used ? pixels->used[band] : band;
}

GP_PORTABLE bool gp_band_is_dead(const GpPixels *pixels, int band) {
    return pixels->dead && pixels->dead[band];
}

GP_PORTABLE bool gp_has_dead_bands(const GpPixels *pixels) {
    return pixels->dead && pixels->dead[pixels->bands] > 0;
}
