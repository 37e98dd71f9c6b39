/* A frame's pixel size and interval, in the units that OME's two formats know. */
#pragma once

#include "frame/frame.h"

/* The value is 0 if it is not stated. The unit is NULL if it is unknown. */
typedef struct {
    double value;
    const char *word, *symbol; /* micrometer and µm */
} GpMeasure;

GpMeasure gp_pixel_size(const json_t *tags, char axis);
GpMeasure gp_frame_interval(const json_t *tags);
