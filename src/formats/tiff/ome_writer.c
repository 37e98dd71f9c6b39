#include "formats/tiff/ome_writer.h"

#include "formats/tiff/imagej.h"
#include "formats/units.h"
#include "frame/values.h"

static const char *type_name(GpDtype dtype) {
    if (dtype == GP_FLOAT32 || dtype == GP_FLOAT64)
        return dtype == GP_FLOAT32 ? "float" : "double";
    if (dtype == GP_COMPLEX64 || dtype == GP_COMPLEX128)
        return dtype == GP_COMPLEX64 ? "complex" : "double-complex";
    return gp_dtype_kind(dtype) != 'f' && !gp_dtype_is_complex(dtype) && gp_dtype_size(dtype) <= 4
               ? gp_dtype_name(dtype)
               : NULL;
}

bool gp_ome_can_describe(const GpFrame *frame) {
    return type_name(frame->layout.dtype) && gp_imagej_can_describe(&frame->layout) &&
           !gp_frame_tag(frame, "mask");
}

/* A TIFF's text is ASCII, and XML has no control characters. */
static void add_text(GString *xml, const char *name, const char *text) {
    g_string_append_printf(xml, " %s=\"", name);
    for (const char *c = text; *c; c = g_utf8_next_char(c)) {
        gunichar code = g_utf8_get_char(c);
        if (code < ' ' || code == 0xfffe || code == 0xffff)
            g_string_append_c(xml, ' ');
        else if (code > '~' || strchr("<>&\"'", (int)code))
            g_string_append_printf(xml, "&#%u;", code);
        else
            g_string_append_c(xml, *c);
    }
    g_string_append_c(xml, '"');
}

static void add_measure(GString *xml, const char *name, GpMeasure measure) {
    if (!measure.symbol)
        return;
    g_autofree char *unit = g_strconcat(name, "Unit", NULL);
    g_string_append_printf(xml, " %s=\"", name);
    gp_append_number(xml, measure.value);
    g_string_append_c(xml, '"');
    add_text(xml, unit, measure.symbol);
}

GpOmeText gp_ome_begin(void) {
    return (GpOmeText){
        .xml = g_string_new(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>"
            "<OME xmlns=\"http://www.openmicroscopy.org/Schemas/OME/2016-06\" Creator=\"gpipe\">")};
}

void gp_ome_add_image(GpOmeText *text, const GpFrame *frame, const GpTiffPages *pages,
                      size_t frames) {
    const GpLayout *layout = &frame->layout;
    const GpImageView *view = &pages->view;
    const json_t *tags = gp_frame_tags(frame);
    const char *name = json_string_value(json_object_get(frame->meta, "series_name"));
    GString *xml = text->xml;
    g_string_append_printf(xml, "<Image ID=\"Image:%zu\"", text->images);
    if (name)
        add_text(xml, "Name", name);
    g_string_append_printf(
        xml,
        "><Pixels ID=\"Pixels:%zu\" DimensionOrder=\"XYCZT\" Type=\"%s\" SizeX=\"%zu\" "
        "SizeY=\"%zu\" SizeC=\"%zu\" SizeZ=\"%zu\" SizeT=\"%zu\" Interleaved=\"%s\"",
        text->images, type_name(layout->dtype), view->columns, view->rows, view->bands,
        gp_layout_size(layout, 'z'), frames * gp_layout_size(layout, 't'),
        pages->samples > 1 ? "true" : "false");
    add_measure(xml, "PhysicalSizeX", gp_pixel_size(tags, view->column_axis));
    add_measure(xml, "PhysicalSizeY", gp_pixel_size(tags, view->row_axis));
    add_measure(xml, "PhysicalSizeZ", gp_pixel_size(tags, 'z'));
    add_measure(xml, "TimeIncrement", gp_frame_interval(tags));
    g_string_append_c(xml, '>');
    for (size_t band = 0; band < view->bands / pages->samples; band++) {
        const char *label = gp_json_text_at(json_object_get(tags, "band_names"), band);
        g_string_append_printf(xml, "<Channel ID=\"Channel:%zu:%zu\" SamplesPerPixel=\"%zu\"",
                               text->images, band, pages->samples);
        if (*label && pages->samples == 1)
            add_text(xml, "Name", label);
        if (json_object_get(tags, "luts") && pages->samples == 1)
            g_string_append_printf(xml, " Color=\"%d\"",
                                   (int32_t)(gp_imagej_color(tags, band) << 8 | 255));
        g_string_append(xml, "/>");
    }
    g_string_append_printf(xml, "<TiffData IFD=\"%zu\" PlaneCount=\"%zu\"/></Pixels></Image>",
                           text->pages, frames * pages->pages);
    text->images++;
    text->pages += frames * pages->pages;
}

char *gp_ome_end(GpOmeText *text) {
    return g_string_free(g_string_append(text->xml, "</OME>"), FALSE);
}
