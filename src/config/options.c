#include "config/options.h"

#include "config/yaml_reader.h"
#include "util/path.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

static void clear_file_use(void *item) {
    GpFileUse *use = item;
    gp_template_free(use->template);
    g_free(use->path);
}

GArray *gp_file_uses_new(void) {
    GArray *uses = g_array_new(FALSE, FALSE, sizeof(GpFileUse));
    g_array_set_clear_func(uses, clear_file_use);
    return uses;
}

static bool refuse(const GpOption *option, const GpNode *node, GError **error) {
    g_autofree char *wanted = gp_option_describe(option);
    if (node->kind == GP_NODE_SCALAR)
        return gp_fail_at(error, node->place, "%s cannot be '%s'; give %s", option->name,
                          node->text, wanted);
    return gp_fail_at(error, node->place,
                      "%s cannot be this %s; give %s, and put quotes around text with braces or "
                      "brackets",
                      option->name, node->kind == GP_NODE_MAP ? "mapping" : "list", wanted);
}

static bool is_text(const GpNode *node) {
    return node->kind == GP_NODE_SCALAR && node->text[0];
}

/* A lone value stands for a list of one. */
static GpNode *as_list(const GpNode *node) {
    if (node->kind == GP_NODE_LIST)
        return gp_node_ref(node);
    GpNode *list = gp_node_new(GP_NODE_LIST, node->place);
    gp_node_append(list, gp_node_ref(node));
    return list;
}

static int find_word(const char *const *words, const char *text) {
    for (int i = 0; words[i]; i++)
        if (g_ascii_strcasecmp(words[i], text) == 0)
            return i;
    return -1;
}

static bool parse_bool(const GpOption *option, const GpNode *node, bool *value, GError **error) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
    int index = is_text(node) ? find_word(words, node->text) : -1;
    *value = index % 2 == 1;
    return index >= 0 || refuse(option, node, error);
}

static bool parse_number(const GpOption *option, const GpNode *node, double *value,
                         GError **error) {
    bool whole = option->type == GP_OPTION_INTEGER || option->type == GP_OPTION_INTEGERS;
    int64_t integer = 0;
    bool ok = is_text(node) && gp_parse_real(node->text, value) && isfinite(*value) &&
              (!whole || gp_parse_integer(node->text, &integer)) &&
              (!option->positive || *value > 0) &&
              (option->min == option->max || (*value >= option->min && *value <= option->max));
    return ok || refuse(option, node, error);
}

static bool parse_numbers(const GpOption *option, const GpNode *node, GpNumbers *numbers,
                          GError **error) {
    *numbers = (GpNumbers){.is_auto = option->or_auto && is_text(node) &&
                                      g_ascii_strcasecmp(node->text, "auto") == 0};
    if (numbers->is_auto)
        return true;
    g_autoptr(GpNode) list = as_list(node);
    size_t count = gp_node_length(list);
    if (count < (size_t)option->min_count || count > (size_t)option->max_count)
        return refuse(option, node, error);
    numbers->count = (int)count;
    for (size_t i = 0; i < count; i++)
        if (!parse_number(option, gp_node_item(list, i), &numbers->at[i], error))
            return false;
    return true;
}

static bool parse_choice(const GpOption *option, const char *const *choices, const GpNode *node,
                         int *index, GError **error) {
    if (!is_text(node))
        return refuse(option, node, error);
    *index = find_word(choices, node->text);
    if (*index < 0)
        gp_set_unknown_error(error, node->place, option->name, node->text, choices);
    return *index >= 0;
}

static bool parse_choices(const GpOption *option, const GpNode *node, GpNumbers *indices,
                          GError **error) {
    g_autoptr(GpNode) list = as_list(node);
    if (gp_node_length(list) < 1 || gp_node_length(list) > (size_t)option->max_count)
        return refuse(option, node, error);
    *indices = (GpNumbers){.count = (int)gp_node_length(list)};
    for (int i = 0, index = 0; i < indices->count; i++) {
        if (!parse_choice(option, option->choices, gp_node_item(list, (size_t)i), &index, error))
            return false;
        indices->at[i] = index;
    }
    return true;
}

