#include "formats/image_view.h"

#include <string.h>

GpImageView gp_image_view(const GpLayout *layout) {
    size_t stride = gp_dtype_size(layout->dtype);
    GpImageView view = {1, 1, 1, 1, .element_bytes = stride};
    view.is_stack = layout->rank - (gp_layout_find(layout, 'b') >= 0) == 3;
    bool has_columns = false;
    for (int i = layout->rank - 1; i >= 0; stride *= layout->shape[i--]) {
        char axis = layout->axes[i];
        if (axis == 'b') {
            view.bands = layout->shape[i];
            view.band_stride = stride;
        } else if (axis == 'z' && view.is_stack) {
            view.pages = layout->shape[i];
            view.page_stride = stride;
        } else if (has_columns) {
            view.rows = layout->shape[i];
            view.row_stride = stride;
        } else {
            view.columns = layout->shape[i];
            view.column_stride = stride;
            view.is_turned = axis == 'y';
            has_columns = true;
        }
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
