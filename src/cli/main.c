#include "cli/cli.h"
#include "cli/process.h"
#include "util/text.h"

#include <errno.h>
#include <stdio.h>

const GpCommand *const gp_commands[] = {&gp_run_command,      &gp_check_command,
                                        &gp_stages_command,   &gp_info_command,
                                        &gp_devices_command,  &gp_bench_command,
                                        &gp_verify_command,   &gp_serve_command,
                                        &gp_ctl_command,      &gp_send_command,
                                        &gp_sub_command,      &gp_keygen_command,
                                        &gp_generate_command, NULL};

static void print_usage(FILE *out) {
    (void)fprintf(out, "Usage: gpipe COMMAND [OPTION...]\n\nRuns pipelines of GPU stages on images "
                       "and radar data.\n\n");
    for (const GpCommand *const *command = gp_commands; *command; command++) {
        g_autofree char *form = g_strjoin(" ", (*command)->name, (*command)->arguments, NULL);
        (void)fprintf(out, "  %-24s %s\n", form, (*command)->summary);
    }
    (void)fprintf(
        out,
        "\n`gpipe COMMAND --help` lists a command's options; `gpipe --version` the version.\n");
}

static int run_command(const GpCommand *command, int argc, char **argv, GError **error) {
    g_autofree char *name = g_strconcat("gpipe ", command->name, NULL);
    g_set_prgname(name);
    g_autoptr(GOptionContext) parser = g_option_context_new(command->arguments);
    g_option_context_set_summary(parser, command->summary);
    for (const GOptionEntry *const *flags = command->flags; flags && *flags; flags++)
        g_option_context_add_main_entries(parser, *flags, NULL);
    if (!g_option_context_parse(parser, &argc, &argv, error)) {
        g_prefix_error(error, "%s: ", name);
        return GP_EXIT_WRONG_USE;
    }
    int skipped = argc > 1 && strcmp(argv[1], "--") == 0 ? 2 : 1, given = argc - skipped;
    if (given < command->min_arguments || given > command->max_arguments) {
        gp_set_error(error, GP_ERROR_CONFIG, "%s: too %s arguments; use `%s %s`%s", name,
                     given > command->max_arguments ? "many" : "few", name, command->arguments,
                     gp_cli_overrides.inputs ? ", and put quotes around a glob after -i" : "");
        return GP_EXIT_WRONG_USE;
    }
    g_autoptr(GpContext) context = gp_context_new();
    return command->run(context, argv + skipped, error);
}

static int dispatch(int argc, char **argv, GError **error) {
    const char *names[G_N_ELEMENTS(gp_commands)] = {0};
    for (size_t i = 0; gp_commands[i]; i++) {
        if (strcmp(argv[0], gp_commands[i]->name) == 0)
            return run_command(gp_commands[i], argc, argv, error);
        names[i] = gp_commands[i]->name;
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts(PACKAGE_STRING);
    } else if (g_strv_contains((const char *const[]){"--help", "-h", "help", NULL}, argv[0])) {
        print_usage(stdout);
    } else {
        gp_set_unknown_error(error, (GpPlace){"gpipe", 0, 0}, "command", argv[0], names);
        return GP_EXIT_WRONG_USE;
    }
    return GP_EXIT_DONE;
}

int main(int argc, char **argv) {
    gp_set_up_process();
    if (argc < 2) {
        print_usage(stderr);
        return GP_EXIT_WRONG_USE;
    }
    g_autoptr(GError) error = NULL;
    int status = dispatch(argc - 1, argv + 1, &error);
    if (error)
        gp_say("%s", error->message);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        gp_say("gpipe: cannot write to standard output: %s", g_strerror(errno));
        return GP_EXIT_FAILED;
    }
    return status;
}
