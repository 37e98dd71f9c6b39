/* Small helpers for reading what users type and for wording messages. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Advice on an unknown `word`, as text to free: "did you mean 'x'?" for a near miss, else "use one
 * of a, b, c". `known` ends with NULL. */
char *gp_suggest(const char *word, const char *const *known);

/* The whole text must be the number. Integers may be written as 2e3 or 1_000. */
bool gp_parse_real(const char *text, double *value);
bool gp_parse_integer(const char *text, int64_t *value);

/* A byte count with an optional binary unit: 4096, 512M, 1.5GiB. */
bool gp_parse_bytes(const char *text, size_t *bytes);

char *gp_format_bytes(size_t bytes);

/* Orders runs of digits by value, so that frame2 comes before frame10. */
int gp_natural_compare(const char *a, const char *b);
void gp_natural_sort(GPtrArray *texts);
