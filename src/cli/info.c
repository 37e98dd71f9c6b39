#include "cli/cli.h"
#include "cli/file_flags.h"
#include "frame/values.h"
#include "io/file/file_frames.h"

#include <stdio.h>

enum { SHOWN_CHARACTERS = 100, MOST_DESCRIBED = 100000 };

static gboolean as_json;

static const GOptionEntry flags[] = {
    {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON, with all of the meta", NULL}, {0}};

/* Consecutive frames of one layout. */
typedef struct {
    GpLayout layout;
    size_t frames;
} Group;

static json_t *layout_json(const Group *group) {
    const GpLayout *layout = &group->layout;
    json_t *shape = json_array();
    for (int i = 0; i < layout->rank; i++)
        json_array_append_new(shape, json_integer((json_int_t)layout->shape[i]));
    return json_pack("{sI ss so ss}", "frames", (json_int_t)group->frames, "dtype",
                     gp_dtype_name(layout->dtype), "shape", shape, "axes", layout->axes);
}

static void print_json(const GpReader *reader, const GArray *groups, json_t *meta) {
    g_autoptr(json_t) json =
        json_pack("{so ss}", "file", gp_json_text(reader->path), "format", reader->type->name);
    json_t *layouts = json_array();
    for (guint i = 0; i < groups->len; i++)
        json_array_append_new(layouts, layout_json(&g_array_index(groups, Group, i)));
    json_object_update(json, json_array_get(layouts, 0));
    json_object_set_new(json, "frames", json_integer((json_int_t)reader->frames));
    json_object_set_new(json, "layouts", layouts);
    json_object_set_new(json, "meta", meta ? json_incref(meta) : json_object());
    g_autofree char *text = json_dumps(json, 0);
    puts(text);
}

static void print_meta(const char *prefix, json_t *object) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        json_t *value = json_object_iter_value(at);
        g_autofree char *key = g_strescape(json_object_iter_key(at), NULL);
        g_autofree char *name = g_strconcat(prefix, ".", key, NULL);
        if (json_is_object(value)) {
            print_meta(name, value);
            continue;
        }
        g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
        bool is_long = g_utf8_strlen(text, -1) > SHOWN_CHARACTERS;
        if (is_long)
            *g_utf8_offset_to_pointer(text, SHOWN_CHARACTERS) = '\0';
        printf("  %s: %s%s\n", name, text, is_long ? "..." : "");
    }
}

static void print_text(const GpReader *reader, const GArray *groups, json_t *meta) {
    printf("%s: %s, %zu frame%s\n", reader->path, reader->type->name, reader->frames,
           reader->frames == 1 ? "" : "s");
    for (guint i = 0; i < groups->len; i++) {
        const Group *group = &g_array_index(groups, Group, i);
        g_autofree char *layout = gp_layout_describe(&group->layout);
        printf("  %zu of %s\n", group->frames, layout);
    }
    print_meta("meta", meta);
}

static bool parse_hints(GpReadHints *hints, GError **error) {
    static const GpOption table[] = {GP_FILE_OPTIONS, {0}};
    g_autoptr(GpNode) given = gp_file_flag_options();
    GpFileOptions options = {0};
    bool ok = gp_options_parse(table, given, "info", given->place, NULL,
                               &(GpResolver){.pipeline_name = "info"}, &options, error) &&
              gp_file_declare_layout(&options, error);
    *hints = gp_file_hints(&options);
    gp_options_clear(table, &options);
    return ok;
}

static int info(GpContext *context, char **arguments, GError **error) {
    GpReadHints hints;
    if (!parse_hints(&hints, error))
        return GP_EXIT_WRONG_USE;
    g_autoptr(GpReader) reader = gp_reader_open(arguments[0], &hints, NULL, error);
    if (!reader)
        return GP_EXIT_FAILED;
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(Group));
    g_autoptr(json_t) meta = NULL;
    size_t step = reader->has_one_layout && reader->frames > MOST_DESCRIBED ? reader->frames : 1;
    for (size_t i = 0; i < reader->frames; i += step) {
        g_auto(GpFrame) frame = {0};
        if (!gp_reader_describe(reader, i, &frame, error))
            break;
        Group *last = groups->len ? &g_array_index(groups, Group, groups->len - 1) : NULL;
        Group group = {frame.layout, step};
        if (last && gp_layout_equal(&last->layout, &frame.layout))
            last->frames++;
        else
            g_array_append_val(groups, group);
        if (i == 0)
            meta = json_incref(frame.meta);
    }
    if (groups->len > 0)
        (as_json ? print_json : print_text)(reader, groups, meta);
    return *error ? GP_EXIT_FAILED : GP_EXIT_DONE;
}

const GpCommand gp_info_command = {
    "info", "FILE", "Print a file's format, frames, type, shape, axes and meta",
    1,      1,      (const GOptionEntry *const[]){flags, gp_file_flags, NULL},
    info};
