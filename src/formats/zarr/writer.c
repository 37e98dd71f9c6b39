/* Writes Zarr 3: a group with the frames' array and the log's group. While the folder has its name,
 * each file in it is replaced whole, and an array's metadata after its chunks. */
#include "formats/chunked/series_writer.h"
#include "formats/write/container_output.h"
#include "formats/zarr/ome.h"
#include "formats/zarr/store.h"
#include "frame/tags.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    GpSeriesWriter base;
    char *data_node, *log_node;
} ZarrWriter;

static int create_file(int folder, char *key) {
    int fd = openat(folder, key, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    for (char *slash = strchr(key, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool is_there = mkdirat(folder, key, 0777) == 0 || errno == EEXIST;
        *slash = '/';
        if (!is_there)
            return -1;
    }
    return openat(folder, key, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static bool write_file(const GpOutput *output, const char *key, GpBytes content, GError **error) {
    g_autofree char *first = g_strconcat(key, output->is_named ? ".part" : "", NULL);
    int fd = create_file(output->fd, first);
    int cause = fd < 0 ? errno : gp_write_all(fd, content.data, content.bytes);
    if (fd >= 0 && close(fd) != 0 && cause == 0)
        cause = errno;
    if (cause == 0 && output->is_named && renameat(output->fd, first, output->fd, key) != 0)
        cause = errno;
    if (cause != 0)
        (void)unlinkat(output->fd, first, 0);
    errno = cause;
    return cause == 0 || gp_fail_errno(error, "write", output->path);
}

/* Takes `metadata`. */
static bool write_metadata(const GpOutput *output, const char *node, json_t *metadata,
                           GError **error) {
    g_autofree char *key = gp_zarr_join(node, "zarr.json"),
                    *text = json_dumps(metadata, JSON_INDENT(1));
    json_decref(metadata);
    return text ? write_file(output, key, (GpBytes){text, strlen(text)}, error)
                : gp_fail(error, GP_ERROR_DATA, "%s: its metadata is not valid text", output->path);
}

static bool write_group(const GpOutput *output, const char *node, json_t *attributes,
                        GError **error) {
    return write_metadata(output, node,
                          json_pack("{si ss so}", "zarr_format", 3, "node_type", "group",
                                    "attributes", attributes ? attributes : json_object()),
                          error);
}

static GpCodecs codecs_for(GpCompression compression, size_t element_bytes) {
    GpCodecKind kind = compression == GP_DEFLATE ? GP_CODEC_GZIP
                       : compression == GP_ZSTD  ? GP_CODEC_ZSTD
                                                 : GP_CODEC_BLOSC;
    return (GpCodecs){1, {{.kind = kind, .element_bytes = element_bytes}}};
}

static json_t *describe_codec(const GpCodec *codec) {
    if (codec->kind == GP_CODEC_GZIP)
        return json_pack("{ss s{si}}", "name", "gzip", "configuration", "level", GP_DEFLATE_LEVEL);
    if (codec->kind == GP_CODEC_ZSTD)
        return json_pack("{ss s{si sb}}", "name", "zstd", "configuration", "level", GP_ZSTD_LEVEL,
                         "checksum", 1);
    return json_pack("{ss s{ss si ss si si}}", "name", "blosc", "configuration", "cname", "zstd",
                     "clevel", GP_BLOSC_LEVEL, "shuffle", "shuffle", "typesize",
                     (int)codec->element_bytes, "blocksize", 0);
}

static json_t *list_sizes(const size_t *sizes, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer((json_int_t)sizes[i]));
    return list;
}

static json_t *describe_fill(GpDtype dtype, double fill) {
    if (gp_dtype_is_complex(dtype))
        return json_pack("[ff]", 0.0, 0.0);
    if (gp_dtype_kind(dtype) != 'f')
        return json_integer((json_int_t)fill);
    return isfinite(fill) ? json_real(fill)
                          : json_string(isnan(fill) ? "NaN"
                                        : fill > 0  ? "Infinity"
                                                    : "-Infinity");
}

static void describe_frames(const ZarrWriter *self, json_t *metadata) {
    const GpSeriesWriter *writer = &self->base;
    json_t *names = json_array();
    for (int i = 0; i < writer->data.layout.rank; i++)
        json_array_append_new(names, json_string(gp_series_axis_name(writer, i, (char[2]){0})));
    g_autofree char *log = g_path_get_basename(self->log_node);
    json_object_set_new(metadata, "dimension_names", names);
    json_object_set_new(metadata, "attributes",
                        json_pack("{so sO*}", "gpipe", gp_series_record(writer, log), "columns",
                                  gp_frame_tag(&writer->first, "columns")));
}

static char *node_of(const ZarrWriter *self, const GpNewArray *array) {
    return array->name ? gp_zarr_join(self->log_node, array->name) : g_strdup(self->data_node);
}

static bool publish_array(GpSeriesWriter *writer, GpNewArray *array, GError **error) {
    const GpFileLayout *layout = &array->layout;
    json_t *codecs =
        json_pack("[{ss s{ss}}]", "name", "bytes", "configuration", "endian", "little");
    if (array->codecs.count > 0)
        json_array_append_new(codecs, describe_codec(&array->codecs.at[0]));
    json_t *metadata =
        json_pack("{si ss so ss s{ss s{so}} s{ss s{ss}} so so}", "zarr_format", 3, "node_type",
                  "array", "shape", list_sizes(layout->shape, layout->rank), "data_type",
                  gp_dtype_name(layout->dtype), "chunk_grid", "name", "regular", "configuration",
                  "chunk_shape", list_sizes(array->chunk_shape, layout->rank), "chunk_key_encoding",
                  "name", "default", "configuration", "separator", "/", "fill_value",
                  describe_fill(layout->dtype, array->name ? 0 : gp_series_fill_value(writer)),
                  "codecs", codecs);
    if (!array->name)
        describe_frames((ZarrWriter *)writer, metadata);
    g_autofree char *node = node_of((ZarrWriter *)writer, array);
    const GpOutput *output = &writer->base.output;
    return write_metadata(output, node, metadata, error);
}

static bool store_chunk(GpSeriesWriter *writer, GpNewArray *array, const GpBox *chunk,
                        GpBytes stored, GError **error) {
    g_autofree char *node = node_of((ZarrWriter *)writer, array);
    g_autoptr(GString) key = g_string_append(g_string_new(node), "/c");
    for (int axis = 0; axis < chunk->rank; axis++)
        g_string_append_printf(key, "/%zu", chunk->start[axis] / array->chunk_shape[axis]);
    return write_file(&writer->base.output, key->str, stored, error);
}

/* The groups are written with the frames' array. The one that holds it is the OME image. */
static bool create_array(GpSeriesWriter *writer, GpNewArray *array, GError **error) {
    const ZarrWriter *self = (ZarrWriter *)writer;
    const GpOutput *output = &writer->base.output;
    if (array->name)
        return true;
    g_autofree char *node = g_strdup(self->data_node), *name = g_path_get_basename(node);
    json_t *attributes =
        writer->is_ome ? json_pack("{so}", "ome", gp_ome_zarr_describe(writer, name)) : NULL;
    do {
        *(strrchr(node, '/') ? strrchr(node, '/') : node) = '\0';
        if (!write_group(output, node, g_steal_pointer(&attributes), error))
            return false;
    } while (*node);
    return write_group(output, self->log_node, NULL, error);
}

static bool write_zarr(GpWriter *writer, const GpFrame *frame, GError **error) {
    static const GpSeriesFormat format = {.is_ome = true,
                                          .codecs = codecs_for,
                                          .create = create_array,
                                          .store = store_chunk,
                                          .publish = publish_array};
    ZarrWriter *self = (ZarrWriter *)writer;
    if (!self->data_node) {
        if (!(self->data_node = gp_container_member(writer, "0", error)))
            return false;
        self->log_node = strcmp(self->data_node, "0") == 0
                             ? g_strdup("frames")
                             : g_strconcat(self->data_node, "_frames", NULL);
    }
    return gp_series_write(writer, &format, frame, error);
}

static bool publish_zarr(GpWriter *writer, bool sync, GError **error) {
    return gp_series_publish(writer, error) && gp_output_flush(&writer->output, sync, error);
}

static bool commit_zarr(GpWriter *writer, GpIfExists if_exists, bool sync, GError **error) {
    return gp_series_publish(writer, error) &&
           gp_output_commit(&writer->output, if_exists, sync, error);
}

static void close_zarr(GpWriter *writer) {
    gp_series_writer_close(writer);
    g_free(((ZarrWriter *)writer)->data_node);
    g_free(((ZarrWriter *)writer)->log_node);
}

const GpWriterType gp_zarr_writer = {.extensions = {".zarr"},
                                     .size = sizeof(ZarrWriter),
                                     .appends = true,
                                     .is_folder = true,
                                     .has_members = true,
                                     .holds = GP_HOLDS_ALL,
                                     .compressions =
                                         1U << GP_DEFLATE | 1U << GP_ZSTD | 1U << GP_BLOSC,
                                     .accepts = gp_series_accepts,
                                     .admits = gp_series_admits,
                                     .write = write_zarr,
                                     .commit = commit_zarr,
                                     .publish = publish_zarr,
                                     .close = close_zarr,
                                     .records_for = gp_frames_read_back,
                                     .count_records = gp_count_frames};
