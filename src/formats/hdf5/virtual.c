#include "formats/hdf5/virtual.h"

#include "formats/hdf5/selection.h"
#include "formats/hdf5/stored.h"
#include "frame/values.h"
#include "util/host_memory.h"

/* A source is closed when so many reads have not used it, or so many others are open. */
enum { IDLE_READS = 16, MOST_OPEN = 128, DEEPEST = 4, MOST_MAPPINGS = 1 << 20 };

typedef struct {
    char *file, *name;
    GpSelection virtual, source; /* the source's has rank 0 if it is all of that */
    bool is_irregular;
    GpBox bounds;
    size_t reach; /* the farthest end, along the first axis, of this and all before it */
} Mapping;

typedef struct {
    GpDataset *dataset;
    uint64_t last_read;
} Source;

typedef struct {
    GpDataset base;
    const GpHdf5Access *access;
    hid_t origin; /* the object from which the sources' names lead */
    int depth;
    GArray *mappings;
    bool is_sorted;      /* by their starts along the first axis */
    GHashTable *sources; /* the open ones, by file and name */
    uint64_t reads;
    char fill[16];
} Virtual;

static GpDataset *open_at_depth(const GpHdf5Access *access, hid_t dataset, int depth,
                                GError **error);

static void clear_mapping(void *mapping) {
    g_free(((Mapping *)mapping)->file);
    g_free(((Mapping *)mapping)->name);
}

static void free_source(void *source) {
    gp_dataset_free(((Source *)source)->dataset);
    g_free(source);
}

static const Mapping *mapping_at(const Virtual *self, size_t index) {
    return &g_array_index(self->mappings, Mapping, index);
}

static GpDataset *open_source(Virtual *self, const Mapping *mapping, GError **error) {
    g_autofree char *key =
        g_strconcat(mapping->file ? mapping->file : "", "\n", mapping->name, NULL);
    Source *source = g_hash_table_lookup(self->sources, key);
    if (!source) {
        gp_hdf5_enter();
        if (g_hash_table_size(self->sources) >= MOST_OPEN)
            g_hash_table_remove_all(self->sources);
        g_auto(GpHid) object =
            gp_hdf5_follow(self->access, self->origin, mapping->file, mapping->name, error);
        GpDataset *dataset =
            object < 0 ? NULL : open_at_depth(self->access, object, self->depth + 1, error);
        if (!dataset)
            return NULL;
        source = g_memdup2(&(Source){.dataset = dataset}, sizeof *source);
        g_hash_table_insert(self->sources, g_steal_pointer(&key), source);
    }
    source->last_read = self->reads;
    return source->dataset;
}

typedef struct {
    GpDataset *source;
    GpDtype dtype;
    GpDestination destination;
    size_t pieces, elements; /* that have been visited */
} Visit;

static bool read_converted(const Visit *visit, const GpBox *from, GpStrided to, GError **error) {
    size_t count = gp_box_count(from), element = gp_dtype_size(visit->dtype);
    size_t room = MAX(element, gp_dtype_size(visit->source->layout.dtype));
    g_autofree char *values = gp_host_allocate(count, room, false, "converting values", error),
                    *spare = values
                                 ? gp_host_allocate(count, room, true, "converting values", error)
                                 : NULL;
    if (!spare || !gp_dataset_read(visit->source, from, values, visit->destination.coders, error))
        return false;
    gp_hdf5_enter();
    g_auto(GpHid) stored = gp_hdf5_type(visit->source->layout.dtype),
                  wanted = gp_hdf5_type(visit->dtype);
    if (H5Tconvert(stored, wanted, count, values, spare, H5P_DEFAULT) < 0)
        return gp_hdf5_fail(error, "convert its values");
    gp_box_copy(to, gp_strided_dense(values, from, NULL, element), from, element,
                visit->destination.coders->pool);
    return true;
}

static bool read_piece(void *data, const GpBox *from, GpStrided to, GError **error) {
    Visit *visit = data;
    GpBox whole = gp_box_whole(&visit->source->layout);
    GpDestination destination = {to, visit->destination.packer, visit->destination.coders};
    visit->pieces++;
    visit->elements += gp_box_count(from);
    if (!gp_box_contains(&whole, from))
        return gp_fail(error, GP_ERROR_DATA,
                       "it has fewer values than the virtual dataset takes from it");
    if (visit->source->layout.dtype == visit->dtype || !(to.data || destination.packer))
        return visit->source->read(visit->source, from, &destination, error);
    return !destination.packer && read_converted(visit, from, to, error);
}

