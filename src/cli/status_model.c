/* How a Cluster stands as a whole, and so when `--wait` returns. Pure. */
#include "status.h"

#include "capstan/addons/facts.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/engine/gate.h"
#include "capstan/engine/marks.h"

#define WORKER_AHEAD                                                                                                   \
    "a worker's kubelet is ahead of the topology. Capstan leaves it there, but Cluster API ends no "                   \
    "upgrade, and accepts no new version, until you replace that Machine"

const char *state_name(enum state state)
{
    static const char *const names[] = {
        [STATE_SETTLED] = "settled", [STATE_IN_PROGRESS] = "in-progress", [STATE_HELD] = "held",
        [STATE_UNKNOWN] = "unknown", [STATE_FAILED] = "failed",
    };
    return names[state];
}

void add_once(GPtrArray *texts, const char *text)
{
    if (!g_ptr_array_find_with_equal_func(texts, text, g_str_equal, NULL))
        g_ptr_array_add(texts, g_strdup(text));
}

static bool reported(const struct addons_decision *addons, const char *message)
{
    EACH (const struct addon_report, report, addons->reports)
        if (report->detail && g_str_has_suffix(message, report->detail))
            return true;
    return text_equal(message, addons->wrong) || text_equal(message, addons->waiting);
}

void add_addon_warnings(GPtrArray *warnings, const struct addons_decision *addons)
{
    EACH (const struct event, notice, addons->changes->notices)
        if (notice->type == EVENT_WARNING && !reported(addons, notice->message))
            add_once(warnings, notice->message);
}

/* Of several reasons for one state, the first is kept. */
G_GNUC_PRINTF(3, 4)
static void raise_state(struct status *status, enum state state, const char *format, ...)
{
    if (state <= status->state)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_free(status->message);
    status->message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    status->state = state;
}

bool some_group_lacks(const struct snapshot *snapshot, const char *version)
{
    EACH (const struct group, deployment, snapshot->deployments)
        if (deployment->topology_owned && !version_text_equal(deployment->version, version))
            return true;
    return snapshot->control_plane && !version_text_equal(snapshot->control_plane->version, version);
}

static bool hooks_pending(const struct cluster *cluster)
{
    return cluster->pending_hooks && *cluster->pending_hooks;
}

bool topology_pending(const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    return cluster->topology_version && snapshot->control_plane &&
           (some_group_lacks(snapshot, cluster->topology_version) || hooks_pending(cluster));
}

static bool any_request_active(const struct upgrade *upgrade)
{
    EACH (const struct holder, group, upgrade->groups)
        if (run_active(group->request))
            return true;
    return run_active(upgrade->cluster->request);
}

/* A request that was refused touched nothing and holds nothing, so it must not hide the upgrade that follows it. */
static bool failure_is_overtaken(const struct status *status, const struct holder *holder)
{
    return !any_machine_failed(status->upgrade) && holder->request && holder->request->state == RUN_FAILED &&
           holder->request->turn == TURN_NONE && !holder->step &&
           (topology_pending(status->snapshot) || any_request_active(status->upgrade));
}

static void weigh_cluster(struct status *status)
{
    const struct holder *cluster = status->upgrade->cluster;
    if (cluster->standing == STANDING_FAILED && failure_is_overtaken(status, cluster))
        add_once(status->warnings, cluster->message);
    else if (cluster->standing == STANDING_FAILED)
        raise_state(status, STATE_FAILED, "%s", cluster->message);
    else if (cluster->standing == STANDING_HELD)
        raise_state(status, STATE_HELD, "%s", cluster->message);
    else if (cluster->standing == STANDING_WORKING)
        raise_state(status, STATE_IN_PROGRESS, "%s", holder_peek_message(status->upgrade, cluster));
}

/* With `by_engine`, the groups that an upgrade is at work on; without, those that only wait for Cluster API. */
static void weigh_groups(struct status *status, bool by_engine)
{
    EACH (const struct group_status, group, status->groups) {
        const struct holder *holder = group->holder;
        if (by_engine != (holder->standing > STANDING_DONE) ||
            (group->state == STATE_FAILED && failure_is_overtaken(status, holder)))
            continue;
        raise_state(status, group->state, "%s %s: %s", holder->resource.kind, holder->record->name,
                    group->message ? group->message : "starting");
    }
}

