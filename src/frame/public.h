/* Between the structs of the installed headers and gpipe's own. */
#pragma once

#include "frame/layout.h"

#include <gpipe/gpipe.h>

/* Copies a struct that starts with its size into `own`, of `own_bytes`. `first_bytes` is its size
 * in the first version. It fails if the struct is shorter than that, or sets a later member than
 * this version has. `name` is for the error. */
bool gp_public_read(const void *given, void *own, size_t own_bytes, size_t first_bytes,
                    const char *name, GError **error);

/* `last` is the last member of the struct's first version. */
#define GP_PUBLIC_READ(type, last, given, own, error)                                              \
    gp_public_read(given, own, sizeof(type),                                                       \
                   offsetof(type, last) + sizeof(__typeof__((own)->last)), #type, error)

gpipe_layout gp_layout_to_public(const GpLayout *layout);

/* Checks the type, rank and signs. gp_layout_complete does the rest. */
bool gp_layout_from_public(const gpipe_layout *given, GpLayout *layout, GError **error);
