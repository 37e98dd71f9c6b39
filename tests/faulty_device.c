/* A module whose sixth convolution breaks the device for good. With GPIPE_REAL_MODULE it wraps that
 * one and makes a real illegal access. Otherwise it is the CPU, acting as a GPU would. */
#include "kernels/device.h"

#include <gmodule.h>
#include <stdatomic.h>

enum { GOOD_CONVOLUTIONS = 5 };

GpBackend gp_cuda_module;

static const GpBackend *real = &gp_cpu_backend;
static atomic_int convolutions;

static bool correlate(GpStream *stream, const GpCorrelateArgs *args, GError **error) {
    GpCorrelateArgs spoilt = *args;
    if (++convolutions > GOOD_CONVOLUTIONS && real != &gp_cpu_backend)
        spoilt.out = NULL;
    return real->correlate(stream, &spoilt, error);
}

static bool finish(GpStream *stream, GError **error) {
    return real->finish(stream, error) &&
           (convolutions <= GOOD_CONVOLUTIONS || real != &gp_cpu_backend ||
            gp_fail(error, GP_ERROR_DEVICE, "an illegal memory access was encountered"));
}

static GpDevice *open_device(int index, GError **error) {
    GpDevice *device = real->open(index, error);
    if (device)
        device->backend = &gp_cuda_module;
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
    gp_cuda_module.correlate = correlate;
}
