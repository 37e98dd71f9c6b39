#include "kernels/cpu/cpu.h"

enum { LAST = GP_MAX_AXES - 1 };

static void gather_lines(const void *data, size_t begin, size_t end, int worker) {
    const GpGatherArgs *args = data;
    size_t size = args->element_bytes, length = args->shape[LAST];
    size_t run = args->picks && args->picked_axis == LAST ? 1 : length;
    for (size_t line = begin; line < end; line++) {
        const char *in = (const char *)args->in + gp_gather_line_start(args, line) * size;
        for (size_t i = 0; i < length; i += run)
            memcpy((char *)args->out + (line * length + i) * size,
                   in + gp_gather_offset(args, LAST, i) * size, run * size);
    }
}

bool cpu_gather(GpStream *stream, const GpGatherArgs *args, GError **error) {
    const size_t *shape = args->shape;
    cpu_launch(stream, gather_lines, args, shape[0] * shape[1] * shape[2], CPU_GRAIN / shape[LAST]);
    return true;
}
