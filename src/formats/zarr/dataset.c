#include "formats/zarr/dataset.h"

#include "formats/chunked/checksums.h"
#include "formats/stored.h"
#include "formats/zarr/metadata.h"
#include "util/stamp.h"

#include <stdatomic.h>
#include <unistd.h>

enum { ENTRY_BYTES = 16, CHECKSUM_BYTES = 4, REMEMBERED_INDICES = 4096 };

typedef struct {
    GpZarrLayout layout;
    const GpZarrStore *store;
    char *node;
    char *metadata_path; /* by way of the store's path, where a replacement would show */
    uint64_t folder_id;
    /* Digests of the shards whose index has passed its checksum, so that it is read only once. */
    _Atomic uint64_t *verified;
} Array;

static char *key_of(const Array *self, const GpBox *chunk) {
    const GpZarrLayout *layout = &self->layout;
    GString *key = g_string_new(self->node);
    g_string_append(key, *self->node ? "/" : "");
    g_string_append(key, layout->keys_have_prefix ? "c" : "");
    for (int axis = 0; axis < chunk->rank; axis++) {
        if (axis > 0 || layout->keys_have_prefix)
            g_string_append_c(key, layout->separator);
        g_string_append_printf(key, "%zu", chunk->start[axis] / layout->file_shape[axis]);
    }
    return g_string_free(key, FALSE);
}

static bool verify_index(Array *self, int fd, size_t offset, size_t bytes, GError **error) {
    GpStamp stamp;
    gp_stamp_read_fd(fd, &stamp);
    uint64_t digest = gp_digest_number(
        gp_digest_number(gp_digest_number(stamp.file, (uint64_t)stamp.status_ns), offset),
        (uint64_t)stamp.bytes);
    _Atomic uint64_t *known = &self->verified[digest % REMEMBERED_INDICES];
    if (*known == digest)
        return true;
    char piece[16 << 10];
    uint32_t crc = 0, stated = 0;
    for (size_t at = 0; at < bytes; at += sizeof piece) {
        if (!gp_read_at(fd, piece, MIN(sizeof piece, bytes - at), offset + at, error))
            return false;
        crc = gp_crc32c(crc, piece, MIN(sizeof piece, bytes - at));
    }
    if (!gp_read_at(fd, &stated, sizeof stated, offset + bytes, error))
        return false;
    if (crc != stated)
        return gp_fail(error, GP_ERROR_DATA, "its shard is damaged: the index's checksum is wrong");
    *known = digest;
    return true;
}

/* Narrows `place` from a shard to the part of it that has the chunk. */
static bool enter_shard(Array *self, const GpZarrShard *shard, const GpBox *chunk,
                        GpChunkPlace *place, GError **error) {
    size_t entries_bytes = shard->parts * ENTRY_BYTES, nth = 0,
           index_bytes = entries_bytes + (shard->has_checksum ? CHECKSUM_BYTES : 0);
    if (place->bytes < index_bytes)
        return gp_fail(error, GP_ERROR_DATA, "its shard is truncated");
    for (int i = 0; i < chunk->rank; i++) {
        int axis = shard->order[i];
        nth = nth * (shard->shape[axis] / shard->part_shape[axis]) +
              chunk->start[axis] % shard->shape[axis] / shard->part_shape[axis];
    }
    size_t index = place->offset + (shard->index_is_first ? 0 : place->bytes - index_bytes);
    uint64_t entry[2];
    if ((shard->has_checksum && !verify_index(self, place->fd, index, entries_bytes, error)) ||
        !gp_read_at(place->fd, entry, sizeof entry, index + nth * ENTRY_BYTES, error))
        return false;
    if (shard->is_big_endian)
        gp_dtype_swap_bytes(GP_UINT64, entry, 2);
    place->is_absent = entry[0] == UINT64_MAX && entry[1] == UINT64_MAX;
    if (!place->is_absent && (entry[0] > place->bytes || entry[1] > place->bytes - entry[0]))
        return gp_fail(error, GP_ERROR_DATA, "its shard is damaged: the index points outside it");
    place->offset += place->is_absent ? 0 : entry[0];
    place->bytes = place->is_absent ? 0 : entry[1];
    return true;
}

static bool locate(GpChunks *chunks, const GpBox *chunk, GpChunkPlace *place, GError **error) {
    Array *self = (Array *)chunks;
    g_autofree char *key = key_of(self, chunk);
    bool ok = gp_zarr_open_file(self->store, key, &place->fd, &place->bytes, error);
    place->owns_fd = place->fd >= 0;
    place->is_absent = place->fd < 0;
    for (int i = 0; ok && !place->is_absent && i < self->layout.shard_levels; i++)
        ok = enter_shard(self, &self->layout.shards[i], chunk, place, error);
    return ok;
}

/* It is 0 once the array's metadata is gone. */
static uint64_t identify_folder(const Array *self) {
    g_autofree char *folder = g_path_get_dirname(self->metadata_path);
    return access(self->metadata_path, F_OK) == 0 ? gp_file_identity(folder) + 1 : 0;
}

/* The chunks of an array that is being deleted would pass for ones that were never written. */
static bool read_box(GpDataset *dataset, const GpBox *box, const GpDestination *destination,
                     GError **error) {
    Array *self = (Array *)dataset;
    if (!self->verified && self->layout.shard_levels > 0)
        self->verified = g_malloc0_n(REMEMBERED_INDICES, sizeof *self->verified);
    GpBox window = self->layout.chunks.window;
    if (!gp_chunks_read(dataset, box, destination, error))
        return false;
    if (!destination->to.data || gp_box_contains(&window, box) ||
        identify_folder(self) == self->folder_id)
        return true;
    gp_chunks_rest(dataset);
    return gp_fail(error, GP_ERROR_IO, "the array changed while it was being read");
}

static void rest(GpDataset *dataset) {
    Array *self = (Array *)dataset;
    gp_chunks_rest(dataset);
    g_free((void *)self->verified);
    self->verified = NULL;
}

static void free_array(GpDataset *dataset) {
    Array *self = (Array *)dataset;
    rest(dataset);
    g_free(self->node);
    g_free(self->metadata_path);
    g_free(self);
}

GpDataset *gp_zarr_open_array(const GpZarrStore *store, const char *node, const json_t *metadata,
                              double *fill, GError **error) {
    Array *self = g_new0(Array, 1);
    GpChunks *chunks = &self->layout.chunks;
    bool is_old = json_integer_value(json_object_get(metadata, "zarr_format")) == 2;
    *chunks = (GpChunks){{.read = read_box, .rest = rest, .free = free_array},
                         .has_addresses = true,
                         .locate = locate};
    g_autoptr(GpDataset) dataset = &chunks->base;
    self->store = store;
    self->node = g_strdup(node);
    self->metadata_path =
        g_build_filename(store->path, node, is_old ? ".zarray" : "zarr.json", NULL);
    self->folder_id = identify_folder(self);
    if (!gp_zarr_read_layout(metadata, &self->layout, error))
        return NULL;
    if (fill)
        *fill = self->layout.fill;
    return g_steal_pointer(&dataset);
}
