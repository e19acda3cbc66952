#include "operation.h"

#include "checks/check.h"
#include "executors/executor.h"
#include "group.h"
#include "handover.h"
#include "report.h"
#include "safeguards.h"
#include "triggers/trigger.h"

/* More than twice as long as the writes of one pass can take. */
#define REMOVAL_LIMIT_MS (5 * MINUTE_MS)

/* No pass runs while the provider has a request, however long that takes. */
#define PROVIDER_REQUEST_LIMIT_MS (MINUTE_MS * 60 * 24 * 30)

enum {
    FAILURE_LIMIT = 720, /* leaves room for the advice */
};

#define OPERATION_EVENT(operation, what) EVENT_OF((operation)->goal.maintenance, what)

/* For "%s %s": "upgrade to v1.33.2". */
#define TITLE(operation) (operation)->trigger->noun, (operation)->record->value

static void cancel(struct engine *engine, const struct operation *operation)
{
    /* A group keeps a status that another operation is reporting. */
    const struct subject *subject = operation->subject;
    const bool annotates = operation->trigger->annotates;
    EACH (const struct subject, group, operation->groups)
        if (annotates && group != subject && !group->owner && !group->request && !group->step)
            subject_clear_report(engine, group);
    if (annotates && !subject->owner)
        subject_clear_report(engine, subject);
    operation->trigger->store(engine, operation);

    const struct node *last = operation_node_under_way(operation);
    struct blocker *news = blocker_new(REASON_NONE, "The %s %s is cancelled: ", TITLE(operation));
    if (last)
        blocker_append(news, "Machine %s finishes, and no other starts", last->machine->record.name);
    else
        blocker_append(news, "no Machine is under way");
    subject_event_take(engine, subject, EVENT_NORMAL, OPERATION_EVENT(operation, "Cancelled"), news);
}

static const struct node *failed_node(const struct engine *engine, const struct operation *operation)
{
    const struct node *failed = NULL;
    EACH (const struct subject, group, operation->groups)
        if (!failed)
            failed = group_failed_node(engine, operation, group);
    return failed;
}

static void show_failure_take(struct engine *engine, const struct operation *operation, struct blocker *failure)
{
    g_autofree char *whole = failure->message;
    g_autofree char *override = operation->trigger->advise(engine, operation, failed_node(engine, operation));
    failure->message = text_one_line(whole, FAILURE_LIMIT);
    subject_set_take(operation->subject, SUBJECT_FAILED,
                     blocker_append(report_advise_retry(engine, failure), "; %s", override));
}

static void fail_take(struct engine *engine, struct operation *operation, struct blocker *failure)
{
    operation->record->state = OPERATION_FAILED;
    operation->record->retry = g_strdup(engine->snapshot->cluster->retry);
    text_set(&operation->record->reason, "%s", reason_name(failure->reason));
    operation->record->failure = text_one_line(failure->message, FAILURE_LIMIT);
    show_failure_take(engine, operation, failure);
}

static void set_status_failed(struct engine *engine, const struct subject *subject)
{
    if (!provider_has_request(engine, subject))
        subject_annotate(engine, subject, K8SD_STATUS, subject->progress->status, STATUS_FAILED);
}

/* Nothing is touched but the annotated object's status and message. */
static void refuse(struct engine *engine, struct operation *operation)
{
    const struct subject *subject = operation->subject;
    EACH (const struct subject, group, operation->groups)
        if (group != subject && operation->transition == TRANSITION_NONE)
            subject_clear_report(engine, group);

    fail_take(engine, operation, blocker_prefix(blocker_copy(operation->refusal), "Refused: "));
    if (operation->trigger->annotates) {
        subject_annotate(engine, subject, CAPSTAN_MESSAGE, subject->progress->message, subject->blocker->message);
        set_status_failed(engine, subject);
    }
    operation->trigger->store(engine, operation);
    subject_event_take(engine, subject, EVENT_WARNING, OPERATION_EVENT(operation, "Failed"),
                       blocker_copy(subject->blocker));
}

/* Cluster API is waiting for a declared version, so that keeps its place until it is retried or skipped, as does a
 * maintenance. A failed request lets others by. */
