// A spectral filter with transforms in shared memory and the work between them fused.
//
// One kernel transforms a column, applies its gains and transforms it back. The other takes one or
// two quads of real rows, each as two complex lines, and does all that lies between two runs of the
// first. The half spectrum is stored by columns, so that a quad fills a memory sector.
//
// In a volume, the first kernel's work takes three: along y, along z with the gains, and back along
// y. Only the slices and rows of one period are worked on, and the kernels across them repeat them.
#include "kernels/cuda/shared_fft.cuh"
#include "kernels/cuda/spectral_filter.cuh"

#include <bit>

namespace {

constexpr int ROWS = 4;

// A block that takes several lines of a volume has up to this many points.
constexpr int BLOCK_POINTS = 4096;

struct Plane {
    SharedFft along_x, along_y, along_z;
    int quads, y_lines, z_lines; // of a block; the last is a power of two
    int columns, pitch;          // of a slice's spectrum
    int period, rows;            // along y, and that rounded up to whole blocks
    const ushort2 *places;       // for each column, of its frequency and the opposite one in a line
    const float2 *gains;         // for each block that applies them, in gain_position's order

    __host__ __device__ size_t points() const {
        return size_t(columns) * pitch;
    }

    // The row of the period that a column has at y.
    __device__ __forceinline__ int fold(int y) const {
        return gp_spectral_fold(y, period, along_y.length);
    }
};

enum class Step { LOAD, DIVIDE, CORRECT, NOTHING };

// The images that Richardson-Lucy keeps have the rows of a quad interleaved.
struct RowWork {
    Step step;
    float2 *spectrum;
    bool is_last; // it stores the result, and leaves no spectrum
    const float *in;
    float *out;
    float4 *observed, *estimate;
    int *any_missing;
    const float4 *earlier; // for a correction to extrapolate from, or null
    float4 *latest;        // then gets the result before that
};

struct Quad {
    const GpSpectralLayout &l;
    const Plane &plane;
    const RowWork &work;
    float2 *shared;
    int z, quad;
    int top = quad * ROWS, apart = plane.along_x.line_pitch();
    size_t start =
        (size_t(z) * (plane.rows / ROWS) + quad) * l.transform.x; // in the interleaved images

    __device__ __forceinline__ float4 get(int x) const {
        const float2 *first = shared + plane.along_x.place(x);
        return {first->x, first->y, first[apart].x, first[apart].y};
    }

    __device__ __forceinline__ void set(int x, float4 values) const {
        float2 *first = shared + plane.along_x.place(x);
        first[0] = {values.x, values.y}, first[apart] = {values.z, values.w};
    }

    __device__ __forceinline__ void load() const {
        int ys[ROWS], slice = gp_spectral_source(&l, z, 0, 0).z;
#pragma unroll
        for (int j = 0; j < ROWS; j++)
            ys[j] = top + j < l.transform.y ? gp_spectral_source(&l, 0, top + j, 0).y : -1;
        auto source = [&](int x) { return gp_spectral_source(&l, 0, 0, x).x; };
        bool missing = false;
        block_map<4>(
            l.transform.x,
            [&](int x) {
                auto read = [&, from = source(x)](int j) {
                    return gp_spectral_read(&l, work.in, {slice, ys[j], from});
                };
                return float4{read(0), read(1), read(2), read(3)};
            },
            [&](int x, float4 values) {
                missing |= !gp_is_finite(0 * values.x + 0 * values.y + 0 * values.z + 0 * values.w);
                set(x, values);
            });
        if (missing)
            *work.any_missing = 1;
        for (int x = threadIdx.x; missing && x < l.transform.x; x += blockDim.x) {
#pragma unroll 1
            for (int j = 0; j < ROWS; j++) {
                float &value = (&shared[plane.along_x.place(x) + j / 2 * apart].x)[j % 2];
                if (!gp_is_finite(value))
                    value =
                        gp_spectral_stand_in(&l, work.in, gp_spectral_source(&l, z, top + j, x));
            }
        }
        for (int x = threadIdx.x; work.observed && x < l.transform.x; x += blockDim.x) {
            float4 values = get(x);
            values = combine(values, values,
                             [&](float value, float) { return gp_spectral_admit(&l, value); });
            set(x, values);
            work.observed[start + x] = work.estimate[start + x] = values;
        }
    }

    template <class Function>
    static __device__ __forceinline__ float4 combine(float4 a, float4 b, Function f) {
        return {f(a.x, b.x), f(a.y, b.y), f(a.z, b.z), f(a.w, b.w)};
    }

