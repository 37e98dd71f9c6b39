#include "formats/hdf5/library.h"

#include "kernels/bitshuffle.h"
#include "kernels/lz4_blocks.h"

#include <pthread.h>

/* The filters' numbers, as registered with the HDF Group. */
enum { LZF = 32000, BLOSC = 32001, LZ4 = 32004, BITSHUFFLE = 32008, ZSTD = 32015 };
enum { BITSHUFFLE_WITH_LZ4 = 2, BITSHUFFLE_WITH_ZSTD = 3, BLOSC_WITH_ZSTD = 5 };
enum { METADATA_CACHE_BYTES = 512 << 10, MOST_FILTERED_BYTES = 1 << 30 };

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *entry, void *reason) {
    if (depth == 0)
        *(char **)reason = g_utf8_make_valid(entry->desc ? entry->desc : "", -1);
    return 0;
}

/* The library's text for a failed system call has a line of detail around the cause. */
void gp_hdf5_set_error(GError **error, const char *action) {
    static const char mark[] = "error message = '";
    g_autofree char *reason = NULL;
    (void)H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);
    (void)H5Eclear2(H5E_DEFAULT); /* or its texts would leak when the thread ends */
    const char *cause = reason ? strstr(reason, mark) : NULL, *text = cause ? cause + strlen(mark)
                                                                      : reason
                                                                          ? reason
                                                                          : "HDF5 gives no reason";
    gp_set_error(error, cause ? GP_ERROR_IO : GP_ERROR_DATA, "cannot %s: %.*s", action,
                 (int)strcspn(text, cause ? "'" : "\n"), text);
}

bool gp_hdf5_add_codec(GpCodecs *codecs, H5Z_filter_t filter, const unsigned *values,
                       size_t count) {
    GpCodec codec = {.kind = filter == H5Z_FILTER_DEFLATE      ? GP_CODEC_ZLIB
                             : filter == H5Z_FILTER_FLETCHER32 ? GP_CODEC_FLETCHER32
                             : filter == LZF                   ? GP_CODEC_LZF
                             : filter == BLOSC                 ? GP_CODEC_BLOSC
                             : filter == LZ4                   ? GP_CODEC_LZ4_BLOCKS
                             : filter == ZSTD                  ? GP_CODEC_ZSTD
                                                               : GP_CODEC_SHUFFLE};
    if (filter == H5Z_FILTER_SHUFFLE && count > 0)
        codec.element_bytes = values[0];
    if (filter == BITSHUFFLE && count > 2 && values[2] > 0) {
        unsigned elements = count > 3 ? values[3] : 0, compressor = count > 4 ? values[4] : 0;
        codec.kind = compressor == BITSHUFFLE_WITH_LZ4    ? GP_CODEC_BITSHUFFLE_LZ4
                     : compressor == BITSHUFFLE_WITH_ZSTD ? GP_CODEC_BITSHUFFLE_ZSTD
                                                          : GP_CODEC_BITSHUFFLE;
        codec.element_bytes = values[2];
        codec.block_bytes =
            elements ? elements * codec.element_bytes : gp_bitshuffle_block_bytes(values[2]);
        if (codec.kind == GP_CODEC_BITSHUFFLE && (compressor != 0 || elements % 8 != 0))
            return false;
    }
    if (codecs->count == GP_MAX_CODECS || (codec.kind == GP_CODEC_SHUFFLE && !codec.element_bytes))
        return false;
    codecs->at[codecs->count++] = codec;
    return true;
}

bool gp_hdf5_add_filter(hid_t creation, const GpCodec *codec, size_t chunk_bytes) {
    unsigned element = (unsigned)codec->element_bytes;
    switch (codec->kind) {
    case GP_CODEC_SHUFFLE:
        return H5Pset_shuffle(creation) >= 0;
    case GP_CODEC_ZLIB:
        return H5Pset_deflate(creation, GP_DEFLATE_LEVEL) >= 0;
    case GP_CODEC_ZSTD:
        return H5Pset_filter(creation, ZSTD, H5Z_FLAG_OPTIONAL, 1, (unsigned[]){GP_ZSTD_LEVEL}) >=
               0;
    case GP_CODEC_BLOSC:
        return H5Pset_filter(creation, BLOSC, H5Z_FLAG_OPTIONAL, 7,
                             (unsigned[]){2, 2, element, (unsigned)chunk_bytes, GP_BLOSC_LEVEL, 1,
                                          BLOSC_WITH_ZSTD}) >= 0;
    default:
        return H5Pset_filter(creation, BITSHUFFLE, H5Z_FLAG_OPTIONAL, 5,
                             (unsigned[]){0, 4, element, 0, BITSHUFFLE_WITH_LZ4}) >= 0;
    }
}

