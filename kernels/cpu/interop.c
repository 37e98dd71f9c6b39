#include "kernels/cpu/cpu.h"
#include "util/host_memory.h"

void *cpu_save_binding(void) {
    return NULL;
}

void cpu_restore_binding(void *saved) {}

void *cpu_native_stream(GpStream *stream) {
    return NULL;
}

bool cpu_identify_native(void *native, uint64_t *id, GError **error) {
    *id = 0;
    return true;
}

void cpu_enter_native(GpStream *stream, void *native) {}

bool cpu_leave_native(GpStream *stream, GError **error) {
    return true;
}

bool cpu_finish_native(GError **error) {
    return true;
}

bool cpu_check_memory(GpDevice *device, const void *memory, GError **error) {
    return true;
}

void cpu_stop_working(GpDevice *device) {
    g_clear_pointer(&((CpuDevice *)device)->pool, gp_thread_pool_free);
}

void *cpu_allocate_shared(GpDevice *device, size_t bytes, int *fd, GError **error) {
    return gp_host_map_shared(bytes, fd, error);
}

void cpu_release_shared(GpDevice *device, void *memory, size_t bytes) {
    gp_host_unmap(memory, bytes);
}
