/* What a back end needs to work with other code: a host program, a plugin or another process. A
 * native stream is a cudaStream_t. The CPU has none, and takes any as idle. */
#pragma once

#include "kernels/ops/operation.h"

typedef struct GpEvent GpEvent;

/* The thread's current GPU, which `open` and `bind` change. */
typedef void *GpSaveBinding(void);
typedef void GpRestoreBinding(void *saved);

typedef void *GpNativeStream(GpStream *stream);

/* As the back end's `record` and `wait`. `id` gets a number that no other stream ever has. */
typedef bool GpRecordNative(void *stream, GpEvent *event, uint64_t *id, GError **error);
typedef bool GpWaitNative(void *stream, GpEvent *event, GError **error);

/* Waits for the native streams of the thread's device. */
typedef bool GpFinishNative(GError **error);

/* Fails unless `memory` is the device's. */
typedef bool GpCheckMemory(GpDevice *device, const void *memory, GError **error);

/* Frees what only work needs, for a device that stays open just for its buffers. */
typedef void GpStopWorking(GpDevice *device);

/* Device memory that another process can map from `fd`. `bytes` is a multiple of the device's
 * `sharing_unit`. Release it only once no work uses it. */
typedef void *GpAllocateShared(GpDevice *device, size_t bytes, int *fd, GError **error);
typedef void GpReleaseShared(GpDevice *device, void *memory, size_t bytes);
