#include "kernels/cpu/cpu.h"
#include "kernels/cpu/sliding.h"

enum { RUN = 64, SMALL_WINDOW = 27 };

/* Quickselect. */
static float select_rank(float *values, int count, int rank) {
    for (int low = 0, high = count - 1; low < high;) {
        float pivot = values[rank];
        int i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (values[j] > pivot)
                j--;
            if (i <= j) {
                float held = values[i];
                values[i++] = values[j];
                values[j--] = held;
            }
        }
        low = j < rank ? i : low;
        high = rank < i ? j : high;
    }
    return values[rank];
}

/* Fills `window` with `run` neighbouring values for each place in the window. */
GP_PORTABLE void gather_windows(const GpSliding *s, CpuRow at, int x, int run, float *window) {
    for (int dz = 0; dz < s->window.z; dz++) {
        for (int dy = 0; dy < s->window.y; dy++) {
            const float *row = gp_sliding_row(s, at.volume, at.z + dz, at.y + dy);
            for (int dx = 0; dx < s->window.x; dx++, window += run)
                memmove(window, cpu_bordered_run(s, row, x + dx, run, window),
                        (size_t)run * sizeof *window);
        }
    }
}

/* With a constant `count`, this vectorises along the run. */
GP_PORTABLE void small_medians(const float *restrict windows, int count, float *restrict out) {
    for (int i = 0; i < RUN; i++) {
        float values[SMALL_WINDOW];
        int missing = 0;
        GP_UNROLL
        for (int k = 0; k < count; k++) {
            values[k] = windows[k * RUN + i];
            missing |= values[k] != values[k];
        }
        float median = gp_median_by_elimination(values, count);
        out[i] = missing ? NAN : median;
    }
}

CPU_VECTORIZED static void median_rows(const void *data, size_t begin, size_t end, int worker) {
    const GpMedianArgs *args = data;
    const GpSliding s = args->sliding;
    int count = (int)gp_extent_count(s.window),
        run = count == 9 || count == 25 || count == 27 ? RUN : 1;
    float windows[GP_MEDIAN_MAX_WINDOW] = {0}, medians[RUN];
    for (size_t row = begin; row < end; row++) {
        CpuRow at = cpu_locate_row(&s, args->in, row);
        for (int x = 0; x < s.size.x; x += run) {
            if (run == RUN)
                gather_windows(&s, at, x, RUN, windows);
            else
                gather_windows(&s, at, x, 1, windows);
            if (count == 9) {
                small_medians(windows, 9, medians);
            } else if (count == 25) {
                small_medians(windows, 25, medians);
            } else if (count == 27) {
                small_medians(windows, 27, medians);
            } else {
                int missing = 0;
                for (int k = 0; k < count; k++)
                    missing |= windows[k] != windows[k];
                medians[0] = missing ? NAN : select_rank(windows, count, count / 2);
            }
            memcpy(args->out + row * (size_t)s.size.x + x, medians,
                   (size_t)MIN(run, s.size.x - x) * sizeof *medians);
        }
    }
}

bool cpu_median(GpStream *stream, const GpMedianArgs *args, GError **error) {
    cpu_launch(stream, median_rows, args, cpu_row_count(&args->sliding),
               CPU_GRAIN / 8 / args->sliding.size.x);
    return true;
}
