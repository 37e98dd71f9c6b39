/* Finds the dead bands of a cube: those in use that have no finite value in any pixel, while
 * others have. A band's search ends at its first finite value, so a cube without any costs next to
 * nothing. The result stays on the device, as GpPixels.dead for later operations. It reads planar
 * cubes too. */
#pragma once

#include "kernels/ops/pixels.h"

typedef struct {
    GpPixels pixels;
    int *dead; /* gp_dead_bands_bytes */
    /* For a model that outlives the frame, or NULL. `series_dead` gets a copy of `dead`, unless
     * `series_pixels` points to a count of `enough_pixels` or more. */
    int *series_dead;
    const double *series_pixels;
    double enough_pixels;
} GpDeadBandsArgs;

typedef bool GpDeadBands(GpStream *stream, const GpDeadBandsArgs *args, GError **error);

GP_PORTABLE size_t gp_dead_bands_bytes(int bands) {
    return (1 + (size_t)bands) * sizeof(int);
}

/* For back ends: makes entry `index` of the result final, once `count` flags have been set. */
GP_PORTABLE void gp_dead_bands_store(const GpDeadBandsArgs *args, int index, int count) {
    int bands = args->pixels.bands;
    int entry = count == 0 || count == bands ? 0 : index == bands ? count : args->dead[index];
    args->dead[index] = entry;
    if (args->series_dead && !(args->series_pixels && *args->series_pixels >= args->enough_pixels))
        args->series_dead[index] = entry;
}
