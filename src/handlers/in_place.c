/* Cluster API's in-place hooks. They claim the version, and what follows from it: Cluster API applies the patch to what
 * is there, and updates in place only if that gives all that it wants. The reconciler does the work. */
#include "answer.h"

#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/engine/holds.h"

#include <string.h>

#define BOOTSTRAP_SPEC "bootstrapConfig.spec"
#define INFRASTRUCTURE_SPEC "infrastructureMachine.spec"

/* Where a request keeps its object, and that its version. */
struct layout {
    const char *key;
    const char *version_path;
    const char *pointer; /* the same path, for a JSON Patch */
    const char *patch_field;
};

static const struct layout machine_layout = { "machine", "spec.version", "/spec/version", "machinePatch" };
static const struct layout set_layout = { "machineSet", "spec.template.spec.version", "/spec/template/spec/version",
                                          "machineSetPatch" };

static struct hook_response failure_take(char *message)
{
    return (struct hook_response){ .outcome = HOOK_FAIL, .message = message };
}

static const json_t *peek_object(const struct hook_request *request, const char *side, const struct layout *layout)
{
    return json_object_get(json_object_get(request->document, side), layout->key);
}

static char *malformed(const json_t *object, const char *side, const struct layout *layout)
{
    if (text_is_dns_label(json_peek_text(object, "metadata.namespace")) &&
        text_is_dns_subdomain(json_peek_text(object, "spec.clusterName")))
        return NULL;
    return g_strdup_printf("the request's %s.%s needs a valid metadata.namespace and spec.clusterName", side,
                           layout->key);
}

static json_t *patch_field(const char *type, const json_t *patch)
{
    g_autofree char *text = json_to_text(patch);
    g_autofree char *encoded = g_base64_encode((const unsigned char *)text, strlen(text));
    return json_pack("{ss ss}", "patchType", type, "patch", encoded);
}

static struct hook_response claim_version(const struct layout *layout, const char *version)
{
    json_auto_t *patch = json_pack("[{ss ss ss}]", "op", "replace", "path", layout->pointer, "value", version);
    return (struct hook_response){ .outcome = HOOK_PASS,
                                   .fields = json_pack("{so}", layout->patch_field, patch_field("JSONPatch", patch)) };
}

static json_t *peek_part(const struct hook_request *request, const char *side, const char *part)
{
    return json_peek(json_object_get(request->document, side), part);
}

static void drop_if_empty(json_t *parent, const char *key)
{
    if (json_object_size(json_object_get(parent, key)) == 0)
        json_object_del(parent, key);
}

static json_t *without_local_mode(const json_t *spec)
{
    json_t *copy = json_deep_copy(spec);
    json_t *configuration = json_object_get(copy, "clusterConfiguration");
    json_object_del(json_object_get(configuration, "featureGates"), LOCAL_MODE_GATE);
    drop_if_empty(configuration, "featureGates");
    drop_if_empty(copy, "clusterConfiguration");
    return copy;
}

/* The merge patch for a KubeadmConfig that differs only in the feature gate that comes and goes with the version, which
 * the kubeadm executor sets on the node. NULL for any other. */
static json_t *local_mode_patch(const struct hook_request *request, const struct snapshot *snapshot)
{
    const struct settings *settings = snapshot->cluster->settings;
    const json_t *current = peek_part(request, "current", BOOTSTRAP_SPEC);
    const json_t *desired = peek_part(request, "desired", BOOTSTRAP_SPEC);
    if (!settings || !settings->kubeadm || !json_is_object(current) || !json_is_object(desired) ||
        json_equal(current, desired) ||
        !crosses_local_mode(
            json_peek_text(peek_object(request, "current", &machine_layout), machine_layout.version_path),
            json_peek_text(peek_object(request, "desired", &machine_layout), machine_layout.version_path)))
        return NULL;

    json_auto_t *current_rest = without_local_mode(current);
    json_auto_t *desired_rest = without_local_mode(desired);
    return json_equal(current_rest, desired_rest)
               ? json_pack("{so}", "spec", json_merge_patch_between(current, desired))
               : NULL;
}

