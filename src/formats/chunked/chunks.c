#include "formats/chunked/chunks.h"

#include "formats/stored.h"
#include "util/host_memory.h"

#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#define MOST_CHUNK_BYTES ((size_t)4 << 30)
#define MOST_WINDOW_BYTES ((size_t)4 << 30)

enum { GRAIN_BYTES = 64 << 10, PIECE_BYTES = 256 << 10, LARGE_BYTES = 64 << 20 };

/* The bounds of a window that is only there to give each thread enough work. */
enum { LEAST_AHEAD_BYTES = 2 << 20, MOST_AHEAD_BYTES = 256 << 20 };

static size_t element_bytes(const GpChunks *self) {
    return gp_dtype_size(self->base.layout.dtype);
}

bool gp_chunks_check(GpChunks *self, GError **error) {
    GpBox chunk = {.rank = self->base.layout.rank};
    memcpy(chunk.count, self->shape, sizeof chunk.count);
    self->bytes = gp_box_count(&chunk) * element_bytes(self);
    if (self->bytes == 0)
        return gp_fail(error, GP_ERROR_DATA, "a size of its chunks is 0");
    return self->bytes <= MOST_CHUNK_BYTES ||
           gp_fail(error, GP_ERROR_DATA, "its chunks are larger than the limit of 4 GiB");
}

void gp_choose_chunk_shape(const GpFileLayout *array, size_t bytes, size_t *shape) {
    size_t room = bytes / gp_dtype_size(array->dtype);
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        size_t size = MAX(array->shape[axis], 1);
        shape[axis] = gp_divide_up(size, gp_divide_up(size, MAX(room, 1)));
        room /= size;
    }
}

static void clear_place(GpChunkPlace *place) {
    if (place->owns_fd)
        close(place->fd);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpChunkPlace, clear_place)

static bool locate(GpChunks *self, const GpBox *chunk, GpChunkPlace *place, GError **error) {
    return self->locate(self, chunk, place, error) &&
           (place->bytes <= gp_encoded_bound(self->bytes) ||
            gp_fail(error, GP_ERROR_DATA,
                    "it is damaged: it claims %zu bytes, and its shape takes %zu", place->bytes,
                    self->bytes));
}

static bool load(GpChunks *self, const GpBox *chunk, GpChunkPlace *place, void *to,
                 GpThreadPool *pool, GError **error) {
    if (place->fd < 0)
        return self->load(self, chunk, place, to, error);
    GpStored stored = {.offset = place->offset, .rows = 1, .row_bytes = place->bytes};
    return gp_stored_read(&(GpReader){.fd = place->fd, .pool = pool}, &stored, to, error);
}

/* The place of `part` within the decoded chunk. */
static GpStrided place_in_chunk(const GpChunks *self, const GpBox *chunk, const GpBox *part) {
    return gp_strided_part(gp_strided_dense(NULL, chunk, self->order, element_bytes(self)), chunk,
                           part);
}

/* Puts `part` of a chunk at `to`. `pool` is for the work within it, and may be NULL. */
static bool read_chunk(GpChunks *self, const GpBox *chunk, const GpBox *part, GpStrided to,
                       GpCoder *coder, GpThreadPool *pool, GError **error) {
    size_t element = element_bytes(self), bytes = self->bytes;
    g_auto(GpChunkPlace) place = {.fd = -1};
    if (!locate(self, chunk, &place, error))
        return false;
    if (place.is_absent) {
        gp_box_copy(to, (GpStrided){.data = self->fill}, part, element, pool);
        return true;
    }
    GpStrided from = place_in_chunk(self, chunk, part);
    bool is_plain = self->codecs.count == 0 && place.bytes == bytes;
    if (is_plain && place.fd >= 0) { /* only from the part's first element to its last */
        bytes = element;
        for (int axis = 0; axis < part->rank; axis++)
            bytes += (part->count[axis] - 1) * from.strides[axis];
        place.offset += from.offset, place.bytes = bytes, from.offset = 0;
    }
    bool is_direct = bytes == gp_box_count(part) * element &&
                     gp_strided_is_dense(&to, part, self->order, element);
    from.data = is_direct ? to.data + to.offset : gp_scratch_reserve(&coder->plain, bytes, error);
    char *stored =
        is_plain || !from.data ? from.data : gp_scratch_reserve(&coder->stored, place.bytes, error);
    if (!stored || !load(self, chunk, &place, stored, pool, error) ||
        !gp_codecs_decode(&self->codecs, place.skipped, coder, pool, (GpBytes){stored, place.bytes},
                          from.data, bytes, error))
        return false;
    if (self->is_big_endian)
        gp_dtype_swap_bytes(self->base.layout.dtype, from.data, bytes / element);
    if (!is_direct)
        gp_box_copy(to, from, part, element, pool);
    return true;
}

typedef struct {
    GpChunks *chunks;
    const GpBox *box;
    GpBox cells;
    GpStrided to;
    const GpCoders *coders;
    GpThreadPool *inner_pool; /* set if the chunks are taken one by one */
    atomic_bool has_failed;
    GError *failure; /* these two are set by the thread that sets `has_failed` */
    GpBox failed_chunk;
} Job;

