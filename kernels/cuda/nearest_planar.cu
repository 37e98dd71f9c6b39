// The nearest angle in a cube as it is stored (BIL, BSQ or BIP), with one pass that also scales it.
//
// A lane has two pixels, and each warp of a block keeps 32 of their bands in registers. The warps
// add up their partial sums in shared memory, so every warp has the same totals and makes the same
// choices. A block stays with the same places of the scalings' period, which keeps those in cache.
#include "kernels/cuda/nearest_spectrum.cuh"

namespace {

constexpr int HELD = 32, CHUNK = 16, GROUP = 8, EACH = 2, PIXELS = 32 * EACH, PITCH = 16,
              MOST_TURNS = 8;

// A warp's room for partial sums, in floats. It also holds 32 x 34 halves of a transposed load.
constexpr int ROOM = 17 * 32;
static_assert(ROOM >= GROUP * PIXELS);

struct Walk {
    unsigned apart, columns; // from a lane's pixel to its next, and the blocks across that
    int turns, references;   // the latter rounded up to PITCH
};

// The library is kept as [group of PITCH references][band][reference of the group].
__host__ __device__ int place_of(int bands, int reference, int band) {
    return (reference / PITCH * ((bands + HELD - 1) / HELD * HELD) + band) * PITCH +
           reference % PITCH;
}

// Pixels past the end stand for the last.
template <class Stored>
__device__ __forceinline__ const Stored *address_of(const GpPixels &pixels, unsigned pixel,
                                                    unsigned band) {
    return static_cast<const Stored *>(pixels.data) +
           gp_pixel_offset(&pixels, min(pixel, unsigned(pixels.count) - 1)) + band * pixels.inner;
}

template <class Stored, bool Interleaved> struct Warp {
    const GpNearestArgs &args;
    const GpNearestSpec &spec;
    const Walk &walk;
    const float *library; // from the warp's first band on
    float *totals;        // in shared memory, as are the two after it
    int lane = threadIdx.x, warp = threadIdx.y, warps = blockDim.y;
    int count = min(args.pixels.bands - warp * HELD, HELD);
    float *scores = totals + 2 * warps * PIXELS, *partial = scores + walk.references * PIXELS;
    float values[EACH][HELD] = {};
    int exchanges = 0;

    template <class Body> __device__ __forceinline__ void each_band(Body body) const {
#pragma unroll
        for (int first = 0; first < HELD; first += CHUNK)
            if (first < count) {
#pragma unroll
                for (int i = first; i < first + CHUNK; i++)
                    body(i);
            }
    }

    // Where bands are neighbours, the lanes read those of 32 pixels from `first` on, and exchange
    // them 16 bits at a time.
    __device__ __forceinline__ void read_across(unsigned first, unsigned band, Stored *held) const {
        const GpPixels &pixels = args.pixels;
        first = min(first, unsigned(pixels.count) - 1);
        const Stored *from = spectrum_of<Stored>(pixels, first) + band;
        unsigned last = unsigned(pixels.count) - 1 - first;
        uint16_t halves[HELD][sizeof(Stored) / 2];
#pragma unroll
        for (unsigned i = 0; i < HELD; i++) {
            Stored value = __ldg(from + min(i, last) * pixels.stored_bands);
            memcpy(halves[i], &value, sizeof value);
        }
        auto *tile = reinterpret_cast<uint16_t(*)[34]>(partial + warp * ROOM);
#pragma unroll
        for (size_t half = 0; half < sizeof(Stored) / 2; half++) {
#pragma unroll
            for (int i = 0; i < HELD; i++)
                tile[i][lane] = halves[i][half];
            __syncwarp();
#pragma unroll
            for (int i = 0; i < HELD; i++)
                halves[i][half] = tile[lane][i];
            __syncwarp();
        }
        memcpy(held, halves, sizeof halves);
    }

    // `offset_of(i, step)` leads from band `base` to the warp's band i, with that step between
    // bands.
    template <class Offset>
    __device__ __forceinline__ void read(const unsigned (&firsts)[EACH], unsigned band,
                                         unsigned base, Offset offset_of) {
        const GpPixels &pixels = args.pixels;
        Stored held[EACH][HELD];
#pragma unroll
        for (int j = 0; j < EACH; j++) {
            if constexpr (Interleaved) {
                read_across(firsts[j], band, held[j]);
            } else {
                const Stored *from = address_of<Stored>(pixels, firsts[j] + lane, base);
#pragma unroll
                for (int i = 0; i < HELD; i++)
                    held[j][i] = __ldcs(from + offset_of(i, pixels.inner));
            }
        }
        const float2 *scalings = reinterpret_cast<const float2 *>(pixels.scalings) +
                                 ((firsts[0] + lane) % pixels.period + base * pixels.period);
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            float2 scaling = {0, 1};
            if (pixels.scalings)
                scaling = __ldg(scalings + offset_of(i, pixels.period));
#pragma unroll
            for (int j = 0; j < EACH; j++)
                values[j][i] = (held[j][i] - scaling.x) * scaling.y;
        }
    }

