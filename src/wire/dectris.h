/* Decodes DECTRIS Stream V2, which sends a CBOR map for the start of a series, for each image, and
 * for the end. */
#pragma once

#include "util/thread_pool.h"
#include "wire/message.h"

/* The state of one stream. Initialise it to zero. Not thread-safe. */
typedef struct {
    json_t *start; /* the latest start message, without its tables */
    GpThreadPool *pool;
    bool packs; /* large images in bitshuffle-LZ4 stay compressed, for a GPU to decode */
} GpDectris;

void gp_dectris_clear(GpDectris *stream);

/* Decodes one message. An image is copied into a new buffer in `frame`, and an end sets
 * `header->is_end`. A start message does neither. */
bool gp_dectris_read(GpDectris *stream, GpPart message, size_t max_frame_bytes, GpHeader *header,
                     GpFrame *frame, GError **error);
