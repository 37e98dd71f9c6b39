/* What the metadata of a Zarr 2 or 3 array says about reading it. */
#pragma once

#include "formats/chunked/chunks.h"
#include "frame/frame.h"

/* A shard holds smaller parts, with an index of their offsets and sizes. Those may be shards again.
 */
typedef struct {
    size_t shape[GP_MAX_FILE_AXES], part_shape[GP_MAX_FILE_AXES];
    int order[GP_MAX_FILE_AXES]; /* of the axes in the index */
    size_t parts;
    bool index_is_first, has_checksum, is_big_endian;
} GpZarrShard;

enum { GP_MAX_SHARD_LEVELS = 4 };

typedef struct {
    GpChunks chunks;                     /* without its callbacks */
    size_t file_shape[GP_MAX_FILE_AXES]; /* of the chunk or shard that a file holds */
    bool keys_have_prefix;               /* c/0/1, as against 0.1 */
    char separator;
    GpZarrShard shards[GP_MAX_SHARD_LEVELS];
    int shard_levels;
    double fill; /* for a real type */
} GpZarrLayout;

/* Fills in the zeroed `layout`. */
bool gp_zarr_read_layout(const json_t *metadata, GpZarrLayout *layout, GError **error);
