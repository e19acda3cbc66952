/* `capstan retry`. It goes by the failures that the server has stored, as only those are resumed by a new value. */
#include "annotate.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/engine/decide.h"

static void add_operations(GPtrArray *failures, const char *kind, const char *name, const struct progress *progress)
{
    const struct {
        const struct operation_record *record;
        const char *noun;
        const char *before_value;
    } operations[] = {
        { progress->step, "upgrade", "to" },
        { progress->request, "upgrade", "to" },
        { progress->catch_up, "catch-up", "to" },
        { progress->maintenance, "maintenance", "with the id" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(operations); i++) {
        const struct operation_record *record = operations[i].record;
        if (record && record->stored.understood && record->state == OPERATION_FAILED)
            blockers_add_take(failures, blocker_about(kind, name, reason_named(record->reason, REASON_UPGRADE_FAILED),
                                                      "the %s of %s %s %s %s", operations[i].noun, kind, name,
                                                      operations[i].before_value, record->value));
    }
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

/* A check that a hook waits for belongs to no operation's record. */
static void add_failed_check(GPtrArray *failures, const struct snapshot *snapshot, int64_t now_ms)
{
    g_autoptr(upgrade_status_t) status = engine_decide(snapshot, now_ms);
    const struct blocker *blocker = status->operations.blocker;
    if (blocker && blocker->reason == REASON_CHECK_FAILED)
        blockers_add_take(failures, blocker_about("Cluster", snapshot->cluster->record.name, REASON_CHECK_FAILED,
                                                  "the failed check of Cluster %s", snapshot->cluster->record.name));
}

static void decide(const struct snapshot *snapshot, const char *argument, int64_t now_ms, struct edit *edit)
{
    (void)argument;
    if (snapshot->read_error) {
        edit_refuse(edit, "%s", snapshot->read_error);
        return;
    }
    add_failures(edit->blockers, snapshot);
    if (edit->blockers->len == 0)
        add_failed_check(edit->blockers, snapshot, now_ms);
    edit->wanted = edit->blockers->len > 0;
    if (!edit->wanted) {
        edit->message = g_strdup("No upgrade or maintenance has failed, so there is nothing to retry.");
        return;
    }
    edit->value = clock_format(now_ms);
    edit->message = g_strdup(snapshot->cluster->paused ? "Once the Cluster is no longer paused, Capstan will try again:"
                                                       : "Capstan will try again:");
}

const struct annotator retry_annotator = {
    .usage = {
        .arguments = "CLUSTER",
        .summary = "Resumes a Cluster's failed upgrades, maintenance and checks, by giving it a new " CAPSTAN_RETRY ".\n"
                   "Machines that are done are left alone. Fix the cause first.",
        .examples = "  capstan retry prod -n team-a\n"
                    "  capstan retry prod && capstan status prod --wait --timeout 2h\n",
        .most_arguments = 1,
    },
    .annotation = CAPSTAN_RETRY,
    .decide = decide,
};

int retry_main(int argc, char **argv)
{
    return annotator_main(&retry_annotator, argc, argv);
}