    __device__ __forceinline__ void correct_and_extrapolate() const {
        struct Kept {
            float4 estimate, earlier;
        };
        block_map<2>(
            l.period.x,
            [&](int x) {
                return Kept{work.estimate[start + x], work.earlier[start + x]};
            },
            [&](int x, Kept kept) {
                float4 latest = combine(kept.estimate, get(x), [](float own, float filtered) {
                    return own * fmaxf(filtered, 0);
                });
                float4 values = combine(latest, kept.earlier,
                                        [](float a, float b) { return gp_lucy_extrapolate(a, b); });
                set(x, values);
                work.latest[start + x] = latest, work.estimate[start + x] = values;
            });
    }

    __device__ __forceinline__ void divide_or_correct() const {
        bool dividing = work.step == Step::DIVIDE;
        float4 *image = (dividing ? work.observed : work.estimate) + start;
        block_map<4>(
            l.period.x, [&](int x) { return image[x]; },
            [&](int x, float4 kept) {
                float4 values = combine(kept, get(x), [=](float own, float filtered) {
                    return dividing ? gp_lucy_ratio(own, filtered) : own * fmaxf(filtered, 0);
                });
                set(x, values);
                if (!dividing)
                    image[x] = values;
            });
    }

    // Half an iteration's arithmetic.
    __device__ __forceinline__ void iterate() const {
        if (work.earlier)
            correct_and_extrapolate();
        else
            divide_or_correct();
        __syncthreads();
        for (int x = l.period.x + threadIdx.x; x < l.transform.x; x += blockDim.x)
            set(x, get(gp_spectral_fold(x, l.period.x, l.transform.x)));
    }

    __device__ __forceinline__ void store() const {
        unsigned slice = z - l.lead.z;
        for (int x = threadIdx.x; slice < l.size.z && x < l.size.x; x += blockDim.x) {
            float4 values = get(l.lead.x + x);
#pragma unroll
            for (int j = 0; j < ROWS; j++)
                if (unsigned y = top + j - l.lead.y; y < l.size.y)
                    work.out[gp_extent_index(l.size, slice, y, x)] = (&values.x)[j];
        }
    }

    __device__ __forceinline__ int own_line() const {
        return threadIdx.x & (2 * plane.quads - 1);
    }

    __device__ __forceinline__ int column_of(int item) const {
        return item >> plane.quads; // 1 or 2, so this divides by 2 * quads
    }

    // A line's spectrum is A + iB, where A and B are those of its rows. These two part and join
    // them, for this quad and those after it in the block, with neighbouring threads on
    // neighbouring lines. Parting doubles them.
    __device__ __forceinline__ void part() const {
        const float2 *line = shared + own_line() * apart;
        float2 *to = work.spectrum + z * plane.points() + top + own_line() * 2;
        block_map<4>(
            2 * plane.quads * plane.columns,
            [&](int i) { return __ldg(plane.places + column_of(i)); },
            [&](int i, ushort2 places) {
                float2 own = line[places.x], opposite = line[places.y];
                *reinterpret_cast<float4 *>(to + size_t(column_of(i)) * plane.pitch) = {
                    own.x + opposite.x, own.y - opposite.y, own.y + opposite.y, opposite.x - own.x};
            });
    }

