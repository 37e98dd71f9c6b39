#include "pipeline/pipeline.h"

#include "config/yaml_reader.h"
#include "pipeline/variables.h"
#include "util/log.h"

#include <string.h>

static const char *const top_keys[] = {"name",   "vars",  "plugins", "source",
                                       "stages", "sinks", NULL};
static const char *const stage_keys[] = {"id", "from", NULL}, *const sink_keys[] = {"from", NULL};

/* `name` or `name: {options}`. */
typedef struct {
    const GpComponent *component;
    const GpNode *options;
    GpPlace place;
} Entry;

static bool read_entry(const GpNode *node, const char *kind, GpRegistry registry, Entry *entry,
                       GError **error) {
    bool has_options = node->kind == GP_NODE_MAP && gp_node_length(node) > 0;
    if (has_options && gp_node_length(node) > 1)
        return gp_fail_at(error, gp_node_key(node, 1)->place,
                          "'%s' stands beside '%s'; indent options under their %s, and start each "
                          "item of a list with -",
                          gp_node_key(node, 1)->text, gp_node_key(node, 0)->text, kind);
    const GpNode *name = has_options ? gp_node_key(node, 0) : node;
    if (name->kind != GP_NODE_SCALAR)
        return gp_fail_at(error, node->place, "this is not a %s; write %s: {...}", kind,
                          registry[0]->name);
    *entry = (Entry){NULL, has_options ? gp_node_item(node, 0) : NULL, name->place};
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (GpRegistry component = registry; *component; component++) {
        if (strcmp((*component)->name, name->text) == 0) {
            entry->component = *component;
            return true;
        }
        g_ptr_array_add(known, (char *)(*component)->name);
    }
    g_ptr_array_add(known, NULL);
    gp_set_unknown_error(error, name->place, kind, name->text, (const char *const *)known->pdata);
    return false;
}

GpResolver gp_pipeline_resolver(const GpPipeline *pipeline, const GpFrame *frame, GArray *files) {
    return (GpResolver){.pipeline_name = pipeline->name,
                        .shard = pipeline->context->shard,
                        .frame = frame,
                        .files = files};
}

static bool parse_options(const GpPipeline *pipeline, const Entry *entry, const char *const *extra,
                          void **options, GError **error) {
    const GpComponent *component = entry->component;
    GpResolver resolver = gp_pipeline_resolver(pipeline, NULL, pipeline->files);
    *options = g_malloc0(component->size);
    return gp_options_parse(component->options, entry->options, component->name, entry->place,
                            extra, &resolver, *options, error);
}

static bool has_option(const GpComponent *component, const char *name) {
    const GpOption *option = component->options;
    while (option->name && strcmp(option->name, name) != 0)
        option++;
    return option->name != NULL;
}

/* A copy of `options`, which may be null, with another path. It takes `path`. Unless `only_for` is
 * NULL, keys that it does not know are left out. */
static GpNode *with_path(const GpNode *options, GpNode *path, const GpComponent *only_for) {
    GpNode *copy = gp_node_new(GP_NODE_MAP, path->place);
    for (size_t i = 0; options && options->kind == GP_NODE_MAP && i < gp_node_length(options); i++)
        if (!only_for || has_option(only_for, gp_node_key(options, i)->text))
            gp_node_set(copy, gp_node_ref(gp_node_key(options, i)),
                        gp_node_ref(gp_node_item(options, i)));
    gp_node_set(copy, gp_node_new_scalar("path", path->place), path);
    return copy;
}

static bool load_source(GpPipeline *pipeline, char *const *inputs, GError **error) {
    const GpNode *node = gp_node_get(pipeline->root, "source");
    Entry entry = {&gp_file_source.component, NULL, pipeline->root->place};
    if (gp_node_is_null(node) && !inputs)
        return gp_fail_at(error, entry.place,
                          "there is no source; add source: {file: {path: ...}}, or give -i");
    if (!gp_node_is_null(node) && !read_entry(node, "source", gp_source_registry, &entry, error))
        return false;
    g_autoptr(GpNode) replaced = NULL;
    if (inputs) {
        GpNode *paths = gp_node_new(GP_NODE_LIST, (GpPlace){"-i", 0, 0});
        for (char *const *input = inputs; *input; input++)
            gp_node_append(paths, gp_node_new_argument(*input, "-i"));
        bool reads_files = has_option(entry.component, "path");
        if (!reads_files)
            entry.component = &gp_file_source.component;
        entry.options = replaced =
            with_path(entry.options, paths, reads_files ? NULL : entry.component);
    }
    pipeline->source_place = entry.place;
    pipeline->source = (const GpSourceType *)entry.component;
    if (!parse_options(pipeline, &entry, NULL, (void **)&pipeline->source_options, error))
        return false;
    pipeline->block = pipeline->source_options->block;
    const GpLayout *layout = &pipeline->source_options->layout;
    if (pipeline->source->declare_layout
            ? !pipeline->source->declare_layout(pipeline->source_options, error)
            : !gp_source_check_axes(layout->axes, layout->rank, error)) {
        const GpNode *axes = gp_node_get(entry.options, "axes");
        gp_prefix_place(error, axes ? axes->place : entry.place);
        return false;
    }
    if (!pipeline->source->check || pipeline->source->check(pipeline->source_options, error))
        return true;
    gp_prefix_place(error, entry.place);
    return false;
}

