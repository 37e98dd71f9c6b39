/* What the files of the CPU back end share. */
#pragma once

#include "kernels/cpu_vectorized.h"
#include "kernels/device.h"
#include "util/thread_pool.h"

#define CPU_DECLARE(type, name) type cpu_##name;
GP_OPERATIONS(CPU_DECLARE)

enum { CPU_MAX_ARGS_BYTES = 480 };

/* Elements of light work that are worth waking a thread for. */
enum { CPU_GRAIN = 1 << 16 };

typedef struct {
    GpDevice base;
    GpThreadPool *pool;
    pthread_mutex_t totals_lock; /* for workers that add their share to an operation's totals */
} CpuDevice;

static inline size_t cpu_workers(const GpDevice *device) {
    return (size_t)gp_thread_pool_workers(((const CpuDevice *)device)->pool);
}

/* Queues a parallel loop with a copy of `*args`, as a GPU launch would. */
#define cpu_launch(stream, body, args, items, grain)                                               \
    do {                                                                                           \
        G_STATIC_ASSERT(sizeof *(args) <= CPU_MAX_ARGS_BYTES);                                     \
        cpu_queue(stream, body, args, sizeof *(args), items, grain);                               \
    } while (0)

void cpu_queue(GpStream *stream, GpLoopBody *body, const void *args, size_t args_bytes,
               size_t items, size_t grain);

GpStream *cpu_new_stream(GpDevice *device, GError **error);
void cpu_free_stream(GpStream *stream);
GpReplay *cpu_capture(GpStream *stream, int parts, GpEnqueuePart *enqueue, void *data,
                      GError **error);
bool cpu_replay(GpStream *stream, GpReplay *replay, GError **error);
void cpu_free_replay(GpReplay *replay);
bool cpu_finish(GpStream *stream, GError **error);
GpEvent *cpu_new_event(GpDevice *device, GError **error);
void cpu_free_event(GpEvent *event);
bool cpu_record(GpStream *stream, GpEvent *event, GError **error);
bool cpu_wait(GpStream *stream, GpEvent *event, GError **error);
bool cpu_elapsed_ms(GpEvent *start, GpEvent *end, double *ms, GError **error);
