/* `gpipe verify`: runs a pipeline's stages on random frames, whole and in strips and on each back
 * end, and compares every output with the CPU's for whole frames. The frames and results are files
 * in a temporary folder, so that the runs are ordinary ones. */
#include "cli/cli.h"
#include "config/yaml_reader.h"
#include "engine/dry_run.h"
#include "engine/foreground.h"
#include "engine/timing.h"
#include "exec/executor.h"
#include "formats/array.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>

enum { FRAMES = 3, BLOCKS = 4 };

static double tolerance = 1e-4;
static int block_rows;

static const GOptionEntry flags[] = {
    {"tolerance", 0, 0, G_OPTION_ARG_DOUBLE, &tolerance,
     "The largest relative difference, by norm (default 1e-4)", "X"},
    {"rows", 0, 0, G_OPTION_ARG_INT, &block_rows,
     "The rows of a block of a strip (default: a quarter of a frame's)", "N"},
    {0}};

typedef struct {
    const GpPipeline *stages;
    GpLayout layout;
    char *folder;
    GPtrArray *outputs; /* the names of every stage's, but for tables */
} Trial;

static bool write_frames(const Trial *trial, GError **error) {
    g_auto(GpFrame) frame = {.layout = trial->layout};
    bool ok = gp_frame_allocate(&frame, NULL, error);
    for (int i = 0; ok && i < FRAMES; i++) {
        g_autofree char *path = g_strdup_printf("%s/%d.raw", trial->folder, i);
        gp_fill_random(&frame.layout, (uint64_t)i + 1, frame.buffer.data);
        ok = g_file_set_contents_full(path, frame.buffer.data,
                                      (gssize)gp_layout_bytes(&frame.layout),
                                      G_FILE_SET_CONTENTS_NONE, 0600, error);
    }
    return ok;
}

/* The user's pipeline with a source of those frames, and a sink for each output. */
static GpPipeline *load_run(const Trial *trial, const char *name, int rows, GError **error) {
    json_t *shape = json_pack("[i]", 1), *sinks = json_array();
    for (int i = 0; i < trial->layout.rank; i++)
        json_array_append_new(shape, json_integer((json_int_t)trial->layout.shape[i]));
    for (guint i = 0; i < trial->outputs->len; i++)
        json_array_append_new(
            sinks, json_pack("{s{ss so}}", "file", "from", trial->outputs->pdata[i], "path",
                             json_sprintf("%s/%s/%u_{stem}.npy", trial->folder, name, i)));
    g_autoptr(json_t) ends = json_pack(
        "{s{s{ss+ ss so ss+ so}} so}", "source", "file", "path", trial->folder, "/*.raw", "dtype",
        gp_dtype_name(trial->layout.dtype), "shape", shape, "axes", "t", trial->layout.axes,
        "block", rows ? json_integer(rows) : json_null(), "sinks", sinks);
    g_autofree char *text = json_dumps(ends, 0);
    g_autoptr(GpNode) root = text ? gp_yaml_parse(text, strlen(text), "gpipe verify", error) : NULL;
    if (!text)
        gp_set_error(error, GP_ERROR_IO, "the temporary folder's name is not UTF-8; set TMPDIR");
    const GpNode *written = trial->stages->written;
    for (size_t i = 0; root && i < gp_node_length(written); i++)
        if (!gp_node_get(root, gp_node_key(written, i)->text))
            gp_node_set(root, gp_node_ref(gp_node_key(written, i)),
                        gp_node_ref(gp_node_item(written, i)));
    return root ? gp_pipeline_new(trial->stages->context, trial->stages->path, root,
                                  &(GpOverrides){.settings = gp_cli_overrides.settings}, error)
                : NULL;
}

/* Infinite if the files differ in their shapes or where they have NaN, or one is missing. */
static double difference_of(const char *path, const char *reference) {
    g_auto(GpArray) got = {0}, expected = {0};
    g_auto(GpFrame) one = {0}, other = {0};
    if (!g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(reference, G_FILE_TEST_EXISTS))
        return 0; /* a stage has held or filtered the frame */
    if (!gp_array_read_frame(path, NULL, &got, &one, NULL) ||
        !gp_array_read_frame(reference, NULL, &expected, &other, NULL) ||
        !gp_layout_equal(&one.layout, &other.layout))
        return INFINITY;
    double squares = 0, norm = 0;
    for (size_t i = 0; i < gp_layout_bytes(&got.layout) / sizeof(double); i++) {
        double a = got.values[i], b = expected.values[i];
        if (a != b && !(isnan(a) && isnan(b)))
            squares += isfinite(a - b) ? (a - b) * (a - b) : INFINITY;
        norm += isfinite(b) ? b * b : 0;
    }
    return squares == 0 ? 0 : sqrt(squares / norm);
}

