#include "cli/remote/remote.h"

static gboolean binds;
static char *socket_type, *format, *secret_key, *server_key, **allow;

const GOptionEntry gp_remote_flags[] = {
    {"bind", 0, 0, G_OPTION_ARG_NONE, &binds, "Listen on the endpoint instead of connecting", NULL},
    {"socket", 0, 0, G_OPTION_ARG_FILENAME, &socket_type,
     "push (default), pub or req to send; sub (default), pull or rep to receive", "TYPE"},
    {"format", 0, 0, G_OPTION_ARG_FILENAME, &format,
     "gpipe (default), imagezmq, gnuradio, or to receive, dectris", "NAME"},
    {"secret-key", 0, 0, G_OPTION_ARG_FILENAME, &secret_key, "This side's CURVE key", "FILE"},
    {"server-key", 0, 0, G_OPTION_ARG_FILENAME, &server_key, "The CURVE server's key", "FILE"},
    {"allow", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &allow,
     "Or, as the server, a client's key (repeatable)", "FILE"},
    {0}};

static GpPlace command_line(void) {
    return (GpPlace){g_intern_string(g_get_prgname()), 0, 0};
}

GpNode *gp_argument_map(void) {
    return gp_node_new(GP_NODE_MAP, command_line());
}

void gp_set_arguments(GpNode *map, const char *key, GpNode *value) {
    if (value)
        gp_node_set(map, gp_node_new_scalar(key, command_line()), value);
}

void gp_set_argument(GpNode *map, const char *key, const char *value) {
    gp_set_arguments(map, key, value ? gp_node_new_argument(value, g_get_prgname()) : NULL);
}

GpNode *gp_argument_list(char *const *values) {
    GpNode *list = values ? gp_node_new(GP_NODE_LIST, command_line()) : NULL;
    for (; values && *values; values++)
        gp_node_append(list, gp_node_new_argument(*values, g_get_prgname()));
    return list;
}

GpNode *gp_remote_options(const char *endpoint, const char *usual_socket) {
    GpNode *options = gp_argument_map();
    gp_set_argument(options, binds ? "bind" : "connect", endpoint);
    gp_set_argument(options, "socket", socket_type ? socket_type : usual_socket);
    gp_set_argument(options, "format", format);
    gp_set_argument(options, "secret_key", secret_key);
    gp_set_argument(options, "server_key", server_key);
    gp_set_arguments(options, "allow", gp_argument_list(allow));
    return options;
}
