/* Writes the parts of a strip as one frame. If the format cannot append rows, the parts are spooled
 * to a nameless file beside the result, and written at the end. */
#pragma once

#include "formats/write/writer_type.h"

/* The state of one such frame. It starts zeroed. */
typedef struct {
    GpFrame whole; /* the parts so far, without data; of rank 0 before the first */
    GpOutput spool;
    GArray *part_rows; /* size_t: the rows of each part in the spool */
} GpJoined;

/* Adds the rows of `part`, which must match earlier parts in all but their number. */
bool gp_joined_add(GpJoined *joined, GpWriter *writer, const GpFrame *part, GError **error);

/* Passes any spooled parts to `writer`. Call it after the last part. */
bool gp_joined_finish(GpJoined *joined, GpWriter *writer, GError **error);

void gp_joined_clear(GpJoined *joined);
