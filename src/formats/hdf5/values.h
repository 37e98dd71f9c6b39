/* Reads the attributes and small datasets of HDF5 files. */
#pragma once

#include "formats/hdf5/objects.h"

/* Text or a number, or a list of them if there are several; NULL if it is absent or anything else.
 */
json_t *gp_hdf5_attribute(const GpHdf5Access *access, hid_t object, const char *name);
json_t *gp_hdf5_value(const GpHdf5Access *access, hid_t dataset);

/* An attribute that is one text, to free; or NULL. */
char *gp_hdf5_text(const GpHdf5Access *access, hid_t object, const char *name);

/* For an attribute that has `count` lists of references to objects, opens the first of each list.
 * `objects` gets an invalid identifier where there is none. */
void gp_hdf5_open_references(const GpHdf5Access *access, hid_t object, const char *name,
                             size_t count, hid_t *objects);
