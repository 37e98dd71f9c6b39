/* What every operation's header needs.
 *
 * An operation is a struct of arguments and a function type. The function queues work on a
 * stream and returns; pointers in the arguments are device memory. An operation with costly
 * set-up also has a `prepare` function, whose result may serve several streams at once as long
 * as each passes scratch memory of its own. One thread at a time may queue work with it, because a
 * cuFFT plan or cuBLAS handle is pointed at the stream for each call. */
#pragma once

#include "frame/buffer.h"
#include "frame/layout.h"
#include "kernels/ops/portable.h"

typedef struct GpStream GpStream;

typedef struct GpPrepared {
    GpDevice *device;
    size_t scratch_bytes;
    GPtrArray *constants; /* device buffers that are freed with it */
    void (*finalize)(struct GpPrepared *prepared);
} GpPrepared;

/* For back ends: a zeroed struct of `size` bytes that starts with a GpPrepared. */
void *gp_prepared_new(GpDevice *device, size_t size, void (*finalize)(GpPrepared *prepared));

/* Copies host data to device memory that lives as long as `prepared`. */
void *gp_prepared_upload(GpPrepared *prepared, const void *host, size_t bytes, GError **error);

void gp_prepared_free(GpPrepared *prepared);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpPrepared, gp_prepared_free)

/* Every buffer that an operation is given starts at a multiple of this, except that an input
 * needs only the device's `input_alignment`. */
enum { GP_ALIGNMENT = 256 };
