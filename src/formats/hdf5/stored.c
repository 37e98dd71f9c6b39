/* Chunks are fetched as they are stored, and decoded outside the library's lock. Where gpipe lacks
 * a filter or the type needs converting, the library reads each chunk instead. A dataset without
 * chunks is read as if it had some. */
#include "formats/hdf5/stored.h"

#include "formats/chunked/chunks.h"
#include "util/stamp.h"

enum { PIECE_BYTES = 512 << 10, MOST_FILTER_VALUES = 32 };

/* Finding a chunk's address costs a walk through the whole index, in HDF5 1.10. That pays only if
 * chunks are few and large, since several threads can then read at once. */
enum { MOST_ADDRESSED_CHUNKS = 4096, LEAST_ADDRESSED_BYTES = 256 << 10 };

typedef enum { BY_LIBRARY, CONTIGUOUS, BY_POSITION, BY_ADDRESS } Way;

typedef struct {
    GpChunks chunks;
    hid_t dataset, memory_type;
    Way way;
    size_t offset; /* of contiguous values */
    int fd;        /* the library's */
    bool grows;    /* the file is being written */
    GpStamp stamp;
    GpChunkPlace *places; /* BY_ADDRESS: those found so far, for each chunk in C order */
} Stored;

static void position_of(const GpBox *box, hsize_t *start) {
    for (int axis = 0; axis < box->rank; axis++)
        start[axis] = box->start[axis];
}

static size_t number_of(const GpChunks *chunks, const GpBox *chunk) {
    size_t number = 0;
    for (int axis = 0; axis < chunk->rank; axis++)
        number = number * gp_divide_up(chunks->base.layout.shape[axis], chunks->shape[axis]) +
                 chunk->start[axis] / chunks->shape[axis];
    return number;
}

/* The library cannot tell a chunk that was never written from a damaged index, until it reads it.
 */
static bool locate(GpChunks *chunks, const GpBox *chunk, GpChunkPlace *place, GError **error) {
    const Stored *self = (Stored *)chunks;
    hsize_t start[GP_MAX_FILE_AXES], bytes = 0, listed = 0;
    haddr_t address = HADDR_UNDEF;
    position_of(chunk, start);
    *place = (GpChunkPlace){.fd = -1, .bytes = chunks->bytes, .skipped = UINT_MAX};
    if (self->way == CONTIGUOUS) {
        GpBox whole = gp_box_whole(&chunks->base.layout);
        GpStrided all =
            gp_strided_dense(NULL, &whole, NULL, gp_dtype_size(chunks->base.layout.dtype));
        place->fd = self->fd;
        place->offset = self->offset + gp_strided_part(all, &whole, chunk).offset;
    }
    if (self->way < BY_POSITION)
        return true;
    GpChunkPlace *known = self->way == BY_ADDRESS ? &self->places[number_of(chunks, chunk)] : NULL;
    if (known && known->bytes > 0) {
        *place = *known;
        return true;
    }
    gp_hdf5_enter();
    if (H5Dget_chunk_storage_size(self->dataset, start, &bytes) < 0 || bytes == 0)
        return true;
    unsigned skipped = 0;
    *place = (GpChunkPlace){.fd = -1, .bytes = bytes};
    if (known &&
        H5Dget_chunk_info_by_coord(self->dataset, start, &skipped, &address, &listed) >= 0 &&
        address != HADDR_UNDEF && listed == bytes)
        *known = *place =
            (GpChunkPlace){.fd = self->fd, .offset = address, .bytes = bytes, .skipped = skipped};
    return true;
}

static bool read_by_library(const Stored *self, const GpBox *chunk, void *to, GError **error) {
    GpBox whole = gp_box_whole(&self->chunks.base.layout), part = gp_box_common(chunk, &whole);
    hsize_t start[GP_MAX_FILE_AXES], origin[GP_MAX_FILE_AXES] = {0}, count[GP_MAX_FILE_AXES],
                                     shape[GP_MAX_FILE_AXES];
    for (int axis = 0; axis < chunk->rank; axis++)
        start[axis] = part.start[axis], count[axis] = part.count[axis],
        shape[axis] = chunk->count[axis];
    memset(to, 0, self->chunks.bytes); /* a dataset may say that it is never filled */
    g_auto(GpHid) stored = H5Dget_space(self->dataset),
                  memory = H5Screate_simple(chunk->rank, shape, NULL);
    return (H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
            H5Sselect_hyperslab(memory, H5S_SELECT_SET, origin, NULL, count, NULL) >= 0 &&
            H5Dread(self->dataset, self->memory_type, memory, stored, H5P_DEFAULT, to) >= 0) ||
           gp_hdf5_fail(error, "read it");
}

