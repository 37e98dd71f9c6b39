#include "kernels/cuda/library_fft.cuh"

static bool cufft_check(cufftResult status, const char *action, GError **error) {
    if (status == CUFFT_SUCCESS)
        return true;
    if (status == CUFFT_ALLOC_FAILED)
        return gp_fail(error, GP_ERROR_MEMORY, "not enough device memory for cuFFT to %s", action);
    // Only a device that has stopped working costs more than the frame.
    cudaGetLastError();
    size_t available = 0, total = 0;
    if (!cuda_check(cudaMemGetInfo(&available, &total), action, error))
        return false;
    if (available < size_t(256) << 20)
        return gp_fail(error, GP_ERROR_MEMORY, "not enough device memory for cuFFT to %s", action);
    return gp_fail(error, GP_ERROR_DATA, "cuFFT cannot %s (status %d)", action, int(status));
}

bool LibraryFft::init(size_t length, size_t lines, GError **error) {
    long long size = length;
    created = cufft_check(cufftCreate(&plan), "start", error);
    return created && cufft_check(cufftSetAutoAllocation(plan, 0), "plan a transform", error) &&
           cufft_check(cufftMakePlanMany64(plan, 1, &size, nullptr, 1, size, nullptr, 1, size,
                                           CUFFT_C2C, lines, &work_bytes),
                       "plan a transform", error);
}

void LibraryFft::clear() {
    if (created && cufftDestroy(plan) != CUFFT_SUCCESS)
        g_debug("cuFFT cannot destroy a plan");
    created = false;
}

bool LibraryFft::run(GpStream *stream, void *lines, void *work, int direction,
                     GError **error) const {
    auto *data = static_cast<cufftComplex *>(lines);
    return cufft_check(cufftSetStream(plan, cuda_handle(stream)), "take a stream", error) &&
           (work_bytes == 0 ||
            cufft_check(cufftSetWorkArea(plan, work), "take a work area", error)) &&
           cufft_check(cufftExecC2C(plan, data, data, direction), "run a transform", error);
}
