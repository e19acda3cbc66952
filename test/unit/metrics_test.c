#include "capstan/base/metrics.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static void assert_line(const char *line)
{
    g_autofree char *text = metrics_render();
    g_autofree char *whole = g_strconcat("\n", line, "\n", NULL);
    if (!strstr(text, whole))
        fail_msg("no line %s in:\n%s", line, text);
}

static void series_are_kept_apart_by_their_labels(void **state G_GNUC_UNUSED)
{
    metric_add(METRIC_API_REQUESTS, LABELS("management", "GET", "200"), 1);
    metric_add(METRIC_API_REQUESTS, LABELS("management", "GET", "404"), 1);
    metric_add(METRIC_API_REQUESTS, LABELS("management", "GET", "200"), 1234567);
    assert_line("capstan_api_requests_total{site=\"management\",verb=\"GET\",code=\"200\"} 1234568");
    assert_line("capstan_api_requests_total{site=\"management\",verb=\"GET\",code=\"404\"} 1");

    metric_set(METRIC_QUEUE_DEPTH, NO_LABELS, 5);
    metric_add(METRIC_QUEUE_DEPTH, NO_LABELS, -2);
    assert_line("capstan_queue_depth 3");

    metric_set(METRIC_ADDONS, LABELS("a\"b\\c\n"), 1);
    assert_line("capstan_addons{state=\"a\\\"b\\\\c\\n\"} 1");
}

static void buckets_are_cumulative(void **state G_GNUC_UNUSED)
{
    metric_observe(METRIC_HOOK_SECONDS, LABELS("H", "hold"), 0.25);
    metric_observe(METRIC_HOOK_SECONDS, LABELS("H", "hold"), 20);
    assert_line("capstan_hook_duration_seconds_bucket{hook=\"H\",outcome=\"hold\",le=\"0.1\"} 0");
    assert_line("capstan_hook_duration_seconds_bucket{hook=\"H\",outcome=\"hold\",le=\"0.25\"} 1");
    assert_line("capstan_hook_duration_seconds_bucket{hook=\"H\",outcome=\"hold\",le=\"10\"} 1");
    assert_line("capstan_hook_duration_seconds_bucket{hook=\"H\",outcome=\"hold\",le=\"+Inf\"} 2");
    assert_line("capstan_hook_duration_seconds_sum{hook=\"H\",outcome=\"hold\"} 20.25");
    assert_line("capstan_hook_duration_seconds_count{hook=\"H\",outcome=\"hold\"} 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(series_are_kept_apart_by_their_labels),
        cmocka_unit_test(buckets_are_cumulative),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
