#include "stages/common/reference.h"

#include "formats/extension.h"
#include "frame/rows.h"
#include "stages/common/pixel.h"
#include "util/host_memory.h"
#include "util/path.h"

#include <float.h>

/* Names a reference's extra axes. It is no letter, so no frame has such an axis. */
enum { EXPOSURES = '*' };

static size_t parts_of(const GpReference *reference) {
    return gp_dtype_is_complex(reference->array.layout.dtype) ? 2 : 1;
}

bool gp_reference_load(GpReference *reference, const GpArraySource *source, GError **error) {
    GpArray *array = &reference->array;
    reference->stored = GP_FLOAT64;
    if (!source->path)
        return gp_array_load(source, array, error);
    g_auto(GpFrame) frame = {0};
    if (!gp_array_read_frame(source->path, NULL, array, &frame, error))
        return false;
    g_auto(GpProperties) stated = gp_properties_read(gp_frame_tags(&frame));
    reference->stored = frame.layout.dtype;
    reference->has_missing = !isnan(stated.nodata);
    reference->states_axes = !gp_has_extension(source->path, ".npy") &&
                             !gp_path_names_container(source->path) && array->layout.rank >= 3;
    double nodata = stated.nodata, tolerance = gp_dtype_kind(reference->stored) == 'f'
                                                   ? 2 * FLT_EPSILON
                                                   : 0; /* as for frames */
    size_t parts = parts_of(reference),
           count = reference->has_missing ? gp_layout_count(&array->layout) : 0;
    for (double *value = array->values; value < array->values + count * parts; value += parts)
        if ((value[0] == nodata ||
             fabs(value[0] - nodata) < tolerance * fabsf((float)value[0] + (float)nodata)) &&
            (parts == 1 || value[1] == 0))
            value[0] = value[parts - 1] = NAN;
    return true;
}

/* A strip has no length that a reference could match. */
static GpLayout layout_to_match(const GpStage *stage, const GpLayout *frame) {
    return stage->config.is_block && gp_layout_find(frame, 'y') >= 0 ? gp_layout_with_rows(frame, 0)
                                                                     : *frame;
}

static bool is_averaged(const GpLayout *reference, int axis, const GpLayout *frame) {
    char letter = reference->axes[axis];
    return gp_layout_find(frame, letter) < 0 ||
           (letter == 'y' && gp_layout_find(frame, 'b') >= 0 &&
            gp_layout_find(reference, 'b') >= 0 &&
            reference->shape[axis] != gp_layout_size(frame, 'y'));
}

static bool fits(const GpLayout *reference, const GpLayout *frame) {
    for (int axis = 0; axis < reference->rank; axis++)
        if (reference->shape[axis] != 1 && !is_averaged(reference, axis, frame) &&
            reference->shape[axis] != gp_layout_size(frame, reference->axes[axis]))
            return false;
    return true;
}

/* A list that fits no other way may have a value for each band. */
static void match_list(GpLayout *own, const char *name, const GpStage *stage,
                       const GpLayout *frame) {
    if (own->shape[0] == 1 || own->shape[0] != gp_layout_size(frame, 'b') || own->axes[0] == 'b')
        return;
    if (own->shape[0] != gp_layout_size(frame, own->axes[0]))
        own->axes[0] = 'b';
    else
        gp_warn(stage->warner, "ambiguous_axes",
                "%s has a value for each %c, but also for each band; it is taken along %c, so give "
                "`axes: %c` or `axes: b`",
                name, own->axes[0], own->axes[0], own->axes[0]);
}

/* A list or .npy file has only the default letters. If those do not fit, its last axes are taken to
 * be the frame's, as in NumPy, and any before them to count exposures. */
bool gp_reference_match(GpReference *reference, const char *name, const char *axes,
                        const GpStage *stage, const GpLayout *frame, GError **error) {
    GpLayout *own = &reference->array.layout, matched = layout_to_match(stage, frame);
    g_autofree char *given = gp_layout_describe(own);
    if ((int)strlen(axes) == own->rank) {
        g_strlcpy(own->axes, axes, sizeof own->axes);
        g_strdelimit(own->axes, "c", 'b');
    } else if (!fits(own, &matched) && !reference->states_axes) {
        int extra = MAX(own->rank - frame->rank, 0);
        memset(own->axes, EXPOSURES, (size_t)extra);
        g_strlcpy(own->axes + extra, frame->axes + frame->rank - (own->rank - extra),
                  sizeof own->axes - (size_t)extra);
    }
    if (own->rank == 1 && !*axes)
        match_list(own, name, stage, &matched);
    return fits(own, &matched) ||
           gp_fail(error, GP_ERROR_CONFIG, "%s is %s; give values with %s, or name its axes", name,
                   given,
                   stage->config.is_block ? "the sizes of one row of the strip"
                                          : "the frame's sizes");
}

