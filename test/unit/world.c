#include "world.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/yaml.h"
#include "capstan/capi/names.h"
#include "capstan/rollout/ledger.h"
#include "capstan/rollout/publish.h"

#include <string.h>

#define NAMESPACE "ns"
#define CORE "cluster.x-k8s.io/v1beta2"

enum {
    SETTLE_LIMIT = 50,
};

static const struct resource clusters = { CORE, "Cluster", "clusters", &cluster_type, false };
static const struct resource planes = { "controlplane.cluster.x-k8s.io/v1", "Plane", "planes", &control_plane_type,
                                        false };
const struct resource world_machines = { CORE, "Machine", "machines", &machine_type, false };
const struct resource world_deployments = { CORE, "MachineDeployment", "machinedeployments", &deployment_type, false };
const struct resource world_checked = { "example.com/v1", "Checked", "checked", &labelled_type, false };
struct resource world_job_pods;
struct resource world_drain_rules;

static void object_free(void *element)
{
    struct object *object = element;
    g_free(object->path);
    g_free(object->name);
    json_decref(object->json);
    record_unref(object->record);
    g_free(object);
}

static json_t *parse(const char *yaml)
{
    g_autoptr(GError) error = NULL;
    json_t *json = yaml_to_json(yaml, strlen(yaml), &error);
    g_assert_no_error(error);
    return json;
}

/* RFC 7386. Returns whether anything changed. */
static bool merge(json_t *target, json_t *patch) // NOLINT(misc-no-recursion)
{
    bool changed = false;
    const char *key;
    json_t *value;
    json_object_foreach (patch, key, value) {
        if (json_is_null(value)) {
            changed |= json_object_del(target, key) == 0;
        } else if (json_is_object(value)) {
            if (!json_is_object(json_object_get(target, key)))
                changed |= json_object_set_new(target, key, json_object()) == 0;
            changed |= merge(json_object_get(target, key), value);
        } else if (!json_equal(json_object_get(target, key), value)) {
            changed |= json_object_set(target, key, value) == 0;
        }
    }
    return changed;
}

static void touch(struct world *world, struct object *object)
{
    json_object_set_new(json_object_get(object->json, "metadata"), "resourceVersion",
                        json_sprintf("%" G_GINT64_FORMAT, ++world->revision));
    g_clear_pointer(&object->record, record_unref);
}

static void patch_take(struct world *world, struct object *object, json_t *patch)
{
    if (merge(object->json, patch))
        touch(world, object);
    json_decref(patch);
}

void world_patch(struct world *world, struct object *object, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *yaml = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    patch_take(world, object, parse(yaml));
}

void world_annotate(struct world *world, struct object *object, const char *key, const char *value)
{
    patch_take(world, object, json_pack("{s{s{ss?}}}", "metadata", "annotations", key, value));
}

const char *annotation(const struct object *object, const char *key)
{
    return json_peek_entry(json_peek(object->json, "metadata.annotations"), key);
}

static struct object *add_take(struct world *world, const struct resource *resource, const char *name, json_t *json)
{
    const char *namespace = resource == &node_resource ? "" : resource == &job_resource ? JOB_NAMESPACE : NAMESPACE;
    json_auto_t *identity = json_pack("{s{ss ss ss}}", "metadata", "name", name, "namespace", namespace, "uid", name);
    struct object *object = g_new0(struct object, 1);
    *object = (struct object){
        .resource = resource, .path = resource_path(resource, namespace, name), .name = g_strdup(name), .json = json
    };
    merge(json, identity);
    touch(world, object);
    g_ptr_array_add(world->objects, object);
    return object;
}

struct object *world_add(struct world *world, const struct resource *resource, const char *name, const char *yaml)
{
    return add_take(world, resource, name, parse(yaml));
}

struct object *world_find(const struct world *world, const struct resource *resource, const char *name)
{
    EACH (struct object, object, world->objects)
        if (object->resource == resource && text_equal(object->name, name))
            return object;
    return NULL;
}

void world_remove(struct world *world, struct object *object)
{
    world->revision++;
    g_ptr_array_remove(world->objects, object);
}

static json_t *node_status(const char *kubelet, const char *condition, bool ready)
{
    return json_pack("{s{s{ss} s[{ss ss}]}}", "status", "nodeInfo", "kubeletVersion", kubelet, "conditions", "type",
                     condition, "status", ready ? "True" : "False");
}

void world_set_node(struct world *world, const char *name, const char *kubelet, bool ready)
{
    patch_take(world, world_find(world, &node_resource, name), node_status(kubelet, "Ready", ready));
}