static bool read_mapping(Virtual *self, const Mapping *mapping, const GpBox *box, Visit *visit,
                         GError **error) {
    if (mapping->is_irregular)
        return gp_fail(error, GP_ERROR_DATA,
                       "its selection is not a regular one, which gpipe needs");
    if (!(visit->source = open_source(self, mapping, error)))
        return false;
    GpBox whole = gp_box_whole(&visit->source->layout);
    GpSelection source = mapping->source.rank > 0 ? mapping->source : gp_select_box(&whole);
    return gp_selection_map(&mapping->virtual, &source, box, visit->destination.to, read_piece,
                            visit, error);
}

/* A mapping with gaps, such as every fourth frame, may miss a box that is within its bounds. */
static bool touches(const Mapping *mapping, const GpBox *box) {
    GpBox common = gp_box_common(&mapping->bounds, box);
    bool does = gp_box_count(&common) > 0;
    for (int axis = 0; does && !mapping->is_irregular && axis < box->rank; axis++) {
        GpSlab slab = mapping->virtual.along[axis];
        size_t within = (common.start[axis] - slab.start) % slab.stride;
        does = within < slab.block || slab.stride - within < common.count[axis];
    }
    return does;
}

static bool visit_mappings(Virtual *self, const GpBox *box, Visit *visit, GError **error) {
    size_t first = 0;
    for (size_t end = self->mappings->len; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (mapping_at(self, middle)->reach > box->start[0])
            end = middle;
        else
            first = middle + 1;
    }
    for (size_t i = first; i < self->mappings->len; i++) {
        const Mapping *mapping = mapping_at(self, i);
        if (self->is_sorted && mapping->bounds.start[0] >= box->start[0] + box->count[0])
            break;
        if (touches(mapping, box) && !read_mapping(self, mapping, box, visit, error)) {
            bool is_here = !mapping->file || strcmp(mapping->file, ".") == 0;
            g_autofree char *name = g_strconcat(is_here ? "" : mapping->file,
                                                is_here ? "" : "::", mapping->name, NULL),
                            *readable = gp_to_utf8(name);
            g_prefix_error(error, "%.200s: ", readable);
            return false;
        }
    }
    return true;
}

static gboolean is_idle(void *key, void *source, void *self) {
    return ((Source *)source)->last_read + IDLE_READS < ((Virtual *)self)->reads;
}

/* A first pass finds out whether any of the box is left to the fill value. */
static bool read_box(GpDataset *dataset, const GpBox *box, const GpDestination *destination,
                     GError **error) {
    Virtual *self = (Virtual *)dataset;
    Visit visit = {.dtype = dataset->layout.dtype, .destination = {.coders = destination->coders}};
    self->reads += destination->to.data || destination->packer;
    g_hash_table_foreach_remove(self->sources, is_idle, self);
    if (destination->to.data) {
        if (!visit_mappings(self, box, &visit, error))
            return false;
        if (visit.pieces != 1 || visit.elements != gp_box_count(box))
            gp_box_copy(destination->to, (GpStrided){.data = self->fill}, box,
                        gp_dtype_size(visit.dtype), destination->coders->pool);
    }
    visit.destination = *destination;
    return visit_mappings(self, box, &visit, error);
}

static void free_virtual(GpDataset *dataset) {
    Virtual *self = (Virtual *)dataset;
    gp_hdf5_enter();
    g_hash_table_unref(self->sources);
    g_array_unref(self->mappings);
    gp_hid_clear(&self->origin);
    g_free(self);
}

static Virtual *new_virtual(const GpHdf5Access *access, hid_t origin, int depth) {
    Virtual *self = g_new(Virtual, 1);
    *self =
        (Virtual){.base = {.read = read_box, .free = free_virtual},
                  .access = access,
                  .origin = H5Iinc_ref(origin) > 0 ? origin : H5I_INVALID_HID,
                  .depth = depth,
                  .mappings = g_array_new(FALSE, FALSE, sizeof(Mapping)),
                  .is_sorted = true,
                  .sources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_source)};
    g_array_set_clear_func(self->mappings, clear_mapping);
    return self;
}