    __device__ __forceinline__ void join() const {
        float2 *line = shared + own_line() * apart;
        const float2 *from = work.spectrum + z * plane.points() + top + own_line() * 2;
        block_map<6>(
            2 * plane.quads * plane.columns,
            [&](int i) {
                return *reinterpret_cast<const float4 *>(from + size_t(column_of(i)) * plane.pitch);
            },
            [&](int i, float4 rows) {
                ushort2 places = __ldg(plane.places + column_of(i));
                line[places.y] = {rows.x + rows.w, rows.z - rows.y};
                line[places.x] = {rows.x - rows.w, rows.y + rows.z};
            });
    }
};

__global__ void __launch_bounds__(SharedFft::MOST_THREADS)
    filter_rows(const __grid_constant__ GpSpectralLayout l, const __grid_constant__ Plane plane,
                const __grid_constant__ RowWork work) {
    extern __shared__ float2 shared[];
    unsigned blocks = plane.rows / ROWS / plane.quads, z = blockIdx.x / blocks;
    auto quad = [&](int i) {
        return Quad{l,      plane,
                    work,   shared + 2 * i * plane.along_x.line_pitch(),
                    int(z), int(blockIdx.x - z * blocks) * plane.quads + i};
    };
    if (work.step == Step::LOAD) {
#pragma unroll 1
        for (int i = 0; i < plane.quads; i++)
            quad(i).load();
    } else {
        quad(0).join();
        if (work.step != Step::NOTHING)
            prefetch_all((work.step == Step::DIVIDE ? work.observed : work.estimate) +
                             quad(0).start,
                         plane.quads * l.transform.x);
        plane.along_x.run<INVERSE>(shared, 2 * plane.quads);
#pragma unroll 1
        for (int i = 0; work.step != Step::NOTHING && i < plane.quads; i++)
            quad(i).iterate();
    }
    if (!work.is_last) {
        plane.along_x.run<FORWARD>(shared, 2 * plane.quads);
        quad(0).part();
    } else {
#pragma unroll 1
        for (int i = 0; i < plane.quads; i++)
            quad(i).store();
    }
}

__global__ void __launch_bounds__(SharedFft::MOST_THREADS)
    filter_columns(const __grid_constant__ Plane plane, float2 *spectrum, float sign) {
    extern __shared__ float2 shared[];
    const SharedFft &fft = plane.along_y;
    float2 *column = spectrum + size_t(blockIdx.x) * plane.pitch;
    const float2 *gains = plane.gains + size_t(blockIdx.x) * fft.length;
    fft.load(shared, fft.length, [&](int y) { return column + plane.fold(y); });
    prefetch_all(gains, fft.length);
    fft.filter(shared, gains, sign);
#pragma unroll 4
    for (int y = threadIdx.x; y < min(fft.length, plane.rows); y += blockDim.x)
        column[y] = shared[fft.place(plane.fold(y))];
}

// In place, for `count` columns. The spectrum stays in the order that the transform leaves.
template <Direction D>
__global__ void __launch_bounds__(SharedFft::MOST_THREADS)
    transform_columns(const __grid_constant__ Plane plane, float2 *spectrum, unsigned count) {
    extern __shared__ float2 shared[];
    const SharedFft &fft = plane.along_y;
    unsigned first = blockIdx.x * plane.y_lines;
    int lines = min(unsigned(plane.y_lines), count - first);
    float2 *columns = spectrum + size_t(first) * plane.pitch;
    auto each_point = [&](auto move) {
#pragma unroll 4
        for (int i = threadIdx.x; i < lines * fft.length; i += blockDim.x) {
            int line = fft.by_length.into(i), y = i - line * fft.length;
            move(shared + line * fft.line_pitch(), columns + line * plane.pitch, y);
        }
    };
    each_point([&](float2 *own, const float2 *stored, int y) {
        __pipeline_memcpy_async(own + fft.place(y), stored + (D == FORWARD ? plane.fold(y) : y),
                                sizeof *own);
    });
    __pipeline_commit();
    __pipeline_wait_prior(0);
    fft.run<D>(shared, lines);
    each_point([&](const float2 *own, float2 *stored, int y) {
        if (D == FORWARD || y < plane.rows)
            stored[y] = own[fft.place(D == FORWARD ? y : plane.fold(y))];
    });
}

// A block takes the lines along z through neighbouring points of a slice.
__global__ void __launch_bounds__(SharedFft::MOST_THREADS)
    filter_depths(const __grid_constant__ Plane plane, int period, float2 *spectrum, float sign) {
    extern __shared__ float2 shared[];
    const SharedFft &fft = plane.along_z;
    int line = threadIdx.x & (plane.z_lines - 1), first = threadIdx.x / plane.z_lines,
        step = blockDim.x / plane.z_lines;
    size_t point = size_t(blockIdx.x) * plane.z_lines + line, apart = plane.points();
    float2 *own = shared + line * fft.line_pitch(), *stored = spectrum + min(point, apart - 1);
    const float2 *gains = plane.gains + size_t(blockIdx.x) * plane.z_lines * fft.length;
#pragma unroll 4
    for (int z = first; z < period; z += step)
        __pipeline_memcpy_async(own + fft.place(z), stored + z * apart, sizeof *own);
    for (int z = period + first; z < fft.length; z += step)
        __pipeline_memcpy_async(own + fft.place(z),
                                stored + gp_spectral_fold(z, period, fft.length) * apart,
                                sizeof *own);
    __pipeline_commit();
    prefetch_all(gains, plane.z_lines * fft.length);
    __pipeline_wait_prior(0);
    fft.filter(shared, gains, sign, plane.z_lines);
#pragma unroll 4
    for (int z = first; point < apart && z < period; z += step)
        stored[z * apart] = own[fft.place(z)];
}

// Scratch holds the spectrum. Richardson-Lucy adds its two or three images.
struct PlaneFilter {
    SpectralFilter common;
    Plane plane;
    Grid rows, columns;

    size_t spectrum_bytes() const {
        return gp_round_up(common.layout.period.z * plane.points() * sizeof(float2), GP_ALIGNMENT);
    }

