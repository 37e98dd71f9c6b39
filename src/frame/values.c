#include "frame/values.h"

#include "frame/tags.h"
#include "util/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

char *gp_to_utf8(const char *text) {
    if (g_utf8_validate(text, -1, NULL))
        return g_strdup(text);
    char *converted = g_convert(text, -1, "UTF-8", "WINDOWS-1252", NULL, NULL, NULL);
    return converted ? converted : g_utf8_make_valid(text, -1);
}

json_t *gp_json_text(const char *text) {
    g_autofree char *valid = text ? gp_to_utf8(text) : NULL;
    return valid ? json_string(valid) : json_null();
}

const char *gp_json_text_at(const json_t *array, size_t index) {
    const char *text = json_string_value(json_array_get(array, index));
    return text ? text : "";
}

double gp_json_number_at(const json_t *array, size_t index) {
    return gp_json_to_number(json_array_get(array, index), NAN);
}

void gp_append_number(GString *text, double value) {
    static const char *const formats[] = {"%.15g", "%.16g", "%.17g"};
    char digits[G_ASCII_DTOSTR_BUF_SIZE] = "nan";
    if (!signbit(value) && value < 1e15 && value == floor(value)) {
        (void)snprintf(digits, sizeof digits, "%lld", (long long)value); /* ten times as quick */
        g_string_append(text, digits);
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(formats) && !isnan(value); i++)
        if (g_ascii_strtod(g_ascii_formatd(digits, sizeof digits, formats[i], value), NULL) ==
            value)
            break;
    g_string_append(text, digits);
}

bool gp_parse_nodata(const char *text, double *value) {
    g_autofree char *plain = g_strdelimit(g_strstrip(g_strdup(text ? text : "")), ",", '.');
    const char *special = strstr(plain, "1.#");
    if (!special)
        return gp_parse_real(plain, value);
    *value = !g_str_has_prefix(special, "1.#INF") ? NAN : *plain == '-' ? -INFINITY : INFINITY;
    return true;
}

void gp_append_nodata(GString *text, double value, GpDtype dtype) {
    /* A double rounds the largest value of each of these types up. */
    if (dtype == GP_UINT64 && value == 0x1p64)
        g_string_append_printf(text, "%" G_GUINT64_FORMAT, G_MAXUINT64);
    else if (dtype == GP_INT64 && value == 0x1p63)
        g_string_append_printf(text, "%" G_GINT64_FORMAT, G_MAXINT64);
    else if ((dtype == GP_UINT64 || dtype == GP_INT64) && value == floor(value))
        g_string_append_printf(text, "%.0f", value);
    else
        gp_append_number(text, value);
}

double gp_nanometres_in(const char *unit) {
    static const struct {
        const char *pattern;
        double nanometres;
    } units[] = {{"^(nm|nanomet(er|re)s?)$", 1},    {"^([uµμ]m|microns?|micromet(er|re)s?)$", 1e3},
                 {"^(mm|millimet(er|re)s?)$", 1e6}, {"^(cm|centimet(er|re)s?)$", 1e7},
                 {"^(m|met(er|re)s?)$", 1e9},       {"^(km|kilomet(er|re)s?)$", 1e12},
                 {"^(å|angstroms?)$", 0.1},         {"^inch(es)?$", 2.54e7}};
    for (size_t i = 0; unit && g_utf8_validate(unit, -1, NULL) && i < G_N_ELEMENTS(units); i++)
        if (g_regex_match_simple(units[i].pattern, unit, G_REGEX_CASELESS, 0))
            return units[i].nanometres;
    return NAN;
}

void gp_class_colour(const json_t *colours, size_t index, uint8_t rgb[3]) {
    for (size_t i = 0; i < 3; i++)
        rgb[i] = (uint8_t)fmin(fmax(gp_json_number_at(json_array_get(colours, index), i), 0), 255);
}