/* `shape` has room for `most` sizes. */
static bool parse_shape(const GpOption *option, const GpNode *node, size_t most, int *rank,
                        size_t *shape, GError **error) {
    g_autoptr(GpNode) list = as_list(node);
    if (gp_node_length(list) < 1 || gp_node_length(list) > most)
        return refuse(option, node, error);
    *rank = (int)gp_node_length(list);
    bool has_auto = false;
    for (int i = 0; i < *rank; i++) {
        const GpNode *item = gp_node_item(list, (size_t)i);
        int64_t size = 0;
        if (is_text(item) && !has_auto && g_ascii_strcasecmp(item->text, "auto") == 0) {
            shape[i] = GP_AUTO_SIZE;
            has_auto = true;
        } else if (is_text(item) && gp_parse_integer(item->text, &size) && size > 0) {
            shape[i] = (size_t)size;
        } else {
            return refuse(option, item, error);
        }
    }
    return true;
}

static bool parse_axes(const GpOption *option, const GpNode *node, GpAxesOwner owner, char *axes,
                       GError **error) {
    if (!is_text(node))
        return refuse(option, node, error);
    const char *remedy = gp_axes_remedy(node->text, owner);
    if (remedy)
        return gp_fail_at(error, node->place, "%s cannot be '%s'; give %s", option->name,
                          node->text, remedy);
    g_stpcpy(axes, node->text);
    g_strdelimit(axes, "c", 'b');
    return true;
}

static bool parse_input(const GpOption *option, const GpNode *node, GpResolver *resolver,
                        char **path, GError **error) {
    if (!is_text(node))
        return refuse(option, node, error);
    g_autoptr(GpTemplate) template =
        gp_template_new(node, GP_PATH_READ, resolver->pipeline_name, resolver->shard, error);
    if (!template)
        return false;
    if (gp_template_varies(template) && !resolver->frame) {
        resolver->deferred = true;
        return true;
    }
    *path = gp_template_fill(template, resolver->frame, error);
    if (!*path)
        return false;
    if (option->choices && !strpbrk(node->text, "./")) /* no format's file is named so */
        return refuse(option, node, error);
    g_autofree char *file = gp_path_file(*path);
    if (!g_file_test(file, G_FILE_TEST_EXISTS))
        return gp_fail_at(error, node->place,
                          "%s: there is no file %s; a relative path starts from %s", option->name,
                          file,
                          node->from_command_line ? "the working directory"
                                                  : "the folder of the file that names it");
    if (resolver->files) {
        GpFileUse use = {g_steal_pointer(&template), g_strdup(*path)};
        g_array_append_val(resolver->files, use);
    }
    return true;
}

static bool parse_patterns(const GpOption *option, const GpNode *node, GpNode **list,
                           GError **error) {
    *list = as_list(node);
    for (size_t i = 0; i < gp_node_length(*list); i++)
        if (!is_text(gp_node_item(*list, i)))
            return refuse(option, gp_node_item(*list, i), error);
    return gp_node_length(*list) > 0 || refuse(option, node, error);
}

static bool is_number(const GpNode *node) {
    double number = 0;
    return is_text(node) && gp_parse_real(node->text, &number);
}

static bool starts_with_stage_id(const char *text, const GpResolver *resolver) {
    for (int i = 0; i < resolver->stage_count; i++)
        if (g_str_has_prefix(text, resolver->stage_ids[i]) &&
            text[strlen(resolver->stage_ids[i])] == '.')
            return true;
    return false;
}

