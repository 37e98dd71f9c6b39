/* A JSON Schema (draft 7) of pipeline files and the daemon's file. It covers keys, types and
 * ranges; only `gpipe check` covers the rest. */
#include "cli/generate/generate.h"
#include "daemon/config.h"

#include <math.h>
#include <stdio.h>

static json_t *parse(const char *text) {
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    return json_loads(quoted, 0, NULL);
}

static json_t *words_schema(const char *const *words) {
    json_t *list = json_array();
    for (; *words; words++) {
        gint64 number = 0;
        json_array_append_new(list, json_string(*words));
        if (g_ascii_string_to_signed(*words, 10, 0, INT32_MAX, &number, NULL))
            json_array_append_new(list, json_integer(number)); /* as YAML reads it without quotes */
    }
    return json_pack("{so}", "enum", list);
}

/* Takes over `schema`, and also allows a $variable, or null for the default. */
static json_t *or_variable(json_t *schema) {
    return json_pack("{s[o{ss}]}", "anyOf", schema, "$ref", "#/definitions/variable");
}

static json_t *one_or_list(json_t *item, int least, int most) {
    return json_pack("{s[o{ss sO si si}]}", "anyOf", item, "type", "array", "items", item,
                     "minItems", least, "maxItems", most);
}

/* Also allows numbers as strings, since some YAML readers take 5.3e9 for text. */
static json_t *number_schema(const GpOption *option) {
    bool whole = option->type == GP_OPTION_INTEGER || option->type == GP_OPTION_INTEGERS;
    json_t *schema = json_pack("{s[ss] ss}", "type", whole ? "integer" : "number", "string",
                               "pattern", "^[-+]?[0-9._]+([eE][-+]?[0-9]+)?$");
    if (option->positive)
        json_object_set_new(schema, "exclusiveMinimum", json_integer(0));
    if (option->min != option->max && isfinite(option->min))
        json_object_set_new(schema, "minimum", json_real(option->min));
    if (option->min != option->max && isfinite(option->max))
        json_object_set_new(schema, "maximum", json_real(option->max));
    return schema;
}

static json_t *table_schema(const GpOption *table, json_t *more);

/* No field of a record is required, since a frame's meta may supply it. */
static json_t *record_schema(const GpOption *option) {
    json_t *mapping = table_schema(option->fields, json_object());
    json_object_del(mapping, "required");
    return json_pack("{s[o{s[ss]}]}", "anyOf", mapping, "type", "string", "number");
}

static json_t *value_schema(const GpOption *option) {
    switch (option->type) {
    case GP_OPTION_BOOL:
        return parse("{'enum': [true, false, 'yes', 'no', 'on', 'off']}");
    case GP_OPTION_INTEGER:
    case GP_OPTION_REAL:
        return number_schema(option);
    case GP_OPTION_INTEGERS:
    case GP_OPTION_REALS:
        return one_or_list(or_variable(number_schema(option)), option->min_count,
                           option->max_count);
    case GP_OPTION_BYTES:
        return parse("{'type': ['number', 'string'], 'pattern': '^[0-9.]'}");
    case GP_OPTION_CHOICE:
        return words_schema(option->choices);
    case GP_OPTION_CHOICES:
        return one_or_list(or_variable(words_schema(option->choices)), 1, option->max_count);
    case GP_OPTION_DTYPE:
        return words_schema(gp_dtype_names);
    case GP_OPTION_SHAPE:
    case GP_OPTION_FILE_SHAPE:
        return one_or_list(
            or_variable(
                parse("{'type': ['integer', 'string'], 'minimum': 1, 'pattern': '^auto$'}")),
            1, option->type == GP_OPTION_SHAPE ? GP_MAX_AXES : GP_MAX_FILE_AXES);
    case GP_OPTION_AXES:
        return parse("{'type': 'string', 'pattern': '^[a-z]{1,8}$'}");
    case GP_OPTION_FILE_AXES:
        return parse("{'type': 'string', 'pattern': '^t?[a-z]{1,8}$'}");
    case GP_OPTION_JSON:
    case GP_OPTION_NAMED_ARRAYS:
        return parse("{'type': 'object'}");
    case GP_OPTION_TEXT:
    case GP_OPTION_CODE:
    case GP_OPTION_INPUT:
    case GP_OPTION_OUTPUT:
        return parse("{'type': ['string', 'number', 'boolean']}");
    case GP_OPTION_PATTERNS:
        return parse("{'type': ['string', 'array'], 'items': {'type': 'string'}, 'minItems': 1}");
    case GP_OPTION_ARRAY:
    case GP_OPTION_ARRAYS:
        return parse("{'type': ['string', 'number', 'array']}");
    case GP_OPTION_RECORD:
        return record_schema(option);
    }
    g_assert_not_reached();
}

