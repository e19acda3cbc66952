/* What an operation is refused for, before it touches a Machine. */
#include "../executors/executor.h"
#include "check.h"

enum {
    KUBELET_SKEW_LIMIT = 3, /* the minors by which Kubernetes lets a kubelet trail the API server */
};

struct blocker *check_has_nodes(const struct query *query)
{
    const struct subject *group = query->group;
    if (group != query->operation->subject || !group->group->control_plane ||
        !snapshot_is_hosted(query->engine->snapshot))
        return NULL;
    return SUBJECT_BLOCKER(group, REASON_INVALID_REQUEST,
                           "this control plane has no Machines to upgrade in place; change its spec.version instead");
}

/* Whether earlier requests have brought the control plane within reach of the version. A Machine that is further behind
 * has then been left out of them, and is taken one minor at a time. */
static bool has_come_near(const struct engine *engine, const struct goal *goal)
{
    EACH (const struct node, node, engine->control_plane->nodes)
        if (node->machine->last_upgrade && node->machine->kubelet && !goal_is_far(goal, node->machine))
            return true;
    return false;
}

static struct blocker *kubelet_skew(const struct query *query, const struct machine *machine, struct version wanted)
{
    const struct operation *operation = query->operation;
    struct version running;
    if (machine->record.deleting || !goal_covers(&operation->goal, machine) ||
        !version_parse(machine->kubelet, &running))
        return NULL;

    /* A version leaves a Machine that is ahead alone; a snap option would be installed on it. */
    const int minors = version_minors_between(running, wanted);
    if (minors < 0 && !operation->goal.declared && operation->goal.scope != SCOPE_CATCH_UP)
        return MACHINE_BLOCKER(machine, REASON_VERSION_SKEW,
                               "Machine %s runs kubelet %s, so %s would downgrade it; ask for %d.%d or later",
                               machine->record.name, machine->kubelet, operation->record->value, running.major,
                               running.minor);

    const struct goal *goal = &operation->goal;
    const bool may_be_far = goal->scope == SCOPE_CATCH_UP ||
                            (goal->declared ? executor_may_skip_minors(operation->settings, machine->control_plane)
                                            : minors <= KUBELET_SKEW_LIMIT && has_come_near(query->engine, goal));
    if (minors > 1 && !may_be_far)
        return MACHINE_BLOCKER(machine, REASON_VERSION_SKEW,
                               "Machine %s runs kubelet %s, so %s would skip a minor version; go to %d.%d first",
                               machine->record.name, machine->kubelet, operation->record->value, running.major,
                               running.minor + 1);
    if (!executor_needs_interim(operation, machine))
        return NULL;

    struct goal interim;
    struct blocker *refusal = executor_interim_goal(query->engine->snapshot, operation, machine, &interim);
    goal_clear(&interim);
    return blocker_prefix(refusal, "Machine %s has to go one minor version at a time, but ", machine->record.name);
}

struct blocker *check_version_skew(const struct query *query)
{
    struct version wanted;
    struct blocker *skew = NULL;
    EACH (const struct node, node, query->group->nodes)
        if (!skew && version_parse(query->version, &wanted))
            skew = kubelet_skew(query, node->machine, wanted);
    return skew;
}

/* The kubelet's version on a Machine is a copy, which lags while Cluster API cannot reach the node. */
struct blocker *check_release_skew(const struct query *query)
{
    if (query->operation->goal.declared || query->operation->goal.scope == SCOPE_CATCH_UP || !query->version)
        return NULL;
    EACH (const struct node, node, query->group->nodes) {
        const struct machine *machine = node->machine;
        const struct claim *claim = machine->snap_change && !machine->record.deleting ? machine->claim : NULL;
        if (claim && claim->version && !version_text_at_least(query->version, claim->version))
            return MACHINE_BLOCKER(
                machine, REASON_VERSION_SKEW,
                "the refresh of Machine %s to %s may have succeeded unseen, so %s could downgrade it; "
                "ask for that minor or a later one",
                machine->record.name, claim->version, query->operation->record->value);

        g_autofree char *released =
            machine->snap_release && !machine->record.deleting ? option_version(machine->snap_release) : NULL;
        if (released && !version_text_at_least(query->version, released))
            return MACHINE_BLOCKER(
                machine, REASON_VERSION_SKEW,
                "Machine %s is released at %s, so %s would downgrade it; ask for that minor or a later one",
                machine->record.name, machine->snap_release, query->operation->record->value);
    }
    return NULL;
}

/* It goes by the MachineDeployment's own version: Cluster API raises that only while the kubelets match it. */
struct blocker *check_stays_in_topology(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    const struct group *group = query->group->group;
    const char *topology = snapshot->cluster->topology_version;
    struct version wanted;
    struct version declared;
    if (query->operation->goal.declared || !topology || engine_skip(query->engine, query->operation).topology ||
        group->control_plane || !group->topology_owned || query->group->nodes->len == 0 ||
        snapshot->installation.minor < CAPI_WATCHES_KUBELETS || !version_parse(query->version, &wanted) ||
        !version_parse(group->version, &declared) || version_minors_between(declared, wanted) == 0)
        return NULL;

    return SUBJECT_BLOCKER(
        query->group, REASON_LEAVES_TOPOLOGY,
        "%s would move MachineDeployment %s away from its topology's version, and Cluster API would "
        "then block every later edit of spec.topology.version; set upgrade.inPlace in the variable and "
        "raise that version instead, or annotate the Cluster " CAPSTAN_SKIP "=%s:topology",
        query->operation->record->value, group->record.name, topology);
}