    // `firsts` are lane 0's pixels. Lane i has the stored index of the warp's band i, or -1 if that
    // is not to be used.
    __device__ __forceinline__ void load(const unsigned (&firsts)[EACH], int stored) {
        unsigned live = __ballot_sync(~0U, stored >= 0), own = max(stored, 0),
                 base = __shfl_sync(~0U, own, 0);
        if (__all_sync(~0U, stored == int(base) + lane)) {
            read(firsts, own, base, [](unsigned i, unsigned step) { return step * i; });
            return;
        }
        read(firsts, own, 0, [=](int i, unsigned step) { return __shfl_sync(~0U, own, i) * step; });
#pragma unroll
        for (int i = 0; i < EACH * HELD; i++)
            values[i % EACH][i / EACH] = live >> i / EACH & 1 ? values[i % EACH][i / EACH] : 0;
    }

    // Replaces each warp's sums with the block's.
    __device__ __forceinline__ void add_up(float (&sums)[EACH]) {
        auto *own = reinterpret_cast<float2 *>(totals + exchanges++ % 2 * warps * PIXELS) + lane;
        own[warp * 32] = {sums[0], sums[1]};
        __syncthreads();
        sums[0] = sums[1] = 0;
        for (int i = 0; i < warps; i++)
            sums[0] += own[i * 32].x, sums[1] += own[i * 32].y;
    }

    // The inverse lengths; NaN for a pixel that is zero or not finite. Values whose squares are
    // beyond float32 are scaled first.
    __device__ __forceinline__ void measure_lengths(float (&inverses)[EACH]) {
#pragma unroll 1
        for (int round = 0; round < 2; round++) {
            float squares[EACH] = {}, factors[EACH];
            each_band([&](int i) {
                for (int j = 0; j < EACH; j++)
                    squares[j] = fmaf(values[j][i], values[j][i], squares[j]);
            });
            add_up(squares);
            for (int j = 0; j < EACH; j++) {
                inverses[j] = squares[j] > 0 && squares[j] < INFINITY ? 1 / sqrtf(squares[j]) : NAN;
                factors[j] = squares[j] < 0x1p-90F   ? 0x1p100F
                             : squares[j] > 0x1p100F ? 0x1p-90F
                                                     : 1;
            }
            if (round > 0 || __all_sync(~0U, factors[0] == 1 && factors[1] == 1))
                break;
            each_band([&](int i) { values[0][i] *= factors[0], values[1][i] *= factors[1]; });
        }
    }

    // Leaves each pixel's dot products with a group of references in `scores`.
    __device__ __forceinline__ void score(int first) {
        float sums[GROUP][EACH] = {};
        const float *weights = library + place_of(spec.bands, first, 0);
        each_band([&](int i) {
#pragma unroll
            for (int k = 0; k < GROUP; k += 4) {
                float4 four = *reinterpret_cast<const float4 *>(weights + i * PITCH + k);
#pragma unroll
                for (int n = 0; n < 4 * EACH; n++)
                    sums[k + n / EACH][n % EACH] = fmaf(values[n % EACH][i], (&four.x)[n / EACH],
                                                        sums[k + n / EACH][n % EACH]);
            }
        });
        auto *own = reinterpret_cast<float2 *>(partial) + lane;
#pragma unroll
        for (int k = 0; k < GROUP; k++)
            own[(k * warps + warp) * 32] = {sums[k][0], sums[k][1]};
        __syncthreads();
        for (int k = warp; k < GROUP; k += warps) {
            float2 sum = {0, 0};
            for (int i = k * warps; i < (k + 1) * warps; i++)
                sum.x += own[i * 32].x, sum.y += own[i * 32].y;
            reinterpret_cast<float2 *>(scores)[(first + k) * 32 + lane] = sum;
        }
        __syncthreads();
    }

