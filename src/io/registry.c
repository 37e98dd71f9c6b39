#include "io/sink.h"

const GpComponent *const gp_source_registry[] = {&gp_file_source.component, NULL};
const GpComponent *const gp_sink_registry[] = {&gp_file_sink.component, NULL};
