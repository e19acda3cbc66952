/* One line that a user typed, as everything that such a line can be. */
#include "capstan/addons/resolution.h"
#include "capstan/base/clock.h"
#include "capstan/base/text.h"
#include "capstan/capi/option.h"
#include "capstan/capi/settings.h"
#include "fuzz.h"

static void read_option(const char *text)
{
    g_autoptr(GError) error = NULL;
    struct option option;
    const bool parsed = option_parse(text, &option, &error);
    ASSERT_EITHER(parsed, error);
    if (!parsed)
        return;

    struct option again;
    g_assert(option_parse(option.text, &again, NULL) && text_equal(option.text, again.text));
    g_free(option.text);
    g_free(again.text);
}

static void read_versions(const char *text)
{
    struct version version;
    g_assert(version_parse(text, &version) == version_text_same(text, text));

    int forth = 0;
    int back = 0;
    if (chart_version_compare(text, "1.2.3-rc.1", &forth))
        g_assert(chart_version_compare("1.2.3-rc.1", text, &back) && (forth < 0) == (back > 0));
}

static void fuzz(const char *bytes, size_t length)
{
    g_autofree char *text = g_strndup(bytes, length);
    read_option(text);
    read_versions(text);
    skip_parse(text, &(struct skip){ 0 }, NULL);
    g_free(placeholders_expand(text, "v1.33.2"));
    clock_parse(text);

    int64_t duration_ms = 0;
    g_assert(!duration_parse(text, &duration_ms) || duration_ms >= 0);
    g_autofree char *line = text_one_line(text, 40);
    g_assert(strlen(line) <= 40 && g_utf8_validate(line, -1, NULL) && !strchr(line, '\n'));
}
