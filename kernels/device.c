/* Choosing a device, and loading the CUDA module. */
#include "kernels/device.h"

#include "kernels/buffer_pool.h"
#include "kernels/host_fft.h"

#include <dlfcn.h>
#include <gmodule.h>
#include <link.h>

#define MODULE_FILE "gpipe-cuda.so"

/* The module of a build tree or a wheel lies beside the program or library that this code is in,
 * and an installed one under lib. */
static char *find_module(void) {
    const char *chosen = g_getenv("GPIPE_CUDA_MODULE");
    if (chosen && *chosen)
        return g_strdup(chosen);
    Dl_info symbol;
    struct link_map *own = NULL;
    (void)dladdr1(gp_build_hash, &symbol, (void **)&own, RTLD_DL_LINKMAP);
    g_autofree char *program =
        own && own->l_name[0] ? g_strdup(own->l_name) : g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program ? program : ".");
    g_autofree char *beside = g_build_filename(folder, MODULE_FILE, NULL);
    if (g_file_test(beside, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&beside);
    return g_build_filename(GP_MODULE_DIR, MODULE_FILE, NULL);
}

const GpBackend *gp_cuda_backend(GError **error) {
    g_autofree char *path = find_module();
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        gp_set_error(error, GP_ERROR_DEVICE,
                     "there is no CUDA module at %s; build gpipe where the CUDA toolkit is "
                     "installed, on a host with a GPU or with --with-cuda-arch",
                     path);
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
    if (strcmp(backend->build_hash, gp_build_hash) != 0) {
        gp_set_error(error, GP_ERROR_DEVICE, "%s is from another build of gpipe; reinstall it",
                     path);
        return NULL;
    }
    return backend;
}

static GpDevice *open_one(const GpBackend *backend, int index, GError **error) {
    GpDevice *device = backend->open(index, error);
    if (device)
        device->host_fft = &gp_host_fft;
    return device;
}

static GpDevice *open_cuda(int index, GError **error) {
    const GpBackend *backend = gp_cuda_backend(error);
    return backend ? open_one(backend, index, error) : NULL;
}

/* The GPU that `choice` names, or -1. */
static int cuda_index(const char *choice) {
    guint64 index = 0;
    bool named = g_ascii_strcasecmp(choice, "cuda") == 0 ||
                 (g_ascii_strncasecmp(choice, "cuda:", 5) == 0 &&
                  g_ascii_string_to_unsigned(choice + 5, 10, 0, 9999, &index, NULL));
    return named ? (int)index : -1;
}

static bool is(const char *choice, const char *word) {
    return g_ascii_strcasecmp(choice, word) == 0;
}

static char **split_choice(const char *choice, GError **error) {
    g_auto(GStrv) names = g_strsplit(*choice ? choice : " ", ",", -1);
    guint count = g_strv_length(names), cpus = 0;
    for (guint i = 0; i < count; i++) {
        const char *name = g_strstrip(names[i]);
        cpus += is(name, "cpu");
        if (!is(name, "cpu") && cuda_index(name) < 0 &&
            !(count == 1 && (is(name, "auto") || is(name, "cuda:all")))) {
            gp_set_error(error, GP_ERROR_CONFIG,
                         "unknown device '%s'; use auto, cpu, cuda or cuda:N, or for several, "
                         "cuda:all or cuda:0,cuda:1",
                         name);
            return NULL;
        }
    }
    if (count <= GP_MAX_DEVICES && (cpus == 0 || cpus == count))
        return g_steal_pointer(&names);
    gp_set_error(error, GP_ERROR_CONFIG,
                 "'%s' cannot be used together; give up to %d devices of one kind", choice,
                 GP_MAX_DEVICES);
    return NULL;
}

bool gp_device_check_choice(const char *choice, GError **error) {
    g_auto(GStrv) names = split_choice(choice, error);
    return names != NULL;
}

static GpDevice *open_best(char **why_cpu, GError **error) {
    g_autoptr(GError) reason = NULL;
    GpDevice *device = open_cuda(0, &reason);
    if (device)
        return device;
    if (why_cpu)
        *why_cpu = g_strdup(reason->message);
    return open_one(&gp_cpu_backend, 0, error);
}

GpDevice *gp_device_open(const char *choice, char **why_cpu, GError **error) {
    g_auto(GStrv) names = split_choice(choice, error);
    if (!names)
        return NULL;
    if (is(names[0], "auto"))
        return open_best(why_cpu, error);
    bool takes_all = is(names[0], "cuda:all");
    int count = (int)g_strv_length(names);
    const GpBackend *backend = is(names[0], "cpu") ? &gp_cpu_backend : gp_cuda_backend(error);
    if (!backend || (takes_all && !backend->count(&count, error)))
        return NULL;
    g_autoptr(GpDevice) first = NULL;
    for (int i = CLAMP(count, 1, GP_MAX_DEVICES) - 1; i >= 0; i--) {
        GpDevice *device = open_one(backend, takes_all ? i : MAX(cuda_index(names[i]), 0), error);
        if (!device)
            return NULL;
        device->next = first;
        first = device;
    }
    return g_steal_pointer(&first);
}

void gp_device_close(GpDevice *device) {
    for (GpDevice *next = NULL; device; device = next) {
        next = device->next;
        gp_buffer_pool_trim(device, 0);
        device->backend->close(device);
    }
}

const char *gp_device_names(const GpDevice *device) {
    g_autoptr(GString) names = g_string_new(device->name);
    while ((device = device->next))
        g_string_append_printf(names, ",%s", device->name);
    return g_intern_string(names->str);
}

GpMemoryUse gp_devices_memory_use(const GpDevice *device) {
    GpMemoryUse sum = {0};
    for (; device; device = device->next) {
        GpMemoryUse own = gp_memory_use(device);
        sum = (GpMemoryUse){sum.device_bytes + own.device_bytes,
                            sum.peak_device_bytes + own.peak_device_bytes,
                            sum.pinned_bytes + own.pinned_bytes, sum.allocations + own.allocations};
    }
    return sum;
}
