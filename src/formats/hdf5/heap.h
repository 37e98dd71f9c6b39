/* Reads values of variable length, such as most texts, from an HDF5 file's global heap. The heap
 * has no checksum, and libhdf5 crashes or spins on a damaged one, so this parses it instead. */
#pragma once

#include "formats/hdf5/library.h"

/* A GBytes for each of the `count` values of an attribute or a dataset, which are lists of elements
 * of `element_bytes`. NULL if they cannot be read, and then `is_damaged` says if that is why,
 * rather than that they come to over `most_bytes`. */
GPtrArray *gp_hdf5_heap_read(hid_t object, size_t count, size_t element_bytes, size_t most_bytes,
                             bool *is_damaged);
