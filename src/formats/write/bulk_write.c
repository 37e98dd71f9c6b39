#include "formats/write/bulk_write.h"

#include "frame/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif

enum { PIECE_BYTES = 512 << 10, HUGE_PAGE_BYTES = 2 << 20, MOST_AHEAD_BYTES = 48 << 20 };
enum { MOST_THREADS = 12 };

/* The first spans take turns, and then one in so many tries the slower way again. */
enum { FIRST_TRIALS = 6, TRIAL_PERIOD = 64 };

int gp_write_all(int fd, const char *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(fd, data + done, bytes - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

typedef struct {
    char *to;
    const char *from;
    atomic_bool *has_failed;
} Copy;

/* Populating the pages reports as an error what a store would raise as SIGBUS. */
static void populate_piece(const void *args, size_t begin, size_t end, int worker) {
    const Copy *copy = args;
    if (madvise(copy->to + begin, end - begin, MADV_POPULATE_WRITE) != 0)
        *copy->has_failed = true;
}

static void copy_piece(const void *args, size_t begin, size_t end, int worker) {
    const Copy *copy = args;
    memcpy(copy->to + begin, copy->from + begin, end - begin);
}

/* The advice has each fault bring one huge page, with no reading ahead. */
static char *map_span(GpBulkWriter *writer, const GpBulkSpan *span, int fd) {
    size_t bytes = span->end - span->start;
    char *mapped = mmap(NULL, bytes, PROT_WRITE, MAP_SHARED, fd, (off_t)span->start);
    if (mapped == MAP_FAILED)
        return NULL;
    (void)madvise(mapped, bytes, MADV_HUGEPAGE);
    (void)madvise(mapped, bytes, MADV_RANDOM);
    if (!writer->pool)
        writer->pool = gp_thread_pool_new(MIN(gp_thread_count(), MOST_THREADS));
    atomic_bool has_failed = false;
    gp_thread_pool_run(writer->pool, populate_piece,
                       &(Copy){.to = mapped, .has_failed = &has_failed}, bytes, HUGE_PAGE_BYTES);
    if (has_failed)
        munmap(mapped, bytes);
    return has_failed ? NULL : mapped;
}

/* Elsewhere, reserving space is slow or turns compression off, or a mapping reports errors late. */
static bool suits_mapping(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC);
}

static bool chooses_mapping(GpBulkWriter *writer) {
    size_t turn = writer->spans++;
    bool is_quicker = writer->us_per_byte[1] < writer->us_per_byte[0];
    return turn < FIRST_TRIALS ? turn % 2 : is_quicker != (turn % TRIAL_PERIOD == 0);
}

/* One slow span moves a way's time only a little, since it may have met a stall. */
static void close_span(GpBulkWriter *writer, GpBulkSpan *span) {
    if (span->mapped)
        munmap(span->mapped, span->end - span->start);
    if (span->written > 0) {
        double taken = (double)span->taken_us / (double)span->written,
               *known = &writer->us_per_byte[span->tries_mapping];
        *known = *known > 0 ? MIN(taken, 1.1 * *known) : taken;
    }
    *span = (GpBulkSpan){0};
}

/* A file that has grown is likely to grow on, so room for more writes of this size is added. */
static void open_span(GpBulkWriter *writer, GpBulkSpan *span, int fd, size_t start, size_t bytes) {
    size_t end = start + bytes + MIN(start, MOST_AHEAD_BYTES) / bytes * bytes;
    *span = (GpBulkSpan){.start = start - start % HUGE_PAGE_BYTES,
                         .end = start >= bytes ? gp_round_up(end, HUGE_PAGE_BYTES) : end,
                         .tries_mapping = chooses_mapping(writer)};
    if (fallocate(fd, 0, (off_t)start, (off_t)(span->end - start)) == 0 && span->tries_mapping)
        span->mapped = map_span(writer, span, fd);
}

int gp_bulk_write(GpBulkWriter *writer, GpBulkSpan *span, int fd, const void *data, size_t bytes) {
    gint64 start_us = g_get_monotonic_time();
    off_t position = lseek(fd, 0, SEEK_CUR);
    if (position < 0 || (!span->data_end && !suits_mapping(fd)))
        return gp_write_all(fd, data, bytes);
    size_t start = (size_t)position;
    if (start < span->start || start + bytes > span->end) {
        close_span(writer, span);
        open_span(writer, span, fd, start, bytes);
    }
    span->data_end = start + bytes;
    int cause = 0;
    if (span->mapped) {
        Copy copy = {.to = span->mapped + start - span->start, .from = data};
        gp_thread_pool_run(writer->pool, copy_piece, &copy, bytes, PIECE_BYTES);
        cause = lseek(fd, (off_t)bytes, SEEK_CUR) < 0 ? errno : 0;
    } else {
        cause = gp_write_all(fd, data, bytes);
    }
    span->written += bytes;
    span->taken_us += g_get_monotonic_time() - start_us;
    return cause;
}

int gp_bulk_end(GpBulkWriter *writer, GpBulkSpan *span, int fd) {
    size_t data_end = span->data_end, end = span->end;
    close_span(writer, span);
    return data_end < end && ftruncate(fd, (off_t)data_end) != 0 ? errno : 0;
}

void gp_bulk_writer_clear(GpBulkWriter *writer) {
    gp_thread_pool_free(writer->pool);
    *writer = (GpBulkWriter){0};
}
