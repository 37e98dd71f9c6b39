/* The structs behind a device and a stream. They are apart from the table in device.h so that a
 * back end's file can use them without depending on every operation's header. */
#pragma once

#include "kernels/ops/operation.h"

#include <pthread.h>

typedef struct GpBackend GpBackend;
typedef struct GpHostFft GpHostFft;

typedef struct {
    size_t device_bytes, peak_device_bytes, pinned_bytes;
    size_t allocations; /* of device and pinned buffers, ever */
} GpMemoryUse;

/* Private to kernels/buffer_pool.c. It starts zeroed. */
typedef struct {
    pthread_mutex_t lock;
    GList *idle;   /* the latest first, so that spare buffers grow old */
    GList *shared; /* those that other processes can map, idle or not */
    uint64_t share_groups, serials;
} GpBufferPool;

/* Back ends extend these two. */
struct GpDevice {
    const GpBackend *backend;
    const GpHostFft *host_fft;
    char name[16]; /* cpu or cuda:N */
    char description[160];
    bool uses_host_memory;
    bool reads_pinned_memory; /* its kernels can, at the host's address */
    int architecture;         /* a GPU's compute capability, such as 90; 0 for the CPU */
    size_t direct_taps;       /* the most for which direct 2-D convolution beats an FFT */
    char uuid[33];            /* a GPU's in hexadecimal, by which other processes find it */
    size_t input_alignment;   /* at which operations can read a caller's array in place */
    size_t sharing_unit;      /* shared device memory comes in multiples of this */
    size_t limit_bytes;       /* 0 for none */
    GpMemoryUse memory;       /* read it with gp_memory_use */
    GpDevice *next;           /* of those that were opened together */
    GpBufferPool pool;
    /* Here and not static, as the CUDA module has its own copy of the code. Zero is unlocked. */
    pthread_mutex_t memory_lock, allocation_lock;
};

struct GpStream {
    GpDevice *device;
};
