/* libFuzzer's way into the parsers. $GPIPE_FUZZ names one. Files go to the current folder. */
#include "config/yaml_reader.h"
#include "engine/dry_run.h"
#include "formats/geo/sidecars.h"
#include "formats/reader.h"
#include "formats/spectra.h"
#include "io/file/done_text.h"
#include "io/shm/fd_channel.h"
#include "io/shm/rings.h"
#include "kernels/lz4_blocks.h"
#include "pipeline/pipeline.h"
#include "wire/dectris.h"
#include "wire/imagezmq.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_FRAME_BYTES = 1 << 20, MOST_FRAMES = 16 };

/* A refusal must say why. */
static void expect_result(bool ok, const GError *error) {
    g_assert(ok ? error == NULL : error && error->message[0]);
}

/* Applies the stages' rules for shapes, fuses, and generates code. A plan without a device
 * allocates no frame's memory. */
static void plan_for(const GpPipeline *pipeline, GpLayout layout) {
    g_auto(GpFrame) frame = {.layout = layout};
    if (layout.rank == 0 || layout.dtype == GP_NO_DTYPE || !gp_layout_complete(&frame.layout, NULL))
        return;
    if (pipeline->source)
        gp_source_add_meta(pipeline->source_options, &frame);
    GpTarget target =
        layout.rank % 2 ? (GpTarget){GP_TARGET_GPU, 90} : (GpTarget){GP_TARGET_CPU, 0};
    g_autoptr(GError) error = NULL;
    g_autoptr(GpPlan) plan =
        gp_dry_run_plan(&(GpPlanSetup){.pipeline = pipeline, .target = &target}, &frame, &error);
    expect_result(plan != NULL, error);
}

/* Plans for the frames that the source declares, and for some that a file or a sender could bring.
 */
static void plan_pipeline(const GpPipeline *pipeline) {
    static const GpLayout layouts[] = {
        {GP_FLOAT32, 1, {1}, "x"},
        {GP_UINT16, 2, {24, 40}, "yx"},
        {GP_COMPLEX64, 2, {32, 64}, "yx"},
        {GP_INT16, 3, {6, 9, 5}, "ybx"},
        {GP_FLOAT32, 6, {2, 3, 1, 4, 7, 2}, "tzqyxb"},
    };
    GpLayout declared = pipeline->source ? pipeline->source_options->layout : (GpLayout){0};
    for (int i = 0; i < declared.rank; i++)
        if (declared.shape[i] == GP_AUTO_SIZE)
            declared.shape[i] = 16;
    plan_for(pipeline, declared);
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        plan_for(pipeline, layouts[i]);
}

static void fuzz_pipeline(GpPart input) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpNode) written = gp_yaml_parse(input.data, input.size, "p.yaml", &error);
    g_autoptr(GpContext) context = gp_context_new();
    g_autoptr(GpPipeline) pipeline =
        written ? gp_pipeline_new(context, "p.yaml", written, &(GpOverrides){0}, &error) : NULL;
    expect_result(pipeline != NULL, error);
    if (pipeline)
        plan_pipeline(pipeline);
}

/* The payload's size is whatever fits the layout, or nothing would get past that check. */
static bool read_header(const json_t *object, GpFrame *frame) {
    g_autoptr(GError) error = NULL;
    g_auto(GpFrame) first = {0};
    GpHeader header = GP_BLANK_HEADER;
    GpFileLayout array = {0};
    bool is_stated = gp_header_read_hints(object, &header, &first, &array, NULL) &&
                     array.dtype != GP_NO_DTYPE &&
                     gp_file_layout_to_frame(&array, false, &first.layout, NULL) &&
                     gp_layout_complete(&first.layout, NULL) &&
                     gp_check_frame_size(&first.layout, MOST_FRAME_BYTES, NULL);
    header = GP_BLANK_HEADER;
    bool ok = gp_header_read(object, is_stated ? gp_layout_bytes(&first.layout) : 24,
                             &(GpLayout){0}, &header, frame, &error);
    expect_result(ok, error);
    return ok && !header.is_end;
}

