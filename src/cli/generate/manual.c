#include "cli/cli.h"
#include "cli/generate/generate.h"
#include "daemon/config.h"

#include <stdio.h>

/* Text between backquotes becomes bold. */
static void print_text(const char *text) {
    bool is_bold = false;
    if (*text == '.' || *text == '\'')
        printf("\\&");
    for (; *text; text++) {
        if (*text == '`')
            printf("\\f%c", (is_bold = !is_bold) ? 'B' : 'R');
        else if (*text == '-' || *text == '\\')
            printf("\\%c", *text == '-' ? '-' : 'e');
        else
            putchar(*text);
    }
}

static void print_line(const char *request, const char *format, ...) G_GNUC_PRINTF(2, 3);

static void print_line(const char *request, const char *format, ...) {
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    printf("%s", request);
    print_text(text);
    putchar('\n');
}

static void print_command(const GpCommand *command) {
    print_line(".SS ", "gpipe %s %s", command->name, command->arguments);
    print_line("", "%s.", command->summary);
    for (const GOptionEntry *const *table = command->flags; table && *table; table++) {
        for (const GOptionEntry *flag = *table; flag->long_name; flag++) {
            char letter[] = {'`', '-', flag->short_name, '`', ',', ' ', '\0'};
            print_line(".TP\n", "%s`--%s` %s", flag->short_name ? letter : "", flag->long_name,
                       flag->arg_description ? flag->arg_description : "");
            print_line("", "%s.", flag->description);
        }
    }
}

static void print_options(const GpOption *table, const char *prefix) {
    for (const GpOption *option = table; option && option->name; option++) {
        g_autofree char *takes = gp_option_describe(option),
                        *inner = g_strconcat(prefix, option->name, ".", NULL);
        print_line(".TP\n", "`%s%s`: %s (%s%s)", prefix, option->name, takes,
                   option->fallback ? "default " : "",
                   option->fallback   ? option->fallback
                   : option->required ? "required"
                                      : "optional");
        print_line("", "%s", option->help);
        print_options(option->fields, inner);
    }
}

static void print_components(const char *heading, GpRegistry registry) {
    print_line(".SH ", "%s", heading);
    for (; *registry; registry++) {
        print_line(".SS ", "%s", (*registry)->name);
        print_line("", "%s", (*registry)->help);
        print_options((*registry)->options, "");
    }
}

void gp_print_manual(GpRegistry stages) {
    puts(".TH GPIPE 1 \"\" \"" PACKAGE_STRING "\" \"User Commands\"\n.nh\n.ad l");
    print_line(".SH NAME\n", "gpipe - run pipelines of GPU stages on images and radar data");
    print_line(".SH SYNOPSIS\n", "`gpipe` COMMAND [OPTION...] [ARGUMENT...]");
    print_line(
        ".SH DESCRIPTION\n",
        "A pipeline is a YAML file with a `source`, a list of `stages` and a list of `sinks`. "
        "Each stage reads the one before, and each sink the last stage, unless `from` names "
        "another's `id`. `vars` gives defaults for `--set`, which are used as $name.");
    print_line(".PP\n", "`gpipe run " GP_DATA_DIR "/pipelines/sar.yaml`");
    print_line(".PP\n", "focuses a simulated radar scene into the folder out.");
    puts(".SH COMMANDS");
    for (const GpCommand *const *command = gp_commands; *command; command++)
        print_command(*command);
    print_components("SOURCES", gp_source_registry);
    print_components("STAGES", stages);
    print_components("SINKS", gp_sink_registry);
    print_line(".SH THE DAEMON'S FILE\n",
               "`pipelines` lists paths, globs, or mappings with `path`, `name` and `set`.");
    print_options(gp_config_options, "");
    print_line(
        ".SH EXIT STATUS\n",
        "0 when done; 1 if the run or any frame failed; 2 for a wrong command line or pipeline.");
    print_line(".SH SEE ALSO\n", "The manual, in " GP_DOC_DIR);
}
