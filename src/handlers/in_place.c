/* Cluster API's in-place hooks. They claim the version and nothing else: Cluster API applies the patch to what is
 * there, and updates in place only if that gives all that it wants. The reconciler does the work. */
#include "answer.h"

#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/engine/holds.h"

#include <string.h>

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

static struct hook_response claim_version(const struct layout *layout, const char *version)
{
    json_auto_t *patch = json_pack("[{ss ss ss}]", "op", "replace", "path", layout->pointer, "value", version);
    g_autofree char *text = json_to_text(patch);
    g_autofree char *encoded = g_base64_encode((const unsigned char *)text, strlen(text));
    return (struct hook_response){
        .outcome = HOOK_PASS,
        .fields = json_pack("{s{ss ss}}", layout->patch_field, "patchType", "JSONPatch", "patch", encoded),
    };
}

/* KubeadmControlPlane would answer a claim that leaves a difference by deleting the Machine. This hook cannot ask it to
 * wait, but after a failure it calls again. */
static struct blocker *changes_beside_version(const struct hook_request *request, const struct snapshot *snapshot)
{
    static const char *const parts[] = { "bootstrapConfig.spec", "infrastructureMachine.spec" };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        const json_t *current = json_peek(json_object_get(request->document, "current"), parts[i]);
        const json_t *desired = json_peek(json_object_get(request->document, "desired"), parts[i]);
        if ((current || desired) && !json_equal(current, desired))
            return rollout_held_by(snapshot, parts[i]);
    }
    return NULL;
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

    g_autoptr(blocker_t) held = control_plane ? changes_beside_version(request, snapshot) : NULL;
    return held ? failure_take(g_steal_pointer(&held->message)) : claim_version(layout, wanted);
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
