#include "capstan/handlers/table.h"

#include "answer.h"
#include "capstan/handlers/variables.h"

/* Cluster API rejects a whole discovery that names one hook it does not know. */
static bool has_step_hooks(void *cache)
{
    return cache_installation(cache).minor >= CAPI_STEP_HOOKS;
}

/* Cluster API forgets each hook that a discovery leaves out. If that is the step's, in mid-upgrade, it goes on and has
 * the control plane replaced. So a Capstan that has just started reads the version rather than guess it. */
static bool knows_version(void *cache, enum hook_thread thread)
{
    return cache_installation(cache).known || cache_peek_options(cache)->cluster_api_minor ||
           (thread == HOOK_ON_WORKER && cache_read_version(cache));
}

static bool has_in_place_hooks(void *cache)
{
    return cache_peek_options(cache)->in_place_hooks && has_step_hooks(cache);
}

// clang-format off
static const struct hook hooks[] = {
    /* kind                           handler                            Cluster, blocks, listed */
    { "BeforeClusterCreate",          "before-cluster-create",           true,  true,  NULL,               before_cluster_create },
    { "AfterControlPlaneInitialized", "after-control-plane-initialized", true,  false, NULL,               after_control_plane_initialized },
    { "BeforeClusterUpgrade",         HANDLER_UPGRADE,                   true,  true,  NULL,               before_cluster_upgrade },
    { "BeforeControlPlaneUpgrade",    HANDLER_STEP,                      true,  true,  has_step_hooks,     before_control_plane_upgrade },
    { "AfterControlPlaneUpgrade",     "after-control-plane-upgrade",     true,  true,  NULL,               at_the_gate },
    { "BeforeWorkersUpgrade",         "before-workers-upgrade",          true,  true,  has_step_hooks,     at_the_gate },
    { "AfterWorkersUpgrade",          "after-workers-upgrade",           true,  true,  has_step_hooks,     after_workers_upgrade },
    { "AfterClusterUpgrade",          "after-cluster-upgrade",           true,  true,  NULL,               after_cluster_upgrade },
    { "BeforeClusterDelete",          "before-cluster-delete",           true,  true,  NULL,               before_cluster_delete },
    { "DiscoverVariables",            "discover-variables",              false, false, NULL,               discover_variables },
    { "GeneratePatches",              "generate-patches",                false, false, NULL,               generate_patches },
    { "ValidateTopology",             "validate-topology",               false, false, NULL,               validate_topology },
    { "CanUpdateMachine",             HANDLER_CAN_UPDATE,                false, false, has_in_place_hooks, can_update_machine },
    { "CanUpdateMachineSet",          "can-update-machine-set",          false, false, has_in_place_hooks, can_update_machine_set },
    { "UpdateMachine",                "update-machine",                  false, true,  has_in_place_hooks, update_machine },
};
// clang-format on

struct hook_table handlers_table(struct cache *cache)
{
    return (
        struct hook_table){ .hooks = hooks, .count = G_N_ELEMENTS(hooks), .context = cache, .can_list = knows_version };
}
