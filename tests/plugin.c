/* A plugin with a stage for each part of the interface. With -x cu, nvcc adds the CUDA code. The
 * macros at the top let a test spoil its declarations. */
#include <gpipe/plugin.h>
#include <stdio.h>
#include <string.h>

#ifndef CLAIMED_VERSION
#define CLAIMED_VERSION GPIPE_PLUGIN_VERSION
#endif
#ifndef SPOIL
#define SPOIL
#endif
#ifndef BUILD_NUMBER
#define BUILD_NUMBER 1
#endif

typedef struct {
    int64_t rows;
    bool hides_halo;
    int when;
    double gain;
    const char *label, *file;
    const gpipe_array *weights;
} Self;

enum { AT_ONCE, LATE };

static size_t count_of(const gpipe_layout *layout) {
    size_t count = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        count *= (size_t)layout->shape[axis];
    return count;
}

static bool shape_lowered(gpipe_setup *setup) {
    const Self *self = (const Self *)setup->self;
    setup->halo_before = self->hides_halo ? 0 : (size_t)self->rows;
    setup->outputs[1].dtype = GPIPE_INT32;
    return true;
}

static bool lower(const gpipe_work *work) {
    const gpipe_layout *layout = &work->inputs[0]->layout;
    int64_t width = layout->shape[layout->rank - 1], height = layout->shape[layout->rank - 2];
    for (int64_t i = 0; i < (int64_t)count_of(layout); i++) {
        int64_t y = i / width % height, rows = ((const Self *)work->self)->rows;
        if (work->outputs[0]->data)
            ((float *)work->outputs[0]->data)[i] =
                ((const float *)work->inputs[0]->data)[i - (y < rows ? y : rows) * width];
        if (work->outputs[1]->data)
            ((int32_t *)work->outputs[1]->data)[i] = (int32_t)(work->first_row + y);
    }
    return true;
}

static bool prepare_total(gpipe_setup *setup) {
    setup->state_bytes = count_of(setup->inputs) * sizeof(float);
    return true;
}

static bool add(const gpipe_work *work) {
    for (size_t i = 0; i < count_of(&work->inputs[0]->layout); i++)
        ((float *)work->outputs[0]->data)[i] = ((float *)work->state)[i] +=
            ((const float *)work->inputs[0]->data)[i];
    return true;
}

static bool prepare_positive(gpipe_setup *setup) {
    setup->host_scratch_bytes = sizeof(float);
    return true;
}

static bool check_first(const gpipe_work *work) {
    (void)snprintf(work->message, GPIPE_MESSAGE_BYTES, "frame %d is negative", (int)work->seq);
    return *(const float *)work->host_scratch >= 0;
}

static bool pass_positive(const gpipe_work *work) {
    memcpy(work->host_scratch, work->inputs[0]->data, sizeof(float));
    memcpy(work->outputs[0]->data, work->inputs[0]->data,
           count_of(&work->inputs[0]->layout) * sizeof(float));
    return ((const Self *)work->self)->when == LATE || check_first(work);
}

static bool shape_told(gpipe_setup *setup) {
    gpipe_layout told = {GPIPE_FLOAT64, 1, {7}, "x"};
    setup->outputs[0] = told;
    return true;
}

static bool tell(const gpipe_work *work) {
    const Self *self = (const Self *)work->self;
    const gpipe_array *weights = self->weights;
    double told[] = {self->gain,
                     self->label ? (double)strlen(self->label) : -1.0,
                     self->file ? 1.0 : 0.0,
                     weights ? ((const double *)weights->data)[count_of(&weights->layout) - 1]
                             : -1.0,
                     (double)work->inputs[0]->layout.dtype,
                     work->inputs[0]->nodata,
                     BUILD_NUMBER};
    memcpy(work->outputs[0]->data, told, sizeof told);
    return true;
}

#ifdef __CUDACC__
static __global__ void add_each(const float *in, float *state, float *out, size_t count) {
    for (size_t i = threadIdx.x; i < count; i += blockDim.x)
        out[i] = state[i] += in[i];
}

static bool add_on_gpu(const gpipe_work *work) {
    add_each<<<1, 32, 0, (cudaStream_t)work->stream>>>(
        (const float *)work->inputs[0]->data, (float *)work->state, (float *)work->outputs[0]->data,
        count_of(&work->inputs[0]->layout));
    return cudaGetLastError() == cudaSuccess;
}

