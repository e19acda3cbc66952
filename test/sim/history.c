/* Runs one history, and tells each actor of the changes that it would watch. */
#include "capstan.h"
#include "judge.h"

#include <string.h>

struct simulation sim;

void *history_allocate(size_t size)
{
    void *memory = g_malloc0(size);
    g_ptr_array_add(sim.owned, memory);
    return memory;
}

int64_t lag_ms(int64_t usual_ms, int64_t worst_ms)
{
    return dice_between(&sim.jitter, 1, sim.faults && dice_one_in(&sim.jitter, 10) ? worst_ms : usual_ms);
}

static bool has_quorum(void)
{
    int members = 0;
    int well = 0;
    EACH (const struct node, node, sim.nodes) {
        if (!node->group->control_plane || !node->joined_ms || node->status.deleting)
            continue;
        members++;
        /* Static pods outlast their kubelet's restart. */
        well += sim.scenario.kubeadm ? !node->dead && !node->services_down : node_well(node);
    }
    return 2 * well > members;
}

void world_shifted(void)
{
    if (has_quorum() != sim.quorum) {
        nodes_renew_leases();
        sim.quorum = !sim.quorum;
        sim.quorum_ms = schedule.now_ms;
        TELL("truth", "the workload cluster's API server is %s", sim.quorum ? "back" : "down");
        capstan_workload_changed();
    }
    EACH (struct node, node, sim.nodes) {
        if (node->joined_ms)
            timer_wake(&node->report, lag_ms(500, 2 * SECOND_MS));
        snap_wake(node);
    }
    machines_follow_connection();
    jobs_wake();
    pods_wake();
    storage_follow_nodes();
}

static void object_changed(struct object *object, const json_t *before)
{
    capstan_object_changed(object);
    if (object->kind == JOBS)
        job_changed(object);
    if (object->kind == NODES)
        pods_wake();
    if (object->kind == MACHINES && before && object->json)
        machine_changed(object->owner);
    if (object->kind == CONTROL_PLANES)
        control_plane_wake();
    if (object->kind == CONTROL_PLANES || object->kind == DEPLOYMENTS)
        snap_wake_group(object->owner);
    if (object->kind < WATCHED_KINDS)
        topology_wake();
}

void history_run(uint32_t seed, bool timeline)
{
    schedule = (struct schedule){ .now_ms = START_MS, .timeline = timeline };
    sim = (struct simulation){
        .seed = seed,
        .jitter = dice_new(seed, 'j'),
        .nodes = g_ptr_array_new(),
        .tasks = g_ptr_array_new(),
        .owned = g_ptr_array_new_with_free_func(g_free),
        .quorum = true,
    };
    memset(&verdict, 0, sizeof verdict);

    objects_begin(object_changed);
    capstan_begin();
    machines_begin();
    control_plane_begin();
    topology_begin();
    pods_begin();
    scenario_build();
    storage_begin();
    user_begin();
    operator_begin();
    faults_begin();

    while (!sim.over && schedule_step())
        continue;
    verdict.end_ms = schedule.now_ms;

    capstan_end();
    EACH (struct node, node, sim.nodes)
        json_decref(node->provider_copy);
    objects_end();
    g_ptr_array_unref(sim.nodes);
    g_ptr_array_unref(sim.tasks);
    g_ptr_array_unref(sim.owned);
}
