/* Reading the RolloutPolicies, and where they place a Cluster. */
#include "capstan/capi/drain_rule.h"
#include "capstan/controller/observe.h"

GPtrArray *observe_policies(struct pass *pass, enum source source, GError **error)
{
    if (!pass->installation.rollouts)
        return records_new();

    if (source == SOURCE_CACHE) {
        struct store *store = cache_peek_store(pass->cache, KIND_ROLLOUT_POLICY, NULL);
        GPtrArray *policies = store_synced(store) ? store_all(store, NULL) : NULL;
        if (policies)
            records_sort_by_name(policies);
        else
            fail(error, ERROR_UNAVAILABLE, "the RolloutPolicies have not been listed yet");
        return policies;
    }

    const struct resource resource = kind_resource(KIND_ROLLOUT_POLICY, &pass->installation);
    GError *cause = NULL;
    GPtrArray *policies = api_list(pass->api, &resource, &(struct selector){ 0 }, &cause);
    return tolerate_absence_take(cause, error) && !policies ? records_new() : policies;
}

void observe_placement(struct pass *pass, struct snapshot *snapshot)
{
    g_autoptr(GError) error = NULL;
    snapshot->policies = observe_policies(pass, snapshot->source, &error);
    g_autoptr(record_t) namespace =
        policies_ask_of_namespace(snapshot->policies, snapshot->cluster->labels)
            ? pass_get(pass, snapshot->source, KIND_NAMESPACE, NULL, pass->namespace, &error)
            : NULL;

    /* Someone who may read a Cluster need not be allowed to read the policies. */
    if (error)
        snapshot->placement = placement_new_unread(snapshot->cluster, snapshot->onlooker ? NULL : error->message);
    else
        snapshot->placement = placement_new(snapshot->cluster, snapshot->policies,
                                            namespace ? ((const struct labelled *)namespace)->labels : NULL);
}
