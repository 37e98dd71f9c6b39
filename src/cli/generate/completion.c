#include "cli/cli.h"
#include "cli/generate/generate.h"
#include "wire/wire_format.h"

#include <stdio.h>

static void print_flags(const GpCommand *command, bool with_values) {
    for (const GOptionEntry *const *table = command->flags; table && *table; table++) {
        for (const GOptionEntry *flag = *table; flag->long_name; flag++) {
            if (with_values && flag->arg == G_OPTION_ARG_NONE)
                continue;
            printf("--%s ", flag->long_name);
            if (with_values && flag->short_name)
                printf("-%c ", flag->short_name);
        }
    }
}

/* Prints the words that can be the command's first argument, if that is not a file. */
static void print_words(const GpCommand *command, GpRegistry stages) {
    const GpRegistry registries[] = {stages, gp_source_registry, gp_sink_registry};
    for (size_t i = 0; command == &gp_stages_command && i < G_N_ELEMENTS(registries); i++)
        for (GpRegistry component = registries[i]; *component; component++)
            printf("%s ", (*component)->name);
    for (const char *letter = command->arguments;
         strchr(command->arguments, '|') && *letter && *letter != ' '; letter++)
        putchar(*letter == '|' ? ' ' : *letter);
}

static void print_choices(const char *flag, const char *const *choices) {
    g_autofree char *words = g_strjoinv(" ", (char **)choices);
    printf("    %s) words='%s' ;;\n", flag, words);
}

void gp_print_completion(GpRegistry stages) {
    puts("# shellcheck shell=bash\n"
         "# The output of `gpipe generate bash`.\n"
         "_gpipe() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}\n"
         "    local flags='' with_values='' words=''\n"
         "    [[ $word == = ]] && word=''\n"
         "    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    case $COMP_CWORD:${COMP_WORDS[1]} in");
    printf("    1:*) flags=--version words='");
    for (const GpCommand *const *command = gp_commands; *command; command++)
        printf("%s ", (*command)->name);
    puts("' ;;");
    for (const GpCommand *const *command = gp_commands; *command; command++) {
        printf("    *:%s) flags='", (*command)->name);
        print_flags(*command, false);
        printf("' with_values='");
        print_flags(*command, true);
        printf("' words='");
        print_words(*command, stages);
        puts("' ;;");
    }
    puts("    esac\n"
         "    [[ \" $with_values\" == *\" $before \"* ]] && words=''\n"
         "    [[ $word == -* ]] && words=\"$flags --help\"\n"
         "    case $before in");
    print_choices("--device", (const char *const[]){"auto", "cpu", "cuda", NULL});
    print_choices("--dtype", gp_dtype_names);
    print_choices("--format", gp_source_wire_formats);
    puts("    esac\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _gpipe gpipe");
}
