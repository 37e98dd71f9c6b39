#include "formats/zarr/metadata.h"

#include "frame/tags.h"
#include "util/text.h"

#include <math.h>

enum { MOST_SHARD_PARTS = 1 << 28, LARGEST_SHUFFLED = 1 << 16 };

static const char *text_of(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

/* An extension, such as a codec, is either a name or an object with a name and a configuration. */
static const char *name_of(const json_t *extension) {
    return json_is_string(extension) ? json_string_value(extension)
                                     : text_of(extension, "name", "");
}

static const json_t *settings_of(const json_t *extension) {
    return json_object_get(extension, "configuration");
}

static bool read_sizes(const json_t *list, const char *key, int rank, size_t least, size_t *sizes,
                       GError **error) {
    bool ok = json_array_size(list) == (size_t)rank;
    for (int i = 0; ok && i < rank; i++) {
        sizes[i] = (size_t)json_integer_value(json_array_get(list, (size_t)i));
        ok = json_is_integer(json_array_get(list, (size_t)i)) && sizes[i] >= least &&
             sizes[i] <= GP_LONGEST_AXIS;
    }
    return ok || gp_fail(error, GP_ERROR_DATA,
                         "its %s is not a list of %d sizes from %zu to the limit of 2^44", key,
                         rank, least);
}

/* As NumPy writes it: <u2. */
static GpDtype parse_typestr(const char *text) {
    int64_t size = 0;
    if (!*text || !strchr("<>|", *text) || !text[1] || !gp_parse_integer(text + 2, &size))
        return GP_NO_DTYPE;
    return text[1] == 'c'
               ? gp_dtype_find('f', (size_t)size, true)
               : gp_dtype_find((char)(text[1] == 'b' ? 'u' : text[1]), (size_t)size, false);
}

/* A codec's settings keep a type as the user spelt it: <u2, u2 or uint16. */
static GpDtype parse_little_endian_type(const char *text) {
    g_autofree char *marked = g_strconcat(g_ascii_isalpha(*text) ? "<" : "", text, NULL);
    GpDtype named = gp_dtype_from_name(text);
    return named != GP_NO_DTYPE ? named : *text == '>' ? GP_NO_DTYPE : parse_typestr(marked);
}

static bool refuse_type(const json_t *type, GError **error) {
    g_autofree char *text = type ? json_dumps(type, JSON_ENCODE_ANY) : NULL;
    return gp_fail(error, GP_ERROR_DATA, "its type, %.80s, is not a number that gpipe reads",
                   text ? text : "none");
}

static uint64_t half_bits(double value) {
    int exponent = 0;
    (void)frexp(value, &exponent);
    exponent = MAX(exponent, -13);
    uint64_t bits =
        isnan(value)           ? 0x7e00
        : fabs(value) >= 65520 ? 0x7c00
        : value == 0
            ? 0
            : (uint64_t)(nearbyint(ldexp(fabs(value), 11 - exponent)) + 1024.0 * (exponent + 13));
    return bits | (signbit(value) ? 0x8000 : 0);
}

/* A number, a boolean, null, or text: a float's name, its bits in hex, or a large integer. */
static bool read_fill_part(const json_t *json, GpDtype dtype, char *fill) {
    const char *text = json_is_string(json) ? json_string_value(json) : "";
    char *end = NULL;
    double real = json_is_string(json) ? g_ascii_strtod(text, &end)
                                       : json_number_value(json) + json_is_true(json);
    uint64_t bits = 0;
    if (json_is_array(json) || json_is_object(json) || (end && (*end || end == text)))
        return false;
    if (g_str_has_prefix(text, "0x") || (*text && gp_dtype_kind(dtype) != 'f'))
        bits = g_ascii_strtoull(text, NULL, 0);
    else if (gp_dtype_kind(dtype) != 'f')
        bits = (uint64_t)(json_is_integer(json) ? json_integer_value(json)
                                                : (json_int_t)CLAMP(real, -9e18, 9e18));
    else if (dtype == GP_FLOAT16)
        bits = half_bits(real);
    else if (dtype == GP_FLOAT32)
        bits = gp_float_bits((float)real);
    else
        memcpy(&bits, &real, sizeof bits);
    memcpy(fill, &bits, gp_dtype_size(dtype));
    return true;
}

static bool read_fill(const json_t *json, GpZarrLayout *layout, GError **error) {
    GpDtype dtype = layout->chunks.base.layout.dtype, part = gp_dtype_part(dtype);
    _Alignas(double) char fill[sizeof layout->chunks.fill] = {0};
    if (!(part != dtype && json_array_size(json) == 2
              ? read_fill_part(json_array_get(json, 0), part, fill) &&
                    read_fill_part(json_array_get(json, 1), part, fill + gp_dtype_size(part))
              : read_fill_part(json, part, fill)))
        return gp_fail(error, GP_ERROR_DATA, "its fill_value is not a number of its type");
    memcpy(layout->chunks.fill, fill, sizeof fill);
    if (part == dtype && !json_is_boolean(json))
        gp_dtype_to_doubles(dtype, fill, 1, &layout->fill);
    return true;
}

/* `name` may be Zarr 3's or numcodecs'. Rounding a float's bits needs no undoing. */
static bool add_codec(GpChunks *chunks, const char *name, const json_t *settings, GError **error) {
    static const struct {
        const char *name;
        GpCodecKind kind;
    } known[] = {
        {"blosc", GP_CODEC_BLOSC},           {"crc32c", GP_CODEC_CRC32C}, {"delta", GP_CODEC_DELTA},
        {"fletcher32", GP_CODEC_FLETCHER32}, {"gzip", GP_CODEC_GZIP},     {"lz4", GP_CODEC_LZ4},
        {"shuffle", GP_CODEC_SHUFFLE},       {"zlib", GP_CODEC_ZLIB},     {"zstd", GP_CODEC_ZSTD}};
    const char *bare = name + (g_str_has_prefix(name, "numcodecs.") ? strlen("numcodecs.") : 0),
               *type = text_of(settings, "dtype", "");
    if (strcmp(bare, "bitround") == 0)
        return true;
    size_t i = 0;
    while (i < G_N_ELEMENTS(known) && strcmp(known[i].name, bare) != 0)
        i++;
    double element = gp_tags_number(settings, "elementsize", 4);
    GpDtype dtype = parse_little_endian_type(type);
    if (i == G_N_ELEMENTS(known))
        return gp_fail(error, GP_ERROR_DATA,
                       "its codec '%.60s' is unknown; save it with blosc, zstd, gzip or lz4", name);
    if (chunks->codecs.count == GP_MAX_CODECS)
        return gp_fail(error, GP_ERROR_DATA, "it has more codecs than the limit of %d",
                       GP_MAX_CODECS);
    if (!(element >= 0 && element <= LARGEST_SHUFFLED) ||
        strcmp(text_of(settings, "location", "end"), "end") != 0 ||
        (known[i].kind == GP_CODEC_DELTA &&
         (dtype == GP_NO_DTYPE || dtype == GP_FLOAT16 || gp_dtype_is_complex(dtype) ||
          parse_little_endian_type(text_of(settings, "astype", type)) != dtype)))
        return gp_fail(error, GP_ERROR_DATA, "its codec '%s' has settings that gpipe cannot undo",
                       name);
    chunks->codecs.at[chunks->codecs.count++] =
        (GpCodec){.kind = known[i].kind, .element_bytes = MAX((size_t)element, 1), .dtype = dtype};
    return true;
}

static bool read_version_2(const json_t *metadata, GpZarrLayout *layout, GError **error) {
    GpChunks *chunks = &layout->chunks;
    GpFileLayout *array = &chunks->base.layout;
    const char *type = text_of(metadata, "dtype", "");
    const json_t *filters = json_object_get(metadata, "filters"),
                 *compressor = json_object_get(metadata, "compressor");
    if ((array->dtype = parse_typestr(type)) == GP_NO_DTYPE)
        return refuse_type(json_object_get(metadata, "dtype"), error);
    chunks->is_big_endian = *type == '>';
    layout->separator = *text_of(metadata, "dimension_separator", ".");
    for (int i = 0; *text_of(metadata, "order", "C") == 'F' && i < array->rank; i++)
        chunks->order[i] = array->rank - 1 - i;
    bool ok = read_sizes(json_object_get(metadata, "chunks"), "chunks", array->rank, 1,
                         layout->file_shape, error);
    memcpy(chunks->shape, layout->file_shape, sizeof chunks->shape);
    for (size_t i = 0; ok && i <= json_array_size(filters); i++) {
        const json_t *codec =
            i < json_array_size(filters) ? json_array_get(filters, i) : compressor;
        ok = !codec || json_is_null(codec) ||
             add_codec(chunks, text_of(codec, "id", ""), codec, error);
    }
    return ok;
}

static bool transpose(GpChunks *chunks, const json_t *order, GError **error) {
    int rank = chunks->base.layout.rank, before[GP_MAX_FILE_AXES];
    size_t places[GP_MAX_FILE_AXES] = {0};
    unsigned seen = 0;
    if (json_is_string(order)) /* in early drafts: C or F */
        for (int i = 0; i < rank; i++)
            places[i] = (size_t)(*json_string_value(order) == 'F' ? rank - 1 - i : i);
    else if (!read_sizes(order, "transpose order", rank, 0, places, error))
        return false;
    memcpy(before, chunks->order, sizeof before);
    for (int i = 0; i < rank && places[i] < (size_t)rank; i++) {
        chunks->order[i] = before[places[i]];
        seen |= 1U << places[i];
    }
    return seen == (1U << rank) - 1 ||
           gp_fail(error, GP_ERROR_DATA, "its transpose order does not name each axis once");
}

static bool is_big_endian(const json_t *bytes_codec) {
    return strcmp(text_of(settings_of(bytes_codec), "endian", "little"), "big") == 0;
}

/* Its chunk_shape is in the order that any transposing before it has left. */
static bool add_shard(GpZarrLayout *layout, const json_t *settings, GError **error) {
    GpChunks *chunks = &layout->chunks;
    const json_t *index = json_object_get(settings, "index_codecs");
    size_t sizes[GP_MAX_FILE_AXES] = {0};
    if (layout->shard_levels == GP_MAX_SHARD_LEVELS)
        return gp_fail(error, GP_ERROR_DATA, "its shards are nested deeper than the limit of %d",
                       GP_MAX_SHARD_LEVELS);
    GpZarrShard *shard = &layout->shards[layout->shard_levels++];
    shard->index_is_first = strcmp(text_of(settings, "index_location", "end"), "start") == 0;
    shard->has_checksum = strcmp(name_of(json_array_get(index, 1)), "crc32c") == 0;
    shard->is_big_endian = is_big_endian(json_array_get(index, 0));
    if (strcmp(name_of(json_array_get(index, 0)), "bytes") != 0 ||
        json_array_size(index) != 1U + shard->has_checksum)
        return gp_fail(error, GP_ERROR_DATA,
                       "its shards' index has codecs other than bytes and crc32c");
    GpBox parts = {.rank = chunks->base.layout.rank};
    if (!read_sizes(json_object_get(settings, "chunk_shape"), "inner chunk_shape", parts.rank, 1,
                    sizes, error))
        return false;
    for (int i = 0; i < parts.rank; i++) {
        int axis = shard->order[i] = chunks->order[i];
        shard->shape[axis] = chunks->shape[axis];
        chunks->shape[axis] = shard->part_shape[axis] = sizes[i];
        parts.count[i] = shard->shape[axis] / sizes[i];
        if (shard->shape[axis] % sizes[i] != 0)
            return gp_fail(error, GP_ERROR_DATA, "its chunks do not divide its shards");
    }
    shard->parts = gp_box_count(&parts);
    return shard->parts <= MOST_SHARD_PARTS ||
           gp_fail(error, GP_ERROR_DATA, "its shards have more chunks than the limit of 2^28");
}

static bool read_codecs(const json_t *codecs, GpZarrLayout *layout, GError **error) {
    GpChunks *chunks = &layout->chunks;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(codecs); i++) {
        const json_t *codec = json_array_get(codecs, i), *settings = settings_of(codec);
        const char *name = name_of(codec);
        bool is_shard = strcmp(name, "sharding_indexed") == 0,
             is_transpose = strcmp(name, "transpose") == 0;
        if ((is_shard || is_transpose) &&
            (chunks->codecs.count > 0 || (is_shard && i + 1 < json_array_size(codecs))))
            return gp_fail(error, GP_ERROR_DATA,
                           "it has codecs around its %s codec that gpipe cannot undo", name);
        if (is_shard)
            ok = add_shard(layout, settings, error) &&
                 read_codecs(json_object_get(settings, "codecs"), layout, error);
        else if (is_transpose)
            ok = transpose(chunks, json_object_get(settings, "order"), error);
        else if (strcmp(name, "bytes") == 0)
            chunks->is_big_endian = is_big_endian(codec);
        else
            ok = add_codec(chunks, name, settings, error);
    }
    for (int i = 0; ok && chunks->is_big_endian && i < chunks->codecs.count; i++)
        ok =
            chunks->codecs.at[i].kind != GP_CODEC_DELTA ||
            gp_fail(error, GP_ERROR_DATA, "its delta codec is big-endian, which gpipe cannot undo");
    return ok && (json_array_size(codecs) > 0 || gp_fail(error, GP_ERROR_DATA, "it has no codecs"));
}