/* Takes the mapping's names. */
static void add_mapping(Virtual *self, Mapping mapping) {
    const Mapping *last = self->mappings->len ? mapping_at(self, self->mappings->len - 1) : NULL;
    mapping.bounds = gp_selection_bounds(&mapping.virtual);
    mapping.reach = MAX(mapping.bounds.start[0] + mapping.bounds.count[0], last ? last->reach : 0);
    self->is_sorted &= !last || last->bounds.start[0] <= mapping.bounds.start[0];
    g_array_append_val(self->mappings, mapping);
}

/* Leaves the rank 0 for all of a dataset. Of an irregular selection it gives the bounds, and false.
 */
static bool read_selection(hid_t space, GpSelection *selection) {
    hsize_t start[H5S_MAX_RANK] = {0}, stride[H5S_MAX_RANK] = {0}, count[H5S_MAX_RANK] = {0},
            block[H5S_MAX_RANK] = {0};
    int rank = H5Sget_simple_extent_ndims(space);
    if (H5Sget_select_type(space) == H5S_SEL_ALL || rank < 1 || rank > GP_MAX_FILE_AXES)
        return H5Sget_select_type(space) == H5S_SEL_ALL;
    bool is_regular = H5Sis_regular_hyperslab(space) > 0 &&
                      H5Sget_regular_hyperslab(space, start, stride, count, block) >= 0;
    bool has_bounds = !is_regular && H5Sget_select_bounds(space, start, block) >= 0;
    selection->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        GpSlab slab = {MIN(start[axis], GP_UNLIMITED), MIN(stride[axis], GP_UNLIMITED),
                       has_bounds ? 1 : MIN(count[axis], GP_UNLIMITED),
                       MIN(has_bounds ? block[axis] + 1 - start[axis] : block[axis], GP_UNLIMITED)};
        slab.stride = MAX(MAX(slab.stride, slab.block), 1);
        selection->along[axis] = slab;
    }
    return is_regular;
}

/* Blocks without gaps between them become one, which is read in one piece. */
static void merge_blocks(GpSelection *selection) {
    GpBox bounds = gp_selection_bounds(selection);
    for (int axis = 0; axis < selection->rank; axis++) {
        GpSlab *slab = &selection->along[axis];
        size_t length = MIN(bounds.count[axis], GP_UNLIMITED);
        if (slab->stride == slab->block && slab->count > 1)
            *slab = (GpSlab){slab->start, length, 1, length};
    }
}

static char *read_name(ssize_t (*get)(hid_t, size_t, char *, size_t), hid_t creation,
                       size_t index) {
    char name[PATH_MAX] = "";
    (void)get(creation, index, name, sizeof name - 1);
    return g_strdup(name);
}

/* In a source's names, %b is the number of a block and %% a percent sign. */
static char *fill_name(const char *pattern, size_t block, bool *is_numbered) {
    GString *name = g_string_new(NULL);
    for (const char *c = pattern; *c; c++) {
        if (c[0] == '%' && c[1] == 'b')
            g_string_append_printf(name, "%zu", block), *is_numbered = true;
        else
            g_string_append_c(name, *c);
        c += c[0] == '%' && (c[1] == 'b' || c[1] == '%');
    }
    return g_string_free(name, FALSE);
}

/* A mapping with numbered sources becomes one for each block along its unlimited axis. */
static bool add_stated(Virtual *self, hid_t creation, size_t index, GError **error) {
    g_autofree char *file = read_name(H5Pget_virtual_filename, creation, index),
                    *name = read_name(H5Pget_virtual_dsetname, creation, index);
    g_auto(GpHid) virtual = H5Pget_virtual_vspace(creation, index),
                  source = H5Pget_virtual_srcspace(creation, index);
    GpBox whole = gp_box_whole(&self->base.layout);
    Mapping stated = {0};
    stated.is_irregular = !read_selection(virtual, &stated.virtual);
    stated.is_irregular |= !read_selection(source, &stated.source);
    if (stated.virtual.rank != whole.rank)
        stated.virtual = gp_select_box(&whole);
    int axis = whole.rank - 1;
    while (axis > 0 && stated.virtual.along[axis].count != GP_UNLIMITED)
        axis--;
    GpSlab slab = stated.virtual.along[axis];
    bool is_numbered = false;
    for (size_t block = 0; block == 0 || (is_numbered && block < slab.count &&
                                          slab.start + block * slab.stride < whole.count[axis]);
         block++) {
        if (self->mappings->len == MOST_MAPPINGS)
            return gp_fail(error, GP_ERROR_DATA, "it has more sources than the limit of 2^20");
        Mapping mapping = stated;
        mapping.file = fill_name(file, block, &is_numbered);
        mapping.name = fill_name(name, block, &is_numbered);
        if (is_numbered)
            mapping.virtual.along[axis] = (GpSlab){slab.start + block * slab.stride, slab.stride, 1,
                                                   slab.block};
        merge_blocks(&mapping.virtual);
        merge_blocks(&mapping.source);
        add_mapping(self, mapping);
    }
    return true;
}

