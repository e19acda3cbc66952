/* Whether a group's Machines may start, and whether the group is done. */
#include "../health.h"
#include "check.h"

struct blocker *check_records(const struct query *query)
{
    return blocker_copy(query->engine->not_understood);
}

/* An upgrade removes a group's standing order. A maintenance leaves it, so the provider refreshes any Machine that
 * joins. */
static struct blocker *standing_order_is_due(const struct query *query)
{
    const struct subject *group = query->group;
    const char *order = query->engine->snapshot->installation.provider ? group->progress->release : NULL;
    EACH (const struct node, node,
          order && query->operation && query->operation->goal.maintenance ? group->nodes : NULL)
        if (!node->machine->record.deleting && !text_equal(node->machine->snap_release, order))
            return MACHINE_BLOCKER(node->machine, REASON_PROVIDER_UPGRADING,
                                   "the provider has yet to install %s on Machine %s, as " K8SD_RELEASE " on %s asks",
                                   order, node->machine->record.name, group->record->name);
    return NULL;
}

struct blocker *check_nobody_else(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    const struct subject *group = query->group;
    if (provider_has_request(query->engine, group))
        return SUBJECT_BLOCKER(group, REASON_PROVIDER_UPGRADING, "the provider %s the request on %s",
                               text_equal(group->progress->status, STATUS_FAILED) ? "has failed at, and keeps retrying,"
                                                                                  : "is carrying out",
                               group->record->name);
    if (group->group->control_plane && snapshot->provider_lock)
        return SUBJECT_BLOCKER(group, REASON_PROVIDER_UPGRADING,
                               "the provider holds the ConfigMap %s" PROVIDER_LOCK_SUFFIX
                               "; delete it if the provider's upgrade was abandoned",
                               snapshot->cluster->record.name);

    EACH (const struct node, node, group->nodes)
        if (node->machine->snap_to && !node->machine->claim)
            return MACHINE_BLOCKER(node->machine, REASON_OTHER_UPGRADE, "Machine %s has an upgrade request of its own",
                                   node->machine->record.name);
    return standing_order_is_due(query);
}

/* An upgrade comes to such a Machine of its own group first. A maintenance would take down others beside it. */
struct blocker *check_no_lost_refresh(const struct query *query)
{
    struct blocker *lost = NULL;
    EACH (const struct node, node, query->engine->nodes)
        if (!lost &&
            (query->operation->goal.maintenance || (node->machine->control_plane && node->group != query->group &&
                                                    !engine_skip(query->engine, query->operation).gate)))
            lost = health_lost_refresh(node->machine);
    return lost;
}

struct blocker *check_addons(const struct query *query)
{
    const struct snapshot *snapshot = query->engine->snapshot;
    return snapshot->addons_judged ? blocker_copy(snapshot->addons_waiting)
                                   : blocker_new(REASON_ADDON_DEPLOYING, "waiting for the addons");
}

/* Until it has seen that a standing order is gone, it would overwrite a Machine's request with that. */
struct blocker *check_provider_caught_up(const struct query *query)
{
    const int64_t until_ms = query->operation->record->not_before_ms;
    if (query->engine->now_ms >= until_ms || query->engine->dry_run)
        return NULL;
    struct blocker *blocker = blocker_new(REASON_PROVIDER_CATCHING_UP,
                                          "giving the provider time to see that no old request or release is left");
    blocker->until_ms = until_ms;
    return blocker;
}

/* A broken build may come to light only after its Machine was let go, and must not be taken on to the next group. */
struct blocker *check_earlier_groups(const struct query *query)
{
    EACH (const struct node, node, query->group->group->control_plane ? NULL : query->engine->nodes) {
        const struct machine *machine = node->machine;
        const bool upgraded = text_equal(machine->last_upgrade, query->operation->record->id) ||
                              (node->state == NODE_DONE && node->group && node->group->owner == query->operation);
        if (!upgraded || machine->control_plane || machine->record.deleting || node->group == query->group)
            continue;
        struct blocker *problem = health_problem(machine, "Machine");
        if (problem)
            return blocker_append(problem, " after its %s; fix it, or delete the Machine",
                                  query->operation->goal.maintenance ? "maintenance" : "upgrade");
    }
    return NULL;
}

struct blocker *check_replicas(const struct query *query)
{
    const struct subject *group = query->group;
    int count = 0;
    EACH (const struct node, node, group->nodes)
        count += !node->machine->record.deleting;

    if (group->group->control_plane && snapshot_is_hosted(query->engine->snapshot))
        return NULL;
    if (group->group->control_plane && count == 0)
        return SUBJECT_BLOCKER(group, REASON_REPLICAS_DIFFER, "the control plane has no Machines yet");

    /* A snap option changes no template, so it is not done while a Machine is being replaced or is still to be made. */
    if (query->operation->goal.option && !query->operation->goal.declared && count < group->group->replicas)
        return SUBJECT_BLOCKER(group, REASON_REPLICAS_DIFFER,
                               "it has %d of its %d Machines, and the rest will join at the old version", count,
                               group->group->replicas);
    return NULL;
}
