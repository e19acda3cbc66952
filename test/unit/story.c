#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/engine/holds.h"

#include "story_host.h"

enum {
    TURNS = 90, /* of a second each */
};

struct sent_event {
    const char *name;
    enum event_type type;
    struct blocker *blocker;
};

static void host_free(struct host *host)
{
    g_free(host->option);
    g_free(host);
}

static void sent_event_free(struct sent_event *event)
{
    blocker_free(event->blocker);
    g_free(event);
}

struct host *host_of(struct story *story, const char *name)
{
    if (!g_hash_table_contains(story->hosts, name))
        g_hash_table_insert(story->hosts, g_strdup(name), g_new0(struct host, 1));
    return g_hash_table_lookup(story->hosts, name);
}

static bool is_control_plane(const struct object *object)
{
    return json_peek_entry(json_peek(object->json, "metadata.labels"), LABEL_CONTROL_PLANE) != NULL;
}

static const char *topology_version(const struct world *world)
{
    return json_peek_text(world->cluster->json, "spec.topology.version");
}

static const json_t *node_of(const struct story *story, const char *name)
{
    return world_find(story->world, &node_resource, name)->json;
}

const char *story_kubelet(const struct story *story, const char *name)
{
    return json_peek_text(node_of(story, name), "status.nodeInfo.kubeletVersion");
}

bool host_is_ready(const struct story *story, const char *name)
{
    const struct host *host = g_hash_table_lookup(story->hosts, name);
    const json_t *ready = json_array_get(json_peek(node_of(story, name), "status.conditions"), 0);
    return text_equal(json_peek_text(ready, "status"), "True") && !(host && host->down_turns);
}

/* Another control-plane Machine that is under way, down or, given a version, short of it. It goes by the Node. */
static const char *busy_peer(const struct story *story, const struct object *of, const char *version)
{
    EACH_OF (&world_machines, peer, story->world)
        if (peer != of && is_control_plane(peer) &&
            (annotation(peer, CAPSTAN_CLAIM) || annotation(peer, K8SD_TO) || !host_is_ready(story, peer->name) ||
             (version && !version_text_at_least(story_kubelet(story, peer->name), version))))
            return peer->name;
    return NULL;
}

static void judge_machine(struct story *story, const struct object *object)
{
    struct host *host = host_of(story, object->name);
    const char *option = annotation(object, K8SD_TO);
    const bool claimed = annotation(object, CAPSTAN_CLAIM) != NULL;
    const bool cordoned = story_is_cordoned(story, object->name);
    if ((claimed && !host->claimed) || (option && !host->asked)) {
        g_autofree char *minor = option && !is_control_plane(object) ? option_version(option) : NULL;
        const char *peer = busy_peer(story, object, minor);
        if (peer)
            fail_msg("%s started while %s was under way, down or behind", object->name, peer);
        story->starts++;
    }
    story->cordons += cordoned && !host->cordoned;
    host->claimed = claimed;
    host->asked = option != NULL;
    host->cordoned = cordoned;
}

static void on_write(void *context)
{
    struct story *story = context;
    EACH_OF (&world_machines, object, story->world)
        judge_machine(story, object);
}

static void on_event(void *context, const struct event *event)
{
    const struct story *story = context;
    const struct sent_event sent = { event->name, event->type, blocker_copy(event->blocker) };
    g_ptr_array_add(story->events, g_memdup2(&sent, sizeof sent));
}

void host_install(struct story *story, const char *name, const char *version)
{
    g_autofree char *kubelet = g_strdup(version ? version : story_kubelet(story, name));
    assert_true(version_text_at_least(kubelet, story_kubelet(story, name)));
    world_set_node(story->world, name, kubelet, true);
    world_copy_status(story->world, name);
}

void host_note_work(struct story *story, const char *name)
{
    g_string_append_printf(story->installs, "%s%s", story->install_count++ ? " " : "", name);
}

/* A channel holds the topology's version, or else the kubelet's, if that is of its minor, and else patch 0. Any other
 * option is another build of the same version. */
static char *version_in_snap(const struct story *story, const char *name, const char *option)
{
    g_autofree char *minor = option_version(option);
    if (story->snap_brings || !minor)
        return g_strdup(story->snap_brings);
    g_autofree char *prefix = g_strconcat(minor, ".", NULL);
    const char *const candidates[] = { topology_version(story->world), story_kubelet(story, name) };
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++)
        if (candidates[i] && g_str_has_prefix(candidates[i], prefix))
            return g_strdup(candidates[i]);
    return g_strconcat(prefix, "0", NULL);
}

/* snapd carries on whatever happens to the annotations. */
static void act_as_snapd(struct story *story, const char *name)
{
    struct host *host = host_of(story, name);
    if (!host->refreshing || host->script == SCRIPT_HOLDS)
        return;
    host->refreshing = false;
    host->refresh_failed = host->script == SCRIPT_FAILS;
    g_autofree char *version = host->refresh_failed ? NULL : version_in_snap(story, name, host->option);
    host_install(story, name, version);
}

