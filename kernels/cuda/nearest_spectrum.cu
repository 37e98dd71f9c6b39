// One kernel scores all the references in half precision, as GpCentredLibrary describes, and then
// finds the exact angle or distance to each that could be the nearest. Rounding to halves moves a
// score by at most 2^-10 of the product of the two centred vectors' lengths, which is little when
// spectra are alike.
#include "kernels/cuda/nearest_spectrum.cuh"
#include "kernels/cuda/tensor_core.cuh"

namespace {

constexpr int THREADS = 256, PIXELS = 128;

// A warp screens 64 pixels against a word of 32 references. A block chooses after each page of
// words.
constexpr int WORD = 32, PAGE = 16, WARP_PIXELS = 64,
              WORDS_AT_ONCE = THREADS / 32 / (PIXELS / WARP_PIXELS);

// Outside the product, a pixel has this many lanes, each with four bands at a time.
constexpr int LANES = 8, BATCH = 4, PIXELS_AT_ONCE = THREADS / LANES;

constexpr float NO_SCORE = -1e30F;

// A centred pixel is shortened to this, to fit in halves. The biases then count too much, but by
// less than the margin has to spare.
constexpr float LONGEST = 0x1p14F;

struct Library {
    int bands, padded_bands; // the latter to a multiple of 32, as are the rows of these arrays
    int references, words;
    bool is_euclidean;
    float limit, scale, zoom;
    float margin_per_length; // times the centred pixel's, the most that rounding can reorder scores
    const float *spectra, *mean, *biases;
    const uint4 *factors; // the centred library, as [word][16 bands][half of the word][lane]
};

// A word's best score for one pixel, and a bit for each reference within the margin of that.
struct Candidates {
    float best;
    uint8_t near[4];

    __device__ __forceinline__ uint32_t bits() const {
        uint32_t all;
        memcpy(&all, near, sizeof all);
        return all;
    }
};

template <class Stored>
using Wide = std::conditional_t<std::is_same_v<Stored, float>, double, float>;

// The centred pixels follow this, with rows padded to keep them off each other's banks.
template <class Stored> struct alignas(16) Shared {
    // After a page's words comes the best of the earlier ones, whose references are yet to be
    // measured: a later page usually rules them out.
    Candidates candidates[PIXELS][PAGE + 1];
    Wide<Stored> scales[PIXELS]; // bring a pixel to the library's units; 0 for one with no result
    float margins[PIXELS];
    float least[PIXELS]; // angle or squared distance
    uint16_t nearest[PIXELS], best_words[PIXELS];
};

__host__ __device__ int row_pitch(const Library &library) {
    return library.padded_bands + 8;
}

template <class Stored, bool IsEuclidean> struct Block {
    struct alignas(4 * sizeof(Stored)) Quad {
        Stored at[4];
    };

    const GpNearestArgs &args;
    const Library &library;
    Shared<Stored> &shared;
    __half *rows = reinterpret_cast<__half *>(&shared + 1);
    size_t first = size_t(blockIdx.x) * PIXELS;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, part = threadIdx.x % LANES;

    // Calls `body` with each of this lane's quads of a pixel's bands, and those of `table`.
    template <class Body>
    __device__ __forceinline__ void walk(int pixel, const float *table, Body body) const {
        const GpPixels &pixels = args.pixels;
        const Stored *spectrum = spectrum_of<Stored>(pixels, min(first + pixel, pixels.count - 1));
        bool whole_quads = !pixels.used && (pixels.stored_bands | pixels.bands) % 4 == 0;
        for (int start = 4 * part; start < library.padded_bands; start += 4 * LANES * BATCH) {
            Quad quads[BATCH] = {};
            float4 others[BATCH] = {};
#pragma unroll
            for (int i = 0, band = start; i < BATCH; i++, band += 4 * LANES) {
                if (band < library.bands && table)
                    others[i] = __ldg(reinterpret_cast<const float4 *>(table + band));
                if (band < library.bands && whole_quads)
                    quads[i] = *reinterpret_cast<const Quad *>(spectrum + band);
            }
            if (!whole_quads) {
#pragma unroll
                for (int i = 0; i < 4 * BATCH; i++)
                    if (int band = start + i / 4 * 4 * LANES + i % 4; band < library.bands)
                        quads[i / 4].at[i % 4] = spectrum[gp_stored_band(&pixels, band)];
            }
#pragma unroll
            for (int i = 0, band = start; i < BATCH; i++, band += 4 * LANES)
                if (band < library.padded_bands)
                    body(band, quads[i].at, &others[i].x);
        }
    }

    // Gives `zoom` too: what the pixel's difference from the mean is multiplied by.
    __device__ __forceinline__ Wide<Stored> find_scale(int pixel, float &zoom) const {
        if (IsEuclidean) {
            float squares = squared_distance(pixel, library.mean);
            zoom = fminf(library.zoom, LONGEST * rsqrtf(squares));
            return squares < INFINITY ? library.scale : 0;
        }
        Wide<Stored> squares = 0;
        walk(pixel, nullptr, [&](int, const Stored *values, const float *) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                squares += Wide<Stored>(values[i]) * Wide<Stored>(values[i]);
        });
        squares = warp_sum<LANES>(squares);
        zoom = 1;
        return squares > 0 && squares < INFINITY ? rsqrt(squares) : 0;
    }

