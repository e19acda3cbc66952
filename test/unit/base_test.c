/* Versions, durations, times and text. */
#include "capstan/base/clock.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"
#include "expect.h"

static void versions_compare_by_three_numbers(void **state)
{
    (void)state;
    assert_true(version_text_at_least("v1.10.0", "v1.9.9"));
    assert_true(version_text_same("v1.33.2+k3s1", "1.33.2-eks-1"));
    assert_true(version_text_same("1.33", "v1.33.0"));
    assert_false(version_text_at_least("v1.33.1", "v1.33.2"));
    assert_false(version_text_equal("v1.33.2+k3s1", "v1.33.2"));

    static const char *const wrong[] = { NULL, "", "v1", "1.", "1.33.", "1.33.2.1", "1.33x", " 1.33", "1.99999999999" };
    struct version version;
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_false(version_parse(wrong[i], &version));
}

static void durations_are_gos(void **state)
{
    (void)state;
    int64_t ms = 0;
    assert_true(duration_parse("1h30m0.5s20ms", &ms));
    assert_int_equal(ms, 90 * MINUTE_MS + 520);

    static const char *const wrong[] = {
        NULL, "", "30", "m", "-1m", "1d", "1e3s", "0x1s", "1..2s", "1m ", "99999999h"
    };
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_false(duration_parse(wrong[i], &ms));
}

static void times_are_rfc_3339(void **state)
{
    (void)state;
    const int64_t ms = INT64_C(1800000000120);
    g_autofree char *text = clock_format(ms);
    expect_text(text, "2027-01-15T08:00:00.120Z");
    assert_int_equal(clock_parse(text), ms);
    assert_int_equal(clock_parse("2027-01-15T09:30:00.120999+01:30"), ms);
    assert_int_equal(clock_parse("2027-01-15T08:00:00"), 0);
    assert_int_equal(clock_parse("0027-01-15T08:00:00.100Z"), 0);
    assert_int_equal(clock_parse("9999-12-31T23:59:59-01:00"), 0);
}

static void text_is_made_safe_to_show(void **state)
{
    (void)state;
    g_autofree char *line = text_one_line("a\nb\033[31m\xff", 40);
    expect_text(line, "a b [31m\xef\xbf\xbd");
    g_autofree char *cut = text_one_line("ééééé", 8);
    expect_text(cut, "éé...");
}

static void long_names_stay_valid_and_distinct(void **state)
{
    (void)state;
    g_autofree char *one = text_shorten_name("abcdefgh-ijklmnopqrstuvwxyz-1", 20);
    g_autofree char *two = text_shorten_name("abcdefgh-ijklmnopqrstuvwxyz-2", 20);
    assert_true(text_is_dns_label(one) && strlen(one) <= 20);
    assert_string_not_equal(one, two);

    assert_true(text_is_dns_subdomain("a.b-c.d"));
    static const char *const wrong[] = { NULL, "", "a.", "a..b", "-a", "A", "a/b", ".." };
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_false(text_is_dns_subdomain(wrong[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_compare_by_three_numbers),
        cmocka_unit_test(durations_are_gos),
        cmocka_unit_test(times_are_rfc_3339),
        cmocka_unit_test(text_is_made_safe_to_show),
        cmocka_unit_test(long_names_stay_valid_and_distinct),
    };
    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
