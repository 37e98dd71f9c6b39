// One block does the fit, so that the stream never waits for the host.
#include "kernels/cuda/eigen.cuh"

namespace {

// Up to this many bands, the solver's vectors are in shared memory.
constexpr int FEW_BANDS = 512;

// The solver's matrix is at the start of scratch.
__global__ void add_products(const __grid_constant__ GpComponentsArgs args) {
    int row = blockIdx.x, n = args.pixels.bands;
    for (int column = threadIdx.x; column <= row; column += blockDim.x)
        args.scratch[row * n + column] = args.scratch[column * n + row] =
            gp_add_product(&args, row, column);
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
        stored[gp_stored_band(&args.pixels, band)] = sign * vector[band];
}

template <bool Few>
__global__ void __launch_bounds__(Eigensolver::THREADS)
    fit(const __grid_constant__ GpComponentsArgs args) {
    __shared__ double partial[Eigensolver::THREADS],
        room[Few ? Eigensolver::ROOM_PER_ROW * FEW_BANDS : 1];
    const GpPcaModel &model = args.model;
    int t = threadIdx.x, n = args.pixels.bands, wanted = int(model.components);
    if (t == 0)
        *args.outcome = GP_MODEL_KEPT;
    if (!gp_components_are_due(&args))
        return;
    double *matrix = args.scratch, *values = matrix + n * n, *rest = values + n;
    Eigensolver solver = {n,
                          wanted,
                          matrix,
                          Few ? room : rest,
                          partial,
                          values,
                          rest + Eigensolver::ROOM_PER_ROW * n};
    double pixels = gp_earlier_total(&args, 0) + args.moments[0], largest = 1e-200;
    for (int band = t; band < n; band += blockDim.x) {
        gp_add_mean(&args, band);
        largest = fmax(largest, isfinite(matrix[band * n + band]) ? fabs(matrix[band * n + band])
                                                                  : INFINITY);
    }
    largest = solver.reduce(largest, [](double a, double b) { return fmax(a, b); });
    bool failed = pixels >= 2 && largest == INFINITY;
    if (t == 0) {
        args.totals[0] = pixels;
        *args.outcome = failed ? GP_MODEL_FAILED : pixels < 2 ? GP_MODEL_KEPT : GP_MODEL_FITTED;
    }
    for (size_t i = t; i < gp_pca_model_bytes(model.bands, wanted) / sizeof(double);
         i += blockDim.x)
        gp_blank_model(&model, i, failed ? 0 : pixels);
    if (failed || pixels < 2)
        return;
    block_map<8>(
        n * n, [=](int i) { return matrix[i]; },
        [=, inverse = 1 / largest](int i, double entry) { matrix[i] = entry * inverse; });
    solver.solve();
    for (int band = t; band < n; band += blockDim.x)
        model.mean[gp_stored_band(&args.pixels, band)] = args.totals[1 + band];
    for (int k = t; k < wanted; k += blockDim.x)
        model.eigenvalues[k] = largest > 1e-200 ? fmax(values[k], 0.0) * largest / (pixels - 1) : 0;
    for (int k = t / 32; k < wanted; k += Eigensolver::WARPS)
        store_vector(args, solver.vectors + size_t(k) * n, model.vectors + k * model.bands);
}

__global__ void set_weights(const __grid_constant__ GpComponentsArgs args) {
    for (size_t band = threadIdx.x; band < args.model.bands; band += blockDim.x)
        gp_set_weight(&args, blockIdx.x, band);
}

} // namespace

bool cuda_components(GpStream *stream, const GpComponentsArgs *args, GError **error) {
    size_t bands = args->pixels.bands;
    return (!args->moments || launch(stream, add_products, {bands, 256}, error, *args)) &&
           launch(stream, bands <= FEW_BANDS ? fit<true> : fit<false>, {1, Eigensolver::THREADS},
                  error, *args) &&
           launch(stream, set_weights, {args->model.components, 256}, error, *args);
}
