/* Compressed blocks on the host, in the framing of HDF5's LZ4 and bitshuffle filters, which DECTRIS
 * streams have too. Bitshuffle-LZ4 can also be packed, for a device to decode. */
#pragma once

#include "kernels/ops/unpack.h"
#include "util/thread_pool.h"

typedef struct {
    const void *data;
    size_t bytes;
    size_t element_bytes; /* for bitshuffle; 0 for plain LZ4 */
    bool is_zstd;         /* bitshuffle's other compressor */
    const GArray *sizes;  /* optional: those of a GpBlockSizes that has seen all the data */
} GpBlockStream;

/* The compressed sizes of a stream's blocks, as far as they are known. It starts zeroed. */
typedef struct {
    GArray *sizes; /* uint32_t */
    size_t next;   /* the offset of the next size */
} GpBlockSizes;

/* Goes on through the first `available` bytes. Each size says where the next is, so this is much
 * quicker on the thread that has just read them and has them in its cache. */
void gp_block_sizes_scan(GpBlockSizes *found, const void *data, size_t available);
void gp_block_sizes_clear(GpBlockSizes *found);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpBlockSizes, gp_block_sizes_clear)

/* The bytes that the stream says it holds, or 0. */
size_t gp_lz4_blocks_stated(GpBlockStream stream);

/* Decompresses into `out`, and fails unless that gives exactly `bytes`. `pool` may be NULL. */
bool gp_lz4_blocks_expand(GpBlockStream stream, void *out, size_t bytes, GpThreadPool *pool,
                          GError **error);

/* Compresses with bitshuffle-LZ4, and returns the size. `out` needs 2 * bytes + 1024. An element
 * has up to 16 bytes. */
size_t gp_lz4_blocks_compress(const void *in, size_t bytes, size_t element_bytes, void *out,
                              GpThreadPool *pool);

/* Builds a packed frame from streams that follow each other in it. Zero all but the first two
 * members. A call that fails means that the frame must be decoded on the host. */
typedef struct {
    char *data; /* aligned to 8 bytes */
    size_t room;
    GpPacked head;
    GArray *blocks; /* GpPackedBlock */
    size_t covered; /* the frame's bytes so far */
} GpPacker;

/* Room for the next stream, or NULL. */
void *gp_packer_reserve(GpPacker *packer, size_t bytes);

/* Adds the stream that now lies there. It decodes to `bytes`, of which the first `kept` count. */
bool gp_packer_add(GpPacker *packer, GpBlockStream stream, size_t bytes, size_t kept);
bool gp_packer_finish(GpPacker *packer, size_t frame_bytes);
void gp_packer_clear(GpPacker *packer);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpPacker, gp_packer_clear)

/* Decodes a packed frame on the host after all. Its streams must have been kept whole. */
bool gp_packed_expand(const GpPacked *packed, void *out, GpThreadPool *pool, GError **error);
