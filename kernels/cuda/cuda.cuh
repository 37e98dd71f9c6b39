// What the files of the CUDA back end share.
#pragma once

#include <cuda_runtime.h>
#include <glib.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

extern "C" {
#include "kernels/device.h"
}

#define CUDA_DECLARE(type, name) type cuda_##name;
GP_OPERATIONS(CUDA_DECLARE)

struct CudaDevice {
    GpDevice base;
    int index;
    int multiprocessors;
    size_t max_shared_bytes; // per block
};

struct CudaStream {
    GpStream base;
    cudaStream_t handle;
};

inline const CudaDevice *cuda_device(const GpDevice *device) {
    return reinterpret_cast<const CudaDevice *>(device);
}

inline cudaStream_t cuda_handle(GpStream *stream) {
    return reinterpret_cast<CudaStream *>(stream)->handle;
}

// `action` completes "cannot ...".
bool cuda_check(cudaError_t status, const char *action, GError **error);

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

template <class Value, class Combine>
__device__ __forceinline__ Value warp_reduce(Value value, Combine combine) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0U, value, distance));
    return value;
}

template <class Value> __device__ __forceinline__ Value warp_sum(Value value) {
    return warp_reduce(value, [](Value a, Value b) { return a + b; });
}

// Lets a kernel have more than 48 KiB of shared memory.
template <class Kernel> bool allow_shared_bytes(Kernel kernel, size_t bytes, GError **error) {
    return cuda_check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(bytes)),
        "set a kernel's shared memory", error);
}
