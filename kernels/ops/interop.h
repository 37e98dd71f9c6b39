/* What a back end needs to work with other code: a host program, a plugin or another process. A
 * native stream is a cudaStream_t. The CPU has none, and takes any as idle. */
#pragma once

#include "kernels/ops/operation.h"

/* The thread's current GPU, which `open` and `bind` change. */
typedef void *GpSaveBinding(void);
typedef void GpRestoreBinding(void *saved);

typedef void *GpNativeStream(GpStream *stream);

/* Sets `id` to a number that no other stream ever has. It fails if no work can be queued there. */
typedef bool GpIdentifyNative(void *native, uint64_t *id, GError **error);

/* Between these two, the work of an idle `stream` is queued on a native one. Leaving has `stream`
 * follow that work, so that `finish` still waits for it. It does nothing without an `enter`. */
typedef void GpEnterNative(GpStream *stream, void *native);
typedef bool GpLeaveNative(GpStream *stream, GError **error);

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