static struct record *peek_record(struct object *object)
{
    if (!object->record)
        object->record = record_new(object->resource->type, object->json);
    return object->record;
}

void world_copy_status(struct world *world, const char *name)
{
    const struct workload_node *node =
        (const struct workload_node *)peek_record(world_find(world, &node_resource, name));
    struct object *object = world_find(world, &world_machines, name);
    patch_take(world, object,
               json_pack("{s{s{sO}}}", "status", "nodeInfo", "bootID",
                         json_peek(world_find(world, &node_resource, name)->json, "status.nodeInfo.bootID")));
    const struct machine *machine = (const struct machine *)peek_record(object);
    if (!text_equal(machine->kubelet, node->kubelet) || machine->node_ready != node->ready)
        patch_take(world, object, node_status(node->kubelet, "NodeReady", node->ready));
}

void world_heartbeat(struct world *world, const char *name)
{
    struct object *lease = world_find(world, &heartbeat_resource, name);
    world_patch(world, lease ? lease : world_add(world, &heartbeat_resource, name, "{}"),
                "{spec: {renewTime: 'at %" G_GINT64_FORMAT "'}}", world->revision);
}

void world_finish_snap(struct world *world, const char *name, const char *kubelet)
{
    struct object *machine = world_find(world, &world_machines, name);
    world_annotate(world, machine, K8SD_RELEASE, annotation(machine, K8SD_TO));
    world_annotate(world, machine, K8SD_TO, NULL);
    world_set_node(world, name, kubelet, true);
    world_copy_status(world, name);
}

struct object *world_add_machine(struct world *world, const char *name, const char *version)
{
    const bool control_plane = g_str_has_prefix(name, "cp");
    struct object *machine =
        add_take(world, &world_machines, name,
                 json_pack("{s{s{ss}} s{ss ss} s{s{ss}}}", "metadata", "labels",
                           control_plane ? LABEL_CONTROL_PLANE : LABEL_DEPLOYMENT_NAME, control_plane ? "" : "md",
                           "spec", "clusterName", "c", "version", version, "status", "nodeRef", "name", name));
    world_patch(world, add_take(world, &node_resource, name, node_status(version, "Ready", true)),
                "{status: {nodeInfo: {bootID: first-boot}}}");
    world_copy_status(world, name);
    return machine;
}

static void add_machines(struct world *world, const char *prefix, int count)
{
    for (int i = 1; i <= count; i++) {
        g_autofree char *name = g_strdup_printf("%s-%d", prefix, i);
        world_add_machine(world, name, OLD_VERSION);
    }
}

struct world *world_new(int control_planes, int workers, const char *upgrade)
{
    struct world *world = g_new0(struct world, 1);
    world->objects = g_ptr_array_new_with_free_func(object_free);
    world->installation = (struct installation){ .known = true, .v1beta2 = true, .minor = CAPI_WATCHES_KUBELETS };
    world_job_pods = pod_resource;
    world_drain_rules = drain_rule_resource(&world->installation);
    world->node_image = NODE_IMAGE;
    world->now_ms = INT64_C(1800000000000);

    world->cluster = world_add(world, &clusters, "c", "{}");
    if (upgrade)
        world_patch(world, world->cluster,
                    "{spec: {topology: {version: " OLD_VERSION
                    ", variables: [{name: clusterConfig, value: {upgrade: %s}}]}}}",
                    upgrade);
    world->control_plane = world_add(world, &planes, "cp", "{}");
    world_patch(world, world->control_plane,
                "{spec: {version: " OLD_VERSION ", replicas: %d, machineTemplate: {ref: a}}}", control_planes);
    struct object *deployment =
        world_add(world, &world_deployments, "md", "{spec: {template: {spec: {version: " OLD_VERSION "}}}}");
    if (upgrade)
        world_patch(world, deployment, "{metadata: {labels: {" LABEL_TOPOLOGY_OWNED ": ''}}}");

    add_machines(world, "cp", control_planes);
    add_machines(world, "md", workers);
    return world;
}

void world_free(struct world *world)
{
    g_ptr_array_unref(world->objects);
    g_clear_pointer(&world->ledger, ledger_free);
    g_clear_pointer(&world->policies, g_ptr_array_unref);
    g_free(world);
}

void world_set_policy(struct world *world, const char *members)
{
    g_autofree char *yaml =
        g_strconcat("{metadata: {name: edge}, spec: {clusterSelector: {}, waves: [{name: all}], ", members, "}}", NULL);
    json_auto_t *policy = parse(yaml);
    g_clear_pointer(&world->ledger, ledger_free);
    g_clear_pointer(&world->policies, g_ptr_array_unref);
    world->policies = records_new();
    g_ptr_array_add(world->policies, record_new(&rollout_policy_type, policy));
    world->ledger = ledger_new(false);
    ledger_restart(world->ledger, world->policies, NULL);
}

