// The runtime has no calls for contexts or for memory with a descriptor. Those are the driver's,
// which is opened by name, so that the module loads without one.
#include "kernels/cuda/cuda.cuh"

extern "C" {
#include "kernels/ops/interop.h"
}

#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>

namespace {

struct Driver {
    void *file = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);

#define FIND(member, name)                                                                         \
    decltype(name) *member = file ? reinterpret_cast<decltype(name) *>(dlsym(file, #name)) : nullptr
    FIND(describe, cuGetErrorString);
    FIND(get_context, cuCtxGetCurrent);
    FIND(set_context, cuCtxSetCurrent);
    FIND(get_unit, cuMemGetAllocationGranularity);
    FIND(create, cuMemCreate);
    FIND(release, cuMemRelease);
    FIND(reserve, cuMemAddressReserve);
    FIND(free_addresses, cuMemAddressFree);
    FIND(map, cuMemMap);
    FIND(unmap, cuMemUnmap);
    FIND(set_access, cuMemSetAccess);
    FIND(export_handle, cuMemExportToShareableHandle);
};

const Driver &driver() {
    static const Driver loaded = {};
    return loaded;
}

// None of these calls breaks the device, so a failure costs only the frame.
bool check_sharing(CUresult status, GError **error) {
    const char *cause = nullptr;
    return status == CUDA_SUCCESS ||
           gp_fail(error, GP_ERROR_MEMORY, "CUDA cannot share device memory: %s",
                   driver().describe(status, &cause) == CUDA_SUCCESS ? cause : "unknown error");
}

CUmemAllocationProp shareable_on(int index) {
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, index};
    return properties;
}

} // namespace

size_t cuda_sharing_unit(int index) {
    CUmemAllocationProp properties = shareable_on(index);
    size_t unit = 0;
    CUresult status = driver().get_unit(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    return status == CUDA_SUCCESS ? unit : 1; // if it cannot share, allocating says why
}

// Before the driver has been started there is no context, and the call fails.
void *cuda_save_binding() {
    CUcontext context = nullptr;
    return driver().file && driver().get_context(&context) == CUDA_SUCCESS ? context : nullptr;
}

void cuda_restore_binding(void *saved) {
    if (saved != cuda_save_binding() &&
        driver().set_context(static_cast<CUcontext>(saved)) != CUDA_SUCCESS)
        g_debug("CUDA cannot restore the thread's context");
}

void *cuda_native_stream(GpStream *stream) {
    return cuda_handle(stream);
}

bool cuda_identify_native(void *native, uint64_t *id, GError **error) {
    const char *action = "use the caller's stream";
    auto handle = static_cast<cudaStream_t>(native);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    unsigned long long number = 0;
    if (!cuda_check(cudaStreamIsCapturing(handle, &capture), action, error))
        return false;
    if (capture != cudaStreamCaptureStatusNone)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "the stream is capturing a graph; call the pipeline outside the capture");
    bool ok = cuda_check(cudaStreamGetId(handle, &number), action, error);
    *id = number;
    return ok;
}

void cuda_enter_native(GpStream *stream, void *native) {
    reinterpret_cast<CudaStream *>(stream)->handle = static_cast<cudaStream_t>(native);
}

// If the work cannot be followed, this waits for it, since its memory is about to be reused.
bool cuda_leave_native(GpStream *stream, GError **error) {
    const char *action = "follow the caller's stream";
    auto *self = reinterpret_cast<CudaStream *>(stream);
    cudaStream_t native = std::exchange(self->handle, self->own);
    if (native == self->own)
        return true;
    if (!self->left &&
        !cuda_check(cudaEventCreateWithFlags(&self->left, cudaEventDisableTiming), action, nullptr))
        self->left = nullptr;
    return (self->left && cuda_check(cudaEventRecord(self->left, native), action, nullptr) &&
            cuda_check(cudaStreamWaitEvent(self->own, self->left), action, nullptr)) ||
           cuda_check(cudaStreamSynchronize(native), action, error);
}

bool cuda_finish_native(GError **error) {
    return cuda_check(cudaDeviceSynchronize(), "finish its work", error);
}

bool cuda_check_memory(GpDevice *device, const void *memory, GError **error) {
    cudaPointerAttributes found;
    if (!cuda_check(cudaPointerGetAttributes(&found, memory), "look at the frame's memory", error))
        return false;
    return found.type == cudaMemoryTypeManaged ||
           (found.type == cudaMemoryTypeDevice && found.device == cuda_device(device)->index) ||
           gp_fail(error, GP_ERROR_DATA, "the frame is not in the memory of %s", device->name);
}

void cuda_stop_working(GpDevice *) {}

// The mapping keeps the memory once the handle has been released.
void *cuda_allocate_shared(GpDevice *device, size_t bytes, int *fd, GError **error) {
    const Driver &cu = driver();
    CUmemAllocationProp properties = shareable_on(cuda_device(device)->index);
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr memory = 0;
    if (!check_sharing(cu.create(&handle, bytes, &properties, 0), error))
        return nullptr;
    bool is_reserved = check_sharing(cu.reserve(&memory, bytes, 0, 0, 0), error),
         is_mapped = is_reserved && check_sharing(cu.map(memory, bytes, 0, handle, 0), error),
         ok =
             is_mapped && check_sharing(cu.set_access(memory, bytes, &access, 1), error) &&
             check_sharing(cu.export_handle(fd, handle, properties.requestedHandleTypes, 0), error);
    if (cu.release(handle) != CUDA_SUCCESS ||
        (!ok && is_mapped && cu.unmap(memory, bytes) != CUDA_SUCCESS) ||
        (!ok && is_reserved && cu.free_addresses(memory, bytes) != CUDA_SUCCESS) ||
        (ok && fcntl(*fd, F_SETFD, FD_CLOEXEC) != 0))
        g_debug("CUDA cannot release shared memory");
    return ok ? reinterpret_cast<void *>(memory) : nullptr;
}

void cuda_release_shared(GpDevice *, void *memory, size_t bytes) {
    auto address = reinterpret_cast<CUdeviceptr>(memory);
    if (driver().unmap(address, bytes) != CUDA_SUCCESS ||
        driver().free_addresses(address, bytes) != CUDA_SUCCESS)
        g_debug("CUDA cannot release shared memory");
}
