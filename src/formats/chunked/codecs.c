#include "formats/chunked/codecs.h"

#include "formats/chunked/checksums.h"
#include "kernels/bitshuffle.h"
#include "kernels/lz4_blocks.h"
#include "util/host_memory.h"

#include <blosc.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>

/* A decoder's result for damaged data. */
#define DAMAGED SIZE_MAX

enum { CHECKSUM_BYTES = 4 };

static const char *const names[] = {
    "shuffle", "bitshuffle", "delta",          "Fletcher-32",    "CRC-32C",
    "deflate", "gzip",       "zstd",           "blosc",          "LZF",
    "LZ4",     "LZ4",        "bitshuffle-LZ4", "bitshuffle-zstd"};

char *gp_scratch_reserve(GpScratch *scratch, size_t bytes, GError **error) {
    if (scratch->data && scratch->bytes >= bytes)
        return scratch->data;
    gp_scratch_clear(scratch);
    scratch->data = gp_host_new(char, bytes, "a chunk", error);
    scratch->bytes = scratch->data ? bytes : 0;
    return scratch->data;
}

void gp_scratch_clear(GpScratch *scratch) {
    g_free(scratch->data);
    *scratch = (GpScratch){0};
}

void gp_coder_clear(GpCoder *coder) {
    gp_scratch_clear(&coder->plain);
    gp_scratch_clear(&coder->stored);
    gp_scratch_clear(&coder->between[0]);
    gp_scratch_clear(&coder->between[1]);
    ZSTD_freeDCtx(coder->zstd_decoder);
    ZSTD_freeCCtx(coder->zstd_encoder);
    libdeflate_free_decompressor(coder->inflater);
    libdeflate_free_compressor(coder->deflater);
    *coder = (GpCoder){0};
}

GpCoders gp_coders_new(GpThreadPool *pool) {
    int count = pool ? gp_thread_pool_workers(pool) : 1;
    return (GpCoders){pool, count, g_new0(GpCoder, count)};
}

void gp_coders_clear(GpCoders *coders) {
    for (int i = 0; i < coders->count; i++)
        gp_coder_clear(&coders->at[i]);
    g_free(coders->at);
    *coders = (GpCoders){0};
}

