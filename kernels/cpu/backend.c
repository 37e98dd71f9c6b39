/* The CPU as a device: its memory is the host's. */
#include "kernels/cpu/cpu.h"
#include "kernels/memory.h"
#include "util/host_memory.h"

static bool count_devices(int *devices, GError **error) {
    *devices = 1;
    return true;
}

static GpDevice *open_device(int index, GError **error) {
    CpuDevice *device = g_new0(CpuDevice, 1);
    device->base = (GpDevice){.backend = &gp_cpu_backend,
                              .name = "cpu",
                              .uses_host_memory = true,
                              .reads_pinned_memory = true,
                              .input_alignment = 16, /* as FFTW needs */
                              .sharing_unit = 4096,
                              .direct_taps = 195};
    pthread_mutex_init(&device->totals_lock, NULL);
    device->pool = gp_thread_pool_new(gp_thread_count());
    int threads = gp_thread_pool_workers(device->pool);
    g_snprintf(device->base.description, sizeof device->base.description, "%d thread%s", threads,
               threads == 1 ? "" : "s");
    return &device->base;
}

static void close_device(GpDevice *device) {
    gp_thread_pool_free(((CpuDevice *)device)->pool);
    g_free(device);
}

static bool bind_thread(GpDevice *device, GError **error) {
    return true;
}

static bool free_bytes(GpDevice *device, size_t *bytes, GError **error) {
    *bytes = gp_host_free_bytes();
    return true;
}

static void *allocate(GpDevice *device, size_t bytes, GError **error) {
    return gp_host_map(bytes, error);
}

static void release(GpDevice *device, void *memory, size_t bytes) {
    gp_host_unmap(memory, bytes);
}

static bool pin(GpDevice *device, void *host, size_t bytes, GError **error) {
    return true;
}

static void unpin(GpDevice *device, void *host) {}

static bool store(GpDevice *device, void *memory, const void *host, size_t bytes, GError **error) {
    memcpy(memory, host, bytes);
    return true;
}

enum { COPY_GRAIN = 2 << 20 };

typedef struct {
    char *to;
    const char *from;
} Copy;

static void copy_bytes(const void *args, size_t begin, size_t end, int worker) {
    const Copy *copy = args;
    memcpy(copy->to + begin, copy->from + begin, end - begin);
}

static bool copy(GpStream *stream, void *to, const void *from, size_t bytes, GpDirection direction,
                 GError **error) {
    Copy args = {to, from};
    cpu_launch(stream, copy_bytes, &args, bytes, COPY_GRAIN);
    return true;
}

typedef struct {
    GpRows to, from;
    size_t row_bytes;
} RowCopy;

static void copy_each_row(const void *args, size_t begin, size_t end, int worker) {
    const RowCopy *copy = args;
    for (size_t row = begin; row < end; row++)
        memcpy(copy->to.data + row * copy->to.stride, copy->from.data + row * copy->from.stride,
               copy->row_bytes);
}

static bool copy_rows(GpStream *stream, GpRows to, GpRows from, size_t row_bytes, size_t rows,
                      GpDirection direction, GError **error) {
    RowCopy args = {to, from, row_bytes};
    cpu_launch(stream, copy_each_row, &args, rows, gp_divide_up(COPY_GRAIN, row_bytes));
    return true;
}

static void begin_range(const char *name) {}

static void end_range(void) {}

#define CPU_MEMBER(type, name) .name = cpu_##name,

const GpBackend gp_cpu_backend = {.build_hash = gp_build_hash,
                                  .count = count_devices,
                                  .open = open_device,
                                  .close = close_device,
                                  .bind = bind_thread,
                                  .free_bytes = free_bytes,
                                  .allocate = allocate,
                                  .release = release,
                                  .pin = pin,
                                  .unpin = unpin,
                                  .store = store,
                                  .new_stream = cpu_new_stream,
                                  .free_stream = cpu_free_stream,
                                  .finish = cpu_finish,
                                  .copy = copy,
                                  .copy_rows = copy_rows,
                                  .capture = cpu_capture,
                                  .replay = cpu_replay,
                                  .free_replay = cpu_free_replay,
                                  .new_event = cpu_new_event,
                                  .free_event = cpu_free_event,
                                  .record = cpu_record,
                                  .wait = cpu_wait,
                                  .elapsed_ms = cpu_elapsed_ms,
                                  .begin_range = begin_range,
                                  .end_range = end_range,
                                  GP_OPERATIONS(CPU_MEMBER)};
