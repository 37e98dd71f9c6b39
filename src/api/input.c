#include "api/input.h"

void gp_api_inputs_init(GpApiInputs *inputs, const GpPipeline *pipeline, GpDevice *device) {
    const GpNode *source = gp_node_get(pipeline->root, "source"),
                 *options = gp_node_length(source) > 0 ? gp_node_item(source, 0) : NULL,
                 *axes = gp_node_get(options, "axes"), *meta = gp_node_get(options, "meta");
    *inputs = (GpApiInputs){.device = device,
                            .source_axes = gp_node_is_null(axes) ? NULL : axes->text,
                            .source.meta =
                                meta && meta->kind == GP_NODE_MAP ? gp_node_to_json(meta) : NULL};
}

void gp_api_inputs_clear(GpApiInputs *inputs) {
    json_decref(inputs->source.meta);
    json_decref(inputs->meta);
    g_free(inputs->meta_text);
}

static bool read_meta(GpApiInputs *inputs, const char *text, GpFrame *frame, GError **error) {
    if (text && g_strcmp0(text, inputs->meta_text) == 0)
        return (frame->meta = json_incref(inputs->meta));
    json_error_t problem;
    frame->meta = text ? json_loads(text, 0, &problem) : NULL;
    if (text && !json_is_object(frame->meta))
        return gp_fail(error, GP_ERROR_DATA, "meta is not a JSON object: %s",
                       frame->meta ? "it is a list" : problem.text);
    gp_source_add_meta(&inputs->source, frame);
    g_free(inputs->meta_text);
    json_decref(inputs->meta);
    inputs->meta_text = g_strdup(text);
    inputs->meta = json_incref(frame->meta);
    return true;
}

/* A file source's leading t counts frames. */
static bool read_layout(const GpApiInputs *inputs, gpipe_layout given, GpLayout *layout,
                        GError **error) {
    const char *axes = inputs->source_axes;
    if (axes && !given.axes[0])
        g_strlcpy(given.axes, axes + (axes[0] == 't' && strlen(axes) == (size_t)given.rank + 1),
                  sizeof given.axes);
    return gp_layout_from_public(&given, layout, error) && gp_layout_complete(layout, error) &&
           (gp_layout_count(layout) > 0 ||
            gp_fail(error, GP_ERROR_DATA, "the frame is empty; give it at least one value"));
}

static bool gather_into(void *strided, void *data, GError **error) {
    GpGatherArgs *args = strided;
    args->out = data;
    gp_gather_on_host(args, 0, args->count);
    return true;
}

static bool check_memory(GpDevice *device, const gpipe_frame *given, GError **error) {
    if (!given->data || (given->memory != GPIPE_HOST && given->memory != GPIPE_CUDA))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "gpipe_frame: give data, in GPIPE_HOST or GPIPE_CUDA memory");
    if (given->memory == GPIPE_HOST)
        return true;
    return device->uses_host_memory
               ? gp_fail(error, GP_ERROR_DATA, "the frame is on a GPU, and the pipeline on the CPU")
               : device->backend->bind(device, error) &&
                     device->backend->check_memory(device, given->data, error);
}

/* To the CPU back end, the host's memory is the device's. */
bool gp_api_input_read(GpApiInputs *inputs, const gpipe_frame *given, GpApiInput *input,
                       GError **error) {
    GpFrame *frame = &input->frame;
    if (!GP_PUBLIC_READ(gpipe_frame, meta, given, &input->given, error) ||
        !read_layout(inputs, given->layout, &frame->layout, error) ||
        !check_memory(inputs->device, given, error) ||
        !read_meta(inputs, given->meta, frame, error))
        return false;
    frame->seq = given->seq;
    frame->time_ns = g_get_real_time() * 1000;
    if (given->strides)
        input->strided = gp_gather_args(&frame->layout, given->data, given->strides);
    bool is_strided = given->strides && !gp_gather_is_dense(&input->strided);
    if (given->memory == GPIPE_CUDA || inputs->device->uses_host_memory) {
        frame->buffer = (GpBufferRef){(void *)given->data, .domain = GP_MEMORY_DEVICE,
                                      .device = inputs->device};
        input->reader.strided = is_strided ? &input->strided : NULL;
    } else if (is_strided) {
        input->reader = (GpFrameReader){.read = gather_into, .from = &input->strided};
    } else {
        frame->buffer.data = (void *)given->data;
    }
    return true;
}
