/* The stream starts with its uncompressed size (64 bits) and its block size (32). Each block
 * follows its compressed size (32), all big-endian. Bitshuffle takes elements in groups of eight,
 * and any left over come last, uncompressed. Plain LZ4 stores a block as it is if it would not
 * shrink. */
#include "kernels/lz4_blocks.h"

#include "kernels/bitshuffle.h"

#include <lz4.h>
#include <stdatomic.h>
#include <zstd.h>

enum { HEAD_BYTES = 12, GRAIN_BYTES = 256 << 10, USUAL_BLOCK_BYTES = 8192 };

static uint64_t big_endian(const uint8_t *bytes, int count) {
    uint64_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | bytes[i];
    return value;
}

static void put_big_endian(uint8_t *bytes, int count, uint64_t value) {
    for (; count-- > 0; value >>= 8)
        bytes[count] = (uint8_t)value;
}

size_t gp_lz4_blocks_stated(GpBlockStream stream) {
    return stream.bytes >= HEAD_BYTES ? big_endian(stream.data, 8) : 0;
}

void gp_block_sizes_scan(GpBlockSizes *found, const void *data, size_t available) {
    if (!found->sizes)
        *found =
            (GpBlockSizes){g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), 4096), HEAD_BYTES};
    while (found->next + 4 <= available) {
        uint32_t size = (uint32_t)big_endian((const uint8_t *)data + found->next, 4);
        g_array_append_val(found->sizes, size);
        found->next += size ? 4 + (size_t)size : SIZE_MAX / 2;
        /* Another thread may have read the data, and the next blocks are likely of this size. */
        for (size_t near = found->next + 6 * (4 + (size_t)size), end = MIN(near + 192, available);
             near < end; near += 64)
            __builtin_prefetch((const char *)data + near - MIN(near, 64));
    }
}

void gp_block_sizes_clear(GpBlockSizes *found) {
    g_clear_pointer(&found->sizes, g_array_unref);
}

/* Appends the blocks to `blocks`, with their offsets counted on from those of `first`. */
static bool list_blocks(GpBlockStream stream, size_t bytes, GpPackedBlock first, GArray *blocks,
                        GError **error) {
    const uint8_t *in = stream.data;
    if (stream.bytes < HEAD_BYTES || big_endian(in, 8) != bytes)
        return gp_fail(error, GP_ERROR_DATA,
                       "the compressed data does not hold the %zu bytes that its shape takes",
                       bytes);
    size_t unit = stream.element_bytes ? 8 * stream.element_bytes : 1, tail = bytes % unit;
    size_t block_bytes = big_endian(in + 8, 4), at = HEAD_BYTES;
    bool ok = block_bytes > 0 && block_bytes <= INT_MAX && block_bytes % unit == 0;
    g_auto(GpBlockSizes) scanned = {0};
    if (!stream.sizes)
        gp_block_sizes_scan(&scanned, in, stream.bytes);
    const GArray *sizes = stream.sizes ? stream.sizes : scanned.sizes;
    size_t count = ok ? gp_divide_up(bytes - tail, block_bytes) : 0, earlier = blocks->len;
    if ((ok &= count <= sizes->len))
        g_array_set_size(blocks, (guint)(earlier + count));
    for (size_t i = 0, done = 0; ok && i < count; i++, done += block_bytes) {
        size_t size = g_array_index(sizes, uint32_t, i);
        uint32_t own = (uint32_t)MIN(block_bytes, bytes - tail - done);
        GpPackedBlock block = {.from = first.from + at + 4,
                               .to = first.to + done,
                               .from_bytes = (uint32_t)size,
                               .bytes = own,
                               .kept = own,
                               .is_plain = !stream.element_bytes && size == own};
        ok = size > 0 && size <= INT_MAX && size <= stream.bytes - at - 4;
        g_array_index(blocks, GpPackedBlock, earlier + i) = block;
        at += 4 + size;
    }
    uint32_t left = (uint32_t)tail;
    GpPackedBlock last = {first.from + at, first.to + bytes - tail, left, left, left, true};
    g_array_append_vals(blocks, &last, tail > 0);
    return (ok && stream.bytes - at == tail) ||
           gp_fail(error, GP_ERROR_DATA, "the compressed data's blocks do not add up");
}