static GPtrArray *list(struct world *world, const struct resource *resource, const char *node)
{
    GPtrArray *records = records_new();
    EACH (struct object, object, world->objects)
        if (object->resource == resource && (!node || text_equal(json_peek_text(object->json, "spec.nodeName"), node)))
            g_ptr_array_add(records, record_ref(peek_record(object)));
    records_sort_by_name(records);
    return records;
}

static struct record *get(struct world *world, const struct resource *resource, const char *name)
{
    struct object *object = name ? world_find(world, resource, name) : NULL;
    return object ? record_ref(peek_record(object)) : NULL;
}

/* Every part of each claimed Machine's node, so that no decision has to ask. */
static GPtrArray *view_nodes(struct world *world, const GPtrArray *machines)
{
    GPtrArray *views = ARRAY_OWNING(node_view_free);
    EACH (const struct machine, machine, machines) {
        if (!machine->claim)
            continue;
        struct node_view *view = g_new(struct node_view, 1);
        *view = (struct node_view){
            .machine = (struct machine *)record_ref(&machine->record),
            .parts = ~0U,
            .read_error = g_strdup(world->workload_down ? "its API server does not answer" : NULL),
            .node = (struct workload_node *)get(world, &node_resource, machine->node),
            .job = (struct job *)get(world, &job_resource, machine->claim->job),
            .job_pods = list(world, &world_job_pods, machine->node),
            .heartbeat = (struct heartbeat *)get(world, &heartbeat_resource, machine->node),
            .static_pods = list(world, &pod_resource, machine->node),
            .pods = list(world, &pod_resource, machine->node),
            .nodes = list(world, &node_resource, NULL),
            .drain_rules = list(world, &world_drain_rules, NULL),
            .machine_labels = (struct labelled *)record_new(
                &labelled_type, world_find(world, &world_machines, machine->record.name)->json),
        };
        g_ptr_array_add(views, view);
    }
    return views;
}

struct snapshot *world_snapshot(struct world *world)
{
    struct snapshot *snapshot = g_new(struct snapshot, 1);
    *snapshot = (struct snapshot){
        .source = SOURCE_LIVE,
        .installation = world->installation,
        .in_place_hooks = world->in_place_hooks,
        .node_image = world->node_image,
        .cluster_resource = clusters,
        .cluster = (struct cluster *)record_ref(peek_record(world->cluster)),
        .control_plane_resource = planes,
        .control_plane = (struct group *)record_ref(peek_record(world->control_plane)),
        .deployments = list(world, &world_deployments, NULL),
        .machines = list(world, &world_machines, NULL),
    };
    snapshot->policies = world->policies ? g_ptr_array_ref(world->policies) : NULL;
    snapshot->placement = placement_new(snapshot->cluster, snapshot->policies, NULL);
    snapshot->node_views = view_nodes(world, snapshot->machines);
    return snapshot;
}

static struct object *at_path(const struct world *world, const char *path, const char *suffix)
{
    EACH (struct object, object, world->objects)
        if (g_str_has_prefix(path, object->path) && text_equal(path + strlen(object->path), suffix))
            return object;
    return NULL;
}

enum {
    WRITTEN = -1,
};

static int create(struct world *world, const struct write *write)
{
    const char *name = json_peek_text(write->body, "metadata.name");
    if (!g_str_has_suffix(write->path, "/eviction")) {
        if (world_find(world, &job_resource, name))
            return ERROR_CONFLICT;
        add_take(world, &job_resource, name, json_deep_copy(write->body));
        return WRITTEN;
    }

    struct object *pod = at_path(world, write->path, "/eviction");
    if (!pod || world->evictions_refused)
        return pod ? ERROR_THROTTLED : ERROR_NOT_FOUND;
    world_remove(world, pod);
    return WRITTEN;
}

/* WRITTEN, or an enum error_code. */
static int perform(struct world *world, const struct write *write)
{
    if (write->site == API_WORKLOAD && world->workload_down)
        return ERROR_UNAVAILABLE;
    if (text_equal(json_peek_text(write->body, "kind"), "Namespace"))
        return WRITTEN;
    if (write->verb == API_CREATE)
        return create(world, write);

    struct object *object = at_path(world, write->path, "");
    if (!object)
        return ERROR_NOT_FOUND;
    if (write->verb == API_DELETE) {
        world_remove(world, object);
        return WRITTEN;
    }
    if (!json_equal(json_peek(write->body, "metadata.resourceVersion"),
                    json_peek(object->json, "metadata.resourceVersion")))
        return ERROR_CONFLICT;
    patch_take(world, object, json_incref(write->body));
    return WRITTEN;
}

