/* Compresses a run of chunks on several threads, and stores them in order. */
#pragma once

#include "formats/chunked/codecs.h"

typedef struct {
    const GpCodecs *codecs;
    size_t count;
    /* Gives the values of chunk `nth`, which it may put in `spare`. Several threads call it. */
    bool (*gather)(const void *data, size_t nth, GpScratch *spare, GpBytes *values, GError **error);
    bool (*store)(const void *data, size_t nth, GpBytes stored, GError **error);
    const void *data;
} GpEncoding;

bool gp_encode_chunks(const GpEncoding *encoding, const GpCoders *coders, GError **error);
