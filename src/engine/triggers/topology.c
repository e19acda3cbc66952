/* A step of the control plane towards spec.topology.version, which a hook has recorded on the Cluster. */
#include "../executors/executor.h"
#include "../handover.h"
#include "../occasion.h"
#include "../report.h"
#include "trigger.h"

static char *advise(const struct engine *engine, const struct operation *operation, const struct node *failed)
{
    (void)operation;
    (void)failed;
    g_autofree char *command = report_skip_command(engine->snapshot);
    return g_strconcat(command, " gives up, and has the provider replace every control-plane Machine", NULL);
}

static const struct trigger trigger = { trigger_store_step, advise, "upgrade to", true };

static bool all_have_version(const struct subject *group, const char *version)
{
    EACH (const struct node, node, group->nodes)
        if (!node->machine->record.deleting && !version_text_equal(node->machine->version, version))
            return false;
    return true;
}

static bool step_stands(const struct engine *engine, const char *version)
{
    if (!engine->control_plane || engine->skip.in_place || !engine->snapshot->cluster->topology_version)
        return false;

    switch (hand_over_state(engine, version)) {
    case HAND_OVER_PENDING:
    case HAND_OVER_PAUSED:
        return trigger_step_wanted(engine, version);
    case HAND_OVER_OVER: /* unless its Machines have the version too, the provider is replacing them */
        return all_have_version(engine->control_plane, version) || engine->not_understood;
    default:
        return true;
    }
}

struct operation *topology_find(struct engine *engine, const char *assumed_step)
{
    struct subject *cluster = engine->cluster;
    const struct operation_record *stored = cluster->progress->step;
    if (stored && !stored->stored.understood)
        return NULL;

    /* A replace from Git can strip the step. The provider must not then be unpaused with half its Machines handed over.
     */
    const struct hand_over *hand_over = engine->control_plane ? engine->control_plane->group->hand_over : NULL;
    const char *version = assumed_step;
    if (!version && !stored && hand_over && hand_over->stored.understood && step_stands(engine, hand_over->version))
        version = hand_over->version;

    struct operation *operation;
    if (version && !(stored && text_equal(stored->value, version)))
        operation = trigger_begin(cluster, &trigger, TRIGGER_TOPOLOGY, version, version);
    else if (stored)
        operation = trigger_resume(engine, cluster, &trigger, stored);
    else
        return NULL;

    if (operation->record->trigger != TRIGGER_TOPOLOGY || !step_stands(engine, operation->record->value))
        operation->transition = TRANSITION_CANCEL;
    operation->goal = goal_of_version(operation->record->value);
    operation->pace = (struct pace){ .max_unavailable = 1, .hands_over = true };
    if (engine->control_plane)
        g_ptr_array_add(operation->groups, engine->control_plane);
    return operation;
}

void topology_record_step(const struct snapshot *snapshot, const char *version, struct changes *changes)
{
    const struct operation_record record = { .trigger = TRIGGER_TOPOLOGY,
                                             .id = (char *)version,
                                             .value = (char *)version };
    g_autofree char *text = operation_record_format(&record);
    json_t *patch = changes_patch(changes, API_MANAGEMENT, &snapshot->cluster_resource, &snapshot->cluster->record);
    patch_annotate(patch, CAPSTAN_STEP, text);
    patch_annotate(patch, K8SD_STATUS, STATUS_IN_PROGRESS);
    patch_annotate(patch, CAPSTAN_MESSAGE, "starting");
}

/* Whether the Cluster's status annotation is of a topology's upgrade that has not ended, and is no operation's. */
static bool upgrade_is_open(const struct engine *engine)
{
    const struct subject *cluster = engine->cluster;
    if (!engine->snapshot->cluster->topology_version || cluster->step || cluster->owner || cluster->record->deleting ||
        engine->not_understood || (cluster->request && !operation_has_failed(cluster->request)))
        return false;

    EACH (const struct subject, group, engine->groups)
        if (group->step)
            return true;
    const char *status = cluster->progress->status;
    return text_equal(status, STATUS_IN_PROGRESS) || (text_equal(status, STATUS_FAILED) && !cluster->request);
}

bool topology_has_arrived(const struct engine *engine)
{
    const char *version = engine->snapshot->cluster->topology_version;
    EACH (const struct subject, group, engine->groups) {
        const bool follows =
            group->group->control_plane ? !snapshot_is_hosted(engine->snapshot) : group->group->topology_owned;
        EACH (const struct node, node, follows ? group->nodes : NULL)
            if (node->machine->updating || !version_text_equal(node->machine->version, version) ||
                !goal_reached(version, node->machine->kubelet))
                return false;
    }
    return !snapshot_lacks_version(engine->snapshot, version);
}

static void tell_of_end(struct engine *engine, const char *version)
{
    struct goal goal = goal_of_version(version);
    blocker_free(executor_choose(engine->snapshot, engine->snapshot->cluster->settings, &goal, NULL));
    subject_set_take(engine->cluster, SUBJECT_DONE, blocker_new(REASON_NONE, "upgraded to %s", version));
    subject_report(engine, engine->cluster, goal.option);
    goal_clear(&goal);
    if (!text_equal(engine->cluster->progress->status, STATUS_DONE))
        subject_event_take(engine, engine->cluster, EVENT_NORMAL, EVENT_DONE,
                           blocker_new(REASON_NONE, "The upgrade to %s is done", version));
}

void topology_report(struct engine *engine)
{
    if (!upgrade_is_open(engine))
        return;

    struct subject *cluster = engine->cluster;
    const char *version = engine->snapshot->cluster->topology_version;
    const struct subject *foremost = NULL;
    bool checks_follow = engine->concluding; /* they begin in the pass after the last operation's end */
    EACH (const struct subject, group, engine->groups) {
        checks_follow |= group->catch_up || (group->step && engine_user_checks(engine));
        if ((group->step || !group->request) && group->state > (foremost ? foremost->state : SUBJECT_DONE))
            foremost = group;
    }

    if (foremost && cluster->state != SUBJECT_FAILED) {
        subject_set_take(cluster, foremost->state, subject_quote(foremost));
    } else if (!snapshot_in_place(engine->snapshot)) {
        subject_clear_report(engine, cluster);
        return;
    } else if (topology_has_arrived(engine) && !checks_follow) {
        tell_of_end(engine, version);
        return;
    } else if (cluster->state == SUBJECT_IDLE) {
        subject_set_take(cluster, SUBJECT_WORKING, report_workers_follow(engine));
    }
    subject_report(engine, cluster, NULL);
}
