#include "formats/units.h"

#include "frame/tags.h"
#include "frame/values.h"

#include <math.h>

static double positive_number(const json_t *object, const char *key) {
    double value = gp_tags_number(object, key, 0);
    return value > 0 && isfinite(value) ? value : 0;
}

GpMeasure gp_pixel_size(const json_t *tags, char axis) {
    static const GpMeasure units[] = {{0.1, "angstrom", "Å"},    {1, "nanometer", "nm"},
                                      {1e3, "micrometer", "µm"}, {1e6, "millimeter", "mm"},
                                      {1e7, "centimeter", "cm"}, {2.54e7, "inch", "in"},
                                      {1e9, "meter", "m"},       {1e12, "kilometer", "km"}};
    const json_t *spacing = json_object_get(tags, "spacing");
    double value = positive_number(spacing, (char[]){axis, 0}),
           nanometres = gp_nanometres_in(json_string_value(json_object_get(spacing, "unit")));
    for (size_t i = 0; value > 0 && i < G_N_ELEMENTS(units); i++)
        if (units[i].value == nanometres)
            return (GpMeasure){value, units[i].word, units[i].symbol};
    return (GpMeasure){.value = value};
}

GpMeasure gp_frame_interval(const json_t *tags) {
    static const struct {
        const char *pattern, *word, *symbol;
    } units[] = {{"^(s|sec|seconds?)$", "second", "s"},
                 {"^(ms|msec|milliseconds?)$", "millisecond", "ms"},
                 {"^([uµμ]s|microseconds?)$", "microsecond", "µs"},
                 {"^(ns|nanoseconds?)$", "nanosecond", "ns"},
                 {"^(min|minutes?)$", "minute", "min"},
                 {"^(h|hr|hours?)$", "hour", "h"},
                 {"^(d|days?)$", "day", "d"}};
    const json_t *interval = json_object_get(tags, "frame_interval");
    const char *unit = json_string_value(json_object_get(interval, "unit"));
    double value = positive_number(interval, "value");
    for (size_t i = 0; value > 0 && i < G_N_ELEMENTS(units); i++)
        if (g_regex_match_simple(units[i].pattern, unit ? unit : "s", 0, 0))
            return (GpMeasure){value, units[i].word, units[i].symbol};
    return (GpMeasure){.value = value};
}
