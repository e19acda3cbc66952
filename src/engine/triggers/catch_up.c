/* A Machine that has joined behind: from an image that is older than its spec.version, or at the spec.version that an
 * annotated upgrade has left as it was. */
#include "../report.h"
#include "trigger.h"

static void store(struct engine *engine, const struct operation *operation)
{
    trigger_store_open(engine, operation, CAPSTAN_CATCH_UP, operation->subject->progress->catch_up);
}

static char *advise(const struct engine *engine, const struct operation *operation, const struct node *failed)
{
    (void)engine;
    (void)operation;
    (void)failed;
    return g_strdup("`catchUp: false` in the in-place settings cancels the catch-up");
}

static const struct trigger trigger = { store, advise, "catch-up to", false };

/* What a group's Machines are meant to run, and one that does not. */
struct lag {
    const struct machine *machine; /* NULL if there is none */
    const char *target;
    bool declared;
};

static bool may_be_behind(const struct node *node)
{
    const struct machine *machine = node->machine;
    return machine->kubelet && !machine->updating && !machine->record.deleting && (!machine->snap_to || node->claim);
}

static void keep_newer(const char **newest, const char *option)
{
    g_autofree char *minor = option ? option_version(option) : NULL;
    g_autofree char *known = minor && *newest ? option_version(*newest) : NULL;
    if (minor && !version_text_at_least(known, minor))
        *newest = option;
}

/* The newest channel that an upgrade has brought a Machine of the group to. One that was cancelled midway is for
 * reporting only. With the provider, a group has no release of its own, and its request tells. */
static const char *newest_release(const struct engine *engine, const struct subject *group, bool finished_only)
{
    const struct operation_record *request = group->progress->request;
    const char *asked =
        request && request->stored.understood && request->state == OPERATION_DONE ? request->value : NULL;
    const char *newest = NULL;
    keep_newer(&newest, engine->cluster->progress->release);
    keep_newer(&newest, asked ? group->progress->release : NULL);
    EACH (const struct node, node, group->nodes) {
        const char *release = node->machine->last_upgrade ? node->machine->snap_release : NULL;
        if (!finished_only || text_equal(release, asked) || text_equal(release, group->progress->release))
            keep_newer(&newest, release);
    }
    return newest;
}

static struct lag lag_of_version(const struct subject *group)
{
    EACH (const struct node, node, group->nodes) {
        const struct machine *machine = node->machine;
        if (may_be_behind(node) && version_text_equal(machine->version, group->group->version) &&
            !goal_reached(machine->version, machine->kubelet))
            return (struct lag){ machine, machine->version, true };
    }
    return (struct lag){ 0 };
}

static struct lag lag_of_release(const struct engine *engine, const struct subject *group, bool finished_only)
{
    const char *release = newest_release(engine, group, finished_only);
    g_autofree char *minor = release ? option_version(release) : NULL;

    /* A topology's upgrade leaves releases too, and Cluster API brings the rest of the group to its version. */
    if (!minor || version_text_at_least(group->group->version, minor) ||
        version_text_at_least(engine->snapshot->cluster->topology_version, minor))
        return (struct lag){ 0 };
    EACH (const struct node, node, group->nodes)
        if (may_be_behind(node) && !goal_reached(minor, node->machine->kubelet))
            return (struct lag){ node->machine, release, false };
    return (struct lag){ 0 };
}

static bool is_wanted(const struct engine *engine, bool declared)
{
    const struct settings *settings = engine->snapshot->cluster->settings;
    if (!settings)
        return false;
    return declared ? snapshot_in_place(engine->snapshot) && settings->catch_up != CATCH_UP_OFF
                    : settings->catch_up == CATCH_UP_ON;
}

/* One that was refused, or whose check has failed, has left no Machine in between. */
static bool is_at_work(const struct engine *engine, const struct operation *request)
{
    EACH (const struct node, node, operation_has_failed(request) ? engine->nodes : NULL)
        if (node_claimed_by(node, request) || text_equal(node->machine->last_upgrade, request->record->id))
            return true;
    return request && !operation_has_failed(request);
}