    __device__ __forceinline__ float score_of(int j, int reference) const {
        return scores[reference * PIXELS + EACH * lane + j];
    }

    // A bit for each reference that could be the nearest to pixel j.
    __device__ __forceinline__ uint64_t candidates(int j, float inverse) const {
        float best = -INFINITY, second = -INFINITY;
        int first = 0;
#pragma unroll 4
        for (int k = 0; k < spec.references; k++) {
            float own = score_of(j, k);
            first = own > best ? k : first;
            second = fmaxf(second, fminf(best, own)), best = fmaxf(best, own);
        }
        float enough = best - gp_cosine_margin(spec.bands) / inverse;
        uint64_t near = uint64_t(best >= enough) << first;
        for (int k = 0; second >= enough && k < spec.references; k++)
            near |= uint64_t(score_of(j, k) >= enough) << k;
        return near;
    }

    // Of a unit vector's sum with the reference and its difference from it, the shorter is
    // measured.
    __device__ __forceinline__ void search(const unsigned (&pixels)[EACH]) {
        float inverses[EACH], least[EACH] = {NAN, NAN};
        int nearest[EACH] = {};
        measure_lengths(inverses);
        for (int first = 0; first < spec.references; first += GROUP)
            score(first);
        uint64_t left[EACH] = {candidates(0, inverses[0]), candidates(1, inverses[1])};
        while (__any_sync(~0U, (left[0] | left[1]) != 0)) {
            float cosines[EACH], shorter[EACH] = {};
            int references[EACH];
#pragma unroll
            for (int j = 0; j < EACH; j++) {
                references[j] = max(__ffsll(left[j]) - 1, 0);
                cosines[j] = score_of(j, references[j]) * inverses[j];
                float factor = copysignf(inverses[j], cosines[j]);
                const float *other = library + place_of(spec.bands, references[j], 0);
                each_band([&](int i) {
                    float difference = fmaf(values[j][i], factor, -other[i * PITCH]);
                    shorter[j] = fmaf(difference, difference, shorter[j]);
                });
            }
            add_up(shorter);
#pragma unroll
            for (int j = 0; j < EACH; j++) {
                float longer = shorter[j] + 4 * fabsf(cosines[j]);
                bool is_acute = !signbit(cosines[j]);
                if (warp == j % warps && left[j]) {
                    float angle = gp_angle_between(is_acute ? shorter[j] : longer,
                                                   is_acute ? longer : shorter[j]);
                    if (!(angle >= least[j]))
                        least[j] = angle, nearest[j] = references[j];
                }
                left[j] &= left[j] - 1;
            }
        }
#pragma unroll
        for (int j = 0; j < EACH; j++)
            if (warp == j % warps && pixels[j] < args.pixels.count)
                gp_nearest_store(&args, pixels[j], nearest[j], least[j], spec.limit);
    }
};

// The library is copied to the start of shared memory if it `Fits`.
template <class Stored, bool Interleaved, bool Fits>
__global__ void __launch_bounds__(GP_MOST_PLANAR_BANDS)
    search_planes(const __grid_constant__ GpNearestArgs args,
                  const __grid_constant__ GpNearestSpec spec, const __grid_constant__ Walk walk) {
    extern __shared__ float4 shared[];
    const GpPixels &pixels = args.pixels;
    const auto *library = static_cast<const float4 *>(
        gp_has_dead_bands(&pixels) ? args.scratch : static_cast<const void *>(spec.library));
    int quads = Fits ? place_of(spec.bands, walk.references, 0) / 4 : 0;
    for (int i = threadIdx.y * 32 + threadIdx.x; i < quads; i += blockDim.y * 32)
        shared[i] = library[i]; // a barrier comes before its first use
    Warp<Stored, Interleaved> warp = {args, spec, walk,
                                      &(Fits ? shared : library)->x + threadIdx.y * HELD * PITCH,
                                      &shared[quads].x};
    int band = threadIdx.y * HELD + threadIdx.x;
    int stored =
        band < pixels.bands && !gp_band_is_dead(&pixels, band) ? gp_stored_band(&pixels, band) : -1;
    unsigned start = blockIdx.x % walk.columns * 32, column = start + threadIdx.x,
             row = blockIdx.x / walk.columns * walk.turns * EACH, count = unsigned(pixels.count);
#pragma unroll 1
    for (int turn = 0; turn < walk.turns && row * walk.apart + start < count; turn++, row += EACH) {
        unsigned firsts[EACH], own[EACH];
        for (int j = 0; j < EACH; j++) {
            firsts[j] = (row + j) * walk.apart + start;
            own[j] = column < walk.apart ? firsts[j] + threadIdx.x : count;
            unsigned ahead = firsts[j] + EACH * walk.apart + (Interleaved ? threadIdx.x : 0);
            if (turn + 1 < walk.turns)
                prefetch(address_of<Stored>(pixels, ahead, max(stored, 0)));
        }
        warp.load(firsts, stored);
        warp.search(own);
    }
}

