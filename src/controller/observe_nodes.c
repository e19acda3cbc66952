/* Reading what a decision has asked to know of its claimed Machines' nodes. */
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/controller/observe.h"
#include "workload.h"

/* What the views of one call share. */
struct reader {
    struct pass *pass;
    struct api *workload;
    GPtrArray *nodes;
    GPtrArray *drain_rules;
    GPtrArray *namespaces;
};

/* These two do nothing after an error, and give NULL without one if what they read is absent. */
static struct record *get(struct api *api, const struct resource *resource, const char *namespace, const char *name,
                          GError **error)
{
    struct record *record = *error || !name ? NULL : api_get(api, resource, namespace, name, error);
    if (error_is(*error, ERROR_NOT_FOUND))
        g_clear_error(error);
    return record;
}

static GPtrArray *list(struct api *api, const struct resource *resource, struct selector selector, GError **error)
{
    return *error ? NULL : api_list(api, resource, &selector, error);
}

static GPtrArray *list_once(GPtrArray **shared, struct api *api, const struct resource *resource, const char *namespace,
                            GError **error)
{
    if (!*shared)
        *shared = list(api, resource, (struct selector){ .namespace = namespace }, error);
    return *shared ? g_ptr_array_ref(*shared) : NULL;
}

static GPtrArray *list_pods(const struct reader *reader, const struct node_view *view, const char *namespace,
                            GError **error)
{
    g_autofree char *fields = g_strconcat("spec.nodeName=", view->node->record.name, NULL);
    return list(reader->workload, &pod_resource, (struct selector){ .namespace = namespace, .fields = fields }, error);
}

static void read_drain_rules(struct reader *reader, struct node_view *view, GError **error)
{
    const struct pass *pass = reader->pass;
    const struct resource rules = drain_rule_resource(&pass->installation);
    view->drain_rules = list_once(&reader->drain_rules, pass->api, &rules, pass->namespace, error);
    if (error_is(*error, ERROR_NOT_FOUND))
        g_clear_error(error); /* Cluster API has them from 1.9 */
    if (!view->drain_rules || view->drain_rules->len == 0)
        return;

    /* No record keeps a Machine's labels, which would cost memory for every Machine of the fleet. */
    struct resource machines = kind_resource(KIND_MACHINE, &pass->installation);
    machines.type = &labelled_type;
    g_autofree char *fields = g_strconcat("metadata.name=", view->machine->record.name, NULL);
    g_autoptr(GPtrArray) found =
        list(pass->api, &machines, (struct selector){ .namespace = pass->namespace, .fields = fields }, error);
    if (found && found->len == 0)
        fail(error, ERROR_CONFLICT, "the Machine is gone");
    else if (found)
        view->machine_labels = g_ptr_array_steal_index(found, 0);
    view->namespaces = list_once(&reader->namespaces, reader->workload, &namespace_resource, NULL, error);
}

/* In this order, so that each is judged by a node at least as fresh: the Job, the Lease, the Node, its pods. */
static void read_workload(struct reader *reader, struct node_view *view, GError **error)
{
    const struct machine *machine = view->machine;
    struct api *api = reader->workload;
    if ((view->parts & READ_JOB) && machine->claim && machine->claim->job)
        view->job = workload_read_job(api, machine->claim->job, &view->job_pods, error);
    if (view->parts & READ_HEARTBEAT)
        view->heartbeat = (struct heartbeat *)get(api, &heartbeat_resource, HEARTBEAT_NAMESPACE, machine->node, error);

    view->node = (struct workload_node *)get(api, &node_resource, NULL, machine->node, error);
    if (view->node && (view->parts & READ_STATIC_PODS) && machine->reported)
        view->static_pods = list_pods(reader, view, STATIC_POD_NAMESPACE, error);
    if (view->node && (view->parts & READ_DRAIN)) {
        view->pods = list_pods(reader, view, NULL, error);
        if (!view->node->cordoned_by_us || !view->node->unschedulable)
            view->nodes = list_once(&reader->nodes, api, &node_resource, NULL, error);
        if (!*error)
            read_drain_rules(reader, view, error);
    }
}

/* It only adds to a message, so a failure to read it is none. */
static void read_snap_error(const struct pass *pass, struct node_view *view)
{
    g_autofree char *fields =
        g_strconcat("reason=InPlaceUpgradeFailed,involvedObject.uid=", view->machine->record.uid, NULL);
    g_autoptr(GPtrArray) events = api_list(pass->api, &event_resource,
                                           &(struct selector){ .namespace = pass->namespace, .fields = fields }, NULL);
    const struct told *last = NULL;
    EACH (const struct told, event, events)
        if (!last || event->time_ms >= last->time_ms)
            last = event;
    view->snap_error = last ? g_strdup(last->message) : NULL;
}

static void read_view(struct reader *reader, struct node_view *view)
{
    g_autoptr(GError) error = NULL;
    reader->workload = pass_peek_workload(reader->pass, &error);
    view->no_kubeconfig = error_is(error, ERROR_INVALID);
    if (reader->workload)
        read_workload(reader, view, &error);
    view->read_error = workload_explain(reader->pass, error);
}

void observe_nodes(struct pass *pass, struct snapshot *snapshot, const GPtrArray *reads, GHashTable *evictions)
{
    if (!snapshot->node_views)
        snapshot->node_views = ARRAY_OWNING(node_view_free);

    struct reader reader = { .pass = pass };
    EACH (const struct node_read, read, reads) {
        struct node_view *view = g_new(struct node_view, 1);
        *view = (struct node_view){
            .machine = (struct machine *)record_ref(&read->machine->record),
            .parts = read->parts,
            .evictions = evictions ? g_hash_table_ref(evictions) : NULL,
        };
        if (read->parts == READ_SNAP_ERROR)
            read_snap_error(pass, view);
        else if (pass->workload_silent)
            view->read_error = g_strdup(WORKLOAD_SILENT);
        else
            read_view(&reader, view);
        g_ptr_array_add(snapshot->node_views, view);
    }
    g_clear_pointer(&reader.nodes, g_ptr_array_unref);
    g_clear_pointer(&reader.drain_rules, g_ptr_array_unref);
    g_clear_pointer(&reader.namespaces, g_ptr_array_unref);
}