static void read_cells(const void *args, size_t begin, size_t end, int worker) {
    Job *job = (Job *)args;
    for (size_t nth = begin; nth < end && !job->has_failed; nth++) {
        GpBox chunk = gp_box_chunk(&job->cells, job->chunks->shape, nth),
              part = gp_box_common(&chunk, job->box);
        g_autoptr(GError) problem = NULL;
        if (!read_chunk(job->chunks, &chunk, &part, gp_strided_part(job->to, job->box, &part),
                        &job->coders->at[worker], job->inner_pool, &problem) &&
            !atomic_exchange(&job->has_failed, true)) {
            job->failure = g_steal_pointer(&problem);
            job->failed_chunk = chunk;
        }
    }
}

static void name_chunk(const GpBox *chunk, GError **error) {
    g_autoptr(GString) start = g_string_new(NULL);
    for (int axis = 0; axis < chunk->rank; axis++)
        g_string_append_printf(start, "%s%zu", axis ? ", " : "", chunk->start[axis]);
    g_prefix_error(error, "the chunk at (%s): ", start->str);
}

static bool read_box(GpChunks *self, const GpBox *box, GpStrided to, const GpCoders *coders,
                     GpBox *failed_chunk, GError **error) {
    Job job = {.chunks = self,
               .box = box,
               .cells = gp_box_cells(box, self->shape),
               .to = to,
               .coders = coders};
    size_t count = gp_box_count(&job.cells);
    bool is_crowded =
        self->bytes > LARGE_BYTES && 8 * self->bytes * (size_t)coders->count > gp_host_free_bytes();
    bool is_shared = self->codecs.count == 0 && self->has_addresses
                         ? gp_stored_is_worth_sharing(coders->pool, count * self->bytes)
                         : coders->pool != NULL;
    if (is_shared && count > 1 && !is_crowded) {
        gp_thread_pool_run(coders->pool, read_cells, &job, count,
                           gp_divide_up(GRAIN_BYTES, self->bytes));
    } else {
        job.inner_pool = coders->pool;
        read_cells(&job, 0, count, 0);
    }
    if (!job.has_failed)
        return true;
    *failed_chunk = job.failed_chunk;
    g_propagate_error(error, job.failure);
    name_chunk(failed_chunk, error);
    return false;
}

static bool is_bitshuffle_lz4(const GpChunks *self) {
    return self->codecs.count == 1 && self->codecs.at[0].kind == GP_CODEC_BITSHUFFLE_LZ4;
}

typedef struct {
    const GpChunkPlace *place;
    char *data;
    GpBlockSizes sizes;
    atomic_size_t scanned;
    atomic_bool has_failed;
} ScanningRead;

/* The pool hands out pieces in order, so the one that this waits for is being read. */
static void read_and_scan(const void *args, size_t begin, size_t end, int worker) {
    ScanningRead *job = (ScanningRead *)args;
    if (!gp_read_at(job->place->fd, job->data + begin, end - begin, job->place->offset + begin,
                    NULL))
        job->has_failed = true;
    for (int tries = 0; job->scanned != begin; tries++)
        if (tries > 100000)
            sched_yield();
    if (!job->has_failed)
        gp_block_sizes_scan(&job->sizes, job->data, end);
    job->scanned = end;
}

/* Each chunk must lie in the destination without gaps, right after the one before. */
static bool pack_chunk(GpChunks *self, const GpBox *chunk, const GpBox *box,
                       const GpDestination *destination) {
    size_t element = element_bytes(self);
    GpBox whole = gp_box_whole(&self->base.layout), part = gp_box_common(chunk, &whole);
    if (!gp_box_contains(box, &part))
        return false;
    GpStrided from = place_in_chunk(self, chunk, &part),
              to = gp_strided_part(destination->to, box, &part);
    g_auto(GpChunkPlace) place = {.fd = -1};
    if (to.offset != destination->packer->covered ||
        !gp_strided_is_dense(&from, &part, NULL, element) ||
        !gp_strided_is_dense(&to, &part, NULL, element) || !locate(self, chunk, &place, NULL) ||
        place.is_absent || place.skipped)
        return false;
    GpThreadPool *pool = destination->coders->pool;
    ScanningRead job = {&place, .data = gp_packer_reserve(destination->packer, place.bytes)};
    if (job.data && pool && place.fd >= 0)
        gp_thread_pool_run(pool, read_and_scan, &job, place.bytes, PIECE_BYTES);
    else if (!job.data || !load(self, chunk, &place, job.data, pool, NULL))
        return false;
    g_auto(GpBlockSizes) found = job.sizes;
    GpBlockStream stream = {.data = job.data,
                            .bytes = place.bytes,
                            .element_bytes = self->codecs.at[0].element_bytes,
                            .sizes = found.sizes};
    return !job.has_failed && !place.skipped &&
           gp_packer_add(destination->packer, stream, self->bytes, gp_box_count(&part) * element);
}

