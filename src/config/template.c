#include "config/template.h"

#include "util/path.h"

#include <inttypes.h>
#include <string.h>

/* In the order of `placeholders`. */
typedef enum { SEQ, NAME, STEM, FOLDER, PARENT, TIME, META, SHARD, LITERAL } PartKind;

static const char *const placeholders[] = {"seq",  "name",     "stem",  "dir", "parent",
                                           "time", "meta.KEY", "shard", NULL};

typedef struct {
    PartKind kind;
    char *text; /* the literal, the time format or the meta key */
    int digits;
} Part;

struct GpTemplate {
    GpNode *node;
    char *base;
    GArray *parts;
    GpShard shard;
    bool varies;
};

static void clear_part(void *part) {
    g_free(((Part *)part)->text);
}

static void add_part(GpTemplate *path, PartKind kind, const char *text, int digits) {
    Part part = {kind, g_strdup(text), digits};
    g_array_append_val(path->parts, part);
    path->varies |= kind != LITERAL && kind != SHARD;
}

static char *format_time(int64_t time_ns, const char *format) {
    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
    g_autoptr(GDateTime) time = g_date_time_add(epoch, time_ns / 1000);
    return time ? g_date_time_format(time, format) : NULL;
}

static bool add_placeholder(GpTemplate *path, char *word, const char *name, GError **error) {
    GpPlace place = path->node->place;
    if (g_str_has_prefix(word, "meta.") && word[5]) {
        add_part(path, META, word + 5, 0);
        return true;
    }
    char *format = strchr(word, ':');
    if (format)
        *format++ = '\0';
    PartKind kind = SEQ;
    while (placeholders[kind] && strcmp(placeholders[kind], word) != 0)
        kind++;
    if (kind == LITERAL) {
        gp_set_unknown_error(error, place, "placeholder", word, placeholders);
        return false;
    }

    guint64 digits = 0;
    if (kind == TIME) {
        format = format ? format : "%Y%m%dT%H%M%S";
        g_autofree char *sample = format_time(0, format);
        if (!sample)
            return gp_fail_at(error, place, "'%s' is no time format; write {time:%%Y%%m%%d}",
                              format);
    } else if (format &&
               (kind != SEQ || !g_ascii_string_to_unsigned(format, 10, 0, 20, &digits, NULL))) {
        return gp_fail_at(error, place,
                          "{%s} cannot take the format '%s'; formats look like {seq:05} and "
                          "{time:%%Y%%m%%d}",
                          word, format);
    }
    add_part(path, kind == NAME ? LITERAL : kind, kind == NAME ? name : format, (int)digits);
    return true;
}

static bool parse(GpTemplate *path, const char *name, GError **error) {
    for (const char *c = path->node->text; *c;) {
        size_t plain = strcspn(c, "{}");
        bool doubled = plain == 0 && c[1] == c[0];
        if (plain > 0 || doubled) {
            g_autofree char *literal = g_strndup(c, doubled ? 1 : plain);
            add_part(path, LITERAL, literal, 0);
            c += doubled ? 2 : plain;
            continue;
        }
        const char *close = *c == '{' ? strchr(c, '}') : NULL;
        if (!close)
            return gp_fail_at(error, path->node->place,
                              "'%s' has an unmatched brace; write {{ or }} for a literal one",
                              path->node->text);
        g_autofree char *word = g_strndup(c + 1, (size_t)(close - c - 1));
        if (!add_placeholder(path, word, name, error))
            return false;
        c = close + 1;
    }
    return true;
}

char *gp_node_base_folder(const GpNode *node) {
    if (node->from_command_line || node->place.line == 0 || g_path_is_absolute(node->text) ||
        !strchr(node->place.file, '/'))
        return NULL;
    return g_path_get_dirname(node->place.file);
}

GpTemplate *gp_template_new(const GpNode *node, GpPathUse use, const char *name, GpShard shard,
                            GError **error) {
    g_autoptr(GpTemplate) path = g_new0(GpTemplate, 1);
    path->shard = shard;
    path->node = gp_node_ref(node);
    path->parts = g_array_new(FALSE, FALSE, sizeof(Part));
    g_array_set_clear_func(path->parts, clear_part);
    if (use == GP_PATH_READ && !g_str_has_prefix(node->text, "{dir}"))
        path->base = gp_node_base_folder(node);
    return parse(path, name, error) ? g_steal_pointer(&path) : NULL;
}

void gp_template_free(GpTemplate *path) {
    if (!path)
        return;
    gp_node_unref(path->node);
    g_array_unref(path->parts);
    g_free(path->base);
    g_free(path);
}

