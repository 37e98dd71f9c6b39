/* The list on disk of the inputs that a watch source has finished, which a restart skips. Several
 * processes may share one. docs/reference/files.md gives the format. */
#pragma once

#include "frame/ticket.h"
#include "io/file/input_files.h"
#include "util/log.h"

/* After it is closed, the list stays alive until its last GpPendingFile is finished. */
typedef struct GpDoneList GpDoneList;

typedef struct {
    const GpLog *log;
    const char *path;   /* of the list */
    const char *folder; /* that is watched */
    uint64_t recipe;
    bool redoes; /* an input that was done by another recipe is not done */
    /* Called for each input in `folder` that is done, in its present version. */
    void (*on_done)(void *data, const char *name, GpInputVersion version);
    void *data;
} GpDoneSetup;

typedef struct {
    uint64_t next_seq; /* above that of every frame of a finished input */
    size_t outdated;   /* the inputs that `redoes` has kept from `on_done` */
} GpDoneSummary;

/* Opens or creates the list. Unless another source has it open, this drops the lines of inputs
 * that are gone or have changed. */
GpDoneList *gp_done_list_open(const GpDoneSetup *setup, GpDoneSummary *summary, GError **error);
void gp_done_list_close(GpDoneList *list);

/* For a reload, which applies to new inputs only: what was done so far counts as done by `recipe`
 * too. Call it on the thread that opens pending files, or while that is stopped. */
void gp_done_list_change_recipe(GpDoneList *list, uint64_t recipe);

/* An input that is being processed. It is added to the list once it has been closed with
 * `has_all_frames`, and all its frames are out. That can happen on any thread. */
typedef struct GpPendingFile GpPendingFile;

GpPendingFile *gp_pending_file_open(GpDoneList *list, const char *file, GpInputVersion version);
void gp_pending_file_add_frame(GpPendingFile *pending, GpTicket *ticket, uint64_t seq);
void gp_pending_file_close(GpPendingFile *pending, bool has_all_frames);
