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

static unsigned count_lines(const char *prefix)
{
    g_autofree char *text = metrics_render();
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    unsigned count = 0;
    for (char **line = lines; *line; line++)
        count += g_str_has_prefix(*line, prefix) ? 1 : 0;
    return count;
}

static void removing_takes_the_series_that_begin_with_the_labels(void **state G_GNUC_UNUSED)
{
    metric_remove(METRIC_ROLLOUT_STATE, LABELS("never set"));
    for (int i = 0; i < 200; i++) {
        g_autofree char *policy = g_strdup_printf("p%d", i);
        metric_set(METRIC_ROLLOUT_STATE, LABELS(policy, "halted"), 0);
        metric_set(METRIC_ROLLOUT_STATE, LABELS(policy, "settled"), 1);
    }

    metric_remove(METRIC_ROLLOUT_STATE, LABELS("p1"));
    metric_remove(METRIC_ROLLOUT_STATE, LABELS("p2", "halted"));
    metric_remove(METRIC_ROLLOUT_STATE, LABELS("p3", "paused"));
    assert_int_equal(count_lines("capstan_rollout_policy_state{"), 397);
    assert_int_equal(count_lines("capstan_rollout_policy_state{policy=\"p1\""), 0);
    assert_line("capstan_rollout_policy_state{policy=\"p2\",state=\"settled\"} 1");

    metric_remove(METRIC_ROLLOUT_STATE, NO_LABELS);
    assert_int_equal(count_lines("capstan_rollout_policy_state"), 0);
    assert_int_equal(count_lines("# TYPE capstan_rollout_policy_state"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(series_are_kept_apart_by_their_labels),
        cmocka_unit_test(buckets_are_cumulative),
        cmocka_unit_test(removing_takes_the_series_that_begin_with_the_labels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
