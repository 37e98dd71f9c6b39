#include "cli/remote/replay.h"

#include "io/file/file_frames.h"

#include <math.h>

typedef struct {
    GpSource base;
    GpSource *files;
    const GpPipeline *pipeline;
    GpReplayOptions options;
    int rounds;
    uint64_t count, seq; /* the frames so far, and the next one's number unless it has its own */
    uint64_t seq_offset; /* added to stored numbers, so that they go on rising in later rounds */
    double due_us;
    int64_t last_time_ns; /* the stored time of the round's last frame */
    bool is_in_round, had_bad_frame;
    GpFrame waiting; /* a frame that is not yet due, if it has a layout */
} Replay;

/* Stored times that go back, as from one file to the next, cause no wait. */
static bool follow_record(Replay *replay, GpFrame *frame, GError **error) {
    const GpReader *reader = gp_replay_reader(&replay->base);
    GpRecorded recorded = reader->recorded;
    GpReplayOptions options = replay->options;
    if (!recorded.is_known)
        return !(options.keeps_timing || options.numbers == GP_NUMBERS_STORED) ||
               gp_fail(error, GP_ERROR_DATA,
                       "%s has no stored seq and times; they are in the HDF5, Zarr and TIFF files "
                       "that gpipe writes",
                       reader->path);
    if (options.keeps_timing)
        replay->due_us =
            replay->is_in_round
                ? replay->due_us +
                      fmax((double)recorded.time_ns - (double)replay->last_time_ns, 0) / 1e3
                : (double)g_get_monotonic_time();
    replay->last_time_ns = recorded.time_ns;
    if (options.numbers == GP_NUMBERS_NEW ||
        (options.numbers == GP_NUMBERS_AUTO && !reader->type->is_container)) {
        frame->time_ns = g_get_real_time() * 1000;
        return true;
    }
    if (!replay->is_in_round && replay->count > 0)
        replay->seq_offset = replay->seq - recorded.seq;
    frame->seq = recorded.seq + replay->seq_offset;
    frame->time_ns = recorded.time_ns;
    return true;
}

/* After a delay it resumes at the rate, without a burst to catch up. */
static GpNext announce(Replay *replay, GpNext next, double now, GpFrame *frame, GError **error) {
    double rate = replay->options.rate;
    if (rate > 0)
        replay->due_us = fmax(replay->due_us + 1e6 / rate, replay->count ? now : now + 1e6 / rate);
    frame->seq = replay->seq;
    if (next == GP_NEXT_FRAME && !follow_record(replay, frame, error))
        next = GP_NEXT_BAD_FRAME;
    replay->seq = frame->seq + 1;
    replay->count++;
    replay->is_in_round |= next == GP_NEXT_FRAME;
    replay->had_bad_frame |= next == GP_NEXT_BAD_FRAME;
    if (next != GP_NEXT_FRAME || !replay->options.keeps_timing)
        return next;
    replay->waiting = *frame;
    *frame = (GpFrame){0};
    return GP_NEXT_NOTHING;
}

static GpNext next_frame(GpSource *base, GpFrame *frame, GError **error) {
    enum { LONGEST_SLEEP_US = 100000 };
    Replay *replay = (Replay *)base;
    GpReplayOptions options = replay->options;
    double now = (double)g_get_monotonic_time();
    if (now < replay->due_us) {
        g_usleep((gulong)fmin(replay->due_us - now, LONGEST_SLEEP_US));
        return GP_NEXT_NOTHING;
    }
    if (replay->waiting.layout.rank > 0) {
        *frame = replay->waiting;
        replay->waiting = (GpFrame){0};
        return GP_NEXT_FRAME;
    }
    GpNext next = replay->files->type->next(replay->files, frame, error);
    if (next != GP_NEXT_END)
        return announce(replay, next, now, frame, error);
    replay->is_in_round = false;
    if (replay->had_bad_frame || (options.repeats > 0 && ++replay->rounds == options.repeats))
        return options.no_end ? GP_NEXT_CLOSED : GP_NEXT_END;
    replay->files->type->close(replay->files);
    replay->files = gp_file_source.open(
        replay->pipeline->source_options,
        &(GpIoSetup){.context = replay->pipeline->context, .pipeline_name = replay->pipeline->name},
        error);
    return GP_NEXT_NOTHING;
}

static bool read_frame(GpSource *base, void *data, GError **error) {
    GpSource *files = ((Replay *)base)->files;
    return files->type->read(files, data, error);
}

static void close_replay(GpSource *base) {
    GpSource *files = ((Replay *)base)->files;
    files->type->close(files);
    gp_frame_clear(&((Replay *)base)->waiting);
    g_free(base);
}

GpSource *gp_replay_new(const GpPipeline *pipeline, GpSource *files, GpReplayOptions options) {
    static const GpSourceType type = {
        .next = next_frame, .read = read_frame, .close = close_replay};
    Replay replay = {.base = {&type}, .files = files, .pipeline = pipeline, .options = options};
    return g_memdup2(&replay, sizeof replay);
}

const GpReader *gp_replay_reader(const GpSource *replay) {
    return ((const GpFileFrames *)((const Replay *)replay)->files)->reader;
}
