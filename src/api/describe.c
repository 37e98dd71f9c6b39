#include "api/describe.h"

static json_t *port_json(const GpPipeline *pipeline, GpPort port) {
    g_autofree char *name = gp_pipeline_port_name(pipeline, port);
    return json_string(name);
}

char *gp_api_describe(const GpPipeline *pipeline, const GpDevice *device) {
    json_t *stages = json_array(), *outputs = json_array();
    for (const GpStageNode *node = pipeline->stages;
         node < pipeline->stages + pipeline->stage_count; node++) {
        json_t *from = json_array();
        for (int i = 0; i < node->inputs; i++)
            json_array_append_new(from, port_json(pipeline, node->from[i]));
        json_array_append_new(stages, json_pack("{ss ss so}", "id", node->id, "type",
                                                node->type->component.name, "from", from));
    }
    for (int i = 0; i < pipeline->sink_count; i++)
        json_array_append_new(outputs, port_json(pipeline, pipeline->sinks[i].from));
    g_autoptr(json_t) json =
        json_pack("{ss so so}", "device", device->name, "stages", stages, "outputs", outputs);
    return json_dumps(json, 0);
}
