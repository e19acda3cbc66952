/* How a group and its Machines stand. Pure. */
#include "status.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/engine/gate.h"
#include "capstan/engine/workload.h"

#include <string.h>

/* What a group's progress is measured against: the engine's own stages, else an option, else a version. */
struct measure {
    const struct run *run;
    const char *option;
    const char *version;
};

static const struct run *peek_unfinished(const struct run *run)
{
    return run && run->turn != TURN_CANCEL ? run : NULL;
}

bool any_machine_failed(const struct upgrade *upgrade)
{
    EACH (const struct machine_state, state, upgrade->machines)
        if (state->stage == STAGE_FAILED)
            return true;
    return false;
}

static struct measure measure_of(const struct upgrade *upgrade, const struct holder *holder, bool by_provider)
{
    const char *topology = upgrade->snapshot->cluster->topology_version;
    const struct group *group = holder->group;
    struct measure measure = {
        .version = topology && (group->control_plane || group->topology_owned) ? topology : group->version,
    };
    const struct run *own = peek_unfinished(holder->request);
    const struct run *request = own ? own : peek_unfinished(upgrade->cluster->request);

    if (by_provider)
        measure.option = holder->progress->k8sd_to;
    else if (holder->owner && holder->owner->state != RUN_FAILED)
        measure.run = holder->owner;
    else if (holder->owner && run_is_step(holder->owner))
        measure.version = holder->owner->value;
    else if (request && (own || any_machine_failed(upgrade)) && request->state == RUN_FAILED)
        measure.option = request->value;
    return measure;
}

static enum activity activity_at_rest(const struct machine *machine, const struct measure *measure)
{
    if (!machine->node || !machine->kubelet)
        return ACTIVITY_PROVISIONING;
    if (machine->snap_to || machine->updating)
        return ACTIVITY_UPGRADING;
    if (!machine->node_ready || machine->sick_component)
        return ACTIVITY_NOT_READY;
    if (measure->option)
        return text_equal(machine->snap_release, measure->option) ? ACTIVITY_UPGRADED : ACTIVITY_QUEUED;
    const bool outdated = measure->version && !(version_text_at_least(machine->kubelet, measure->version) &&
                                                version_text_equal(machine->version, measure->version));
    return outdated ? ACTIVITY_OUTDATED : ACTIVITY_READY;
}

static enum activity activity_of(const struct machine_state *state, const struct measure *measure)
{
    const struct machine *machine = state->machine;
    if (machine->record.deleting)
        return ACTIVITY_DELETING;

    switch (state->stage) {
    case STAGE_FAILED:
        return ACTIVITY_FAILED;
    case STAGE_UNDER_WAY:
        if (!machine->claim) /* the decision would start it, but the server has not */
            return ACTIVITY_QUEUED;
        return state->claim->phase == PHASE_DRAINING ? ACTIVITY_DRAINING : ACTIVITY_UPGRADING;
    case STAGE_QUEUED:
        return ACTIVITY_QUEUED;
    case STAGE_DONE:
        return ACTIVITY_UPGRADED;
    default:
        return activity_at_rest(machine, measure);
    }
}

/* Only the server reads the workload cluster. It leaves what it saw there in a holder's message, which ends
 * "Machine NAME: DETAIL (1 of 3 done)". This finds the detail, if it is of that Machine. */
static const char *peek_server_detail(const struct holder *holder, const struct machine_state *state)
{
    const char *message = holder ? holder->progress->message : NULL;
    if (!message || state->stage != STAGE_UNDER_WAY || !state->machine->claim ||
        !workload_concerns(state->machine, state->claim))
        return NULL;
    g_autofree char *prefix = g_strdup_printf("Machine %s: ", state->machine->record.name);
    const char *found = strstr(message, prefix);
    return found ? found + strlen(prefix) : NULL;
}

const char *holder_peek_message(const struct upgrade *upgrade, const struct holder *holder)
{
    EACH (const struct machine_state, state, holder->group ? holder->machines : upgrade->machines)
        if (holder->standing == STANDING_WORKING && peek_server_detail(holder, state))
            return holder->progress->message;
    return holder->message;
}

static char *detail_from_server(const struct machine_state *state)
{
    static const char draining[] = "draining: ";
    const char *detail = peek_server_detail(state->group, state);
    if (!detail)
        return NULL;
    if (g_str_has_prefix(detail, draining))
        detail += strlen(draining);
    const char *tally = g_str_has_suffix(detail, " done)") ? g_strrstr(detail, " (") : NULL;
    return tally ? g_strndup(detail, (size_t)(tally - detail)) : g_strdup(detail);
}

static char *detail_of(const struct machine_state *state, enum activity activity)
{
    const struct machine *machine = state->machine;
    if (activity == ACTIVITY_FAILED)
        return g_strdup(state->claim && state->claim->failure ? state->claim->failure : state->detail);
    if (activity != ACTIVITY_DRAINING && activity != ACTIVITY_UPGRADING)
        return NULL;
    if (state->stage != STAGE_UNDER_WAY)
        return machine->snap_to ? g_strconcat("asked for ", machine->snap_to, NULL)
                                : g_strdup("Cluster API is updating it in place");
    char *seen = detail_from_server(state);
    return seen ? seen : g_strdup(state->detail);
}

