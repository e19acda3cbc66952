#include "capstan/controller/apply.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/kube/event.h"
#include "capstan/kube/lease.h"
#include "own_writes.h"

void event_send(const struct pass *pass, const struct event *event, const struct actor *actor)
{
    g_autofree char *key = *pass->namespace ? g_strconcat(pass->namespace, "/", pass->name, NULL) : NULL;
    g_autofree char *about = key ? NULL : g_strconcat(event->kind, " ", pass->name, ": ", NULL);
    (event->type == EVENT_WARNING ? log_warning : log_info)(key, "%s: %s%s", event->name, text_or_empty(about),
                                                            event->blocker->message);

    const struct resource resource = { .api_version = event->api_version, .kind = event->kind };
    recorder_add(actor->recorder, &resource, event->about, event->type, event->name, event->blocker->message,
                 reason_name(event->blocker->reason));
}

/* Returns why it failed, or NULL. */
static GError *perform(struct pass *pass, const struct write *write, const struct actor *actor)
{
    GError *error = NULL;
    struct api *api = write->site == API_WORKLOAD ? pass_peek_workload(pass, &error) : pass->api;
    if (api && actor->lease && !lease_held(actor->lease))
        fail(&error, ERROR_CONFLICT, "this replica is no longer the leader");
    else if (write->site == API_MANAGEMENT)
        own_writes_send(pass, write, &error);
    else if (api)
        json_decref(api_call(api, write->verb, write->path, write->body, &error));
    return error;
}

static void note_refused_eviction(struct pass *pass, const struct write *write, const GError *cause)
{
    if (!api_answered(cause) || error_is(cause, ERROR_THROTTLED) || error_is(cause, ERROR_NOT_FOUND) ||
        error_is(cause, ERROR_CONFLICT))
        return;
    if (!pass->evictions)
        pass->evictions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_hash_table_insert(pass->evictions, g_strdup(write->pod), g_strdup(cause->message));
}

bool changes_apply(struct pass *pass, const struct changes *changes, const struct actor *actor, GError **error)
{
    g_autoptr(GHashTable) broken_chains = g_hash_table_new(NULL, NULL);
    g_autoptr(GError) first = NULL;
    g_autoptr(GError) workload_down = NULL;
    const struct resource clusters = kind_resource(KIND_CLUSTER, &pass->installation);
    g_autofree char *cluster = changes->writes->len ? resource_path(&clusters, pass->namespace, pass->name) : NULL;

    EACH (const struct write, write, changes->writes) {
        if (g_hash_table_contains(broken_chains, GUINT_TO_POINTER(write->chain)))
            continue;

        /* A workload cluster that does not answer is waited for once a pass, not once a write. */
        g_autoptr(GError) cause =
            write->site == API_WORKLOAD && workload_down ? g_error_copy(workload_down) : perform(pass, write, actor);
        if (!cause) {
            pass->cluster_written |= g_str_equal(write->path, cluster);
            EACH (const struct event, event, changes->events)
                if (event->after == write_index)
                    event_send(pass, event, actor);
            continue;
        }
        if (write->site == API_WORKLOAD && !workload_down && !api_answered(cause))
            workload_down = g_error_copy(cause);
        if (write->pod)
            note_refused_eviction(pass, write, cause);
        if (write->harmless & HARMLESS((unsigned)cause->code))
            continue;

        g_hash_table_add(broken_chains, GUINT_TO_POINTER(write->chain));
        if (!first)
            first = g_steal_pointer(&cause);
    }

    if (!first)
        return true;
    g_propagate_error(error, g_steal_pointer(&first));
    return false;
}
