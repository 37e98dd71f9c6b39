/* The JSON header of a message. docs/messages.md gives its keys. */
#pragma once

#include "core/frame.h"

enum { GP_MAX_HEADER_BYTES = 1 << 20, GP_MAX_TOPIC_BYTES = 255 };

/* What a header says besides the frame. Numbers are -1 if absent. */
typedef struct {
    bool is_end;
    int64_t seq, n, frames;
} GpHeader;

/* Fills in the frame's layout, time and meta, and checks them against the payload's size. Even
 * after a failure, `header` has what could be read. */
bool gp_header_parse(const char *text, size_t length, size_t payload_bytes,
                     const GpLayout *defaults, GpHeader *header, GpFrame *frame, GError **error);

char *gp_header_of_frame(const GpFrame *frame, uint64_t n);
char *gp_header_of_end(uint64_t frames);