static uint32_t little_endian(const char *bytes) {
    uint32_t value = 0;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* A control byte starts either a run of literals, or a repeat of earlier output. */
static size_t expand_lzf(const uint8_t *in, size_t size, char *out, size_t room) {
    size_t done = 0;
    for (size_t at = 0; at < size;) {
        size_t control = in[at++], length = control < 32 ? control + 1 : (control >> 5) + 2;
        if (control < 32) {
            if (length > size - at || length > room - done)
                return DAMAGED;
            memcpy(out + done, in + at, length);
            at += length, done += length;
            continue;
        }
        if (length == 9 && at < size)
            length += in[at++];
        size_t distance = at < size ? ((control & 31) << 8 | in[at++]) + 1 : SIZE_MAX;
        if (distance > done || length > room - done)
            return DAMAGED;
        for (; length > 0; length--, done++)
            out[done] = out[done - distance];
    }
    return done;
}

static size_t expand_lz4(GpBytes in, char *out, size_t room) {
    size_t bytes = in.bytes > 4 ? little_endian(in.data) : DAMAGED;
    return bytes <= MIN(room, INT_MAX) && in.bytes <= INT_MAX &&
                   LZ4_decompress_safe(in.data + 4, out, (int)in.bytes - 4, (int)bytes) ==
                       (int)bytes
               ? bytes
               : DAMAGED;
}

static size_t expand_blosc(GpBytes in, char *out, size_t room) {
    size_t bytes = 0;
    return blosc_cbuffer_validate(in.data, in.bytes, &bytes) == 0 && bytes <= room &&
                   blosc_decompress_ctx(in.data, out, bytes, 1) == (int)bytes
               ? bytes
               : DAMAGED;
}

static size_t inflate(GpCoder *coder, bool is_gzip, GpBytes in, char *out, size_t room) {
    size_t bytes = 0;
    return (is_gzip ? libdeflate_gzip_decompress : libdeflate_zlib_decompress)(
               coder->inflater, in.data, in.bytes, out, room, &bytes) == LIBDEFLATE_SUCCESS
               ? bytes
               : DAMAGED;
}

static size_t add_up(GpDtype dtype, GpBytes in, char *out) {
    size_t size = gp_dtype_size(dtype);
    uint64_t whole = 0;
    double real = 0;
    for (size_t at = 0; at + size <= in.bytes; at += size) {
        union {
            uint64_t whole;
            float single;
            double real;
        } value = {0};
        memcpy(&value, in.data + at, size);
        if (dtype == GP_FLOAT32)
            real = value.single += (float)real;
        else if (dtype == GP_FLOAT64)
            real = value.real += real;
        else
            whole = value.whole += whole;
        memcpy(out + at, &value, size);
    }
    return in.bytes - in.bytes % size;
}

static bool undo_bitshuffle(const GpCodec *codec, GpBytes in, char *out, GError **error) {
    size_t whole = in.bytes - in.bytes % (8 * codec->element_bytes);
    g_autofree uint64_t *spare =
        gp_host_new(uint64_t, MIN(codec->block_bytes, whole) / 8, "a chunk", error);
    for (size_t at = 0; spare && at < whole; at += codec->block_bytes)
        gp_bitunshuffle((const uint8_t *)in.data + at, spare, (uint8_t *)out + at,
                        MIN(codec->block_bytes, whole - at), codec->element_bytes);
    memcpy(out + whole, in.data + whole, in.bytes - whole);
    return spare != NULL;
}

static bool is_checksum(const GpCodec *codec) {
    return codec->kind == GP_CODEC_FLETCHER32 || codec->kind == GP_CODEC_CRC32C;
}

static bool verify(const GpCodec *codec, GpBytes *data, GError **error) {
    size_t bytes = data->bytes - MIN(data->bytes, CHECKSUM_BYTES);
    uint32_t sum = codec->kind == GP_CODEC_CRC32C
                       ? gp_crc32c(0, data->data, bytes)
                       : gp_fletcher32((const uint8_t *)data->data, bytes);
    data->bytes = bytes;
    return (bytes > 0 && sum == little_endian(data->data + bytes)) ||
           gp_fail(error, GP_ERROR_DATA, "it is damaged: its %s checksum is wrong",
                   names[codec->kind]);
}

static bool lack_memory(const GpCodec *codec, GError **error) {
    return gp_fail(error, GP_ERROR_MEMORY, "not enough host memory for %s", names[codec->kind]);
}

bool gp_codec_decode(const GpCodec *codec, GpCoder *coder, GpThreadPool *pool, GpBytes *data,
                     char *out, size_t room, GError **error) {
    GpBytes in = *data;
    GpBlockStream blocks = {in.data, in.bytes,
                            codec->kind == GP_CODEC_LZ4_BLOCKS ? 0 : codec->element_bytes,
                            .is_zstd = codec->kind == GP_CODEC_BITSHUFFLE_ZSTD};
    size_t bytes = in.bytes; /* the result's */
    switch (codec->kind) {
    case GP_CODEC_FLETCHER32:
    case GP_CODEC_CRC32C:
        return verify(codec, data, error);
    case GP_CODEC_SHUFFLE:
        if (bytes <= room)
            gp_unshuffle((const uint8_t *)in.data, (uint8_t *)out, bytes, codec->element_bytes);
        break;
    case GP_CODEC_BITSHUFFLE:
        if (bytes <= room && !undo_bitshuffle(codec, in, out, error))
            return false;
        break;
    case GP_CODEC_DELTA:
        bytes = bytes <= room ? add_up(codec->dtype, in, out) : DAMAGED;
        break;
    case GP_CODEC_ZLIB:
    case GP_CODEC_GZIP:
        if (!coder->inflater && !(coder->inflater = libdeflate_alloc_decompressor()))
            return lack_memory(codec, error);
        bytes = inflate(coder, codec->kind == GP_CODEC_GZIP, in, out, room);
        break;
    case GP_CODEC_ZSTD: /* its error codes are vast sizes */
        if (!coder->zstd_decoder && !(coder->zstd_decoder = ZSTD_createDCtx()))
            return lack_memory(codec, error);
        bytes = ZSTD_decompressDCtx(coder->zstd_decoder, out, room, in.data, in.bytes);
        break;
    case GP_CODEC_BLOSC:
        bytes = expand_blosc(in, out, room);
        break;
    case GP_CODEC_LZF:
        bytes = expand_lzf((const uint8_t *)in.data, in.bytes, out, room);
        break;
    case GP_CODEC_LZ4:
        bytes = expand_lz4(in, out, room);
        break;
    default:
        bytes = gp_lz4_blocks_stated(blocks);
        if (bytes <= room && !gp_lz4_blocks_expand(blocks, out, bytes, pool, error))
            return false;
    }
    *data = (GpBytes){out, bytes};
    return bytes <= room ||
           gp_fail(error, GP_ERROR_DATA, "its %s data is damaged, or larger than its shape",
                   names[codec->kind]);
}

bool gp_codecs_decode(const GpCodecs *codecs, unsigned skipped, GpCoder *coder, GpThreadPool *pool,
                      GpBytes stored, char *out, size_t bytes, GError **error) {
    size_t rooms[GP_MAX_CODECS + 1] = {bytes}; /* the most that goes into each codec when writing */
    bool is_first[GP_MAX_CODECS + 1] = {true};
    for (int i = 0; i < codecs->count; i++) {
        bool is_skipped = skipped >> i & 1;
        is_first[i + 1] = is_first[i] && is_skipped;
        rooms[i + 1] = is_skipped                            ? rooms[i]
                       : codecs->at[i].kind >= GP_CODEC_ZLIB ? gp_encoded_bound(bytes)
                                                             : rooms[i] + CHECKSUM_BYTES;
    }
    for (int i = codecs->count - 1, turn = 0; i >= 0; i--) {
        if (skipped >> i & 1)
            continue;
        char *to = is_first[i] || is_checksum(&codecs->at[i])
                       ? out
                       : gp_scratch_reserve(&coder->between[turn++ % 2], rooms[i], error);
        if (!to || !gp_codec_decode(&codecs->at[i], coder, pool, &stored, to, rooms[i], error))
            return false;
    }
    if (stored.bytes != bytes)
        return gp_fail(error, GP_ERROR_DATA,
                       "it is damaged: it holds %zu bytes, and its shape takes %zu", stored.bytes,
                       bytes);
    return stored.data == out || memcpy(out, stored.data, bytes);
}

/* Returns the result's size, or 0 if memory is short. */
static size_t encode(const GpCodec *codec, GpCoder *coder, GpThreadPool *pool, GpBytes in,
                     char *out, size_t room) {
    switch (codec->kind) {
    case GP_CODEC_SHUFFLE:
        gp_shuffle((const uint8_t *)in.data, (uint8_t *)out, in.bytes, codec->element_bytes);
        return in.bytes;
    case GP_CODEC_BITSHUFFLE_LZ4:
        return gp_lz4_blocks_compress(in.data, in.bytes, codec->element_bytes, out, pool);
    case GP_CODEC_BLOSC: {
        int bytes = blosc_compress_ctx(GP_BLOSC_LEVEL, BLOSC_SHUFFLE, codec->element_bytes,
                                       in.bytes, in.data, out, room, "zstd", 0, 1);
        return (size_t)MAX(bytes, 0);
    }
    case GP_CODEC_ZSTD: {
        if (!coder->zstd_encoder && !(coder->zstd_encoder = ZSTD_createCCtx()))
            return 0;
        (void)ZSTD_CCtx_setParameter(coder->zstd_encoder, ZSTD_c_compressionLevel, GP_ZSTD_LEVEL);
        (void)ZSTD_CCtx_setParameter(coder->zstd_encoder, ZSTD_c_checksumFlag, 1);
        size_t bytes = ZSTD_compress2(coder->zstd_encoder, out, room, in.data, in.bytes);
        return ZSTD_isError(bytes) ? 0 : bytes;
    }
    default:
        if (!coder->deflater && !(coder->deflater = libdeflate_alloc_compressor(GP_DEFLATE_LEVEL)))
            return 0;
        return (codec->kind == GP_CODEC_GZIP ? libdeflate_gzip_compress : libdeflate_zlib_compress)(
            coder->deflater, in.data, in.bytes, out, room);
    }
}

bool gp_codecs_encode(const GpCodecs *codecs, GpCoder *coder, GpThreadPool *pool, GpBytes *data,
                      GError **error) {
    for (int i = 0; i < codecs->count; i++) {
        size_t room =
            codecs->at[i].kind >= GP_CODEC_ZLIB ? gp_encoded_bound(data->bytes) : data->bytes;
        char *out = gp_scratch_reserve(&coder->between[i % 2], room, error);
        if (!out)
            return false;
        *data = (GpBytes){out, encode(&codecs->at[i], coder, pool, *data, out, room)};
        if (data->bytes == 0)
            return lack_memory(&codecs->at[i], error);
    }
    return true;
}