bool gp_template_varies(const GpTemplate *path) {
    return path->varies;
}

/* Whether the path has a part of one of the `kinds`, a bit mask of PartKind. */
static bool has_any(const GpTemplate *path, unsigned kinds) {
    for (guint i = 0; i < path->parts->len; i++)
        if (kinds >> g_array_index(path->parts, Part, i).kind & 1)
            return true;
    return false;
}

bool gp_template_has_stem(const GpTemplate *path) {
    return has_any(path, 1 << STEM);
}

bool gp_template_has_seq(const GpTemplate *path) {
    return has_any(path, 1 << SEQ);
}

bool gp_template_names_frame(const GpTemplate *path) {
    return has_any(path, 1 << SEQ | 1 << STEM | 1 << FOLDER | 1 << PARENT | 1 << META);
}

bool gp_template_is_shared_by_shards(const GpTemplate *path) {
    return path->shard.count > 1 && !gp_template_names_frame(path) && !has_any(path, 1 << SHARD);
}

const GpNode *gp_template_node(const GpTemplate *path) {
    return path->node;
}

static json_t *find_meta(json_t *meta, const char *key) {
    json_t *value = json_object_get(meta, key);
    const char *dot = strchr(key, '.');
    if (value || !dot)
        return value;
    g_autofree char *outer = g_strndup(key, (size_t)(dot - key));
    return find_meta(json_object_get(meta, outer), dot + 1);
}

static char *meta_text(const GpFrame *frame, const char *key, GError **error) {
    json_t *value = find_meta(frame->meta, key);
    g_autofree char *text = NULL;
    if (json_is_string(value))
        text = g_strdup(json_string_value(value));
    else if (json_is_integer(value))
        text = g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        text = g_ascii_formatd(g_malloc(G_ASCII_DTOSTR_BUF_SIZE), G_ASCII_DTOSTR_BUF_SIZE, "%.15g",
                               json_real_value(value));
    else if (json_is_boolean(value))
        text = g_strdup(json_is_true(value) ? "true" : "false");

    /* An empty value or a lone dot could combine with its neighbours into "/" or "..". */
    if (!text)
        gp_set_error(error, GP_ERROR_DATA, "the frame's meta has no text or number '%s'", key);
    else if (strchr(text, '/') || strstr(text, "..") || !*text || strcmp(text, ".") == 0)
        gp_set_error(error, GP_ERROR_DATA,
                     "meta.%s cannot go into a path; it must not be empty or '.', nor hold / or ..",
                     key);
    else
        return g_steal_pointer(&text);
    return NULL;
}

static char *input_text(const char *path, PartKind kind) {
    g_autofree char *input = gp_path_file(path);
    if (kind == FOLDER)
        return g_path_get_dirname(input);
    if (kind == PARENT) {
        g_autofree char *absolute = g_canonicalize_filename(input, NULL);
        g_autofree char *folder = g_path_get_dirname(absolute);
        return g_path_get_basename(folder);
    }
    char *stem = g_path_get_basename(input);
    char *dot = strrchr(stem, '.');
    if (dot && strspn(stem, ".") < (size_t)(dot - stem))
        *dot = '\0';
    return stem;
}

static char *part_text(const GpTemplate *path, const Part *part, const GpFrame *frame,
                       GError **error) {
    switch (part->kind) {
    case LITERAL:
        return g_strdup(part->text);
    case SEQ:
        return g_strdup_printf("%0*" PRIu64, part->digits, frame->seq);
    case SHARD:
        return g_strdup_printf("%u", path->shard.index);
    case TIME:
        return format_time(frame->time_ns, part->text);
    case META:
        return meta_text(frame, part->text, error);
    default:
        if (frame->input)
            return input_text(frame->input, part->kind);
        gp_set_error(error, GP_ERROR_DATA,
                     "{%s} needs a frame that came from a file; use {seq} or {meta.KEY}",
                     placeholders[part->kind]);
        return NULL;
    }
}

char *gp_template_fill(const GpTemplate *path, const GpFrame *frame, GError **error) {
    g_autoptr(GString) filled = g_string_new(NULL);
    if (path->base)
        g_string_printf(filled, "%s/", path->base);
    for (guint i = 0; i < path->parts->len; i++) {
        g_autofree char *text = part_text(path, &g_array_index(path->parts, Part, i), frame, error);
        if (!text) {
            gp_prefix_place(error, path->node->place);
            return NULL;
        }
        g_string_append(filled, text);
    }
    return g_string_free(g_steal_pointer(&filled), FALSE);
}
