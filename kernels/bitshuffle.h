/* Reorders elements on the host so that they compress well. Shuffling puts the same byte of every
 * element together, and bitshuffling the same bit. `size` is an element's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Bytes after the last whole element stay as they are. */
void gp_shuffle(const uint8_t *in, uint8_t *out, size_t bytes, size_t size);
void gp_unshuffle(const uint8_t *in, uint8_t *out, size_t bytes, size_t size);

/* For a multiple of eight elements. `spare` is scratch of `bytes`. */
void gp_bitshuffle(const uint8_t *in, uint64_t *spare, uint8_t *out, size_t bytes, size_t size);
void gp_bitunshuffle(const uint8_t *in, uint64_t *spare, uint8_t *out, size_t bytes, size_t size);

/* The bytes of a block, unless a file states another size. */
size_t gp_bitshuffle_block_bytes(size_t size);
