/* Reads and updates tags, which are the keys of meta.gpipe; docs/reference/pipelines.md says what
 * each means. A function that changes `tags` replaces the values in it and never edits them, so
 * `tags` may be a shallow copy of an object that frames share. */
#pragma once

#include "frame/frame.h"

/* JSON has no NaN or infinity, so those are the strings "nan", "inf" and "-inf". */
json_t *gp_json_number(double value);
double gp_json_to_number(const json_t *json, double fallback);

json_t *gp_json_numbers(const double *values, size_t count);

/* False unless `json` is an array of just `count` finite numbers. */
bool gp_json_to_numbers(const json_t *json, double *values, size_t count);

/* Either may be NULL. */
static inline bool gp_tags_equal(const json_t *a, const json_t *b) {
    return a == b || json_equal(a, b);
}

double gp_tags_number(const json_t *tags, const char *key, double fallback);
bool gp_tags_has_number(const json_t *tags, const char *key);
void gp_tags_set_number(json_t *tags, const char *key, double value);

/* The indices [begin, end) along y or x. */
typedef struct {
    double begin, end;
} GpInterval;

/* The rows or columns that the `focused` tag says saw a whole echo. */
GpInterval gp_tags_focused(const json_t *tags, char axis, GpInterval fallback);

/* Rounds inwards to whole pixels, within [0, size). */
void gp_tags_set_focused(json_t *tags, char axis, GpInterval interval, size_t size);

/* Extends the focused rows when a frame with the tags `later` is appended at row `first`. */
void gp_tags_join_focused(json_t *tags, const json_t *later, size_t first);

/* Appends the [first, end) pairs in `more` to `filled_rows`, joining those that touch. Both lists
 * must be in rising order. */
void gp_tags_add_filled(json_t *tags, const json_t *more);

/* Sets the size of a pixel along an axis: in metres, unless the tags state another unit. */
void gp_tags_set_spacing(json_t *tags, char axis, double spacing);

/* Corrects the tags for a new grid of `size` pixels along an axis, in which pixel i covers the
 * old pixels from first + i * step up to first + (i + 1) * step. */
void gp_tags_regrid(json_t *tags, char axis, size_t first, size_t step, size_t size);

/* The same for a grid whose pixel i is the old pixel first + i * step. */
void gp_tags_sample(json_t *tags, char axis, size_t first, size_t step, size_t size);

/* Removes what the tags say about positions along an axis other than b. */
void gp_tags_forget_axis(json_t *tags, char axis);

/* Corrects `geo` alone for an image whose pixel i along y or x lies where i + shift lay. */
void gp_tags_shift_geo(json_t *tags, char axis, double shift);

/* Places in the list geo.rpc. The sample's offset and scale each follow the line's, and the four
 * polynomials are the line's numerator and denominator, and then the sample's. */
enum {
    GP_RPC_LINE_OFFSET = 2,
    GP_RPC_LINE_SCALE = 7,
    GP_RPC_COEFFICIENTS = 12,
    GP_RPC_TERMS = 20,
    GP_RPC_VALUES = GP_RPC_COEFFICIENTS + 4 * GP_RPC_TERMS,
};

/* A copy of a `geo` tag, with x and y swapped if `turn` is set. docs/reference/files.md defines the
 * tag. */
json_t *gp_geo_turned(const json_t *geo, bool turn);
