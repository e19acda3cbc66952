#include "capstan/controller/rollouts.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/log.h"
#include "capstan/base/metrics.h"
#include "capstan/base/text.h"
#include "capstan/capi/drain_rule.h"
#include "capstan/capi/names.h"
#include "capstan/controller/observe.h"
#include "capstan/rollout/ledger.h"
#include "capstan/rollout/publish.h"

#include <pthread.h>

#define STATUS_INTERVAL_MS SECOND_MS
#define RELIST_INTERVAL_MS MINUTE_MS

struct rollouts {
    struct cache *cache;
    struct queue *work;
    pthread_mutex_t lock; /* for the ledger */
    struct ledger *ledger;

    /* Only the pass under ROLLOUTS_KEY uses these. */
    GPtrArray *counted; /* the policies that have series in the gauges */
    int64_t listed_ms;
    int64_t written_ms;
    bool complained;
};

struct rollouts *rollouts_new(struct cache *cache, struct queue *work)
{
    struct rollouts *rollouts = g_new(struct rollouts, 1);
    *rollouts = (struct rollouts){
        .cache = cache,
        .work = work,
        .ledger = ledger_new(cache_peek_options(cache)->namespace != NULL),
        .counted = records_new(),
    };
    pthread_mutex_init(&rollouts->lock, NULL);
    return rollouts;
}

void rollouts_free(struct rollouts *rollouts)
{
    ledger_free(rollouts->ledger);
    g_ptr_array_unref(rollouts->counted);
    pthread_mutex_destroy(&rollouts->lock);
    g_free(rollouts);
}

void rollouts_forget(struct rollouts *rollouts, const char *key)
{
    pthread_mutex_lock(&rollouts->lock);
    const bool changed = ledger_forget(rollouts->ledger, key);
    pthread_mutex_unlock(&rollouts->lock);
    if (changed)
        queue_add(rollouts->work, ROLLOUTS_KEY);
}

bool rollouts_report(struct rollouts *rollouts, struct pass *pass, const struct snapshot *snapshot,
                     const struct courses *courses, struct changes *changes, GError **error)
{
    const struct cluster *cluster = snapshot->cluster;
    if (snapshot->placement && !snapshot->placement->policies)
        return true;

    const int64_t now_ms = clock_now_ms();
    g_autoptr(standing_t) standing =
        snapshot->placement && !cluster->record.deleting ? standing_advance(cluster, courses, now_ms) : NULL;
    pthread_mutex_lock(&rollouts->lock);
    const struct receipt receipt =
        ledger_report(rollouts->ledger, &(struct report){ snapshot, courses, standing }, now_ms);
    pthread_mutex_unlock(&rollouts->lock);
    if (receipt.changed)
        queue_add(rollouts->work, ROLLOUTS_KEY);

    /* A write of Capstan's has changed the Cluster's resourceVersion, and brings another pass. */
    if (pass->cluster_written || (standing && !courses->nodes))
        return true;

    /* A cache may say no; only a live read says yes. It may not show yet that the policy is paused. */
    g_autoptr(GPtrArray) live = receipt.admits ? observe_policies(pass, SOURCE_LIVE, error) : NULL;
    if (receipt.admits && !(live && policies_same(live, snapshot->policies)))
        return live != NULL;
    publish_standing(changes, snapshot, standing, now_ms);
    return true;
}

static GPtrArray *list_clusters(struct pass *pass, GError **error)
{
    struct resource clusters = kind_resource(KIND_CLUSTER, &pass->installation);
    clusters.type = &labelled_type;
    clusters.metadata_only = true;
    return api_list(pass->api, &clusters, &(struct selector){ .namespace = pass->options->namespace }, error);
}

/* Has the ledger's sums be for these policies. */
static bool keep_ledger(struct rollouts *rollouts, struct pass *pass, const GPtrArray *policies, GError **error)
{
    pthread_mutex_lock(&rollouts->lock);
    const bool current = ledger_is_for(rollouts->ledger, policies);
    const bool complete = ledger_is_complete(rollouts->ledger);
    pthread_mutex_unlock(&rollouts->lock);
    if (current && (complete || clock_monotonic_ms() < rollouts->listed_ms + RELIST_INTERVAL_MS))
        return true;

    if (current)
        log_warning(NULL,
                    "rollouts wait until every Cluster has been placed in its wave; see the Clusters' conditions");
    g_autoptr(GPtrArray) clusters = policies->len > 0 ? list_clusters(pass, error) : records_new();
    if (!clusters)
        return false;
    rollouts->listed_ms = clock_monotonic_ms();
    pthread_mutex_lock(&rollouts->lock);
    if (current)
        ledger_relist(rollouts->ledger, clusters);
    else
        ledger_restart(rollouts->ledger, policies, clusters);
    pthread_mutex_unlock(&rollouts->lock);
    EACH (const struct record, cluster, clusters)
        cache_enqueue_known(rollouts->cache, cluster->namespace, cluster->name);
    return true;
}