/* Decodes for the library, which runs a dataset's filters itself if one of them is its own, such as
 * scale-offset. It does not say how large the result is, so the room is found by trial. */
static size_t undo_filter(H5Z_filter_t filter, unsigned flags, size_t count, const unsigned *values,
                          size_t bytes, size_t *room, void **buffer) {
    GpCodecs codecs = {0};
    g_auto(GpCoder) coder = {0};
    if (!(flags & H5Z_FLAG_REVERSE) || !gp_hdf5_add_codec(&codecs, filter, values, count))
        return 0;
    for (size_t trial = 16 * bytes + (1 << 20); trial / 16 < MOST_FILTERED_BYTES; trial *= 16) {
        GpBytes data = {*buffer, bytes};
        char *out = H5allocate_memory(trial, false);
        if (out && gp_codec_decode(&codecs.at[0], &coder, NULL, &data, out, trial, NULL)) {
            (void)H5free_memory(*buffer);
            *buffer = out, *room = trial;
            return data.bytes;
        }
        (void)H5free_memory(out);
    }
    return 0;
}

#define DEFINE_FILTER(name, filter)                                                                \
    static size_t name(unsigned flags, size_t count, const unsigned *values, size_t bytes,         \
                       size_t *room, void **buffer) {                                              \
        return undo_filter(filter, flags, count, values, bytes, room, buffer);                     \
    }

DEFINE_FILTER(undo_lzf, LZF)
DEFINE_FILTER(undo_blosc, BLOSC)
DEFINE_FILTER(undo_lz4, LZ4)
DEFINE_FILTER(undo_bitshuffle, BITSHUFFLE)
DEFINE_FILTER(undo_zstd, ZSTD)

#define REFERENCE_TAG "gpipe heap reference"

/* A converter that changes nothing, which has the library hand out references into the global heap
 * in place of the values there. */
static herr_t keep_reference(hid_t from, hid_t to, H5T_cdata_t *state, size_t count, size_t stride,
                             size_t background_stride, void *values, void *background,
                             hid_t transfer) {
    if (state->command != H5T_CONV_INIT)
        return 0;
    char *tag = H5Tget_tag(to);
    bool fits = g_strcmp0(tag, REFERENCE_TAG) == 0 && H5Tget_size(from) == H5Tget_size(to);
    (void)H5free_memory(tag);
    state->need_bkg = H5T_BKG_NO;
    return fits ? 0 : -1;
}

hid_t gp_hdf5_heap_reference_type(size_t bytes) {
    hid_t type = H5Tcreate(H5T_OPAQUE, bytes);
    (void)H5Tset_tag(type, REFERENCE_TAG);
    return type;
}

/* The library's clean-up at exit would race with threads that are still at work. */
static void set_up(void) {
    static const H5Z_class2_t filters[] = {
        {H5Z_CLASS_T_VERS, LZF, 1, 1, "lzf", NULL, NULL, undo_lzf},
        {H5Z_CLASS_T_VERS, BLOSC, 1, 1, "blosc", NULL, NULL, undo_blosc},
        {H5Z_CLASS_T_VERS, LZ4, 1, 1, "lz4", NULL, NULL, undo_lz4},
        {H5Z_CLASS_T_VERS, BITSHUFFLE, 1, 1, "bitshuffle", NULL, NULL, undo_bitshuffle},
        {H5Z_CLASS_T_VERS, ZSTD, 1, 1, "zstd", NULL, NULL, undo_zstd}};
    (void)H5dont_atexit();
    for (size_t i = 0; i < G_N_ELEMENTS(filters); i++)
        (void)H5Zregister(&filters[i]);
    /* To the converters, a text of variable length is such a list too. */
    g_auto(GpHid) list = H5Tvlen_create(H5T_NATIVE_CHAR),
                  reference = gp_hdf5_heap_reference_type(1);
    (void)H5Tregister(H5T_PERS_SOFT, REFERENCE_TAG, list, reference, keep_reference);
}

void gp_hdf5_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    (void)H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

hid_t gp_hdf5_file_access(void) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    (void)H5Pset_fapl_sec2(access);
    if (H5Pget_mdc_config(access, &cache) >= 0) {
        cache.set_initial_size = true;
        cache.initial_size = cache.min_size = cache.max_size = METADATA_CACHE_BYTES;
        (void)H5Pset_mdc_config(access, &cache);
    }
    return access;
}