static void stay_failed(struct engine *engine, const struct operation *operation)
{
    struct subject *subject = operation->subject;
    if (subject->owner)
        return;

    const struct node *failed = failed_node(engine, operation);
    const struct operation_record *record = operation->record;
    const char *message = subject->progress->message; /* all that format 1 keeps of it */
    if (failed)
        show_failure_take(engine, operation, group_failure(failed));
    else if (record->failure)
        show_failure_take(
            engine, operation,
            SUBJECT_BLOCKER(subject, reason_named(record->reason, REASON_UPGRADE_FAILED), "%s", record->failure));
    else
        subject_set_take(
            subject, SUBJECT_FAILED,
            SUBJECT_BLOCKER(subject, REASON_UPGRADE_FAILED, "%s", message ? message : "the upgrade has failed"));
    if (!subject->progress->status && operation->trigger->annotates)
        set_status_failed(engine, subject);
    if (!operation->goal.declared && !operation->goal.maintenance)
        return;
    subject->owner = operation;
    EACH (struct subject, group, operation->groups)
        group->owner = operation;
}

/* A time that is well ahead, and that seldom needs a write to stay so. */
static int64_t put_off(const struct engine *engine, int64_t stored_ms, int64_t limit_ms)
{
    return stored_ms < engine->now_ms + limit_ms / 2 ? engine->now_ms + limit_ms : stored_ms;
}

/* To the provider a group's release is a standing order, which it would install over ours. A hand-over also removes the
 * workers', which would downgrade the Machines that are about to roll. */
static bool remove_standing_orders(struct engine *engine, struct operation *operation)
{
    bool removed = false;
    EACH (const struct subject, group, operation->pace.hands_over ? engine->groups : operation->groups) {
        if (!engine->snapshot->installation.provider || !group->progress->release || operation->goal.maintenance ||
            provider_has_request(engine, group))
            continue;
        operation->record->not_before_ms = put_off(engine, operation->record->not_before_ms, REMOVAL_LIMIT_MS);
        operation->trigger->store(engine, operation); /* first, so that no failure comes between the two */
        subject_annotate(engine, group, K8SD_RELEASE, group->progress->release, NULL);
        removed = true;
    }

    /* The provider's time counts from when the removal is seen to have landed, however slow that write was. */
    if (!removed)
        operation->record->not_before_ms = MIN(operation->record->not_before_ms, engine->now_ms + PROVIDER_CATCH_UP_MS);
    return removed;
}

/* Whether the provider has a request on the group whose Machines start next. */
static bool provider_is_next(const struct engine *engine, const struct operation *operation,
                             const struct subject *current)
{
    bool reached = false;
    EACH (const struct subject, group, operation->groups) {
        reached |= group == current;
        if (reached && provider_has_request(engine, group))
            return true;
        if (reached && group_has_waiting_node(group))
            return false;
    }
    return false;
}

/* A request that someone takes away stays in the provider's cache as a standing order does. One may have gone just
 * before the operation began or resumed, and no pass need have seen it. */
static void allow_for_removed_requests(const struct engine *engine, const struct operation *operation,
                                       const struct subject *current, int64_t stored_ms)
{
    int64_t *not_before_ms = &operation->record->not_before_ms;
    if (provider_is_next(engine, operation, current))
        *not_before_ms = put_off(engine, stored_ms, PROVIDER_REQUEST_LIMIT_MS);
    else if (engine->snapshot->installation.provider && operation->transition != TRANSITION_NONE)
        *not_before_ms = MAX(*not_before_ms, engine->now_ms + PROVIDER_CATCH_UP_MS);
}

/* No Machine goes before one that a later group has begun, or has left cordoned after an earlier operation's failure:
 * that may be the only room for its pods. */
static const struct subject *later_group_at_work(const struct operation *operation, const struct subject *group)
{
    bool later = false;
    EACH (const struct subject, other, group->group->control_plane ? NULL : operation->groups) {
        EACH (const struct node, node, later ? other->nodes : NULL)
            if (node->claim && (node_claimed_by(node, operation) || (node->state == NODE_FAILED && node->claim->drain)))
                return other;
        later |= other == group;
    }
    return NULL;
}

/* Walks the groups up to the first that is not done, and returns that one; or NULL. */
static const struct subject *walk(struct engine *engine, const struct operation *operation, bool may_start)
{
    const struct subject *current = NULL;
    const struct subject *passed_over = NULL;
    EACH (struct subject, group, operation->groups) {
        group->owner = operation;
        group_queue(engine, operation, group);
        if (current) {
            subject_set_take(group, SUBJECT_IDLE,
                             SUBJECT_BLOCKER(current, REASON_QUEUED, "queued behind %s", current->record->name));
            continue;
        }
        const struct subject *ahead = later_group_at_work(operation, group);
        group_walk(engine, operation, group, !may_start || ahead ? START_NONE : passed_over ? START_FAILED : START_ANY);
        if (operation->pace.hands_over && may_start)
            hand_over_advance(engine, operation->goal.version);
        if (ahead && group->state != SUBJECT_DONE && group->state != SUBJECT_FAILED)
            passed_over = group;
        else if (group->state != SUBJECT_DONE)
            current = group;
    }
    return current ? current : passed_over;
}

