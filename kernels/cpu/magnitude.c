#include "kernels/cpu/cpu.h"

CPU_VECTORIZED static void magnitude(const void *data, size_t begin, size_t end, int worker) {
    GpMagnitudeArgs args = *(const GpMagnitudeArgs *)data;
    for (size_t i = begin; i < end; i++)
        args.out[i] = gp_magnitude_at(&args, i);
}

bool cpu_magnitude(GpStream *stream, const GpMagnitudeArgs *args, GError **error) {
    cpu_launch(stream, magnitude, args, args->count, CPU_GRAIN);
    return true;
}
