#include "kernels/cpu/cpu.h"

CPU_VECTORIZED static void update(const void *data, size_t begin, size_t end, int worker) {
    const GpRunningMeanArgs args = *(const GpRunningMeanArgs *)data;
    for (size_t i = begin; i < end; i++)
        gp_running_mean_at(&args, i);
}

bool cpu_running_mean(GpStream *stream, const GpRunningMeanArgs *args, GError **error) {
    cpu_launch(stream, update, args, args->count, CPU_GRAIN);
    return true;
}
