/* Reading a Cluster's Machines. To list them live at each step would make an upgrade cost the square of their number,
 * so a large Cluster's idle workers come from the cache where that is safe. */
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/controller/observe.h"
#include "own_writes.h"

enum {
    CLAIMED_WORKER_LIMIT = 16, /* beyond this, one list is quicker than a request for each */
};

bool observe_can_spare_workers(const struct pass *pass, const GPtrArray *cached)
{
    size_t claimed = 0;
    EACH (const struct machine, machine, cached)
        claimed += machine->claim && !machine->control_plane;
    return cached && pass->options->large_cluster > 0 && cached->len >= pass->options->large_cluster &&
           claimed <= CLAIMED_WORKER_LIMIT;
}

/* The control plane's and the claimed Machines are read live. NULL on a read error. */
static GPtrArray *refresh(struct pass *pass, const GPtrArray *cached, GError **error)
{
    g_autoptr(GPtrArray) machines = records_new();
    EACH (const struct machine, machine, cached) {
        if (machine->control_plane)
            continue;
        GError *cause = NULL;
        struct record *worker =
            machine->claim ? pass_get(pass, SOURCE_LIVE, KIND_MACHINE, pass->namespace, machine->record.name, &cause)
                           : record_ref(&machine->record);
        if (!tolerate_absence_take(cause, error))
            return NULL;
        if (worker && text_equal(worker->index, pass->name) && !((const struct machine *)worker)->control_plane)
            g_ptr_array_add(machines, g_steal_pointer(&worker));
        record_unref(worker);
    }

    g_autofree char *labels = g_strconcat(LABEL_CLUSTER_NAME "=", pass->name, "," LABEL_CONTROL_PLANE, NULL);
    g_autoptr(GPtrArray) control_plane = pass_select(pass, SOURCE_LIVE, KIND_MACHINE, NULL, labels, error);
    if (!control_plane)
        return NULL;
    EACH (const struct record, machine, control_plane)
        g_ptr_array_add(machines, record_ref(machine));
    records_sort_by_name(machines);
    return g_steal_pointer(&machines);
}

GPtrArray *observe_machines(struct pass *pass, const struct snapshot *snapshot, GError **error)
{
    const bool spares =
        snapshot->source == SOURCE_LIVE && (snapshot->for_claims || own_writes_date_machines(pass->own_writes));
    g_autoptr(GPtrArray) cached = spares ? pass_list(pass, SOURCE_CACHE, KIND_MACHINE, NULL) : NULL;
    if (observe_can_spare_workers(pass, cached)) {
        g_autoptr(GPtrArray) machines = refresh(pass, cached, error);
        if (!machines || snapshot->for_claims || own_writes_date_machines(pass->own_writes)) /* those reads took time */
            return g_steal_pointer(&machines);
    }
    return pass_list(pass, snapshot->source, KIND_MACHINE, error);
}