static bool read_version_3(const json_t *metadata, GpZarrLayout *layout, GError **error) {
    GpFileLayout *array = &layout->chunks.base.layout;
    const json_t *type = json_object_get(metadata, "data_type"),
                 *grid = json_object_get(metadata, "chunk_grid"),
                 *keys = json_object_get(metadata, "chunk_key_encoding");
    array->dtype =
        strcmp(name_of(type), "bool") == 0 ? GP_UINT8 : gp_dtype_from_name(name_of(type));
    if (array->dtype == GP_NO_DTYPE)
        return refuse_type(type, error);
    layout->keys_have_prefix = strcmp(name_of(keys), "default") == 0;
    layout->separator =
        *text_of(settings_of(keys), "separator", layout->keys_have_prefix ? "/" : ".");
    if (strcmp(name_of(grid), "regular") != 0 ||
        !(layout->keys_have_prefix || strcmp(name_of(keys), "v2") == 0) ||
        json_array_size(json_object_get(metadata, "storage_transformers")) > 0)
        return gp_fail(error, GP_ERROR_DATA,
                       "it has a chunk grid, key encoding or storage transformer that is unknown");
    if (!read_sizes(json_object_get(settings_of(grid), "chunk_shape"), "chunk_shape", array->rank,
                    1, layout->file_shape, error))
        return false;
    memcpy(layout->chunks.shape, layout->file_shape, sizeof layout->file_shape);
    return read_codecs(json_object_get(metadata, "codecs"), layout, error);
}