static void fuzz_header(GpPart input) {
    g_autoptr(json_t) object = gp_header_load(input, NULL);
    g_auto(GpFrame) frame = {0};
    if (object && read_header(object, &frame))
        g_free(gp_header_of_frame(&frame, 0, ""));
}

/* The input is a header, a newline and the payload. */
static void fuzz_imagezmq(GpPart input) {
    const char *text = input.data, *newline = memchr(text, '\n', input.size);
    if (!newline)
        return;
    size_t length = (size_t)(newline - text);
    g_autoptr(GError) error = NULL;
    g_auto(GpFrame) frame = {0};
    GpHeader header = GP_BLANK_HEADER;
    bool ok =
        gp_imagezmq_read((GpPart){text, length}, (GpPart){newline + 1, input.size - length - 1},
                         &(GpPictureOptions){.max_frame_bytes = MOST_FRAME_BYTES}, &(GpLayout){0},
                         &header, &frame, &error);
    expect_result(ok, error);
}

static void save(const char *path, GpPart content) {
    FILE *file = fopen(path, "wb");
    g_assert(file);
    size_t written = fwrite(content.data, 1, content.size, file);
    int closed = fclose(file);
    g_assert(written == content.size && closed == 0);
}

static void read_frames(const char *path, const GpReadHints *hints) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpReader) reader = gp_reader_open(path, hints, NULL, &error);
    expect_result(reader != NULL, error);
    for (size_t i = 0; reader && i < MIN(reader->frames, MOST_FRAMES); i++) {
        g_auto(GpFrame) frame = {0};
        g_clear_error(&error);
        bool ok = gp_reader_describe(reader, i, &frame, &error) &&
                  gp_check_frame_size(&frame.layout, MOST_FRAME_BYTES, &error);
        g_autofree void *data = ok ? g_malloc(MAX(gp_layout_bytes(&frame.layout), 1)) : NULL;
        ok = ok && gp_reader_read(reader, i, data, &error);
        expect_result(ok, error);
    }
}

/* The file is read as it describes itself, and with axes whose t counts frames or stays an axis,
 * and with its mask applied. */
static void read_file(const char *path, GpPart content) {
    static const GpReadHints hints[] = {
        {.layout.axes = ""},          {.layout.axes = "tx"},
        {.layout.axes = "tyx"},       {.mask = GP_MASK_APPLY},
        {.layout.axes = "tpqrszyxb"}, {.layout.axes = "pqrszyxb", .stack = GP_STACK_ALONG_T}};
    save(path, content);
    for (size_t i = 0; i < G_N_ELEMENTS(hints); i++)
        read_frames(path, &hints[i]);
}

static void fuzz_npy(GpPart input) {
    read_file("a.npy", input);
}

static void fuzz_tiff(GpPart input) {
    read_file("a.tif", input);
}

static void fuzz_png(GpPart input) {
    read_file("a.png", input);
}

static void fuzz_csv(GpPart input) {
    read_file("a.csv", input);
    g_autoptr(GError) error = NULL;
    GpSpectra spectra = {0};
    g_auto(GpSpectraFile) file = {0};
    GpSpectraHints hints = {2, (const double[]){400, 500}, (GpWavelengthChoice)(input.size % 3)};
    bool ok = gp_spectra_file_read("a.csv", &file, &error) &&
              gp_spectra_from_file(&file, &hints, &spectra, &error);
    expect_result(ok, error);
    gp_spectra_clear(&spectra);
}

static void fuzz_envi(GpPart input) {
    static const char pixels[96];
    if (!g_file_test("a.img", G_FILE_TEST_EXISTS))
        save("a.img", (GpPart){pixels, sizeof pixels});
    read_file("a.hdr", input);
}

