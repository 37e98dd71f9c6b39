/* Reads and writes the JSON header of a message. docs/reference/messages.md gives its keys. */
#pragma once

#include "config/file_layout.h"
#include "frame/frame.h"

enum { GP_MAX_HEADER_BYTES = 1 << 20, GP_MAX_TOPIC_BYTES = 255 };

/* The header's fields that do not go into the frame. Numbers are -1 if absent. */
typedef struct {
    bool is_end;
    int64_t seq, n, frames;
    bool is_shared; /* the payload only says where in shared memory the data is */
} GpHeader;

#define GP_BLANK_HEADER ((GpHeader){.seq = -1, .n = -1, .frames = -1})

/* One part of a message. */
typedef struct {
    const void *data;
    size_t size;
} GpPart;

json_t *gp_header_load(GpPart text, GError **error);

/* Fills in the frame's layout, time and meta, and checks them against the payload's size. Even
 * after a failure, `header` has what could be read. */
bool gp_header_read(const json_t *object, size_t payload_bytes, const GpLayout *defaults,
                    GpHeader *header, GpFrame *frame, GError **error);

/* The same for a header that stands for a file. Whatever it states of the file's array replaces
 * that part of `array`, and the frame gets no layout. */
bool gp_header_read_hints(const json_t *object, GpHeader *header, GpFrame *frame,
                          GpFileLayout *array, GError **error);

bool gp_check_frame_size(const GpLayout *layout, size_t max_frame_bytes, GError **error);

/* The header for `frame` as message number `n`, as text to free. `more` holds extra JSON members,
 * each with a comma before it. */
char *gp_header_of_frame(const GpFrame *frame, uint64_t n, const char *more);
char *gp_header_of_end(uint64_t frames);