static void run(GpThreadPool *pool, GpLoopBody *body, const void *job, size_t blocks,
                size_t block_bytes) {
    if (pool)
        gp_thread_pool_run(pool, body, job, blocks, gp_divide_up(GRAIN_BYTES, block_bytes));
    else
        body(job, 0, blocks, 0);
}

typedef struct {
    GpBlockStream stream;
    const GpPackedBlock *blocks;
    size_t block_bytes; /* the largest */
    uint8_t *out;
    atomic_bool *failed, *lacks_memory;
} Expansion;

/* `spare` is scratch for two blocks, or NULL for plain LZ4. */
static bool expand_block(const Expansion *job, GpPackedBlock block, uint8_t *spare) {
    const char *in = (const char *)job->stream.data + block.from;
    uint8_t *out = job->out + block.to, *planes = spare ? spare : out;
    if (block.is_plain)
        return memcpy(out, in, block.bytes);
    if (job->stream.is_zstd
            ? ZSTD_decompress(planes, block.bytes, in, block.from_bytes) != block.bytes
            : LZ4_decompress_safe(in, (char *)planes, (int)block.from_bytes, (int)block.bytes) !=
                  (int)block.bytes)
        return false;
    if (spare)
        gp_bitunshuffle(planes, (uint64_t *)(spare + block.bytes), out, block.bytes,
                        job->stream.element_bytes);
    return true;
}

static void expand_blocks(const void *args, size_t begin, size_t end, int worker) {
    const Expansion *job = args;
    g_autofree uint8_t *spare =
        job->stream.element_bytes ? g_try_malloc(2 * job->block_bytes) : NULL;
    bool ok = spare || !job->stream.element_bytes;
    if (!ok)
        *job->lacks_memory = true;
    for (size_t index = begin; ok && index < end; index++)
        ok = expand_block(job, job->blocks[index], spare);
    if (!ok)
        *job->failed = true;
}

static bool expand(GpBlockStream stream, const GpPackedBlock *blocks, size_t count, void *out,
                   GpThreadPool *pool, GError **error) {
    atomic_bool failed = false, lacks_memory = false;
    Expansion job = {stream, blocks, 1, out, &failed, &lacks_memory};
    for (size_t i = 0; i < count; i++)
        job.block_bytes = MAX(job.block_bytes, blocks[i].bytes);
    run(pool, expand_blocks, &job, count, job.block_bytes);
    if (lacks_memory)
        return gp_fail(error, GP_ERROR_MEMORY, "not enough host memory for a compressed block");
    return !failed || gp_fail(error, GP_ERROR_DATA, "a compressed block is damaged");
}

bool gp_lz4_blocks_expand(GpBlockStream stream, void *out, size_t bytes, GpThreadPool *pool,
                          GError **error) {
    g_autoptr(GArray) blocks = g_array_new(FALSE, FALSE, sizeof(GpPackedBlock));
    return list_blocks(stream, bytes, (GpPackedBlock){0}, blocks, error) &&
           expand(stream, (GpPackedBlock *)blocks->data, blocks->len, out, pool, error);
}

bool gp_packed_expand(const GpPacked *packed, void *out, GpThreadPool *pool, GError **error) {
    return expand((GpBlockStream){.data = packed, .element_bytes = packed->element_bytes},
                  (const GpPackedBlock *)((const char *)packed + packed->table_offset),
                  packed->block_count, out, pool, error);
}

typedef struct {
    const uint8_t *in;
    size_t bytes, element_bytes, block_bytes;
    uint8_t *out; /* block i is first put at 2 * i * block_bytes */
} Compression;