char *gp_pipeline_port_name(const GpPipeline *pipeline, GpPort port) {
    if (port.stage == GP_SOURCE)
        return g_strdup("source");
    const GpStageNode *node = &pipeline->stages[port.stage];
    const char *output = node->type->outputs[port.output].name;
    return output ? g_strconcat(node->id, ".", output, NULL) : g_strdup(node->id);
}

void gp_pipeline_find_upstream(const GpPipeline *pipeline, int stage, bool needed[GP_MAX_STAGES]) {
    for (int index = stage; index >= 0; index--) {
        const GpStageNode *node = &pipeline->stages[index];
        needed[index] |= index == stage;
        for (int i = 0; needed[index] && i < node->inputs; i++)
            if (node->from[i].stage != GP_SOURCE)
                needed[node->from[i].stage] = true;
    }
}

/* Looks among the first `stages` stages. Without a name, it is the last of them. */
static bool find_port(const GpPipeline *pipeline, int stages, const GpNode *name, GpPort *port,
                      GError **error) {
    *port = (GpPort){stages - 1, 0};
    if (gp_node_is_null(name))
        return true;
    if (name->kind != GP_NODE_SCALAR)
        return gp_fail_at(error, name->place,
                          "from names one input; give source, an id or id.output");
    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    for (int stage = GP_SOURCE; stage < stages; stage++) {
        const GpStageNode *node = stage == GP_SOURCE ? NULL : &pipeline->stages[stage];
        for (int output = 0; output < (node ? gp_stage_output_count(node->type) : 1); output++) {
            *port = (GpPort){stage, output};
            char *full = gp_pipeline_port_name(pipeline, *port);
            g_ptr_array_add(known, full);
            if (strcmp(full, name->text) == 0 || (node && strcmp(node->id, name->text) == 0))
                return true;
        }
    }
    g_ptr_array_add(known, NULL);
    gp_set_unknown_error(error, name->place, "earlier stage", name->text,
                         (const char *const *)known->pdata);
    return false;
}

static bool id_is_taken(const GpPipeline *pipeline, const char *id) {
    for (int i = 0; i < pipeline->stage_count; i++)
        if (strcmp(pipeline->stages[i].id, id) == 0)
            return true;
    return strcmp(id, "source") == 0;
}

static char *choose_id(const GpPipeline *pipeline, const Entry *entry, GError **error) {
    const GpNode *given = gp_node_get(entry->options, "id");
    if (gp_node_is_null(given)) {
        char *id = g_strdup(entry->component->name);
        for (int repeat = 2; id_is_taken(pipeline, id); repeat++) {
            g_free(id);
            id = g_strdup_printf("%s_%d", entry->component->name, repeat);
        }
        return id;
    }
    if (given->kind != GP_NODE_SCALAR || !g_regex_match_simple("^[\\w-]+\\z", given->text, 0, 0))
        gp_set_error_at(error, given->place, "this cannot be an id; use letters, digits, _ and -");
    else if (id_is_taken(pipeline, given->text))
        gp_set_error_at(error, given->place, "the id '%s' is taken; choose another", given->text);
    else
        return g_strdup(given->text);
    return NULL;
}