/* Where it can be a stage, a bare word is one. So is ID.OUTPUT, unless a file has that name. */
static bool parse_array(const GpOption *option, const GpNode *node, GpResolver *resolver,
                        GpArraySource *source, GError **error) {
    source->node = as_list(node);
    if (node->kind == GP_NODE_LIST || is_number(node))
        return true;
    bool may_be_stage = option->or_stage && is_text(node) && !strpbrk(node->text, "/{~");
    if (may_be_stage && strchr(node->text, '.')) {
        may_be_stage = starts_with_stage_id(node->text, resolver);
        if (may_be_stage && parse_input(option, node, resolver, &source->path, NULL))
            return true;
    }
    if (!may_be_stage)
        return parse_input(option, node, resolver, &source->path, error);
    g_clear_pointer(&source->path, g_free);
    source->stage = g_strdup(node->text);
    return true;
}

static void clear_array(void *item) {
    GpArraySource *source = item;
    g_free(source->path);
    g_free(source->name);
    g_free(source->stage);
    gp_node_unref(source->node);
}

static bool parse_arrays(const GpOption *option, const GpNode *node, GpResolver *resolver,
                         GArray **sources, GError **error) {
    bool lists_files = node->kind == GP_NODE_LIST && gp_node_length(node) > 0 &&
                       is_text(gp_node_item(node, 0)) && !is_number(gp_node_item(node, 0));
    *sources = g_array_new(FALSE, TRUE, sizeof(GpArraySource));
    g_array_set_clear_func(*sources, clear_array);
    g_array_set_size(*sources, lists_files ? (guint)gp_node_length(node) : 1);
    for (guint i = 0; i < (*sources)->len; i++)
        if (!parse_array(option, lists_files ? gp_node_item(node, i) : node, resolver,
                         &g_array_index(*sources, GpArraySource, i), error))
            return false;
    return true;
}

static bool parse_named_arrays(const GpOption *option, const GpNode *node, GpResolver *resolver,
                               GArray **sources, GError **error) {
    if (node->kind != GP_NODE_MAP)
        return refuse(option, node, error);
    *sources = g_array_new(FALSE, TRUE, sizeof(GpArraySource));
    g_array_set_clear_func(*sources, clear_array);
    g_array_set_size(*sources, (guint)gp_node_length(node));
    for (guint i = 0; i < (*sources)->len; i++) {
        GpArraySource *source = &g_array_index(*sources, GpArraySource, i);
        source->name = g_strdup(gp_node_key(node, i)->text);
        if (!parse_array(option, gp_node_item(node, i), resolver, source, error))
            return false;
    }
    return true;
}

static bool parse_table(const GpOption *table, const GpNode *map, const char *owner, GpPlace place,
                        const char *const *also_allowed, GpResolver *resolver, bool may_lack,
                        void *target, GError **error);

static bool parse_record(const GpOption *option, const GpNode *node, GpResolver *resolver,
                         void *record, GError **error) {
    g_assert(option->fields);
    if (node->kind == GP_NODE_MAP || (option->fields->type == GP_OPTION_INTEGER && is_number(node)))
        return parse_table(option->fields, node, option->name, node->place, NULL, resolver,
                           resolver->frames_bring_values, record, error);
    g_autofree char *path = NULL;
    if (!parse_input(option, node, resolver, &path, error))
        return false;
    if (!path)
        return true;
    g_autoptr(GpNode) file = gp_yaml_load(path, error);
    if (file && file->kind != GP_NODE_MAP)
        return gp_fail_at(error, file->place,
                          "this is not a %s file; write lines such as `%s: ...`", option->name,
                          option->fields->name);
    return file && parse_table(option->fields, file, option->name, file->place, NULL, resolver,
                               resolver->frames_bring_values, record, error);
}

