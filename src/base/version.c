#include "capstan/base/version.h"

#include <glib.h>
#include <string.h>

enum {
    NUMBER_LIMIT = 99999,
};

static bool read_number(const char **cursor, int *out)
{
    const char *at = *cursor;
    int number = 0;
    while (*at >= '0' && *at <= '9' && number <= NUMBER_LIMIT)
        number = number * 10 + (*at++ - '0');
    if (at == *cursor || number > NUMBER_LIMIT)
        return false;

    *cursor = at;
    *out = number;
    return true;
}

static bool skip(const char **cursor, char expected)
{
    if (**cursor != expected)
        return false;
    (*cursor)++;
    return true;
}

bool version_parse(const char *text, struct version *out)
{
    if (!text)
        return false;

    struct version version = { 0 };
    skip(&text, 'v');
    if (!read_number(&text, &version.major) || !skip(&text, '.') || !read_number(&text, &version.minor))
        return false;
    if (skip(&text, '.') && !read_number(&text, &version.patch))
        return false;
    if (*text != '\0' && *text != '-' && *text != '+')
        return false;

    *out = version;
    return true;
}

int version_minors_between(struct version from, struct version to)
{
    if (from.major != to.major)
        return to.major > from.major ? NUMBER_LIMIT : -NUMBER_LIMIT;
    return to.minor - from.minor;
}

int version_compare(struct version a, struct version b)
{
    const int minors = version_minors_between(b, a);
    return minors != 0 ? minors : a.patch - b.patch;
}

bool version_text_at_least(const char *text, const char *minimum)
{
    struct version have;
    struct version need;
    return version_parse(text, &have) && version_parse(minimum, &need) && version_compare(have, need) >= 0;
}

bool version_text_same(const char *a, const char *b)
{
    struct version left;
    struct version right;
    return version_parse(a, &left) && version_parse(b, &right) && version_compare(left, right) == 0;
}

bool version_text_equal(const char *a, const char *b)
{
    return a && b && g_str_equal(a + (*a == 'v'), b + (*b == 'v'));
}

static bool is_prerelease(const char *suffix)
{
    return g_str_has_prefix(suffix, "-alpha") || g_str_has_prefix(suffix, "-beta") || g_str_has_prefix(suffix, "-rc");
}

/* Suffixes that differ in their numbers alone, as "+k3s1" and "+k3s2" do, are ordered by those. */
static enum version_order order_builds(const char *have, const char *want)
{
    enum version_order order = VERSION_UNCLEAR;
    while (*have || *want) {
        if (g_ascii_isdigit(*have) && g_ascii_isdigit(*want)) {
            const guint64 a = g_ascii_strtoull(have, (char **)&have, 10);
            const guint64 b = g_ascii_strtoull(want, (char **)&want, 10);
            if (order == VERSION_UNCLEAR && a != b)
                order = a < b ? VERSION_BEHIND : VERSION_REACHED;
        } else if (*have++ != *want++) {
            return VERSION_UNCLEAR;
        }
    }
    return order == VERSION_UNCLEAR ? VERSION_REACHED : order;
}

enum version_order version_text_order(const char *kubelet, const char *wanted)
{
    struct version running;
    struct version goal;
    if (!version_parse(kubelet, &running) || !version_parse(wanted, &goal))
        return VERSION_BEHIND;
    const int order = version_compare(running, goal);
    if (order != 0)
        return order > 0 ? VERSION_REACHED : VERSION_BEHIND;

    const char *have = kubelet + strcspn(kubelet, "+-");
    const char *want = wanted + strcspn(wanted, "+-");
    if (!*have && !*want)
        return VERSION_REACHED; /* nearly always, and a decision asks many times for each Machine */

    const bool names_patch = strchr(wanted, '.') != g_strrstr_len(wanted, want - wanted, ".");
    if (is_prerelease(have) != is_prerelease(want) && names_patch)
        return is_prerelease(have) ? VERSION_BEHIND : VERSION_REACHED;
    if (is_prerelease(have) && is_prerelease(want) && have[1] != want[1])
        return have[1] < want[1] ? VERSION_BEHIND : VERSION_REACHED; /* alpha, beta, rc */
    return *want ? order_builds(have, want) : VERSION_REACHED;
}
