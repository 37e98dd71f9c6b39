#include "util/text.h"

#include <math.h>
#include <string.h>

enum { LONGEST_WORD = 63 };

/* Edits from a to b, ignoring case; swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = MIN(strlen(a), LONGEST_WORD), columns = MIN(strlen(b), LONGEST_WORD);
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool same = g_ascii_tolower(a[i - 1]) == g_ascii_tolower(b[j - 1]);
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

char *gp_suggest(const char *word, const char *const *known) {
    if (!known[0])
        return g_strdup("there are none here");
    const char *nearest = NULL;
    size_t tolerated = MAX(strlen(word) / 3, strlen(word) > 1), least = SIZE_MAX;
    for (const char *const *name = known; *name; name++) {
        size_t distance = edit_distance(word, *name);
        if (strlen(word) >= 3 && g_str_has_prefix(*name, word))
            distance = MIN(distance, tolerated);
        if (distance <= tolerated && distance < least) {
            least = distance;
            nearest = *name;
        }
    }
    if (nearest)
        return g_strdup_printf("did you mean '%s'?", nearest);
    g_autofree char *all = g_strjoinv(", ", (char **)known);
    return g_strdup_printf("use one of %s", all);
}

static char *without_digit_separators(const char *text) {
    GString *plain = g_string_new(NULL);
    for (const char *c = text; *c; c++)
        if (*c != '_' || c == text || !g_ascii_isdigit(c[-1]) || !g_ascii_isdigit(c[1]))
            g_string_append_c(plain, *c);
    return g_strstrip(g_string_free(plain, FALSE));
}

bool gp_parse_real(const char *text, double *value) {
    g_autofree char *plain = without_digit_separators(text);
    char *end = NULL;
    *value = g_ascii_strtod(plain, &end);
    return end != plain && *end == '\0';
}

bool gp_parse_integer(const char *text, int64_t *value) {
    double real = 0;
    if (!gp_parse_real(text, &real) || real != floor(real) || fabs(real) >= 0x1p53)
        return false;
    *value = (int64_t)real;
    return true;
}

bool gp_parse_bytes(const char *text, size_t *bytes) {
    static const char units[] = "KMGT";
    char *end = NULL;
    double count = g_ascii_strtod(text, &end);
    if (end == text)
        return false;
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, g_ascii_toupper(*end)) : NULL;
    if (unit) {
        count = ldexp(count, 10 * (int)(unit - units + 1));
        end += end[1] == 'i' ? 2 : 1;
    }
    if ((*end && g_ascii_strcasecmp(end, "B") != 0) || !(count >= 0 && count < 0x1p62))
        return false;
    *bytes = (size_t)count;
    return true;
}

char *gp_format_bytes(size_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024)
        return g_strdup_printf("%zu bytes", bytes);
    double count = (double)bytes / 1024;
    size_t unit = 0;
    for (; count >= 1024; unit++)
        count /= 1024;
    return g_strdup_printf("%.1f %s", count, units[unit]);
}

int gp_natural_compare(const char *a, const char *b) {
    const char *p = a, *q = b;
    while (*p && *q) {
        if (g_ascii_isdigit(*p) && g_ascii_isdigit(*q)) {
            p += strspn(p, "0");
            q += strspn(q, "0");
            size_t digits = strspn(p, "0123456789"), other_digits = strspn(q, "0123456789");
            if (digits != other_digits)
                return digits < other_digits ? -1 : 1;
            int order = strncmp(p, q, digits);
            if (order != 0)
                return order;
            p += digits;
            q += digits;
        } else if (*p == *q) {
            p++;
            q++;
        } else {
            break;
        }
    }
    return *p != *q ? (unsigned char)*p - (unsigned char)*q : strcmp(a, b);
}

static int compare_items(const void *a, const void *b) {
    return gp_natural_compare(*(char *const *)a, *(char *const *)b);
}

void gp_natural_sort(GPtrArray *texts) {
    g_ptr_array_sort(texts, compare_items);
}