/* Prints a line for each output. `blocks` is the plan of a run in strips, or NULL. */
static bool compare(const Trial *trial, const char *name, const GpPlan *blocks) {
    bool all_agree = true;
    for (guint i = 0; i < trial->outputs->len; i++) {
        if (blocks && gp_plan_value(blocks, blocks->sink_values[i])->row_step == 0)
            continue;
        double most = 0;
        for (int frame = 0; frame < FRAMES; frame++) {
            g_autofree char *path =
                                g_strdup_printf("%s/%s/%u_%d.npy", trial->folder, name, i, frame),
                            *reference =
                                g_strdup_printf("%s/cpu, whole/%u_%d.npy", trial->folder, i, frame);
            most = fmax(most, difference_of(path, reference));
        }
        printf("%-16s %-22s %8.1e  %s\n", name, (char *)trial->outputs->pdata[i], most,
               most <= tolerance ? "agrees" : "DIFFERS");
        all_agree &= most <= tolerance;
    }
    return all_agree;
}

/* `rows` is 0 for whole frames. It fails if the run does, and otherwise may clear `all_agree`. */
static bool try_run(const Trial *trial, GpDevice *device, int rows, bool *all_agree,
                    GError **error) {
    g_autofree char *name = g_strconcat(device->name, rows ? ", strips" : ", whole", NULL);
    g_autoptr(GError) problem = NULL;
    g_autoptr(GpPipeline) pipeline = load_run(trial, name, rows, &problem);
    g_autoptr(GpPlan) blocks = pipeline && rows
                                   ? gp_dry_run_plan(&(GpPlanSetup){.pipeline = pipeline},
                                                     &(GpFrame){.layout = trial->layout}, &problem)
                                   : NULL;
    if (rows && !blocks)
        return printf("%-16s not run: %s\n", name, problem->message) >= 0;
    if (!pipeline || !gp_run_pipeline(pipeline, device, &(GpRunSetup){.slots = GP_DEFAULT_SLOTS},
                                      NULL, &problem))
        return gp_fail(error, problem->code, "%s: %s", name, problem->message);
    if (strcmp(name, "cpu, whole") != 0)
        *all_agree &= compare(trial, name, blocks);
    return true;
}

static bool try_devices(const Trial *trial, bool *all_agree, GError **error) {
    size_t height = gp_layout_size(&trial->layout, 'y');
    int rows = block_rows ? block_rows : (int)MIN(gp_divide_up(height, BLOCKS), INT32_MAX);
    for (const char *const *choice = (const char *[]){"cpu", "cuda", NULL}; *choice; choice++) {
        g_autoptr(GError) absence = NULL;
        g_autoptr(GpDevice) device = gp_device_open(*choice, NULL, &absence);
        if (!device)
            printf("%-16s not run: %s\n", *choice, absence->message);
        else if (!try_run(trial, device, 0, all_agree, error) ||
                 (height > 1 && !try_run(trial, device, rows, all_agree, error)))
            return false;
    }
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return remove(path);
}

static int verify(GpContext *context, char **arguments, GError **error) {
    Trial trial = {0};
    gp_cli_overrides.stages_only = true;
    g_autoptr(GpPipeline) stages =
        gp_cli_parse_layout(&trial.layout, error)
            ? gp_pipeline_load(context, arguments[0], &gp_cli_overrides, error)
            : NULL;
    g_autofree char *folder = stages ? g_dir_make_tmp("gpipe-XXXXXX", error) : NULL;
    if (!folder)
        return GP_EXIT_WRONG_USE;
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func(g_free);
    for (GpPort port = {0, 0}; port.stage < stages->stage_count; port.stage++) {
        const GpStageType *type = stages->stages[port.stage].type;
        for (port.output = 0; port.output < gp_stage_output_count(type); port.output++)
            if (!type->outputs[port.output].is_table)
                g_ptr_array_add(outputs, gp_pipeline_port_name(stages, port));
    }
    trial.stages = stages, trial.folder = folder, trial.outputs = outputs;
    bool all_agree = true,
         ok = write_frames(&trial, error) && try_devices(&trial, &all_agree, error);
    (void)nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return !ok ? gp_exit_status(error) : all_agree ? GP_EXIT_DONE : GP_EXIT_FAILED;
}

const GpCommand gp_verify_command = {
    "verify", "PIPELINE", "Compare the stages' results on each back end, whole and in strips",
    1,        1,          (const GOptionEntry *const[]){gp_layout_flags, flags, gp_set_flags, NULL},
    verify};
