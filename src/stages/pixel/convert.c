#include "frame/scale.h"
#include "frame/tags.h"
#include "stages/common/conversion.h"

typedef struct {
    GpDtype dtype;
    double scale, offset, nodata;
    GpConversion conversion;
} Convert;

static const GpOption options[] = {
    {GP_OPTION(Convert, dtype, DTYPE), .required = true, .help = "The result's type."},
    {GP_OPTION(Convert, scale, REAL), .fallback = "1", .help = "Multiplied in first."},
    {GP_OPTION(Convert, offset, REAL), .fallback = "0", .help = "Then added."},
    {GP_OPTION(Convert, nodata, REAL),
     .help = "What missing pixels become. Otherwise NaN for floats. For integers it is the input's "
             "nodata if that "
             "fits, or else the type's least value; if the input states none, NaN becomes 0 and "
             "counts as clipped. A valid "
             "pixel that would equal nodata takes the next value, with a warning."},
    {0}};

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Convert *self = stage->self;
    const GpProperties *stated = stage->config.properties;
    GpDtype to = shape->out[0].dtype = self->dtype;
    double nodata = gp_dtype_nearest(to, self->nodata);
    if (isnan(nodata) && !isnan(self->nodata))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "%s cannot hold a nodata of %g; give one that it can", gp_dtype_name(to),
                       self->nodata);
    if (isnan(nodata) && gp_dtype_kind(to) != 'f' && stated->has_nodata) {
        nodata = gp_dtype_nearest(to, stated->nodata);
        nodata = isnan(nodata) ? gp_dtype_lowest(to) : nodata;
    }
    self->conversion = (GpConversion){
        stage->config.in[0].dtype, to, self->scale, self->offset, stated->nodata, nodata};
    return gp_dtype_is_complex(to) || gp_need_real(&stage->config.in[0], error);
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    const GpConversion *args = &((const Convert *)stage->self)->conversion;
    bool is_float = gp_dtype_kind(args->to) == 'f';
    if (!isnan(args->out_nodata) || (is_float && json_object_get(tags, "nodata")))
        gp_tags_set_number(tags, "nodata", args->out_nodata);
    else
        json_object_del(tags, "nodata");
    if (is_float || args->scale != 1 || args->offset != 0)
        json_object_del(tags, "classes");
    gp_tags_rescale(tags, args->scale, args->offset);
}

static bool describe(const GpStage *stage, GpDescription *description, GError **error) {
    gp_describe_conversion(description, &((const Convert *)stage->self)->conversion,
                           description->in[0]);
    return true;
}

const GpStageType gp_convert_stage = {
    {"convert",
     "`v * scale + offset` in another type, computed in float64. It rounds to the nearest, with "
     "ties to even, and "
     "saturates. Clipped values are counted and reported.",
     options, sizeof(Convert)},
    .inputs = {{.keeps_values = true, .takes_table = true}},
    .shape = lay_out,
    .tag = tag,
    .describe = describe,
    .never_refuses = true,
    .complete = gp_complete_conversion,
};
