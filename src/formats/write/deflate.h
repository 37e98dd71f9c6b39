/* A zlib stream of an image's rows, compressed by several threads. */
#pragma once

#include "util/error.h"

#include <stdint.h>

typedef struct {
    size_t rows, row_bytes;
    /* Writes row number `row` to `line`. It is called on several threads at once. */
    void (*make)(const void *data, size_t row, uint8_t *line);
    /* Receives each piece of the compressed stream, in order. */
    bool (*take)(const void *data, const uint8_t *piece, size_t bytes, GError **error);
    const void *data;
} GpRowStream;

bool gp_deflate_rows(const GpRowStream *stream, GError **error);
