/* The input as a Cluster's capstan/rollout record, and as a RolloutPolicy with its status. */
#include "../../src/cli/rollout_print.h"
#include "capstan/base/scan.h"
#include "capstan/base/text.h"
#include "capstan/capi/standing.h"
#include "fuzz.h"

/* What is understood must stay so, and must not change when it is written a second time. */
static void read_standing(const char *text)
{
    g_autoptr(standing_t) first = standing_parse(text);
    if (!first->stored.understood)
        return;
    g_autofree char *written = standing_format(first);
    g_autoptr(standing_t) again = standing_parse(written);
    g_autofree char *rewritten = standing_format(again);
    g_assert(again->stored.understood && text_equal(written, rewritten));
}

static void read_policy(const json_t *object)
{
    g_autoptr(GPtrArray) policies = records_new();
    g_ptr_array_add(policies, record_new(&rollout_policy_type, object));
    const struct rollout_policy *policy = policies->pdata[0];
    ASSERT_EITHER(policy->wave_count, policy->error);
    const json_t *labels = json_object_get(json_object_get(object, "metadata"), "labels");
    policy_selects(policy, labels, labels);
    g_assert(policy_wave_of(policy, labels) < policy->wave_count);
    for (int wave = 0; wave < policy->wave_count; wave++)
        g_assert(wave_slots(&policy->waves[wave], 0) >= 1 && policy->waves[wave].soak_ms >= 0);

    g_autoptr(GPtrArray) views = rollout_views_stored(policies);
    g_auto(screen_t) screen = { .text = g_string_new(NULL) };
    rollout_show(&screen, views->pdata[0]);
    json_auto_t *json = rollout_to_json(views->pdata[0]);
    g_assert(json && !strchr(screen.text->str, '\033'));
}

static void fuzz(const char *bytes, size_t length)
{
    g_autofree char *text = g_strndup(bytes, length);
    read_standing(text);
    json_auto_t *object = scan_document(bytes, length, NULL);
    if (object)
        read_policy(object);
}
