#include "formats/reader.h"
#include "io/file_list.h"
#include "io/source.h"

#include <math.h>
#include <string.h>

/* More threads than this read cached files no faster. */
enum { READING_THREADS = 8 };

typedef struct {
    GpSourceDefaults defaults;
    GpNode *path;
    int64_t offset, row_header;
    GpByteOrder byte_order;
    enum { STACK_NONE, STACK_Z } stack;
} Options;

static const char *const byte_orders[] = {"little", "big", NULL};

static const char *const stacks[] = {"none", "z", NULL};

static const GpOption options[] = {
    {GP_OPTION(Options, path, PATTERNS), .required = true,
     .help = "The files. A glob's matches come in natural order."},
    GP_SOURCE_DEFAULT_OPTIONS,
    {GP_OPTION(Options, offset, INTEGER), .fallback = "0", .max = INFINITY, .unit = "bytes",
     .help = "What to skip at the start of a raw file."},
    {GP_OPTION(Options, row_header, INTEGER), .fallback = "0", .max = INFINITY, .unit = "bytes",
     .help = "What to skip before each row of a raw file."},
    {GP_OPTION(Options, byte_order, CHOICE), .fallback = "little", .choices = byte_orders,
     .help = "The byte order of a raw file."},
    {GP_OPTION(Options, stack, CHOICE), .fallback = "none", .choices = stacks,
     .help = "With `z`, the pages of each file make one frame."},
    {0}};

typedef struct {
    GpSource base;
    const Options *options;
    GPtrArray *files;
    GpPool *pool;
    GpReader *reader;
    size_t next_file, next_frame;
    uint64_t seq;
} FileSource;

static GpSource *open_source(const void *parsed, const GpIoContext *context, GError **error) {
    FileSource *source = g_new0(FileSource, 1);
    source->base.type = &gp_file_source;
    source->options = parsed;
    source->files = gp_list_files(source->options->path, context->pipeline_name);
    source->pool = gp_pool_new(MIN(gp_thread_count(), READING_THREADS));
    for (guint i = 0; context->ledger && i < source->files->len; i++)
        gp_ledger_protect(context->ledger, g_ptr_array_index(source->files, i));
    return &source->base;
}

static bool open_file(FileSource *source, const char *path, GError **error) {
    const Options *given = source->options;
    GpReadHints hints = {given->defaults.layout, given->offset, given->row_header,
                         given->byte_order,
                         .stack = given->stack == STACK_Z ? GP_STACK_ALWAYS : GP_STACK_NEVER};
    if (strpbrk(path, "*?[") && !g_file_test(path, G_FILE_TEST_EXISTS))
        return gp_fail(error, GP_ERROR_IO, "%s: no file matches this pattern", path);
    source->reader = gp_reader_open(path, &hints, source->pool, error);
    source->next_frame = 0;
    return source->reader != NULL;
}

static GpNext next_frame(GpSource *base, GpFrame *frame, GError **error) {
    FileSource *source = (FileSource *)base;
    if (source->reader && source->next_frame == source->reader->frames)
        g_clear_pointer(&source->reader, gp_reader_close);
    if (!source->reader && source->next_file == source->files->len)
        return GP_NEXT_END;
    source->next_file += !source->reader;
    frame->input = g_strdup(g_ptr_array_index(source->files, source->next_file - 1));
    frame->seq = source->seq++;
    frame->time_ns = g_get_real_time() * 1000;
    if ((!source->reader && !open_file(source, frame->input, error)) ||
        !gp_reader_describe(source->reader, source->next_frame++, frame, error))
        return GP_NEXT_BAD_FRAME;
    gp_source_add_meta(&source->options->defaults, frame);
    return GP_NEXT_FRAME;
}

static bool read_frame(GpSource *base, void *data, GError **error) {
    FileSource *source = (FileSource *)base;
    return gp_reader_read(source->reader, source->next_frame - 1, data, error);
}

static void close_source(GpSource *base) {
    FileSource *source = (FileSource *)base;
    gp_reader_close(source->reader);
    gp_pool_free(source->pool);
    g_ptr_array_unref(source->files);
    g_free(source);
}

const GpSourceType gp_file_source = {
    {"file", "Reads TIFF, ENVI, .npy, CSV and raw files.", options, sizeof(Options)},
    .open = open_source,
    .next = next_frame,
    .read = read_frame,
    .close = close_source,
};
