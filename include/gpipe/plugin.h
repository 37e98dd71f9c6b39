/* A plugin is a shared library that adds stages to the pipelines that list it under `plugins`. It
 * links nothing of gpipe's, and exports one function, gpipe_plugin_entry.
 *
 * For each type and shape of frame, gpipe makes an instance of a stage: `self_bytes` of zeroed
 * memory, into which it parses the options. It then calls:
 *
 *   shape      lays out the outputs. `gpipe check` calls this too, so it must not use a GPU
 *   prepare    makes what the work needs, once the back end is known
 *   run_cpu or enqueue_cuda, and then complete     for each frame, in order
 *   clear      frees what the others have left in `self`, also after one of them has failed
 *
 * A callback that fails writes the cause to `message` and returns false. That fails the frame, and
 * later frames go on. No C++ exception may leave a callback.
 *
 * Threads. One thread at a time calls an instance, except that `complete` may run while a later
 * frame is in run_cpu or enqueue_cuda. Different instances run side by side. For the CUDA back
 * end, the instance's GPU is the current one from `prepare` on. Its frames overlap there unless it
 * is ordered, so they may only read what `prepare` has put on the GPU. That call must wait for its
 * uploads. `clear` comes after all the work has finished.
 *
 * Versions. Each struct starts with its size; a plugin sets that of its own structs to their
 * sizeof. Later versions of gpipe only add members at the end, so plugins need no rebuilding. A
 * plugin that is built with a later header must check `struct_size` before it reads such a member,
 * and an earlier gpipe refuses it if it sets one.
 */
#ifndef GPIPE_PLUGIN_H
#define GPIPE_PLUGIN_H

#include "gpipe.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It changes only if old plugins could not work. */
enum { GPIPE_PLUGIN_VERSION = 1 };

enum { GPIPE_MESSAGE_BYTES = 256 };

/* An array in C order without gaps. */
typedef struct gpipe_array {
    size_t struct_size;
    gpipe_layout layout;
    void *data;
    double nodata; /* of an input: the value that marks a missing one, or NaN */
} gpipe_array;

/* The comments give the C type of the field that each fills. Pointers last until after `clear`. An
 * option that is absent and has no default leaves zero, or NaN for a real. */
enum {
    GPIPE_OPTION_BOOL = 1,    /* bool */
    GPIPE_OPTION_INTEGER = 2, /* int64_t */
    GPIPE_OPTION_REAL = 3,    /* double */
    GPIPE_OPTION_CHOICE = 4,  /* int: the index in `choices` */
    GPIPE_OPTION_TEXT = 5,    /* const char * */
    GPIPE_OPTION_PATH = 6,    /* const char *: a file to read, with its placeholders filled */
    /* const gpipe_array *: finite numbers from a file or from lists, on the host, as float64 or
     * complex128 */
    GPIPE_OPTION_ARRAY = 7
};

/* Names of options, ports and stages are lower-case letters, digits and _. */
typedef struct gpipe_option {
    size_t struct_size;
    const char *name, *help;
    int32_t type;
    bool required;              /* a first option that is required can be given without its name */
    size_t offset;              /* of its field in `self` */
    const char *default_value;  /* as YAML, or NULL */
    double min, max;            /* the range of a number, unless they are equal */
    const char *const *choices; /* ending with NULL */
} gpipe_option;

enum {
    /* Complex values are refused. */
    GPIPE_INPUT_REAL = 1,
    /* The values come in their own type, nodata included. Otherwise they are float32 or complex64,
     * with NaN for nodata. */
    GPIPE_INPUT_AS_STORED = 2
};

typedef struct gpipe_port {
    size_t struct_size;
    /* The first input is what `from` names, and needs no name. Each other input adds a required
     * option of its name, which takes an earlier stage's id. Outputs need names if there are
     * several. */
    const char *name;
    /* For an input: the axes that the stage works along, or NULL. The input must have them, and
     * they come last, in this order. The stage loops over the axes before them. */
    const char *axes;
    uint64_t flags; /* for an input: a sum of GPIPE_INPUT_... */
} gpipe_port;

