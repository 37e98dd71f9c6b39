/* Keeps the tags that come from image files true through stages. docs/reference/files.md says what
 * each means. As in frame/tags.h, values are replaced and never edited. */
#pragma once

#include "frame/frame.h"

/* Whether there is a tag that only holds for the values as they were stored. */
bool gp_tags_describe_values(const json_t *tags);

/* Removes those tags, for a stage that computes new values. */
void gp_tags_forget_values(json_t *tags);

/* The part of gp_tags_regrid for `origin` and `mask`. */
void gp_tags_regrid_image(json_t *tags, char axis, double first, double step);

/* Corrects `frame_interval` for a stage that gives one result for every `frames` frames. */
void gp_tags_decimate(json_t *tags, size_t frames);

/* Whether `color_interpretation` has `name` for that band. */
bool gp_tags_band_is(const json_t *tags, size_t band, const char *name);

/* The `orientation` tag, from 1 to 8, as it applies to the stored rows and columns, and the
 * reverse. They differ from the tag if y counts the columns. */
int gp_tags_orientation(const json_t *tags, bool is_turned);
void gp_frame_set_orientation(GpFrame *frame, int stored, bool is_turned);

/* A `classes` tag that shows packed values of `bits` bits as the greys that they stand for. */
json_t *gp_gray_classes(int bits, bool white_is_zero);

/* Whether a `spacing` tag is a calibration, which is worth a warning if it is lost. One in metres
 * follows from a radar pipeline's own values, and most pictures state some dots per inch. */
bool gp_is_calibration(const json_t *spacing);
