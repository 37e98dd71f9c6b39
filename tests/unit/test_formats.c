#include "formats/array.h"
#include "formats/spectra.h"
#include "formats/tiff/handle.h"
#include "formats/tiff/writer.h"
#include "formats/write/writer.h"
#include "frame/tags.h"
#include "tests/unit/harness.h"

#include <math.h>
#include <unistd.h>

enum { SIDE = 40, PAGE_BYTES = SIDE * SIDE * 2 * 2, PAGES = 4 };

/* Never, from the third page on, and from the start. */
static const size_t limits[] = {(size_t)1 << 30, (size_t)3 * PAGE_BYTES, PAGE_BYTES};

START_TEST(a_tiff_becomes_big_when_it_must) {
    const char *path = scratch_path("a.tif");
    char *pages = random_array(GP_UINT8, (size_t)PAGES * PAGE_BYTES, NULL);
    g_autoptr(GpWriter) writer = gp_writer_open(&gp_tiff_writer, path, (GpWarner){0}, &problem);
    assert_ok(writer);
    gp_tiff_writer_set_classic_limit(writer, (uint32_t)limits[_i]);
    for (size_t i = 0; i < PAGES; i++) {
        g_auto(GpFrame) frame = {
            {GP_INT16, 3, {SIDE, SIDE, 2}, "yxb"}, .buffer.data = pages + i * PAGE_BYTES, .seq = i};
        gp_frame_set_tag(&frame, "nodata", json_integer(7));
        assert_ok(gp_tiff_writer.write(writer, &frame, &problem));
    }
    assert_ok(gp_writer_commit(writer, GP_FAIL, true, &problem));

    g_autoptr(TIFF) tiff = gp_tiff_open(writer->output.fd, &problem);
    assert_ok(tiff);
    uint16_t version = 0;
    ck_assert_int_eq(pread(writer->output.fd, &version, sizeof version, 2), sizeof version);
    ck_assert_int_eq(version, _i > 0 ? TIFF_VERSION_BIG : TIFF_VERSION_CLASSIC);
    ck_assert_int_eq(TIFFNumberOfDirectories(tiff), PAGES);
    char *data = host_array(PAGE_BYTES), *description = NULL;
    for (size_t i = 0; i < PAGES; i++, TIFFReadDirectory(tiff)) {
        ck_assert_int_eq(TIFFReadEncodedStrip(tiff, 0, data, PAGE_BYTES), PAGE_BYTES);
        ck_assert_mem_eq(data, pages + i * PAGE_BYTES, PAGE_BYTES);
        ck_assert(TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description));
        g_autoptr(json_t) json = json_loads(description, 0, NULL);
        ck_assert_int_eq(json_integer_value(json_object_get(json, "seq")), i);
        g_autofree char *nodata = gp_tiff_text(tiff, GP_TAG_GDAL_NODATA);
        ck_assert_str_eq(nodata, "7");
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

/* Two spectra of three bands: 0.5, 0.25, 0.75 and 3, 2, 1. */
static const struct {
    const char *text, *second_name;
    size_t image_bands;
    double last_wavelength; /* 0 for none */
} libraries[] = {
    {"band,tree,dry soil\n1,0.5,3\n2,0.25,2\n3,0.75,1", "dry soil", 3, 0},
    {"tree;soil\n0,5;3\n0,25;2\n0,75;1", "soil", 3, 0},
    {"Wavelength (um)\ttree\tsoil\n0.4\t0.5\t3\n0.5\t0.25\t2\n0.6\t0.75\t1", "soil", 9, 600},
    {"band,nm,fwhm,tree,7\n1,400,5,0.5,3\n2,500,5,0.25,2\n3,600,5,0.75,1", "7", 9, 600},
    {"# wavelength tree soil\n400 0.5 3\n500 0.25 2\n600 0.75 1", "soil", 3, 600},
    {"wl,tree,soil\n[nm],-,-\n400,0.5,3\n500,0.25,2\n600,0.75,1", "soil", 3, 600},
    {"400 0.5 3\n500 0.25 2\n600 0.75 1", "class 2", 3, 600},
    {"name,400,500,600\ntree,0.5,0.25,0.75\nsoil 2,3,2,1", "soil 2", 9, 600},
    {"name,0.4,0.5,0.6\ntree,0.5,0.25,0.75\nsoil,3,2,1", "soil", 3, 600},
    {",400,500,600\ntree,0.5,0.25,0.75\nsoil,3,2,1", "soil", 3, 600},
    {"name,400 nm,500 nm,600 nm\ntree,0.5,0.25,0.75\nsoil,3,2,1", "soil", 9, 600},
    {"name,1,2,3\ntree,0.5,0.25,0.75\nsoil,3,2,1", "soil", 3, 0},
    {"name,b1,b2,b3\ntree,0.5,0.25,0.75\nsoil,3,2,1", "soil", 3, 0},
    {"tree,0.5,0.25,0.75\nsoil,3,2,1", "soil", 3, 0},
    {"band,tree,soil\nred,0.5,3\ngreen,0.25,2\nblue,0.75,1", "soil", 3, 0},
    {"nm,tree,soil,\n400,0.5,3,\n500,0.25,2,\"wet, noisy\"\n600,0.75,1", "soil", 3, 600},
    {"nm,note,tree,soil\n400,good,0.5,3\n500,2,0.25,2\n600,good,0.75,1", "soil", 3, 600},
    {"flag,nm,tree,soil\n,400,0.5,3\nwet,500,0.25,2\n,600,0.75,1", "soil", 3, 600},
    {"note,tree,soil,nm\nok,0.5,3,400\nwet,0.25,2,500\nok,0.75,1,600", "soil", 3, 600},
    {"nm tree soil\n400 0.5 3\n500 0.25 2 near band 7\n600 0.75 1 ok", "soil", 3, 600},
    {"name,400,500,600,site\ntree,0.5,0.25,0.75,park\nsoil,3,2,1,field 7", "soil", 9, 600},
    {"id,name,400,500,600\n1,tree,0.5,0.25,0.75\n2,soil,3,2,1", "2", 9, 600},
    {"0.5,0.25,0.75\n3,2,1", "class 2", 3, 0},
    {"0.5,3\n0.25,2\n0.75,1", "class 2", 3, 0},
};

static const char *save(const char *name, const char *contents, gssize length) {
    const char *path = scratch_path(name);
    ck_assert(g_file_set_contents(path, contents, length, NULL));
    return path;
}

static void read_spectra(const char *path, size_t bands, GpSpectra *spectra) {
    g_auto(GpSpectraFile) file = {0};
    assert_ok(gp_spectra_file_read(path, &file, &problem));
    assert_ok(gp_spectra_from_file(&file, &(GpSpectraHints){.bands = bands}, spectra, &problem));
}

START_TEST(spectra_lie_either_way_round) {
    static const double expected[] = {0.5, 0.25, 0.75, 3, 2, 1};
    GpSpectra spectra;
    read_spectra(save("a.csv", libraries[_i].text, -1), libraries[_i].image_bands, &spectra);
    ck_assert_uint_eq(spectra.count, 2);
    ck_assert_uint_eq(spectra.bands, 3);
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
        ck_assert_double_eq(spectra.values[i], expected[i]);
    ck_assert_str_eq(spectra.names[1], libraries[_i].second_name);
    double last = spectra.wavelengths_nm ? spectra.wavelengths_nm[2] : 0;
    ck_assert_double_eq_tol(last, libraries[_i].last_wavelength, 1e-9);
    gp_spectra_clear(&spectra);
}
END_TEST

START_TEST(an_envi_library_brings_its_tags) {
    const char *paths[] = {
        save("a.sli", "\1\2\3\4\11\6", 6),
        save("a.hdr",
             "ENVI\nsamples = 3\nlines = 2\nbands = 1\ndata type = 1\nbbl = {1, 1, 0}\n"
             "file type = ENVI Spectral Library\nwavelength = {1, 2, 3}\n"
             "spectra names = {p, q}\ndata ignore value = 9",
             -1)};
    GpSpectra spectra;
    read_spectra(paths[_i], 7, &spectra);
    ck_assert(spectra.count == 2 && spectra.values[3] == 4 && isnan(spectra.values[4]));
    ck_assert(spectra.wavelengths_nm[2] == 3000 && spectra.bad_bands[2] && !spectra.bad_bands[1]);
    ck_assert_str_eq(spectra.names[1], "q");
    gp_spectra_clear(&spectra);
}
END_TEST

START_TEST(a_kernel_file_is_read_whole) {
    const char *path = scratch_path("a.tif");
    int16_t pages[2][3] = {{1, 2, 3}, {4, 5, -6}};
    g_autoptr(GpWriter) writer = gp_writer_open(&gp_tiff_writer, path, (GpWarner){0}, &problem);
    for (size_t i = 0; i < 2; i++) {
        GpFrame frame = {{GP_INT16, 2, {1, 3}, "yx"}, .buffer.data = pages[i]};
        assert_ok(writer && gp_tiff_writer.write(writer, &frame, &problem));
    }
    g_auto(GpArray) array = {0};
    assert_ok(gp_writer_commit(writer, GP_FAIL, false, &problem) &&
              gp_array_read(path, NULL, &array, &problem));
    ck_assert(gp_layout_equal(&array.layout, &(GpLayout){GP_FLOAT64, 3, {2, 1, 3}, "zyx"}));
    ck_assert_double_eq(array.values[5], -6);
}
END_TEST

START_TEST(a_window_keeps_its_place_on_the_ground) {
    g_autoptr(json_t) tags = json_loads(
        "{\"geo\": {\"transform\": [100, 2, 1, 50, 3, -4], \"gcps\": [[9, 7, 1, 2, 0]]}}", 0, NULL);
    g_autoptr(json_t) expected =
        json_loads("{\"transform\": [111, 4, 1, 61, 6, -4], \"gcps\": [[2, 6, 1, 2, 0]]}", 0, NULL);
    gp_tags_regrid(tags, 'x', 5, 2, 3);
    gp_tags_regrid(tags, 'y', 1, 1, 3);
    ck_assert(json_equal(json_object_get(tags, "geo"), expected));
}
END_TEST

void add_formats_tests(Suite *suite) {
    add_host_test(suite, spectra_lie_either_way_round, G_N_ELEMENTS(libraries));
    add_host_test(suite, an_envi_library_brings_its_tags, 2);
    add_host_test(suite, a_kernel_file_is_read_whole, 1);
    add_host_test(suite, a_window_keeps_its_place_on_the_ground, 1);
    add_host_test(suite, a_tiff_becomes_big_when_it_must, G_N_ELEMENTS(limits));
    add_host_test(suite, a_file_has_no_name_until_it_is_committed, 1);
}
