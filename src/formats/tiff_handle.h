/* libtiff on a descriptor that stays the caller's, with its messages turned into GErrors. */
#pragma once

#include "core/error.h"

#include <tiffio.h>

/* Each handle has its own file position, so several can share a descriptor. */
TIFF *gp_tiff_open(int fd, const char *mode, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TIFF, TIFFClose)

/* Sets the first error that libtiff has raised on this thread since the last call. */
void gp_tiff_set_error(GError **error);

#define gp_tiff_fail(error) (gp_tiff_set_error(error), false)
