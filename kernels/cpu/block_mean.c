#include "kernels/cpu/cpu.h"

static void average_lines(const void *data, size_t begin, size_t end, int worker) {
    GpBlockMeanArgs args = *(const GpBlockMeanArgs *)data;
    size_t blocks = args.shape.second / args.second_size, inner = args.shape.inner;
    float *out = args.out + begin * blocks * inner;
    for (size_t line = begin; line < end; line++) {
        size_t start = gp_block_mean_line_start(&args, line);
        for (size_t block = 0; block < blocks; block++, start += args.second_size * inner)
            for (size_t i = 0; i < inner; i++)
                *out++ = gp_block_mean_at(&args, start + i);
    }
}

bool cpu_block_mean(GpStream *stream, const GpBlockMeanArgs *args, GError **error) {
    size_t per_line = args->first_size * args->shape.second * args->shape.inner;
    cpu_launch(stream, average_lines, args, gp_block_mean_lines(args), CPU_GRAIN / per_line);
    return true;
}
