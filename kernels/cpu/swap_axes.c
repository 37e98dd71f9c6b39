#include "kernels/cpu/cpu.h"

enum { TILE = 32 };

/* Inlined for each common `bytes`, so that memcpy becomes a move. */
GP_PORTABLE void swap_tile(const char *in, char *out, size_t rows, size_t columns, size_t in_pitch,
                           size_t out_pitch, size_t bytes) {
    for (size_t column = 0; column < columns; column++)
        for (size_t row = 0; row < rows; row++)
            memcpy(out + column * out_pitch + row * bytes, in + row * in_pitch + column * bytes,
                   bytes);
}

#define SWAP_TILE_OF(size)                                                                         \
    case size:                                                                                     \
        swap_tile(in, out, rows, columns, in_pitch, out_pitch, size);                              \
        break

static void swap_tiles(const void *data, size_t begin, size_t end, int worker) {
    const GpSwapAxesArgs *args = data;
    const GpAxisPair *s = &args->shape;
    size_t bytes = s->inner * args->element_bytes;
    size_t down = gp_divide_up(s->first, TILE), across = gp_divide_up(s->second, TILE);
    size_t in_pitch = s->middle * s->second * bytes, out_pitch = s->middle * s->first * bytes;
    for (size_t tile = begin; tile < end; tile++) {
        size_t column = tile % across * TILE, row = tile / across % down * TILE;
        size_t plane = tile / across / down, middle = plane % s->middle;
        size_t start = plane / s->middle * s->first * in_pitch;
        const char *in =
            (const char *)args->in + start + row * in_pitch + (middle * s->second + column) * bytes;
        char *out =
            (char *)args->out + start + column * out_pitch + (middle * s->first + row) * bytes;
        size_t rows = MIN(TILE, s->first - row), columns = MIN(TILE, s->second - column);
        switch (bytes) {
            SWAP_TILE_OF(1);
            SWAP_TILE_OF(2);
            SWAP_TILE_OF(4);
            SWAP_TILE_OF(8);
        default:
            swap_tile(in, out, rows, columns, in_pitch, out_pitch, bytes);
        }
    }
}

bool cpu_swap_axes(GpStream *stream, const GpSwapAxesArgs *args, GError **error) {
    const GpAxisPair *s = &args->shape;
    size_t tiles =
        s->outer * s->middle * gp_divide_up(s->first, TILE) * gp_divide_up(s->second, TILE);
    cpu_launch(stream, swap_tiles, args, tiles, CPU_GRAIN / TILE / TILE);
    return true;
}
