#include "capstan/engine/holds.h"

#include "checks/check.h"
#include "handover.h"
#include "health.h"
#include "marks.h"
#include "safeguards.h"
#include "triggers/trigger.h"

/* No answer but a window's depends on the time. */
static struct engine *begin(const struct snapshot *snapshot)
{
    return triggers_read(snapshot, 0, NULL);
}

static struct blocker *ask(const struct engine *engine, enum point point, const char *version)
{
    return checks_run(point, &(struct query){ engine, .version = version });
}

struct blocker *hold_for_requests(const struct snapshot *snapshot)
{
    g_autoptr(engine_t) engine = begin(snapshot);
    return ask(engine, POINT_UPGRADE, NULL);
}

struct blocker *step_refusal(const struct snapshot *snapshot, const char *version)
{
    g_autoptr(engine_t) engine = begin(snapshot);
    return ask(engine, POINT_STEP_ADMIT, version);
}

bool step_left_to_rollout(const struct snapshot *snapshot)
{
    const struct group *control_plane = snapshot->control_plane;
    return snapshot->in_place_hooks && control_plane->kubeadm && control_plane->rollout == ROLLOUT_IN_PLACE;
}

/* While the record says that a Machine is unhealthy the reconciler may be about to unpause, so no yes is given then. */
static bool ready_to_hand_over(const struct engine *engine, const struct operation *step)
{
    const struct subject *control_plane = engine->control_plane;
    if (!operation_is_active(step) || hand_over_state(engine, step->goal.version) != HAND_OVER_PAUSED ||
        control_plane->group->hand_over->unhealthy_ms)
        return false;
    EACH (const struct node, node, control_plane->nodes)
        if (node->claim || !health_proved(node->machine, step->goal.version))
            return false;
    return true;
}

struct blocker *hold_for_workers(const struct snapshot *snapshot, const char *version)
{
    /* Cluster API marks these hooks as pending before it writes the control plane's version. If that write fails, it
     * calls them for the old version, and tries again only once they have passed. That moves no worker, and it marks
     * them anew for the new version. */
    g_autoptr(engine_t) engine = begin(snapshot);
    if (ready_to_hand_over(engine, engine->cluster->step) &&
        version_text_equal(version, snapshot->control_plane->version))
        return NULL;

    struct blocker *shut = engine->skip.gate ? NULL : ask(engine, POINT_GATE, version);
    return blocker_prefix(shut ? shut : ask(engine, POINT_WORKERS, version), "workers wait: ");
}

static struct blocker *step_under_way(const char *version, const char *message)
{
    return blocker_new(REASON_MACHINE_UPGRADING, "upgrading the control plane in place to %s: %s", version,
                       message ? message : "starting");
}

/* The provider may roll only when no Machine of its is in our hands. */
static struct blocker *hold_while_marked(const struct engine *engine)
{
    struct blocker *maintenance = check_no_maintenance(&(struct query){ .engine = engine });
    if (maintenance)
        return maintenance;
    EACH (const struct node, node, engine->nodes)
        if (node->machine->control_plane && node->claim)
            return MACHINE_BLOCKER(node->machine, REASON_MACHINE_UPGRADING,
                                   "the in-place upgrade of Machine %s has to end first", node->machine->record.name);
    return engine->cluster->progress->step
               ? blocker_new(REASON_MACHINE_UPGRADING, "the in-place upgrade is being cancelled")
               : NULL;
}

struct blocker *hold_for_step(const struct snapshot *snapshot, const char *version, struct changes *changes)
{
    g_autoptr(engine_t) engine = begin(snapshot);
    if (!snapshot_in_place(snapshot) || snapshot_is_hosted(snapshot))
        return hold_while_marked(engine);

    struct blocker *blocker = ask(engine, POINT_STEP_ASKED, version);
    if (blocker || version_text_equal(snapshot->control_plane->version, version))
        return blocker;

    /* A step for another version gives way to this one, unless Cluster API has already taken it. */
    const struct operation *step = engine->cluster->step;
    const bool same = step && text_equal(step->goal.version, version);
    if (same && ready_to_hand_over(engine, step))
        return NULL;
    if (same || (step && hand_over_state(engine, step->goal.version) > HAND_OVER_PAUSED))
        return step_under_way(step->goal.version, snapshot->cluster->progress.message);

    if ((blocker = ask(engine, POINT_STEP, version)) || (blocker = ask(engine, POINT_STEP_ADMIT, version)))
        return blocker;
    if (!step && step_left_to_rollout(snapshot))
        return NULL;
    topology_record_step(snapshot, version, changes);
    return step_under_way(version, NULL);
}

struct blocker *hold_for_safeguards(const struct snapshot *snapshot, enum check_point point, int64_t now_ms)
{
    /* A step that is recorded has been let in. No hook may keep Cluster API from writing its version. */
    const struct cluster *cluster = snapshot->cluster;
    const bool let_in = cluster->progress.step &&
                        !(point == BEFORE_WORKERS && snapshot->control_plane &&
                          version_text_equal(snapshot->control_plane->version, cluster->progress.step->value));
    if (!safeguards_apply(snapshot) || !cluster->topology_version || let_in)
        return NULL;

    g_autoptr(engine_t) engine = engine_new(snapshot, now_ms);
    const struct occasion occasion = occasion_of_topology(engine, point);
    return point == BEFORE_WORKERS && !occasion_workers_are_next(engine) ? NULL : safeguards_ask(engine, &occasion);
}

static struct blocker *not_updated(const struct engine *engine, const struct node *node)
{
    const struct machine *machine = node->machine;
    struct blocker *stranded = rollout_stranded(engine->snapshot, machine);
    if (stranded || rollout_has_updated(machine))
        return stranded;

    struct blocker *maintenance = check_no_maintenance(&(struct query){ .engine = engine });
    if (maintenance)
        return maintenance;
    const char *message = node->group && node->group->progress->step ? node->group->progress->message : NULL;
    return MACHINE_BLOCKER(machine, REASON_MACHINE_UPGRADING, "Machine %s is not ready at %s yet%s%s",
                           machine->record.name, machine->version ? machine->version : "any version",
                           message ? ": " : "", text_or_empty(message));
}

struct blocker *hold_for_machine(const struct snapshot *snapshot, const char *name)
{
    g_autoptr(engine_t) engine = begin(snapshot);
    EACH (const struct node, node, engine->nodes)
        if (text_equal(node->machine->record.name, name))
            return not_updated(engine, node);
    return blocker_new(REASON_INVALID_REQUEST, "the Cluster has no Machine %s", name);
}

struct blocker *hold_for_marks(const struct snapshot *snapshot)
{
    g_autofree char *marked = marks_find(snapshot);
    return marked ? blocker_new(REASON_CLUSTER_DELETING, "Capstan is taking back its marks from %s", marked) : NULL;
}