static void begin_refresh(struct story *story, struct object *object, const char *option)
{
    struct host *host = host_of(story, object->name);
    if (host->script == SCRIPT_SILENT || !strchr(option, '='))
        return;
    host->refreshing = true;
    text_set(&host->option, "%s", option);
    host_note_work(story, object->name);
    world_annotate(story->world, object, K8SD_STATUS, "in-progress");
    world_annotate(story->world, object, K8SD_CHANGE_ID, "1");
}

/* Like the original, it retries a failure for as long as the request stands. */
static void act_as_snap_controller(struct story *story, struct object *object)
{
    struct world *world = story->world;
    const struct host *host = host_of(story, object->name);
    const char *option = annotation(object, K8SD_TO);
    const char *status = annotation(object, K8SD_STATUS);
    const bool begun = annotation(object, K8SD_CHANGE_ID) != NULL;
    if (!option || (begun && host->refreshing))
        return;

    if (!begun && !status && !annotation(object, K8SD_RELEASE)) {
        begin_refresh(story, object, option);
    } else if (!begun || text_equal(status, "failed")) {
        world_patch(world, object, "{metadata: {annotations: {%s: ~, %s: ~, %s: ~}}}", K8SD_STATUS, K8SD_CHANGE_ID,
                    K8SD_RELEASE);
    } else if (text_equal(status, "done")) {
        world_annotate(world, object, K8SD_RELEASE, option);
        world_patch(world, object, "{metadata: {annotations: {%s: ~, %s: ~, %s: ~}}}", K8SD_TO, K8SD_CHANGE_ID,
                    K8SD_LAST_FAILED);
    } else {
        world_annotate(world, object, K8SD_STATUS, host->refresh_failed ? "failed" : "done");
        if (host->refresh_failed)
            world_annotate(world, object, K8SD_LAST_FAILED, "Fri, 15 Jan 2027 08:00:00 +0000");
    }
}

static void act_as_provider(struct story *story)
{
    struct world *world = story->world;
    const char *version = json_peek_text(world->control_plane->json, "spec.version");
    if (annotation(world->control_plane, ANNOTATION_PAUSED))
        return;
    EACH_OF (&world_machines, object, world)
        if (is_control_plane(object) && !text_equal(json_peek_text(object->json, "spec.version"), version))
            fail_msg("the provider would replace %s", object->name);
    world_patch(world, world->control_plane, "{status: {version: %s}}", version);
}

static void act_as_machine_controller(struct story *story, struct object *object)
{
    if (!annotation(object, ANNOTATION_UPDATE_IN_PROGRESS))
        return;
    g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
    g_autoptr(blocker_t) hold = hold_for_machine(snapshot, object->name);
    if (!hold)
        world_patch(story->world, object, "{metadata: {annotations: {%s: ~, %s: ~}}}", ANNOTATION_UPDATE_IN_PROGRESS,
                    ANNOTATION_PENDING_HOOKS);
}

static void ask_before_upgrade(struct story *story, const char *version)
{
    struct world *world = story->world;
    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    g_autoptr(changes_t) changes = changes_new();
    if (!(story->hold = hold_for_requests(snapshot)))
        story->hold = hold_for_step(snapshot, version, changes);
    EACH (const struct write, write, changes->writes)
        assert_true(world_write(world, write));
    if (story->hold)
        return;
    world_patch(world, world->control_plane, "{spec: {version: %s}}", version);
    world_annotate(world, world->cluster, ANNOTATION_PENDING_HOOKS, "AfterControlPlaneUpgrade");
}

/* A worker that is replaced keeps its name here. */
static void ask_at_the_gate(struct story *story, const char *version)
{
    struct world *world = story->world;
    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    if ((story->hold = hold_for_workers(snapshot, version)))
        return;
    story->workers_went_early |= busy_peer(story, NULL, version) || annotation(world->control_plane, CAPSTAN_HAND_OVER);
    assert_true(!story->workers_went_early || story->workers_may_go_early);

    world_patch(world, deployment(world), "{spec: {template: {spec: {version: %s}}}}", version);
    EACH_OF (&world_machines, object, world) {
        if (is_control_plane(object))
            continue;
        world_patch(world, object, "{spec: {version: %s}}", version);
        host_install(story, object->name, version);
    }
    world_annotate(world, world->cluster, ANNOTATION_PENDING_HOOKS, NULL);
}

static void act_as_topology_controller(struct story *story)
{
    const struct world *world = story->world;
    const char *version = topology_version(world);
    g_clear_pointer(&story->hold, blocker_free);
    if (version && !text_equal(json_peek_text(world->control_plane->json, "spec.version"), version))
        ask_before_upgrade(story, version);
    else if (annotation(world->cluster, ANNOTATION_PENDING_HOOKS))
        ask_at_the_gate(story, version); /* even before the provider reports the version, which is the harder case */
}

