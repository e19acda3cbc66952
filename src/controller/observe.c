#include "capstan/controller/observe.h"

#include "capstan/addons/decide.h"
#include "capstan/addons/facts.h"
#include "capstan/capi/names.h"
#include "capstan/engine/decide.h"

#include <string.h>

struct snapshot *observe(struct pass *pass, enum source source, GError **error)
{
    if (!pass->installation.known) {
        fail(error, ERROR_UNAVAILABLE, "Cluster API's CRDs have not been read yet");
        return NULL;
    }
    struct record *cluster = pass_get(pass, source, KIND_CLUSTER, pass->namespace, pass->name, error);
    if (!cluster)
        return NULL;

    struct snapshot *snapshot = g_new0(struct snapshot, 1);
    snapshot->source = source;
    snapshot->installation = pass->installation;
    snapshot->in_place_hooks_served = pass->options->in_place_hooks;
    snapshot->in_place_hooks = pass->options->in_place_hooks && pass->installation.in_place_hooks_listed;
    snapshot->onlooker = pass->options->onlooker;
    snapshot->node_image = pass->options->node_image;
    snapshot->cluster_resource = kind_resource(KIND_CLUSTER, &pass->installation);
    snapshot->cluster = (struct cluster *)cluster;
    return snapshot;
}

static bool resolve_control_plane(struct pass *pass, struct snapshot *snapshot, const char *crd_name, GError **error)
{
    /* The CRD only says where to read, so the cache serves a live read too. */
    g_autoptr(record_t) crd = pass_get(pass, pass->cache ? SOURCE_CACHE : SOURCE_LIVE, KIND_CRD, NULL, crd_name, error);
    if (!crd)
        return false;

    snapshot->control_plane_api_version = crd_api_version((const struct crd *)crd, &pass->installation);
    if (!snapshot->control_plane_api_version)
        return fail(error, ERROR_INVALID, "the CRD %s lacks Cluster API's contract label", crd_name);

    snapshot->control_plane_plural = g_strndup(crd_name, strcspn(crd_name, "."));
    snapshot->control_plane_resource = (struct resource){
        .api_version = snapshot->control_plane_api_version,
        .kind = snapshot->cluster->control_plane_kind,
        .plural = snapshot->control_plane_plural,
        .type = &control_plane_type,
    };
    return true;
}

static bool observe_control_plane(struct pass *pass, struct snapshot *snapshot, GError **error)
{
    const struct cluster *cluster = snapshot->cluster;
    if (!cluster->control_plane_group || !cluster->control_plane_kind || !cluster->control_plane_name)
        return true;

    g_autofree char *crd = crd_name(cluster->control_plane_group, cluster->control_plane_kind);
    if (!resolve_control_plane(pass, snapshot, crd, error))
        return false;

    GError *cause = NULL;
    struct store *store = pass->cache ? cache_peek_control_planes(pass->cache, crd) : NULL;
    snapshot->control_plane =
        (struct group *)pass_get_from(pass, snapshot->source, &snapshot->control_plane_resource, store, pass->namespace,
                                      cluster->control_plane_name, &cause);
    return tolerate_absence_take(cause, error);
}

static bool observe_provider_lock(struct pass *pass, struct snapshot *snapshot, GError **error)
{
    if (!pass->installation.provider)
        return true;

    g_autofree char *name = g_strconcat(pass->name, PROVIDER_LOCK_SUFFIX, NULL);
    GError *cause = NULL;
    g_autoptr(record_t) lock = pass_get(pass, snapshot->source, KIND_CONFIG_MAP, pass->namespace, name, &cause);
    snapshot->provider_lock = lock != NULL;
    return tolerate_absence_take(cause, error);
}

/* The Machines come last, so that they are the freshest when the decision is made. They are read even if the control
 * plane cannot be, since they may show that the Cluster is Capstan's. */
static bool observe_groups(struct pass *pass, struct snapshot *snapshot, GError **error)
{
    const bool so_far = observe_control_plane(pass, snapshot, error) && observe_provider_lock(pass, snapshot, error);
    if (!so_far && snapshot->source == SOURCE_LIVE)
        return false;
    snapshot->deployments = pass_list(pass, snapshot->source, KIND_MACHINE_DEPLOYMENT, so_far ? error : NULL);
    if (snapshot->deployments)
        snapshot->machines = observe_machines(pass, snapshot, so_far ? error : NULL);
    return so_far && snapshot->machines;
}

static struct cluster_class *observe_class(struct pass *pass, const struct cluster *cluster)
{
    if (!cluster->class_name)
        return NULL;
    const char *namespace = cluster->class_namespace ? cluster->class_namespace : pass->namespace;
    return (struct cluster_class *)pass_get(pass, pass->cache ? SOURCE_CACHE : SOURCE_LIVE, KIND_CLUSTER_CLASS,
                                            namespace, cluster->class_name, NULL);
}

void observe_parts(struct pass *pass, struct snapshot *snapshot, unsigned parts)
{
    parts &= ~snapshot->parts;
    snapshot->parts |= parts;

    g_autoptr(GError) error = NULL;
    if (parts & PART_MACHINES)
        observe_placement(pass, snapshot);
    if ((parts & PART_MACHINES) && !observe_groups(pass, snapshot, &error))
        snapshot->read_error = g_strdup(error->message);
    if (parts & PART_CLASS)
        snapshot->cluster_class = observe_class(pass, snapshot->cluster);
    if (parts & PART_ADDONS)
        observe_addons(pass, snapshot, NULL);
}

struct addons_status *observe_addons_verdict(struct snapshot *snapshot)
{
    struct addons_status *addons = addons_decide(snapshot);
    snapshot->addons_judged = true;
    blocker_set_take(&snapshot->addons_waiting, blocker_copy(addons->wrong ? addons->wrong : addons->waiting));
    return addons;
}

static struct addon_holds decide_holds(struct pass *pass, struct snapshot *snapshot)
{
    observe_parts(pass, snapshot, PART_MACHINES | PART_ADDONS);
    g_autoptr(addons_status_t) addons = addons_decide(snapshot);
    return (struct addon_holds){
        .wrong = g_steal_pointer(&addons->wrong),
        .waiting = g_steal_pointer(&addons->waiting),
        .unread = snapshot->addons->read_error != NULL,
        .needs_live = addons->changes->needs_live,
    };
}

struct addon_holds observe_addon_holds(struct pass *pass, struct snapshot *snapshot)
{
    if (snapshot->source == SOURCE_LIVE || !pass->options->serving || !snapshot->cluster->has_addons)
        return decide_holds(pass, snapshot);

    struct hold_memo *memo = cache_peek_holds(pass->cache);
    g_autofree char *key = g_strconcat(pass->namespace, "/", pass->name, NULL);
    struct addon_holds holds;
    if (hold_memo_recall(memo, key, &holds))
        return holds;

    /* The memo hears only of changes since the miss, and the caller's snapshot is from before that. */
    g_autoptr(snapshot_t) fresh = observe(pass, SOURCE_CACHE, NULL);
    if (!fresh)
        hold_memo_forget(memo, key);
    holds = decide_holds(pass, fresh ? fresh : snapshot);
    hold_memo_offer(memo, key, &holds);
    return holds;
}

struct cluster_status *observe_status_take(struct snapshot *snapshot, int64_t now_ms)
{
    struct addons_status *addons = observe_addons_verdict(snapshot);
    return cluster_status_new_take(snapshot, engine_decide(snapshot, now_ms), addons);
}
