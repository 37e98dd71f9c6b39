/* A plugin's CPU code runs on the thread that queues the frame, once the stream has caught up. So
 * its failure is known before any later stage has read its outputs. */
#include "stages/plugin/plugin_stage.h"

#include "formats/array.h"
#include "frame/public.h"
#include "frame/tags.h"
#include "kernels/memory.h"
#include "stages/common/bands.h"
#include "util/host_memory.h"

typedef struct {
    GpLayout layout;
    size_t bytes;
    void *on_host;
    GpAllocation on_device;
} State;

static const gpipe_stage *declared(const GpStage *stage) {
    return &((const GpPluginType *)stage->type)->declared;
}

bool gp_plugin_fail(const char *message, GpErrorCode code, GError **error) {
    g_autofree char *text =
        g_utf8_make_valid(message, (gssize)strnlen(message, GPIPE_MESSAGE_BYTES));
    return gp_fail(error, code, "%s", *text ? text : "it has failed, and does not say why");
}

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    GpPluginStage *self = stage->self;
    self->type = (const GpPluginType *)stage->type;
    traits->reads = g_new0(char *, self->type->input_count + 1);
    for (int i = 0; i < self->type->input_count; i++)
        traits->reads[i] = g_strdup(i > 0 ? self->from[i] : "");
    traits->is_ordered = traits->gives_every_frame = declared(stage)->flags & GPIPE_STAGE_ORDERED;
    if (declared(stage)->flags & (GPIPE_STAGE_ORDERED | GPIPE_STAGE_NEEDS_WHOLE))
        traits->needs_whole = "its plugin says so";
    return true;
}

static gpipe_array array_of(const GpLayout *layout, const void *data, double nodata) {
    return (gpipe_array){sizeof(gpipe_array), gp_layout_to_public(layout), (void *)data, nodata};
}

static bool load(const GpStage *stage, GError **error) {
    GpPluginStage *self = stage->self;
    for (int i = 0; i < self->type->option_count; i++) {
        g_auto(GpArray) array = {0};
        if (!self->arrays[i].source.node)
            continue;
        if (!gp_array_load(&self->arrays[i].source, &array, error))
            return false;
        self->arrays[i].loaded = array_of(&array.layout, g_steal_pointer(&array.values), NAN);
        *(gpipe_array **)((char *)self->own + self->type->offsets[i]) = &self->arrays[i].loaded;
    }
    return true;
}

/* The arguments of `shape` or `prepare`, with what they point to. */
typedef struct {
    gpipe_setup passed;
    gpipe_layout inputs[GP_MAX_PORTS], outputs[GP_MAX_PORTS];
    char message[GPIPE_MESSAGE_BYTES];
} Setup;

static void fill_setup(const GpStage *stage, Setup *setup) {
    *setup = (Setup){.passed = {.struct_size = sizeof(gpipe_setup),
                                .self = ((GpPluginStage *)stage->self)->own,
                                .message = setup->message,
                                .inputs = setup->inputs,
                                .outputs = setup->outputs,
                                .halo_before = stage->shape.halo.before,
                                .halo_after = stage->shape.halo.after}};
    for (int i = 0; i < GP_MAX_PORTS; i++) {
        setup->inputs[i] = gp_layout_to_public(&stage->config.in[i]);
        setup->outputs[i] = gp_layout_to_public(&stage->shape.out[i]);
    }
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Setup setup;
    fill_setup(stage, &setup);
    if (declared(stage)->shape && !declared(stage)->shape(&setup.passed))
        return gp_plugin_fail(setup.message, GP_ERROR_CONFIG, error);
    shape->halo.before = setup.passed.halo_before;
    shape->halo.after = setup.passed.halo_after;
    if (MAX(shape->halo.before, shape->halo.after) > INT32_MAX)
        return gp_fail(error, GP_ERROR_CONFIG, "its halo is too large; keep to %d rows", INT32_MAX);
    for (int i = 0; i < gp_stage_output_count(stage->type); i++) {
        GpLayout *out = &shape->out[i];
        if (!gp_layout_from_public(&setup.outputs[i], out, error) ||
            !gp_layout_complete(out, error))
            return false;
        if (gp_layout_count(out) == 0)
            return gp_fail(error, GP_ERROR_CONFIG, "its plugin has laid out an empty output");
        if (gp_layout_size(out, 'y') != gp_layout_size(&stage->config.in[0], 'y'))
            shape->needs_whole = "its result has other rows than its input";
    }
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    const GpLayout *in = &stage->config.in[0], *out = &stage->shape.out[output];
    for (const char *axis = in->axes; *axis; axis++)
        if (gp_layout_size(in, *axis) != gp_layout_size(out, *axis))
            gp_tags_forget_axis(tags, *axis);
    if (gp_layout_size(in, 'b') != gp_layout_size(out, 'b'))
        gp_bands_drop_tags(tags);
    json_object_del(tags, "classes");
    if (in->dtype != out->dtype)
        json_object_del(tags, "nodata");
}

