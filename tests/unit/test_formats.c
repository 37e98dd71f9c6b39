#include "formats/tiff_handle.h"
#include "formats/tiff_writer.h"
#include "formats/writer.h"
#include "tests/unit/harness.h"

enum { SIDE = 40, PAGE_BYTES = SIDE * SIDE * 2 * 2, PAGES = 4 };

/* Never, from the third page on, and from the start. */
static const size_t limits[] = {(size_t)1 << 30, (size_t)3 * PAGE_BYTES, PAGE_BYTES};

START_TEST(a_tiff_becomes_big_when_it_must) {
    const char *path = scratch_path("a.tif");
    char *pages = random_array(GP_UINT8, (size_t)PAGES * PAGE_BYTES, NULL);
    size_t usual_limit = gp_tiff_classic_bytes;
    gp_tiff_classic_bytes = limits[_i];
    g_autoptr(GpWriter) writer = gp_writer_open(&gp_tiff_writer, path, &problem);
    assert_ok(writer);
    for (size_t i = 0; i < PAGES; i++) {
        GpFrame frame = {{GP_INT16, 3, {SIDE, SIDE, 2}, "yxb"}, pages + i * PAGE_BYTES, .seq = i};
        assert_ok(gp_tiff_writer.write(writer, &frame, &problem));
    }
    assert_ok(gp_writer_commit(writer, GP_FAIL, true, &problem));
    gp_tiff_classic_bytes = usual_limit;

    g_autoptr(TIFF) tiff = TIFFOpen(path, "rc");
    ck_assert_int_eq(TIFFIsBigTIFF(tiff) != 0, _i > 0);
    ck_assert_int_eq(TIFFNumberOfDirectories(tiff), PAGES);
    char *data = host_array(PAGE_BYTES), *description = NULL;
    for (size_t i = 0; i < PAGES; i++, TIFFReadDirectory(tiff)) {
        ck_assert_int_eq(TIFFReadEncodedStrip(tiff, 0, data, PAGE_BYTES), PAGE_BYTES);
        ck_assert_mem_eq(data, pages + i * PAGE_BYTES, PAGE_BYTES);
        ck_assert(TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description));
        g_autoptr(json_t) json = json_loads(description, 0, NULL);
        ck_assert_int_eq(json_integer_value(json_object_get(json, "seq")), i);
    }
}
END_TEST

START_TEST(a_file_has_no_name_until_it_is_committed) {
    const char *path = scratch_path("a.raw");
    for (int i = 0; i < 12; i++) {
        g_auto(GpOutput) output = {0};
        assert_ok(gp_output_open(&output, path, &problem) &&
                  gp_output_write(&output, "x", 1, &problem));
        g_autofree char *name = g_strdup_printf("a_%d.raw", i);
        const char *expected = i ? scratch_path(name) : path;
        ck_assert(!g_file_test(expected, G_FILE_TEST_EXISTS));
        assert_ok(gp_output_commit(&output, GP_NUMBER, false, &problem));
        ck_assert(g_file_test(expected, G_FILE_TEST_EXISTS));
    }
}
END_TEST

void add_formats_tests(Suite *suite) {
    add_host_test(suite, a_tiff_becomes_big_when_it_must, G_N_ELEMENTS(limits));
    add_host_test(suite, a_file_has_no_name_until_it_is_committed, 1);
}
