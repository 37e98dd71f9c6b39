/* The `file` source when its path is "-": raw frames from the standard input. */
#pragma once

#include "io/file/file_frames.h"

bool gp_file_options_name_pipe(const GpFileOptions *options);

/* GpSourceType.check and open, for a GpFileOptions. Without frame counters in `setup`, as in a dry
 * run, opening fails, since what is read from a pipe is gone. */
bool gp_pipe_source_check(const void *options, GError **error);
GpSource *gp_pipe_source_open(const GpFileOptions *options, const GpIoSetup *setup, GError **error);