GpStage *gp_pipeline_make_stage(const GpStageNode *node, GpResolver *resolver, GpWarnings *warnings,
                                GError **error) {
    const GpComponent *component = &node->type->component;
    g_autoptr(GpStage) stage = gp_stage_new(node->type);
    stage->earlier = node->earlier;
    stage->warner = gp_warner(warnings, node->id);
    resolver->deferred = false;
    resolver->stage_ids = node->earlier.ids;
    resolver->stage_count = node->earlier.count;
    resolver->frames_bring_values = node->frames_bring_values;
    if (!gp_options_parse(component->options, node->options, component->name, node->place,
                          stage_keys, resolver, stage->self, error))
        return NULL;
    if ((!node->type->declare || node->type->declare(stage, &stage->traits, error)) &&
        (resolver->deferred || !node->type->load || node->type->load(stage, error)))
        return g_steal_pointer(&stage);
    g_prefix_error(error, "%s: ", node->id);
    gp_prefix_place(error, node->place);
    return NULL;
}

bool gp_pipeline_check_blocks(const GpPipeline *pipeline, const GpStageNode *node,
                              const char *needs_whole, GError **error) {
    return !needs_whole || !pipeline->block.overlap.is_auto ||
           gp_fail_at(error, node->place,
                      "%s needs the whole frame, and the source has `block`: %s", node->id,
                      needs_whole);
}

static bool connect_inputs(GpPipeline *pipeline, int index, char *const *reads, GError **error) {
    GpStageNode *node = &pipeline->stages[index];
    GpPort usual;
    if (!find_port(pipeline, index, gp_node_get(node->options, "from"), &usual, error))
        return false;
    node->from[0] = usual;
    for (int i = 0; reads && reads[i]; node->inputs = ++i) {
        g_autoptr(GpNode) name = gp_node_new_scalar(reads[i], node->place);
        name->quoted = true;
        node->from[i] = usual;
        if (*reads[i] && !find_port(pipeline, index, name, &node->from[i], error))
            return false;
    }
    return true;
}

/* Otherwise a radar file that lacks a value is a mistake that can be named at once. */
static bool frames_bring_values(const GpPipeline *pipeline) {
    const json_t *meta = pipeline->source ? pipeline->source_options->meta : NULL;
    return (pipeline->source && pipeline->source->carries_meta) ||
           json_object_get(json_object_get(meta, "gpipe"), "radar");
}

static bool load_stage(GpPipeline *pipeline, const GpNode *item, GError **error) {
    Entry entry;
    if (!read_entry(item, "stage", gp_plugins_registry(pipeline->plugins), &entry, error))
        return false;
    char *id = choose_id(pipeline, &entry, error);
    if (!id)
        return false;
    int index = pipeline->stage_count++;
    GpStageNode *node = &pipeline->stages[index];
    *node =
        (GpStageNode){(const GpStageType *)entry.component, id,         entry.options, entry.place,
                      frames_bring_values(pipeline),        .inputs = 1};
    node->earlier = (GpEarlierStages){pipeline->ids, index};
    pipeline->ids[index] = id;
    GpResolver resolver = gp_pipeline_resolver(pipeline, NULL, pipeline->files);
    g_autoptr(GpStage) trial = gp_pipeline_make_stage(node, &resolver, NULL, error);
    node->files_vary = resolver.deferred;
    node->only_moves = node->type->only_moves && trial && !trial->traits.skips_pixels;
    node->has_code = trial && trial->traits.has_code;
    node->may_hold = trial && trial->traits.is_ordered && !trial->traits.gives_every_frame;
    node->filters = trial && trial->traits.filters;
    pipeline->has_code |= node->has_code;
    pipeline->varies |= resolver.deferred;
    if (trial && trial->traits.is_ordered)
        pipeline->stateful_stage = id;
    if (trial && trial->traits.is_ordered && pipeline->source && pipeline->source->redelivers)
        return gp_fail_at(error, node->place,
                          "%s carries state from frame to frame, and a queue's frames come to any "
                          "worker in any order; leave it out",
                          id);
    return trial && gp_pipeline_check_blocks(pipeline, node, trial->traits.needs_whole, error) &&
           connect_inputs(pipeline, index, trial->traits.reads, error);
}

static bool add_sink(GpPipeline *pipeline, const Entry *entry, GError **error) {
    GpSinkNode *sink = &pipeline->sinks[pipeline->sink_count++];
    *sink = (GpSinkNode){(const GpSinkType *)entry->component, .place = entry->place};
    if (!parse_options(pipeline, entry, sink_keys, &sink->options, error) ||
        !find_port(pipeline, pipeline->stage_count, gp_node_get(entry->options, "from"),
                   &sink->from, error))
        return false;
    const GpSinkType *type = sink->type;
    bool repeats = pipeline->source && pipeline->source->redelivers;
    if ((!type->check || type->check(sink->options, NULL, error)) &&
        (!repeats || !type->check_repeatable || type->check_repeatable(sink->options, error)))
        return true;
    gp_prefix_place(error, sink->place);
    return false;
}