static bool pack(GpChunks *self, const GpBox *box, const GpDestination *destination) {
    GpBox cells = gp_box_cells(box, self->shape);
    bool ok = is_bitshuffle_lz4(self) && !self->is_big_endian;
    for (size_t nth = 0, count = gp_box_count(&cells); ok && nth < count; nth++) {
        GpBox chunk = gp_box_chunk(&cells, self->shape, nth);
        ok = pack_chunk(self, &chunk, box, destination);
    }
    return ok;
}

/* If the box is one of a row of frames, the axis along which they follow each other; or -1. */
static int find_frame_axis(const GpChunks *self, const GpBox *box) {
    int axis = box->rank - 1;
    while (axis >= 0 && box->count[axis] == self->base.layout.shape[axis])
        axis--;
    return axis >= 0 && box->count[axis] == 1 ? axis : -1;
}

/* Adds later frames, until each thread has a chunk and the work is worth waking them for. */
static void read_ahead(const GpChunks *self, int axis, size_t threads, GpBox *window) {
    GpBox cells = gp_box_cells(window, self->shape);
    size_t count = gp_box_count(&cells), bytes = MIN(count, MOST_AHEAD_BYTES) * self->bytes;
    if (threads == 1 || self->codecs.count == 0 ||
        (is_bitshuffle_lz4(self) && self->bytes >= LEAST_AHEAD_BYTES / 2))
        return;
    size_t steps = MAX(gp_divide_up(threads, count), LEAST_AHEAD_BYTES / bytes);
    steps = MIN(steps, MAX(MOST_AHEAD_BYTES / bytes, 1));
    window->count[axis] = MIN(window->count[axis] + (steps - 1) * self->shape[axis],
                              self->base.layout.shape[axis] - window->start[axis]);
}

static GpBox choose_window(const GpChunks *self, const GpBox *box, size_t threads) {
    size_t element = element_bytes(self);
    GpBox cells = gp_box_cells(box, self->shape), first = gp_box_chunk(&cells, self->shape, 0),
          part = gp_box_common(&first, box), window = *box;
    GpStrided from = place_in_chunk(self, &first, &part);
    if (self->codecs.count == 0 && self->has_addresses &&
        gp_strided_is_dense(&from, &part, self->order, element))
        return window;
    for (int axis = 0; axis < box->rank; axis++)
        window.count[axis] = MIN((cells.start[axis] + cells.count[axis]) * self->shape[axis],
                                 self->base.layout.shape[axis]) -
                             box->start[axis];
    if (find_frame_axis(self, box) >= 0)
        read_ahead(self, find_frame_axis(self, box), threads, &window);
    if (gp_box_count(&window) * element <= MAX(LARGE_BYTES, self->held.bytes))
        return window;
    size_t most = MIN(MOST_WINDOW_BYTES, (gp_host_free_bytes() + self->held.bytes) / 4) / element;
    for (int axis = 0; axis < box->rank && gp_box_count(&window) > most; axis++)
        window.count[axis] =
            MAX(most / gp_divide_up(gp_box_count(&window), window.count[axis]), box->count[axis]);
    return window;
}

static GpStrided place_of_window(const GpChunks *self) {
    return gp_strided_dense(self->held.data, &self->window, NULL, element_bytes(self));
}

/* Returns whether there is now a window, which may have failed. */
static bool move_window(GpChunks *self, const GpBox *box, const GpCoders *coders) {
    GpBox window = choose_window(self, box, (size_t)coders->count);
    size_t count = gp_box_count(&window);
    g_clear_error(&self->failure);
    self->window.rank = 0;
    if (count == gp_box_count(box) ||
        !gp_scratch_reserve(&self->held, count * element_bytes(self), NULL))
        return false;
    self->window = window;
    read_box(self, &window, place_of_window(self), coders, &self->failed_chunk, &self->failure);
    return true;
}

/* Within a window that has failed, each box is read alone, so that a damaged chunk costs only those
 * that need it. */
bool gp_chunks_read(GpDataset *dataset, const GpBox *box, const GpDestination *destination,
                    GError **error) {
    GpChunks *self = (GpChunks *)dataset;
    if (destination->packer)
        return pack(self, box, destination);
    if (!destination->to.data || gp_box_count(box) == 0)
        return true;
    bool is_in_window =
        gp_box_contains(&self->window, box) || move_window(self, box, destination->coders);
    if (is_in_window && !self->failure) {
        gp_box_copy(destination->to, gp_strided_part(place_of_window(self), &self->window, box),
                    box, element_bytes(self), destination->coders->pool);
        return true;
    }
    GpBox failed = gp_box_common(box, &self->failed_chunk);
    if (!is_in_window || gp_box_count(&failed) == 0 || self->failure->code == GP_ERROR_MEMORY)
        return read_box(self, box, destination->to, destination->coders, &failed, error);
    g_propagate_error(error, g_error_copy(self->failure));
    return false;
}

void gp_chunks_rest(GpDataset *dataset) {
    GpChunks *self = (GpChunks *)dataset;
    gp_scratch_clear(&self->held);
    g_clear_error(&self->failure);
    self->window.rank = 0;
}
