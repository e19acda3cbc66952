/* How the nodes stand towards the version, the snap option and the maintenance that Git asks for. */
#include "courses.h"

#include "health.h"
#include "occasion.h"

/* The open operations of one track, taken together. */
struct work {
    const char *value; /* of the first, or NULL if there is none */
    bool failed;
    bool under_way;
};

static struct work work_on(const struct engine *engine, enum track_kind kind)
{
    struct work work = { 0 };
    EACH (const struct operation, operation, engine->operations) {
        if (text_equal(occasion_track_of(operation), track_names[kind]) &&
            (operation_is_active(operation) || operation_has_failed(operation))) {
            work.value = work.value ? work.value : operation->record->value;
            work.failed |= operation_has_failed(operation);
            work.under_way |= operation_node_under_way(operation) != NULL;
        }
    }
    return work;
}

static enum course_state open_state(const struct engine *engine, enum track_kind kind, const struct work *work)
{
    const enum reason reason = engine->turned_back[kind];
    if (work->failed || reason == REASON_CHECK_FAILED)
        return COURSE_FAILED;
    if (reason_awaits_turn(reason))
        return COURSE_ASKING;
    return (reason == REASON_OUTSIDE_WINDOW || reason == REASON_ON_HOLD) && !work->under_way ? COURSE_PARKED
                                                                                             : COURSE_GOING;
}

static bool machines_follow_groups(const struct engine *engine)
{
    EACH (const struct node, node, engine->nodes) {
        const struct machine *machine = node->machine;
        const char *version = node->group ? node->group->group->version : NULL;
        if (version && !machine->record.deleting && machine->version &&
            (machine->updating || !version_text_equal(machine->version, version) ||
             (machine->kubelet && !goal_reached(version, machine->kubelet))))
            return false;
    }
    const struct group *control_plane = engine->snapshot->control_plane;
    return !snapshot_is_hosted(engine->snapshot) || !control_plane->status_version ||
           version_text_at_least(control_plane->status_version, control_plane->version);
}

/* Without a topology, a Cluster has a version once its last group has. */
static const char *oldest_of_groups(const struct engine *engine)
{
    const char *oldest = NULL;
    EACH (const struct subject, group, engine->groups)
        if (group->group->version && (!oldest || !version_text_at_least(group->group->version, oldest)))
            oldest = group->group->version;
    return oldest;
}

static void follow_kubernetes(struct course *course, const struct engine *engine, const struct work *work)
{
    const struct snapshot *snapshot = engine->snapshot;
    const struct cluster *cluster = snapshot->cluster;
    const char *topology = cluster->topology_version;
    const char *target = topology ? topology : work->value ? work->value : oldest_of_groups(engine);
    course->target.facets[FACET_VERSION] = g_strdup(target);
    if (!work->value && !engine->concluding && !snapshot_topology_pending(snapshot) && machines_follow_groups(engine)) {
        course->state = COURSE_REACHED;
        return;
    }

    /* Once a hook has passed, Cluster API moves Machines with no operation of ours. */
    const bool begun = topology ? version_text_equal(snapshot->control_plane->version, topology) ||
                                      text_list_has(cluster->pending_hooks, "AfterClusterUpgrade")
                                : !snapshot_in_place(snapshot);
    course->moving |= begun && course->state == COURSE_GOING;
    if (!version_text_equal(snapshot->control_plane->version, target))
        course->runs = g_strdup(snapshot->control_plane->version);
}

static const char *option_installed(const struct subject *subject)
{
    const struct progress *progress = subject->progress;
    if (progress->release && text_equal(progress->status, STATUS_DONE))
        return progress->release;
    const struct operation_record *request = progress->request;
    return request && request->stored.understood && request->state == OPERATION_DONE ? request->value : NULL;
}

static bool has_installed(const struct engine *engine, const char *option)
{
    EACH (const struct subject, group, option ? engine->groups : NULL)
        if (text_equal(option_installed(group), option))
            return true;
    return option && text_equal(option_installed(engine->cluster), option);
}

/* A request leaves the same silence whether it was done or cancelled. What was installed tells which. */
static void follow_snap(struct course *course, const struct engine *engine, const struct work *work)
{
    const struct track *stored = standing_peek(engine->snapshot->cluster->standing, course->track);
    const char *wanted = stored ? stored->wants.facets[FACET_VERSION] : NULL;
    const char *target = work->value;
    if (!target && has_installed(engine, wanted))
        target = wanted;
    else if (!target && !(stored && has_installed(engine, stored->runs.facets[FACET_VERSION])))
        target = option_installed(engine->cluster);
    course->target.facets[FACET_VERSION] = g_strdup(target);
    if (!work->value)
        course->state = COURSE_REACHED;
}

static void follow_maintenance(struct course *course, const struct engine *engine, const struct work *work)
{
    const struct maintenance *asked = engine->snapshot->cluster->maintenance;
    course->target.facets[FACET_VERSION] = g_strdup(asked ? asked->id : NULL);
    if (engine->maintenance_refusal)
        course->state = COURSE_UNKNOWN;
    else if (!work->value)
        course->state = COURSE_REACHED;
}

static void follow(struct course *course, const struct engine *engine, enum track_kind kind)
{
    static void (*const followers[TRACK_ADDON])(struct course *, const struct engine *, const struct work *) = {
        [TRACK_KUBERNETES] = follow_kubernetes,
        [TRACK_SNAP] = follow_snap,
        [TRACK_MAINTENANCE] = follow_maintenance,
    };
    const struct work work = work_on(engine, kind);
    course->state = open_state(engine, kind, &work);
    course->moving = work.under_way;
    course->earlier = work.under_way ? COURSE_GOING : COURSE_UNKNOWN;
    if (engine->control_plane)
        followers[kind](course, engine, &work);
    else
        course->state = COURSE_REACHED;

    /* A move drops the status, so a Cluster that has run something is not new merely for lacking one. */
    const struct cluster *cluster = engine->snapshot->cluster;
    const struct track *stored = standing_peek(cluster->standing, course->track);
    if (!cluster->control_plane_initialized)
        course->state = stored ? COURSE_UNKNOWN : COURSE_EXEMPT;
    if (engine->not_understood)
        course->state = COURSE_UNKNOWN;

    engine->changes->needs_live |= engine->snapshot->source == SOURCE_CACHE && course_frees_slot(course, cluster);
}

/* Machines that come and go say nothing about a change. A pause freezes the status of the rest. */
static bool nodes_are_healthy(const struct engine *engine)
{
    bool any = snapshot_is_hosted(engine->snapshot);
    EACH (const struct node, node, engine->nodes) {
        if (!node->machine->node || node->machine->record.deleting)
            continue;
        if (!health_proved(node->machine, NULL))
            return false;
        any = true;
    }
    return any && engine->snapshot->cluster->control_plane_initialized && !engine->snapshot->cluster->paused;
}

void courses_of_nodes(struct upgrade_status *status, const struct engine *engine)
{
    if (!engine->snapshot->placement)
        return;
    status->courses = courses_new();
    status->nodes_healthy = nodes_are_healthy(engine);
    for (enum track_kind kind = 0; kind < TRACK_ADDON; kind++)
        follow(courses_add(status->courses, track_names[kind]), engine, kind);
}