    template <class Scale>
    __device__ __forceinline__ float store_centred(int pixel, Scale scale, float zoom) const {
        float squares = 0;
        walk(pixel, library.mean, [&](int band, const Stored *values, const float *mean) {
            float centred[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                centred[i] = (float(values[i] * scale) - mean[i]) * zoom;
                squares += centred[i] * centred[i];
            }
            struct alignas(8) Halves {
                __half2 low, high;
            };
            *reinterpret_cast<Halves *>(rows + pixel * row_pitch(library) +
                                        band) = {__floats2half2_rn(centred[0], centred[1]),
                                                 __floats2half2_rn(centred[2], centred[3])};
        });
        return sqrtf(warp_sum<LANES>(squares));
    }

    __device__ __forceinline__ void load(int pixel) const {
        float zoom;
        Wide<Stored> scale = find_scale(pixel, zoom);
        float length = std::is_same_v<Stored, float> && IsEuclidean
                           ? store_centred(pixel, float(scale), zoom)
                           : store_centred(pixel, scale, zoom);
        if (part == 0) {
            shared.scales[pixel] = scale;
            shared.margins[pixel] =
                library.margin_per_length * length + gp_cosine_margin(library.bands);
            shared.candidates[pixel][PAGE] = {NO_SCORE, {}};
            shared.least[pixel] = NAN, shared.nearest[pixel] = shared.best_words[pixel] = 0;
        }
    }

