/* The last axes on which both sides select equally many elements are paired, and go in runs. Any
 * axes before those are walked one element at a time. */
#include "formats/hdf5/selection.h"

GpSelection gp_select_box(const GpBox *box) {
    GpSelection selection = {.rank = box->rank};
    for (int axis = 0; axis < box->rank; axis++)
        selection.along[axis] =
            (GpSlab){box->start[axis], MAX(box->count[axis], 1), 1, box->count[axis]};
    return selection;
}

static size_t capped_product(size_t a, size_t b) {
    size_t product = 0;
    return g_size_checked_mul(&product, a, b) ? MIN(product, GP_UNLIMITED) : GP_UNLIMITED;
}

static size_t selected(GpSlab slab) {
    return capped_product(slab.count, slab.block);
}

GpBox gp_selection_bounds(const GpSelection *selection) {
    GpBox box = {.rank = selection->rank};
    for (int axis = 0; axis < box.rank; axis++) {
        GpSlab slab = selection->along[axis];
        box.start[axis] = slab.start;
        box.count[axis] = slab.count ? capped_product(slab.count - 1, slab.stride) + slab.block : 0;
    }
    return box;
}

/* The position of the slab's `nth` element. Past the last, it goes on in the same way. */
static size_t position_of(GpSlab slab, size_t nth) {
    return slab.start + capped_product(nth / slab.block, slab.stride) + nth % slab.block;
}

typedef struct {
    const GpSelection *virtual, *source;
    const GpBox *box;
    int partners[GP_MAX_FILE_AXES]; /* for each virtual axis: the source's, or -1 */
    int unpaired;                   /* how many of the source's axes come before the paired ones */
    GpBox from;
    GpVisitPiece *visit;
    void *data;
} Walk;

/* `nth` counts through the axes that are not paired. */
static bool visit_piece(Walk *walk, size_t nth, GpStrided place, GError **error) {
    GpStrided to = {.data = place.data, .offset = place.offset};
    for (int axis = 0; axis < walk->virtual->rank; axis++)
        if (walk->partners[axis] >= 0)
            to.strides[walk->partners[axis]] = place.strides[axis];
    for (int axis = walk->unpaired - 1; axis >= 0; axis--) {
        GpSlab slab = walk->source->along[axis];
        walk->from.start[axis] = position_of(slab, nth % selected(slab));
        nth /= selected(slab);
    }
    return nth == 0 ? walk->visit(walk->data, &walk->from, to, error)
                    : gp_fail(error, GP_ERROR_DATA,
                              "it has fewer values than the virtual dataset takes from it");
}

static bool walk_axis(Walk *walk, int axis, size_t leading, GpStrided place, GError **error) {
    if (axis == walk->virtual->rank)
        return visit_piece(walk, leading, place, error);
    GpSlab own = walk->virtual->along[axis];
    int partner = walk->partners[axis];
    size_t first = walk->box->start[axis], end = first + walk->box->count[axis];
    for (size_t at = MAX(first, own.start), run = 0; at < end; at += run) {
        size_t block = (at - own.start) / own.stride, within = (at - own.start) % own.stride;
        if (block >= own.count)
            break;
        run = within >= own.block ? own.stride - within : 1;
        if (within >= own.block)
            continue;
        size_t nth = block * own.block + within;
        if (partner >= 0) {
            GpSlab other = walk->source->along[partner];
            run = MIN(MIN(own.block - within, other.block - nth % other.block), end - at);
            walk->from.start[partner] = position_of(other, nth);
            walk->from.count[partner] = run;
        }
        GpStrided inner = place;
        inner.offset += (at - first) * place.strides[axis];
        if (!walk_axis(walk, axis + 1,
                       partner >= 0 ? leading : capped_product(leading, selected(own)) + nth, inner,
                       error))
            return false;
    }
    return true;
}

/* How many elements the first `axes` select, and on how many of them that is several. */
static size_t count_leading(const GpSelection *selection, int axes, int *long_axes) {
    size_t count = 1;
    for (int axis = 0; axis < axes; axis++) {
        count = capped_product(count, selected(selection->along[axis]));
        *long_axes += selected(selection->along[axis]) > 1;
    }
    return count;
}

/* A source that ends early along its first axis, as when a scan was stopped, serves what it has. */
bool gp_selection_map(const GpSelection *virtual, const GpSelection *source, const GpBox *box,
                      GpStrided place, GpVisitPiece *visit, void *data, GError **error) {
    Walk walk = {virtual,        source,      box, .from = {.rank = source->rank},
                 .visit = visit, .data = data};
    for (int axis = 0; axis < GP_MAX_FILE_AXES; axis++) {
        walk.partners[axis] = -1;
        walk.from.start[axis] = source->along[axis].start, walk.from.count[axis] = 1;
    }
    int own = virtual->rank, other = source->rank, long_own = 0, long_other = 0;
    while (own > 0 && other > 0) {
        size_t a = selected(virtual->along[own - 1]), b = selected(source->along[other - 1]);
        if (a == b)
            walk.partners[--own] = --other;
        else if (a == 1 || b == 1)
            own -= a == 1, other -= b == 1;
        else
            break;
    }
    walk.unpaired = other;
    size_t wanted = count_leading(virtual, own, &long_own),
           held = count_leading(source, other, &long_other);
    if (count_leading(source, source->rank, &(int){0}) == 0 ||
        (wanted != held && MAX(long_own, long_other) > 1))
        return gp_fail(error, GP_ERROR_DATA,
                       "its shape is not the one that the virtual dataset states");
    return walk_axis(&walk, 0, 0, place, error);
}
