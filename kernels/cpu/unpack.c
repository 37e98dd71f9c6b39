#include "kernels/cpu/cpu.h"

static void unpack(const void *data, size_t begin, size_t end, int worker) {
    const GpUnpackArgs *args = data;
    uint8_t planes[GP_MOST_PACKED_BLOCK_BYTES];
    for (size_t i = begin; i < end; i++)
        if (!gp_unpack_block(args, i, planes, 0, 1))
            __atomic_store_n(&((GpPacked *)args->in)->is_damaged, 1, __ATOMIC_RELAXED);
}

bool cpu_unpack(GpStream *stream, const GpUnpackArgs *args, GError **error) {
    cpu_launch(stream, unpack, args, args->head.block_count,
               gp_divide_up(CPU_GRAIN, MAX(args->head.block_bytes, 1)));
    return true;
}
