/* An array in an HDF5 file or a Zarr folder, of which any box can be read. */
#pragma once

#include "formats/chunked/box.h"
#include "formats/chunked/codecs.h"
#include "kernels/lz4_blocks.h"

/* Where a box is read to. With a `packer`, compressed chunks go to that as they are, and reading
 * fails if they cannot. With neither that nor `to.data`, a read only checks that the files which it
 * would need are there. */
typedef struct {
    GpStrided to;
    GpPacker *packer;
    const GpCoders *coders;
} GpDestination;

typedef struct GpDataset GpDataset;

/* The first member of each kind's own struct. Use a dataset from one thread at a time. */
struct GpDataset {
    GpFileLayout layout; /* without axes */
    bool (*read)(GpDataset *dataset, const GpBox *box, const GpDestination *destination,
                 GError **error);
    void (*rest)(GpDataset *dataset); /* optional: frees what it keeps for the next read */
    void (*free)(GpDataset *dataset);
};

static inline void gp_dataset_free(GpDataset *dataset) {
    if (dataset)
        dataset->free(dataset);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpDataset, gp_dataset_free)

/* Reads a box into `data`, in C order. */
static inline bool gp_dataset_read(GpDataset *dataset, const GpBox *box, void *data,
                                   const GpCoders *coders, GError **error) {
    GpDestination destination = {
        .to = gp_strided_dense(data, box, NULL, gp_dtype_size(dataset->layout.dtype)),
        .coders = coders};
    return dataset->read(dataset, box, &destination, error);
}

/* The most that an axis may have, so that sums and products of positions cannot overflow. */
#define GP_LONGEST_AXIS ((size_t)1 << 44)