bool gp_zarr_read_layout(const json_t *metadata, GpZarrLayout *layout, GError **error) {
    GpFileLayout *array = &layout->chunks.base.layout;
    const json_t *shape = json_object_get(metadata, "shape");
    json_int_t version = json_integer_value(json_object_get(metadata, "zarr_format"));
    if (version != 2 && version != 3)
        return gp_fail(error, GP_ERROR_DATA, "its zarr_format is not 2 or 3");
    if (json_array_size(shape) < 1 || json_array_size(shape) > GP_MAX_FILE_AXES)
        return gp_fail(error, GP_ERROR_DATA, "it has %zu axes, and gpipe reads 1 to %d",
                       json_array_size(shape), GP_MAX_FILE_AXES);
    array->rank = (int)json_array_size(shape);
    for (int i = 0; i < array->rank; i++)
        layout->chunks.order[i] = i;
    return read_sizes(shape, "shape", array->rank, 0, array->shape, error) &&
           (version == 2 ? read_version_2 : read_version_3)(metadata, layout, error) &&
           (layout->separator == '.' || layout->separator == '/' ||
            gp_fail(error, GP_ERROR_DATA, "its chunk keys' separator is neither . nor /")) &&
           read_fill(json_object_get(metadata, "fill_value"), layout, error) &&
           gp_chunks_check(&layout->chunks, error);
}
