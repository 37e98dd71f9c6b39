#include "kernels/cpu/cpu.h"

static void gather(const void *args, size_t begin, size_t end, int worker) {
    gp_gather_on_host(args, begin, end);
}

bool cpu_gather(GpStream *stream, const GpGatherArgs *args, GError **error) {
    cpu_launch(stream, gather, args, args->count, CPU_GRAIN);
    return true;
}
