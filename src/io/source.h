/* The interface of a source, which is where frames come from. The engine's feeder thread calls
 * `next` to learn a frame's layout, and then `read` to put its data straight into a slot. Calls
 * come from one thread at a time, unless they say otherwise. */
#pragma once

#include "config/component.h"
#include "frame/frame_stats.h"
#include "frame/rows.h"
#include "io/path_guard.h"
#include "kernels/buffer_pool.h"
#include "util/warnings.h"

typedef struct {
    int64_t rows; /* 0 unless frames are joined into strips and cut into blocks */
    GpNumbers overlap;
    int64_t max_gap;
} GpBlockOptions;

extern const GpOption gp_block_fields[];

/* Every source's options start with these. */
typedef struct {
    GpLayout layout; /* of the frames, as far as it was declared */
    json_t *meta;
    GpBlockOptions block;
    bool feeds_arithmetic; /* a stage of its pipeline computes with the values */
    bool feeds_messages;   /* a sink of its pipeline sends to other programs */
} GpSourceDefaults;

// clang-format off
#define GP_SOURCE_META_AND_BLOCK_OPTIONS                                                           \
    {GP_OPTION(GpSourceDefaults, meta, JSON), .help = "Added to each frame's meta."},              \
    {GP_OPTION(GpSourceDefaults, block, RECORD), .fields = gp_block_fields,                        \
     .help = "Joins the frames into a strip, and processes that in blocks of rows."}

#define GP_SOURCE_DEFAULT_OPTIONS                                                                  \
    {"dtype", GP_OPTION_DTYPE, offsetof(GpSourceDefaults, layout.dtype),                           \
     .help = "The element type, for data that does not state it."},                                \
    {"shape", GP_OPTION_SHAPE, offsetof(GpSourceDefaults, layout),                                 \
     .help = "A frame's shape, for data that does not state it. `auto` takes the whole payload."}, \
    {"axes", GP_OPTION_AXES, offsetof(GpSourceDefaults, layout.axes),                              \
     .help = "The axes, for data that does not state them. Otherwise x, yx, yxb, zyxb or tzyxb."}, \
    GP_SOURCE_META_AND_BLOCK_OPTIONS
// clang-format on

typedef enum {
    GP_NEXT_FRAME,
    GP_NEXT_BAD_FRAME, /* it has a seq and perhaps an input, and the error says what is wrong */
    GP_NEXT_END,       /* the end of a series */
    GP_NEXT_NOTHING,   /* ask again; a live source returns this when it is woken */
    GP_NEXT_CLOSED,    /* it has been stopped and is empty, or has failed if the error is set */
    /* Only from a source that cuts strips into blocks: the strip's last block has been given. */
    GP_NEXT_STRIP_END,
    GP_NEXT_BROKEN_STRIP_END, /* the same, but some of the strip's rows are missing */
} GpNext;

typedef struct GpSourceType GpSourceType;

/* The first member of every source's struct. */
typedef struct {
    const GpSourceType *type;
    GpWarner warner;    /* set before the first `next` */
    uint64_t recipe;    /* the reloaded pipeline's, set before `adopt` */
    GpInputPlace place; /* of the announced frame, if the source sets it */
} GpSource;

/* What sources and sinks are opened with. The objects that it points to must outlive them, as must
 * their options. */
typedef struct {
    GpContext *context;
    const char *pipeline_name;
    GpPathGuard *path_guard;
    GpFrameStats *stats;
    GpWarnings *warnings; /* may be NULL */
    bool serving;         /* under the daemon, where one series follows another */
    GpDevice *device;
    bool redelivers; /* the source can deliver a frame more than once */
    bool watches;    /* the source is `watch`, so a restart goes on from the last run */
    bool has_state;  /* a result depends on earlier frames too */
    uint64_t recipe; /* of the pipeline, or of the sink that is being opened */
} GpIoSetup;

typedef struct {
    size_t frames, bytes;
} GpBacklog;