    size_t image_bytes() const {
        return gp_round_up(size_t(plane.along_x.length) * plane.rows * common.layout.period.z *
                               sizeof(float),
                           GP_ALIGNMENT);
    }

    bool is_volume() const {
        return common.layout.transform.z > 1;
    }

    size_t gain_count() const {
        return is_volume() ? gp_round_up(plane.points(), plane.z_lines) * plane.along_z.length
                           : size_t(plane.columns) * plane.along_y.length;
    }

    void order_gains(const GpComplex *gains, const std::vector<int> &across, float2 *ordered) const;
    bool upload_tables(const GpSpectralSpec *spec, GError **error);
    bool apply_gains(GpStream *stream, float2 *spectrum, float sign, GError **error) const;
};

// `across` has each column's frequency. The gains are halved, because parting doubles the lines.
void PlaneFilter::order_gains(const GpComplex *gains, const std::vector<int> &across,
                              float2 *ordered) const {
    int height = plane.along_y.length, depth = plane.along_z.length, lines = plane.z_lines;
    std::vector<int> down(height);
    for (int y = 0; y < height; y++)
        down[y] = plane.along_y.frequency(y);
    for (int z = 0; z < depth; z++) {
        const GpComplex *slice =
            gains + size_t(plane.along_z.frequency(z)) * height * plane.columns;
        int first = plane.along_z.gain_position(z, 0, lines);
        for (size_t column = 0; column < across.size(); column++) {
            for (int y = 0; y < height; y++) {
                size_t point = column * plane.pitch + y, line = point & (lines - 1);
                size_t to = is_volume() ? (point - line) * depth + first + line * plane.along_z.runs
                                        : column * height + plane.along_y.gain_position(y);
                GpComplex gain = slice[size_t(down[y]) * plane.columns + across[column]];
                ordered[to] = {gain.re / 2, gain.im / 2};
            }
        }
    }
}

// Columns are in the order in which their frequencies lie in a line.
bool PlaneFilter::upload_tables(const GpSpectralSpec *spec, GError **error) {
    g_autofree GpComplex *gains =
        gp_spectral_gains(common.base.device, spec, common.layout.transform, error);
    g_autofree float2 *ordered =
        gains ? gp_host_new0(float2, gain_count(), "the filter", error) : nullptr;
    if (!ordered)
        return false;
    int width = plane.along_x.length;
    std::vector<uint16_t> place_of(width);
    std::vector<int> across;
    for (int x = 0; x < width; x++) {
        int frequency = plane.along_x.frequency(x);
        place_of[frequency] = plane.along_x.place(x);
        if (frequency < plane.columns)
            across.push_back(frequency);
    }
    std::vector<ushort2> places;
    for (int x : across)
        places.push_back({place_of[x], place_of[(width - x) % width]});
    order_gains(gains, across, ordered);
    return (plane.places = upload(&common.base, places, error)) &&
           (plane.gains = static_cast<float2 *>(
                gp_prepared_upload(&common.base, ordered, gain_count() * sizeof(float2), error)));
}

bool PlaneFilter::apply_gains(GpStream *stream, float2 *spectrum, float sign,
                              GError **error) const {
    if (!is_volume())
        return launch(stream, filter_columns, columns, error, plane, spectrum, sign);
    int period = common.layout.period.z;
    unsigned count = unsigned(period) * plane.columns;
    Grid depths = plane.along_z.grid(gp_divide_up(plane.points(), plane.z_lines), plane.z_lines);
    depths.threads.x = gp_round_up(depths.threads.x, plane.z_lines);
    return launch(stream, transform_columns<FORWARD>, columns, error, plane, spectrum, count) &&
           launch(stream, filter_depths, depths, error, plane, period, spectrum, sign) &&
           launch(stream, transform_columns<INVERSE>, columns, error, plane, spectrum, count);
}

bool run(GpStream *stream, const GpSpectralArgs &args, SpectralFlags *flags, GError **error) {
    const auto *filter = reinterpret_cast<const PlaneFilter *>(args.filter);
    const GpSpectralLayout &l = filter->common.layout;
    const Plane &plane = filter->plane;
    auto *scratch = static_cast<char *>(args.scratch);
    RowWork work = {.step = Step::LOAD,
                    .spectrum = reinterpret_cast<float2 *>(scratch),
                    .in = args.in,
                    .out = args.out,
                    .any_missing = &flags->any_missing};
    bool iterative = l.method == GP_RICHARDSON_LUCY;
    if (iterative) {
        char *images = scratch + filter->spectrum_bytes();
        work.observed = reinterpret_cast<float4 *>(images);
        work.estimate = reinterpret_cast<float4 *>(images + filter->image_bytes());
        work.latest = reinterpret_cast<float4 *>(images + 2 * filter->image_bytes());
    }
    bool ok = launch(stream, filter_rows, filter->rows, error, l, plane, work);
    for (int turn = 0, turns = iterative ? 2 * l.iterations : 1; ok && turn < turns; turn++) {
        work.step = !iterative ? Step::NOTHING : turn % 2 ? Step::CORRECT : Step::DIVIDE;
        bool extrapolates = work.step == Step::CORRECT && gp_lucy_extrapolates(&l, turn / 2);
        work.earlier = !extrapolates ? nullptr : turn == 1 ? work.estimate : work.latest;
        work.is_last = turn + 1 == turns;
        ok = filter->apply_gains(stream, work.spectrum, turn % 2 ? -1.0F : 1.0F, error) &&
             launch(stream, filter_rows, filter->rows, error, l, plane, work);
    }
    return ok;
}

// A small image has few blocks for each multiprocessor, and a last wave that is nearly empty takes
// as long as a full one. Blocks with fewer threads are a little slower, but may need a wave less.
template <class Kernel>
bool fit_waves(GpDevice *device, Kernel kernel, Grid &grid, GError **error) {
    constexpr size_t FEW_WAVES = 4;
    double least = INFINITY, most = grid.threads.x;
    if (!allow_all_shared_bytes(device, kernel, error))
        return false;
    for (Grid trial = grid; trial.threads.x > 0.55 * most; trial.threads.x -= 32) {
        unsigned resident = 0;
        if (!count_resident_blocks(device, kernel, trial, &resident, error))
            return false;
        size_t waves = gp_divide_up(grid.blocks, std::max(resident, 1U));
        if (double cost = double(waves) * (1 + most / trial.threads.x); cost < least)
            least = cost, grid = trial;
        if (waves > FEW_WAVES)
            break;
    }
    return true;
}

} // namespace