    // The factors are ordered so that a lane's eight columns are eight references in a row.
    __device__ __forceinline__ void screen(int word) const {
        int top = warp / WORDS_AT_ONCE * WARP_PIXELS, steps = library.padded_bands / 16;
        float scores[WARP_PIXELS / 16][4][4];
#pragma unroll
        for (int i = 0; i < WARP_PIXELS; i++)
            scores[i / 16][i / 4 % 4][i % 4] =
                __ldg(library.biases + word * WORD + lane % 4 * 8 + i / 4 % 4 * 2 + i % 2);
        const uint4 *factors = library.factors + size_t(word) * steps * 64 + lane;
        const __half *own = rows + (top + lane % 16) * row_pitch(library) + lane / 16 * 8;
        uint4 next[] = {__ldg(factors), __ldg(factors + 32)};
#pragma unroll 2
        for (int step = 0; step < steps; step++, own += 16) {
            uint2 right[] = {{next[0].x, next[0].y},
                             {next[0].z, next[0].w},
                             {next[1].x, next[1].y},
                             {next[1].z, next[1].w}};
            factors += step + 1 < steps ? 64 : 0;
            next[0] = __ldg(factors), next[1] = __ldg(factors + 32);
#pragma unroll
            for (int down = 0; down < WARP_PIXELS / 16; down++) {
                uint4 left = load_left_factor(own + 16 * down * row_pitch(library));
#pragma unroll
                for (int across = 0; across < 4; across++)
                    multiply_add(left, right[across], scores[down][across]);
            }
        }
#pragma unroll
        for (int j = 0; j < WARP_PIXELS / 8; j++) {
            auto score = [&](int i) { return scores[j / 2][i / 2][j % 2 * 2 + i % 2]; };
            int pixel = top + 8 * j + lane / 4;
            float best = score(0);
#pragma unroll
            for (int i = 1; i < 8; i++)
                best = fmaxf(best, score(i));
            Candidates &entry = shared.candidates[pixel][word % PAGE];
            float margin = shared.margins[pixel];
            if (!__any_sync(~0U, best >= shared.candidates[pixel][PAGE].best - margin)) {
                if (lane % 4 == 0)
                    entry.best = NO_SCORE;
                continue;
            }
            best = warp_reduce<4>(best, [](float a, float b) { return fmaxf(a, b); });
            float enough = best - margin;
            unsigned near = 0;
#pragma unroll
            for (int i = 0; i < 8; i++)
                near |= score(i) >= enough ? 1 << i : 0;
            entry.near[lane % 4] = near;
            if (lane % 4 == 0)
                entry.best = best;
        }
    }

    // These two are 0 without `other`.
    __device__ __forceinline__ float squared_distance(int pixel, const float *other) const {
        float squares = 0;
        if (other)
            walk(pixel, other, [&](int, const Stored *values, const float *others) {
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    float difference = fmaf(values[i], library.scale, -others[i]);
                    squares += difference * difference;
                }
            });
        return warp_sum<LANES>(squares);
    }

    __device__ __forceinline__ float exact_angle(int pixel, const float *other) const {
        Wide<Stored> scale = shared.scales[pixel];
        float difference = 0, sum = 0;
        if (other)
            walk(pixel, other, [&](int, const Stored *values, const float *others) {
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    float own = float(values[i] * scale);
                    difference += (own - others[i]) * (own - others[i]);
                    sum += (own + others[i]) * (own + others[i]);
                }
            });
        return gp_angle_between(warp_sum<LANES>(difference), warp_sum<LANES>(sum));
    }

    // Measures the references that `left` has a bit for, in each of the pixel's lanes: those of the
    // two words in `words`, which have a half of it each.
    __device__ __forceinline__ void measure(int pixel, uint64_t left, const int (&words)[2]) const {
        float least = shared.least[pixel];
        int nearest = shared.nearest[pixel];
        while (__any_sync(~0U, left != 0)) {
            int bit = __ffsll(left) - 1,
                own = left ? (bit < WORD ? words[0] : words[1]) * WORD + bit % WORD : INT32_MAX;
            int reference = warp_reduce<LANES>(own, [](int a, int b) { return min(a, b); });
            left &= own == reference ? left - 1 : left;
            const float *other = reference < library.references
                                     ? library.spectra + size_t(reference) * library.padded_bands
                                     : nullptr;
            float exact = IsEuclidean ? squared_distance(pixel, other) : exact_angle(pixel, other);
            if (other && (!(exact >= least) || (exact == least && reference < nearest)))
                least = exact, nearest = reference;
        }
        __syncwarp();
        if (part == 0)
            shared.least[pixel] = least, shared.nearest[pixel] = uint16_t(nearest);
    }

    // Each of a pixel's lanes has two words of the page. A word that beats the best of the earlier
    // pages changes places with it. The best is measured after the last page, unless that is the
    // only one.
    __device__ __forceinline__ void choose(int pixel, int first_word) const {
        Candidates own[2], kept = shared.candidates[pixel][PAGE];
        int words[2], kept_word = shared.best_words[pixel];
        float best = kept.best;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            words[i] = first_word + 2 * part + i;
            own[i] = words[i] < library.words ? shared.candidates[pixel][2 * part + i]
                                              : Candidates{NO_SCORE, {}};
            best = fmaxf(best, own[i].best);
        }
        best = warp_reduce<LANES>(best, [](float a, float b) { return fmaxf(a, b); });
        bool has_pages = library.words > PAGE;
        int winner = !has_pages ? -1
                                : warp_reduce<LANES>(own[0].best == best   ? words[0]
                                                     : own[1].best == best ? words[1]
                                                                           : INT32_MAX,
                                                     [](int a, int b) { return min(a, b); });
        __syncwarp();
        float enough = shared.scales[pixel] != 0 ? best - shared.margins[pixel] : INFINITY;
        uint64_t left = 0;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            if (words[i] == winner) {
                shared.candidates[pixel][PAGE] = own[i];
                shared.best_words[pixel] = uint16_t(winner);
                own[i] = kept, words[i] = kept_word;
            }
            left |= own[i].best >= enough ? uint64_t(own[i].bits()) << WORD * i : 0;
        }
        bool is_last = has_pages && first_word + PAGE >= library.words;