/* For `shape` and `prepare`. */
typedef struct gpipe_setup {
    size_t struct_size;
    void *self;
    char *message;              /* room for GPIPE_MESSAGE_BYTES */
    const gpipe_layout *inputs; /* as the stage will get them, converted and reordered */

    /* `shape` may change these. Each output starts as inputs[0], and may have any type and shape.
     * gpipe puts its axes back in the order in which that input came. If it has other rows than
     * that input, the stage needs whole frames. */
    gpipe_layout *outputs;
    /* How many rows along y, before and after its own, a row of an output depends on. The blocks of
     * a strip then overlap by that much, and gpipe trims the results. */
    size_t halo_before, halo_after;

    /* For `prepare`: GPIPE_CUDA if the frames will go to enqueue_cuda, else GPIPE_HOST. */
    int32_t memory;
    /* `prepare` may set these, for the members of gpipe_work. */
    size_t scratch_bytes, host_scratch_bytes, state_bytes;
} gpipe_setup;

/* One frame. Its arrays, scratch and state are in the memory that `prepare` was told of. Each is
 * aligned to at least 16 bytes, and none overlaps an output. */
typedef struct gpipe_work {
    size_t struct_size;
    void *self;
    char *message;
    const gpipe_array *const *inputs;  /* never write to these */
    const gpipe_array *const *outputs; /* write all of each, unless its `data` is NULL */
    void *scratch;                     /* it keeps nothing from frame to frame */
    void *host_scratch;                /* pinned, and this frame's until `complete` has returned */
    /* Of an ordered stage. It starts zeroed with each series, and when the first input's layout or
     * `state_bytes` changes. A failed frame leaves it as the stage has left it. */
    void *state;
    void *stream;      /* for enqueue_cuda: the cudaStream_t */
    uint64_t seq;      /* the frame's number */
    int64_t first_row; /* the strip's number for the first input's row 0; 0 outside a strip */
} gpipe_work;

enum {
    /* A frame's work follows that of the frame before, and it has `state`. It implies the next. */
    GPIPE_STAGE_ORDERED = 1,
    /* No halo is enough, so a strip cannot be cut into blocks. */
    GPIPE_STAGE_NEEDS_WHOLE = 2
};

/* It needs run_cpu or enqueue_cuda, or both; the other callbacks are optional. On a GPU, a stage
 * without enqueue_cuda has its frames copied to the host and back. */
typedef struct gpipe_stage {
    size_t struct_size;
    const char *name, *help;
    uint64_t flags; /* a sum of GPIPE_STAGE_... */
    size_t self_bytes;
    /* Each list ends with NULL. NULL alone is no option, one plain input or one output. */
    const gpipe_option *const *options;
    const gpipe_port *const *inputs;
    const gpipe_port *const *outputs;

    bool (*shape)(gpipe_setup *setup);
    bool (*prepare)(gpipe_setup *setup);
    /* Does a frame's work before it returns. */
    bool (*run_cpu)(const gpipe_work *work);
    /* Queues it on work->stream. The frames in flight have different streams. */
    bool (*enqueue_cuda)(const gpipe_work *work);
    /* Looks at what the finished work has left in `host_scratch`. Only that, `self`, `message` and
     * `seq` are set. A frame that has failed before then is not completed. */
    bool (*complete)(const gpipe_work *work);
    void (*clear)(void *self);
} gpipe_stage;

typedef struct gpipe_plugin {
    size_t struct_size;
    uint32_t version;                 /* GPIPE_PLUGIN_VERSION */
    const gpipe_stage *const *stages; /* ending with NULL */
} gpipe_plugin;

/* The gpipe that is loading the plugin. It lasts for the call. */
typedef struct gpipe_host {
    size_t struct_size;
    const char *version; /* such as "0.2.0" */
    char *message;       /* for the cause, if the entry returns NULL */
} gpipe_host;

/* The plugin defines this. It is called for each pipeline that is loaded, on any thread, and all
 * that it returns must last for good. A plugin is never unloaded. */
__attribute__((visibility("default"))) const gpipe_plugin *
gpipe_plugin_entry(const gpipe_host *host);

#ifdef __cplusplus
}
#endif

#endif
