#include "kernels/cpu/cpu.h"

static void search(const void *data, size_t begin, size_t end, int worker) {
    const GpDeadBandsArgs *args = data;
    const GpPixels *pixels = &args->pixels;
    int unseen[GP_MAX_BANDS], count = gp_pixels_may_be_nan(pixels) ? pixels->bands : 0;
    for (int band = 0; band < count; band++)
        unseen[band] = band;
    for (size_t pixel = 0; count > 0 && pixel < pixels->count; pixel++) {
        for (int i = count - 1; i >= 0; i--)
            if (gp_is_finite(gp_pixel_value(pixels, pixel, gp_stored_band(pixels, unseen[i]))))
                unseen[i] = unseen[--count];
    }
    memset(args->dead, 0, gp_dead_bands_bytes(pixels->bands));
    for (int i = 0; i < count; i++)
        args->dead[unseen[i]] = 1;
    for (int index = 0; index <= pixels->bands; index++)
        gp_dead_bands_store(args, index, count);
}

bool cpu_dead_bands(GpStream *stream, const GpDeadBandsArgs *args, GError **error) {
    cpu_launch(stream, search, args, 1, 1);
    return true;
}