/* The same text as each of the files that can lie beside an image. */
static void fuzz_sidecar(GpPart input) {
    static const char *const paths[] = {"b.tfw", "b.rpb", "b.tif.aux.xml"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        save(paths[i], input);
    g_autoptr(json_t) sidecars = gp_sidecars_read("b.tif", true, (GpWarner){0});
    g_auto(GpFrame) frame = {.layout = {GP_UINT8, 3, {2, 3, 2}, "xyb"}};
    gp_sidecars_apply(sidecars, &frame);
}

static void fuzz_expr(GpPart input) {
    g_autofree char *text = g_utf8_make_valid(input.data, (gssize)input.size); /* as YAML is */
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) json =
        json_pack("{s[{s{ss}} {s{ss}} {s{ss s{s[i]}}}] s[{}]}", "stages", "magnitude", "id", "a",
                  "corner_turn", "id", "x", "expr", "expression", text, "arrays", "k", 2, "sinks");
    json_array_set_new(json_object_get(json, "sinks"), 0, json_pack("{ss}", "file", "o.npy"));
    g_autofree char *yaml = json_dumps(json, JSON_ENSURE_ASCII);
    g_autoptr(GpNode) written = yaml ? gp_yaml_parse(yaml, strlen(yaml), "p.yaml", NULL) : NULL;
    g_autoptr(GpContext) context = gp_context_new();
    g_autoptr(GpPipeline) pipeline =
        written ? gp_pipeline_new(context, "p.yaml", written, &(GpOverrides){.stages_only = true},
                                  &error)
                : NULL;
    expect_result(pipeline || !written, error);
    if (pipeline)
        plan_pipeline(pipeline);
}

static void fuzz_dectris(GpPart input) {
    g_autoptr(GError) error = NULL;
    g_auto(GpFrame) frame = {0};
    GpDectris stream = {0};
    bool ok = gp_dectris_read(&stream, input, MOST_FRAME_BYTES, &GP_BLANK_HEADER, &frame, &error);
    expect_result(ok, error);
    gp_dectris_clear(&stream);
}

/* The input is an element's size, and a stream. The decoder that the back ends share must agree
 * with liblz4 on all that both accept. Its buffers have their exact sizes. */
static void fuzz_unpack(GpPart input) {
    if (input.size < 2)
        return;
    GpBlockStream stream = {.data = (const char *)input.data + 1,
                            .bytes = input.size - 1,
                            .element_bytes = (size_t)1 << (*(const uint8_t *)input.data % 4)};
    size_t bytes = MIN(gp_lz4_blocks_stated(stream), MOST_FRAME_BYTES),
           room = 16 * input.size + 256;
    g_autofree char *data = g_malloc(room);
    g_auto(GpPacker) packer = {.data = data, .room = room};
    stream.data = memcpy(gp_packer_reserve(&packer, stream.bytes), stream.data, stream.bytes);
    if (!gp_packer_add(&packer, stream, bytes, bytes) || !gp_packer_finish(&packer, bytes))
        return;
    g_autofree uint8_t *in = g_memdup2(data, packer.head.bytes), *out = g_malloc(bytes),
                       *expected = g_malloc(bytes), *planes = g_malloc(packer.head.block_bytes);
    bool ok = true;
    for (size_t i = 0; i < packer.head.block_count; i++)
        ok &= gp_unpack_block(&(GpUnpackArgs){packer.head, in, out}, i, planes, 0, 1);
    if (gp_lz4_blocks_expand(stream, expected, bytes, NULL, NULL) && ok)
        g_assert(memcmp(out, expected, bytes) == 0);
}

/* The input is metadata, a zero byte, and the first chunk. The metadata is tried as that of an
 * array, and as that of a group above one. */
static void fuzz_zarr(GpPart input) {
    static const char *const chunks[] = {"a.zarr/0/0.0", "a.zarr/0/0.0.0", "a.zarr/0/c.0.0"};
    static const char array[] = "{\"zarr_format\": 2, \"node_type\": \"array\", \"shape\": [2, 3, "
                                "4], \"chunks\": [2, 3, 4], \"dtype\": \"<u2\"}";
    GpPart text = {input.data, input.size ? strnlen(input.data, input.size) : 0};
    size_t skipped = MIN(text.size + 1, input.size);
    g_assert(g_mkdir_with_parents("a.zarr/0", 0777) == 0);
    for (size_t i = 0; i < G_N_ELEMENTS(chunks); i++)
        save(chunks[i], (GpPart){(const char *)input.data + skipped, input.size - skipped});
    save("a.zarr/0/zarr.json", text);
    read_frames("a.zarr/0", NULL);
    save("a.zarr/0/zarr.json", (GpPart){array, strlen(array)});
    save("a.zarr/zarr.json", text);
    read_frames("a.zarr", NULL);
    g_assert(unlink("a.zarr/zarr.json") == 0);
}

