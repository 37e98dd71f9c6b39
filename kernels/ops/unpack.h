/* Decodes a packed frame, which is one that has crossed the bus in bitshuffle-LZ4.
 *
 * It is a GpPacked, the compressed blocks, and a table of them. The host makes the table, so its
 * bounds hold. The blocks are untrusted, and each is decoded by `lanes` threads in step. */
#pragma once

#include "kernels/ops/operation.h"

/* A decoded block must fit in a GPU's shared memory. */
enum { GP_MOST_PACKED_BLOCK_BYTES = 48 << 10 };

typedef struct {
    uint64_t from, to; /* offsets in the packed frame, and in the decoded one */
    uint32_t from_bytes, bytes;
    uint32_t kept;     /* how many of its bytes are within the frame */
    uint32_t is_plain; /* it is neither shuffled nor compressed */
} GpPackedBlock;

typedef struct {
    size_t bytes, table_offset, block_count;
    uint32_t element_bytes; /* 1, 2, 4 or 8 */
    uint32_t block_bytes;   /* the most that a block decodes to */
    uint32_t is_damaged;    /* the operation sets this */
} GpPacked;

typedef struct {
    GpPacked head; /* a copy of the start of `in` */
    uint8_t *in, *out;
} GpUnpackArgs;

typedef bool GpUnpack(GpStream *stream, const GpUnpackArgs *args, GError **error);

#ifdef __CUDA_ARCH__
#define GP_JOIN_LANES() __syncwarp()
#else
#define GP_JOIN_LANES() ((void)0)
#endif

/* Bit j of byte i changes places with bit i of byte j. */
GP_PORTABLE uint64_t gp_transpose_bits(uint64_t square) {
    uint64_t moved = (square ^ square >> 7) & 0x00aa00aa00aa00aaU;
    square ^= moved | moved << 7;
    moved = (square ^ square >> 14) & 0x0000cccc0000ccccU;
    square ^= moved | moved << 14;
    moved = (square ^ square >> 28) & 0x00000000f0f0f0f0U;
    return square ^ (moved | moved << 28);
}

/* A length of 15 goes on in the following bytes, up to one that is not 255. */
GP_PORTABLE bool gp_lz4_extend(const uint8_t *in, uint32_t size, uint32_t *at, uint32_t *length) {
    for (uint32_t more = *length == 15 ? 255 : 0; more == 255; *length += more) {
        if (*at >= size || *length > GP_MOST_PACKED_BLOCK_BYTES)
            return false;
        more = in[(*at)++];
    }
    return true;
}

/* Writes `length` bytes that repeat the `distance` bytes before `out`. It reads only those, so the
 * lanes need not wait for each other. */
GP_PORTABLE void gp_lz4_repeat(uint8_t *out, uint32_t distance, uint32_t length, uint32_t lane,
                               uint32_t lanes) {
    const uint8_t *pattern = out - distance;
    bool wraps = distance < length;
    uint32_t from = wraps ? lane % distance : lane, step = wraps ? lanes % distance : lanes;
    for (uint32_t i = lane; i < length; i += lanes) {
        out[i] = pattern[from];
        from += from + step >= distance ? step - distance : step;
    }
}

/* Whether `in` is an LZ4 block of exactly `bytes`. Every lane parses all of it. */
GP_PORTABLE bool gp_lz4_decode(const uint8_t *in, uint32_t size, uint8_t *out, uint32_t bytes,
                               uint32_t lane, uint32_t lanes) {
    for (uint32_t at = 0, done = 0; at < size;) {
        uint32_t literals = in[at] >> 4, repeated = in[at] & 15;
        at++;
        if (!gp_lz4_extend(in, size, &at, &literals) || literals > size - at ||
            literals > bytes - done)
            return false;
        for (uint32_t i = lane; i < literals; i += lanes)
            out[done + i] = in[at + i];
        at += literals, done += literals;
        GP_JOIN_LANES();
        if (size - at < 2)
            return at == size && done == bytes;
        uint32_t distance = in[at] | (uint32_t)in[at + 1] << 8;
        at += 2;
        if (!gp_lz4_extend(in, size, &at, &repeated) || distance == 0 || distance > done ||
            repeated + 4 > bytes - done)
            return false;
        gp_lz4_repeat(out + done, distance, repeated + 4, lane, lanes);
        done += repeated + 4;
    }
    return false;
}

/* `planes` has a row for each bit of an element. A lane makes eight elements from a column. */
GP_PORTABLE void gp_unshuffle_block(const uint8_t *planes, GpPackedBlock block, uint8_t *out,
                                    uint32_t size, uint32_t lane, uint32_t lanes) {
    uint32_t row = block.bytes / size / 8;
    for (uint32_t column = lane; column < row; column += lanes) {
        uint64_t words[8] = {0};
        GP_UNROLL
        for (uint32_t part = 0; part < size; part++) {
            uint64_t square = 0;
            GP_UNROLL
            for (uint32_t bit = 0; bit < 8; bit++)
                square |= (uint64_t)planes[(8 * part + bit) * row + column] << 8 * bit;
            square = gp_transpose_bits(square);
            GP_UNROLL
            for (uint32_t i = 0; i < 8; i++)
                words[(i * size + part) / 8] |= (square >> 8 * i & 255)
                                                << 8 * ((i * size + part) % 8);
        }
        GP_UNROLL
        for (uint32_t word = 0; word < size; word++) {
            uint32_t at = 8 * (column * size + word);
            if (block.to % 8 == 0 && at + 8 <= block.kept)
                *(uint64_t *)(out + at) = words[word];
            else
                for (uint32_t i = 0; i < 8 && at + i < block.kept; i++)
                    out[at + i] = (uint8_t)(words[word] >> 8 * i);
        }
    }
}

/* Returns false if the block is damaged. `planes` is scratch of `head.block_bytes`. */
GP_PORTABLE bool gp_unpack_block(const GpUnpackArgs *args, size_t index, uint8_t *planes,
                                 uint32_t lane, uint32_t lanes) {
    GpPackedBlock block = ((const GpPackedBlock *)(args->in + args->head.table_offset))[index];
    const uint8_t *in = args->in + block.from;
    uint8_t *out = args->out + block.to;
    if (block.is_plain)
        for (uint32_t i = lane; i < block.kept; i += lanes)
            out[i] = in[i];
    else if (!gp_lz4_decode(in, block.from_bytes, planes, block.bytes, lane, lanes))
        return false;
    else if (args->head.element_bytes == 1)
        gp_unshuffle_block(planes, block, out, 1, lane, lanes);
    else if (args->head.element_bytes == 2)
        gp_unshuffle_block(planes, block, out, 2, lane, lanes);
    else if (args->head.element_bytes == 4)
        gp_unshuffle_block(planes, block, out, 4, lane, lanes);
    else
        gp_unshuffle_block(planes, block, out, 8, lane, lanes);
    return true;
}