#pragma unroll 1
        for (int round = 0; round <= is_last; round++) {
            measure(pixel, left, words);
            __syncwarp();
            kept = shared.candidates[pixel][PAGE];
            left = part == 0 && kept.best >= enough ? kept.bits() : 0;
            words[0] = shared.best_words[pixel];
        }
    }
};

template <class Stored, bool IsEuclidean>
__global__ void __launch_bounds__(THREADS, 2)
    find_nearest(const __grid_constant__ GpNearestArgs args,
                 const __grid_constant__ Library library) {
    extern __shared__ uint4 memory[];
    auto &shared = *reinterpret_cast<Shared<Stored> *>(memory);
    Block<Stored, IsEuclidean> block = {args, library, shared};
    int count = int(min(size_t(PIXELS), args.pixels.count - block.first));
    prefetch_all(spectrum_of<Stored>(args.pixels, block.first), count * args.pixels.stored_bands);
    for (int pixel = threadIdx.x / LANES; pixel < PIXELS; pixel += PIXELS_AT_ONCE)
        block.load(pixel);
    __syncthreads();
    for (int page = 0; page < library.words; page += PAGE) {
        for (int word = page + block.warp % WORDS_AT_ONCE; word < min(page + PAGE, library.words);
             word += WORDS_AT_ONCE)
            block.screen(word);
        __syncthreads();
        for (int pixel = threadIdx.x / LANES; pixel < PIXELS; pixel += PIXELS_AT_ONCE)
            block.choose(pixel, page);
        __syncthreads();
    }
    if (int pixel = threadIdx.x; pixel < count)
        gp_nearest_store(&args, block.first + pixel, shared.nearest[pixel],
                         IsEuclidean ? gp_distance_of(shared.least[pixel], library.scale)
                                     : shared.least[pixel],
                         library.limit);
}

template <class Stored> auto *kernel_for(const Library &library) {
    return library.is_euclidean ? find_nearest<Stored, true> : find_nearest<Stored, false>;
}

size_t shared_bytes(const Library &library) {
    return sizeof(Shared<float>) + PIXELS * row_pitch(library) * sizeof(__half);
}

struct FusedSearch {
    Search common;
    Library library;
};

// Where screen() looks for a band of a reference, in halves.
size_t factor_position(const Library &library, size_t reference, size_t band) {
    size_t across = reference % 8 / 2, column = reference % WORD / 8 * 2 + reference % 2;
    size_t step = reference / WORD * (library.padded_bands / 16) + band / 16;
    size_t lane = column * 4 + band % 8 / 2;
    return (step * 64 + across / 2 * 32 + lane) * 8 + across % 2 * 4 + band % 16 / 8 * 2 + band % 2;
}

