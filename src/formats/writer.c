#include "formats/writer.h"

#include "formats/reader.h"

#include <string.h>

static const GpWriterType *const types[] = {&gp_tiff_writer, &gp_npy_writer, &gp_raw_writer,
                                            &gp_png_writer};

const GpWriterType *gp_writer_type(const char *path, GError **error) {
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        for (const char *const *extension = types[i]->extensions; *extension; extension++)
            if (gp_has_extension(path, *extension))
                return types[i];
        g_string_append_printf(known, "%s%s", i ? ", " : "", types[i]->extensions[0]);
    }
    gp_set_error(error, GP_ERROR_CONFIG, "cannot tell the format of '%s'; end it with one of %s",
                 path, known->str);
    return NULL;
}

GpWriter *gp_writer_open(const GpWriterType *type, const char *path, GError **error) {
    g_autoptr(GpWriter) writer = g_malloc0(type->size);
    writer->type = type;
    return gp_output_open(&writer->output, path, error) ? g_steal_pointer(&writer) : NULL;
}

void gp_writer_close(GpWriter *writer) {
    if (!writer)
        return;
    if (writer->type->close)
        writer->type->close(writer);
    gp_output_close(&writer->output);
    g_free(writer);
}

GpImageView gp_image_view(const GpLayout *layout) {
    size_t stride = gp_dtype_size(layout->dtype);
    GpImageView view = {1, 1, 1, 1, .element_bytes = stride};
    size_t *sizes[] = {&view.columns, &view.rows, &view.pages};
    size_t *strides[] = {&view.column_stride, &view.row_stride, &view.page_stride};
    for (int i = layout->rank - 1, found = 0; i >= 0; stride *= layout->shape[i--]) {
        bool is_band = layout->axes[i] == 'b' || found == G_N_ELEMENTS(sizes);
        *(is_band ? &view.bands : sizes[found]) = layout->shape[i];
        *(is_band ? &view.band_stride : strides[found++]) = stride;
    }
    return view;
}

const void *gp_image_row(const GpImageView *view, const void *page, size_t row, size_t first_band,
                         size_t bands, void *spare) {
    size_t size = view->element_bytes;
    const char *start =
        (const char *)page + row * view->row_stride + first_band * view->band_stride;
    if (view->column_stride == bands * size && (bands == 1 || view->band_stride == size))
        return start;
    char *out = spare;
    for (size_t column = 0; column < view->columns; column++)
        for (size_t band = 0; band < bands; band++, out += size)
            memcpy(out, start + column * view->column_stride + band * view->band_stride, size);
    return spare;
}
