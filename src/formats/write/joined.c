#include "formats/write/joined.h"

#include "formats/stored.h"
#include "frame/tags.h"

#include <sys/mman.h>

void gp_joined_clear(GpJoined *joined) {
    gp_frame_clear(&joined->whole);
    gp_output_close(&joined->spool);
    g_clear_pointer(&joined->part_rows, g_array_unref);
}

static bool grow(GpFrame *whole, const GpWriterType *type, const GpFrame *part, GError **error) {
    size_t rows = gp_layout_size(&whole->layout, 'y');
    json_t *tags = json_object_get(whole->meta, "gpipe");
    gp_tags_join_focused(tags, json_object_get(part->meta, "gpipe"), rows);
    gp_tags_add_filled(tags, gp_frame_tag(part, "filled_rows"));
    whole->layout = gp_layout_with_rows(&whole->layout, rows + gp_layout_size(&part->layout, 'y'));
    return gp_layout_complete(&whole->layout, error) &&
           (!type->accepts || type->accepts(&whole->layout, error));
}

/* It never gets its name, which only must not be that of a folder. */
static bool open_spool(GpOutput *spool, const GpWriter *writer, GError **error) {
    g_autofree char *path =
        g_strconcat(writer->output.path, writer->output.is_folder ? ".part" : "", NULL);
    return gp_output_open(spool, path, error);
}

bool gp_joined_add(GpJoined *joined, GpWriter *writer, const GpFrame *part, GError **error) {
    const GpWriterType *type = writer->type;
    bool is_first = joined->whole.layout.rank == 0;
    if (is_first)
        joined->whole = gp_frame_describe(part);
    else if (!grow(&joined->whole, type, part, error))
        return false;
    bool is_plain = writer->settings.compression == GP_UNCOMPRESSED && writer->settings.tile == 0;
    if (is_plain && type->can_extend && type->can_extend(&part->layout))
        return is_first ? type->write(writer, part, error)
                        : type->extend(writer, part, &joined->whole, error);
    if (is_first && !open_spool(&joined->spool, writer, error))
        return false;
    if (is_first)
        joined->part_rows = g_array_new(FALSE, FALSE, sizeof(size_t));
    g_array_append_vals(joined->part_rows, &(size_t){gp_layout_size(&part->layout, 'y')}, 1);
    return gp_output_write(&joined->spool, part->buffer.data, gp_layout_bytes(&part->layout),
                           error);
}

/* Copies the spool to `sorted` in C order. With axes before y, each part holds some rows of every
 * plane, and the frame needs each plane's rows together. */
static bool sort_planes(const GpJoined *joined, GpOutput *sorted, GError **error) {
    GpRowView view = gp_row_view(&joined->whole.layout);
    size_t first = 0;
    for (guint i = 0; i < joined->part_rows->len; i++) {
        size_t rows = g_array_index(joined->part_rows, size_t, i), bytes = rows * view.row_bytes;
        g_auto(GpFrame) part = {.layout = gp_layout_with_rows(&joined->whole.layout, rows)};
        if (!gp_frame_allocate(&part, NULL, error) ||
            !gp_read_at(joined->spool.fd, part.buffer.data, view.planes * bytes,
                        first * view.planes * view.row_bytes, error))
            return false;
        for (size_t plane = 0; plane < view.planes; plane++)
            if (!gp_output_write_at(sorted, (char *)part.buffer.data + plane * bytes, bytes,
                                    (plane * view.rows + first) * view.row_bytes, error))
                return false;
        first += rows;
    }
    return true;
}

bool gp_joined_finish(GpJoined *joined, GpWriter *writer, GError **error) {
    if (!joined->spool.path)
        return true;
    GpFrame whole = joined->whole;
    if (gp_row_view(&whole.layout).planes > 1) {
        g_auto(GpOutput) sorted = {0};
        if (!open_spool(&sorted, writer, error) || !sort_planes(joined, &sorted, error))
            return false;
        gp_output_close(&joined->spool);
        joined->spool = sorted;
        sorted = (GpOutput){0};
    }
    size_t bytes = gp_layout_bytes(&whole.layout);
    whole.buffer.data = mmap(NULL, bytes, PROT_READ, MAP_SHARED, joined->spool.fd, 0);
    if (whole.buffer.data == MAP_FAILED)
        return gp_fail_errno(error, "join its parts", writer->output.path);
    const GpWriterType *type = writer->type;
    bool ok = (!type->admits || type->admits(writer, &whole, error)) &&
              type->write(writer, &whole, error);
    munmap(whole.buffer.data, bytes);
    return ok;
}
