#include "tests/unit/harness.h"

static const GpAxisPair shapes[] = {{1, 1, 1, 1, 1},     {1, 64, 1, 64, 1},  {1, 65, 1, 63, 1},
                                    {1, 331, 1, 257, 1}, {3, 33, 2, 129, 1}, {1, 3, 1, 1009, 1},
                                    {2, 37, 1, 41, 3},   {1, 40, 1, 70, 2}};

START_TEST(every_element_lands_in_its_place) {
    GpAxisPair s = shapes[_i];
    for (size_t element = 1; element <= 16; element *= 2) {
        size_t run = s.inner * element, runs = s.outer * s.first * s.middle * s.second, wrong = 0;
        const char *in = random_array(GP_UINT8, runs * run, NULL);
        GpSwapAxesArgs args = {to_device(in, runs * run), poisoned(runs * run), s, element};
        assert_ok(gp_enqueue(stream, swap_axes, &args, &problem));
        const char *out = from_device(args.out, runs * run);
        for (size_t o = 0; o < s.outer; o++)
            for (size_t a = 0; a < s.first; a++)
                for (size_t m = 0; m < s.middle; m++)
                    for (size_t b = 0; b < s.second; b++, in += run)
                        wrong +=
                            memcmp(in,
                                   out + (((o * s.second + b) * s.middle + m) * s.first + a) * run,
                                   run) != 0;
        ck_assert_uint_eq(wrong, 0);
    }
}
END_TEST

void add_swap_axes_tests(Suite *suite) {
    add_device_test(suite, every_element_lands_in_its_place, G_N_ELEMENTS(shapes));
}
