/* A frame's meta to and from the tags of a TIFF directory. */
#pragma once

#include "formats/reader_type.h"
#include "formats/tiff/directory.h"
#include "formats/write/writer_type.h"

/* The record is the JSON in which gpipe stores a frame's axes, sizes and meta. This returns the
 * current directory's record and sets the shape and axes of `layout`, or returns NULL. */
json_t *gp_tiff_own_record(TIFF *tiff, GpLayout *layout);
char *gp_tiff_make_record(const GpFrame *frame);

/* Sets the meta of `frame`, whose layout is set, from the current directory. `stack_tags`, which
 * may be NULL, is what the description of its stack states. Returns the record's numbers. */
GpRecorded gp_tiff_read_tags(TIFF *tiff, bool use_record, json_t *stack_tags, GpFrame *frame);

/* Adds the tags for nodata, bands and georeferencing. */
void gp_tiff_write_tags(GpTiffDirectory *directory, const GpWriter *writer, const GpFrame *frame);
