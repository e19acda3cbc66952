#include "capstan/model/status.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

const char *state_name(enum state state)
{
    static const char *const names[] = {
        [STATE_SETTLED] = "settled", [STATE_IN_PROGRESS] = "in-progress", [STATE_HELD] = "held",
        [STATE_UNKNOWN] = "unknown", [STATE_FAILED] = "failed",
    };
    return names[state];
}

const char *activity_name(enum activity activity)
{
    static const char *const names[] = {
        [ACTIVITY_READY] = "ready",
        [ACTIVITY_NOT_READY] = "not-ready",
        [ACTIVITY_PROVISIONING] = "provisioning",
        [ACTIVITY_DELETING] = "deleting",
        [ACTIVITY_OUTDATED] = "outdated",
        [ACTIVITY_QUEUED] = "queued",
        [ACTIVITY_DRAINING] = "draining",
        [ACTIVITY_UPGRADING] = "upgrading",
        [ACTIVITY_UPGRADED] = "upgraded",
        [ACTIVITY_MAINTAINING] = "maintaining",
        [ACTIVITY_MAINTAINED] = "maintained",
        [ACTIVITY_FAILED] = "failed",
    };
    return names[activity];
}

const char *addon_state_name(enum addon_state state)
{
    static const char *const names[ADDON_STATE_COUNT] = {
        [ADDON_DEPLOYED] = "deployed", [ADDON_DEPLOYING] = "deploying", [ADDON_WAITING] = "waiting",
        [ADDON_FAILED] = "failed",     [ADDON_REFUSED] = "refused",     [ADDON_REMOVING] = "removing",
        [ADDON_ORPHANED] = "orphaned",
    };
    return names[state];
}

void verdict_raise(struct verdict *verdict, enum state state, struct blocker *blocker)
{
    if (!blocker || state <= verdict->state) {
        blocker_free(blocker);
        return;
    }
    verdict->state = state;
    blocker_set_take(&verdict->blocker, blocker);
}

static void machine_status_free(struct machine_status *machine)
{
    blocker_free(machine->blocker);
    g_free(machine);
}

static void group_status_free(struct group_status *group)
{
    blocker_free(group->verdict.blocker);
    g_free(group->operation.means);
    g_free(group->operation.version);
    g_free(group->target);
    g_ptr_array_unref(group->machines);
    g_free(group);
}

static void approval_free(struct approval *approval)
{
    g_free(approval->target);
    g_free(approval);
}

struct upgrade_status *upgrade_status_new(void)
{
    struct upgrade_status *status = g_new(struct upgrade_status, 1);
    *status = (struct upgrade_status){
        .groups = ARRAY_OWNING(group_status_free),
        .other_machines = ARRAY_OWNING(machine_status_free),
        .approvals = ARRAY_OWNING(approval_free),
        .foreseen = blockers_new(),
        .waits = blockers_new(),
        .refusals = blockers_new(),
        .warnings = blockers_new(),
    };
    return status;
}

struct group_status *upgrade_status_add_group(struct upgrade_status *status)
{
    struct group_status *group = g_new0(struct group_status, 1);
    group->machines = ARRAY_OWNING(machine_status_free);
    g_ptr_array_add(status->groups, group);
    return group;
}

void upgrade_status_free(struct upgrade_status *status)
{
    if (!status)
        return;
    changes_free(status->changes);
    blocker_free(status->operations.blocker);
    blocker_free(status->versions.blocker);
    blocker_free(status->health.blocker);
    blocker_free(status->gate);
    g_free(status->target);
    g_ptr_array_unref(status->groups);
    g_ptr_array_unref(status->other_machines);
    g_ptr_array_unref(status->approvals);
    g_clear_pointer(&status->courses, g_ptr_array_unref);
    g_ptr_array_unref(status->foreseen);
    g_ptr_array_unref(status->waits);
    g_ptr_array_unref(status->refusals);
    g_ptr_array_unref(status->warnings);
    g_free(status);
}

static void addon_status_free(struct addon_status *addon)
{
    g_free(addon->name);
    g_free(addon->wanted);
    g_free(addon->deployed);
    blocker_free(addon->blocker);
    g_free(addon->change);
    g_free(addon->catalog_version);
    g_free(addon->values_now);
    g_free(addon->values_wanted);
    g_free(addon->pending);
    g_free(addon);
}

struct addons_status *addons_status_new(void)
{
    struct addons_status *status = g_new(struct addons_status, 1);
    *status = (struct addons_status){
        .changes = changes_new(),
        .addons = ARRAY_OWNING(addon_status_free),
        .reads = ARRAY_OWNING(g_free),
        .refusals = blockers_new(),
        .warnings = blockers_new(),
    };
    return status;
}

void addons_status_free(struct addons_status *status)
{
    if (!status)
        return;
    changes_free(status->changes);
    blocker_free(status->verdict.blocker);
    blocker_free(status->wrong);
    blocker_free(status->waiting);
    g_ptr_array_unref(status->addons);
    g_ptr_array_unref(status->reads);
    g_clear_pointer(&status->courses, g_ptr_array_unref);
    g_ptr_array_unref(status->refusals);
    g_ptr_array_unref(status->warnings);
    g_free(status);
}

static void add_warnings(struct cluster_status *status, const GPtrArray *warnings)
{
    const struct blocker *shown = status->verdict.blocker;
    EACH (const struct blocker, warning, warnings)
        if (!shown || !text_equal(warning->message, shown->message))
            blockers_add_take(status->warnings, blocker_copy(warning));
}

struct cluster_status *cluster_status_new_take(struct snapshot *snapshot, struct upgrade_status *upgrade,
                                               struct addons_status *addons)
{
    struct cluster_status *status = g_new(struct cluster_status, 1);
    *status = (struct cluster_status){ snapshot, upgrade, addons, .warnings = blockers_new() };

    const struct verdict *parts[] = { &upgrade->operations, &addons->verdict, &upgrade->health };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        verdict_raise(&status->verdict, parts[i]->state, blocker_copy(parts[i]->blocker));
    if (upgrade->changes->writes->len > 0)
        verdict_raise(&status->verdict, STATE_IN_PROGRESS,
                      blocker_new(REASON_STARTING, "waiting for Capstan to record how it stands"));
    if (snapshot->cluster->paused && status->verdict.state == STATE_IN_PROGRESS)
        verdict_raise(&status->verdict, STATE_HELD, blocker_new(REASON_CLUSTER_PAUSED, "the Cluster is paused"));

    add_warnings(status, upgrade->warnings);
    add_warnings(status, addons->warnings);
    return status;
}

void cluster_status_free(struct cluster_status *status)
{
    if (!status)
        return;
    blocker_free(status->verdict.blocker);
    g_ptr_array_unref(status->warnings);
    addons_status_free(status->addons);
    upgrade_status_free(status->upgrade);
    snapshot_free(status->snapshot);
    g_free(status);
}