static bool load(GpChunks *chunks, const GpBox *chunk, GpChunkPlace *place, void *to,
                 GError **error) {
    const Stored *self = (Stored *)chunks;
    hsize_t start[GP_MAX_FILE_AXES];
    position_of(chunk, start);
    gp_hdf5_enter();
    if (place->skipped == UINT_MAX)
        return read_by_library(self, chunk, to, error);
#if H5_VERSION_GE(2, 0, 0)
    size_t bytes = place->bytes;
    bool ok = H5Dread_chunk2(self->dataset, H5P_DEFAULT, start, &place->skipped, to, &bytes) >= 0 &&
              bytes == place->bytes;
#else
    bool ok = H5Dread_chunk(self->dataset, H5P_DEFAULT, start, &place->skipped, to) >= 0;
#endif
    return ok || gp_hdf5_fail(error, "read it");
}

static bool read_box(GpDataset *dataset, const GpBox *box, const GpDestination *destination,
                     GError **error) {
    Stored *self = (Stored *)dataset;
    bool is_in_window = gp_box_contains(&self->chunks.window, box),
         ok = gp_chunks_read(dataset, box, destination, error);
    GpStamp now;
    if (self->grows || (ok && is_in_window) || !(destination->to.data || destination->packer) ||
        (gp_stamp_read_fd(self->fd, &now) && gp_stamp_equal(now, self->stamp)))
        return ok;
    gp_chunks_rest(dataset);
    if (error)
        g_clear_error(error);
    return gp_fail(error, GP_ERROR_IO, "the file changed while it was being read");
}

static void free_stored(GpDataset *dataset) {
    Stored *self = (Stored *)dataset;
    gp_hdf5_enter();
    gp_chunks_rest(dataset);
    gp_hid_clear(&self->memory_type);
    gp_hid_clear(&self->dataset);
    g_free(self->places);
    g_free(self);
}

/* Sets `has_all` to whether gpipe has a codec for each filter. It fails if nobody has. */
static bool read_filters(hid_t creation, GpCodecs *codecs, bool *has_all, GError **error) {
    *has_all = true;
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        unsigned values[MOST_FILTER_VALUES], flags = 0;
        size_t count = G_N_ELEMENTS(values);
        char name[64] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(creation, (unsigned)i, &flags, &count, values, sizeof name, name, NULL);
        if (gp_hdf5_add_codec(codecs, filter, values, MIN(count, G_N_ELEMENTS(values))))
            continue;
        *has_all = false;
        g_autofree char *readable = g_utf8_make_valid(name, -1);
        if (H5Zfilter_avail(filter) <= 0)
            return gp_fail(error, GP_ERROR_DATA,
                           "its filter %d (%s) is unknown; save it with gzip, zstd, blosc, LZ4 or "
                           "bitshuffle, or put the filter's plugin in HDF5_PLUGIN_PATH",
                           filter, *readable ? readable : "no name");
    }
    return true;
}

/* The library would read what is missing of a short raw file as zeros. */
static bool check_raw_files(const GpHdf5Access *access, const Stored *self, hid_t creation,
                            GError **error) {
    GpBox whole = gp_box_whole(&self->chunks.base.layout);
    g_auto(GpHid) type = H5Dget_type(self->dataset);
    size_t left = gp_box_count(&whole) * H5Tget_size(type);
    for (int i = 0; left > 0 && i < H5Pget_external_count(creation); i++) {
        char name[PATH_MAX] = "";
        off_t offset = 0;
        hsize_t bytes = 0;
        GpStamp stamp;
        if (H5Pget_external(creation, (unsigned)i, sizeof name - 1, name, &offset, &bytes) < 0)
            return gp_hdf5_fail(error, "list its raw files");
        g_autofree char *path = gp_hdf5_find_file(access, self->dataset, name, error);
        if (!path)
            return false;
        bytes = MIN(bytes, left), left -= bytes;
        if (!gp_stamp_read(path, &stamp) || stamp.bytes < offset ||
            (size_t)(stamp.bytes - offset) < bytes)
            return gp_fail(error, GP_ERROR_DATA, "its data file %s is truncated", path);
    }
    return true;
}

/* HDF5 1.10 gives wrong addresses after a user block, or where a later axis is the one that grows.
 */
