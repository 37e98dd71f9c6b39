#include "formats/write/container_output.h"

#include "formats/reader.h"

#include <string.h>

/* Whether gpipe wrote the file, with this member for its frames. */
static bool is_earlier_result(const char *path, const char *member) {
    g_autoptr(GpReader) reader = gp_reader_open(path, &(GpReadHints){.member = member}, NULL, NULL);
    g_auto(GpFrame) frame = {0};
    return reader && gp_reader_describe(reader, 0, &frame, NULL) && reader->recorded.is_known;
}

char *gp_container_member(const GpWriter *writer, const char *usual, GError **error) {
    if (!writer->member)
        return g_strdup(usual);
    const char *path = writer->output.path, *member = writer->member + strspn(writer->member, "/");
    if (!g_utf8_validate(member, -1, NULL) || !*member ||
        g_regex_match_simple("(^|/)(\\.\\.?|zarr\\.json)?(/|$)", member, 0, 0))
        gp_set_error(error, GP_ERROR_CONFIG,
                     "%s: '%s' is no path of an array; give one such as /entry/result", path,
                     writer->member);
    else if (writer->settings.replaces && g_file_test(path, G_FILE_TEST_EXISTS) &&
             !is_earlier_result(path, member))
        gp_set_error(
            error, GP_ERROR_IO,
            "%s: the file holds other data, and a sink cannot add to it; write to a new file",
            path);
    else
        return g_strdup(member);
    return NULL;
}

size_t gp_frames_read_back(const GpFrame *frame, bool is_first) {
    return frame->layout.axes[0] == 't' ? frame->layout.shape[0] : 1;
}

size_t gp_count_frames(const char *path) {
    g_autoptr(GpReader) reader = gp_reader_open(path, NULL, NULL, NULL);
    return reader ? reader->frames : SIZE_MAX;
}