static bool parse_value(const GpOption *option, const GpNode *node, GpResolver *resolver,
                        void *field, GError **error) {
    double number = 0;
    int index = 0;
    switch (option->type) {
    case GP_OPTION_BOOL:
        return parse_bool(option, node, field, error);
    case GP_OPTION_INTEGER:
        if (!parse_number(option, node, &number, error))
            return false;
        *(int64_t *)field = (int64_t)number;
        return true;
    case GP_OPTION_REAL:
        return parse_number(option, node, field, error);
    case GP_OPTION_BYTES:
        return (is_text(node) && gp_parse_bytes(node->text, field) && *(size_t *)field > 0 &&
                *(size_t *)field <= GP_MAX_ARRAY_BYTES) ||
               refuse(option, node, error);
    case GP_OPTION_INTEGERS:
    case GP_OPTION_REALS:
        return parse_numbers(option, node, field, error);
    case GP_OPTION_CHOICE:
        return parse_choice(option, option->choices, node, field, error);
    case GP_OPTION_CHOICES:
        return parse_choices(option, node, field, error);
    case GP_OPTION_TEXT:
        *(char **)field = g_strdup(node->text);
        return is_text(node) || refuse(option, node, error);
    case GP_OPTION_CODE:
        *(GpNode **)field = gp_node_ref(node);
        return is_text(node) || refuse(option, node, error);
    case GP_OPTION_NAMED_ARRAYS:
        return parse_named_arrays(option, node, resolver, field, error);
    case GP_OPTION_DTYPE:
        if (!parse_choice(option, gp_dtype_names, node, &index, error))
            return false;
        *(GpDtype *)field = GP_UINT8 + index;
        return true;
    case GP_OPTION_SHAPE:
        return parse_shape(option, node, GP_MAX_AXES, &((GpLayout *)field)->rank,
                           ((GpLayout *)field)->shape, error);
    case GP_OPTION_FILE_SHAPE:
        return parse_shape(option, node, GP_MAX_FILE_AXES, &((GpFileLayout *)field)->rank,
                           ((GpFileLayout *)field)->shape, error);
    case GP_OPTION_AXES:
        return parse_axes(option, node, GP_AXES_OF_FRAME, field, error);
    case GP_OPTION_FILE_AXES:
        return parse_axes(option, node, GP_AXES_OF_FILE, field, error);
    case GP_OPTION_JSON:
        *(json_t **)field = gp_node_to_json(node);
        return json_is_object(*(json_t **)field) || refuse(option, node, error);
    case GP_OPTION_INPUT:
        if (!(option->choices && is_text(node) && g_strv_contains(option->choices, node->text)) &&
            !parse_input(option, node, resolver, field, error))
            return false;
        if (!*(char **)field) /* a deferred path still shows that the option was given */
            *(char **)field = g_strdup(node->text);
        return true;
    case GP_OPTION_OUTPUT:
        if (!is_text(node))
            return refuse(option, node, error);
        *(GpTemplate **)field =
            gp_template_new(node, GP_PATH_WRITE, resolver->pipeline_name, resolver->shard, error);
        return *(GpTemplate **)field != NULL;
    case GP_OPTION_PATTERNS:
        return parse_patterns(option, node, field, error);
    case GP_OPTION_ARRAY:
        return parse_array(option, node, resolver, field, error);
    case GP_OPTION_ARRAYS:
        return parse_arrays(option, node, resolver, field, error);
    case GP_OPTION_RECORD:
        return parse_record(option, node, resolver, field, error);
    }
    g_assert_not_reached();
}

static bool check_keys(const GpOption *table, const GpNode *map, const char *owner,
                       const char *const *also_allowed, GError **error) {
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (const GpOption *option = table; option && option->name; option++)
        g_ptr_array_add(known, (char *)option->name);
    for (const char *const *name = also_allowed; name && *name; name++)
        g_ptr_array_add(known, (char *)*name);
    g_ptr_array_add(known, NULL);
    const char *const *names = (const char *const *)known->pdata;
    for (size_t i = 0; i < gp_node_length(map); i++) {
        const GpNode *key = gp_node_key(map, i);
        if (g_strv_contains(names, key->text))
            continue;
        g_autofree char *advice = gp_suggest(key->text, names);
        bool stray_placeholder = gp_node_length(map) == 1 && gp_node_is_null(gp_node_item(map, i));
        return gp_fail_at(error, key->place, "unknown key '%s' in %s; %s%s", key->text, owner,
                          advice, stray_placeholder ? " (a value with braces needs quotes)" : "");
    }
    return true;
}

