#include "formats/stored.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

enum { PIECE_BYTES = 256 << 10, ENDED_EARLY = -1 };

/* Returns 0, an errno or ENDED_EARLY. */
static int read_all(int fd, char *data, size_t bytes, size_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(fd, data + done, bytes - done, (off_t)(offset + done));
        if (got == 0)
            return ENDED_EARLY;
        if (got < 0 && errno != EINTR)
            return errno;
        done += (size_t)MAX(got, 0);
    }
    return 0;
}

static bool check_status(int status, GError **error) {
    if (status == ENDED_EARLY)
        return gp_fail(error, GP_ERROR_DATA, "the file is truncated: it ends inside its data");
    return status == 0 || gp_fail(error, GP_ERROR_IO, "cannot read: %s", g_strerror(status));
}

bool gp_read_at(int fd, void *data, size_t bytes, size_t offset, GError **error) {
    return check_status(read_all(fd, data, bytes, offset), error);
}

typedef struct {
    int fd;
    const GpStored *first;
    char *data;
    size_t stride;
    atomic_int *status;
} Job;

/* Reads the bytes [begin, end) of one array. Returns as read_all does. */
static int read_part(int fd, const GpStored *stored, char *data, size_t begin, size_t end) {
    for (size_t at = begin; at < end;) {
        size_t row = at / stored->row_bytes;
        size_t stop = stored->row_header ? MIN(end, (row + 1) * stored->row_bytes) : end;
        int status = read_all(fd, data + at, stop - at,
                              stored->offset + (row + 1) * stored->row_header + at);
        if (status != 0)
            return status;
        at = stop;
    }
    if (stored->byte_order == GP_BIG_ENDIAN)
        gp_dtype_swap_bytes(stored->dtype, data + begin,
                            (end - begin) / gp_dtype_size(stored->dtype));
    return 0;
}

/* The bytes count through all the arrays. */
static void read_bytes(const void *args, size_t begin, size_t end, int worker) {
    const Job *job = args;
    size_t bytes = job->first->rows * job->first->row_bytes;
    for (size_t i = begin / bytes; i * bytes < end; i++) {
        GpStored stored = gp_stored_nth(job->first, i);
        int status = read_part(job->fd, &stored, job->data + i * job->stride,
                               MAX(begin, i * bytes) - i * bytes, MIN(end - i * bytes, bytes));
        if (status != 0)
            atomic_store(job->status, status);
    }
}

/* With two processors, the other is busy with the frame before, and waking it costs more than its
 * share of a few megabytes saves. */
bool gp_stored_is_worth_sharing(const GpThreadPool *pool, size_t bytes) {
    return pool && (gp_thread_pool_workers(pool) > 2 || bytes > 4 << 20);
}

bool gp_stored_read_several(const GpReader *reader, const GpStored *first, size_t count, void *data,
                            size_t stride, GError **error) {
    GpStored joined = *first;
    if (stride == first->rows * first->row_bytes)
        joined.rows *= count, count = 1;
    atomic_int status = 0;
    Job job = {reader->fd, &joined, data, stride, &status};
    size_t bytes = count * joined.rows * joined.row_bytes;
    if (gp_stored_is_worth_sharing(reader->pool, bytes))
        gp_thread_pool_run(reader->pool, read_bytes, &job, bytes, PIECE_BYTES);
    else if (bytes > 0)
        read_bytes(&job, 0, bytes, 0);
    return check_status(atomic_load(&status), error);
}

bool gp_stored_read(const GpReader *reader, const GpStored *stored, void *data, GError **error) {
    return gp_stored_read_several(reader, stored, 1, data, 0, error);
}

/* A frame without a y axis counts as one row of a strip, even if the file stores it in several
 * rows. */
bool gp_stored_read_rows(const GpReader *reader, const GpStored *stored, const GpLayout *layout,
                         GpRowRange range, GError **error) {
    if (gp_layout_find(layout, 'y') < 0)
        return gp_stored_read(reader, stored, range.to, error);
    GpRowView view = gp_row_view(layout);
    GpStored part = *stored;
    part.rows = range.count;
    part.row_bytes = view.row_bytes;
    for (size_t plane = 0; plane < view.planes; plane++) {
        part.offset = stored->offset +
                      (plane * view.rows + range.first) * (view.row_bytes + stored->row_header);
        if (!gp_stored_read(reader, &part, range.to + plane * range.room * view.row_bytes, error))
            return false;
    }
    return true;
}