bool world_write(struct world *world, const struct write *write)
{
    const int result = perform(world, write);
    if (world->listener.written)
        world->listener.written(world->listener.context);
    return result == WRITTEN || (write->harmless & HARMLESS((unsigned)result));
}

static void note_event(const struct world *world, GString *events, const struct event *event)
{
    if (world->listener.sent)
        world->listener.sent(world->listener.context, event);
    const char *reason = reason_name(event->blocker->reason);
    g_string_append_printf(events, "%s: %s [%s]\n", event->name, event->blocker->message, text_or_empty(reason));
}

static struct check_view *view_check(struct world *world, const struct check_read *read)
{
    struct check_view *view = g_new0(struct check_view, 1);
    view->key = check_read_key(read);
    if (world->workload_down) {
        view->read_error = g_strdup("its API server does not answer");
    } else if (read->job) {
        struct record *pod = get(world, &world_job_pods, read->job);
        view->job = (struct job *)get(world, &job_resource, read->job);
        view->job_pods = records_new();
        if (pod)
            g_ptr_array_add(view->job_pods, pod);
    } else {
        const struct object *object = world_find(world, &world_checked, read->check->object.name);
        view->object = object ? json_incref(object->json) : NULL;
    }
    return view;
}

/* What the user's checks need is read only when a decision asks, as the reconciler does. */
static struct upgrade_status *decide(struct world *world, struct snapshot *snapshot)
{
    snapshot->check_views = ARRAY_OWNING(check_view_free);
    for (;;) {
        g_autoptr(upgrade_status_t) upgrade = engine_decide(snapshot, world->now_ms);
        if (upgrade->changes->check_reads->len == 0)
            return g_steal_pointer(&upgrade);
        EACH (const struct check_read, read, upgrade->changes->check_reads)
            g_ptr_array_add(snapshot->check_views, view_check(world, read));
    }
}

static void keep_standing(struct world *world, const struct snapshot *snapshot, const struct upgrade_status *upgrade)
{
    const struct courses courses = { upgrade->courses, NULL, upgrade->nodes_healthy };
    g_autoptr(standing_t) standing = standing_advance(snapshot->cluster, &courses, world->now_ms);
    g_autoptr(changes_t) changes = changes_new();
    ledger_report(world->ledger, &(struct report){ snapshot, &courses, standing }, world->now_ms);
    publish_standing(changes, snapshot, standing, world->now_ms);
    EACH (const struct write, write, changes->writes)
        world_write(world, write);
}

char *world_settle(struct world *world)
{
    GString *events = g_string_new(NULL);
    int passes = 0;
    for (int64_t before = -1; before != world->revision; passes++) {
        g_assert_cmpint(passes, <, SETTLE_LIMIT);
        before = world->revision;
        g_autoptr(snapshot_t) snapshot = world_snapshot(world);
        g_autoptr(upgrade_status_t) upgrade = decide(world, snapshot);
        world->again_ms = upgrade->changes->again_ms;
        world->reads = upgrade->changes->reads->len;
        const GPtrArray *writes = upgrade->changes->writes;
        guint done = 0;
        while (done < writes->len && !(world->killed_after_each_write && before != world->revision))
            g_assert_true(world_write(world, writes->pdata[done++]));
        EACH (const struct event, event, upgrade->changes->events)
            if (event->after < done)
                note_event(world, events, event);
        EACH (const struct event, notice, upgrade->changes->notices)
            note_event(world, events, notice);
        if (world->ledger && !(world->killed_after_each_write && before != world->revision))
            keep_standing(world, snapshot, upgrade);
    }
    return g_string_free(events, false);
}

char *world_mark_left(const struct world *world)
{
    static const char *const marks[] = {
        CAPSTAN_CLAIM,     CAPSTAN_STEP,          CAPSTAN_HAND_OVER, CAPSTAN_CORDONED, ANNOTATION_SKIP_REMEDIATION,
        ANNOTATION_PAUSED, ANNOTATION_BLOCK_MOVE, K8SD_TO,           CAPSTAN_WOKEN,
    };
    EACH (const struct object, object, world->objects) {
        for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
            if (annotation(object, marks[i]))
                return g_strdup_printf("%s has %s", object->path, marks[i]);
        if (json_is_true(json_peek(object->json, "spec.unschedulable")))
            return g_strdup_printf("%s is cordoned", object->path);
    }
    return NULL;
}
