#include "cli/cli.h"

#include <stdio.h>

enum { WIDTH = 96, INDENT = 6, PLUGINS = G_MAXINT };

static gboolean markdown;

static const GOptionEntry flags[] = {
    {"markdown", 0, 0, G_OPTION_ARG_NONE, &markdown, "Print the whole reference as Markdown", NULL},
    {0}};

static struct {
    const char *kind, *heading;
    GpRegistry registry;
} groups[] = {{"stage", NULL, gp_stage_registry} /* each family has a heading; plugins add to it */,
              {"source", "Sources", gp_source_registry},
              {"sink", "Sinks", gp_sink_registry}};

/* Wraps `text` at WIDTH. The cursor must be at column `indent`, where later lines also start. */
static void print_wrapped(const char *text, int indent) {
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    size_t column = (size_t)indent;
    for (char **word = words; *word; column += strlen(*word++) + 1) {
        bool wraps = word != words && column + strlen(*word) > WIDTH;
        if (wraps)
            column = (size_t)printf("\n%*s", indent, "") - 1;
        printf("%s%s", word == words || wraps ? "" : " ", *word);
    }
    putchar('\n');
}

/* The first source or sink that has the same option, which the reference states only there. */
static const GpComponent *first_with(const GpOption *option, size_t group) {
    for (GpRegistry component = groups[group].registry; markdown && group && *component;
         component++)
        for (const GpOption *own = (*component)->options; own->name; own++)
            if (strcmp(own->name, option->name) == 0 && strcmp(own->help, option->help) == 0 &&
                own->type == option->type && g_strcmp0(own->fallback, option->fallback) == 0)
                return own == option ? NULL : *component;
    return NULL;
}

static void print_shared_options(const GpOption *table, size_t group) {
    for (GpRegistry component = groups[group].registry; *component; component++) {
        int count = 0;
        for (const GpOption *option = table; option && option->name; option++)
            if (first_with(option, group) == *component)
                printf("%s`%s`", count++ ? ", " : "\nIt also takes ", option->name);
        if (count > 0)
            printf(", as the [%s %s](#%s-%s) does.\n", (*component)->name, groups[group].kind,
                   (*component)->name, groups[group].kind);
    }
}

static void print_options(const GpOption *table, const char *prefix, size_t group) {
    for (const GpOption *option = table; option && option->name; option++) {
        if (first_with(option, group))
            continue;
        g_autofree char *takes = gp_option_describe(option);
        const char *fallback = option->fallback   ? option->fallback
                               : option->required ? "required"
                                                  : "optional";
        if (markdown) {
            const char *quote = option->fallback ? "`" : "";
            printf("| `%s%s` | %s | %s%s%s | %s |\n", prefix, option->name, takes, quote, fallback,
                   quote, option->help);
        } else {
            printf("  %s%s: %s (%s%s)\n%*s", prefix, option->name, takes,
                   option->fallback ? "default " : "", fallback, INDENT, "");
            print_wrapped(option->help, INDENT);
        }
        g_autofree char *inner = g_strconcat(prefix, option->name, ".", NULL);
        print_options(option->fields, inner, 0);
    }
}

static void print_outputs(const GpStageType *type) {
    if (!type->outputs[0].name)
        return;
    printf("\nOutputs, the default first: ");
    for (int i = 0; i < gp_stage_output_count(type); i++)
        printf("%s%s", i ? ", " : "", type->outputs[i].name);
    puts(".");
}

static void print_component(const GpComponent *component, size_t group) {
    if (markdown)
        printf("\n### %s%s%s\n\n", component->name, group ? " " : "",
               group ? groups[group].kind : "");
    else
        printf("%s (%s)\n", component->name, groups[group].kind);
    print_wrapped(component->help, 0);
    if (group == 0)
        print_outputs((const GpStageType *)component);
    if (component->options)
        puts(markdown ? "\n| option | takes | default | meaning |\n|---|---|---|---|" : "");
    print_options(component->options, "", group);
    print_shared_options(component->options, group);
}

/* Plugins' stages follow the built-in ones, and count as one more family. */
static int family_of(int index) {
    for (int i = 0; i <= index; i++)
        if (!gp_stage_registry[i])
            return PLUGINS;
    return gp_stage_family_of[index];
}

/* Prints a group's members, or only those of a family if that is not -1. */
static void print_section(const char *heading, size_t group, int family) {
    printf("%s%s\n", markdown ? "\n## " : family == 0 ? "" : "\n", heading);
    GpRegistry members = groups[group].registry;
    for (int i = 0; members[i]; i++) {
        if (family >= 0 && family_of(i) != family)
            continue;
        if (markdown)
            print_component(members[i], group);
        else
            print_wrapped(members[i]->help, printf("  %-18s", members[i]->name));
    }
}

static void print_all(void) {
    if (markdown)
        puts("# Stages, sources and sinks\n\nThis page is the output of `gpipe stages --markdown`. "
             "Every stage also "
             "takes `id` and `from`, and\nevery sink `from`; see [pipelines](pipelines.md).");
    for (int family = 0; gp_stage_families[family]; family++)
        print_section(gp_stage_families[family], 0, family);
    if (g_strv_length((char **)groups[0].registry) > g_strv_length((char **)gp_stage_registry))
        print_section("From plugins", 0, PLUGINS);
    for (size_t group = 1; group < G_N_ELEMENTS(groups); group++)
        print_section(groups[group].heading, group, -1);
}

static int describe(GpContext *context, char **arguments, GError **error) {
    g_autoptr(GpPlugins) plugins = gp_cli_load_plugins(error);
    if (!plugins)
        return GP_EXIT_WRONG_USE;
    groups[0].registry = gp_plugins_registry(plugins);
    if (!arguments[0]) {
        print_all();
        return GP_EXIT_DONE;
    }
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    int found = 0;
    for (size_t group = 0; group < G_N_ELEMENTS(groups); group++) {
        for (GpRegistry component = groups[group].registry; *component; component++) {
            g_ptr_array_add(known, (char *)(*component)->name);
            if (strcmp((*component)->name, arguments[0]) != 0)
                continue;
            if (found++)
                putchar('\n');
            print_component(*component, group);
        }
    }
    g_ptr_array_add(known, NULL);
    if (!found)
        gp_set_unknown_error(error, (GpPlace){"gpipe stages", 0, 0}, "name", arguments[0],
                             (const char *const *)known->pdata);
    return found ? GP_EXIT_DONE : GP_EXIT_WRONG_USE;
}

const GpCommand gp_stages_command = {
    "stages", "[NAME]", "List stages, sources and sinks, or one's options",
    0,        1,        (const GOptionEntry *const[]){flags, gp_plugin_flags, NULL},
    describe};