/* An addon that waits for a later Kubernetes version is as it should be, and so is one that has lost its entry. */
static void weigh_addons(struct status *status)
{
    const struct addons_decision *addons = status->addons;
    if (status->snapshot->addons->read_error)
        raise_state(status, STATE_UNKNOWN, "cannot read the addons: %s", status->snapshot->addons->read_error);
    if (addons->wrong)
        raise_state(status, STATE_FAILED, "%s", addons->wrong);

    EACH (const struct addon_report, report, addons->reports) {
        if (report->state == ADDON_FAILED)
            raise_state(status, STATE_FAILED, "addon %s: %s", report->name, report->detail);
        else if (report->state == ADDON_DEPLOYING || report->state == ADDON_REMOVING)
            raise_state(status, STATE_IN_PROGRESS, "addon %s: %s", report->name, report->detail);
    }
    if (addons->waiting)
        raise_state(status, STATE_IN_PROGRESS, "%s", addons->waiting);
}

/* Cluster API takes a MachineDeployment with such a Machine for one that is still upgrading. */
static bool any_worker_ahead(const struct status *status)
{
    EACH (const struct group_status, group, status->groups) {
        const struct group *record = group->holder->group;
        EACH (const struct machine_status, machine, group->machines)
            if (machine->ahead && !record->control_plane && record->topology_owned)
                return status->snapshot->installation.minor >= CAPI_WATCHES_KUBELETS;
    }
    return false;
}

static void weigh_the_rest(struct status *status)
{
    const struct cluster *cluster = status->snapshot->cluster;
    const bool wants_control_plane = cluster->topology_version || cluster->control_plane_name;
    if (wants_control_plane && !status->snapshot->control_plane)
        raise_state(status, STATE_IN_PROGRESS, "waiting for the control plane to be created");
    if (wants_control_plane && !cluster->control_plane_initialized)
        raise_state(status, STATE_IN_PROGRESS, "waiting for the control plane to be initialized");
    if (wants_control_plane && status->managed && !status->gate_open)
        raise_state(status, STATE_IN_PROGRESS, "%s", status->gate_reason);
    if (status->state == STATE_SETTLED && topology_pending(status->snapshot) && any_worker_ahead(status))
        raise_state(status, STATE_HELD, WORKER_AHEAD);
    if (topology_pending(status->snapshot))
        raise_state(status, STATE_IN_PROGRESS, "Cluster API has yet to get %s %s",
                    hooks_pending(cluster) ? "past" : "to",
                    hooks_pending(cluster) ? cluster->pending_hooks : cluster->topology_version);
    if (status->upgrade->changes->writes->len > 0)
        raise_state(status, STATE_IN_PROGRESS, "waiting for Capstan to record how it stands");
    if (cluster->paused && status->state == STATE_IN_PROGRESS)
        raise_state(status, STATE_HELD, "the Cluster is paused");
}

static void weigh(struct status *status)
{
    const struct snapshot *snapshot = status->snapshot;
    const struct cluster *cluster = snapshot->cluster;
    if (snapshot->read_error) {
        raise_state(status, STATE_UNKNOWN, "cannot read its Machines: %s", snapshot->read_error);
        return;
    }
    if (cluster->record.deleting)
        raise_state(status, STATE_IN_PROGRESS, "the Cluster is being deleted");
    if (cluster->upgrade_holder && snapshot->control_plane && cluster->topology_version &&
        !version_text_equal(snapshot->control_plane->version, cluster->topology_version))
        raise_state(status, STATE_HELD, "the Cluster has the annotation %s", cluster->upgrade_holder);
    if (status->upgrade->refusal)
        raise_state(status, STATE_FAILED, "%s", status->upgrade->refusal);

    weigh_cluster(status);
    weigh_groups(status, true);
    weigh_addons(status);
    weigh_groups(status, false);
    weigh_the_rest(status);
}

