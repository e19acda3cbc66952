#include "capstan/rollout/publish.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

/* A policy that is wrong may select every Cluster, and must not leave a record on each. */
static bool is_in_a_wave(const struct snapshot *snapshot)
{
    EACH (const struct rollout_policy, policy, snapshot->placement ? snapshot->placement->policies : NULL)
        if (!policy->error)
            return true;
    return false;
}

void publish_standing(struct changes *changes, const struct snapshot *snapshot, const struct standing *standing,
                      int64_t now_ms)
{
    const struct cluster *cluster = snapshot->cluster;
    const struct standing *stored = cluster->standing;
    if (cluster->paused || cluster->record.deleting || (stored ? !stored->stored.understood : !is_in_a_wave(snapshot)))
        return;

    g_autofree char *text = standing ? standing_format(standing) : NULL;
    changes_annotate(changes, &snapshot->cluster_resource, &cluster->record, CAPSTAN_ROLLOUT,
                     stored ? stored->stored.text : NULL, text);
    const int64_t expiry_ms = standing ? standing_expiry_ms(standing) : 0;
    if (expiry_ms > now_ms)
        changes_again(changes, expiry_ms - now_ms);
}

void publish_status(struct changes *changes, const struct rollout_policy *policy, json_t *status)
{
    static const char *const events[POLICY_STATE_COUNT] = { "RolloutSettled", "RolloutProgressing", "RolloutPaused",
                                                            "RolloutHalted", "RolloutInvalid" };
    if (json_equal(status, policy->status))
        return;

    /* After a conflict the change that won brings another pass. */
    const struct resource resource = kind_resource(KIND_ROLLOUT_POLICY, &(struct installation){ 0 });
    g_autofree char *path = resource_path(&resource, NULL, policy->record.name);
    changes_write_take(changes, API_MANAGEMENT, API_JSON_PATCH, g_strconcat(path, "/status", NULL),
                       json_pack("[{ss ss ss} {ss ss sO}]", "op", "replace", "path", "/metadata/resourceVersion",
                                 "value", policy->record.resource_version, "op", "add", "path", "/status", "value",
                                 status))
        ->harmless = HARMLESS(ERROR_CONFLICT) | HARMLESS(ERROR_NOT_FOUND);

    /* A change's first counts are from before most of its Clusters have been asked, and an Event would keep them. */
    const char *state = json_peek_entry(status, "state");
    const char *news = text_equal(state, policy_state_names[POLICY_PROGRESSING])
                           ? json_peek_entry(json_array_get(json_object_get(status, "changes"), 0), "title")
                           : json_peek_entry(status, "message");
    for (enum policy_state each = 0; each < POLICY_STATE_COUNT; each++)
        if (text_equal(state, policy_state_names[each]) && !text_equal(state, json_peek_entry(policy->status, "state")))
            changes_event_take(changes, &resource, &policy->record,
                               each >= POLICY_HALTED ? EVENT_WARNING : EVENT_NORMAL, events[each],
                               blocker_new(REASON_NONE, "%s", news));
}

int publish_sum(const json_t *status, const char *count)
{
    int sum = 0;
    size_t i;
    size_t j;
    const json_t *change;
    const json_t *wave;
    json_array_foreach (json_object_get(status, "changes"), i, change)
        json_array_foreach (json_object_get(change, "waves"), j, wave)
            sum += (int)json_integer_or(wave, count, 0);
    return sum;
}
