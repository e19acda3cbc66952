#include "engine.h"

#include "capstan/base/error.h"
#include "capstan/base/log.h"

static void view_free(void *element)
{
    struct node_view *view = element;
    record_unref((struct record *)view->node);
    record_unref((struct record *)view->job);
    record_unref((struct record *)view->heartbeat);
    g_clear_pointer(&view->pods, g_ptr_array_unref);
    g_clear_pointer(&view->job_pods, g_ptr_array_unref);
    g_clear_pointer(&view->static_pods, g_ptr_array_unref);
    g_free(view);
}

struct workload *workload_new(void)
{
    struct workload *workload = g_new0(struct workload, 1);
    workload->views = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, view_free);
    return workload;
}

struct node_view *workload_add_view(struct workload *workload, const char *machine)
{
    struct node_view *view = g_new0(struct node_view, 1);
    g_hash_table_insert(workload->views, g_strdup(machine), view);
    return view;
}

void workload_free(struct workload *workload)
{
    if (!workload)
        return;
    g_clear_pointer(&workload->nodes, g_ptr_array_unref);
    g_hash_table_unref(workload->views);
    g_free(workload->read_error);
    g_free(workload->read_for);
    g_free(workload);
}

/* NULL without an error if the object is absent. */
static struct record *get(struct api *api, const struct resource *resource, const char *namespace, const char *name,
                          GError **error)
{
    struct record *record = api_get(api, resource, namespace, name, error);
    if (error_is(*error, ERROR_NOT_FOUND))
        g_clear_error(error);
    return record;
}

/* The Job comes before the node: one that has ended is then judged by a node at least as fresh. */
static void read_view(struct api *api, struct workload *workload, const struct machine *machine,
                      const struct claim *claim, GError **error)
{
    struct node_view *view = workload_add_view(workload, machine->record.name);
    const bool draining = claim->phase == PHASE_DRAINING;

    if (claim->job && !draining)
        view->job = (struct job *)get(api, &job_resource, JOB_NAMESPACE, claim->job, error);
    if (view->job && !view->job->complete) {
        g_autofree char *labels = g_strconcat(LABEL_JOB "=", view->job->record.name, NULL);
        view->job_pods =
            api_list(api, &pod_resource, &(struct selector){ .namespace = JOB_NAMESPACE, .labels = labels }, error);
    }
    if (!*error && machine->node)
        view->node = (struct workload_node *)get(api, &node_resource, NULL, machine->node, error);
    const bool restarted = claim->job && claim->phase == PHASE_EXECUTING && machine->control_plane &&
                           machine_ready_at(machine, claim->version);
    if (view->node && (restarted || snap_owes_heartbeat(machine, claim)))
        view->heartbeat =
            (struct heartbeat *)get(api, &heartbeat_resource, HEARTBEAT_NAMESPACE, view->node->record.name, error);
    if (!view->node || *error)
        return;

    g_autofree char *fields = g_strconcat("spec.nodeName=", view->node->record.name, NULL);
    if (restarted && machine->reported)
        view->static_pods = api_list(api, &pod_resource,
                                     &(struct selector){ .namespace = STATIC_POD_NAMESPACE, .fields = fields }, error);
    if (!draining)
        return;

    view->pods = api_list(api, &pod_resource, &(struct selector){ .fields = fields }, error);
    if (view->pods && !workload->nodes)
        workload->nodes = api_list(api, &node_resource, &(struct selector){ 0 }, error);
}

bool workload_concerns(const struct machine *machine, const struct claim *claim)
{
    return claim && (claim->drain || claim->job || snap_owes_heartbeat(machine, claim));
}

static char *list_claimed(const GPtrArray *machines)
{
    GString *list = g_string_new(NULL);
    EACH (const struct machine, machine, machines)
        if (machine->claim)
            g_string_append_printf(list, "%s@%s ", machine->record.name, machine->record.resource_version);
    return g_string_free(list, false);
}

bool workload_serves(const struct workload *workload, const GPtrArray *machines)
{
    g_autofree char *claimed = list_claimed(machines);
    return text_equal(workload->read_for, claimed);
}

struct workload *workload_observe(struct pass *pass, const GPtrArray *machines)
{
    struct workload *workload = workload_new();
    workload->read_for = list_claimed(machines);
    g_autoptr(GError) error = NULL;
    struct api *api = pass_peek_workload(pass, &error);
    workload->no_kubeconfig = error_is(error, ERROR_INVALID);

    EACH (const struct machine, machine, machines) {
        g_autoptr(claim_t) claim = claim_parse(machine->claim);
        if (!error && workload_concerns(machine, claim))
            read_view(api, workload, machine, claim, &error);
    }
    if (!error)
        return workload;

    /* A connection's error has timings in it, and a message that changed on every try would be written on every try. */
    g_autofree char *key = g_strconcat(pass->namespace, "/", pass->name, NULL);
    log_debug(key, "reading the workload cluster: %s", error->message);
    const char *silence = api ? "its API server does not answer" : "its kubeconfig cannot be read";
    workload->read_error = g_strdup(error_is(error, ERROR_UNAVAILABLE) ? silence : error->message);
    return workload;
}