static struct blocker *last_checks(struct engine *engine, const struct operation *operation)
{
    const struct occasion occasion = occasion_of_operation(engine, operation, AFTER_UPGRADE, NULL);
    const bool due = occasion_has_checks(engine, &occasion) || engine->snapshot->cluster->safeguards_error;

    /* Of two groups that end together, neither knows yet that it is the last. */
    EACH (const struct node, node,
          due && !operation->pace.concludes && !engine->snapshot->cluster->topology_version ? engine->nodes : NULL)
        if (node->released)
            return blocker_new(REASON_CHECK_RUNNING, "the %s checks have yet to run", check_point_names[AFTER_UPGRADE]);
    return operation->pace.concludes && due ? safeguards_pass(engine, &occasion) : NULL;
}

static void finish(struct engine *engine, struct operation *operation)
{
    struct blocker *unchecked = last_checks(engine, operation);
    if (unchecked && unchecked->reason == REASON_CHECK_FAILED) {
        fail_take(engine, operation, unchecked);
    } else if (unchecked) {
        subject_set_take(operation->subject, safeguards_state(unchecked), unchecked);
    } else {
        operation->record->state = OPERATION_DONE;
        if (operation->pace.hands_over)
            subject_set_take(operation->subject, SUBJECT_WORKING, report_workers_follow(engine));
        else
            subject_set_take(operation->subject, SUBJECT_DONE, report_done(operation));
    }
}

static void announce(struct engine *engine, const struct operation *operation)
{
    const struct snapshot *snapshot = engine->snapshot;
    const struct subject *subject = operation->subject;
    const char *topology = snapshot->cluster->topology_version;
    const char *value = operation->record->value;
    if (operation->transition == TRANSITION_BEGIN && operation->goal.option && !operation->goal.declared && topology &&
        snapshot->installation.minor >= CAPI_WATCHES_KUBELETS)
        subject_event_take(
            engine, subject, EVENT_WARNING, EVENT_WARNED,
            blocker_new(
                REASON_LEAVES_TOPOLOGY,
                "This Cluster has a topology: if %s leaves a worker's kubelet at another version than %s, Cluster API "
                "blocks later edits of spec.topology.version",
                value, topology));
    if (operation->record->state == OPERATION_DONE)
        subject_event_take(engine, subject, EVENT_NORMAL, OPERATION_EVENT(operation, "Done"),
                           blocker_new(REASON_NONE, "The %s%s %s is done",
                                       operation->pace.hands_over ? "control plane's " : "", TITLE(operation)));

    /* A Machine tells of its own failure. */
    if (operation_has_failed(operation) && !failed_node(engine, operation))
        subject_event_take(engine, subject, EVENT_WARNING, OPERATION_EVENT(operation, "Failed"),
                           blocker_copy(subject->blocker));
    if (subject->state == SUBJECT_HELD)
        subject_notice_take(engine, subject, EVENT_NORMAL, OPERATION_EVENT(operation, "Held"),
                            blocker_copy(subject->blocker));
}

static void proceed(struct engine *engine, struct operation *operation)
{
    /* An operation is recorded, and the Cluster kept from moving, in a pass before the one that starts a Machine. */
    struct subject *subject = operation->subject;
    const bool recorded = operation->transition == TRANSITION_NONE;
    const int64_t not_before_ms = operation->record->not_before_ms;
    const bool prepared =
        (!remove_standing_orders(engine, operation) && recorded && engine->snapshot->cluster->block_move) ||
        engine->dry_run;
    const struct subject *current = walk(engine, operation, prepared);
    allow_for_removed_requests(engine, operation, current, not_before_ms);

    if (current && current->state == SUBJECT_FAILED)
        fail_take(engine, operation, blocker_copy(current->blocker));
    else if (current && current != subject)
        subject_set_take(subject, current->state, subject_quote(current));
    else if (!current && !prepared)
        subject_set_take(subject, SUBJECT_WORKING, blocker_new(REASON_STARTING, "starting"));
    else if (!current)
        finish(engine, operation);

    /* The subject comes last: once its record says that the operation has ended, nothing would correct the groups. */
    EACH (const struct subject, group, operation->groups)
        if (group != subject && recorded && operation->trigger->annotates)
            subject_report(engine, group, operation->goal.option);
    if (operation->trigger->annotates)
        subject_report(engine, subject, operation->goal.option);
    operation->trigger->store(engine, operation);
    announce(engine, operation);
}

