#include "io/file/pipe_source.h"

#include "formats/raw.h"
#include "util/host_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* `next` returns this often while it waits, so that the engine can stop. */
enum { WAIT_MS = 100, PIPE_BYTES = 1 << 20 };

typedef struct {
    GpSource base;
    const GpFileOptions *options;
    GpLayout layout;
    size_t rows, bytes; /* of a frame, the second with its row headers */
    char *data;
    size_t filled, to_skip;
    uint64_t index; /* of the frame that is being filled */
    bool has_ended;
} PipeSource;

bool gp_file_options_name_pipe(const GpFileOptions *options) {
    return gp_node_length(options->path) == 1 &&
           strcmp(gp_node_item(options->path, 0)->text, "-") == 0;
}

bool gp_pipe_source_check(const void *options, GError **error) {
    const GpFileOptions *given = options;
    GpLayout frame = given->defaults.layout;
    bool is_stated = frame.dtype != GP_NO_DTYPE && frame.rank > 0 && given->stack == GP_STACK_NEVER;
    for (int i = 0; i < frame.rank; i++)
        is_stated &= frame.shape[i] != GP_AUTO_SIZE && frame.shape[i] > 0;
    return !gp_file_options_name_pipe(given) ||
           ((is_stated ||
             gp_fail(error, GP_ERROR_CONFIG,
                     "a pipe has raw frames; give their dtype and whole shape, and no stack")) &&
            gp_layout_complete(&frame, error));
}

static GpNext end_input(PipeSource *source, GpFrame *frame, int cause, GError **error) {
    source->has_ended = true;
    if (cause == 0 && source->filled > 0 && source->options->partial)
        gp_warn(source->base.warner, "partial_frame",
                "the pipe ends with %zu bytes of an unfinished frame, which are left out",
                source->filled);
    if (cause == 0 && (source->filled == 0 || source->options->partial))
        return GP_NEXT_END;
    if (cause != 0)
        gp_set_error(error, GP_ERROR_IO, "cannot read the standard input: %s", g_strerror(cause));
    else
        gp_set_error(
            error, GP_ERROR_DATA,
            "the pipe ends after %zu of a frame's %zu bytes; check dtype and shape, or give "
            "`partial: drop`",
            source->filled, source->bytes);
    return GP_NEXT_BAD_FRAME;
}

static void remove_row_headers(const PipeSource *source) {
    size_t header = (size_t)source->options->row_header,
           row_bytes = gp_layout_bytes(&source->layout) / source->rows;
    for (size_t row = 0; header > 0 && row < source->rows; row++)
        memmove(source->data + row * row_bytes, source->data + row * (header + row_bytes) + header,
                row_bytes);
}

static GpNext next_frame(GpSource *base, GpFrame *frame, GError **error) {
    PipeSource *source = (PipeSource *)base;
    GpReadHints hints = gp_file_hints(source->options);
    if (source->has_ended || (hints.end_frame > 0 && source->index == hints.end_frame))
        return GP_NEXT_END;
    frame->seq = source->index - MIN(source->index, hints.first_frame);
    frame->time_ns = g_get_real_time() * 1000;
    while (source->filled < source->bytes) {
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, WAIT_MS) <= 0)
            return GP_NEXT_NOTHING;
        ssize_t got = read(STDIN_FILENO, source->data + source->filled,
                           source->to_skip ? MIN(source->to_skip, source->bytes)
                                           : source->bytes - source->filled);
        if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
            return end_input(source, frame, got ? errno : 0, error);
        if (source->to_skip)
            source->to_skip -= (size_t)MAX(got, 0);
        else
            source->filled += (size_t)MAX(got, 0);
    }
    source->filled = 0;
    if (source->index++ < hints.first_frame)
        return GP_NEXT_NOTHING;
    remove_row_headers(source);
    if (hints.byte_order == GP_BIG_ENDIAN)
        gp_dtype_swap_bytes(source->layout.dtype, source->data, gp_layout_count(&source->layout));
    frame->layout = source->layout;
    gp_source_add_meta(&source->options->defaults, frame);
    return GP_NEXT_FRAME;
}

static bool read_frame(GpSource *base, void *data, GError **error) {
    const PipeSource *source = (PipeSource *)base;
    return memcpy(data, source->data, gp_layout_bytes(&source->layout));
}

static bool read_rows(GpSource *base, const GpLayout *layout, GpRowRange range, GError **error) {
    gp_rows_copy(((PipeSource *)base)->data, gp_row_view(layout), range);
    return true;
}

static void close_source(GpSource *base) {
    g_free(((PipeSource *)base)->data);
    g_free(base);
}

GpSource *gp_pipe_source_open(const GpFileOptions *options, const GpIoSetup *setup,
                              GError **error) {
    static const GpSourceType type = {
        .next = next_frame, .read = read_frame, .read_rows = read_rows, .close = close_source};
    PipeSource source = {
        {.type = &type}, options, options->defaults.layout, .to_skip = (size_t)options->offset};
    if (!setup->stats || setup->serving) {
        gp_set_error(error, GP_ERROR_IO, "only `gpipe run` reads the standard input");
        return NULL;
    }
    if (!gp_layout_complete(&source.layout, error))
        return NULL;
    source.rows = gp_raw_count_rows(&source.layout);
    size_t row_bytes = gp_layout_bytes(&source.layout) / source.rows + (size_t)options->row_header;
    if (!(source.data = gp_host_allocate(source.rows, row_bytes, false, "a frame", error)))
        return NULL;
    source.bytes = source.rows * row_bytes;
    (void)fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
    return g_memdup2(&source, sizeof source);
}
