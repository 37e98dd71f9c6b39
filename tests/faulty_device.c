/* A module whose sixth convolution breaks the device for good. With GPIPE_REAL_MODULE it wraps that
 * one and makes a real illegal access. Otherwise it is the CPU, acting as a GPU would. With
 * GPIPE_FAIL_CALL=N, the Nth of its other calls fails instead, once. With GPIPE_OWN_MEMORY, frames
 * are uploaded as to a GPU, and each packed one is reported. */
#include "kernels/device.h"

#include <gmodule.h>
#include <stdatomic.h>
#include <stdio.h>

enum { GOOD_CONVOLUTIONS = 5 };

GpBackend gp_cuda_module;

static const GpBackend *real = &gp_cpu_backend;
static atomic_int convolutions;

/* A small convolution is generated code, of one kernel or several. The first is counted. */
static bool generated(GpStream *stream, const GpGeneratedArgs *args, GError **error) {
    GpGeneratedArgs spoilt = *args;
    static _Atomic(GpPrepared *) first;
    atomic_compare_exchange_strong(&first, &(GpPrepared *){NULL}, args->code);
    convolutions += args->code == first;
    if (convolutions > GOOD_CONVOLUTIONS && real != &gp_cpu_backend)
        spoilt.arguments = (GpLaunchArguments){0};
    return real->generated(stream, &spoilt, error);
}

static bool finish(GpStream *stream, GError **error) {
    return real->finish(stream, error) &&
           (convolutions <= GOOD_CONVOLUTIONS || real != &gp_cpu_backend ||
            gp_fail(error, GP_ERROR_DEVICE, "an illegal memory access was encountered"));
}

static atomic_long calls_left;

static bool is_spared(const char *call, int code, GError **error) {
    if (--calls_left != 0)
        return true;
    (void)fprintf(stderr, "[fault in %s]\n", call);
    return gp_fail(error, code, "an injected failure");
}

static void *allocate(GpDevice *device, size_t bytes, GError **error) {
    return is_spared("allocate", GP_ERROR_MEMORY, error) ? real->allocate(device, bytes, error)
                                                         : NULL;
}

static bool pin(GpDevice *device, void *host, size_t bytes, GError **error) {
    return is_spared("pin", GP_ERROR_MEMORY, error) && real->pin(device, host, bytes, error);
}

static bool store(GpDevice *device, void *memory, const void *host, size_t bytes, GError **error) {
    return is_spared("store", GP_ERROR_DEVICE, error) &&
           real->store(device, memory, host, bytes, error);
}

static GpStream *new_stream(GpDevice *device, GError **error) {
    return is_spared("new_stream", GP_ERROR_MEMORY, error) ? real->new_stream(device, error) : NULL;
}

static GpEvent *new_event(GpDevice *device, GError **error) {
    return is_spared("new_event", GP_ERROR_MEMORY, error) ? real->new_event(device, error) : NULL;
}

static bool copy(GpStream *stream, void *to, const void *from, size_t bytes, GpDirection direction,
                 GError **error) {
    return is_spared("copy", GP_ERROR_DEVICE, error) &&
           real->copy(stream, to, from, bytes, direction, error);
}

static bool copy_rows(GpStream *stream, GpRows to, GpRows from, size_t row_bytes, size_t rows,
                      GpDirection direction, GError **error) {
    return is_spared("copy_rows", GP_ERROR_DEVICE, error) &&
           real->copy_rows(stream, to, from, row_bytes, rows, direction, error);
}

static bool replay(GpStream *stream, GpReplay *work, GError **error) {
    return is_spared("replay", GP_ERROR_DEVICE, error) && real->replay(stream, work, error);
}

static bool record(GpStream *stream, GpEvent *event, GError **error) {
    return is_spared("record", GP_ERROR_DEVICE, error) && real->record(stream, event, error);
}

static bool finish_or_fail(GpStream *stream, GError **error) {
    return real->finish(stream, error) && is_spared("finish", GP_ERROR_DEVICE, error);
}

static bool generated_or_fail(GpStream *stream, const GpGeneratedArgs *args, GError **error) {
    return is_spared("correlate", GP_ERROR_MEMORY, error) && real->generated(stream, args, error);
}

static GpPrepared *load_or_fail(GpDevice *device, const GpGeneratedSpec *spec, GError **error) {
    return is_spared("load", GP_ERROR_MEMORY, error) ? real->prepare_generated(device, spec, error)
                                                     : NULL;
}

static bool unpack(GpStream *stream, const GpUnpackArgs *args, GError **error) {
    (void)fprintf(stderr, "[unpacked]\n");
    return real->unpack(stream, args, error);
}

static GpDevice *open_device(int index, GError **error) {
    GpDevice *device = real->open(index, error);
    if (device)
        device->backend = &gp_cuda_module;
    if (device && g_getenv("GPIPE_OWN_MEMORY"))
        device->uses_host_memory = false;
    return device;
}

__attribute__((constructor)) static void wrap(void) {
    const char *path = g_getenv("GPIPE_REAL_MODULE");
    if (path && !g_module_symbol(g_module_open(path, G_MODULE_BIND_LOCAL), "gp_cuda_module",
                                 (void **)&real))
        g_error("%s", g_module_error());
    gp_cuda_module = *real;
    gp_cuda_module.open = open_device;
    gp_cuda_module.finish = finish;
    gp_cuda_module.generated = g_getenv("GPIPE_OWN_MEMORY") ? real->generated : generated;
    gp_cuda_module.unpack = unpack;
    const char *call = g_getenv("GPIPE_FAIL_CALL");
    if (!call)
        return;
    calls_left = g_ascii_strtoll(call, NULL, 10);
    gp_cuda_module.allocate = allocate;
    gp_cuda_module.pin = pin;
    gp_cuda_module.store = store;
    gp_cuda_module.new_stream = new_stream;
    gp_cuda_module.new_event = new_event;
    gp_cuda_module.copy = copy;
    gp_cuda_module.copy_rows = copy_rows;
    gp_cuda_module.replay = replay;
    gp_cuda_module.record = record;
    gp_cuda_module.finish = finish_or_fail;
    gp_cuda_module.generated = generated_or_fail;
    gp_cuda_module.prepare_generated = load_or_fail;
}
