/* The device interface: memory, streams, events and operations, as a back end provides them. */
#pragma once

#include "kernels/device_types.h"
#include "kernels/ops/axis_fft.h"
#include "kernels/ops/backproject.h"
#include "kernels/ops/block_mean.h"
#include "kernels/ops/cfar.h"
#include "kernels/ops/components.h"
#include "kernels/ops/condition.h"
#include "kernels/ops/conjugate_gradient.h"
#include "kernels/ops/correlate.h"
#include "kernels/ops/dead_bands.h"
#include "kernels/ops/focus.h"
#include "kernels/ops/gather.h"
#include "kernels/ops/generated.h"
#include "kernels/ops/interop.h"
#include "kernels/ops/join_parts.h"
#include "kernels/ops/label.h"
#include "kernels/ops/lag_products.h"
#include "kernels/ops/line_filter.h"
#include "kernels/ops/line_medians.h"
#include "kernels/ops/median.h"
#include "kernels/ops/mix.h"
#include "kernels/ops/moments.h"
#include "kernels/ops/nearest_spectrum.h"
#include "kernels/ops/otsu.h"
#include "kernels/ops/profile.h"
#include "kernels/ops/project.h"
#include "kernels/ops/registration.h"
#include "kernels/ops/remove_offsets.h"
#include "kernels/ops/running_mean.h"
#include "kernels/ops/scan.h"
#include "kernels/ops/spectral_filter.h"
#include "kernels/ops/statistics.h"
#include "kernels/ops/stretch.h"
#include "kernels/ops/survey.h"
#include "kernels/ops/swap_axes.h"
#include "kernels/ops/unpack.h"
#include "kernels/ops/value_range.h"

/* X(function type, name). Each back end defines cpu_NAME or cuda_NAME. */
#define GP_OPERATIONS(X)                                                                           \
    X(GpPrepareBackproject, prepare_backproject)                                                   \
    X(GpBackproject, backproject)                                                                  \
    X(GpBlockMean, block_mean)                                                                     \
    X(GpCfar, cfar)                                                                                \
    X(GpComponents, components)                                                                    \
    X(GpCondition, condition)                                                                      \
    X(GpConjugateGradient, conjugate_gradient)                                                     \
    X(GpPrepareCorrelate, prepare_correlate)                                                       \
    X(GpCorrelate, correlate)                                                                      \
    X(GpDeadBands, dead_bands)                                                                     \
    X(GpFindValueRange, value_range)                                                               \
    X(GpPrepareFft, prepare_fft)                                                                   \
    X(GpFft, fft)                                                                                  \
    X(GpPrepareFocus, prepare_focus)                                                               \
    X(GpFocus, focus)                                                                              \
    X(GpPrepareGenerated, prepare_generated)                                                       \
    X(GpGenerated, generated)                                                                      \
    X(GpGather, gather)                                                                            \
    X(GpJoinParts, join_parts)                                                                     \
    X(GpLabel, label)                                                                              \
    X(GpLagProducts, lag_products)                                                                 \
    X(GpPrepareLineFilter, prepare_line_filter)                                                    \
    X(GpLineFilter, line_filter)                                                                   \
    X(GpLineMedians, line_medians)                                                                 \
    X(GpMedian, median)                                                                            \
    X(GpPrepareMix, prepare_mix)                                                                   \
    X(GpMix, mix)                                                                                  \
    X(GpMoments, moments)                                                                          \
    X(GpPrepareNearestSpectrum, prepare_nearest_spectrum)                                          \
    X(GpNearestSpectrum, nearest_spectrum)                                                         \
    X(GpOtsu, otsu)                                                                                \
    X(GpProfile, profile)                                                                          \
    X(GpProject, project)                                                                          \
    X(GpCondense, condense)                                                                        \
    X(GpCrossPower, cross_power)                                                                   \
    X(GpFindShift, find_shift)                                                                     \
    X(GpTranslate, translate)                                                                      \
    X(GpRemoveOffsets, remove_offsets)                                                             \
    X(GpRunningMean, running_mean)                                                                 \
    X(GpScan, scan)                                                                                \
    X(GpPrepareSpectralFilter, prepare_spectral_filter)                                            \
    X(GpSpectralFilter, spectral_filter)                                                           \
    X(GpStatistics, statistics)                                                                    \
    X(GpStretch, stretch)                                                                          \
    X(GpTakeSurvey, survey)                                                                        \
    X(GpSwapAxes, swap_axes)                                                                       \
    X(GpUnpack, unpack)                                                                            \
    X(GpSaveBinding, save_binding)                                                                 \
    X(GpRestoreBinding, restore_binding)                                                           \
    X(GpNativeStream, native_stream)                                                               \
    X(GpIdentifyNative, identify_native)                                                           \
    X(GpEnterNative, enter_native)                                                                 \
    X(GpLeaveNative, leave_native)                                                                 \
    X(GpFinishNative, finish_native)                                                               \
    X(GpCheckMemory, check_memory)                                                                 \
    X(GpStopWorking, stop_working)                                                                 \
    X(GpAllocateShared, allocate_shared)                                                           \
    X(GpReleaseShared, release_shared)