struct GpSourceType {
    GpComponent component;
    GpSource *(*open)(const void *options, const GpIoSetup *setup, GError **error);
    /* Announces the next frame: fills in everything in the zeroed `frame` but its data. */
    GpNext (*next)(GpSource *source, GpFrame *frame, GError **error);
    /* Reads the announced frame into `data`. It is not called for a frame that has failed. */
    bool (*read)(GpSource *source, void *data, GError **error);
    /* Instead of `read`, and any number of times: reads a range of the announced frame's rows.
     * `layout` is that frame's. */
    bool (*read_rows)(GpSource *source, const GpLayout *layout, GpRowRange range, GError **error);
    void (*close)(GpSource *source);

    /* Optional, once the options are parsed: works out their GpSourceDefaults.layout. */
    bool (*declare_layout)(void *options, GError **error);
    /* Optional checks of the options. `warning` returns text to free, or NULL. */
    bool (*check)(const void *options, GError **error);
    char *(*warning)(const void *options);
    /* Optional, instead of `read`: hands over the announced frame's buffer if it is already pinned,
     * which saves a copy. Otherwise it returns an empty reference. */
    GpBufferRef (*get_buffer)(GpSource *source);
    /* Optional: whether `next` would return without waiting. Only then can frames go as a batch. */
    bool (*has_next)(GpSource *source);
    /* Optional, with `has_next`: as GpFrameReader.read_several, from the announced frame on. `next`
     * still announces each of the others, and `read` is not called for them. */
    int (*read_several)(GpSource *source, void *data, size_t stride, int most);
    /* Optional: as GpFrameReader.read_packed. */
    bool (*read_packed)(GpSource *source, void *data, size_t room);
    /* Optional, for a source that holds data back. From now on it takes in no more, and `next`
     * gives what it holds and then GP_NEXT_CLOSED. */
    void (*flush)(GpSource *source);
    /* Optional. Describes where the frames come from, as text to free. */
    char *(*origin)(const void *options);

    bool carries_meta; /* each frame can bring its own meta */
    bool redelivers;   /* a frame can come again, here or to another process */

    /* Only for live sources, whose `next` waits for frames to arrive. Such a source counts its
     * frames in itself. */
    GpTicket *(*take_ticket)(GpSource *source); /* hands over the announced frame's ticket */
    /* For any thread. `wake` makes a waiting `next` return, `stop` makes the source close once it
     * has given the frames that it holds, and `backlog` counts those. */
    void (*wake)(GpSource *source);
    void (*stop)(GpSource *source);
    GpBacklog (*backlog)(GpSource *source);
    bool (*can_adopt)(GpSource *source, const void *options); /* optional, with `adopt` */
    /* Switches the open source to a reloaded pipeline's options, between two frames. */
    void (*adopt)(GpSource *source, const void *options);
};

static inline bool gp_source_is_live(const GpSourceType *type) {
    return type->wake != NULL;
}

extern const GpSourceType gp_file_source, gp_nats_source, gp_watch_source, gp_zmq_source;
extern const GpComponent *const gp_source_registry[];

/* Fails if a source declares both `axes` and a shape of `rank` sizes, and they disagree. */
bool gp_source_check_axes(const char *axes, int rank, GError **error);

/* Adds the source's default meta to `frame`, whose own values win. */
void gp_source_add_meta(const GpSourceDefaults *defaults, GpFrame *frame);

/* The ticket of the frame last announced: the source's own, or a new one that `stats` counts. */
GpTicket *gp_source_take_ticket(GpSource *source, GpFrameStats *stats, const GpFrame *frame,
                                bool is_bad);

/* These call the GpSource's own, for callers that take untyped callbacks. */
int gp_source_read_several(void *source, void *data, size_t stride, int most);
bool gp_source_read(void *source, void *data, GError **error);
bool gp_source_read_packed(void *source, void *data, size_t room);