static bool pass_on_gpu(const gpipe_work *work) {
    const void *in = work->inputs[0]->data;
    return !cudaMemcpyAsync(work->host_scratch, in, sizeof(float), cudaMemcpyDefault,
                            (cudaStream_t)work->stream) &&
           !cudaMemcpyAsync(work->outputs[0]->data, in,
                            count_of(&work->inputs[0]->layout) * sizeof(float), cudaMemcpyDefault,
                            (cudaStream_t)work->stream);
}
#else
#define add_on_gpu NULL
#define pass_on_gpu NULL
#endif

static gpipe_option options[7];
static gpipe_port ports[4];
static gpipe_stage stages[5];

static gpipe_option *option(int index, const char *name, int32_t type, size_t offset,
                            const char *usual) {
    gpipe_option *own = &options[index];
    own->struct_size = sizeof *own, own->name = name, own->help = "Some help.";
    own->type = type, own->offset = offset, own->default_value = usual;
    return own;
}

static gpipe_port *port(int index, const char *name, const char *axes, uint64_t flags) {
    gpipe_port own = {sizeof own, name, axes, flags};
    ports[index] = own;
    return &ports[index];
}

static gpipe_stage *stage(int index, const char *name, bool (*run)(const gpipe_work *)) {
    gpipe_stage *own = &stages[index];
    own->struct_size = sizeof *own, own->name = name, own->help = "A test's stage.";
    own->self_bytes = sizeof(Self), own->run_cpu = run;
    return own;
}

/* C++ has no compound literals, so the tables are filled as the plugin is loaded. */
__attribute__((constructor)) static void declare(void) {
    static const char *const times[] = {"at_once", "late", NULL};
    static const gpipe_option *of_lower[3], *of_positive[2], *of_tell[5];
    static const gpipe_port *image[2], *lowered[3], *stored[2];
    of_lower[0] = option(0, "rows", GPIPE_OPTION_INTEGER, offsetof(Self, rows), NULL);
    options[0].required = true, options[0].max = 100;
    of_lower[1] = option(1, "hides_halo", GPIPE_OPTION_BOOL, offsetof(Self, hides_halo), "false");
    of_positive[0] = option(2, "when", GPIPE_OPTION_CHOICE, offsetof(Self, when), "at_once");
    options[2].choices = times;
    of_tell[0] = option(3, "gain", GPIPE_OPTION_REAL, offsetof(Self, gain), "2.5");
    of_tell[1] = option(4, "label", GPIPE_OPTION_TEXT, offsetof(Self, label), NULL);
    of_tell[2] = option(5, "file", GPIPE_OPTION_PATH, offsetof(Self, file), NULL);
    of_tell[3] = option(6, "weights", GPIPE_OPTION_ARRAY, offsetof(Self, weights), NULL);
    image[0] = port(0, NULL, "yx", GPIPE_INPUT_REAL);
    lowered[0] = port(1, "image", NULL, 0), lowered[1] = port(2, "row", NULL, 0);
    stored[0] = port(3, NULL, NULL, GPIPE_INPUT_AS_STORED);

    gpipe_stage *own = stage(0, "lower", lower);
    own->options = of_lower, own->inputs = image, own->outputs = lowered,
    own->shape = shape_lowered;
    own = stage(1, "total", add);
    own->flags = GPIPE_STAGE_ORDERED, own->prepare = prepare_total, own->enqueue_cuda = add_on_gpu;
    own = stage(2, "positive", pass_positive);
    own->options = of_positive, own->prepare = prepare_positive, own->complete = check_first;
    own->enqueue_cuda = pass_on_gpu;
    own = stage(3, "tell", tell);
    own->options = of_tell, own->inputs = stored, own->shape = shape_told;
    stage(4, "gpu_only", NULL)->enqueue_cuda = tell;
    SPOIL;
}

const gpipe_plugin *gpipe_plugin_entry(const gpipe_host *host) {
    static const gpipe_stage *const listed[] = {stages,     stages + 1, stages + 2,
                                                stages + 3, stages + 4, NULL};
    static const gpipe_plugin plugin = {sizeof plugin, CLAIMED_VERSION, listed};
    (void)snprintf(host->message, GPIPE_MESSAGE_BYTES, "it will not work with %s", host->version);
    return plugin.version ? &plugin : NULL;
}