static struct blocker *awaiting(const struct operation *other)
{
    return SUBJECT_BLOCKER(other->subject,
                           other->goal.maintenance ? REASON_MAINTENANCE_UNDER_WAY : REASON_OTHER_UPGRADE, "the %s %s",
                           TITLE(other));
}

/* An upgrade that is asked for, or that Cluster API is carrying out by itself. */
static struct blocker *any_upgrade(const struct engine *engine)
{
    EACH (const struct operation, other, engine->operations)
        if (!other->goal.maintenance &&
            (operation_is_active(other) || (operation_has_failed(other) && other->goal.declared)))
            return awaiting(other);
    if (snapshot_topology_pending(engine->snapshot))
        return SUBJECT_BLOCKER(engine->cluster, REASON_OTHER_UPGRADE, "the upgrade to %s",
                               engine->snapshot->cluster->topology_version);

    EACH (const struct node, node, engine->nodes) {
        const struct machine *machine = node->machine;
        const struct group *group = node->group ? node->group->group : NULL;
        const bool outdated = group && group->rollout != ROLLOUT_ON_DELETE && group->version && machine->version &&
                              !version_text_equal(machine->version, group->version);
        if (machine->updating || machine->snap_to || outdated)
            return MACHINE_BLOCKER(machine, REASON_OTHER_UPGRADE, "the upgrade of Machine %s", machine->record.name);
    }
    return NULL;
}

/* An upgrade and a maintenance never work on one Cluster at once. Whichever was recorded first goes on. */
static struct blocker *other_kind(const struct engine *engine, const struct operation *operation)
{
    const bool maintenance = operation->goal.maintenance != NULL;
    const bool begins = operation->transition == TRANSITION_BEGIN;
    if (!maintenance && operation_is_open(engine->maintenance))
        return awaiting(engine->maintenance);
    struct blocker *upgrade = maintenance && begins ? any_upgrade(engine) : NULL;
    if (upgrade)
        return upgrade;

    EACH (const struct node, node, engine->nodes)
        if (node->claim && maintenance != (node->claim->maintenance != NULL) &&
            (node_is_under_way(node) || (begins && node->state == NODE_FAILED)))
            return MACHINE_BLOCKER(node->machine, maintenance ? REASON_OTHER_UPGRADE : REASON_MAINTENANCE_UNDER_WAY,
                                   "the %s of Machine %s", maintenance ? "upgrade" : "maintenance",
                                   node->machine->record.name);
    return NULL;
}

/* Where two operations want one group, the one that is advanced later waits. */
static struct blocker *awaited_first(const struct engine *engine, const struct operation *operation)
{
    if (!engine->control_plane)
        return blocker_new(REASON_NO_CONTROL_PLANE, "the Cluster's control plane object to exist");
    if (operation->goal.maintenance && engine->maintenance_refusal)
        return blocker_prefix(blocker_copy(engine->maintenance_refusal), "its settings to be fixed: ");

    const struct operation *other = operation->subject->owner;
    EACH (const struct subject, group, operation->groups)
        if (!other)
            other = group->owner;
    return other ? awaiting(other) : other_kind(engine, operation);
}

static void admit(const struct engine *engine, struct operation *operation)
{
    if (!operation->refusal)
        operation->refusal =
            executor_choose(engine->snapshot, operation->settings, &operation->goal, &operation->executor);
    EACH (const struct subject, group, operation->groups)
        if (!operation->refusal)
            operation->refusal = checks_run(
                POINT_ADMIT, &(struct query){ engine, operation, group, .version = operation->goal.version });
}

void operation_advance(struct engine *engine, struct operation *operation)
{
    struct subject *subject = operation->subject;
    if (operation->transition == TRANSITION_CANCEL) {
        cancel(engine, operation);
        return;
    }
    if (operation->record->state == OPERATION_FAILED) {
        g_clear_pointer(&operation->refusal, blocker_free);
        stay_failed(engine, operation);
        return;
    }

    g_autoptr(blocker_t) awaited = awaited_first(engine, operation);
    if (awaited) {
        g_clear_pointer(&operation->refusal, blocker_free);
        subject_notice_take(engine, subject, EVENT_NORMAL, OPERATION_EVENT(operation, "Held"),
                            blocker_prefix(blocker_copy(awaited), "The %s %s waits for ", TITLE(operation)));
        operation->awaited = blocker_prefix(blocker_copy(awaited), "the %s %s waits for ", TITLE(operation));
        if (!subject->owner && operation->trigger->annotates)
            subject_set_take(subject, SUBJECT_HELD, blocker_prefix(g_steal_pointer(&awaited), "waiting for "));
        return;
    }

    subject->owner = operation;
    admit(engine, operation);
    if (operation->refusal)
        refuse(engine, operation);
    else
        proceed(engine, operation);
}