static bool load_sink(GpPipeline *pipeline, const GpNode *item, GError **error) {
    Entry entry;
    return read_entry(item, "sink", gp_sink_registry, &entry, error) &&
           add_sink(pipeline, &entry, error);
}

static bool load_sink_port(GpPipeline *pipeline, const GpNode *item, GError **error) {
    Entry entry;
    return read_entry(item, "sink", gp_sink_registry, &entry, error) &&
           find_port(pipeline, pipeline->stage_count, gp_node_get(entry.options, "from"),
                     &pipeline->sinks[pipeline->sink_count++].from, error);
}

/* Whoever can set a variable must not be able to choose what runs. So this takes the file's own
 * text. */
static bool load_plugins(GpPipeline *pipeline, GError **error) {
    static const GpOption file[] = {{.name = "plugins", .type = GP_OPTION_INPUT, .required = true},
                                    {0}};
    const GpNode *list = gp_node_get(pipeline->written, "plugins");
    if (!gp_node_is_null(list) && list->kind != GP_NODE_LIST)
        return gp_fail_at(error, list->place, "plugins is not a list; write plugins: [libmine.so]");
    for (size_t i = 0; i < gp_node_length(list); i++) {
        const GpNode *item = gp_node_item(list, i);
        if (!item->text || strpbrk(item->text, "${"))
            return gp_fail_at(error, item->place,
                              "a plugin is a plain path, with no variable or placeholder");
        GpResolver resolver = gp_pipeline_resolver(pipeline, NULL, pipeline->files);
        g_autofree char *path = NULL;
        if (!gp_options_parse(file, item, "the item", item->place, NULL, &resolver, (void *)&path,
                              error))
            return false;
        if (!gp_plugins_load(pipeline->plugins, path, error)) {
            gp_prefix_place(error, item->place);
            return false;
        }
    }
    return true;
}

static bool load_ports(GpPipeline *pipeline, const char *const *names, GError **error) {
    for (; *names; names++) {
        g_autoptr(GpNode) name = gp_node_new_argument(*names, "outputs");
        name->quoted = true;
        if (pipeline->sink_count == GP_MAX_SINKS)
            return gp_fail_at(error, name->place, "there are too many; keep to %d", GP_MAX_SINKS);
        if (!find_port(pipeline, pipeline->stage_count, name,
                       &pipeline->sinks[pipeline->sink_count++].from, error))
            return false;
    }
    return true;
}

static bool load_list(GpPipeline *pipeline, const char *key, size_t limit,
                      bool (*load)(GpPipeline *, const GpNode *, GError **), GError **error) {
    const GpNode *list = gp_node_get(pipeline->root, key);
    if (!gp_node_is_null(list) && list->kind != GP_NODE_LIST)
        return gp_fail_at(error, list->place, "%s is not a list; start each item with -", key);
    if (gp_node_length(list) > limit)
        return gp_fail_at(error, list->place, "there are too many %s; keep to %zu", key, limit);
    for (size_t i = 0; i < gp_node_length(list); i++)
        if (!load(pipeline, gp_node_item(list, i), error))
            return false;
    return true;
}

static bool load_sinks(GpPipeline *pipeline, const GpOverrides *overrides, GError **error) {
    if (overrides->output) {
        g_autoptr(GpNode) options =
            with_path(NULL, gp_node_new_argument(overrides->output, "-o"), NULL);
        return add_sink(pipeline, &(Entry){&gp_file_sink.component, options, options->place},
                        error);
    }
    if (!(overrides->ports ? load_ports(pipeline, overrides->ports, error)
                           : load_list(pipeline, "sinks", GP_MAX_SINKS,
                                       overrides->stages_only ? load_sink_port : load_sink, error)))
        return false;
    if (pipeline->sink_count == 0 && overrides->stages_only)
        pipeline->sinks[pipeline->sink_count++].from = (GpPort){pipeline->stage_count - 1, 0};
    return pipeline->sink_count > 0 ||
           gp_fail_at(error, pipeline->root->place,
                      "there are no sinks; add sinks: [file: {path: ...}], or give -o");
}

