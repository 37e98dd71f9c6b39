/* Turns a caller's gpipe_frame into what the executor takes. */
#pragma once

#include "api/common.h"
#include "exec/executor.h"

/* What a pipeline's inputs have in common. */
typedef struct {
    GpDevice *device;
    const char *source_axes; /* or NULL */
    GpSourceDefaults source; /* only its meta */
    /* The latest frame's meta. Frames with the same text share it, and cost no JSON work. */
    char *meta_text;
    json_t *meta;
} GpApiInputs;

void gp_api_inputs_init(GpApiInputs *inputs, const GpPipeline *pipeline, GpDevice *device);
void gp_api_inputs_clear(GpApiInputs *inputs);

/* It starts zeroed, and must not move. The caller's data stays borrowed. */
typedef struct {
    gpipe_frame given;
    GpFrame frame;
    GpFrameReader reader;
    GpGatherArgs strided;
} GpApiInput;

bool gp_api_input_read(GpApiInputs *inputs, const gpipe_frame *given, GpApiInput *input,
                       GError **error);
