#include "daemon/http/live_page.h"

#include "daemon/http/thumbnail.h"
#include "daemon/status.h"
#include "frame/values.h"

/* The build makes this from the files in web/. */
static const struct {
    const char *path;
    const unsigned char *text;
} files[] = {
#include "web_files.inc"
};

static GpPage text_page(unsigned status, const char *text) {
    return (GpPage){status, "text/plain; charset=utf-8", g_strdup(text)};
}

static GpPage json_page(json_t *json) {
    GpPage page = {200, "application/json",
                   json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(9))};
    json_decref(json);
    return page.body ? page : text_page(500, "there was not enough memory\n");
}

static json_t *port_json(const GpPipeline *pipeline, GpPort port) {
    g_autofree char *name = gp_pipeline_port_name(pipeline, port);
    return json_pack("{si ss}", "stage", port.stage, "name", name);
}

static json_t *endpoint_json(const GpComponent *type, char *where) {
    json_t *endpoint = json_pack("{ss so}", "type", type->name, "where", gp_json_text(where));
    g_free(where);
    return endpoint;
}

/* A pipeline's status and graph. Variables are left out, as they can hold secrets. */
static json_t *pipeline_json(GpService *service) {
    const GpPipeline *pipeline = service->pipeline;
    json_t *json = gp_service_json(service), *sinks = json_array();
    for (int i = 0; i < pipeline->stage_count; i++) {
        const GpStageNode *node = &pipeline->stages[i];
        json_t *from = json_array();
        for (int input = 0; input < node->inputs; input++)
            json_array_append_new(from, port_json(pipeline, node->from[input]));
        json_object_update_new(
            json_array_get(json_object_get(json, "stages"), (size_t)i),
            json_pack("{ss so}", "type", node->type->component.name, "from", from));
    }
    for (int i = 0; i < pipeline->sink_count; i++) {
        const GpSinkNode *node = &pipeline->sinks[i];
        json_t *sink =
            endpoint_json(&node->type->component, node->type->destination(node->options));
        json_object_set_new(sink, "from", json_pack("[o]", port_json(pipeline, node->from)));
        json_array_append_new(sinks, sink);
    }
    const GpSourceType *source = pipeline->source;
    json_object_set_new(
        json, "source",
        endpoint_json(&source->component,
                      source->origin ? source->origin(pipeline->source_options) : NULL));
    json_object_set_new(json, "sinks", sinks);
    json_object_set_new(json, "fused", gp_service_fused_stages(service));
    json_object_del(json, "settings");
    return json;
}

static GpPage status_page(const GpSupervisor *supervisor) {
    json_t *pipelines = json_array();
    for (guint i = 0; i < supervisor->services->len; i++)
        json_array_append_new(pipelines, pipeline_json(g_ptr_array_index(supervisor->services, i)));
    const GpDevice *device = supervisor->shared.device;
    return json_page(json_pack("{ss so sI so}", "device", gp_device_names(device), "description",
                               gp_json_text(device->description), "clock_ms",
                               (json_int_t)g_get_monotonic_time() / 1000, "pipelines", pipelines));
}

static GpService *find_service(const GpSupervisor *supervisor, const char *name) {
    for (guint i = 0; i < supervisor->services->len; i++) {
        GpService *service = g_ptr_array_index(supervisor->services, i);
        g_autofree char *shown = gp_to_utf8(service->pipeline->name);
        if (g_strcmp0(shown, name) == 0)
            return service;
    }
    return NULL;
}

/* The thumbnail of a sink's latest result, or an empty object if the request's `seen` shows that
 * the browser has it. */
static GpPage frame_page(const GpSupervisor *supervisor, const GpRequest *request) {
    GpService *service = find_service(supervisor, gp_request_argument(request, "pipeline"));
    const char *index = gp_request_argument(request, "sink");
    guint64 sink = 0;
    if (!service || !index ||
        !g_ascii_string_to_unsigned(index, 10, 0, (guint64)service->pipeline->sink_count - 1, &sink,
                                    NULL))
        return text_page(404, "give a pipeline's name and the index of one of its sinks\n");
    g_auto(GpFrame) frame = {0};
    uint64_t serial = gp_preview_cache_get(&service->previews, (int)sink, &frame);
    g_autofree char *mark =
        g_strdup_printf("%" G_GINT64_FORMAT "-%" G_GUINT64_FORMAT, frame.time_ns, serial);
    if (serial == 0 || g_strcmp0(mark, gp_request_argument(request, "seen")) == 0)
        return json_page(json_object());
    json_t *thumbnail = gp_thumbnail(&frame);
    json_object_set_new(thumbnail, "mark", json_string(mark));
    return json_page(thumbnail);
}

static const char *type_of(const char *path) {
    return g_str_has_suffix(path, ".js")    ? "text/javascript; charset=utf-8"
           : g_str_has_suffix(path, ".css") ? "text/css; charset=utf-8"
                                            : "text/html; charset=utf-8";
}

GpPage gp_live_page(const GpSupervisor *supervisor, const GpRequest *request) {
    const char *path = strcmp(request->path, "/") == 0 ? "/index.html" : request->path;
    if (!supervisor->config->live)
        return text_page(404, "the live page is off; there are /metrics and /healthz\n");
    if (request->is_misdirected)
        return text_page(421, "ask for the live page by this host's address, or as localhost\n");
    if (strcmp(path, "/live/status") == 0)
        return status_page(supervisor);
    if (strcmp(path, "/live/frame") == 0)
        return frame_page(supervisor, request);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (strcmp(path, files[i].path) == 0)
            return (GpPage){200, type_of(path), g_strdup((const char *)files[i].text)};
    return text_page(404, "there are /, /metrics and /healthz\n");
}
