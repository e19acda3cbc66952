#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/engine/holds.h"

#include "cluster_api.h"
#include "story_host.h"

#define AFTER_CONTROL_PLANE "AfterControlPlaneUpgrade"
#define WORKERS_BEGIN "BeforeWorkersUpgrade"
#define WORKERS_END "AfterWorkersUpgrade"
#define AFTER_CLUSTER "AfterClusterUpgrade"

static const char *version_of(const struct world *world, const struct object *object)
{
    return json_peek_text(object->json, object == deployment(world) ? "spec.template.spec.version" : "spec.version");
}

static bool belongs_to(const struct world *world, const struct object *member, const struct object *group)
{
    return g_str_has_prefix(member->name, "cp") == (group == world->control_plane);
}

/* Its first Machine that is being updated or has yet to be, or NULL. */
static struct object *next_of(const struct world *world, const struct object *group)
{
    EACH_OF (&world_machines, member, world)
        if (belongs_to(world, member, group) && (annotation(member, ANNOTATION_UPDATE_IN_PROGRESS) ||
                                                 !text_equal(version_of(world, member), version_of(world, group))))
            return member;
    return NULL;
}

static void roll_out(struct story *story, struct object *group)
{
    struct world *world = story->world;
    const char *version = version_of(world, group);
    const bool control_plane = group == world->control_plane;
    struct object *next = next_of(world, group);
    if (annotation(group, ANNOTATION_PAUSED) || (next && annotation(next, ANNOTATION_UPDATE_IN_PROGRESS)))
        return;
    if (!next) {
        world_patch(world, group, "{status: {version: %s}}", version);
        return;
    }

    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    g_autoptr(blocker_t) declined = rollout_declined(snapshot, control_plane, version_of(world, next), version);
    world_patch(world, next, "{spec: {version: %s}}", version);
    if (world->in_place_hooks && !declined && json_peek(group->json, "spec.rollout")) {
        world_patch(world, next, "{metadata: {annotations: {%s: '', %s: UpdateMachine}}}",
                    ANNOTATION_UPDATE_IN_PROGRESS, ANNOTATION_PENDING_HOOKS);
        return;
    }
    g_autofree char *successor = g_strconcat("new-", next->name, NULL);
    host_note_work(story, successor);
    host_install(story, next->name, version);
}

static bool is_pending(const struct world *world, const char *hook)
{
    return text_list_has(annotation(world->cluster, ANNOTATION_PENDING_HOOKS), hook);
}

static void set_pending(struct world *world, const char *hook, bool pending)
{
    static const char *const hooks[] = { AFTER_CLUSTER, AFTER_CONTROL_PLANE, WORKERS_END, WORKERS_BEGIN };
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(hooks); i++)
        if (text_equal(hooks[i], hook) ? pending : is_pending(world, hooks[i]))
            g_string_append_printf(list, "%s%s", list->len ? "," : "", hooks[i]);
    world_annotate(world, world->cluster, ANNOTATION_PENDING_HOOKS, list->len ? list->str : NULL);
}

static bool has_step_hooks(const struct world *world)
{
    return world->installation.step_hook_listed;
}

/* The next three answer as handlers/lifecycle.c does for a Cluster without addons. */

static bool may_begin(struct story *story, const char *version, bool whole, bool step)
{
    g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
    g_autoptr(changes_t) changes = changes_new();
    story->hold = whole ? hold_for_requests(snapshot) : NULL;
    if (!story->hold)
        story->hold = hold_for_safeguards(snapshot, BEFORE_UPGRADE, story->world->now_ms);
    if (!story->hold && step)
        story->hold = hold_for_step(snapshot, version, changes);
    EACH (const struct write, write, changes->writes)
        assert_true(world_write(story->world, write));
    return !story->hold;
}

static bool gate_opens(struct story *story, const char *hook)
{
    struct world *world = story->world;
    if (!is_pending(world, hook))
        return true;
    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    if (!(story->hold = hold_for_workers(snapshot, version_of(world, world->control_plane))))
        story->hold = hold_for_safeguards(snapshot, BEFORE_WORKERS, world->now_ms);
    set_pending(world, hook, story->hold);
    return !story->hold;
}

static void end_upgrade(struct story *story)
{
    struct world *world = story->world;
    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    if (has_step_hooks(world))
        story->hold = hold_for_safeguards(snapshot, AFTER_UPGRADE, world->now_ms);
    set_pending(world, AFTER_CLUSTER, story->hold);
}

static void begin_step(struct story *story, const char *target)
{
    struct world *world = story->world;
    struct version from = { 0 };
    struct version to = { 0 };
    assert_true(version_parse(version_of(world, world->control_plane), &from) && version_parse(target, &to));
    const bool last = version_minors_between(from, to) <= 1;
    g_autofree char *version = last ? g_strdup(target) : g_strdup_printf("v1.%d.0", (int)from.minor + 1);

    if ((!has_step_hooks(world) || !is_pending(world, AFTER_CLUSTER)) &&
        !may_begin(story, target, true, !has_step_hooks(world)))
        return;
    set_pending(world, AFTER_CLUSTER, true);
    if (has_step_hooks(world) && !may_begin(story, version, false, true))
        return;
    set_pending(world, AFTER_CONTROL_PLANE, true);
    set_pending(world, WORKERS_BEGIN, has_step_hooks(world) && last && deployment(world));
    set_pending(world, WORKERS_END, has_step_hooks(world) && last && deployment(world));
    world_patch(world, world->control_plane, "{spec: {version: %s}}", version);
}

static void reconcile_topology(struct story *story, const char *target)
{
    struct world *world = story->world;
    struct object *workers = deployment(world);
    const char *version = version_of(world, world->control_plane);
    if (!text_equal(json_peek_text(world->control_plane->json, "status.version"), version) ||
        !gate_opens(story, AFTER_CONTROL_PLANE) || !gate_opens(story, WORKERS_BEGIN))
        return;
    if (workers && text_equal(version, target))
        world_patch(world, workers, "{spec: {template: {spec: {version: %s}}}}", target);
    if ((workers && next_of(world, workers)) ||
        (text_equal(version, target) && annotation(world->cluster, POOL_UPGRADING)))
        return;
    set_pending(world, WORKERS_END, false);
    if (!text_equal(version, target))
        begin_step(story, target);
    else if (is_pending(world, AFTER_CLUSTER))
        end_upgrade(story);
}

/* The groups go first, so that a hook is called before Capstan's reconciler has seen what they did. */
void cluster_api_act(struct story *story)
{
    struct world *world = story->world;
    const char *target = json_peek_text(world->cluster->json, "spec.topology.version");
    g_clear_pointer(&story->hold, blocker_free);
    roll_out(story, world->control_plane);
    if (deployment(world))
        roll_out(story, deployment(world));
    if (target)
        reconcile_topology(story, target);
}
