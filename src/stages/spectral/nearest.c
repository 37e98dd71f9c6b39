#include "stages/spectral/nearest.h"

#include "util/host_memory.h"

bool gp_nearest_load(const GpStage *stage, GError **error) {
    return gp_library_load(stage->self, error);
}

/* Steps of the golden angle around the hues keep neighbouring classes apart. */
static json_t *class_colour(size_t index) {
    double hue = fmod((double)index * 0.381966, 1) * 6, brightness = index % 3 == 2 ? 170 : 245;
    json_t *colour = json_array();
    for (int channel = 5; channel > 0; channel -= 2) {
        double turn = fmod(channel + hue, 6), dimming = CLAMP(fmin(turn, 4 - turn), 0, 1);
        json_array_append_new(colour, json_integer(lround(brightness * (1 - 0.85 * dimming))));
    }
    return colour;
}

static json_t *classes_of(const GpLibrary *library) {
    json_t *names = json_pack("[s]", "Unclassified"), *colours = json_pack("[[iii]]", 0, 0, 0);
    for (size_t i = 0; i < library->count; i++)
        json_array_append_new(colours, class_colour(i));
    json_array_extend(names, library->names);
    return json_pack("{so so}", "names", names, "colors", colours);
}

bool gp_nearest_shape(const GpStage *stage, GpStageShape *shape, GError **error) {
    GpNearest *self = stage->self;
    const GpLayout *in = &stage->config.in[0];
    if (!gp_library_shape(&self->library, stage, error))
        return false;
    shape->out[GP_NEAREST_CLASS] = shape->out[GP_NEAREST_DISTANCE] =
        gp_layout_drop_axis(in, in->rank - 1);
    shape->out[GP_NEAREST_CLASS].dtype = GP_UINT16;
    shape->out[GP_NEAREST_DISTANCE].dtype = GP_FLOAT32;
    self->classes = classes_of(&self->library);
    size_t values = self->library.count * self->library.bands;
    self->references = gp_host_new(float, values, "the library", error);
    return self->references != NULL;
}

void gp_nearest_tag(const GpStage *stage, int output, json_t *tags) {
    const GpNearest *self = stage->self;
    gp_bands_drop_tags(tags);
    if (output == GP_NEAREST_CLASS) {
        json_object_del(tags, "nodata");
        json_object_set(tags, "classes", self->classes);
    } else if (output == GP_NEAREST_ANGLES) {
        json_object_set(tags, "band_names", self->library.names);
    }
}

/* Makes `pixels` describe the prologue's cube. */
static bool prepare_planes(GpNearest *self, GpStageResources *resources, GError **error) {
    const GpPrologue *prologue = &self->prologue;
    const GpLayout *cube = &prologue->stored;
    GpPixels *pixels = &self->pixels;
    pixels->dtype = cube->dtype;
    pixels->inner = (unsigned)gp_layout_span(cube, gp_layout_find(cube, 'b') + 1, cube->rank);
    pixels->period = (unsigned)MAX(prologue->period, 1);
    size_t bytes = (size_t)pixels->stored_bands * prologue->period * sizeof(GpScaling);
    return !prologue->scalings ||
           (pixels->scalings = gp_stage_upload(resources, prologue->scalings, bytes, error));
}

bool gp_nearest_prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    GpNearest *self = stage->self;
    if (!gp_bands_prepare(stage, resources, self->library.used, &self->pixels, error) ||
        (self->prologue.stored.rank > 0 && !prepare_planes(self, resources, error)))
        return false;
    GpNearestSpec spec = {self->pixels.count,
                          self->pixels.bands,
                          (int)self->library.count,
                          self->references,
                          isnan(self->limit) ? INFINITY : (float)self->limit,
                          stage->wanted[GP_NEAREST_ANGLES],
                          .allows_dead_bands = gp_pixels_may_be_nan(&self->pixels),
                          .is_euclidean = self->is_euclidean,
                          .scale = self->scale,
                          .is_planar = self->pixels.inner > 0};
    resources->prepared =
        resources->device->backend->prepare_nearest_spectrum(resources->device, &spec, error);
    if (resources->prepared && spec.allows_dead_bands) {
        resources->host_scratch_bytes = gp_dead_bands_bytes(spec.bands);
        gp_stage_add_scratch(&resources->scratch_bytes, resources->prepared->scratch_bytes);
        self->dead_offset =
            gp_stage_add_scratch(&resources->scratch_bytes, resources->host_scratch_bytes);
    }
    return resources->prepared != NULL;
}

bool gp_nearest_enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const GpNearest *self = stage->self;
    GpNearestArgs args = {stage->resources.prepared,    self->pixels,
                          work->out[GP_NEAREST_CLASS],  work->out[GP_NEAREST_DISTANCE],
                          work->out[GP_NEAREST_ANGLES], work->scratch};
    args.pixels.data = work->in[0];
    if (!gp_pixels_may_be_nan(&args.pixels)) /* integers with nodata have been widened */
        return gp_enqueue(work->stream, nearest_spectrum, &args, error);
    GpDeadBandsArgs search = {.pixels = args.pixels,
                              .dead = (int *)((char *)work->scratch + self->dead_offset)};
    args.pixels.dead = search.dead;
    return gp_enqueue(work->stream, dead_bands, &search, error) &&
           gp_enqueue(work->stream, nearest_spectrum, &args, error) &&
           gp_enqueue(work->stream, copy, work->host_scratch, search.dead,
                      gp_dead_bands_bytes(args.pixels.bands), GP_DOWNLOAD, error);
}

bool gp_nearest_complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    const GpNearest *self = stage->self;
    const int *dead = outcome->host_scratch;
    int bands = self->pixels.bands,
        dead_count = gp_pixels_may_be_nan(&self->pixels) ? dead[bands] : 0;
    if (dead_count > 0) {
        char names[96];
        gp_bands_name_dead(dead, self->library.used, (size_t)self->pixels.stored_bands, names,
                           sizeof names);
        gp_warn(stage->warner, "dead_bands", "no pixel has a value in band %s, which is left out",
                names);
    }
    if (bands - dead_count == 1 && !self->is_euclidean)
        gp_warn(stage->warner, "one_band",
                "only one band is compared, so the angles tell no reference from another; check "
                "the frame's axes and bands, and the library's wavelengths");
    return true;
}

void gp_nearest_clear(void *data) {
    GpNearest *self = data;
    gp_library_clear(&self->library);
    g_free(self->references);
    g_free(self->prologue.scalings);
    json_decref(self->classes);
}
