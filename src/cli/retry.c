/* `capstan retry`. It goes by the failures that the server has stored, as only those are resumed by a new value. */
#include "annotate.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

static void add_operations(GPtrArray *failures, const char *kind, const char *name, const struct progress *progress)
{
    const struct operation_record *records[] = { progress->step, progress->request };
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++)
        if (records[i] && records[i]->stored.understood && records[i]->state == OPERATION_FAILED)
            blockers_add_take(failures,
                              blocker_about(kind, name, reason_named(records[i]->reason, REASON_UPGRADE_FAILED),
                                            "the upgrade of %s %s to %s", kind, name, records[i]->value));
}

static void add_failures(GPtrArray *failures, const struct snapshot *snapshot)
{
    const struct group *control_plane = snapshot->control_plane;
    add_operations(failures, "Cluster", snapshot->cluster->record.name, &snapshot->cluster->progress);
    if (control_plane)
        add_operations(failures, snapshot->control_plane_resource.kind, control_plane->record.name,
                       &control_plane->progress);
    EACH (const struct group, deployment, snapshot->deployments)
        add_operations(failures, "MachineDeployment", deployment->record.name, &deployment->progress);

    EACH (const struct machine, machine, snapshot->machines) {
        const struct claim *claim = machine->claim;
        if (claim && claim->stored.understood && claim->phase == PHASE_FAILED)
            blockers_add_take(failures, blocker_about("Machine", machine->record.name,
                                                      reason_named(claim->reason, REASON_UPGRADE_FAILED),
                                                      "Machine %s, which failed: %s", machine->record.name,
                                                      text_or_empty(claim->message)));
    }
}

static void decide(const struct snapshot *snapshot, int64_t now_ms, struct edit *edit)
{
    add_failures(edit->blockers, snapshot);
    edit->wanted = edit->blockers->len > 0;
    if (!edit->wanted) {
        edit->message = g_strdup("No upgrade has failed, so there is nothing to retry.");
        return;
    }
    edit->value = clock_format(now_ms);
    edit->message = g_strdup(snapshot->cluster->paused ? "Once the Cluster is no longer paused, Capstan will try again:"
                                                       : "Capstan will try again:");
}

int retry_main(int argc, char **argv)
{
    static const struct annotator retry = {
        .usage = {
            .arguments = "CLUSTER",
            .summary = "Resumes a Cluster's failed in-place upgrades, by giving it a new " CAPSTAN_RETRY ".\n"
                       "Machines that are done are left alone. Fix the cause first.",
            .examples = "  capstan retry prod -n team-a\n"
                        "  capstan retry prod && capstan status prod --wait --timeout 2h\n",
            .most_arguments = 1,
        },
        .annotation = CAPSTAN_RETRY,
        .decide = decide,
    };
    return annotator_main(&retry, argc, argv);
}