typedef enum { GP_UPLOAD, GP_DOWNLOAD, GP_ON_DEVICE } GpDirection;

typedef struct {
    char *data;
    size_t stride; /* the bytes from one row to the next */
} GpRows;

/* Work that has been captured once, and can be queued again with one call. On a GPU it is a CUDA
 * graph. */
typedef struct GpEvent GpEvent;
typedef struct GpReplay GpReplay;

/* Queues one part of such work on `stream`: only operations and copies. */
typedef bool GpEnqueuePart(void *data, int part, GpStream *stream, GError **error);

/* A hash of the sources that the CUDA module is made from. The program and the module each have a
 * copy, and they share structs and code, so the program refuses a module whose copy differs. */
extern const char gp_build_hash[];

struct GpBackend {
    const char *build_hash; /* gp_build_hash; first, so that it can be read in any build's module */

    bool (*count)(int *devices, GError **error);
    GpDevice *(*open)(int index, GError **error);
    void (*close)(GpDevice *device);

    /* A thread calls this before it uses the device. */
    bool (*bind)(GpDevice *device, GError **error);

    bool (*free_bytes)(GpDevice *device, size_t *bytes, GError **error);
    void *(*allocate)(GpDevice *device, size_t bytes, GError **error);
    void (*release)(GpDevice *device, void *memory, size_t bytes);
    bool (*pin)(GpDevice *device, void *host, size_t bytes, GError **error);
    void (*unpin)(GpDevice *device, void *host);

    /* Uploads from any host memory, and returns when every stream can see the data. */
    bool (*store)(GpDevice *device, void *memory, const void *host, size_t bytes, GError **error);

    GpStream *(*new_stream)(GpDevice *device, GError **error);
    void (*free_stream)(GpStream *stream);
    bool (*finish)(GpStream *stream, GError **error);
    bool (*copy)(GpStream *stream, void *to, const void *from, size_t bytes, GpDirection direction,
                 GError **error);
    bool (*copy_rows)(GpStream *stream, GpRows to, GpRows from, size_t row_bytes, size_t rows,
                      GpDirection direction, GError **error);

    /* Captures `parts`, which must be independent, and runs nothing. A replay runs them side by
     * side, with the same arguments. Free it only when its stream is idle. */
    GpReplay *(*capture)(GpStream *stream, int parts, GpEnqueuePart *enqueue, void *data,
                         GError **error);
    bool (*replay)(GpStream *stream, GpReplay *replay, GError **error);
    void (*free_replay)(GpReplay *replay);

    GpEvent *(*new_event)(GpDevice *device, GError **error);
    void (*free_event)(GpEvent *event);
    bool (*record)(GpStream *stream, GpEvent *event, GError **error);
    /* Holds the stream until the event's latest record, if it has one, has happened. */
    bool (*wait)(GpStream *stream, GpEvent *event, GError **error);
    bool (*elapsed_ms)(GpEvent *start, GpEvent *end, double *ms, GError **error);

    /* Nested ranges on the calling thread, for a profiler. */
    void (*begin_range)(const char *name);
    void (*end_range)(void);

#define GP_DECLARE_MEMBER(type, name) type *name;
    GP_OPERATIONS(GP_DECLARE_MEMBER)
};

/* Queues an operation: gp_enqueue(stream, median, &args, error). */
#define gp_enqueue(stream, operation, ...) (stream)->device->backend->operation(stream, __VA_ARGS__)

bool gp_device_check_choice(const char *choice, GError **error);

enum { GP_MAX_DEVICES = 16 };

/* `choice` is auto, cpu, cuda, cuda:N or cuda:all, or a list with commas. Returns the first device.
 * If auto falls back to the CPU, `why_cpu` says why. */
GpDevice *gp_device_open(const char *choice, char **why_cpu, GError **error);

/* These take the device with all that follow it. The names are joined by commas, and interned. */
void gp_device_close(GpDevice *device);
const char *gp_device_names(const GpDevice *device);
GpMemoryUse gp_devices_memory_use(const GpDevice *device);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpDevice, gp_device_close)

/* Loads the CUDA module on first use. */
const GpBackend *gp_cuda_backend(GError **error);

extern const GpBackend gp_cpu_backend;