static bool has_cheap_addresses(const Stored *self, hid_t file) {
    const GpChunks *chunks = &self->chunks;
    GpBox whole = gp_box_whole(&chunks->base.layout), cells = gp_box_cells(&whole, chunks->shape);
    g_auto(GpHid) creation = H5Fget_create_plist(file), space = H5Dget_space(self->dataset);
    hsize_t user_block = 1, most[H5S_MAX_RANK] = {0};
    bool has = H5Pget_userblock(creation, &user_block) >= 0 && user_block == 0 &&
               H5Sget_simple_extent_dims(space, NULL, most) > 0;
    for (int axis = 1; axis < whole.rank; axis++)
        has &= most[axis] == whole.count[axis];
    return has && chunks->bytes >= LEAST_ADDRESSED_BYTES &&
           gp_box_count(&cells) <= MOST_ADDRESSED_CHUNKS;
}

static bool choose_way(const GpHdf5Access *access, Stored *self, hid_t file, hid_t creation,
                       bool is_plain, GError **error) {
    GpChunks *chunks = &self->chunks;
    const GpFileLayout *layout = &chunks->base.layout;
    if (H5Pget_layout(creation) != H5D_CHUNKED) {
        GpBox whole = gp_box_whole(layout);
        haddr_t offset = H5Dget_offset(self->dataset);
        gp_choose_chunk_shape(layout, PIECE_BYTES, chunks->shape);
        self->offset = offset;
        self->way = is_plain && offset < INT64_MAX && H5Pget_external_count(creation) == 0 &&
                            H5Dget_storage_size(self->dataset) ==
                                gp_box_count(&whole) * gp_dtype_size(layout->dtype)
                        ? CONTIGUOUS
                        : BY_LIBRARY;
        return gp_chunks_check(chunks, error) && check_raw_files(access, self, creation, error);
    }
    hsize_t shape[H5S_MAX_RANK];
    unsigned options = 0;
    bool has_codecs = false;
    if (H5Pget_chunk(creation, H5S_MAX_RANK, shape) != layout->rank)
        return gp_fail(error, GP_ERROR_DATA, "its chunks have another number of axes than it has");
    for (int axis = 0; axis < layout->rank; axis++)
        chunks->shape[axis] = shape[axis];
    if (!gp_chunks_check(chunks, error) ||
        !read_filters(creation, &chunks->codecs, &has_codecs, error))
        return false;
    if (is_plain && has_codecs && H5Pget_chunk_opts(creation, &options) >= 0 && options == 0)
        self->way = has_cheap_addresses(self, file) ? BY_ADDRESS : BY_POSITION;
    else
        chunks->codecs.count = 0;
    return true;
}

GpDataset *gp_hdf5_open_stored(const GpHdf5Access *access, hid_t dataset, hid_t creation,
                               GError **error) {
    g_auto(GpHid) file = H5Iget_file_id(dataset), stored_type = H5Dget_type(dataset);
    GpHdf5Type type = gp_hdf5_classify(stored_type);
    Stored *self = g_new(Stored, 1);
    *self = (Stored){.chunks = {{.read = read_box, .rest = gp_chunks_rest, .free = free_stored},
                                .is_big_endian = type.is_big_endian,
                                .locate = locate,
                                .load = load},
                     .dataset = H5Iinc_ref(dataset) > 0 ? dataset : H5I_INVALID_HID,
                     .memory_type = type.memory};
    g_autoptr(GpDataset) result = &self->chunks.base;
    for (int axis = 0; axis < GP_MAX_FILE_AXES; axis++)
        self->chunks.order[axis] = axis;
    unsigned intent = 0;
    void *fd = NULL;
    if (H5Fget_intent(file, &intent) < 0 || H5Fget_vfd_handle(file, H5P_DEFAULT, &fd) < 0) {
        gp_hdf5_set_error(error, "find its file");
        return NULL;
    }
    self->fd = *(int *)fd;
    self->grows = intent & H5F_ACC_SWMR_READ;
    gp_stamp_read_fd(self->fd, &self->stamp);
    if (!gp_hdf5_layout(dataset, &result->layout, error) ||
        !choose_way(access, self, file, creation, type.is_plain, error))
        return NULL;
    self->places = self->way == BY_ADDRESS ? g_new0(GpChunkPlace, MOST_ADDRESSED_CHUNKS) : NULL;
    self->chunks.has_addresses = self->way == CONTIGUOUS || self->way == BY_ADDRESS;
    return g_steal_pointer(&result);
}
