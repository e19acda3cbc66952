/* RolloutPolicies: each by itself, and then where they would put the Clusters in the files. */
#include "validate.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/addon_kinds.h"
#include "capstan/capi/rollout_policy.h"

/* The labels of a namespace are not in a Cluster's file. */
static bool is_certain(const struct rollout_policy *policy)
{
    return selector_is_empty(policy->namespace_selector);
}

static void report(struct validation *check, const struct origin *origin, const char *path, bool warning,
                   const char *text)
{
    findings_add(check->findings, origin->file->name, manifest_line_of(origin->object, path), warning,
                 peek_metadata(origin, "name"), text);
}

/* NULL if it is wrong. */
static struct record *read_policy(struct validation *check, const struct origin *origin)
{
    json_auto_t *object = yaml_node_to_json(origin->object);
    g_autofree char *problem = manifest_check_policy(object);
    g_autofree char *path = problem ? g_strndup(problem, strcspn(problem, " :")) : NULL;
    if (problem)
        report(check, origin, path, false, problem);
    return problem ? NULL : record_new(&rollout_policy_type, object);
}

static void check_waves(struct validation *check, const struct origin *origin, const struct rollout_policy *policy,
                        const GPtrArray *clusters)
{
    bool used[WAVE_LIMIT] = { false };
    bool any = false;
    EACH (const struct cluster, cluster, clusters) {
        if (!selector_matches(policy->cluster_selector, cluster->labels))
            continue;
        any = true;
        const int wave = policy_wave_of(policy, cluster->labels);
        g_autofree char *text = wave == NO_WAVE
                                    ? g_strdup_printf("it is in no wave of " POLICY_KIND
                                                      " %s; label it, or add a last wave without a selector",
                                                      policy->record.name)
                                    : NULL;
        if (text)
            report(check, check->clusters->pdata[cluster_index], "metadata.labels", true, text);
        else
            used[wave] = true;
    }
    if (!any && clusters->len > 0)
        report(check, origin, "spec.clusterSelector", true,
               "spec.clusterSelector selects no Cluster in the files; correct it, or label a Cluster");
    for (int wave = 0; any && wave < policy->wave_count; wave++) {
        g_autofree char *path = g_strdup_printf("spec.waves[%d]", wave);
        g_autofree char *text =
            g_strdup_printf("wave %s selects no Cluster in the files, and a wave that selects none holds "
                            "every change; correct its selector, label a Cluster, or remove the wave",
                            policy->waves[wave].name);
        if (!used[wave])
            report(check, origin, path, true, text);
    }
}

/* Two namespaceSelectors that differ are taken to keep their policies apart. */
static void check_overlap(struct validation *check, const struct origin *origin, const struct cluster *cluster,
                          const GPtrArray *policies)
{
    g_autoptr(GPtrArray) selecting = g_ptr_array_new();
    EACH (struct rollout_policy, policy, policies) {
        if (!selector_matches(policy->cluster_selector, cluster->labels))
            continue;
        EACH (const struct rollout_policy, earlier, selecting) {
            const bool certain = is_certain(policy) && is_certain(earlier);
            if (text_equal(earlier->record.name, policy->record.name) ||
                (!is_certain(policy) && !is_certain(earlier) &&
                 !json_equal(policy->namespace_selector, earlier->namespace_selector)))
                continue;
            g_autofree char *text = g_strdup_printf(
                "the RolloutPolicies %s and %s both select it%s; change a selector or a label", earlier->record.name,
                policy->record.name, certain ? "" : ", if namespaceSelector selects its namespace");
            report(check, origin, "metadata.labels", !certain, text);
            return;
        }
        g_ptr_array_add(selecting, policy);
    }
}

void validate_policies(struct validation *check)
{
    g_autoptr(GPtrArray) clusters = records_new();
    EACH (const struct origin, origin, check->policies->len > 0 ? check->clusters : NULL) {
        json_auto_t *object = yaml_node_to_json(origin->object);
        g_ptr_array_add(clusters, record_new(&cluster_type, object));
    }
    g_autoptr(GPtrArray) policies = records_new();
    EACH (const struct origin, origin, check->policies) {
        check->checked++;
        struct record *policy = read_policy(check, origin);
        if (!policy)
            continue;
        g_ptr_array_add(policies, policy);
        check_waves(check, origin, (const struct rollout_policy *)policy, clusters);
    }
    EACH (const struct cluster, cluster, clusters)
        check_overlap(check, check->clusters->pdata[cluster_index], cluster, policies);
}
