/* Formats that keep a header and the data in two files: ENVI and SigMF. */
#pragma once

#include <stdbool.h>

/* Whether it is named like the header of such a pair. */
bool gp_is_header_file(const char *path);

/* The other half of the pair, as text to free. NULL if there is none. */
char *gp_companion_file(const char *path);