static json_t *option_schema(const GpOption *option) {
    json_t *schema = or_variable(value_schema(option));
    if (option->or_auto)
        json_array_append_new(json_object_get(schema, "anyOf"), parse("{'const': 'auto'}"));
    g_autofree char *takes = gp_option_describe(option);
    json_object_set_new(schema, "description",
                        json_sprintf("%s It takes %s%s%s.", option->help, takes,
                                     option->fallback ? ", and defaults to " : "",
                                     option->fallback ? option->fallback : ""));
    return schema;
}

/* Takes over `more`, an object with the schemas of keys that are not in `table`. */
static json_t *table_schema(const GpOption *table, json_t *more) {
    json_t *required = json_array();
    for (const GpOption *option = table; option && option->name; option++) {
        json_object_set_new(more, option->name, option_schema(option));
        if (option->required)
            json_array_append_new(required, json_string(option->name));
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", more, "required", required,
                     "additionalProperties", false);
}

/* A mapping of options, or the first option's bare value where that may stand alone. */
static json_t *options_schema(const GpOption *table, const char *other_keys) {
    json_t *mapping = table_schema(table, parse(other_keys));
    json_t *bare = table && (table->required || table->stands_alone)
                       ? option_schema(table)
                       : parse("{'$ref': '#/definitions/variable'}");
    return json_pack("{s{ss} so so}", "if", "type", "object", "then", mapping, "else", bare);
}

/* An entry of a pipeline file: `name` or `name: options`. */
static json_t *entry_schema(GpRegistry registry, const char *other_keys) {
    json_t *names = json_array(), *kinds = json_object();
    for (; *registry; registry++) {
        const GpComponent *component = *registry;
        json_t *schema = options_schema(component->options, other_keys);
        json_object_set_new(schema, "description", json_string(component->help));
        json_object_set_new(kinds, component->name, schema);
        if (!component->options || !component->options->required)
            json_array_append_new(names, json_string(component->name));
    }
    return json_pack("{s{ss} s{so sb si si} so}", "if", "type", "object", "then", "properties",
                     kinds, "additionalProperties", false, "minProperties", 1, "maxProperties", 1,
                     "else", or_variable(json_pack("{so}", "enum", names)));
}

static json_t *list_schema(json_t *item, int most) {
    return json_pack("{s[ss] so si}", "type", "array", "null", "items", item, "maxItems", most);
}

static json_t *pipeline_schema(GpRegistry stages) {
#define FROM                                                                                       \
    "'from': {'type': 'string', 'description': 'What it reads: source, an id or id.output.'}"
#define ID "'id': {'type': ['string', 'integer'], 'description': 'A name for `from` to use.'}"
    json_t *keys = parse("{'name': {'type': ['string', 'number']}, 'vars': {'type': ['object', "
                         "'null'], 'description': 'Defaults for --set, used as $name.'}}");
    json_object_set_new(keys, "source", entry_schema(gp_source_registry, "{}"));
    json_object_set_new(keys, "plugins",
                        parse("{'type': ['array', 'null'], 'items': {'type': 'string'}, "
                              "'description': 'Shared libraries that add stages.'}"));
    json_object_set_new(keys, "stages",
                        list_schema(entry_schema(stages, "{" FROM "," ID "}"), GP_MAX_STAGES));
    json_object_set_new(keys, "sinks",
                        list_schema(entry_schema(gp_sink_registry, "{" FROM "}"), GP_MAX_SINKS));
    return table_schema(NULL, keys);
}

static json_t *daemon_schema(void) {
    json_t *entry = options_schema(gp_entry_options, "{'set': {'type': ['object', 'null']}}");
    return table_schema(gp_config_options,
                        json_pack("{so}", "pipelines", one_or_list(entry, 1, G_MAXINT)));
}

void gp_print_schema(GpRegistry stages) {
    g_autoptr(json_t) schema =
        parse("{'$schema': 'http://json-schema.org/draft-07/schema#', 'title': 'gpipe',"
              " 'definitions': {'variable': {'type': ['string', 'null'], 'pattern': '[$]'}},"
              " 'if': {'required': ['pipelines']}}");
    json_object_set_new(schema, "then", daemon_schema());
    json_object_set_new(schema, "else", pipeline_schema(stages));
    json_dumpf(schema, stdout, JSON_INDENT(1));
    putchar('\n');
}
