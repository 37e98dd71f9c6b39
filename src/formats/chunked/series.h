/* A dataset with all that its file says of it, and how that makes frames. */
#pragma once

#include "formats/chunked/frame_log.h"
#include "formats/hints.h"

/* Any of it may be absent. */
typedef struct {
    char *name, *unit;
    char letter;            /* if the file says what kind of axis it is */
    double step;            /* from one entry to the next, in `unit`; or 0 */
    GpDataset *coordinates; /* a value for each entry */
} GpAxis;

typedef struct {
    /* The format sets these. With a `record` and a `log`, nothing else but `dataset` counts. */
    GpDataset *dataset;
    GpAxis axes[GP_MAX_FILE_AXES];
    json_t *attributes; /* the dataset's; may be NULL */
    json_t *meta;
    double fill; /* the fill value if it is a number that the file states; else 0 */
    json_t *record;
    GpFrameLog log;

    /* gp_series_lay_out sets these. */
    int order[GP_MAX_FILE_AXES]; /* the dataset's axes: first those that count frames */
    int counting;                /* how many do */
    bool is_table;               /* its frames are ranges of rows */
    size_t frames;
    size_t positions; /* above 1 if the first axis has stage positions */
    GpLayout frame;
} GpSeries;

/* Takes `dataset`. */
GpSeries *gp_series_new(GpDataset *dataset);
void gp_series_free(GpSeries *series);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpSeries, gp_series_free)

/* Sets meta.gpipe.KEY, taking `value`. */
void gp_series_set_tag(GpSeries *series, const char *key, json_t *value);

/* The letter for an axis of this name, or 0. */
char gp_axis_letter(const char *name);

/* Names the axes, finds the frames, and completes the meta. */
bool gp_series_lay_out(GpSeries *series, const GpReadHints *hints, const GpCoders *coders,
                       GError **error);

/* The part of the dataset that is frame `index`. */
bool gp_series_box(GpSeries *series, size_t index, const GpCoders *coders, GpBox *box,
                   GError **error);
