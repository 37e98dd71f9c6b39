/* Wraps a pipeline's file source for `gpipe send`, to pace and repeat its frames. */
#pragma once

#include "formats/reader.h"
#include "pipeline/pipeline.h"

/* Whether frames that gpipe wrote keep the seq and time that it stored. `auto` does so for HDF5 and
 * Zarr. */
typedef enum { GP_NUMBERS_AUTO, GP_NUMBERS_STORED, GP_NUMBERS_NEW } GpReplayNumbers;

typedef struct {
    double rate;       /* frames a second; 0 for no limit */
    int repeats;       /* passes over the files; 0 for ever */
    bool no_end;       /* close without ending the series */
    bool keeps_timing; /* frames are as far apart as their stored times */
    GpReplayNumbers numbers;
} GpReplayOptions;

/* Takes ownership of `files`, the open source of `pipeline`. */
GpSource *gp_replay_new(const GpPipeline *pipeline, GpSource *files, GpReplayOptions options);

/* The reader of the file that the last frame came from. */
const GpReader *gp_replay_reader(const GpSource *replay);