static hid_t real_type(GpDtype dtype, bool is_big_endian) {
    size_t size = gp_dtype_size(dtype);
    char kind = gp_dtype_kind(dtype);
    hid_t type = H5Tcopy(kind == 'f' ? (size == 8 ? H5T_IEEE_F64LE : H5T_IEEE_F32LE)
                                     : (kind == 'i' ? H5T_STD_I64LE : H5T_STD_U64LE));
    if (dtype == GP_FLOAT16) {
        (void)H5Tset_fields(type, 15, 10, 5, 0, 10);
        (void)H5Tset_ebias(type, 15);
    }
    (void)H5Tset_size(type, size);
    (void)H5Tset_order(type, is_big_endian ? H5T_ORDER_BE : H5T_ORDER_LE);
    return type;
}

static hid_t memory_type(GpDtype dtype, bool is_big_endian, const char *real,
                         const char *imaginary) {
    g_auto(GpHid) part = real_type(gp_dtype_part(dtype), is_big_endian);
    if (!gp_dtype_is_complex(dtype))
        return gp_hid_steal(&part);
    hid_t pair = H5Tcreate(H5T_COMPOUND, gp_dtype_size(dtype));
    (void)H5Tinsert(pair, real, 0, part);
    (void)H5Tinsert(pair, imaginary, gp_dtype_size(dtype) / 2, part);
    return pair;
}

hid_t gp_hdf5_type(GpDtype dtype) {
    return memory_type(dtype, false, "r", "i");
}

/* The smallest type that holds the values of a stored integer or float. */
static GpDtype real_dtype(hid_t stored) {
    size_t size = H5Tget_size(stored);
    if (H5Tget_class(stored) == H5T_FLOAT)
        return size == 2 && H5Tget_ebias(stored) == 15 ? GP_FLOAT16
               : size <= 4                             ? GP_FLOAT32
                                                       : GP_FLOAT64;
    return H5Tget_class(stored) == H5T_INTEGER && size >= 1 && size <= 8
               ? gp_dtype_find(H5Tget_sign(stored) == H5T_SGN_2 ? 'i' : 'u',
                               (size_t)1 << (size > 1 ? g_bit_storage(size - 1) : 0), false)
               : GP_NO_DTYPE;
}

static char *member_name(hid_t compound, unsigned index) {
    char *own = H5Tget_member_name(compound, index), *name = g_strdup(own ? own : "");
    (void)H5free_memory(own);
    return name;
}

/* Sets `names` to those of the real and the imaginary member, as text to free. */
static GpDtype complex_dtype(hid_t stored, char *names[2]) {
    static const char *const pairs[] = {"r i", "re im", "real imag", "real imaginary", "i q", NULL};
    for (unsigned real = 0; H5Tget_nmembers(stored) == 2 && real < 2; real++) {
        g_autofree char *first = member_name(stored, real), *second = member_name(stored, 1 - real),
                        *both = g_strconcat(first, " ", second, NULL),
                        *lower = g_ascii_strdown(both, -1);
        g_auto(GpHid) a = H5Tget_member_type(stored, 0), b = H5Tget_member_type(stored, 1);
        GpDtype part = real_dtype(a);
        if (!g_strv_contains(pairs, lower) || part == GP_NO_DTYPE || part != real_dtype(b))
            continue;
        names[0] = g_steal_pointer(&first), names[1] = g_steal_pointer(&second);
        return part == GP_INT8                                  ? GP_CINT8
               : part == GP_INT16                               ? GP_CINT16
               : gp_dtype_size(part) <= 2 || part == GP_FLOAT32 ? GP_COMPLEX64
                                                                : GP_COMPLEX128;
    }
    return GP_NO_DTYPE;
}

/* h5py stores a boolean as an enumeration, and PyTables as a bit field. Both are read as bytes. */
GpHdf5Type gp_hdf5_classify(hid_t stored) {
    H5T_class_t class = H5Tget_class(stored);
    if (H5Tget_size(stored) == 1 &&
        (class == H5T_BITFIELD || (class == H5T_ENUM && H5Tget_member_index(stored, "FALSE") >= 0)))
        return (GpHdf5Type){.dtype = GP_UINT8, .memory = H5Tcopy(stored), .is_plain = true};
    g_auto(GpHid) base = class == H5T_ENUM ? H5Tget_super(stored) : H5Tcopy(stored);
    char *names[2] = {NULL, NULL};
    GpHdf5Type type = {.dtype =
                           class == H5T_COMPOUND ? complex_dtype(base, names) : real_dtype(base),
                       .memory = H5I_INVALID_HID};
    for (int is_big = 1; type.dtype != GP_NO_DTYPE && !type.is_plain && is_big >= 0; is_big--) {
        gp_hid_clear(&type.memory);
        type.memory = memory_type(type.dtype, is_big, names[0], names[1]);
        type.is_plain = H5Tequal(type.memory, base) > 0;
        type.is_big_endian = is_big;
    }
    g_free(names[0]);
    g_free(names[1]);
    return type;
}
