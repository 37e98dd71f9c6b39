// The fit is all on the device, so that the stream never waits for the host.
#include "kernels/cuda/eigen.cuh"

extern "C" {
#include "kernels/ops/components.h"
}

namespace {

// By one warp.
__global__ void check_moments(const __grid_constant__ GpComponentsArgs args) {
    bool overflowed = false, is_due = gp_components_are_due(&args);
    for (int band = threadIdx.x; is_due && band < args.pixels.bands; band += 32)
        overflowed |= gp_band_has_overflowed(&args, band);
    overflowed = __any_sync(~0U, overflowed);
    for (size_t i = threadIdx.x;
         overflowed && i < gp_moments_bytes(args.pixels.bands) / sizeof(double); i += 32)
        args.moments[i] = 0;
    if (threadIdx.x == 0)
        *args.outcome = overflowed ? GP_MODEL_FAILED : GP_MODEL_KEPT;
}

// Scratch starts with Tridiagonal::posted and the solver's matrix.
__device__ __forceinline__ double *matrix_of(const GpComponentsArgs &args) {
    return args.scratch + size_t(args.pixels.bands) * (args.pixels.bands - 1);
}

__global__ void add_products(const __grid_constant__ GpComponentsArgs args) {
    size_t row = blockIdx.x, pitch = args.pixels.bands;
    double *matrix = matrix_of(args);
    for (size_t column = threadIdx.x; column <= row; column += blockDim.x)
        matrix[row * pitch + column] = matrix[column * pitch + row] =
            gp_add_product(&args, int(row), int(column));
    for (size_t i = threadIdx.x; i + 1 < pitch; i += blockDim.x)
        args.scratch[row * (pitch - 1) + i] = __longlong_as_double(-1);
}

// By a warp.
__device__ void store_vector(const GpComponentsArgs &args, const double *vector, double *stored) {
    int lane = threadIdx.x % 32, n = args.pixels.bands, first = n - 1;
    double largest = 0;
    for (int band = lane; band < n; band += 32)
        largest = fmax(largest, fabs(vector[band]));
    largest = warp_reduce(largest, [](double a, double b) { return fmax(a, b); });
    for (int band = lane; band < first; band += 32)
        first = fabs(vector[band]) >= largest - GP_SIGN_MARGIN ? band : first;
    double sign = vector[warp_reduce(first, [](int a, int b) { return min(a, b); })] < 0 ? -1 : 1;
    for (int band = lane; band < n; band += 32)
        stored[gp_stored_band(&args.pixels, band)] =
            gp_band_is_dead(&args.pixels, band) ? 0 : sign * vector[band];
}

// Of the totals' products, by a block.
__device__ __forceinline__ double largest_product(const GpComponentsArgs &args) {
    size_t n = args.pixels.bands;
    double largest = 1e-200;
    for (size_t band = threadIdx.x; band < n; band += blockDim.x)
        largest = fmax(largest, fabs(args.totals[(1 + n) * (1 + band)]));
    return block_greatest(largest);
}

// The last element of scratch says whether the first rows have proved too few.
__device__ __forceinline__ double &needs_all_rows(const GpComponentsArgs &args) {
    return args.scratch[gp_components_scratch_bytes(args.pixels.bands, args.model.components) /
                            sizeof(double) -
                        1];
}

// In these two, a block's room is in shared memory if it fits, and else after the matrix. They run
// once with `skipped` rows left out and, if there are any, again with `resumes`.
extern __shared__ double shared[];

template <bool Fits>
__global__ void __launch_bounds__(Tridiagonal::THREADS)
    tridiagonalise(const __grid_constant__ GpComponentsArgs args, int skipped, bool resumes) {
    int n = args.pixels.bands;
    double *after = matrix_of(args) + size_t(n) * n;
    Tridiagonal matrix = {n, matrix_of(args), after, reinterpret_cast<double2 *>(args.scratch),
                          Fits ? shared : after + 3 * n};
    if (resumes ? !needs_all_rows(args)
                : !gp_components_are_due(&args) || gp_earlier_total(&args, 0) + args.moments[0] < 2)
        return;
    if (!resumes)
        matrix.begin(1 / largest_product(args));
    matrix.reduce(resumes ? skipped : n - 1, resumes ? 0 : skipped);
}

// Adds the frame's mean and count to the totals, and clears the model. Returns whether there is a
// model to find.
__device__ __forceinline__ bool begin_fit(const GpComponentsArgs &args) {
    int t = threadIdx.x;
    if (t == 0)
        needs_all_rows(args) = 0;
    if (!gp_components_are_due(&args))
        return false;
    double pixels = gp_earlier_total(&args, 0) + args.moments[0];
    for (int band = t; band < args.pixels.bands; band += blockDim.x)
        gp_add_mean(&args, band);
    __syncthreads();
    if (t == 0) {
        args.totals[0] = pixels;
        if (pixels >= 2 && *args.outcome != GP_MODEL_FAILED)
            *args.outcome = GP_MODEL_FITTED;
    }
    size_t count = gp_pca_model_bytes(args.model.bands, args.model.components) / sizeof(double);
    for (size_t i = t; i < count; i += blockDim.x)
        gp_blank_model(&args.model, i, pixels);
    return pixels >= 2;
}

template <bool Fits>
__global__ void __launch_bounds__(Eigensolver::THREADS)
    fit(const __grid_constant__ GpComponentsArgs args, int skipped, bool resumes) {
    const GpPcaModel &model = args.model;
    int t = threadIdx.x, n = args.pixels.bands, wanted = int(model.components);
    if (resumes ? !needs_all_rows(args) : !begin_fit(args))
        return;
    double *after = matrix_of(args) + size_t(n) * n;
    Eigensolver solver = {n, resumes ? 0 : skipped, wanted, matrix_of(args), Fits ? shared : after};
    for (int i = t; Fits && i < 3 * n; i += blockDim.x)
        shared[i] = after[i];
    double largest = largest_product(args), pixels = args.totals[0];
    if (!solver.solve()) {
        if (t == 0)
            needs_all_rows(args) = 1;
        return;
    }
    for (int band = t; band < n; band += blockDim.x)
        gp_store_mean(&args, band);
    for (int k = t; k < wanted; k += blockDim.x)
        model.eigenvalues[k] =
            largest > 1e-200
                ? gp_component_variance(&args, k, pixels, solver.values[k] * largest,
                                        solver.vectors + size_t(k) * n, solver.values[0] * largest)
                : 0;
    for (int k = t / 32; k < wanted; k += Eigensolver::WARPS)
        store_vector(args, solver.vectors + size_t(k) * n, model.vectors + k * model.bands);
}

__global__ void set_weights(const __grid_constant__ GpComponentsArgs args) {
    for (size_t band = threadIdx.x; band < args.model.bands; band += blockDim.x)
        gp_set_weight(&args, blockIdx.x, band);
}

// The kernels' own shared memory is less than this.
constexpr size_t STATIC_BYTES = 1024;

// A warp for each row, if a multiprocessor is there for each block.
bool launch_tridiagonalise(GpStream *stream, const GpComponentsArgs *args, size_t room, int skipped,
                           bool resumes, GError **error) {
    size_t bands = args->pixels.bands, bytes = 3 * bands * sizeof(double);
    if (bytes > room)
        return launch(stream, tridiagonalise<false>, {1, Tridiagonal::THREADS}, error, *args,
                      skipped, resumes);
    size_t blocks = bands <= 64 ? 1
                                : std::min(gp_divide_up(bands, Tridiagonal::WARPS),
                                           size_t(cuda_device(stream->device)->multiprocessors));
    void *arguments[] = {const_cast<GpComponentsArgs *>(args), &skipped, &resumes};
    return allow_shared_bytes(stream->device, tridiagonalise<true>, room, error) &&
           cuda_check(cudaLaunchCooperativeKernel(
                          reinterpret_cast<const void *>(tridiagonalise<true>), unsigned(blocks),
                          Tridiagonal::THREADS, arguments, bytes, cuda_handle(stream)),
                      "launch a kernel", error);
}

} // namespace

bool cuda_components(GpStream *stream, const GpComponentsArgs *args, GError **error) {
    size_t bands = args->pixels.bands,
           room = cuda_device(stream->device)->max_shared_bytes - STATIC_BYTES,
           bytes = Eigensolver::room_needed(bands, args->model.components) * sizeof(double);
    bool fits = bytes <= room;
    size_t first_rows = std::max<size_t>(64, 3 * args->model.components + 16);
    int skipped = bands >= 2 * first_rows ? int(bands - first_rows) : 0;
    auto solve = [&](bool resumes) {
        return launch_tridiagonalise(stream, args, room, skipped, resumes, error) &&
               launch(stream, fits ? fit<true> : fit<false>,
                      {1, Eigensolver::THREADS, fits ? bytes : 0}, error, *args, skipped, resumes);
    };
    return allow_shared_bytes(stream->device, fit<true>, room, error) &&
           launch(stream, check_moments, {1, 32}, error, *args) &&
           (!args->moments || (launch(stream, add_products, {bands, 256}, error, *args) &&
                               solve(false) && (!skipped || solve(true)))) &&
           launch(stream, set_weights, {args->model.components, 256}, error, *args);
}
