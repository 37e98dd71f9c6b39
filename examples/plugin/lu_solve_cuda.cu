// The CUDA code of `lu_solve`: cuBLAS's batched factorisation, on copies in scratch.
#include "lu_solve.h"

#include <cublas_v2.h>

#include <cstdio>

namespace {

constexpr int THREADS = 256, BLOCKS = 1024;

// The parts of a frame's scratch, with the widest elements first so that all are aligned.
struct Scratch {
    float **matrices, **solutions;
    float *factors;
    int *pivots, *outcomes, *singular;

    Scratch(void *memory, size_t n, size_t count)
        : matrices(static_cast<float **>(memory)), solutions(matrices + count),
          factors(reinterpret_cast<float *>(solutions + count)),
          pivots(reinterpret_cast<int *>(factors + count * n * n)), outcomes(pivots + count * n),
          singular(outcomes + count) {}

    static size_t bytes(size_t n, size_t count) {
        return count * (2 * sizeof(float *) + n * n * sizeof(float) + (n + 1) * sizeof(int)) +
               sizeof(int);
    }
};

__global__ void copy_systems(Scratch scratch, const float *matrix, const float *rhs, float *x,
                             size_t n, size_t count, float ridge) {
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count * n * n; i += BLOCKS * THREADS) {
        scratch.factors[i] = matrix[i] + (i / n % n == i % n ? ridge : 0);
        if (i < count * n)
            x[i] = rhs[i];
        if (i < count)
            scratch.matrices[i] = scratch.factors + i * n * n, scratch.solutions[i] = x + i * n;
        if (i == 0)
            *scratch.singular = 0;
    }
}

__global__ void count_singular(Scratch scratch, size_t count) {
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += BLOCKS * THREADS)
        if (scratch.outcomes[i] != 0)
            atomicAdd(scratch.singular, 1);
}

bool check(cudaError_t status, char *message) {
    if (status != cudaSuccess)
        snprintf(message, GPIPE_MESSAGE_BYTES, "CUDA: %s", cudaGetErrorString(status));
    return status == cudaSuccess;
}

bool check(cublasStatus_t status, char *message) {
    if (status != CUBLAS_STATUS_SUCCESS)
        snprintf(message, GPIPE_MESSAGE_BYTES, "cuBLAS: %s", cublasGetStatusString(status));
    return status == CUBLAS_STATUS_SUCCESS;
}

} // namespace

bool lu_prepare_cuda(gpipe_setup *setup) {
    auto *self = static_cast<LuSolve *>(setup->self);
    cublasHandle_t blas = nullptr;
    bool ok = check(cublasCreate(&blas), setup->message);
    self->blas = blas;
    setup->scratch_bytes = Scratch::bytes(self->n, self->count);
    return ok;
}

bool lu_enqueue_cuda(const gpipe_work *work) {
    const auto *self = static_cast<const LuSolve *>(work->self);
    auto stream = static_cast<cudaStream_t>(work->stream);
    auto blas = static_cast<cublasHandle_t>(self->blas);
    int n = self->n, count = self->count, refused = 0;
    Scratch scratch(work->scratch, n, count);
    copy_systems<<<BLOCKS, THREADS, 0, stream>>>(
        scratch, static_cast<const float *>(work->inputs[0]->data),
        static_cast<const float *>(work->inputs[1]->data),
        static_cast<float *>(work->outputs[0]->data), n, count, float(self->ridge));
    if (!check(cudaGetLastError(), work->message) ||
        !check(cublasSetStream(blas, stream), work->message) ||
        !check(cublasSgetrfBatched(blas, n, scratch.matrices, n, scratch.pivots, scratch.outcomes,
                                   count),
               work->message) ||
        !check(cublasSgetrsBatched(blas, CUBLAS_OP_T, n, 1, scratch.matrices, n, scratch.pivots,
                                   scratch.solutions, n, &refused, count),
               work->message))
        return false;
    count_singular<<<BLOCKS, THREADS, 0, stream>>>(scratch, count);
    return check(cudaGetLastError(), work->message) &&
           check(cudaMemcpyAsync(work->host_scratch, scratch.singular, sizeof(int),
                                 cudaMemcpyDeviceToHost, stream),
                 work->message);
}

void lu_clear_cuda(void *data) {
    if (void *blas = static_cast<LuSolve *>(data)->blas)
        cublasDestroy(static_cast<cublasHandle_t>(blas));
}
