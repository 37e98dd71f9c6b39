/* Writes of several megabytes, in the quicker of two ways. Writes to one file take turns in the
 * kernel, but faults in a mapping of it do not, so several threads can copy into a mapping. Whether
 * that is quicker depends on the kernel and the file system, so both ways are timed. */
#pragma once

#include "util/thread_pool.h"

/* What a caller keeps from file to file. It starts zeroed. */
typedef struct {
    GpThreadPool *pool;
    size_t spans;
    double us_per_byte[2]; /* of plain and of mapped writes, or 0 */
} GpBulkWriter;

/* The part of a file that has been reserved for the next writes. It starts zeroed. */
typedef struct {
    size_t start, end, data_end; /* in the file; the last is 0 if there is no span */
    bool tries_mapping;
    char *mapped; /* NULL for plain writes */
    size_t written;
    gint64 taken_us;
} GpBulkSpan;

/* Writes every byte, retrying after short writes. Returns errno, or 0. */
int gp_write_all(int fd, const char *data, size_t bytes);

enum { GP_LEAST_BULK_BYTES = 4 << 20 };

/* Writes at the file's position, which must be the end of its data. Returns errno, or 0. */
int gp_bulk_write(GpBulkWriter *writer, GpBulkSpan *span, int fd, const void *data, size_t bytes);

/* Cuts the file back to its data. Call it before any other use of the file. Returns errno, or 0. */
int gp_bulk_end(GpBulkWriter *writer, GpBulkSpan *span, int fd);

void gp_bulk_writer_clear(GpBulkWriter *writer);