GpPrepared *prepare_spectral_fused(GpDevice *device, const GpSpectralSpec *spec,
                                   const GpSpectralLayout &layout, GError **error) {
    GpExtent size = layout.transform;
    Plane plane = {};
    // Two quads make better use of memory, as long as two blocks still fit on a multiprocessor.
    plane.quads = size.x <= 2048 && plane.along_x.plan(device, size.x, 8) ? 2 : 1;
    auto lines_for = [](int length) {
        return int(std::bit_floor(unsigned(std::max(BLOCK_POINTS / length, 1))));
    };
    plane.y_lines = size.z > 1 ? std::min(lines_for(size.y), 16) : 1;
    plane.z_lines = std::clamp(lines_for(size.z), 4, 256);
    if (!plane.along_x.plan(device, size.x, 2 * plane.quads) ||
        !plane.along_y.plan(device, size.y, plane.y_lines) ||
        !plane.along_z.plan(device, size.z, std::min(plane.z_lines, 16)))
        return nullptr;
    plane.columns = gp_spectrum_extent(size).x;
    plane.pitch = int(gp_round_up(size.y, ROWS * plane.quads));
    plane.period = layout.period.y;
    plane.rows = int(gp_round_up(plane.period, ROWS * plane.quads));
    auto *filter = new_prepared<PlaneFilter>(device);
    GpPrepared *base = &filter->common.base;
    *filter = {
        {*base, layout, run},
        plane,
        plane.along_x.grid(size_t(plane.rows / ROWS / plane.quads) * layout.period.z,
                           2 * plane.quads),
        plane.along_y.grid(gp_divide_up(size_t(layout.period.z) * plane.columns, plane.y_lines),
                           plane.y_lines)};
    base->scratch_bytes =
        filter->spectrum_bytes() +
        (spec->method == GP_RICHARDSON_LUCY ? (2 + spec->accelerates) * filter->image_bytes() : 0);
    return keep_if(filter->upload_tables(spec, error) &&
                       filter->plane.along_x.upload_twiddles(base, error) &&
                       filter->plane.along_y.upload_twiddles(base, error) &&
                       filter->plane.along_z.upload_twiddles(base, error) &&
                       allow_all_shared_bytes(device, transform_columns<FORWARD>, error) &&
                       allow_all_shared_bytes(device, transform_columns<INVERSE>, error) &&
                       allow_all_shared_bytes(device, filter_depths, error) &&
                       fit_waves(device, filter_rows, filter->rows, error) &&
                       (size.z > 1 || fit_waves(device, filter_columns, filter->columns, error)),
                   filter);
}