static void fuzz_sigmf(GpPart input) {
    static const char samples[96];
    if (!g_file_test("a.sigmf-data", G_FILE_TEST_EXISTS))
        save("a.sigmf-data", (GpPart){samples, sizeof samples});
    read_file("a.sigmf-meta", input);
}

/* Returns the answer from the fd channel, if there is one. */
static json_t *ask_for_ring(int connection, json_t *request) {
    g_assert(connection >= 0);
    return gp_fd_channel_send(connection, request, -1) ? gp_fd_channel_receive(connection, NULL)
                                                       : NULL;
}

/* A request for a ring, or else a header and a descriptor in one object, where `"ring": true`
 * stands for a real ring's token. */
static void fuzz_descriptor(GpPart input) {
    static GpDevice *device;
    static GpRings *rings;
    static const GpLog to_stderr = {0};
    static json_t *offer;
    static char *channel;
    if (!rings) {
        g_autofree char *endpoint = g_strdup_printf("ipc://@gpipe-fuzz-%d", getpid()),
                        *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256,
                                                                strchr(endpoint, '@'), -1);
        channel = g_strconcat("ipc/", digest, NULL);
        device = gp_device_open("cpu", NULL, NULL);
        rings = gp_rings_open(&to_stderr, endpoint, NULL, MOST_FRAME_BYTES, GP_SHARE_DEVICE, device,
                              NULL);
        offer = ask_for_ring(gp_fd_channel_connect(channel),
                             json_pack("{si si}", "slots", 3, "slot_bytes", 4096));
        g_assert(json_object_get(offer, "ring"));
    }
    g_autoptr(json_t) object = gp_header_load(input, NULL);
    g_autoptr(GError) error = NULL;
    g_auto(GpFrame) frame = {0};
    if (json_object_get(object, "slots")) {
        int connection = gp_fd_channel_connect(channel);
        json_decref(ask_for_ring(connection, json_incref(object)));
        close(connection);
    }
    if (!object || !read_header(object, &frame))
        return;
    if (json_is_true(json_object_get(object, "ring")))
        json_object_set(object, "ring", json_object_get(offer, "ring"));
    bool ok = gp_rings_take(rings, object, &frame, &error);
    expect_result(ok, error);
    if (ok)
        memset(frame.buffer.data, 1, gp_layout_bytes(&frame.layout));
}

/* A list that is read must be read again as it is written. */
static void fuzz_done(GpPart input) {
    g_autofree char *text = g_strndup(input.size ? input.data : "", input.size);
    g_auto(GpDoneText) done = {0}, again = {0};
    if (!gp_done_text_parse(&done, text))
        return;
    g_autoptr(GString) written = gp_done_text_format(&done);
    bool ok = gp_done_text_parse(&again, written->str);
    g_assert(ok && g_hash_table_size(again.entries) == g_hash_table_size(done.entries));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct {
        const char *name;
        void (*fuzz)(GpPart input);
    } parsers[] = {{"pipeline", fuzz_pipeline}, {"header", fuzz_header},
                   {"npy", fuzz_npy},           {"envi", fuzz_envi},
                   {"csv", fuzz_csv},           {"expr", fuzz_expr},
                   {"dectris", fuzz_dectris},   {"descriptor", fuzz_descriptor},
                   {"imagezmq", fuzz_imagezmq}, {"tiff", fuzz_tiff},
                   {"png", fuzz_png},           {"done", fuzz_done},
                   {"sidecar", fuzz_sidecar},   {"unpack", fuzz_unpack},
                   {"zarr", fuzz_zarr},         {"sigmf", fuzz_sigmf}};
    size_t i = 0;
    while (i < G_N_ELEMENTS(parsers) && g_strcmp0(parsers[i].name, g_getenv("GPIPE_FUZZ")) != 0)
        i++;
    g_assert(i < G_N_ELEMENTS(parsers));
    parsers[i].fuzz((GpPart){data, size});
    return 0;
}
