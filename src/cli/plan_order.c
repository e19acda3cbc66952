/* The order in which RolloutPolicies let the Clusters of a plan take a change. */
#include "plan_private.h"
#include "rollout_print.h"

static const struct rollout_policy *peek_place(const struct plan *plan, int *out_wave)
{
    return rollout_peek_policy(plan->proposal.snapshot, out_wave);
}

static int compare_places(const void *a, const void *b)
{
    int left_wave;
    int right_wave;
    const struct rollout_policy *left = peek_place(*(const struct plan *const *)a, &left_wave);
    const struct rollout_policy *right = peek_place(*(const struct plan *const *)b, &right_wave);
    if (!left || !right)
        return !left - !right;
    const int order = strcmp(left->record.name, right->record.name);
    return order ? order : left_wave - right_wave;
}

/* The sort is stable, so a wave's Clusters stay in name order. */
GPtrArray *plans_in_order(const GPtrArray *plans)
{
    GPtrArray *ordered = g_ptr_array_new();
    g_ptr_array_extend(ordered, (GPtrArray *)plans, NULL, NULL);
    g_ptr_array_sort(ordered, compare_places);
    return ordered;
}

/* The plans of many Clusters are made from one cache, so they share each policy's record. */
static GPtrArray *policies_of(const GPtrArray *plans)
{
    GPtrArray *policies = g_ptr_array_new();
    EACH (const struct plan, plan, plans) {
        const struct rollout_policy *policy = peek_place(plan, &(int){ 0 });
        if (policy && !g_ptr_array_find(policies, policy, NULL))
            g_ptr_array_add(policies, (void *)policy);
    }
    records_sort_by_name(policies);
    return policies;
}

static GPtrArray *plans_in(const GPtrArray *plans, const struct rollout_policy *policy, int wave)
{
    GPtrArray *members = g_ptr_array_new();
    int own;
    EACH (struct plan, plan, plans)
        if (peek_place(plan, &own) == policy && own == wave)
            g_ptr_array_add(members, plan);
    return members;
}

void plans_show_order(struct screen *screen, const GPtrArray *plans)
{
    g_autoptr(GPtrArray) policies = policies_of(plans);
    EACH (const struct rollout_policy, policy, policies) {
        screen_end_line(screen);
        screen_add(screen, STYLE_BOLD, "Order of " POLICY_KIND " %s", policy->record.name);
        screen_add_wrapped(screen, STYLE_WARNING, policy->paused ? ", which is paused" : "");
        for (int wave = 0; wave < policy->wave_count; wave++) {
            g_autoptr(GPtrArray) members = plans_in(plans, policy, wave);
            g_autofree char *pace = wave_describe_pace(policy, wave);
            screen_add(screen, STYLE_BUSY, "%*s%d. %s%s:", PLAN_INDENT, "", wave + 1, policy->waves[wave].name, pace);
            screen_add(screen, STYLE_WARNING, "%s", members->len == 0 ? " no Cluster of this plan" : "");
            plans_show_names(screen, STYLE_PLAIN, members, PLAN_INDENT + strlen("1."));
        }
    }
}

json_t *plans_order_to_json(const GPtrArray *plans)
{
    json_t *order = json_array();
    g_autoptr(GPtrArray) policies = policies_of(plans);
    EACH (const struct rollout_policy, policy, policies) {
        json_t *waves = json_array();
        for (int wave = 0; wave < policy->wave_count; wave++) {
            g_autoptr(GPtrArray) members = plans_in(plans, policy, wave);
            json_t *row = wave_to_json(policy, wave);
            json_object_set_new(row, "clusters", plans_names_to_json(members));
            json_array_append_new(waves, row);
        }
        json_array_append_new(order, json_pack("{so sb so}", "policy", json_safe_text(policy->record.name), "paused",
                                               policy->paused, "waves", waves));
    }
    return order;
}