/* Another operation on the group will come to the Machine itself, or has left it behind on purpose. */
static bool is_at_rest(const struct engine *engine, const struct subject *group)
{
    const bool handing_over = group->group->control_plane && (engine->cluster->step || group->group->hand_over);
    return !group->step && !is_at_work(engine, group->request) && !is_at_work(engine, engine->cluster->request) &&
           !handing_over && !provider_has_request(engine, group) &&
           !(group->group->control_plane && snapshot_is_hosted(engine->snapshot));
}

static bool has_claim(const struct subject *group, const struct operation *operation)
{
    EACH (const struct node, node, group->nodes)
        if (node_claimed_by(node, operation))
            return true;
    return false;
}

/* A failure stays for as long as there is something to try again. */
static bool still_stands(const struct engine *engine, const struct subject *group, const struct operation *operation,
                         struct lag lag)
{
    const struct operation_record *record = operation->record;
    if (!engine->snapshot->cluster->settings)
        return true;
    if (!is_wanted(engine, operation->goal.declared) || (lag.machine && !text_equal(lag.target, record->value)))
        return false;
    return record->state != OPERATION_FAILED || lag.machine || has_claim(group, operation) ||
           reason_named(record->reason, REASON_NONE) == REASON_CHECK_FAILED;
}

/* Checks run once for each id. Only during a topology's upgrade is it part of that, whose id is the version. */
static struct operation *begin(const struct engine *engine, struct subject *group, const char *target)
{
    g_autofree char *time = clock_format(engine->now_ms);
    g_autofree char *own = g_strconcat(time, "-", group->record->name, NULL);
    return trigger_begin(group, &trigger, TRIGGER_CATCH_UP, snapshot_topology_pending(engine->snapshot) ? target : own,
                         target);
}

struct operation *catch_up_find(struct engine *engine, struct subject *group)
{
    const struct operation_record *stored = group->progress->catch_up;
    struct lag lag = is_wanted(engine, false) ? lag_of_release(engine, group, true) : (struct lag){ 0 };
    if (!lag.machine && is_wanted(engine, true))
        lag = lag_of_version(group);

    struct operation *operation;
    if (stored && stored->stored.understood)
        operation = trigger_resume(engine, group, &trigger, stored);
    else if (!stored && lag.machine && is_at_rest(engine, group))
        operation = begin(engine, group, lag.target);
    else
        return NULL;

    const struct operation_record *record = operation->record;
    if (!goal_of_option(record->id, record->value, &operation->goal, NULL))
        operation->goal = goal_of_version(record->value);
    operation->goal.scope = SCOPE_CATCH_UP;
    if (!still_stands(engine, group, operation, lag))
        operation->transition = TRANSITION_CANCEL;

    const struct settings *settings = engine->snapshot->cluster->settings;
    operation->pace = (struct pace){ .max_unavailable = settings ? settings->max_unavailable : 1,
                                     .concludes = !snapshot_topology_pending(engine->snapshot) };
    g_ptr_array_add(operation->groups, group);
    return operation;
}

struct blocker *catch_up_missed(const struct engine *engine, const struct subject *group, bool managed)
{
    if (group->catch_up || !is_at_rest(engine, group))
        return NULL;
    struct lag lag = lag_of_release(engine, group, false);
    if (!lag.machine && managed)
        lag = lag_of_version(group);
    if (!lag.machine || lag.machine->claim)
        return NULL;

    const char *fix = !lag.declared && is_wanted(engine, false) ? "Ask for that upgrade again"
                      : !lag.declared ? "Ask for that upgrade again, or set `catchUp: true` in the in-place settings"
                      : snapshot_in_place(engine->snapshot)
                          ? "Set upgrade.inPlace.catchUp to true, or replace it from a newer image"
                          : "Replace it from a newer image, or set upgrade.inPlace";
    return MACHINE_BLOCKER(lag.machine, REASON_JOINED_BEHIND,
                           "Machine %s is behind: it runs kubelet %s, and its group is at %s. %s",
                           lag.machine->record.name, lag.machine->kubelet, lag.target, fix);
}