GpLayout gp_reference_layout(const GpReference *reference, const GpStage *stage,
                             const GpLayout *frame) {
    const GpLayout *own = &reference->array.layout;
    GpLayout matched = layout_to_match(stage, frame), layout = *frame;
    layout.dtype = gp_dtype_working(own->dtype);
    for (int axis = 0; axis < frame->rank; axis++) {
        int place = gp_layout_find(own, frame->axes[axis]);
        layout.shape[axis] =
            place >= 0 && !is_averaged(own, place, &matched) ? own->shape[place] : 1;
    }
    return layout;
}

/* Walks `walked` in C order, and follows the element of another array that has the same letters. */
typedef struct {
    GpLayout walked;
    size_t strides[GP_MAX_AXES], position[GP_MAX_AXES], other;
} Walk;

static Walk start_walk(const GpLayout *walked, const GpLayout *other) {
    Walk walk = {.walked = *walked};
    for (int axis = 0; axis < walked->rank; axis++) {
        int place = gp_layout_find(other, walked->axes[axis]);
        if (place >= 0 && other->shape[place] > 1)
            walk.strides[axis] = gp_layout_span(other, place + 1, other->rank);
    }
    return walk;
}

static inline void advance(Walk *walk) {
    for (int axis = walk->walked.rank - 1; axis >= 0; axis--) {
        walk->other += walk->strides[axis];
        if (++walk->position[axis] < walk->walked.shape[axis])
            return;
        walk->other -= walk->strides[axis] * walk->position[axis];
        walk->position[axis] = 0;
    }
}

static double *average(const GpReference *reference, const GpLayout *layout, GError **error) {
    size_t parts = parts_of(reference), count = gp_layout_count(layout),
           own = gp_layout_count(&reference->array.layout);
    g_autofree double *sums = gp_host_new0(double, parts *count, "a reference", error);
    g_autofree double *counts = sums ? gp_host_new0(double, count, "a reference", error) : NULL;
    if (!counts)
        return NULL;
    Walk walk = start_walk(&reference->array.layout, layout);
    for (const double *value = reference->array.values; own-- > 0; value += parts, advance(&walk)) {
        bool is_valid = !isnan(value[0]) && !isnan(value[parts - 1]);
        counts[walk.other] += is_valid;
        for (size_t part = 0; is_valid && part < parts; part++)
            sums[walk.other * parts + part] += value[part];
    }
    for (size_t i = 0; i < parts * count; i++)
        sums[i] /= counts[i / parts];
    return g_steal_pointer(&sums);
}

double *gp_reference_values(const GpReference *reference, const GpStage *stage,
                            const GpLayout *frame, const GpLayout *layout, GError **error) {
    GpLayout own = gp_reference_layout(reference, stage, frame);
    bool averages = gp_layout_count(&own) < gp_layout_count(&reference->array.layout);
    g_autofree double *means = averages ? average(reference, &own, error) : NULL;
    size_t parts = parts_of(reference), count = gp_layout_count(layout);
    double *values =
        means || !averages ? gp_host_new(double, parts *count, "a reference", error) : NULL;
    const double *from = averages ? means : reference->array.values;
    GpLayout source = averages ? own : reference->array.layout;
    source.dtype = layout->dtype;
    if (values && gp_layout_equal(&source, layout))
        return memcpy(values, from, count * parts * sizeof *values);
    Walk walk = start_walk(layout, &source);
    for (size_t i = 0; values && i < count; i++, advance(&walk))
        for (size_t part = 0; part < parts; part++)
            values[i * parts + part] = from[walk.other * parts + part];
    return values;
}

bool gp_reference_describe(const GpReference *reference, const GpStage *stage,
                           const GpLayout *frame, GpGraph *graph, GpPixel *value, GError **error) {
    GpLayout layout = gp_reference_layout(reference, stage, frame);
    size_t count = gp_layout_count(&layout) * parts_of(reference);
    bool is_whole = gp_dtype_kind(reference->stored) != 'f' && !reference->has_missing &&
                    count == gp_layout_count(&reference->array.layout) &&
                    gp_dtype_size(reference->stored) <= 4;
    layout.dtype = is_whole ? reference->stored : layout.dtype;
    g_autofree double *values = gp_reference_values(reference, stage, frame, &layout, error);
    char *data = values ? gp_host_new(char, gp_layout_bytes(&layout), "a reference", error) : NULL;
    if (!data)
        return false;
    size_t size = gp_dtype_size(gp_dtype_part(layout.dtype));
    for (size_t i = 0; i < count; i++) {
        if (!is_whole)
            ((float *)data)[i] = (float)values[i];
        else if (size == 1)
            ((uint8_t *)data)[i] = (uint8_t)(int64_t)values[i];
        else if (size == 2)
            ((uint16_t *)data)[i] = (uint16_t)(int64_t)values[i];
        else
            ((uint32_t *)data)[i] = (uint32_t)(int64_t)values[i];
    }
    *value = gp_pixel_widen(graph, gp_pixel_array(graph, &layout, data), layout.dtype, NAN);
    return true;
}

void gp_reference_clear(GpReference *reference) {
    gp_array_clear(&reference->array);
}
