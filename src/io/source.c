#include "io/source.h"

#include <string.h>

const GpOption gp_block_fields[] = {
    {GP_OPTION(GpBlockOptions, rows, INTEGER), .required = true, .min = 1, .max = 1e9,
     .help = "The rows of the strip that each result covers."},
    {GP_OPTION(GpBlockOptions, overlap, INTEGERS), .fallback = "auto", .or_auto = true, .max = 1e9,
     .min_count = 1, .max_count = 1, .unit = "rows",
     .help = "What a block takes in besides, at each end. `auto` is what the stages need."},
    {GP_OPTION(GpBlockOptions, max_gap, INTEGER), .fallback = "65536", .max = 1e9, .unit = "rows",
     .help = "A longer gap in the messages' `row` starts a new strip, and is not filled."},
    {0}};

bool gp_source_check_axes(const char *axes, int rank, GError **error) {
    return rank == 0 || !axes[0] || (int)strlen(axes) == rank ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "axes '%s' do not fit a shape of %d sizes; give a letter for each", axes, rank);
}

void gp_source_add_meta(const GpSourceDefaults *defaults, GpFrame *frame) {
    if (!defaults->meta)
        return;
    if (!frame->meta) {
        frame->meta = json_incref(defaults->meta);
        return;
    }
    json_t *meta = json_deep_copy(defaults->meta);
    json_object_update_recursive(meta, frame->meta);
    json_decref(frame->meta);
    frame->meta = meta;
}

GpTicket *gp_source_take_ticket(GpSource *source, GpFrameStats *stats, const GpFrame *frame,
                                bool is_bad) {
    GpTicket *ticket =
        source->type->take_ticket
            ? source->type->take_ticket(source)
            : gp_frame_stats_count_in(stats, frame, is_bad ? 0 : gp_layout_bytes(&frame->layout));
    if (source->place.input)
        gp_ticket_set_place(ticket, source->place);
    return ticket;
}

bool gp_source_read(void *source, void *data, GError **error) {
    return ((GpSource *)source)->type->read(source, data, error);
}

int gp_source_read_several(void *source, void *data, size_t stride, int most) {
    const GpSourceType *type = ((GpSource *)source)->type;
    return type->read_several ? type->read_several(source, data, stride, most) : 0;
}

bool gp_source_read_packed(void *source, void *data, size_t room) {
    const GpSourceType *type = ((GpSource *)source)->type;
    return type->read_packed && type->read_packed(source, data, room);
}
