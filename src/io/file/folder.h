/* Watches a folder, and reports each version of each input once it is complete.
 * docs/reference/files.md gives the rules. */
#pragma once

#include "frame/frame_stats.h"
#include "io/file/input_files.h"
#include "util/warnings.h"

typedef struct GpFolder GpFolder;

/* `stats` counts the inputs that are replaced or removed before their turn, as dropped. `warner`
 * hears of the files that cannot be taken. */
GpFolder *gp_folder_open(const char *path, GpFrameStats *stats, GpWarner warner, GError **error);
void gp_folder_close(GpFolder *folder);

/* Sets which files to report: those that match the glob `names`, once they are unchanged for
 * `settle_ms`. With `awaits_headers`, a file named like ENVI data waits for its header. */
void gp_folder_choose(GpFolder *folder, const char *names, int64_t settle_ms, bool awaits_headers);

/* Leaves out this version of the input `name`, as if gp_folder_next had returned it. */
void gp_folder_skip(GpFolder *folder, const char *name, GpInputVersion version);

/* Waits for a complete input that it has not returned before, and returns its path as text to free.
 * Returns NULL when it is woken, and with an error if the folder is gone. */
char *gp_folder_next(GpFolder *folder, GpInputVersion *version, GError **error);

/* These two may be called from any thread. */
void gp_folder_wake(GpFolder *folder);
size_t gp_folder_backlog(const GpFolder *folder);
