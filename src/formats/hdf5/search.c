#include "formats/hdf5/search.h"

#include "formats/chunked/series_reader.h"
#include "formats/hdf5/values.h"

enum { DEEPEST_DEFAULT = 16 };

void gp_hdf5_choice_clear(GpHdf5Choice *choice) {
    g_clear_pointer(&choice->path, g_free);
    g_clear_pointer(&choice->parts, g_ptr_array_unref);
}

static bool has_link(hid_t group, const char *name) {
    return name && H5Iget_type(group) == H5I_GROUP && H5Lexists(group, name, H5P_DEFAULT) > 0;
}

static bool is_data_file(const char *name) {
    return g_str_has_prefix(name, "data_") && strlen(name) >= strlen("data_0000") &&
           !name[5 + strspn(name + 5, "0123456789")];
}

static bool choose_parts(hid_t group, const char *path, GpHdf5Choice *choice) {
    g_autoptr(GPtrArray) names = gp_hdf5_children(group);
    for (guint i = names->len; i-- > 0;)
        if (!is_data_file(names->pdata[i]))
            g_ptr_array_remove_index(names, i);
    if (names->len > 0)
        *choice = (GpHdf5Choice){g_strdup(path), g_steal_pointer(&names)};
    return choice->path != NULL;
}

static bool is_class(const GpHdf5Access *access, hid_t object, const char *class) {
    g_autofree char *stated = gp_hdf5_text(access, object, "NX_class");
    return g_strcmp0(stated, class) == 0;
}

/* Older NeXus marks the signal on the dataset itself. */
static bool is_marked_signal(const GpHdf5Access *access, hid_t object, const char *unused) {
    g_autoptr(json_t) mark = gp_hdf5_attribute(access, object, "signal");
    return H5Iget_type(object) == H5I_DATASET &&
           (json_number_value(mark) == 1 || g_strcmp0(json_string_value(mark), "1") == 0);
}

/* The name of the group's one child that passes the test, as text to free; or NULL. */
static char *only_child(const GpHdf5Access *access, hid_t group,
                        bool (*test)(const GpHdf5Access *, hid_t, const char *),
                        const char *argument) {
    g_autoptr(GPtrArray) names = gp_hdf5_children(group);
    const char *found = NULL;
    for (guint i = 0; i < names->len; i++) {
        g_auto(GpHid) child = gp_hdf5_follow(&(GpHdf5Access){.root = access->root}, group, NULL,
                                             names->pdata[i], NULL);
        if (child < 0 || !test(access, child, argument))
            continue;
        if (found)
            return NULL;
        found = names->pdata[i];
    }
    return g_strdup(found);
}

/* NeXus leads from group to group by `default`, and then to a dataset by `signal`. Where `default`
 * is absent, the only entry or the only NXdata group stands in. */
static bool choose_signal(const GpHdf5Access *access, hid_t group, const char *path, int depth,
                          GpHdf5Choice *choice) {
    g_autofree char *signal = gp_hdf5_text(access, group, "signal"),
                    *next = gp_hdf5_text(access, group, "default");
    bool is_data = is_class(access, group, "NXdata");
    if (signal && is_data_file(signal) && choose_parts(group, path, choice))
        return true;
    if (!signal && is_data)
        signal = only_child(access, group, is_marked_signal, NULL);
    if (has_link(group, signal))
        return (choice->path = g_build_path("/", path, signal, NULL));
    if (!next && !is_data && depth < 2)
        next = only_child(access, group, is_class,
                          is_class(access, group, "NXentry") ? "NXdata" : "NXentry");
    g_auto(GpHid) inner = next && depth < DEEPEST_DEFAULT
                              ? gp_hdf5_follow(access, group, NULL, next, NULL)
                              : H5I_INVALID_HID;
    if (!next || H5Iget_type(inner) != H5I_GROUP)
        return choose_parts(group, path, choice);
    g_autofree char *inner_path = g_build_path("/", *next == '/' ? "" : path, next, NULL);
    return choose_signal(access, inner, inner_path, depth + 1, choice);
}

typedef struct {
    const GpHdf5Access *access;
    const char *path; /* of the group that is being listed */
    GPtrArray *lines;
    size_t images; /* datasets of two or more axes, and links that may lead to one */
    char *choice;
} Listing;

/* A soft link is another name for something that is listed anyway. */
static herr_t list_link(hid_t group, const char *name, const H5L_info_t *link, void *data) {
    Listing *listing = data;
    if (link->type == H5L_TYPE_SOFT)
        return 0;
    g_auto(GpHid) object = gp_hdf5_follow(listing->access, group, NULL, name, NULL);
    g_autofree char *path = g_build_path("/", listing->path, name, NULL);
    GpFileLayout layout = {0};
    if (object >= 0 && !gp_hdf5_layout(object, &layout, NULL))
        return 0;
    g_autofree char *readable = g_utf8_make_valid(path, -1);
    g_ptr_array_add(listing->lines, object < 0 ? g_strconcat(readable, " (missing)", NULL)
                                               : gp_describe_dataset(path, &layout));
    if ((object < 0 || layout.rank >= 2) && listing->images++ == 0)
        listing->choice = g_steal_pointer(&path);
    return 0;
}

/* Without `choice`, it always fails with the list. */
static bool choose_only(const GpHdf5Access *access, hid_t group, const char *path, const char *file,
                        GpHdf5Choice *choice, GError **error) {
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    Listing listing = {
        .access = &(GpHdf5Access){.root = access->root}, .path = path, .lines = lines};
    herr_t status = H5Lvisit(group, H5_INDEX_NAME, H5_ITER_INC, list_link, &listing);
    g_autofree char *only = listing.choice;
    if (status < 0)
        return gp_hdf5_fail(error, "list its datasets");
    if (!choice || listing.images != 1)
        return gp_fail_to_choose(file, lines, error);
    choice->path = g_steal_pointer(&only);
    return true;
}

static bool choose_usual(const GpHdf5Access *access, hid_t root, GpHdf5Choice *choice) {
    g_auto(GpHid) dectris = gp_hdf5_follow(access, root, NULL, "entry/data", NULL);
    if (choose_parts(dectris, "/entry/data", choice))
        return true;
    g_auto(GpHid) exchange = gp_hdf5_follow(access, root, NULL, "exchange", NULL);
    return has_link(exchange, "data") && (choice->path = g_strdup("/exchange/data"));
}

bool gp_hdf5_choose(const GpHdf5Access *access, hid_t root, const char *file, const char *member,
                    GpHdf5Choice *choice, GError **error) {
    g_autofree char *path = g_build_path("/", "/", member ? member : "", NULL);
    g_autoptr(GError) problem = NULL;
    g_auto(GpHid) named = gp_hdf5_follow(access, root, NULL, path, &problem);
    if (named < 0 && g_str_has_prefix(problem->message, "there is nothing")) {
        choose_only(access, root, "/", file, NULL, error);
        g_prefix_error(error, "%s: ", problem->message);
        return false;
    }
    if (H5Iget_type(named) != H5I_GROUP) /* opening it reports any problem */
        return (choice->path = g_steal_pointer(&path));
    return choose_signal(access, named, path, 0, choice) ||
           (strcmp(path, "/") == 0 && choose_usual(access, root, choice)) ||
           choose_only(access, named, path, file, choice, error);
}
