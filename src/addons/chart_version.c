#include "capstan/addons/resolution.h"

#include <string.h>

enum {
    CHART_VERSION_LIMIT = 128,
};

struct chart_version {
    guint64 numbers[3];
    char prerelease[CHART_VERSION_LIMIT];
};

static bool parse(const char *text, struct chart_version *out)
{
    if (!text || strlen(text) >= CHART_VERSION_LIMIT)
        return false;

    const char *at = text + (*text == 'v');
    for (size_t count = 0;; at++) {
        char *end;
        if (!g_ascii_isdigit(*at) || count == G_N_ELEMENTS(out->numbers))
            return false;
        out->numbers[count++] = g_ascii_strtoull(at, &end, 10);
        at = end;
        if (*at != '.')
            break;
    }
    if (*at == '-')
        g_strlcpy(out->prerelease, at + 1, strcspn(at, "+"));
    return !*at || (strchr("-+", *at) && at[1] && !at[strspn(at, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-+")]);
}

static int compare_numbers(guint64 a, guint64 b)
{
    return (a > b) - (a < b);
}

static int compare_identifiers(const char *a, const char *b)
{
    guint64 left;
    guint64 right;
    const bool left_numeric = g_ascii_string_to_unsigned(a, 10, 0, G_MAXUINT64, &left, NULL);
    const bool right_numeric = g_ascii_string_to_unsigned(b, 10, 0, G_MAXUINT64, &right, NULL);
    if (left_numeric && right_numeric)
        return compare_numbers(left, right);
    return left_numeric != right_numeric ? right_numeric - left_numeric : strcmp(a, b);
}

static int compare_prereleases(const char *a, const char *b)
{
    if (!*a || !*b)
        return !*a - !*b;

    g_auto(GStrv) left = g_strsplit(a, ".", -1);
    g_auto(GStrv) right = g_strsplit(b, ".", -1);
    for (size_t index = 0; left[index] && right[index]; index++) {
        const int order = compare_identifiers(left[index], right[index]);
        if (order)
            return order;
    }
    return compare_numbers(g_strv_length(left), g_strv_length(right));
}

static int compare(const struct chart_version *a, const struct chart_version *b)
{
    int order = 0;
    for (size_t index = 0; !order && index < G_N_ELEMENTS(a->numbers); index++)
        order = compare_numbers(a->numbers[index], b->numbers[index]);
    return order ? order : compare_prereleases(a->prerelease, b->prerelease);
}

bool chart_version_compare(const char *a, const char *b, int *out_order)
{
    struct chart_version left = { 0 };
    struct chart_version right = { 0 };
    if (!parse(a, &left) || !parse(b, &right))
        return false;
    *out_order = compare(&left, &right);
    return true;
}

bool chart_version_may_lower(const char *wanted, const char *installed)
{
    struct chart_version least = { 0 };
    struct chart_version most = { .numbers = { 0, G_MAXUINT64, G_MAXUINT64 } };
    return g_strcmp0(wanted, installed) != 0 &&
           (!parse(wanted, &least) || !parse(installed, &most) || compare(&least, &most) < 0);
}
