/* The lifecycle hooks: what each one waits for. */
#include "answer.h"
#include "weight.h"

#include "capstan/base/clock.h"
#include "capstan/cache/discovery.h"
#include "capstan/engine/holds.h"

enum addon_check {
    CHECK_CONFIGURATION = 1 << 0,
    CHECK_DEPLOYED = 1 << 1,
};

static struct blocker *hold_for_addons(struct call *call, unsigned checks)
{
    if (snapshot_skip(call->snapshot).addons)
        return NULL;
    if (call->snapshot->source == SOURCE_CACHE && weight_needs_worker(call->pass, call->snapshot->cluster)) {
        call->changes->needs_live = true;
        return NULL;
    }

    g_auto(addon_holds_t) holds = observe_addon_holds(call->pass, call->snapshot);
    call->changes->needs_live |= holds.needs_live;
    if ((checks & CHECK_CONFIGURATION) && holds.wrong)
        return g_steal_pointer(&holds.wrong);
    return (checks & CHECK_DEPLOYED) || holds.unread ? g_steal_pointer(&holds.waiting) : NULL;
}

static struct blocker *why_not_create(struct call *call)
{
    return hold_for_addons(call, CHECK_CONFIGURATION);
}

static struct blocker *why_not_step(struct call *call)
{
    struct blocker *blocker = hold_for_addons(call, CHECK_DEPLOYED);
    if (blocker || (blocker = hold_for_safeguards(call->snapshot, BEFORE_UPGRADE, clock_now_ms())))
        return blocker;
    return hold_for_step(call->snapshot, call->argument, call->changes);
}

static struct blocker *why_not_upgrade(struct call *call)
{
    struct snapshot *snapshot = call->snapshot;
    struct blocker *blocker = hold_for_addons(call, CHECK_CONFIGURATION | CHECK_DEPLOYED);
    if (blocker || (blocker = hold_for_requests(snapshot)) ||
        (blocker = hold_for_safeguards(snapshot, BEFORE_UPGRADE, clock_now_ms())))
        return blocker;

    /* Leaving the step to a later hook is a yes, so it too needs a live read. */
    g_autoptr(GError) error = NULL;
    if (snapshot->source == SOURCE_LIVE && snapshot->cluster->upgrade) {
        if (!discovery_read_extensions(call->pass->api, &snapshot->installation, &error))
            return blocker_new(REASON_READ_ERROR, "Capstan cannot read the ExtensionConfigs: %s", error->message);
        snapshot->in_place_hooks &= snapshot->installation.in_place_hooks_listed;
    }
    return snapshot->installation.step_hook_listed ? NULL : hold_for_step(snapshot, call->argument, call->changes);
}

/* The request is a hint, so it can raise the bar above the control plane's own version but not lower it. */
static const char *gate_version(const struct call *call)
{
    const struct group *control_plane = call->snapshot->control_plane;
    const char *own =
        control_plane && control_plane->version ? control_plane->version : call->snapshot->cluster->topology_version;
    return !own || (version_text_at_least(call->argument, own) && !version_text_same(call->argument, own))
               ? call->argument
               : own;
}

static struct blocker *why_not_workers(struct call *call)
{
    struct blocker *blocker = hold_for_workers(call->snapshot, gate_version(call));
    if (blocker || (blocker = hold_for_addons(call, CHECK_DEPLOYED)))
        return blocker;
    return hold_for_safeguards(call->snapshot, BEFORE_WORKERS, clock_now_ms());
}

static struct blocker *why_not_go_on(struct call *call)
{
    return hold_for_addons(call, CHECK_DEPLOYED);
}

static struct blocker *why_not_end(struct call *call)
{
    struct blocker *blocker = why_not_go_on(call);
    return blocker ? blocker : hold_for_safeguards(call->snapshot, AFTER_UPGRADE, clock_now_ms());
}

/* The reconciler takes the marks back when it sees the deletion, and skips those on a cluster that it cannot reach. */
static struct blocker *why_not_delete(struct call *call)
{
    return hold_for_marks(call->snapshot);
}

static struct hook_response ask(void *cache, struct question question, const struct hook_request *request,
                                enum hook_thread thread)
{
    return answer(cache, &question, request->namespace, request->name, request->version, thread);
}

struct hook_response before_cluster_create(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_create }, request, thread);
}

struct hook_response after_control_plane_initialized(void *cache, const struct hook_request *request,
                                                     enum hook_thread thread)
{
    (void)thread;
    cache_enqueue_known(cache, request->namespace, request->name);
    return (struct hook_response){ .outcome = HOOK_PASS };
}

struct hook_response before_cluster_upgrade(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_upgrade }, request, thread);
}

struct hook_response before_control_plane_upgrade(void *cache, const struct hook_request *request,
                                                  enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_step }, request, thread);
}

struct hook_response at_the_gate(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_workers }, request, thread);
}

struct hook_response after_workers_upgrade(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_go_on }, request, thread);
}

struct hook_response after_cluster_upgrade(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_end }, request, thread);
}

struct hook_response before_cluster_delete(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_delete, .passes_if_absent = true }, request, thread);
}
