/* Writes frames to a file of any output format. Find the type, open a writer, pass frames to
 * `type->write`, and commit. Closing without a commit discards the file. */
#pragma once

#include "formats/write/writer_type.h"

/* The format that the extension of `path` names. Fails unless it can store `layout`, if given. */
const GpWriterType *gp_writer_type(const char *path, const GpLayout *layout, GError **error);

/* In the order of GpCompression, and then NULL. */
extern const char *const gp_compression_names[];

/* Fails unless the format has this compression, and tiles if there are any. */
bool gp_writer_check_settings(const GpWriterType *type, GpWriteSettings settings, GError **error);

GpWriter *gp_writer_open(const GpWriterType *type, const char *path, GpWarner warner,
                         GError **error);

/* Makes the writer use `proj` in place of its own, so that many files cost one look-up. */
void gp_writer_share_proj(GpWriter *writer, GpProj *proj);

/* Warns of each thing that gives the frame's values their meaning and that the format cannot hold.
 */
void gp_writer_warn_of_losses(const GpWriter *writer, const GpFrame *frame);

/* The frame to write in place of `frame`: itself, or a copy in `spare` with its colours in the
 * format's order. NULL after a failure. Clear the zeroed `spare` afterwards. */
const GpFrame *gp_writer_order_colors(const GpWriterType *type, const GpFrame *frame,
                                      GpFrame *spare, GError **error);

/* Gives the file its name. At least one frame must have been written. */
bool gp_writer_commit(GpWriter *writer, GpIfExists if_exists, bool sync, GError **error);
void gp_writer_close(GpWriter *writer);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpWriter, gp_writer_close)
