/* Reading a Cluster's Machines. To list them live at each step would make an upgrade cost the square of their number,
 * so a large Cluster's idle workers come from the cache where that is safe. */
#include "capstan/base/each.h"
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

/* Adds the Cluster's Machines that have the label, or else its worker of that name. */
static bool add_live(struct pass *pass, const char *label, const char *name, GPtrArray *into, GError **error)
{
    /* A list even for one, since Capstan's role has no permission to get a Machine. */
    const struct resource resource = kind_resource(KIND_MACHINE, &pass->installation);
    g_autofree char *labels = g_strconcat(LABEL_CLUSTER_NAME "=", pass->name, label ? "," : NULL, label, NULL);
    g_autofree char *fields = name ? g_strconcat("metadata.name=", name, NULL) : NULL;
    g_autoptr(GPtrArray) found =
        api_list(pass->api, &resource, &(struct selector){ pass->namespace, labels, fields }, error);
    EACH (const struct machine, machine, found)
        if (label || !machine->control_plane)
            g_ptr_array_add(into, record_ref(&machine->record));
    return found != NULL;
}

/* The control plane's and the claimed Machines are read live. NULL on a read error. */
static GPtrArray *refresh(struct pass *pass, const GPtrArray *cached, GError **error)
{
    g_autoptr(GPtrArray) machines = records_new();
    EACH (const struct machine, machine, cached) {
        if (!machine->control_plane && !machine->claim)
            g_ptr_array_add(machines, record_ref(&machine->record));
        else if (!machine->control_plane && !add_live(pass, NULL, machine->record.name, machines, error))
            return NULL;
    }
    if (!add_live(pass, LABEL_CONTROL_PLANE, NULL, machines, error))
        return NULL;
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
