/* The steps that turn a chunk's values into stored bytes, and back. HDF5 calls them filters. */
#pragma once

#include "frame/dtype.h"
#include "util/thread_pool.h"

#include <stdint.h>

typedef enum {
    GP_CODEC_SHUFFLE,
    GP_CODEC_BITSHUFFLE,
    GP_CODEC_DELTA,
    GP_CODEC_FLETCHER32,
    GP_CODEC_CRC32C,
    /* These compress. */
    GP_CODEC_ZLIB,
    GP_CODEC_GZIP,
    GP_CODEC_ZSTD,
    GP_CODEC_BLOSC,
    GP_CODEC_LZF,
    GP_CODEC_LZ4,        /* one block, after its size */
    GP_CODEC_LZ4_BLOCKS, /* this and the next two are as in kernels/lz4_blocks.h */
    GP_CODEC_BITSHUFFLE_LZ4,
    GP_CODEC_BITSHUFFLE_ZSTD,
} GpCodecKind;

typedef struct {
    GpCodecKind kind;
    size_t element_bytes; /* 1 or more, for shuffling of any kind */
    size_t block_bytes;   /* for GP_CODEC_BITSHUFFLE; a multiple of eight elements */
    GpDtype dtype;        /* for GP_CODEC_DELTA, in the host's byte order */
} GpCodec;

enum { GP_MAX_CODECS = 8 };

/* In the order of writing. */
typedef struct {
    int count;
    GpCodec at[GP_MAX_CODECS];
} GpCodecs;

/* Memory that is used again. It starts zeroed. */
typedef struct {
    char *data;
    size_t bytes;
} GpScratch;

/* Returns room for `bytes`, or NULL. Growing loses the contents. */
char *gp_scratch_reserve(GpScratch *scratch, size_t bytes, GError **error);
void gp_scratch_clear(GpScratch *scratch);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpScratch, gp_scratch_clear)

/* What one thread needs to decode or encode. It starts zeroed. */
typedef struct {
    GpScratch plain, stored; /* the caller's */
    GpScratch between[2];
    struct ZSTD_DCtx_s *zstd_decoder;
    struct ZSTD_CCtx_s *zstd_encoder;
    struct libdeflate_decompressor *inflater;
    struct libdeflate_compressor *deflater;
} GpCoder;

void gp_coder_clear(GpCoder *coder);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpCoder, gp_coder_clear)

/* A coder for each worker of a pool, which is borrowed and may be NULL. */
typedef struct {
    GpThreadPool *pool;
    int count;
    GpCoder *at;
} GpCoders;

GpCoders gp_coders_new(GpThreadPool *pool);
void gp_coders_clear(GpCoders *coders);

typedef struct {
    const char *data;
    size_t bytes;
} GpBytes;

/* The most that a sound chunk of `bytes` takes in any of its stored forms. */
static inline size_t gp_encoded_bound(size_t bytes) {
    return 2 * bytes + 4096;
}

/* Undoes one codec, into `room` bytes at `out`, and sets `data` to the result. That of a checksum
 * stays where it was. A codec with blocks shares them out on `pool`, unless that is NULL. */
bool gp_codec_decode(const GpCodec *codec, GpCoder *coder, GpThreadPool *pool, GpBytes *data,
                     char *out, size_t room, GError **error);

/* Undoes all but those whose bit is set in `skipped`. It fails unless that gives just `bytes`. */
bool gp_codecs_decode(const GpCodecs *codecs, unsigned skipped, GpCoder *coder, GpThreadPool *pool,
                      GpBytes stored, char *out, size_t bytes, GError **error);

/* Sets `data` to its stored form, which is in the coder's memory if there is any codec. They may be
 * shuffle, zlib, gzip, zstd, blosc and bitshuffle-LZ4. */
bool gp_codecs_encode(const GpCodecs *codecs, GpCoder *coder, GpThreadPool *pool, GpBytes *data,
                      GError **error);

/* The settings that gp_codecs_encode uses, which files state. Blosc takes zstd and shuffles. */
enum { GP_DEFLATE_LEVEL = 4, GP_ZSTD_LEVEL = 3, GP_BLOSC_LEVEL = 3 };
