#include "tests/unit/harness.h"

#include <stdlib.h>

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double percentile(const double *sorted, size_t count, double percent) {
    double position = percent / 100 * (double)(count - 1), below = floor(position);
    return sorted[(size_t)below] +
           (position - below) * (sorted[(size_t)ceil(position)] - sorted[(size_t)below]);
}

static const uint8_t *stretch(const void *in, GpStretchArgs args) {
    args.in = to_device(in, args.count * (args.is_complex ? 8 : 4));
    args.out = poisoned(args.count);
    args.scratch = poisoned(sizeof(GpSelection));
    assert_ok(gp_enqueue(stream, stretch, &args, &problem));
    return from_device(args.out, args.count);
}

static const struct {
    size_t count;
    double low, high;
} cases[] = {{17, 0, 100}, {1009, 1, 99}, {300007, 2.5, 97}, {5000, 49, 51}};

START_TEST(stretch_matches_sorting) {
    GpStretchArgs args = {.count = cases[_i / 4].count,
                          .is_complex = _i & 1,
                          .logarithmic = _i & 2,
                          .percentiles = {cases[_i / 4].low, cases[_i / 4].high}};
    double complex *exact;
    float *in = random_array(args.is_complex ? GP_COMPLEX64 : GP_FLOAT32, args.count, &exact);
    exact[0] = in[0] = NAN;
    double *levels = host_array(args.count * 8), *sorted = host_array(args.count * 8);
    size_t finite = 0, wrong = 0;
    for (size_t i = 0; i < args.count; i++) {
        double value = args.is_complex ? cabs(exact[i]) : creal(exact[i]);
        levels[i] = args.logarithmic ? (args.is_complex ? 20 : 10) * log10(value) : value;
        if (isfinite(levels[i]))
            sorted[finite++] = levels[i];
    }
    qsort(sorted, finite, sizeof *sorted, compare);
    double low = percentile(sorted, finite, args.percentiles[0]),
           high = percentile(sorted, finite, args.percentiles[1]);
    const uint8_t *out = stretch(in, args);
    for (size_t i = 0; i < args.count; i++) {
        double expected =
            isnan(levels[i]) ? 0 : CLAMP(255 * (levels[i] - low) / (high - low), 0, 255);
        wrong += !(fabs(out[i] - expected) <= 0.51);
    }
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

START_TEST(frames_without_a_range_stay_defined) {
    const float frames[][4] = {
        {7, 7, 7, 7}, {NAN, NAN, NAN, NAN}, {0, 0, 0, 9}, {-INFINITY, 1, 2, INFINITY}};
    const uint8_t expected[][4] = {{0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 255}, {0, 0, 255, 255}};
    ck_assert_mem_eq(stretch(frames[_i], (GpStretchArgs){.count = 4, .percentiles = {0, 60}}),
                     expected[_i], 4);
}
END_TEST

void add_stretch_tests(Suite *suite) {
    add_device_test(suite, stretch_matches_sorting, 4 * G_N_ELEMENTS(cases));
    add_device_test(suite, frames_without_a_range_stay_defined, 4);
}
