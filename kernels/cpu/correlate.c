#include "kernels/cpu/cpu.h"
#include "kernels/cpu/sliding.h"

/* A run's sums stay in registers while the taps pass. */
enum { LANES = 8, VECTORS = 8, RUN = LANES * VECTORS, TAPS_AT_ONCE = 64 };

typedef float Vector
    __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

GP_PORTABLE void correlate_run(const GpPass *args, CpuRow at, int x, float *out) {
    const GpSliding *s = &args->sliding;
    Vector sums[VECTORS] = {0};
    float spare[RUN + TAPS_AT_ONCE];
    const float *tap = args->taps;
    for (int dz = 0; dz < s->window.z; dz++) {
        for (int dy = 0; dy < s->window.y; dy++) {
            const float *row = gp_sliding_row(s, at.volume, at.z + dz, at.y + dy);
            for (int dx = 0; dx < s->window.x; dx += TAPS_AT_ONCE) {
                int taps = MIN(TAPS_AT_ONCE, s->window.x - dx);
                const float *values = cpu_bordered_run(s, row, x + dx, RUN + taps - 1, spare);
                for (const float *end = tap + taps; tap < end; tap++, values++) {
                    GP_UNROLL
                    for (int i = 0; i < VECTORS; i++)
                        sums[i] += *tap * ((const Vector *)values)[i];
                }
            }
        }
    }
    float *to = x + RUN <= s->size.x ? out + x : spare;
    GP_UNROLL
    for (int i = 0; i < VECTORS; i++)
        ((Vector *)to)[i] = sums[i];
    if (to == spare)
        memcpy(out + x, spare, (size_t)(s->size.x - x) * sizeof *out);
}

CPU_VECTORIZED static void correlate_rows(const void *data, size_t begin, size_t end, int worker) {
    const GpPass args = *(const GpPass *)data;
    for (size_t row = begin; row < end; row++) {
        CpuRow at = cpu_locate_row(&args.sliding, args.in, row);
        for (int x = 0; x < args.sliding.size.x; x += RUN)
            correlate_run(&args, at, x, args.out + row * (size_t)args.sliding.size.x);
    }
}

static bool run_pass(GpStream *stream, const GpPass *pass, const float *few_taps, GError **error) {
    cpu_launch(stream, correlate_rows, pass, cpu_row_count(&pass->sliding),
               CPU_GRAIN / pass->sliding.size.x);
    return true;
}

GpPrepared *cpu_prepare_correlate(GpDevice *device, const GpCorrelateSpec *spec, GError **error) {
    return gp_correlation_plan(device, spec, NULL, error);
}

bool cpu_correlate(GpStream *stream, const GpCorrelateArgs *args, GError **error) {
    return gp_correlation_run(stream, args, run_pass, error);
}
