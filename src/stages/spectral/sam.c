#include "stages/spectral/nearest.h"

static const GpOption options[] = {
    GP_NEAREST_LIBRARY_OPTION,
    {GP_NEAREST_LIMIT_OPTION("max_angle"), .max = 3.1416, .unit = "radians"},
    GP_LIBRARY_OPTIONS,
    {0}};

/* An angle ignores a scale that all bands share, but no other. */
static void warn_of_scale(const GpStage *stage) {
    const GArray *scales = stage->config.properties->band_scales,
                 *offsets = stage->config.properties->band_offsets;
    bool changes_angles = false;
    for (size_t i = 0; i < gp_list_length(scales); i++)
        changes_angles |= g_array_index(scales, double, i) != g_array_index(scales, double, 0);
    for (size_t i = 0; i < gp_list_length(offsets); i++)
        changes_angles |= g_array_index(offsets, double, i) != 0;
    if (changes_angles)
        gp_warn(stage->warner, "stored_values",
                "the angles are those of the stored values, without the bands' scales and offsets; "
                "put unscale before it if the library holds physical values");
}

static bool normalise(const GpLibrary *library, float *units, GError **error) {
    const double *values = library->values;
    for (size_t i = 0; i < library->count; i++, values += library->bands) {
        double norm = 0;
        for (size_t band = 0; band < library->bands; band++)
            norm = hypot(norm, values[band]);
        if (!(norm > 0))
            return gp_fail(error, GP_ERROR_CONFIG,
                           "%s: '%s' is 0 in every band that is used; remove it", library->path,
                           library->spectra.names[i]);
        for (size_t band = 0; band < library->bands; band++)
            *units++ = (float)(values[band] / norm);
    }
    return true;
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    GpNearest *self = stage->self;
    if (!gp_nearest_shape(stage, shape, error))
        return false;
    warn_of_scale(stage);
    GpLayout *angles = &shape->out[GP_NEAREST_ANGLES];
    angles->dtype = GP_FLOAT32;
    angles->shape[angles->rank - 1] = self->library.count;
    return normalise(&self->library, self->references, error);
}

static bool take_prologue(const GpStage *stage, const GpPrologue *prologue) {
    enum { LEAST_INNER = 16, FEW_REFERENCES = 16 };
    GpNearest *self = stage->self;
    const GpLayout *cube = &prologue->stored;
    size_t inner = gp_layout_span(cube, gp_layout_find(cube, 'b') + 1, cube->rank),
           bands = gp_layout_size(cube, 'b');
    if (inner == 1 && !prologue->scalings && self->library.count > FEW_REFERENCES)
        return false; /* nothing would be saved, and a matrix product is quicker */
    if (stage->wanted[GP_NEAREST_ANGLES] || !(GP_PIXEL_DTYPES & GP_DTYPE_BIT(cube->dtype)) ||
        (inner > 1 && inner < LEAST_INNER) || inner * bands > GP_MOST_PLANAR_SLAB ||
        gp_layout_count(cube) / bands > GP_MOST_PLANAR_PIXELS ||
        self->library.bands > GP_MOST_PLANAR_BANDS ||
        self->library.count > GP_MOST_PLANAR_REFERENCES)
        return false;
    self->prologue = *prologue;
    return true;
}

const GpStageType gp_sam_stage = {
    {"sam",
     "Spectral angle mapping. `class` is the nearest reference, from 1, as uint16; `angle` is the "
     "angle to it in radians; `angles` has one band for each reference. Bands that are bad, that "
     "have no value in any pixel of the frame or block, or that a reference lacks, are left out. A "
     "pixel that is zero or has nodata in another band is class 0, with NaN angles.",
     options, sizeof(GpNearest)},
    .inputs = {{GP_SPECTRA_PORT}},
    .outputs = {[GP_NEAREST_CLASS] = {"class"},
                [GP_NEAREST_DISTANCE] = {"angle"},
                [GP_NEAREST_ANGLES] = {"angles", .own_order = true}},
    .shape = lay_out,
    .take_prologue = take_prologue,
    GP_NEAREST_CALLBACKS,
};
