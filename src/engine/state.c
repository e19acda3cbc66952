/* The engine's working state: the snapshot, sorted into groups, with its records parsed. */
#include "engine.h"

static void machine_state_free(void *element)
{
    struct machine_state *state = element;
    claim_free(state->claim);
    g_free(state->detail);
    g_free(state);
}

static struct machine_state *machine_state_new(const struct machine *machine)
{
    struct machine_state *state = g_new0(struct machine_state, 1);
    state->machine = machine;
    state->claim = claim_parse(machine->claim);
    if (state->claim) {
        state->stage = state->claim->phase == PHASE_FAILED ? STAGE_FAILED : STAGE_UNDER_WAY;
        state->detail = g_strdup(state->claim->failure ? state->claim->failure : "upgrading");
    }
    return state;
}

static void holder_free(void *element)
{
    struct holder *holder = element;
    g_ptr_array_unref(holder->machines);
    run_free(holder->step);
    run_free(holder->request);
    g_free(holder->message);
    g_free(holder);
}

static struct holder *holder_new(const struct upgrade *upgrade, struct resource resource, const struct group *group)
{
    const struct cluster *cluster = upgrade->snapshot->cluster;
    struct holder *holder = g_new0(struct holder, 1);
    holder->resource = resource;
    holder->record = group ? &group->record : &cluster->record;
    holder->progress = group ? &group->progress : &cluster->progress;
    holder->group = group;
    holder->machines = g_ptr_array_new();
    holder->step = run_of_step(holder->progress, cluster->retry);
    holder->request = run_requested(holder->progress, !group || !upgrade->snapshot->installation.provider,
                                    cluster->retry, upgrade->now_ms);
    return holder;
}

static void sort_into_groups(struct upgrade *upgrade)
{
    const struct snapshot *snapshot = upgrade->snapshot;
    if (snapshot->control_plane) {
        upgrade->control_plane = holder_new(upgrade, snapshot->control_plane_resource, snapshot->control_plane);
        g_ptr_array_add(upgrade->groups, upgrade->control_plane);
    }

    g_autoptr(GHashTable) deployments = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct group, deployment, snapshot->deployments) {
        struct holder *holder =
            holder_new(upgrade, kind_resource(KIND_MACHINE_DEPLOYMENT, &snapshot->installation), deployment);
        g_ptr_array_add(upgrade->groups, holder);
        g_hash_table_insert(deployments, deployment->record.name, holder);
    }

    EACH (const struct machine, machine, snapshot->machines) {
        struct machine_state *state = machine_state_new(machine);
        g_ptr_array_add(upgrade->machines, state);
        if (machine->control_plane)
            state->group = upgrade->control_plane;
        else if (machine->deployment)
            state->group = g_hash_table_lookup(deployments, machine->deployment);
        if (state->group)
            g_ptr_array_add(state->group->machines, state);
    }
}

struct upgrade *upgrade_new(const struct snapshot *snapshot, int64_t now_ms)
{
    struct upgrade *upgrade = g_new0(struct upgrade, 1);
    upgrade->snapshot = snapshot;
    upgrade->now_ms = now_ms;
    upgrade->changes = changes_new();
    upgrade->groups = g_ptr_array_new_with_free_func(holder_free);
    upgrade->machines = g_ptr_array_new_with_free_func(machine_state_free);
    upgrade->cluster = holder_new(upgrade, snapshot->cluster_resource, NULL);
    upgrade->skip = skip_now(snapshot);
    sort_into_groups(upgrade);

    g_autoptr(GError) error = NULL;
    upgrade->settings = settings_of(snapshot->cluster, &error);
    if (error)
        upgrade->settings_problem = g_strdup(error->message);
    return upgrade;
}

void upgrade_free(struct upgrade *upgrade)
{
    if (!upgrade)
        return;
    changes_free(upgrade->changes);
    holder_free(upgrade->cluster);
    g_ptr_array_unref(upgrade->groups);
    g_ptr_array_unref(upgrade->machines);
    settings_free(upgrade->settings);
    g_free(upgrade->settings_problem);
    g_free(upgrade->refusal);
    g_free(upgrade);
}

const struct machine_state *group_under_way(const struct holder *group)
{
    EACH (const struct machine_state, state, group->machines)
        if (state->stage == STAGE_UNDER_WAY)
            return state;
    return NULL;
}

const struct holder *upgrade_foremost(const struct upgrade *upgrade)
{
    const struct holder *foremost = upgrade->cluster;
    if (upgrade->snapshot->cluster->paused && foremost->standing == STANDING_HELD)
        return foremost;
    EACH (const struct holder, group, upgrade->groups)
        if (group->standing > foremost->standing)
            foremost = group;
    return foremost;
}

const char *standing_name(enum standing standing)
{
    static const char *const names[] = {
        [STANDING_IDLE] = "idle",           [STANDING_DONE] = "done",     [STANDING_HELD] = "held",
        [STANDING_WORKING] = "in-progress", [STANDING_FAILED] = "failed",
    };
    return names[standing];
}