static void review(struct rollouts *rollouts, struct changes *later)
{
    const int64_t now_ms = clock_now_ms();
    g_autoptr(GPtrArray) keys = ARRAY_OWNING(g_free);
    pthread_mutex_lock(&rollouts->lock);
    const int64_t next_ms = ledger_review(rollouts->ledger, keys, now_ms);
    const bool complete = ledger_is_complete(rollouts->ledger);
    pthread_mutex_unlock(&rollouts->lock);

    EACH (const char, key, keys)
        queue_add(rollouts->work, key);
    if (next_ms)
        changes_again(later, next_ms - now_ms);
    if (!complete)
        changes_again(later, RELIST_INTERVAL_MS);
}

static void count(const char *policy, const json_t *status)
{
    for (size_t i = 0; i < POLICY_STATE_COUNT; i++) {
        g_autofree char *label = g_ascii_strdown(policy_state_names[i], -1);
        metric_set(METRIC_ROLLOUT_STATE, LABELS(policy, label),
                   text_equal(json_peek_entry(status, "state"), policy_state_names[i]));
    }
    metric_set(METRIC_ROLLOUT_CLUSTERS, LABELS(policy, "waiting"), publish_sum(status, "waiting"));
    metric_set(METRIC_ROLLOUT_CLUSTERS, LABELS(policy, "in_progress"), publish_sum(status, "inProgress"));
    metric_set(METRIC_ROLLOUT_CLUSTERS, LABELS(policy, "failed"), publish_sum(status, "failed"));
}

static void remove_series(const char *policy)
{
    metric_remove(METRIC_ROLLOUT_STATE, LABELS(policy));
    metric_remove(METRIC_ROLLOUT_CLUSTERS, LABELS(policy));
}

static void forget_series(struct rollouts *rollouts, GPtrArray *policies)
{
    EACH (const struct record, old, rollouts->counted) {
        bool stays = false;
        EACH (const struct record, policy, policies)
            stays |= text_equal(policy->name, old->name);
        if (!stays)
            remove_series(old->name);
    }
    g_ptr_array_unref(rollouts->counted);
    rollouts->counted = g_ptr_array_ref(policies);
}

/* A confined Capstan sees only part of the Clusters, and several may share one policy. */
static void publish(struct rollouts *rollouts, const struct rollout_policy *policy, const struct actor *actor,
                    GError **error)
{
    pthread_mutex_lock(&rollouts->lock);
    json_auto_t *status = ledger_status(rollouts->ledger, policy, clock_now_ms());
    pthread_mutex_unlock(&rollouts->lock);
    g_auto(pass_t) pass = pass_begin(rollouts->cache, "", policy->record.name);
    if (status && pass.options->namespace && json_integer_or(status, "clusters", 0) == 0)
        remove_series(policy->record.name); /* it is for other namespaces */
    else if (status)
        count(policy->record.name, status);
    if (!status || pass.options->namespace)
        return;

    g_autoptr(changes_t) changes = changes_new();
    publish_status(changes, policy, status);
    changes_apply(&pass, changes, actor, *error ? NULL : error);
    if (changes->writes->len > 0)
        rollouts->written_ms = clock_monotonic_ms();
}

struct reconcile_result rollouts_reconcile(struct rollouts *rollouts, const struct actor *actor)
{
    g_auto(pass_t) pass = pass_begin(rollouts->cache, "", "");
    g_autoptr(GPtrArray) policies = observe_policies(&pass, SOURCE_CACHE, NULL);
    if (!policies)
        return (struct reconcile_result){ 0 }; /* their watch brings another pass, and tells of any trouble */

    g_autoptr(GError) error = NULL;
    g_autoptr(changes_t) later = changes_new();
    forget_series(rollouts, policies);
    if (keep_ledger(rollouts, &pass, policies, &error))
        review(rollouts, later);

    const int64_t early_ms =
        rollouts->written_ms ? rollouts->written_ms + STATUS_INTERVAL_MS - clock_monotonic_ms() : 0;
    if (early_ms > 0)
        changes_again(later, early_ms);
    EACH (const struct rollout_policy, policy, early_ms > 0 ? NULL : policies)
        publish(rollouts, policy, actor, &error);

    if (error && !rollouts->complained && !api_interrupted(pass.api))
        log_warning(NULL, "cannot reconcile the RolloutPolicies: %s", error->message);
    rollouts->complained = error != NULL;
    return (struct reconcile_result){ .failed = error != NULL, .again_ms = later->again_ms };
}
