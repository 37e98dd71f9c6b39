#include "io/file/file_frames.h"

#include "formats/array.h"
#include "util/path.h"

#include <string.h>

/* More threads than this read cached files no faster. */
enum { READING_THREADS = 8 };

const char *const gp_byte_order_names[] = {"little", "big", NULL};
const char *const gp_stack_names[] = {"none", "z", "t", NULL};
const char *const gp_mask_names[] = {"auto", "apply", "ignore", NULL};
const char *const gp_partial_names[] = {"fail", "drop", NULL};

static GpMaskUse mask_use(const GpFileOptions *options) {
    if (options->mask != GP_MASK_CARRY)
        return options->mask;
    if (options->defaults.feeds_arithmetic)
        return GP_MASK_APPLY;
    return options->defaults.feeds_messages ? GP_MASK_CARRY_ALPHA : GP_MASK_CARRY;
}

GpReadHints gp_file_hints(const GpFileOptions *options) {
    return (GpReadHints){.layout = options->declared,
                         .offset = options->offset,
                         .row_header = options->row_header,
                         .byte_order = options->byte_order,
                         .stack = options->stack,
                         .mask = mask_use(options),
                         .drops_partial = options->partial,
                         .first_frame = (size_t)options->frames.at[0],
                         .end_frame = (size_t)options->frames.at[1]};
}

bool gp_file_declare_layout(void *options, GError **error) {
    GpFileOptions *given = options;
    GpReadHints hints = gp_file_hints(given);
    if (given->frames.count > 0 && hints.end_frame <= hints.first_frame)
        return gp_fail(error, GP_ERROR_CONFIG, "frames must end after its start, as in [0, 100]");
    if (gp_source_check_axes(given->declared.axes, given->declared.rank, error) &&
        gp_hinted_frame_layout(&hints, &given->defaults.layout, error))
        return true;
    gp_blame_parameters(error);
    return false;
}

void gp_file_frames_init(GpFileFrames *frames, const GpSourceType *type,
                         const GpFileOptions *options) {
    *frames = (GpFileFrames){{.type = type},
                             options,
                             .pool = gp_thread_pool_new(MIN(gp_thread_count(), READING_THREADS))};
}

void gp_file_frames_clear(GpFileFrames *frames) {
    if (gp_file_frames_remain(frames) && frames->base.place.input)
        frames->base.place.input->abandoned = "gpipe stopped before the end of its input";
    gp_input_unref(frames->base.place.input);
    gp_reader_close(frames->reader);
    gp_thread_pool_free(frames->pool);
    g_free(frames->member);
}

bool gp_file_frames_remain(GpFileFrames *frames) {
    if (frames->reader && frames->next_frame == frames->reader->frames)
        g_clear_pointer(&frames->reader, gp_reader_close);
    return frames->reader != NULL;
}

bool gp_file_frames_open(GpFileFrames *frames, const char *path, const GpReadHints *hints,
                         GError **error) {
    g_autofree char *file = gp_path_file(path);
    if (strpbrk(file, "*?[") && !g_file_test(file, G_FILE_TEST_EXISTS))
        return gp_fail(error, GP_ERROR_IO, "%s: no file matches this pattern", path);
    GpReadHints own = *hints;
    own.warner = frames->base.warner;
    own.member = frames->member;
    frames->reader = gp_reader_open(path, &own, frames->pool, error);
    frames->next_frame = 0;
    return frames->reader != NULL;
}

static void free_input(GpRefCount *input) {
    g_free(input);
}

static bool may_grow(const GpReader *reader) {
    return reader->type == &gp_raw_reader || reader->type == &gp_sigmf_reader;
}

/* A sample costs a read, so it is taken only where `is_unchanged` has a use for it. */
static uint64_t sample_of(const GpFileFrames *frames) {
    const GpReader *reader = frames->reader;
    return (reader->frames > 1 && !reader->type->is_container) || may_grow(reader)
               ? gp_digest_sample(reader->fd, (size_t)frames->stamp.bytes)
               : 0;
}

static void begin_frame(GpFileFrames *frames, const char *path, GpFrame *frame) {
    frame->input = g_strdup(path);
    frame->seq = frames->seq++;
    frame->time_ns = g_get_real_time() * 1000;
}

GpNext gp_file_frames_first(GpFileFrames *frames, const char *path, uint64_t version,
                            GpFrame *frame, GError **error) {
    g_autofree char *file = gp_path_file(path), *name = g_path_get_basename(file);
    GpInput *input = g_new(GpInput, 1);
    *input =
        (GpInput){.owner = {1, free_input}, .name = gp_digest_text(0, name), .version = version};
    gp_input_unref(frames->base.place.input);
    frames->base.place = (GpInputPlace){.input = input, .is_last = true};
    GpReadHints hints = gp_file_hints(frames->options);
    if (!gp_file_frames_open(frames, path, &hints, error)) {
        begin_frame(frames, path, frame);
        return GP_NEXT_BAD_FRAME;
    }
    gp_stamp_read_fd(frames->reader->fd, &frames->stamp);
    frames->sample = sample_of(frames);
    return gp_file_frames_next(frames, frame, error);
}