static void compress_blocks(const void *args, size_t begin, size_t end, int worker) {
    const Compression *job = args;
    uint64_t spare[USUAL_BLOCK_BYTES / 8];
    uint8_t planes[USUAL_BLOCK_BYTES];
    for (size_t at = begin * job->block_bytes; at < end * job->block_bytes;
         at += job->block_bytes) {
        size_t bytes = MIN(job->block_bytes, job->bytes - at);
        gp_bitshuffle(job->in + at, spare, planes, bytes, job->element_bytes);
        int size = LZ4_compress_default((char *)planes, (char *)job->out + 2 * at + 4, (int)bytes,
                                        LZ4_compressBound((int)bytes));
        put_big_endian(job->out + 2 * at, 4, (uint64_t)size);
    }
}

size_t gp_lz4_blocks_compress(const void *in, size_t bytes, size_t element_bytes, void *out,
                              GpThreadPool *pool) {
    size_t tail = bytes % (8 * element_bytes), size = 0;
    Compression job = {in, bytes - tail, element_bytes, gp_bitshuffle_block_bytes(element_bytes),
                       (uint8_t *)out + HEAD_BYTES};
    put_big_endian(out, 8, bytes);
    put_big_endian((uint8_t *)out + 8, 4, job.block_bytes);
    run(pool, compress_blocks, &job, gp_divide_up(job.bytes, job.block_bytes), job.block_bytes);
    for (size_t at = 0; at < job.bytes; at += job.block_bytes) {
        size_t own = 4 + big_endian(job.out + 2 * at, 4);
        memmove(job.out + size, job.out + 2 * at, own);
        size += own;
    }
    memcpy(job.out + size, job.in + job.bytes, tail);
    return HEAD_BYTES + size + tail;
}

void *gp_packer_reserve(GpPacker *packer, size_t bytes) {
    size_t at = gp_round_up(MAX(packer->head.bytes, sizeof packer->head), sizeof(uint64_t));
    if (at > packer->room || bytes > packer->room - at)
        return NULL;
    packer->head.bytes = at + bytes;
    return packer->data + at;
}

bool gp_packer_add(GpPacker *packer, GpBlockStream stream, size_t bytes, size_t kept) {
    size_t size = stream.element_bytes;
    if (!packer->blocks) {
        packer->blocks = g_array_new(FALSE, FALSE, sizeof(GpPackedBlock));
        packer->head.element_bytes = (uint32_t)size;
    }
    guint index = packer->blocks->len;
    GpPackedBlock first = {.from = (size_t)((const char *)stream.data - packer->data),
                           .to = packer->covered};
    if ((size != 1 && size != 2 && size != 4 && size != 8) || size != packer->head.element_bytes ||
        stream.is_zstd || !list_blocks(stream, bytes, first, packer->blocks, NULL))
        return false;
    packer->covered += kept;
    GpPackedBlock *blocks = (GpPackedBlock *)packer->blocks->data;
    for (; index < packer->blocks->len && blocks[index].to < packer->covered; index++) {
        blocks[index].kept = (uint32_t)MIN(blocks[index].bytes, packer->covered - blocks[index].to);
        packer->head.block_bytes = MAX(packer->head.block_bytes, blocks[index].bytes);
    }
    g_array_set_size(packer->blocks, index);
    return packer->head.block_bytes <= GP_MOST_PACKED_BLOCK_BYTES;
}

bool gp_packer_finish(GpPacker *packer, size_t frame_bytes) {
    size_t count = packer->blocks ? packer->blocks->len : 0;
    char *table = gp_packer_reserve(packer, count * sizeof(GpPackedBlock));
    if (!table || count == 0 || packer->covered != frame_bytes)
        return false;
    packer->head.block_count = count;
    packer->head.table_offset = (size_t)(table - packer->data);
    memcpy(table, packer->blocks->data, count * sizeof(GpPackedBlock));
    memcpy(packer->data, &packer->head, sizeof packer->head);
    return true;
}

void gp_packer_clear(GpPacker *packer) {
    g_clear_pointer(&packer->blocks, g_array_unref);
}
