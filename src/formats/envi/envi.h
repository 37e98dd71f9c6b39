/* ENVI: a text header beside a raw array. These are the parts that its reader and writer share. */
#pragma once

#include "formats/image_view.h"
#include "formats/write/writer_type.h"

/* Parses a header into a JSON object of strings. Keys are put in lower case, braces are removed,
 * and empty values are left out. */
json_t *gp_envi_read_header(const char *path, GError **error);
const char *gp_envi_value(const json_t *header, const char *key);

/* The comma-separated items of a value, trimmed. The list is empty if the key is absent. */
char **gp_envi_list(const json_t *header, const char *key);

bool gp_envi_is_library(const json_t *header);

/* The data file of a header, or the header of a data file. NULL if there is none. */
char *gp_envi_companion(const char *path);

/* ENVI's `data type` code for `dtype`, or 0 if it has none. */
int gp_envi_type_code(GpDtype dtype);

/* Header entries to and from the keys of meta.gpipe. */
bool gp_envi_read_tags(const json_t *header, size_t bands, json_t *tags, GpWarner warner,
                       GError **error);
void gp_envi_write_tags(GString *header, const json_t *tags, const GpImageView *view,
                        GpDtype dtype);

/* `map info` and related entries to and from meta.gpipe.geo. `is_turned` is as in GpImageView. */
json_t *gp_envi_read_geo(const json_t *header);
bool gp_envi_write_geo(GString *header, const GpWriter *writer, const json_t *stated,
                       bool is_turned, GError **error);

/* Adds `epsg` or `keys` to `geo` for the system that `items` name, unless its `wkt` states another.
 * The items are those of `map info` but for the grid's numbers; there is at least one. */
void gp_envi_read_system(const json_t *header, char **items, json_t *geo);

/* Those items, joined by commas, for an EPSG code. NULL if ENVI has no name for it. */
char *gp_envi_system_for_code(int code);

/* Appends `text` without the characters that would end a header value or, with `is_item`, a list
 * item. */
void gp_envi_append_text(GString *header, const char *text, bool is_item);