static void place_host_copies(const GpStage *stage, GpStageResources *resources) {
    GpPluginStage *self = stage->self;
    size_t *bytes = &resources->host_scratch_bytes;
    self->scratch_offset = gp_stage_add_scratch(bytes, resources->scratch_bytes);
    resources->scratch_bytes = 0;
    for (int i = 0; i < stage->config.inputs; i++)
        self->input_offsets[i] = gp_stage_add_scratch(bytes, gp_layout_bytes(&stage->config.in[i]));
    for (int i = 0; i < gp_stage_output_count(stage->type); i++)
        if (stage->wanted[i])
            self->output_offsets[i] =
                gp_stage_add_scratch(bytes, gp_layout_bytes(&stage->shape.out[i]));
}

/* `gpipe check` prepares on the CPU, so it is only a frame that fails for want of a GPU. */
static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    GpPluginStage *self = stage->self;
    const gpipe_stage *own = declared(stage);
    self->way = resources->device->architecture && own->enqueue_cuda ? GP_PLUGIN_ON_CUDA
                : !own->run_cpu                                      ? GP_PLUGIN_UNRUNNABLE
                : resources->device->uses_host_memory                ? GP_PLUGIN_ON_CPU
                                                                     : GP_PLUGIN_STAGED;
    Setup setup;
    fill_setup(stage, &setup);
    gpipe_setup *asked = &setup.passed;
    asked->memory = self->way == GP_PLUGIN_ON_CUDA ? GPIPE_CUDA : GPIPE_HOST;
    if (self->way != GP_PLUGIN_UNRUNNABLE && own->prepare && !own->prepare(asked))
        return gp_plugin_fail(setup.message, GP_ERROR_CONFIG, error);
    if ((asked->scratch_bytes | asked->host_scratch_bytes | asked->state_bytes) >
        GP_MAX_ARRAY_BYTES)
        return gp_fail(error, GP_ERROR_MEMORY, "it asks for more than 16 TiB of scratch or state");
    resources->scratch_bytes = asked->scratch_bytes;
    gp_stage_add_scratch(&resources->host_scratch_bytes, asked->host_scratch_bytes);
    self->state_bytes = asked->state_bytes;
    if (self->way == GP_PLUGIN_STAGED)
        place_host_copies(stage, resources);
    return true;
}

static void clear_state(void *data, GpDevice *device) {
    State *state = data;
    g_free(state->on_host);
    gp_device_release(device, &state->on_device);
    *state = (State){0};
}

static bool fit_state(const GpStage *stage, void *data, bool holds_frames, GError **error) {
    State *state = data;
    const GpPluginStage *self = stage->self;
    GpDevice *device = stage->resources.device;
    size_t bytes = self->state_bytes;
    if (bytes == 0 ||
        (bytes == state->bytes && gp_layout_equal(&state->layout, &stage->config.in[0])))
        return true;
    clear_state(state, device);
    g_autofree char *zeros = gp_host_new0(char, bytes, "the state", error);
    if (!zeros || (self->way == GP_PLUGIN_ON_CUDA &&
                   !(gp_device_reserve(device, &state->on_device, bytes, error) &&
                     device->backend->store(device, state->on_device.data, zeros, bytes, error))))
        return false;
    state->on_host = self->way == GP_PLUGIN_ON_CUDA ? NULL : g_steal_pointer(&zeros);
    state->layout = stage->config.in[0];
    state->bytes = bytes;
    return true;
}

static bool call(bool (*callback)(const gpipe_work *), const GpStage *stage, gpipe_work work,
                 GError **error) {
    char message[GPIPE_MESSAGE_BYTES] = "";
    work.struct_size = sizeof work;
    work.self = ((GpPluginStage *)stage->self)->own;
    work.message = message;
    return callback(&work) || gp_plugin_fail(message, GP_ERROR_DATA, error);
}

static bool call_complete(const GpStage *stage, const GpFrame *frame, const void *host_scratch,
                          GError **error) {
    gpipe_work work = {.host_scratch = (void *)host_scratch, .seq = frame->seq};
    return !declared(stage)->complete || call(declared(stage)->complete, stage, work, error);
}

