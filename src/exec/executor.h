/* Runs a pipeline's stages on frames, on one device. The executor plans each kind of frame once,
 * keeps a few slots so that frames overlap, and carries the state of ordered stages. It starts no
 * thread and has no source or sink: the caller brings the frames and takes the results.
 *
 * A job is one frame in flight:
 *
 *   gp_executor_submit   queues the upload, the stages and the downloads, and returns. It waits
 *                        for the device only where a stage filters
 *   gp_job_wait          blocks until the device has finished; call it in the order of submission
 *   gp_job_result        gives each sink's result
 *   gp_job_release       frees the slot for another frame
 *
 * Small frames that are waiting can share a slot as a batch. gp_executor_open_batch, gp_batch_add
 * and gp_batch_start then take the place of submit. Each frame still has a job, whose results and
 * failure are its own. A batch goes by its first job, and releasing that releases all.
 *
 * An executor belongs to one thread. Another thread may have a job from the return of submit until
 * its release. */
#pragma once

#include "frame/frame_stats.h"
#include "kernels/buffer_pool.h"
#include "plan/plan.h"

enum { GP_DEFAULT_SLOTS = 4, GP_MAX_SLOTS = 32 };

typedef struct GpExecutor GpExecutor;
typedef struct GpJob GpJob;

/* What it points to must outlive the executor. */
typedef struct {
    const GpPipeline *pipeline;
    GpDevice *device;
    GpWarnings *warnings; /* may be NULL */
    int slots;            /* the most jobs or batches in flight, up to GP_MAX_SLOTS */
    /* The first frames take a new slot each, so that a batch's memory depends neither on its length
     * nor on timing. Otherwise a slot gets memory only when the others are busy. */
    bool fills_every_slot;
    int batch; /* the most frames in one; 0 for as many as take the device about 2 ms */
    size_t batch_result_bytes;        /* the most that a batch may give at once; 0 for no limit */
    GpSinkSet device_sinks;           /* as for GpPlanSetup */
    bool results_follow_input;        /* all stay on the device if the frame is there */
    const GpShareGroup *share_groups; /* for each sink's results; NULL if all are private */
    bool is_untimed;                  /* saves two events for each launch; stages' times stay 0 */

    /* Optional callbacks, which get `caller`. */
    void *caller;
    /* Blocks until it has released a job, of this executor or another. Without it, a frame that
     * finds no free slot is refused. */
    void (*wait_for_release)(void *caller);
    /* Told of each plan that is new or has read new files, with the frame that led to that. */
    void (*on_plan)(void *caller, const GpPlan *plan, const GpFrame *frame);
} GpExecutorSetup;

/* Writes a frame's data to `data`, which is pinned. This saves a copy for a caller that would have
 * to read or decode the data anyway. It is called at most once for a frame. */
typedef struct {
    bool (*read)(void *from, void *data, GError **error);
    void *from;
    /* Optional: reads the frame and those that will follow it, up to `most` and `stride` bytes
     * apart. It returns how many, or 0 if they must be read one by one. */
    int (*read_several)(void *from, void *data, size_t stride, int most);
    /* Optional: writes the frame in up to `room` bytes as a GpPacked, for the device to decode.
     * After false, `read` is called. */
    bool (*read_packed)(void *from, void *data, size_t room);

    /* Optional, for a frame that is on the device already. */
    void *const *native_stream;  /* the frame's work is queued there, and not on a slot's */
    const GpGatherArgs *strided; /* how its data lies, if not in C order */
} GpFrameReader;

GpExecutor *gp_executor_new(const GpExecutorSetup *setup);

/* Every job must have been released, and every stage flushed. */
void gp_executor_free(GpExecutor *executor);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpExecutor, gp_executor_free)

/* Starts a frame, after any analysis pass that it needs. The job takes what `frame` holds.
 *
 * The data is in `frame->buffer`, or comes from `reader` if that buffer is empty. Pageable memory
 * is copied before this returns. Pinned and device memory is read, and never written, until
 * gp_job_wait returns; work that writes it must have finished, or be on `native_stream`.
 *
 * The job takes a reference to `ticket`, which may be NULL. An ordered stage that holds the frame
 * back keeps the ticket until the result that the frame goes into is settled. If this fails, it
 * fails the ticket too. */
GpJob *gp_executor_submit(GpExecutor *executor, GpFrame *frame, GpFrameReader reader,
                          GpTicket *ticket, GError **error);