bool upload_library(GpPrepared *base, const GpNearestSpec *spec, Library &library, GError **error) {
    g_auto(GpCentredLibrary) host = {};
    if (!gp_centre_library(spec, &host, error))
        return false;
    size_t bands = spec->bands, pitch = library.padded_bands, references = spec->references;
    std::vector<float> spectra(references * pitch), mean(pitch),
        biases(library.words * WORD, NO_SCORE);
    std::vector<__half> factors(biases.size() * pitch, __half(0.0F));
    std::copy_n(host.mean, bands, mean.begin());
    std::copy_n(host.biases, references, biases.begin());
    for (size_t reference = 0, i = 0; reference < references; reference++) {
        for (size_t band = 0; band < bands; band++, i++) {
            spectra[reference * pitch + band] = spec->library[i];
            factors[factor_position(library, reference, band)] = __float2half(host.centred[i]);
        }
    }
    library.zoom = host.zoom;
    library.margin_per_length = 2.1e-3F * host.radius + 2e-6F; // the latter for subnormal halves
    return (library.spectra = upload(base, spectra, error)) &&
           (library.mean = upload(base, mean, error)) &&
           (library.biases = upload(base, biases, error)) &&
           (library.factors = reinterpret_cast<const uint4 *>(upload(base, factors, error)));
}

bool run(GpStream *stream, const GpNearestArgs *args, GError **error) {
    const Library &library = reinterpret_cast<const FusedSearch *>(args->search)->library;
    Grid grid = {gp_divide_up(args->pixels.count, PIXELS), THREADS, shared_bytes(library)};
    return with_stored_type(args->pixels, [&](auto *data) {
        return launch(stream, kernel_for<StoredOf<decltype(data)>>(library), grid, error, *args,
                      library);
    });
}

// Whether measuring every distance is quicker than scoring first. With a few bands, it is also
// usual for many references to be too close for halves to tell apart.
bool is_direct(const GpNearestSpec *spec) {
    return spec->is_euclidean &&
           (spec->bands <= 4 || spec->references <= 32 || spec->bands * spec->references <= 2048);
}

GpPrepared *prepare_search(GpDevice *device, const GpNearestSpec *spec, GError **error) {
    if (is_direct(spec)) {
        auto *search = new_prepared<Search>(device);
        search->run = search_every_distance;
        return &search->base;
    }
    Library library = {};
    library.bands = spec->bands, library.padded_bands = int(gp_round_up(spec->bands, 4 * LANES));
    library.references = spec->references,
    library.words = int(gp_divide_up(spec->references, WORD));
    library.is_euclidean = spec->is_euclidean;
    library.limit = spec->limit, library.scale = spec->scale;
    if (spec->every_angle || shared_bytes(library) > cuda_device(device)->max_shared_bytes)
        return prepare_nearest_library(device, spec, error);
    auto *search = new_prepared<FusedSearch>(device);
    *search = {{search->common.base, run}, library};
    return keep_if(upload_library(&search->common.base, spec, search->library, error) &&
                       allow_all_shared_bytes(device, kernel_for<int16_t>(library), error) &&
                       allow_all_shared_bytes(device, kernel_for<uint16_t>(library), error) &&
                       allow_all_shared_bytes(device, kernel_for<float>(library), error),
                   search);
}

} // namespace

GpPrepared *cuda_prepare_nearest_spectrum(GpDevice *device, const GpNearestSpec *spec,
                                          GError **error) {
    if (spec->is_planar)
        return prepare_nearest_planar(device, spec, error);
    auto *search = reinterpret_cast<Search *>(prepare_search(device, spec, error));
    if (!search)
        return nullptr;
    bool needs_exact = spec->allows_dead_bands || is_direct(spec);
    auto *prepare_exact = spec->is_euclidean ? prepare_every_distance : prepare_live_bands;
    return keep_if(!needs_exact || prepare_exact(search, spec, error), search);
}

bool cuda_nearest_spectrum(GpStream *stream, const GpNearestArgs *args, GError **error) {
    const auto *search = reinterpret_cast<const Search *>(args->search);
    auto *search_live = search->spec.is_euclidean ? search_live_distances : search_live_bands;
    return search->run(stream, args, error) &&
           (!args->pixels.dead || search->spec.is_planar || search->run == search_every_distance ||
            search_live(stream, args, error));
}