GpNext gp_file_frames_next(GpFileFrames *frames, GpFrame *frame, GError **error) {
    begin_frame(frames, frames->reader->path, frame);
    frame->index_in_input = frames->base.place.index = frames->next_frame++;
    frames->base.place.is_last = frames->next_frame == frames->reader->frames;
    if (!gp_reader_describe(frames->reader, frame->index_in_input, frame, error))
        return GP_NEXT_BAD_FRAME;
    gp_source_add_meta(&frames->options->defaults, frame);
    return GP_NEXT_FRAME;
}

static bool fail_changed(const char *path, GError **error) {
    if (error)
        g_clear_error(error);
    return gp_fail(error, GP_ERROR_IO, "%s: the file changed while it was being read", path);
}

void gp_file_frames_fail_changed(GpFileFrames *frames, const char *path, GError **error) {
    g_clear_pointer(&frames->reader, gp_reader_close);
    frames->base.place.is_last = true;
    fail_changed(path, error);
}

void gp_file_frames_skip(GpFileFrames *frames, const char *path) {
    g_autoptr(GError) for_its_shard = NULL;
    GpReadHints hints = gp_file_hints(frames->options);
    frames->seq +=
        gp_file_frames_open(frames, path, &hints, &for_its_shard) ? frames->reader->frames : 1;
    g_clear_pointer(&frames->reader, gp_reader_close);
}

/* A raw file may grow, as a recording does, and any file may be renamed or get other permissions,
 * as long as a sample of its content stays the same. */
static bool is_unchanged(GpFileFrames *frames) {
    GpStamp now;
    if (frames->reader->type->is_container)
        return true;
    gp_stamp_read_fd(frames->reader->fd, &now);
    bool is_equal = gp_stamp_equal(now, frames->stamp);
    if (is_equal && now.status_ns == frames->stamp.status_ns)
        return true;
    bool has_grown = may_grow(frames->reader) && now.bytes > frames->stamp.bytes;
    if (!(is_equal || has_grown) || sample_of(frames) != frames->sample)
        return false;
    if (is_equal)
        frames->stamp = now;
    return true;
}

/* Called after a read. A change is the better reason for one that has failed. */
static bool check_unchanged(GpFileFrames *frames, GError **error) {
    GpInput *input = frames->base.place.input;
    if (!input->abandoned && is_unchanged(frames))
        return true;
    input->abandoned = "its input changed while it was being read";
    return fail_changed(frames->reader->path, error);
}

bool gp_file_frames_read(GpSource *source, void *data, GError **error) {
    GpFileFrames *frames = (GpFileFrames *)source;
    bool ok = !source->place.input->abandoned &&
              gp_reader_read(frames->reader, frames->next_frame - 1, data, error);
    return check_unchanged(frames, error) && ok;
}

bool gp_file_frames_has_next(GpSource *source) {
    const GpFileFrames *frames = (GpFileFrames *)source;
    return frames->reader && frames->next_frame < frames->reader->frames;
}

/* After any trouble the frames are read one by one, which finds those that it costs. */
int gp_file_frames_read_several(GpSource *source, void *data, size_t stride, int most) {
    GpFileFrames *frames = (GpFileFrames *)source;
    size_t first = frames->next_frame - 1,
           count = MIN((size_t)most, frames->reader->frames - first);
    return count > 1 && !source->place.input->abandoned &&
                   gp_reader_read_several(frames->reader, first, count, data, stride) &&
                   is_unchanged(frames)
               ? (int)count
               : 0;
}

bool gp_file_frames_read_packed(GpSource *source, void *data, size_t room) {
    GpFileFrames *frames = (GpFileFrames *)source;
    return gp_reader_read_packed(frames->reader, frames->next_frame - 1, data, room);
}

bool gp_file_frames_read_rows(GpSource *source, const GpLayout *layout, GpRowRange range,
                              GError **error) {
    GpFileFrames *frames = (GpFileFrames *)source;
    bool ok = gp_reader_read_rows(frames->reader, frames->next_frame - 1, layout, range, error);
    return check_unchanged(frames, error) && ok;
}

char *gp_file_origin(const void *options) {
    const GpNode *paths = ((const GpFileOptions *)options)->path;
    return g_strconcat(gp_node_item(paths, 0)->text, gp_node_length(paths) > 1 ? " and more" : "",
                       NULL);
}