/* KubeadmControlPlane would answer a claim that leaves a difference by deleting the Machine. This hook cannot ask it to
 * wait, but after a failure it calls again. */
static struct blocker *part_changes(const struct hook_request *request, const struct snapshot *snapshot,
                                    const char *part)
{
    const json_t *current = peek_part(request, "current", part);
    const json_t *desired = peek_part(request, "desired", part);
    return (current || desired) && !json_equal(current, desired) ? rollout_held_by(snapshot, part) : NULL;
}

static struct hook_response claim_control_plane(const struct hook_request *request, const struct snapshot *snapshot,
                                                const char *version)
{
    json_auto_t *patch = local_mode_patch(request, snapshot);
    g_autoptr(blocker_t) held = patch ? NULL : part_changes(request, snapshot, BOOTSTRAP_SPEC);
    if (held || (held = part_changes(request, snapshot, INFRASTRUCTURE_SPEC)))
        return failure_take(g_steal_pointer(&held->message));

    const struct hook_response response = claim_version(&machine_layout, version);
    if (patch)
        json_object_set_new(response.fields, "bootstrapConfigPatch", patch_field("JSONMergePatch", patch));
    return response;
}

/* To decline replaces Machines, and Cluster API remembers the answer, so both answers come from a live read. */
static struct hook_response can_update(struct cache *cache, const struct layout *layout,
                                       const struct hook_request *request, enum hook_thread thread)
{
    const json_t *current = peek_object(request, "current", layout);
    char *problem = malformed(current, "current", layout);
    if (problem)
        return failure_take(problem);

    g_auto(pass_t) pass =
        pass_begin(cache, json_peek_text(current, "metadata.namespace"), json_peek_text(current, "spec.clusterName"));
    if (!pass.options->in_place_hooks || !pass_serves(&pass))
        return (struct hook_response){ .outcome = HOOK_PASS };
    if (thread == HOOK_ON_LOOP)
        return (struct hook_response){ .outcome = HOOK_DEFER };

    g_autoptr(GError) error = NULL;
    g_autoptr(snapshot_t) snapshot = observe(&pass, SOURCE_LIVE, &error);
    if (!snapshot)
        return failure_take(g_strconcat("Capstan cannot read the Cluster: ", error->message, NULL));

    const char *wanted = json_peek_text(peek_object(request, "desired", layout), layout->version_path);
    const bool control_plane = layout == &machine_layout;
    g_autoptr(blocker_t) declined =
        rollout_declined(snapshot, control_plane, json_peek_text(current, layout->version_path), wanted);
    if (declined)
        return (struct hook_response){ .outcome = HOOK_PASS, .message = g_steal_pointer(&declined->message) };

    return control_plane ? claim_control_plane(request, snapshot, wanted) : claim_version(layout, wanted);
}

struct hook_response can_update_machine(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return can_update(cache, &machine_layout, request, thread);
}

struct hook_response can_update_machine_set(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return can_update(cache, &set_layout, request, thread);
}

static struct blocker *why_not_updated(struct call *call)
{
    return hold_for_machine(call->snapshot, call->argument);
}

struct hook_response update_machine(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    static const struct question question = { .why_hold = why_not_updated, .of_every_cluster = true };
    const json_t *machine = peek_object(request, "desired", &machine_layout);
    const char *name = json_peek_text(machine, "metadata.name");
    char *problem = malformed(machine, "desired", &machine_layout);
    if (problem || !name)
        return failure_take(problem ? problem : g_strdup("the request's desired.machine needs a metadata.name"));
    return answer(cache, &question, json_peek_text(machine, "metadata.namespace"),
                  json_peek_text(machine, "spec.clusterName"), name, thread);
}