// A warp for each reference. Scratch gets the library over the bands that are not dead.
__global__ void leave_out_dead_bands(const __grid_constant__ GpNearestArgs args,
                                     GpNearestSpec spec) {
    if (!gp_has_dead_bands(&args.pixels))
        return;
    auto value = [&](int band) {
        bool counts = band < spec.bands && !args.pixels.dead[band];
        return counts ? double(spec.library[place_of(spec.bands, blockIdx.x, band)]) : 0;
    };
    double squares = 0;
    for (int band = threadIdx.x; band < spec.bands; band += 32)
        squares += value(band) * value(band);
    squares = warp_sum(squares);
    for (int band = threadIdx.x; band - int(threadIdx.x) < spec.bands; band += 32)
        static_cast<float *>(args.scratch)[place_of(spec.bands, blockIdx.x, band)] =
            squares > 0 ? float(value(band) * rsqrt(squares)) : 0;
}

bool run(GpStream *stream, const GpNearestArgs *args, GError **error) {
    const GpNearestSpec &spec = reinterpret_cast<const Search *>(args->search)->spec;
    const GpPixels &pixels = args->pixels;
    size_t apart =
               gp_round_up(std::min<size_t>(gp_divide_up(pixels.count, EACH), 1024), pixels.period),
           columns = gp_divide_up(apart, 32), pairs = gp_divide_up(pixels.count, EACH * apart),
           enough = size_t(cuda_device(stream->device)->multiprocessors) * 8,
           turns = std::clamp<size_t>(columns * pairs / enough, 1, MOST_TURNS);
    Walk walk = {unsigned(apart), unsigned(columns), int(turns),
                 int(gp_round_up(spec.references, PITCH))};
    unsigned warps = gp_divide_up(spec.bands, HELD);
    size_t sums_bytes = ((2 * warps + walk.references) * PIXELS + warps * ROOM) * sizeof(float),
           all_bytes = sums_bytes + args->search->scratch_bytes;
    bool fits = all_bytes <= cuda_device(stream->device)->max_shared_bytes;
    Grid grid = {columns * gp_divide_up(pairs, turns), dim3(32, warps),
                 fits ? all_bytes : sums_bytes};
    return (!pixels.dead || launch(stream, leave_out_dead_bands, {size_t(walk.references), 32},
                                   error, *args, spec)) &&
           with_stored_type(pixels, [&](auto *data) {
               using Stored = StoredOf<decltype(data)>;
               auto *kernel = pixels.inner == 1 ? (fits ? search_planes<Stored, true, true>
                                                        : search_planes<Stored, true, false>)
                                                : (fits ? search_planes<Stored, false, true>
                                                        : search_planes<Stored, false, false>);
               return (grid.shared_bytes <= 48 << 10 ||
                       allow_all_shared_bytes(stream->device, kernel, error)) &&
                      launch(stream, kernel, grid, error, *args, spec, walk);
           });
}

} // namespace

GpPrepared *prepare_nearest_planar(GpDevice *device, const GpNearestSpec *spec, GError **error) {
    size_t pitch = gp_round_up(spec->references, PITCH), bands = spec->bands;
    std::vector<float> library(gp_round_up(bands, HELD) * pitch);
    for (size_t i = 0; i < spec->references * bands; i++)
        library[place_of(spec->bands, int(i / bands), int(i % bands))] = spec->library[i];
    auto *search = new_prepared<Search>(device);
    search->run = run;
    search->base.scratch_bytes = library.size() * sizeof(float);
    search->spec = *spec;
    search->spec.library = upload(&search->base, library, error);
    return keep_if(search->spec.library != nullptr, search);
}