static GpDataset *open_at_depth(const GpHdf5Access *access, hid_t dataset, int depth,
                                GError **error) {
    g_auto(GpHid) creation = H5Dget_create_plist(dataset);
    if (creation < 0 || H5Pget_layout(creation) != H5D_VIRTUAL)
        return gp_hdf5_open_stored(access, dataset, creation, error);
    Virtual *self = new_virtual(access, dataset, depth);
    g_autoptr(GpDataset) result = &self->base;
    size_t count = 0;
    bool ok =
        (depth < DEEPEST ||
         gp_fail(error, GP_ERROR_DATA, "its virtual datasets run in a circle")) &&
        gp_hdf5_layout(dataset, &result->layout, error) &&
        (H5Pget_virtual_count(creation, &count) >= 0 || gp_hdf5_fail(error, "list its sources"));
    for (size_t i = 0; ok && i < count; i++)
        ok = add_stated(self, creation, i, error);
    if (!ok)
        return NULL;
    g_auto(GpHid) type = gp_hdf5_type(result->layout.dtype);
    (void)H5Pget_fill_value(creation, type, self->fill);
    return g_steal_pointer(&result);
}

GpDataset *gp_hdf5_open_dataset(const GpHdf5Access *access, hid_t dataset, GError **error) {
    return open_at_depth(access, dataset, 0, error);
}

GpDataset *gp_hdf5_join(const GpHdf5Access *access, hid_t group, const GPtrArray *names,
                        size_t expected, GError **error) {
    Virtual *self = new_virtual(access, group, 0);
    g_autoptr(GpDataset) result = &self->base;
    g_autofree size_t *lengths = g_new(size_t, names->len);
    g_autoptr(GError) first_problem = NULL;
    size_t longest = 0;
    for (guint i = 0; i < names->len; i++) {
        GError **problem = first_problem ? NULL : &first_problem;
        g_auto(GpHid) part = gp_hdf5_follow(access, group, NULL, names->pdata[i], problem);
        GpFileLayout layout = {0};
        bool is_there = part >= 0 && gp_hdf5_layout(part, &layout, problem);
        lengths[i] = is_there ? layout.shape[0] : SIZE_MAX;
        longest = is_there ? MAX(longest, lengths[i]) : longest;
        if (is_there && result->layout.rank == 0)
            result->layout = layout;
    }
    if (result->layout.rank == 0) {
        g_propagate_error(error, g_steal_pointer(&first_problem));
        return NULL;
    }
    GpBox box = gp_box_whole(&result->layout);
    for (guint i = 0; i < names->len && box.start[0] < GP_LONGEST_AXIS; i++) {
        bool ends = i + 1 == names->len && expected > box.start[0];
        box.count[0] = lengths[i] != SIZE_MAX ? lengths[i]
                       : ends                 ? MIN(expected - box.start[0], MAX(longest, 1))
                                              : MAX(longest, 1);
        add_mapping(self,
                    (Mapping){.name = g_strdup(names->pdata[i]), .virtual = gp_select_box(&box)});
        box.start[0] += box.count[0];
    }
    result->layout.shape[0] = box.start[0];
    return g_steal_pointer(&result);
}

void gp_hdf5_visit_sources(GpDataset *dataset) {
    Virtual *self = (Virtual *)dataset;
    const GpDataset *last = NULL;
    for (guint i = 0; dataset->read == read_box && i < self->mappings->len; i++) {
        GpDataset *source = open_source(self, mapping_at(self, i), NULL);
        if (source && source != last && self->depth == 0)
            gp_hdf5_visit_sources(source);
        last = source;
    }
}