/* Otherwise `enqueue` waits for the stage, so that a frame which it refuses gets into no state. */
static bool completes_later(const GpStage *stage) {
    return ((const GpPluginStage *)stage->self)->way == GP_PLUGIN_ON_CUDA &&
           !(stage->config.may_feed_state && declared(stage)->complete);
}

static bool call_work(const GpStage *stage, const GpWork *work, GError **error) {
    const GpPluginStage *self = stage->self;
    const State *state = stage->traits.is_ordered && self->state_bytes ? work->state : NULL;
    bool is_on_cuda = self->way == GP_PLUGIN_ON_CUDA;
    gpipe_array arrays[2][GP_MAX_PORTS];
    const gpipe_array *inputs[GP_MAX_PORTS + 1] = {0}, *outputs[GP_MAX_PORTS + 1] = {0};
    for (int i = 0; i < stage->config.inputs; i++) {
        arrays[0][i] = array_of(&stage->config.in[i], work->in[i], stage->config.nodata[i]);
        inputs[i] = &arrays[0][i];
    }
    for (int i = 0; i < gp_stage_output_count(stage->type); i++) {
        arrays[1][i] = array_of(&stage->shape.out[i], work->out[i], NAN);
        outputs[i] = &arrays[1][i];
    }
    return call(is_on_cuda ? declared(stage)->enqueue_cuda : declared(stage)->run_cpu, stage,
                (gpipe_work){.inputs = inputs,
                             .outputs = outputs,
                             .scratch = work->scratch,
                             .host_scratch = work->host_scratch,
                             .state = !state       ? NULL
                                      : is_on_cuda ? state->on_device.data
                                                   : state->on_host,
                             .stream = is_on_cuda ? work->stream->device->backend->native_stream(
                                                        work->stream)
                                                  : NULL,
                             .seq = work->frame->seq,
                             .first_row = work->first_row},
                error);
}

static bool call_on_host_copies(const GpStage *stage, const GpWork *work, GError **error) {
    const GpPluginStage *self = stage->self;
    char *host = work->host_scratch;
    GpWork copies = *work;
    copies.scratch = host + self->scratch_offset;
    bool ok = true;
    for (int i = 0; ok && i < stage->config.inputs; i++) {
        copies.in[i] = host + self->input_offsets[i];
        ok = gp_enqueue(work->stream, copy, host + self->input_offsets[i], work->in[i],
                        gp_layout_bytes(&stage->config.in[i]), GP_DOWNLOAD, error);
    }
    for (int i = 0; i < GP_MAX_PORTS; i++)
        copies.out[i] = work->out[i] ? host + self->output_offsets[i] : NULL;
    ok = ok && gp_enqueue(work->stream, finish, error) && call_work(stage, &copies, error);
    for (int i = 0; ok && i < GP_MAX_PORTS; i++)
        ok = !work->out[i] || gp_enqueue(work->stream, copy, work->out[i], copies.out[i],
                                         gp_layout_bytes(&stage->shape.out[i]), GP_UPLOAD, error);
    return ok;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const GpPluginStage *self = stage->self;
    if (self->way == GP_PLUGIN_UNRUNNABLE)
        return gp_fail(error, GP_ERROR_CONFIG, "its plugin has no code for the CPU; use a GPU");
    if ((self->way == GP_PLUGIN_ON_CPU && !gp_enqueue(work->stream, finish, error)) ||
        !(self->way == GP_PLUGIN_STAGED ? call_on_host_copies : call_work)(stage, work, error))
        return false;
    return completes_later(stage) ||
           ((self->way != GP_PLUGIN_ON_CUDA || gp_enqueue(work->stream, finish, error)) &&
            call_complete(stage, work->frame, work->host_scratch, error));
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    return !completes_later(stage) ||
           call_complete(stage, outcome->frame, outcome->host_scratch, error);
}

static void clear(void *data) {
    GpPluginStage *self = data;
    if (self->type && self->type->declared.clear)
        self->type->declared.clear(self->own);
    for (int i = 0; i < GP_MAX_PLUGIN_OPTIONS; i++)
        g_free(self->arrays[i].loaded.data);
}

void gp_plugin_type_connect(GpPluginType *plugin) {
    GpStageType *type = &plugin->type;
    type->state_size = sizeof(State);
    type->reads_frame = true;
    type->never_refuses = !plugin->declared.complete;
    type->declare = declare;
    type->load = load;
    type->shape = lay_out;
    type->tag = tag;
    type->prepare = prepare;
    type->fit_state = fit_state;
    type->enqueue = enqueue;
    type->complete = complete;
    type->clear = clear;
    type->clear_state = clear_state;
}