/* The version that workers go to next. While Cluster API is at the gate, that is the control plane's own. */
static const char *gate_version(const struct status *status)
{
    const struct cluster *cluster = status->snapshot->cluster;
    const struct group *control_plane = status->snapshot->control_plane;
    const bool at_gate = text_list_has(cluster->pending_hooks, "AfterControlPlaneUpgrade") ||
                         text_list_has(cluster->pending_hooks, "BeforeWorkersUpgrade");
    if (run_active(status->upgrade->cluster->step))
        return status->upgrade->cluster->step->value;
    return control_plane && (at_gate || !cluster->topology_version) ? control_plane->version
                                                                    : cluster->topology_version;
}

/* A Cluster's own request lets its workers by as soon as it is done with the control plane. */
static char *why_gate_shut(const struct status *status, const char *version)
{
    const struct upgrade *upgrade = status->upgrade;
    const struct holder *control_plane = upgrade->control_plane;
    const bool past_control_plane = control_plane && control_plane->owner &&
                                    control_plane->owner == upgrade->cluster->request &&
                                    control_plane->standing == STANDING_DONE;
    return past_control_plane ? gate_shut_by_machines(status->snapshot, version) : gate_shut(status->snapshot, version);
}

static const char *oldest_kubelet(const struct snapshot *snapshot, bool control_plane_only)
{
    const char *oldest = control_plane_hosted(snapshot) ? snapshot->control_plane->status_version : NULL;
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->kubelet && (machine->control_plane || !control_plane_only) &&
            (!oldest || !version_text_at_least(machine->kubelet, oldest)))
            oldest = machine->kubelet;
    return oldest;
}

static void judge_gate(struct status *status)
{
    g_autofree char *shut = why_gate_shut(status, gate_version(status));
    status->gate_open = !shut || status->upgrade->skip.gate;
    if (!shut)
        status->gate_reason =
            g_strconcat("the control plane is ready at ", oldest_kubelet(status->snapshot, true), NULL);
    else
        status->gate_reason = g_strconcat(status->gate_open ? "capstan/skip lets workers by, though " : "", shut, NULL);
}

static const char *target_of(const struct status *status)
{
    const char *topology = status->snapshot->cluster->topology_version;
    const struct run *request = status->upgrade->cluster->request;
    if (run_active(request))
        return request->value;
    return topology && !version_text_at_least(status->version, topology) ? topology : NULL;
}

static void gather_warnings(struct status *status)
{
    EACH (const struct event, notice, status->upgrade->changes->notices)
        if (notice->type == EVENT_WARNING && !text_equal(notice->message, status->message))
            add_once(status->warnings, notice->message);
    add_addon_warnings(status->warnings, status->addons);

    EACH (const struct group_status, group, status->groups)
        if (group->by_provider)
            add_once(status->warnings, PROVIDER_NOTE);
    if (any_worker_ahead(status) && !text_equal(status->message, WORKER_AHEAD))
        add_once(status->warnings, WORKER_AHEAD);
}

static void free_group(void *group)
{
    group_status_free(group);
}

struct status *status_new_take(struct snapshot *snapshot, int64_t now_ms)
{
    struct status *status = g_new(struct status, 1);
    *status = (struct status){
        .snapshot = snapshot,
        .upgrade = upgrade_decide(snapshot, now_ms),
        .addons = addons_decide(snapshot),
        .managed = cluster_is_ours(snapshot),
        .version = oldest_kubelet(snapshot, false),
        .groups = g_ptr_array_new_with_free_func(free_group),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    EACH (const struct holder, holder, snapshot->read_error ? NULL : status->upgrade->groups)
        g_ptr_array_add(status->groups, group_status_new(status->upgrade, holder));
    status->other_machines = machines_in_no_group(status->upgrade);
    status->target = target_of(status);
    judge_gate(status);
    weigh(status);
    gather_warnings(status);
    return status;
}

void status_free(struct status *status)
{
    if (!status)
        return;
    g_ptr_array_unref(status->groups);
    g_ptr_array_unref(status->other_machines);
    g_ptr_array_unref(status->warnings);
    g_free(status->message);
    g_free(status->gate_reason);
    addons_decision_free(status->addons);
    upgrade_free(status->upgrade);
    snapshot_free(status->snapshot);
    g_free(status);
}

static void free_status(void *status)
{
    status_free(status);
}

GPtrArray *statuses_new(void)
{
    return g_ptr_array_new_with_free_func(free_status);
}
