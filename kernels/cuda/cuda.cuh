// What the files of the CUDA back end share. Each includes this first, and then the headers of its
// own operations only, so that a change to one operation recompiles few of these slow files.
#pragma once

#include <cuda_runtime.h>

// CUDA 12 defines __noinline__ as a macro, which breaks GLib's test for that attribute.
#pragma push_macro("__noinline__")
#undef __noinline__
#include <glib.h>
#pragma pop_macro("__noinline__")

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

extern "C" {
#include "kernels/device_types.h"
#include "util/host_memory.h"
}

struct CudaDevice {
    GpDevice base;
    int index;
    int multiprocessors;
    size_t max_shared_bytes; // per block: the card's, or less with GPIPE_CUDA_SHARED_KB
};

struct CudaStream {
    GpStream base;
    cudaStream_t own;
    cudaStream_t handle; // where work goes: `own`, or another program's stream
    cudaEvent_t left;    // marks the end of the work on such a stream; made when first needed
};

inline const CudaDevice *cuda_device(const GpDevice *device) {
    return reinterpret_cast<const CudaDevice *>(device);
}

inline cudaStream_t cuda_handle(GpStream *stream) {
    return reinterpret_cast<CudaStream *>(stream)->handle;
}

// `action` completes "cannot ...".
bool cuda_check(cudaError_t status, const char *action, GError **error);

// For after a failed call: only a device that has stopped working costs more than the frame.
bool cuda_still_works(const char *action, size_t *free_bytes, GError **error);

// For GpDevice.sharing_unit.
size_t cuda_sharing_unit(int index);

struct Grid {
    size_t blocks;
    dim3 threads;
    size_t shared_bytes = 0;
};

// For a kernel that walks its items with grid_stride().
inline Grid grid_for(GpStream *stream, size_t items, unsigned threads = 256) {
    size_t enough = size_t(cuda_device(stream->device)->multiprocessors) * 64;
    return {std::min(gp_divide_up(items, threads), enough), threads};
}

template <class Body> __device__ __forceinline__ void grid_stride(size_t items, Body body) {
    size_t stride = size_t(gridDim.x) * blockDim.x;
#pragma unroll 4
    for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < items; i += stride)
        body(i);
}

template <class... Parameters, class... Arguments>
bool launch(GpStream *stream, void (*kernel)(Parameters...), Grid grid, GError **error,
            Arguments... arguments) {
    if (grid.blocks == 0)
        return true;
    if (grid.blocks > INT32_MAX)
        return gp_fail(error, GP_ERROR_DATA, "the frame has too many lines for the GPU; split it");
    kernel<<<unsigned(grid.blocks), grid.threads, grid.shared_bytes, cuda_handle(stream)>>>(
        arguments...);
    return cuda_check(cudaGetLastError(), "launch a kernel", error);
}

inline bool clear(GpStream *stream, void *memory, size_t bytes, GError **error) {
    return cuda_check(cudaMemsetAsync(memory, 0, bytes, cuda_handle(stream)), "clear memory",
                      error);
}

template <class Vector> __host__ __device__ bool is_aligned(const void *memory) {
    return reinterpret_cast<uintptr_t>(memory) % sizeof(Vector) == 0;
}

// A block's loop over [0, count). A thread's loads come `Batch` at a time before its stores, so
// that they are in flight together.
template <int Batch, class Load, class Store>
__device__ __forceinline__ void block_map(int count, Load load, Store store) {
    for (int first = threadIdx.x; first < count; first += Batch * blockDim.x) {
        decltype(load(0)) held[Batch] = {};
#pragma unroll
        for (int i = 0, n = first; i < Batch; i++, n += blockDim.x)
            if (n < count)
                held[i] = load(n);
#pragma unroll
        for (int i = 0, n = first; i < Batch; i++, n += blockDim.x)
            if (n < count)
                store(n, held[i]);
    }
}

// Asks for the 128 bytes at `memory` to be brought into the cache.
__device__ __forceinline__ void prefetch(const void *memory) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(memory));
}

// The same for an array, by all of a block's threads.
template <class Element>
__device__ __forceinline__ void prefetch_all(const Element *start, int count) {
    constexpr int PER_LINE = 128 / sizeof(Element);
    for (int i = threadIdx.x * PER_LINE; i < count; i += blockDim.x * PER_LINE)
        prefetch(start + i);
}

// Over each group of `Lanes` neighbours.
template <int Lanes = 32, class Value, class Combine>
__device__ __forceinline__ Value warp_reduce(Value value, Combine combine) {
#pragma unroll
    for (int distance = Lanes / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0U, value, distance));
    return value;
}

template <int Lanes = 32, class Value> __device__ __forceinline__ Value warp_sum(Value value) {
    return warp_reduce<Lanes>(value, [](Value a, Value b) { return a + b; });
}

// Lets a kernel have `bytes` of dynamic shared memory. Without this, a launch that needs more than
// 48 KiB in all fails. It fails itself if the kernel would exceed the device's max_shared_bytes.
bool cuda_allow_shared_bytes(const GpDevice *device, const void *kernel, size_t bytes,
                             GError **error);

template <class... Parameters>
bool allow_shared_bytes(const GpDevice *device, void (*kernel)(Parameters...), size_t bytes,
                        GError **error) {
    return cuda_allow_shared_bytes(device, reinterpret_cast<const void *>(kernel), bytes, error);
}

// How many blocks of the grid run at once.
template <class Kernel>
bool count_resident_blocks(const GpDevice *device, Kernel kernel, Grid grid, unsigned *blocks,
                           GError **error) {
    int each = 0;
    cudaError_t status = cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        &each, kernel, grid.threads.x, grid.shared_bytes);
    *blocks = each * cuda_device(device)->multiprocessors;
    return cuda_check(status, "size a grid", error);
}

template <class Element>
const Element *upload(GpPrepared *prepared, const std::vector<Element> &host, GError **error) {
    return static_cast<const Element *>(
        gp_prepared_upload(prepared, host.data(), host.size() * sizeof(Element), error));
}

// A zeroed struct that starts with a GpPrepared. Its clear(), if it has one, is called at the end.
template <class Prepared> Prepared *new_prepared(GpDevice *device) {
    auto finalize = []([[maybe_unused]] GpPrepared *base) {
        if constexpr (requires(Prepared & own) { own.clear(); })
            reinterpret_cast<Prepared *>(base)->clear();
    };
    return static_cast<Prepared *>(gp_prepared_new(device, sizeof(Prepared), finalize));
}

// Frees it unless it is `ready`.
template <class Prepared> GpPrepared *keep_if(bool ready, Prepared *prepared) {
    if (!ready)
        gp_prepared_free(reinterpret_cast<GpPrepared *>(prepared));
    return ready ? reinterpret_cast<GpPrepared *>(prepared) : nullptr;
}

// For a kernel whose need differs between the plans that share it. It has no static shared memory.
template <class Kernel>
bool allow_all_shared_bytes(const GpDevice *device, Kernel kernel, GError **error) {
    return allow_shared_bytes(device, kernel, cuda_device(device)->max_shared_bytes, error);
}
