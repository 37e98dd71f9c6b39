/* Choosing a device, and loading the CUDA module. */
#include "kernels/device.h"

#include "kernels/block.h"

#include <cblas.h>
#include <gmodule.h>

#define MODULE_FILE "gpipe-cuda.so"

/* The module of a build tree lies beside its program, and an installed one under lib. */
static char *find_module(void) {
    const char *chosen = g_getenv("GPIPE_CUDA_MODULE");
    if (chosen && *chosen)
        return g_strdup(chosen);
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program ? program : ".");
    g_autofree char *beside = g_build_filename(folder, MODULE_FILE, NULL);
    if (g_file_test(beside, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&beside);
    return g_build_filename(GP_MODULE_DIR, MODULE_FILE, NULL);
}

const GpBackend *gp_cuda_backend(GError **error) {
    g_autofree char *path = find_module();
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        gp_set_error(
            error, GP_ERROR_DEVICE,
            "there is no CUDA module at %s; build gpipe where the CUDA toolkit is installed", path);
        return NULL;
    }
    /* It is never closed: the CUDA runtime does not survive that. */
    GModule *module = g_module_open(path, G_MODULE_BIND_LAZY | G_MODULE_BIND_LOCAL);
    void *symbol = NULL;
    if (!module || !g_module_symbol(module, "gp_cuda_module", &symbol)) {
        gp_set_error(error, GP_ERROR_DEVICE, "the CUDA module does not load: %s", g_module_error());
        return NULL;
    }
    const GpBackend *backend = symbol;
    if (strcmp(backend->version, PACKAGE_VERSION) != 0 || backend->size != sizeof *backend) {
        gp_set_error(error, GP_ERROR_DEVICE, "%s is from another build of gpipe; reinstall it",
                     path);
        return NULL;
    }
    return backend;
}

static GpDevice *open_cuda(int index, GError **error) {
    const GpBackend *backend = gp_cuda_backend(error);
    return backend ? backend->open(index, error) : NULL;
}

/* The GPU that `choice` names, or -1. */
static int cuda_index(const char *choice) {
    guint64 index = 0;
    bool named = g_ascii_strcasecmp(choice, "cuda") == 0 ||
                 (g_ascii_strncasecmp(choice, "cuda:", 5) == 0 &&
                  g_ascii_string_to_unsigned(choice + 5, 10, 0, 9999, &index, NULL));
    return named ? (int)index : -1;
}

bool gp_device_check_choice(const char *choice, GError **error) {
    return g_ascii_strcasecmp(choice, "cpu") == 0 || g_ascii_strcasecmp(choice, "auto") == 0 ||
           cuda_index(choice) >= 0 ||
           gp_fail(error, GP_ERROR_CONFIG, "unknown device '%s'; use auto, cpu, cuda or cuda:N",
                   choice);
}

GpDevice *gp_device_open(const char *choice, char **why_cpu, GError **error) {
    openblas_set_num_threads(1); /* its callers are already threads, each with a small matrix */
    if (!gp_device_check_choice(choice, error))
        return NULL;
    if (g_ascii_strcasecmp(choice, "cpu") == 0)
        return gp_cpu_backend.open(0, error);
    if (cuda_index(choice) >= 0)
        return open_cuda(cuda_index(choice), error);
    g_autoptr(GError) reason = NULL;
    GpDevice *device = open_cuda(0, &reason);
    if (device)
        return device;
    if (why_cpu)
        *why_cpu = g_strdup(reason->message);
    return gp_cpu_backend.open(0, error);
}

void gp_device_close(GpDevice *device) {
    if (!device)
        return;
    gp_blocks_trim(device, 0);
    device->backend->close(device);
}