static bool parse_absent(const GpOption *option, const char *owner, GpPlace place,
                         GpResolver *resolver, bool may_lack, void *field, GError **error) {
    if (option->required && !may_lack) {
        g_autofree char *wanted = gp_option_describe(option);
        return gp_fail_at(error, place, "%s lacks '%s'; give %s", owner, option->name, wanted);
    }
    if (option->type == GP_OPTION_REAL)
        *(double *)field = NAN;
    for (const GpOption *inner = option->fields; inner && inner->name; inner++)
        if (inner->type == GP_OPTION_REAL)
            *(double *)((char *)field + inner->offset) = NAN;
    if (!option->fallback)
        return true;
    g_autoptr(GpNode) fallback =
        gp_yaml_parse(option->fallback, strlen(option->fallback), "default", error);
    return fallback && parse_value(option, fallback, resolver, field, error);
}

static bool parse_table(const GpOption *table, const GpNode *map, const char *owner, GpPlace place,
                        const char *const *also_allowed, GpResolver *resolver, bool may_lack,
                        void *target, GError **error) {
    g_autoptr(GpNode) spelt_out = NULL;
    if (!gp_node_is_null(map) && map->kind != GP_NODE_MAP) {
        if (!table || !(table->required || table->stands_alone))
            return gp_fail_at(error, map->place, "%s needs a mapping here; write {%s: ...}", owner,
                              table ? table->name : "key");
        spelt_out = gp_node_new(GP_NODE_MAP, map->place);
        gp_node_set(spelt_out, gp_node_new_scalar(table->name, map->place), gp_node_ref(map));
        map = spelt_out;
    }
    if (!check_keys(table, map, owner, also_allowed, error))
        return false;
    for (const GpOption *option = table; option && option->name; option++) {
        const GpNode *node = gp_node_get(map, option->name);
        void *field = (char *)target + option->offset;
        bool ok = gp_node_is_null(node) ? parse_absent(option, owner, node ? node->place : place,
                                                       resolver, may_lack, field, error)
                                        : parse_value(option, node, resolver, field, error);
        if (!ok)
            return false;
    }
    return true;
}

bool gp_options_parse(const GpOption *table, const GpNode *map, const char *owner, GpPlace place,
                      const char *const *also_allowed, GpResolver *resolver, void *target,
                      GError **error) {
    return parse_table(table, map, owner, place, also_allowed, resolver, false, target, error);
}

void gp_options_clear(const GpOption *table, void *target) {
    for (const GpOption *option = table; option && option->name; option++) {
        void *field = (char *)target + option->offset;
        switch (option->type) {
        case GP_OPTION_TEXT:
        case GP_OPTION_INPUT:
            g_free(*(char **)field);
            break;
        case GP_OPTION_JSON:
            json_decref(*(json_t **)field);
            break;
        case GP_OPTION_OUTPUT:
            gp_template_free(*(GpTemplate **)field);
            break;
        case GP_OPTION_CODE:
        case GP_OPTION_PATTERNS:
            gp_node_unref(*(GpNode **)field);
            break;
        case GP_OPTION_ARRAY:
            clear_array(field);
            break;
        case GP_OPTION_ARRAYS:
        case GP_OPTION_NAMED_ARRAYS:
            g_clear_pointer((GArray **)field, g_array_unref);
            break;
        case GP_OPTION_RECORD:
            gp_options_clear(option->fields, field);
            break;
        default:
            break;
        }
    }
}
