/* Reads an uncompressed array from a known offset in a file, for .npy, raw, ENVI and plain TIFF. */
#pragma once

#include "formats/reader_type.h"

struct GpStored {
    size_t offset;
    size_t rows, row_bytes;
    size_t row_header; /* bytes to skip before each row */
    GpDtype dtype;
    GpByteOrder byte_order;
};

/* The array at `index`, among arrays like `first` that follow it without gaps. */
static inline GpStored gp_stored_nth(const GpStored *first, size_t index) {
    GpStored stored = *first;
    stored.offset += index * stored.rows * (stored.row_header + stored.row_bytes);
    return stored;
}

/* Reads the array into `data` in the host's byte order. A large one is read on all of the reader's
 * threads. */
bool gp_stored_read(const GpReader *reader, const GpStored *stored, void *data, GError **error);

/* Reads `count` arrays like `first` that follow each other, to places that are `stride` apart. */
bool gp_stored_read_several(const GpReader *reader, const GpStored *first, size_t count, void *data,
                            size_t stride, GError **error);

/* Reads only the rows in `range`, of an array that has `layout`. */
bool gp_stored_read_rows(const GpReader *reader, const GpStored *stored, const GpLayout *layout,
                         GpRowRange range, GError **error);

/* Whether the threads of `pool`, which may be NULL, read that many plain bytes sooner than one. */
bool gp_stored_is_worth_sharing(const GpThreadPool *pool, size_t bytes);

/* Reads exactly `bytes` at `offset`, and fails if the file ends first. */
bool gp_read_at(int fd, void *data, size_t bytes, size_t offset, GError **error);