static bool load_name(GpPipeline *pipeline, const char *given, GError **error) {
    const GpNode *name = gp_node_get(pipeline->root, "name");
    if (given)
        return (pipeline->name = g_strdup(given));
    if (!gp_node_is_null(name)) {
        pipeline->name = g_strdup(name->text);
        return (name->text && name->text[0]) ||
               gp_fail_at(error, name->place, "this cannot be a name; give text");
    }
    pipeline->name = g_path_get_basename(pipeline->path);
    char *dot = strrchr(pipeline->name, '.');
    if (dot && dot != pipeline->name)
        *dot = '\0';
    return true;
}

GpPipeline *gp_pipeline_load(GpContext *context, const char *path, const GpOverrides *overrides,
                             GError **error) {
    g_autoptr(GpNode) written = gp_yaml_load(path, error);
    return written ? gp_pipeline_new(context, path, written, overrides, error) : NULL;
}

GpPipeline *gp_pipeline_new(GpContext *context, const char *path, const GpNode *written,
                            const GpOverrides *overrides, GError **error) {
    if (gp_node_get(written, "pipelines")) {
        gp_set_error_at(error, written->place, "this is a daemon's file; give it to `gpipe serve`");
        return NULL;
    }
    if (written->kind != GP_NODE_MAP) {
        gp_set_error_at(error, written->place,
                        "this is not a pipeline; write a mapping with source, stages and sinks");
        return NULL;
    }
    if (!gp_options_parse(NULL, written, "the pipeline", written->place, top_keys, NULL, NULL,
                          error))
        return NULL;
    g_autoptr(GpPipeline) pipeline = g_new0(GpPipeline, 1);
    pipeline->context = context;
    pipeline->path = g_strdup(path);
    pipeline->written = gp_node_ref(written);
    pipeline->files = gp_file_uses_new();
    pipeline->plugins = gp_plugins_new();
    pipeline->root = gp_expand_variables(written, overrides->variables, overrides->settings, error);
    bool ok = pipeline->root && load_name(pipeline, overrides->name, error) &&
              load_plugins(pipeline, error) &&
              (overrides->stages_only || load_source(pipeline, overrides->inputs, error)) &&
              load_list(pipeline, "stages", GP_MAX_STAGES, load_stage, error) &&
              load_sinks(pipeline, overrides, error);
    for (int i = 0; ok && !overrides->stages_only && i < pipeline->stage_count; i++)
        pipeline->source_options->feeds_arithmetic |= !pipeline->stages[i].only_moves;
    for (int i = 0; ok && !overrides->stages_only && i < pipeline->sink_count; i++)
        pipeline->source_options->feeds_messages |=
            strcmp(pipeline->sinks[i].type->component.name, "file") != 0;
    return ok ? g_steal_pointer(&pipeline) : NULL;
}

static void warn_at(const GpPipeline *pipeline, GpPlace place, char *warning) {
    if (warning)
        gp_log(&pipeline->context->log, LOG_WARNING, place.file, "warning", "line %d: warning: %s",
               place.line, warning);
    g_free(warning);
}

void gp_pipeline_warn(const GpPipeline *pipeline) {
    if (pipeline->source->warning)
        warn_at(pipeline, pipeline->source_place,
                pipeline->source->warning(pipeline->source_options));
    for (const GpSinkNode *sink = pipeline->sinks; sink < pipeline->sinks + pipeline->sink_count;
         sink++)
        for (const GpSinkNode *other = pipeline->sinks;
             other < pipeline->sinks + pipeline->sink_count; other++)
            if (sink->type->warning && sink->type == other->type)
                warn_at(pipeline, sink->place, sink->type->warning(sink->options, other->options));
}

static void free_options(const GpComponent *component, void *options) {
    if (options)
        gp_options_clear(component->options, options);
    g_free(options);
}

void gp_pipeline_free(GpPipeline *pipeline) {
    if (!pipeline)
        return;
    free_options((const GpComponent *)pipeline->source, pipeline->source_options);
    for (int i = 0; i < pipeline->stage_count; i++)
        g_free(pipeline->stages[i].id);
    for (int i = 0; i < pipeline->sink_count; i++)
        free_options((const GpComponent *)pipeline->sinks[i].type, pipeline->sinks[i].options);
    g_array_unref(pipeline->files);
    gp_plugins_free(pipeline->plugins);
    gp_node_unref(pipeline->written);
    gp_node_unref(pipeline->root);
    g_free(pipeline->name);
    g_free(pipeline->path);
    g_free(pipeline);
}
