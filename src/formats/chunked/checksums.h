/* The checksums that HDF5 and Zarr put after a chunk. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* `crc` is that of the bytes before, or 0. */
uint32_t gp_crc32c(uint32_t crc, const void *data, size_t bytes);

/* As HDF5 computes it: over big-endian pairs of bytes. */
uint32_t gp_fletcher32(const uint8_t *data, size_t bytes);
