#include "cli/file_flags.h"

#include "cli/remote/remote.h"

static char *dtype, *shape, *axes, *stack;

const GOptionEntry gp_file_flags[] = {
    {"dtype", 0, 0, G_OPTION_ARG_FILENAME, &dtype, "The type of raw files", "TYPE"},
    {"shape", 0, 0, G_OPTION_ARG_FILENAME, &shape, "Their shape, such as auto,2048", "SIZES"},
    {"axes", 0, 0, G_OPTION_ARG_FILENAME, &axes, "The axes of files that name none, such as tyx",
     "LETTERS"},
    {"stack", 0, 0, G_OPTION_ARG_FILENAME, &stack, "With z or t, a file's frames are one", "AXIS"},
    {0}};

GpNode *gp_file_flag_options(void) {
    GpNode *options = gp_argument_map();
    g_auto(GStrv) sizes = shape ? g_strsplit_set(shape, ",x", -1) : NULL;
    gp_set_arguments(options, "shape", gp_argument_list(sizes));
    gp_set_argument(options, "dtype", dtype);
    gp_set_argument(options, "axes", axes);
    gp_set_argument(options, "stack", stack);
    return options;
}
