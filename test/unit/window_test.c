#include "capstan/base/clock.h"
#include "capstan/base/yaml.h"
#include "capstan/capi/safeguards.h"
#include "expect.h"

#define BERLIN "timeZone: Europe/Berlin"

static struct safeguards *parse_windows(const char *windows, GError **error)
{
    g_autofree char *text = g_strdup_printf("windows: [%s]", windows);
    json_auto_t *upgrade = yaml_to_json(text, strlen(text), NULL);
    assert_non_null(upgrade);
    return safeguards_parse(upgrade, "upgrade", error);
}

static void a_window_is_open_from_its_opening_for_its_duration(void **state)
{
    (void)state;
    static const struct {
        const char *windows;
        const char *now;
        const char *opens;
        const char *closes;
        const char *text;
    } rows[] = {
        { "{days: [Sat], start: '22:00', duration: 6h, " BERLIN "}", "2026-12-25T12:00:00Z", "2026-12-26T21:00:00Z",
          "2026-12-27T03:00:00Z", "Sat 2026-12-26 22:00 Europe/Berlin" },
        { "{days: [saturday], start: 1320, duration: 6h}", "2026-12-27T12:00:00Z", "2027-01-02T22:00:00Z",
          "2027-01-03T04:00:00Z", "Sat 2027-01-02 22:00 UTC" },
        { "{days: [TUES, Thurs], start: 9:00, duration: 90m, timeZone: utc}", "2026-12-29T12:00:00Z",
          "2026-12-31T09:00:00Z", "2026-12-31T10:30:00Z", "Thu 2026-12-31 09:00 UTC" },
        /* The day is the zone's own. */
        { "{days: [Mon], start: '00:00', duration: 1h, timeZone: Pacific/Kiritimati}", "2026-12-25T00:00:00Z",
          "2026-12-27T10:00:00Z", "2026-12-27T11:00:00Z", "Mon 2026-12-28 00:00 Pacific/Kiritimati" },
        { "{days: [Sun], start: '23:30', duration: 1h, timeZone: America/Los_Angeles}", "2026-12-28T02:00:00Z",
          "2026-12-28T07:30:00Z", "2026-12-28T08:30:00Z", "Sun 2026-12-27 23:30 America/Los_Angeles" },
        /* The clocks skip the start, repeat it, and change while it is open. */
        { "{start: '02:30', duration: 1h, " BERLIN "}", "2027-03-27T12:00:00Z", "2027-03-28T01:00:00Z",
          "2027-03-28T02:00:00Z", "Sun 2027-03-28 03:00 Europe/Berlin" },
        { "{start: '02:30', duration: 1h, " BERLIN "}", "2027-10-30T12:00:00Z", "2027-10-31T00:30:00Z",
          "2027-10-31T01:30:00Z", "Sun 2027-10-31 02:30 Europe/Berlin" },
        { "{start: '01:30', duration: 1h, timeZone: Europe/Dublin}", "2027-10-30T12:00:00Z", "2027-10-31T00:30:00Z",
          "2027-10-31T01:30:00Z", "Sun 2027-10-31 01:30 Europe/Dublin" },
        { "{start: '22:00', duration: 6h, " BERLIN "}", "2027-03-27T12:00:00Z", "2027-03-27T21:00:00Z",
          "2027-03-28T03:00:00Z", "Sat 2027-03-27 22:00 Europe/Berlin" },
        { "{start: '22:00', duration: 6h, " BERLIN "}", "2027-03-28T12:00:00Z", "2027-03-28T20:00:00Z",
          "2027-03-29T02:00:00Z", "Sun 2027-03-28 22:00 Europe/Berlin" },
        /* Two that overlap, the later one first. */
        { "{start: '12:00', duration: 2h, " BERLIN "}, {start: '10:00', duration: 2h}", "2027-01-05T00:00:00Z",
          "2027-01-05T10:00:00Z", "2027-01-05T13:00:00Z", "Tue 2027-01-05 10:00 UTC" },
        { "{days: [Fri], start: '18:00', duration: 62h}", "2027-01-05T00:00:00Z", "2027-01-08T18:00:00Z",
          "2027-01-11T08:00:00Z", "Fri 2027-01-08 18:00 UTC" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(safeguards_t) safeguards = parse_windows(rows[i].windows, NULL);
        assert_non_null(safeguards);
        const GPtrArray *windows = safeguards->windows;
        const int64_t opens_ms = clock_parse(rows[i].opens);
        const int64_t closes_ms = clock_parse(rows[i].closes);

        g_autofree char *text = NULL;
        const int64_t next_ms = windows_next_opening_ms(windows, clock_parse(rows[i].now), &text);
        expect_text(text, rows[i].text);
        assert_int_equal(next_ms, opens_ms);
        assert_true(windows_next_opening_ms(windows, opens_ms, NULL) > opens_ms);
        for (int64_t at_ms = opens_ms - 2 * HOUR_MS; at_ms < closes_ms + 2 * HOUR_MS; at_ms += 30 * MINUTE_MS) {
            assert_int_equal(windows_are_open(windows, at_ms), at_ms >= opens_ms && at_ms < closes_ms);
            assert_int_equal(windows_are_open(windows, at_ms - 1), at_ms > opens_ms && at_ms <= closes_ms);
        }
    }
}

static void without_windows_every_time_is_open(void **state)
{
    (void)state;
    g_autoptr(safeguards_t) safeguards = parse_windows("", NULL);
    assert_true(windows_are_open(safeguards->windows, 1));
    assert_true(windows_are_open(NULL, 1));
}

static void expect_refusal(const char *window, const char *part)
{
    g_autoptr(GError) error = NULL;
    assert_null(parse_windows(window, &error));
    expect_part(error->message, part);
}

static void a_wrong_window_is_named_with_its_fix(void **state)
{
    (void)state;
    expect_refusal("{duration: 1h}", "upgrade.windows[0].start is not set; write a time from \"00:00\"");
    expect_refusal("{start: '1:00'}", ".duration must say how long");
    expect_refusal("{start: '1:00', duration: 169h}", "at most 168h");
    expect_refusal("{start: '1:00', duration: 6}", ".duration must be a duration");
    expect_refusal("{start: '1:00', duration: 1h, days: []}", ".days must be a list that is not empty");
    expect_refusal("{start: '1:00', duration: 1h, days: [Mon-Fri]}", ".days[0] is \"Mon-Fri\"; write one of: Mon,");
    expect_refusal("{start: '1:00', duration: 1h, days: [Sat, S]}", ".days[1] is \"S\"");
    expect_refusal("{start: '1:00', duration: 1h, timezone: UTC}", ".timezone is unknown");

    static const char *const starts[] = { "22", "2200", "22.30", "'24:00'", "'9:60'", "'9:5'", "9:00pm", "''", "-60" };
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        g_autofree char *window = g_strdup_printf("{start: %s, duration: 1h}", starts[i]);
        expect_refusal(window, "; write a time from");
    }
}

static void a_zone_is_never_a_file_or_a_rule(void **state)
{
    (void)state;
    static const char *const zones[] = {
        "/usr/share/zoneinfo/UTC",
        "Europe/../UTC",
        ":Europe/Berlin",
        "localtime",
        "right/UTC",
        "UTC+2",
        "+02:00",
        "EST",
        "CET-1CEST,M3.5.0,M10.5.0/3",
        "Europe/Berln",
        "Europe//Berlin",
        "America/Argentina",
        "",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(zones); i++) {
        g_autofree char *window = g_strdup_printf("{start: '1:00', duration: 1h, timeZone: '%s'}", zones[i]);
        expect_refusal(window, "; write UTC, or an IANA name");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_is_open_from_its_opening_for_its_duration),
        cmocka_unit_test(without_windows_every_time_is_open),
        cmocka_unit_test(a_wrong_window_is_named_with_its_fix),
        cmocka_unit_test(a_zone_is_never_a_file_or_a_rule),
    };
    return cmocka_run_group_tests_name("window", tests, NULL, NULL);
}
