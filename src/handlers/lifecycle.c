/* The lifecycle hooks: what each one waits for. */
#include "answer.h"

#include "capstan/addons/decide.h"
#include "capstan/addons/facts.h"
#include "capstan/base/text.h"
#include "capstan/cache/cache.h"
#include "capstan/cache/discovery.h"
#include "capstan/engine/gate.h"
#include "capstan/engine/marks.h"
#include "capstan/engine/settings.h"
#include "capstan/engine/step.h"

enum addon_check {
    CHECK_CONFIGURATION = 1 << 0,
    CHECK_DEPLOYED = 1 << 1,
};

static char *hold_for_addons(struct call *call, unsigned checks)
{
    if (skip_now(call->snapshot).addons)
        return NULL;

    observe_parts(call->pass, call->snapshot, PART_ADDONS);
    g_autoptr(addons_decision_t) addons = addons_decide(call->snapshot);
    call->changes->needs_live |= addons->changes->needs_live;
    if ((checks & CHECK_CONFIGURATION) && addons->wrong)
        return g_strdup(addons->wrong);
    return (checks & CHECK_DEPLOYED) || call->snapshot->addons->read_error ? g_strdup(addons->waiting) : NULL;
}

static char *why_not_create(struct call *call)
{
    return hold_for_addons(call, CHECK_CONFIGURATION);
}

static char *why_not_step(struct call *call)
{
    char *reason = hold_for_addons(call, CHECK_DEPLOYED);
    return reason ? reason : hold_for_step(call->snapshot, call->argument, call->changes);
}

static char *why_not_upgrade(struct call *call)
{
    struct snapshot *snapshot = call->snapshot;
    char *reason = hold_for_addons(call, CHECK_CONFIGURATION | CHECK_DEPLOYED);
    if (reason || (reason = hold_for_requests(snapshot)))
        return reason;

    /* Leaving the step to a later hook is a yes, so it too needs a live read. */
    g_autoptr(GError) error = NULL;
    if (snapshot->source == SOURCE_LIVE && snapshot->cluster->upgrade) {
        if (!discovery_read_extensions(call->pass->api, &snapshot->installation, &error))
            return g_strconcat("Capstan cannot read the ExtensionConfigs: ", error->message, NULL);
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
    return !own || version_text_at_least(call->argument, own) ? call->argument : own;
}

/* A discovery that came before Capstan knew Cluster API's version lists none of them, and the workers would roll. */
static char *hold_for_discovery(const struct call *call)
{
    const struct snapshot *snapshot = call->snapshot;
    if (!call->pass->options->in_place_hooks || snapshot->in_place_hooks ||
        snapshot->installation.minor < CAPI_STEP_HOOKS || !wants_in_place(snapshot->cluster) ||
        skip_now(snapshot).in_place)
        return NULL;
    return g_strdup("Cluster API has not discovered the in-place hooks yet; it looks again every 10 minutes, and when "
                    "the ExtensionConfig changes");
}

static char *why_not_workers(struct call *call)
{
    g_autofree char *shut = skip_now(call->snapshot).gate ? NULL : gate_shut(call->snapshot, gate_version(call));
    if (!shut)
        shut = hold_for_discovery(call);
    return shut ? g_strconcat("workers wait: ", shut, NULL) : hold_for_addons(call, CHECK_DEPLOYED);
}

static char *why_not_go_on(struct call *call)
{
    return hold_for_addons(call, CHECK_DEPLOYED);
}

/* The reconciler takes the marks back when it sees the deletion, and skips those on a cluster that it cannot reach. */
static char *why_not_delete(struct call *call)
{
    g_autofree char *marked = marked_object(call->snapshot);
    return marked ? g_strconcat("Capstan is taking back its marks from ", marked, NULL) : NULL;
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

struct hook_response after_upgrade(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_go_on }, request, thread);
}

struct hook_response before_cluster_delete(void *cache, const struct hook_request *request, enum hook_thread thread)
{
    return ask(cache, (struct question){ .why_hold = why_not_delete, .passes_if_absent = true }, request, thread);
}
