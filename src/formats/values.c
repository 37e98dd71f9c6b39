#include "formats/values.h"

#include "core/tags.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_TEXT_BYTES = 256 << 20 };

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

static char *decode(const char *bytes, size_t length) {
    bool little = length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] && !bytes[1]));
    bool big = length >= 2 && (memcmp(bytes, "\xfe\xff", 2) == 0 || (!bytes[0] && bytes[1]));
    g_autofree char *narrow = NULL;
    if (little || big)
        bytes = narrow = g_convert(bytes, (gssize)length, "UTF-8", big ? "UTF-16BE" : "UTF-16LE",
                                   NULL, &length, NULL);
    while (bytes && length > 0 && bytes[length - 1] == '\0')
        length--;
    if (!bytes || strlen(bytes) != length)
        return NULL;
    while (g_str_has_prefix(bytes, "\xef\xbb\xbf"))
        bytes += 3;
    return gp_to_utf8(bytes);
}

char *gp_read_text(const char *path, GError **error) {
    struct stat status;
    g_autofree char *bytes = NULL;
    size_t length = 0;
    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > MAX_TEXT_BYTES)) {
        gp_set_error(error, GP_ERROR_DATA, "not a text file of up to 256 MiB");
        return NULL;
    }
    g_autoptr(GError) problem = NULL;
    if (!g_file_get_contents(path, &bytes, &length, &problem)) {
        gp_set_error(error, GP_ERROR_IO, "%s", problem->message);
        return NULL;
    }
    char *text = decode(bytes, length), *out = text;
    if (!text) {
        gp_set_error(error, GP_ERROR_DATA, "this is binary data, not text; save it as UTF-8 text");
        return NULL;
    }
    for (const char *c = text; *c; c++)
        if (!(c[0] == '\r' && c[1] == '\n') && !(c[0] == '\x1a' && !c[1])) /* DOS's end of file */
            *out++ = (char)(*c == '\r' ? '\n' : *c);
    *out = '\0';
    return text;
}

void gp_append_number(GString *text, double value) {
    static const char *const formats[] = {"%.15g", "%.16g", "%.17g"};
    char digits[G_ASCII_DTOSTR_BUF_SIZE] = "nan";
    for (size_t i = 0; i < G_N_ELEMENTS(formats) && !isnan(value); i++)
        if (g_ascii_strtod(g_ascii_formatd(digits, sizeof digits, formats[i], value), NULL) ==
            value)
            break;
    g_string_append(text, digits);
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