void story_turn(struct story *story)
{
    struct world *world = story->world;
    settle(world);
    EACH_OF (&world_machines, object, world) {
        act_as_snapd(story, object->name);
        act_as_snap_controller(story, object);
        host_boot(story, object->name);
        act_as_machine_controller(story, object);
        if (annotation(object, CAPSTAN_CLAIM) && host_is_ready(story, object->name))
            world_heartbeat(world, object->name);
    }
    EACH_OF (&job_resource, job, world)
        if (!g_str_has_prefix(job->name, "check-"))
            host_run_job(story, job);
    if (story->others) {
        story->others(story);
    } else {
        act_as_topology_controller(story);
        act_as_provider(story);
    }
    on_write(story);
    world->now_ms += SECOND_MS;
}

void story_play(struct story *story)
{
    for (int turn = 0; turn < TURNS; turn++)
        story_turn(story);
}

static bool killing;

int story_kill_after_each_write(void **state G_GNUC_UNUSED)
{
    killing = true;
    return 0;
}

struct story *story_new(int control_planes, int workers, const char *upgrade)
{
    struct story *story = g_new(struct story, 1);
    *story = (struct story){
        .world = world_new(control_planes, workers, upgrade),
        .hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)host_free),
        .installs = g_string_new(NULL),
        .events = ARRAY_OWNING(sent_event_free),
    };
    story->world->killed_after_each_write = killing;
    story->world->listener = (struct world_listener){ on_write, on_event, story };
    world_patch(story->world, story->world->cluster, "{status: {initialization: {controlPlaneInitialized: true}}}");
    if (control_planes == 0)
        world_patch(story->world, story->world->control_plane, "{spec: {machineTemplate: ~, replicas: ~}}");
    story_turn(story);
    return story;
}

void story_free(struct story *story)
{
    world_free(story->world);
    g_hash_table_unref(story->hosts);
    g_string_free(story->installs, true);
    g_ptr_array_unref(story->events);
    blocker_free(story->hold);
    g_free(story);
}

void story_script(struct story *story, const char *name, enum script script)
{
    host_of(story, name)->script = script;
}

void story_script_reboot(struct story *story, const char *name, enum boot boot)
{
    host_of(story, name)->boot = boot;
}

void story_require_reboot(struct story *story, const char *name)
{
    host_of(story, name)->reboot_required = true;
}

void story_join(struct story *story, const char *name, const char *version, const char *kubelet)
{
    struct world *world = story->world;
    const struct object *joined = world_add_machine(world, name, version);
    if (is_control_plane(joined))
        world_patch(world, world->control_plane, "{spec: {replicas: %d}}",
                    (int)json_integer_or(world->control_plane->json, "spec.replicas", 0) + 1);
    story_set_node(story, name, kubelet, true);
}

void story_update_machine(struct story *story, const char *name, const char *version)
{
    struct world *world = story->world;
    world->in_place_hooks = true;
    world_patch(world, deployment(world), "{spec: {template: {spec: {version: %s}}}}", version);
    world_patch(world, machine(world, name),
                "{metadata: {annotations: {%s: '', %s: UpdateMachine}}, spec: {version: %s}}",
                ANNOTATION_UPDATE_IN_PROGRESS, ANNOTATION_PENDING_HOOKS, version);
    story_play(story);
}

void story_configure(struct story *story, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    struct world *world = story->world;
    if (topology_version(world))
        world_patch(world, world->cluster, "{spec: {topology: {variables: [{name: clusterConfig, value: %s}]}}}",
                    value);
    else
        world_annotate(world, world->cluster, CAPSTAN_CONFIG, value);
    story_play(story);
}

void story_forget_installs(struct story *story)
{
    g_string_truncate(story->installs, 0);
    story->install_count = 0;
}

struct object *story_only_job(const struct story *story)
{
    struct object *found = NULL;
    EACH (struct object, object, story->world->objects) {
        if (object->resource != &job_resource)
            continue;
        assert_null(found);
        found = object;
    }
    assert_non_null(found);
    return found;
}

bool story_is_cordoned(const struct story *story, const char *name)
{
    return json_is_true(json_peek(node_of(story, name), "spec.unschedulable"));
}

void story_annotate(struct story *story, struct object *object, const char *key, const char *value)
{
    world_annotate(story->world, object, key, value);
    story_play(story);
}

void story_set_version(struct story *story, const char *version)
{
    world_patch(story->world, story->world->cluster, "{spec: {topology: {version: %s}}}", version);
    story_play(story);
}

void story_set_node(struct story *story, const char *name, const char *kubelet, bool ready)
{
    world_set_node(story->world, name, kubelet, ready);
    world_copy_status(story->world, name);
    story_play(story);
}

void story_release(struct story *story, const char *name)
{
    story_script(story, name, SCRIPT_WORKS);
    story_play(story);
}

void story_set_variable(struct story *story, const char *upgrade)
{
    world_patch(story->world, story->world->cluster,
                "{spec: {topology: {variables: [{name: clusterConfig, value: {upgrade: %s}}]}}}", upgrade);
}

int story_count_events(const struct story *story, const char *name, enum event_type type, enum reason reason,
                       const char *part)
{
    int count = 0;
    EACH (const struct sent_event, event, story->events)
        count += (!name || text_equal(event->name, name)) && event->type == type &&
                 (!reason || event->blocker->reason == reason) && strstr(event->blocker->message, part);
    return count;
}
