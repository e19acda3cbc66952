/* A mirror's NAME.sha256. A regular expression is the second opinion on what it holds. */
#include "../../src/node/checksum.h"
#include "fuzz.h"

static bool starts_with_checksum(const char *text)
{
    static GRegex *pattern;
    if (!pattern)
        pattern = g_regex_new("^[0-9a-f]{64}(?![0-9a-f])", G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
    return g_regex_match(pattern, text, 0, NULL);
}

static void fuzz(const char *bytes, size_t length)
{
    g_autofree char *text = g_strndup(bytes, length);
    struct checksum sum = { "untouched" };
    const bool accepted = checksum_parse(bytes, length, &sum);
    g_assert(accepted == starts_with_checksum(text));

    g_autofree char *wanted = accepted ? g_ascii_strdown(text, CHECKSUM_DIGITS) : g_strdup("untouched");
    g_assert(strcmp(sum.hex, wanted) == 0);
}
