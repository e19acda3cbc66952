#include "claim.h"

#include "executors/executor.h"
#include "health.h"

static void make_for(const struct engine *engine, const struct operation *operation, struct node *node,
                     const struct goal *goal)
{
    const struct machine *machine = node->machine;
    const struct claim *failed = machine->claim;
    const bool again = node_claimed_by(node, operation) && text_equal(failed->version, goal->version);

    claim_free(node->claim);
    node->claim = g_new(struct claim, 1);
    *node->claim = (struct claim){
        .operation = g_strdup(operation->record->id),
        .version = g_strdup(goal->version),
        .from = g_strdup(again ? failed->from : machine->kubelet),
        .drain = failed && failed->drain, /* a failed attempt's cordon is ours to undo */
        .repeats = failed && failed->job && !goal->maintenance,
        .interim = goal != &operation->goal,
        .timeout_ms = operation->settings->machine_timeout_ms,

        /* A failed Machine that has since come right is not upgraded again. */
        .installed = (again && failed->installed) ||
                     (failed && !machine->snap_change && !goal_needs(goal, machine) && health_proved(machine, NULL)),
    };
    operation->executor->claim(engine, node, goal, again ? failed : NULL);
    if (again && failed->installed && failed->job && node->claim->job) /* still to be cleaned up */
        text_set(&node->claim->job, "%s", failed->job);
}

void claim_make(const struct engine *engine, const struct operation *operation, struct node *node)
{
    const struct claim *failed = node->machine->claim;
    struct goal interim = operation->goal;
    if (node_claimed_by(node, operation) && failed->interim && failed->installed) { /* its checks have yet to pass */
        interim.version = failed->version;
        interim.option = failed->option;
        make_for(engine, operation, node, &interim);
    } else if (executor_needs_interim(operation, node->machine)) {
        blocker_free(executor_interim_goal(engine->snapshot, operation, node->machine, &interim)); /* it was admitted */
        make_for(engine, operation, node, &interim);
        goal_clear(&interim);
    } else {
        make_for(engine, operation, node, &operation->goal);
    }
}
