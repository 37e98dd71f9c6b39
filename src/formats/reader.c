#include "formats/reader.h"

#include "formats/masking.h"
#include "formats/stored.h"
#include "util/host_memory.h"
#include "util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In the order that they are tried. Raw takes any file that the others do not recognise. */
static const GpReaderType *const types[] = {&gp_zarr_reader, &gp_npy_reader,   &gp_tiff_reader,
                                            &gp_png_reader,  &gp_sigmf_reader, &gp_hdf5_reader,
                                            &gp_text_reader, &gp_envi_reader,  &gp_raw_reader};

static bool open_file(GpReader *file, char *head, GError **error) {
    struct stat status;
    file->fd = open(file->file, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a FIFO would block */
    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        return gp_fail_errno(error, "read", file->file);
    if ((file->is_folder = S_ISDIR(status.st_mode) && gp_path_is_zarr(file->file)))
        return true;
    if (!S_ISREG(status.st_mode))
        return gp_fail(error, GP_ERROR_DATA, "%s: not a regular file; give a file or a glob",
                       file->path);
    if (status.st_size == 0)
        return gp_fail(error, GP_ERROR_DATA, "%s: the file is empty", file->path);
    file->file_bytes = (size_t)status.st_size;
    return pread(file->fd, head, GP_HEAD_BYTES, 0) >= 0 || gp_fail_errno(error, "read", file->path);
}

static bool name_file(const GpReader *reader, bool ok, GError **error) {
    if (!ok)
        g_prefix_error(error, "%s: ", reader->path);
    return ok;
}

typedef struct {
    GpReader *reader;
    GpFrame frame;
} MaskFile;

static bool read_mask_rows(void *data, GpRowRange range, GError **error) {
    MaskFile *file = data;
    return gp_reader_read_rows(file->reader, 0, &file->frame.layout, range, error);
}

/* GDAL's external mask is a TIFF under the image's name with .msk added. */
static bool attach_mask_file(const GpReader *reader, GpFrame *frame, GError **error) {
    g_autofree char *path = g_strconcat(reader->path, ".msk", NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    GpReadHints hints = {.mask = GP_MASK_IGNORE};
    MaskFile file = {.reader = gp_reader_open(path, &hints, reader->pool, error)};
    bool ok = file.reader && gp_reader_describe(file.reader, 0, &file.frame, error) &&
              gp_mask_attach(frame, &file.frame.layout, read_mask_rows, &file, error);
    gp_frame_clear(&file.frame);
    gp_reader_close(file.reader);
    return ok;
}

static bool describe(GpReader *reader, size_t index, GpFrame *frame, GError **error) {
    reader->recorded = (GpRecorded){0};
    if (!reader->type->describe(reader, index, frame, error) ||
        !gp_layout_complete(&frame->layout, error))
        return false;
    if (reader->hints.mask == GP_MASK_IGNORE)
        return true;
    return (index > 0 || reader->type->is_container || gp_frame_tag(frame, "mask") ||
            attach_mask_file(reader, frame, error)) &&
           gp_masking_describe(reader, index, frame, error);
}

/* From here on, a caller's index counts from the first frame that is to be read. */
static bool choose_frames(GpReader *reader, GError **error) {
    const GpReadHints *hints = &reader->hints;
    if (hints->first_frame >= reader->frames)
        return gp_fail(error, GP_ERROR_DATA, "it has %zu frames, and `frames` starts at %zu",
                       reader->frames, hints->first_frame);
    reader->frames =
        MIN(reader->frames, hints->end_frame ? hints->end_frame : SIZE_MAX) - hints->first_frame;
    return true;
}

static bool stack_frames(GpReader *reader, GError **error) {
    if (reader->hints.stack == GP_STACK_NEVER ||
        (reader->hints.stack == GP_STACK_IF_SEVERAL && reader->frames == 1))
        return true;
    GpLayout first = {0};
    for (size_t i = 0; i < (reader->has_one_layout ? 1 : reader->frames); i++) {
        g_auto(GpFrame) frame = {0};
        if (!describe(reader, reader->hints.first_frame + i, &frame, error))
            return false;
        first = i ? first : frame.layout;
        if (gp_layout_find(&first, gp_stack_axis(reader->hints.stack)) >= 0)
            return true;
        if (!gp_layout_equal(&first, &frame.layout)) {
            g_autofree char *usual = gp_layout_describe(&first),
                            *odd = gp_layout_describe(&frame.layout);
            return gp_fail(error, GP_ERROR_DATA,
                           "page 0 is %s and page %zu is %s; the pages of a stack must be alike",
                           usual, i, odd);
        }
    }
    reader->slices = reader->frames;
    reader->slice_bytes = gp_layout_bytes(&first);
    reader->frames = 1;
    return true;
}

GpReader *gp_reader_open(const char *path, const GpReadHints *hints, GpThreadPool *pool,
                         GError **error) {
    g_autoptr(GpReader) file = g_new(GpReader, 1);
    *file = (GpReader){.path = g_strdup(path), .file = gp_path_file(path), .pool = pool};
    if (hints)
        file->hints = *hints;
    file->member = g_strdup(gp_path_member(path) ? gp_path_member(path) : file->hints.member);
    char head[GP_HEAD_BYTES] = {0};
    if (!open_file(file, head, error))
        return NULL;
    const GpReaderType *const *type = types;
    while (type < types + G_N_ELEMENTS(types) - 1 && !(*type)->recognises(file, head))
        type++;
    file = g_realloc(file, (*type)->size);
    memset(file + 1, 0, (*type)->size - sizeof *file);
    file->type = *type;
    bool ok = (!file->member || file->type->is_container ||
               gp_fail(error, GP_ERROR_DATA, "only HDF5 and Zarr files have datasets to name")) &&
              file->type->open(file, error) && choose_frames(file, error) &&
              stack_frames(file, error);
    return name_file(file, ok, error) ? g_steal_pointer(&file) : NULL;
}

bool gp_reader_describe(GpReader *reader, size_t index, GpFrame *frame, GError **error) {
    bool ok = describe(reader, reader->hints.first_frame + index, frame, error);
    GpLayout *layout = &frame->layout;
    if (ok && reader->slices > 0)
        ok = gp_stack_layout(layout, gp_stack_axis(reader->hints.stack), reader->slices, error) &&
             gp_layout_complete(layout, error);
    return name_file(reader, ok, error);
}

/* Sets `masking` to that of a frame, or to NULL if no mask is applied to it. */
static bool find_masking(GpReader *reader, size_t index, const GpMasking **masking,
                         GError **error) {
    g_auto(GpFrame) frame = {0};
    if (reader->masking && reader->masking->index != index &&
        !describe(reader, index, &frame, error))
        return false;
    *masking = reader->masking && reader->masking->index == index ? reader->masking : NULL;
    return true;
}

static bool read_frame(GpReader *reader, size_t index, void *data, GError **error) {
    const GpMasking *masking = NULL;
    if (!find_masking(reader, index, &masking, error))
        return false;
    if (!masking)
        return reader->type->read(reader, index, data, error);
    g_autofree char *stored =
        gp_host_new(char, gp_layout_bytes(&masking->stored), "the masked frame", error);
    if (!stored || !reader->type->read(reader, index, stored, error))
        return false;
    gp_masking_apply(masking, &masking->stored, stored, 0, data);
    return true;
}

bool gp_reader_read(GpReader *reader, size_t index, void *data, GError **error) {
    if (reader->slices > 0 && !reader->masking && reader->hints.end_frame == 0 &&
        reader->type->read_all && reader->type->can_read_all(reader))
        return name_file(reader, reader->type->read_all(reader, data, error), error);
    bool ok = true;
    for (size_t slice = 0; ok && slice < MAX(reader->slices, 1); slice++)
        ok = read_frame(reader, reader->hints.first_frame + index + slice,
                        (char *)data + slice * reader->slice_bytes, error);
    return name_file(reader, ok, error);
}

bool gp_reader_read_several(GpReader *reader, size_t index, size_t count, void *data,
                            size_t stride) {
    const GpStored *first = reader->type->first_stored ? reader->type->first_stored(reader) : NULL;
    if (!first || reader->masking || reader->slices > 0)
        return false;
    GpStored stored = gp_stored_nth(first, reader->hints.first_frame + index);
    return gp_stored_read_several(reader, &stored, count, data, stride, NULL);
}

bool gp_reader_read_packed(GpReader *reader, size_t index, void *data, size_t room) {
    return reader->type->read_packed && !reader->masking && reader->slices == 0 &&
           reader->type->read_packed(reader, reader->hints.first_frame + index, data, room);
}

static bool read_rows(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                      GError **error) {
    const GpMasking *masking = NULL;
    if (!find_masking(reader, index, &masking, error))
        return false;
    if (!masking)
        return reader->type->read_rows(reader, index, layout, range, error);
    GpLayout narrow = gp_layout_with_rows(&masking->stored, range.count),
             wide = gp_layout_with_rows(layout, range.count);
    g_autofree char *stored = gp_host_new(char, gp_layout_bytes(&narrow), "masked rows", error);
    g_autofree char *masked =
        stored ? gp_host_new(char, gp_layout_bytes(&wide), "masked rows", error) : NULL;
    GpRowRange own = {
        .first = range.first, .count = range.count, .to = stored, .room = range.count};
    if (!masked || !reader->type->read_rows(reader, index, &masking->stored, own, error))
        return false;
    gp_masking_apply(masking, &narrow, stored, range.first, masked);
    range.first = 0;
    gp_rows_copy(masked, gp_row_view(&wide), range);
    return true;
}

bool gp_reader_read_rows(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                         GError **error) {
    const GpReaderType *type = reader->type;
    size_t own = reader->hints.first_frame + index;
    if (reader->slices == 0 && type->read_rows &&
        (!type->has_rows || type->has_rows(reader, own, layout)))
        return name_file(reader, read_rows(reader, own, layout, range, error), error);
    GpFrame *held = &reader->held;
    if (!held->buffer.data || held->seq != index) {
        gp_frame_clear(held);
        *held = (GpFrame){*layout, .seq = SIZE_MAX};
        if (!gp_frame_allocate(held, NULL, error) ||
            !gp_reader_read(reader, index, held->buffer.data, error))
            return false;
        held->seq = index;
    }
    gp_rows_copy(held->buffer.data, gp_row_view(layout), range);
    return true;
}

void gp_reader_close(GpReader *reader) {
    if (!reader)
        return;
    gp_frame_clear(&reader->held);
    gp_masking_free(reader->masking);
    if (reader->type && reader->type->close)
        reader->type->close(reader);
    if (reader->fd >= 0)
        close(reader->fd);
    g_free(reader->path);
    g_free(reader->file);
    g_free(reader->member);
    g_free(reader);
}
