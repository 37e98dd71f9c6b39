/* Each loop here vectorises once its `size` is a constant. */
#include "kernels/bitshuffle.h"

#include "kernels/cpu_vectorized.h"
#include "kernels/ops/unpack.h"

GP_PORTABLE void regroup(const uint8_t *restrict in, uint8_t *restrict out, size_t count,
                         size_t size, bool joins) {
    for (size_t i = 0; i < count; i++)
        for (size_t part = 0; part < size; part++)
            out[joins ? i * size + part : part * count + i] =
                in[joins ? part * count + i : i * size + part];
}

GP_PORTABLE void regroup_any(const uint8_t *in, uint8_t *out, size_t bytes, size_t size,
                             bool joins) {
    if (size == 2)
        regroup(in, out, bytes / 2, 2, joins);
    else if (size == 4)
        regroup(in, out, bytes / 4, 4, joins);
    else if (size == 8)
        regroup(in, out, bytes / 8, 8, joins);
    else if (size > 1)
        regroup(in, out, bytes / size, size, joins);
    size_t done = size > 1 ? bytes - bytes % size : 0;
    memcpy(out + done, in + done, bytes - done);
}

CPU_VECTORIZED static void part_bytes(const uint8_t *in, uint8_t *out, size_t bytes, size_t size) {
    regroup_any(in, out, bytes, size, false);
}

CPU_VECTORIZED static void join_bytes(const uint8_t *in, uint8_t *out, size_t bytes, size_t size) {
    regroup_any(in, out, bytes, size, true);
}

CPU_VECTORIZED static void transpose_squares(uint64_t *squares, size_t count) {
    for (size_t i = 0; i < count; i++)
        squares[i] = gp_transpose_bits(squares[i]);
}

void gp_shuffle(const uint8_t *in, uint8_t *out, size_t bytes, size_t size) {
    part_bytes(in, out, bytes, size);
}

void gp_unshuffle(const uint8_t *in, uint8_t *out, size_t bytes, size_t size) {
    join_bytes(in, out, bytes, size);
}

void gp_bitshuffle(const uint8_t *in, uint64_t *spare, uint8_t *out, size_t bytes, size_t size) {
    part_bytes(in, (uint8_t *)spare, bytes, size);
    transpose_squares(spare, bytes / 8);
    for (size_t at = 0, count = bytes / size; at < bytes; at += count)
        part_bytes((uint8_t *)spare + at, out + at, count, 8);
}

/* The upper bytes of a detector's counts are mostly all zero, and need no work. */
void gp_bitunshuffle(const uint8_t *in, uint64_t *spare, uint8_t *out, size_t bytes, size_t size) {
    for (size_t at = 0, count = bytes / size; at < bytes; at += count) {
        if (in[at] == 0 && memcmp(in + at, in + at + 1, count - 1) == 0) {
            memset(spare + at / 8, 0, count);
        } else {
            join_bytes(in + at, (uint8_t *)spare + at, count, 8);
            transpose_squares(spare + at / 8, count / 8);
        }
    }
    join_bytes((uint8_t *)spare, out, bytes, size);
}

size_t gp_bitshuffle_block_bytes(size_t size) {
    return MAX(8192 / size / 8 * 8, 128) * size;
}