static struct machine_status *machine_status_new(const struct upgrade *upgrade, const struct machine_state *state,
                                                 const struct measure *measure)
{
    const struct machine *machine = state->machine;
    const char *topology = upgrade->snapshot->cluster->topology_version;
    struct machine_status *status = g_new(struct machine_status, 1);
    *status = (struct machine_status){
        .machine = machine,
        .activity = activity_of(state, measure),
        .ahead = version_text_at_least(machine->kubelet, topology) && !version_text_same(machine->kubelet, topology),
        .differs = machine->kubelet && machine->version && !version_text_same(machine->kubelet, machine->version),
    };
    status->detail = detail_of(state, status->activity);
    return status;
}

static void machine_status_free(void *element)
{
    struct machine_status *status = element;
    g_free(status->detail);
    g_free(status);
}

/* What keeps a group that no run concerns from being settled, or NULL. */
static char *unsettled(const struct group_status *group, const char *version)
{
    static const char *const reasons[ACTIVITY_FAILED + 1] = {
        [ACTIVITY_NOT_READY] = "is not ready",
        [ACTIVITY_PROVISIONING] = "has no node yet",
        [ACTIVITY_DELETING] = "is being deleted",
        [ACTIVITY_UPGRADING] = "is being upgraded",
    };
    const struct group *record = group->holder->group;
    if (version && record->version && !version_text_equal(record->version, version))
        return g_strdup_printf("waiting for Cluster API to give it %s", version);
    if (group->hosted && version && !version_text_at_least(record->status_version, version))
        return g_strdup_printf("waiting for it to report %s", version);

    EACH (const struct machine_status, machine, group->machines)
        if (reasons[machine->activity])
            return g_strdup_printf("Machine %s %s", machine->machine->record.name, reasons[machine->activity]);
    EACH (const struct machine_status, machine, group->machines)
        if (machine->activity == ACTIVITY_OUTDATED)
            return g_strdup_printf("Machine %s has yet to go to %s", machine->machine->record.name, version);
    if (!group->hosted && record->replicas >= 0 && group->machines->len != (guint)record->replicas)
        return g_strdup_printf("it has %u Machines, and wants %d", group->machines->len, record->replicas);
    return NULL;
}

static void judge(struct group_status *group, const struct upgrade *upgrade, const struct measure *measure)
{
    const struct holder *holder = group->holder;
    if (holder->standing == STANDING_FAILED) {
        group->state = STATE_FAILED;
        group->message = g_strdup(holder->message);
    } else if (holder->standing > STANDING_DONE || (measure->run && holder->standing == STANDING_IDLE)) {
        group->state = holder->standing == STANDING_HELD ? STATE_HELD : STATE_IN_PROGRESS;
        group->message = g_strdup(holder_peek_message(upgrade, holder));
    } else if (!measure->run && (group->message = unsettled(group, measure->version))) {
        group->state = STATE_IN_PROGRESS;
    }

    if (upgrade->snapshot->cluster->paused && group->state == STATE_IN_PROGRESS) {
        group->state = STATE_HELD;
        text_set(&group->message, "the Cluster is paused");
    }
}

struct group_status *group_status_new(const struct upgrade *upgrade, const struct holder *holder)
{
    const struct snapshot *snapshot = upgrade->snapshot;
    struct group_status *group = g_new(struct group_status, 1);
    *group = (struct group_status){
        .holder = holder,
        .hosted = holder->group->control_plane && control_plane_hosted(snapshot),
        .by_provider = snapshot->installation.provider && holder->progress->k8sd_to,
        .machines = g_ptr_array_new_with_free_func(machine_status_free),
    };
    const struct measure measure = measure_of(upgrade, holder, group->by_provider);
    group->target = measure.run ? measure.run->value : measure.option ? measure.option : measure.version;

    EACH (const struct machine_state, state, holder->machines) {
        struct machine_status *machine = machine_status_new(upgrade, state, &measure);
        g_ptr_array_add(group->machines, machine);
        group->total += machine->activity != ACTIVITY_DELETING;
        group->done += machine->activity == ACTIVITY_READY || machine->activity == ACTIVITY_UPGRADED;
    }
    if (!group->hosted && !measure.run)
        group->total = MAX(group->total, holder->group->replicas);
    judge(group, upgrade, &measure);
    return group;
}

GPtrArray *machines_in_no_group(const struct upgrade *upgrade)
{
    GPtrArray *machines = g_ptr_array_new_with_free_func(machine_status_free);
    EACH (const struct machine_state, state, upgrade->machines)
        if (!state->group)
            g_ptr_array_add(machines, machine_status_new(upgrade, state, &(struct measure){ 0 }));
    return machines;
}

void group_status_free(struct group_status *group)
{
    g_ptr_array_unref(group->machines);
    g_free(group->message);
    g_free(group);
}

const char *activity_name(enum activity activity)
{
    static const char *const names[] = {
        [ACTIVITY_READY] = "ready",       [ACTIVITY_NOT_READY] = "not-ready", [ACTIVITY_PROVISIONING] = "provisioning",
        [ACTIVITY_DELETING] = "deleting", [ACTIVITY_OUTDATED] = "outdated",   [ACTIVITY_QUEUED] = "queued",
        [ACTIVITY_DRAINING] = "draining", [ACTIVITY_UPGRADING] = "upgrading", [ACTIVITY_UPGRADED] = "upgraded",
        [ACTIVITY_FAILED] = "failed",
    };
    return names[activity];
}