/* As gp_executor_submit, but a small frame is only read, and gp_batch_is_open is then true. Until
 * such a batch has been started, the executor takes no call but the following. */
GpJob *gp_executor_open_batch(GpExecutor *executor, GpFrame *frame, GpFrameReader reader,
                              GpTicket *ticket, GError **error);
bool gp_batch_is_open(const GpJob *first);
bool gp_batch_is_full(const GpJob *first);

/* Whether the frame has the batch's plan. */
bool gp_batch_takes(const GpJob *first, const GpFrame *frame);

/* Adds such a frame, which must be the reader's next. If this fails, the ticket is left as it is,
 * and no more can be added. */
bool gp_batch_add(GpJob *first, GpFrame *frame, GpFrameReader reader, GpTicket *ticket,
                  GError **error);

/* Queues the work. gp_job_wait reports any failure, for each frame that it has cost. */
void gp_batch_start(GpJob *first);

/* 1 for a job that is alone. */
int gp_batch_size(const GpJob *first);
GpJob *gp_batch_job(GpJob *first, int index);

/* Runs only the analysis passes, and waits for them. `frame` gets their measurements, and its data
 * if that was read. */
bool gp_executor_analyse(GpExecutor *executor, GpFrame *frame, GpFrameReader reader,
                         GError **error);

/* Whether stage `node` of the pipeline holds frames back for a later result. */
bool gp_executor_holds(const GpExecutor *executor, int node);

/* Whether the last of them came in device memory. */
bool gp_executor_holds_on_device(const GpExecutor *executor, int node);

/* Whether it holds frames, and `frame` would bring it an input of another layout. Flush the stage
 * then, before the frame is submitted. */
bool gp_executor_holds_other_layout(GpExecutor *executor, int node, const GpFrame *frame);

/* Finds out whether a stage would filter `frame` before it reaches `node`, which then needs no
 * flush. That can take a trial run without the ordered stages, after which `frame` has its data as
 * for gp_executor_analyse. `error` must not be NULL. */
bool gp_executor_would_filter(GpExecutor *executor, int node, GpFrame *frame, GpFrameReader reader,
                              bool *is_filtered, GError **error);

/* Starts a job in which such a stage gives that result now, or drops its frames. Flush the stages
 * in their order, since one's result can reach another. */
GpJob *gp_executor_flush(GpExecutor *executor, int node, GError **error);

/* Waits until every job has been released. */
void gp_executor_wait_until_idle(GpExecutor *executor);

/* Makes the ordered stages start afresh. The executor must be idle, and they must be flushed. */
void gp_executor_reset(GpExecutor *executor);

const GpPlan *gp_job_plan(const GpJob *job);
const GpFrame *gp_job_frame(const GpJob *job);

/* From 0 up to the number of slots; only the jobs of one batch have the same. */
int gp_job_slot_index(const GpJob *job);

/* Hands the job's reference to its ticket over to the caller. */
GpTicket *gp_job_take_ticket(GpJob *job);

/* Waits for the device, lets the stages complete the frame, and adds to `totals`, which has an
 * entry for each of the pipeline's stages. If it fails, the job has no results. */
bool gp_job_wait(GpJob *job, GpStageTotals *totals, GError **error);

/* Makes gp_job_result valid before gp_job_wait, for work that follows on the native stream. It
 * returns false if the results must wait: for a download, a table's length, or a stage that could
 * refuse them. */
bool gp_job_give_results_early(GpJob *job);

/* A sink's result, or NULL if a stage gave none for this frame. It is valid until the job's
 * release; gp_frame_ref keeps it longer, without a copy. */
const GpFrame *gp_job_result(const GpJob *job, int sink);

/* Whether that result comes from a stage, such as `delay`, that has not had enough frames yet. */
bool gp_job_is_starting(const GpJob *job, int sink);

typedef enum { GP_HELD_NONE, GP_HELD_OF_SAME_INPUT, GP_HELD_OF_EARLIER_INPUT } GpHeldFrames;

/* For a sink that has no result: what the stages before it held after this job's frame, judged by
 * the input that a flush would name its result after. */
GpHeldFrames gp_job_held_before(const GpJob *job, int sink);

/* The time on the device from the start of the job's first step to the end of its last. */
bool gp_job_elapsed_ms(const GpJob *job, double *ms, GError **error);

/* After gp_job_wait, whether or not that failed. */
void gp_job_release(GpJob *job);
