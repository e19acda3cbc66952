/* The edited Clusters and the given ConfigMaps are put into a cache, from which the server's own code observes. */
#include "plan_read.h"

#include "overlay.h"
#include "status_read.h"

#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/drain_rule.h"
#include "capstan/capi/names.h"

enum {
    PAGE_SIZE = 250,
};

/* A Cluster after the edit. */
struct candidate {
    struct cluster *cluster;
    char *version_before;
    bool given;
    bool is_new;
};

typedef struct planner {
    const struct session *session;
    const struct plan_request *request;
    struct queue *work; /* nothing is watched, so it stays empty */
    struct cache *cache;
    GPtrArray *candidates;
    GHashTable *live;    /* the given Clusters that exist */
    GPtrArray *policies; /* all that there would be; NULL unless the files have one */
    json_t *classes;     /* by path: those that were asked for, with null for one that could not be read */
} planner_t;

static void candidate_free(struct candidate *candidate)
{
    record_unref(&candidate->cluster->record);
    g_free(candidate->version_before);
    g_free(candidate);
}

static void planner_clear(struct planner *planner)
{
    cache_stop(planner->cache);
    queue_free(planner->work);
    g_ptr_array_unref(planner->candidates);
    g_hash_table_unref(planner->live);
    g_clear_pointer(&planner->policies, g_ptr_array_unref);
    json_decref(planner->classes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(planner_t, planner_clear)

static bool selects(const struct planner *planner, const json_t *cluster)
{
    return selector_matches(planner->session->labels, json_peek(cluster, "metadata.labels"));
}

/* It counts if it has the labels before the edit or after it. */
static bool add_cluster(struct planner *planner, json_t *json, struct input_object *given, bool is_new, GError **error)
{
    const bool selected = !is_new && selects(planner, json);
    if (!selected && !(given && selects(planner, given->json)))
        return true;
    if (given && !input_use(given, error))
        return false;

    struct candidate *candidate = g_new(struct candidate, 1);
    *candidate = (struct candidate){ NULL, json_dup_text(json, "spec.topology.version"), given != NULL, is_new };
    if (given)
        overlay_cluster(json, given->json);
    cluster_propose(json, planner->request->to);
    candidate->cluster = (struct cluster *)record_new(&cluster_type, json);
    g_ptr_array_add(planner->candidates, candidate);
    return true;
}

static bool add_live(struct planner *planner, json_t *json, GError **error)
{
    struct input_object *given =
        input_peek(planner->request->input, INPUT_CLUSTER, json_peek_text(json, "metadata.namespace"),
                   json_peek_text(json, "metadata.name"));
    g_hash_table_add(planner->live, given);
    return add_cluster(planner, json, given, false, error);
}

/* A list of records would lack the managedFields, which tell what an apply removes. */
static bool read_live(struct planner *planner, GError **error)
{
    const struct session *session = planner->session;
    const struct resource clusters = kind_resource(KIND_CLUSTER, &session->installation);
    g_autofree char *path = resource_path(&clusters, session->namespace, planner->request->name);
    if (planner->request->name) {
        GError *cause = NULL;
        json_auto_t *cluster = api_call(session->api, API_GET, path, NULL, &cause);
        return cluster ? add_live(planner, cluster, error) : tolerate_absence_take(cause, error);
    }

    g_autofree char *token = g_strdup("");
    do {
        g_autofree char *query = g_strdup_printf("%s?limit=%d%s%s", path, PAGE_SIZE, *token ? "&continue=" : "", token);
        json_auto_t *page = api_call(session->api, API_GET, query, NULL, error);
        if (!page)
            return false;
        size_t i;
        json_t *cluster;
        json_array_foreach (json_object_get(page, "items"), i, cluster)
            if (!add_live(planner, cluster, error))
                return false;
        g_free(token);
        token = g_uri_escape_string(text_or_empty(json_peek_text(page, "metadata.continue")), NULL, false);
    } while (*token);
    return true;
}

static bool add_new(struct planner *planner, GError **error)
{
    const struct plan_request *request = planner->request;
    const char *namespace = planner->session->namespace;
    EACH (struct input_object, object, request->input->objects) {
        if (object->kind != INPUT_CLUSTER || g_hash_table_contains(planner->live, object) ||
            (object->name && input_peek(request->input, INPUT_CLUSTER, object->namespace, object->name) != object) ||
            (namespace && !text_equal(object->namespace, namespace)) ||
            (request->name && !text_equal(object->name, request->name)))
            continue;
        json_auto_t *blank = json_pack("{s{ss* ss}}", "metadata", "name", object->name, "namespace", object->namespace);
        if (!add_cluster(planner, blank, object, true, error))
            return false;
    }
    return true;
}

static bool suppose(struct planner *planner, struct input_object *map, const char *namespace, const char *name,
                    bool catalog, GError **error)
{
    if (!input_use(map, error))
        return false;
    struct config_cache *configs = cache_peek_configs(planner->cache);
    g_autoptr(config_t) known = config_cache_get_supposed(configs, namespace, name, catalog);
    if (!known)
        config_cache_suppose(configs, namespace, name, json_object_get(map->json, "data"), catalog);
    return true;
}

/* A file of the catalog's name that names no namespace can hardly mean another. */
static bool suppose_catalog(struct planner *planner, GError **error)
{
    const struct options *options = &planner->session->options;
    const struct input *input = planner->request->input;
    struct input_object *map = input_peek(input, INPUT_CONFIG_MAP, options->catalog_namespace, options->catalog_name);
    struct input_object *other = input_peek(input, INPUT_CONFIG_MAP, planner->session->home, options->catalog_name);
    if (!map && other && other->unplaced)
        map = other;
    return !map || suppose(planner, map, options->catalog_namespace, options->catalog_name, true, error);
}

static bool suppose_config_maps(struct planner *planner, GError **error)
{
    EACH (const struct candidate, candidate, planner->candidates) {
        const struct record *cluster = &candidate->cluster->record;
        struct input_object *map =
            input_peek(planner->request->input, INPUT_CONFIG_MAP, cluster->namespace, cluster->index);
        if (map && !suppose(planner, map, cluster->namespace, cluster->index, false, error))
            return false;
    }
    return suppose_catalog(planner, error);
}

/* A given policy takes the place of the live one of its name. */
static bool suppose_policies(struct planner *planner, GError **error)
{
    const struct input *input = planner->request->input;
    g_autoptr(GPtrArray) policies = records_new();
    EACH (struct input_object, object, planner->session->installation.rollouts ? input->objects : NULL) {
        if (object->kind != INPUT_POLICY)
            continue;
        if (!input_use(object, error))
            return false;
        json_object_del(json_object_get(object->json, "metadata"), "namespace");
        g_ptr_array_add(policies, record_new(&rollout_policy_type, object->json));
    }
    if (policies->len == 0)
        return true;

    g_auto(pass_t) pass = session_pass(planner->session, NULL);
    g_autoptr(GPtrArray) live = observe_policies(&pass, SOURCE_LIVE, error);
    EACH (const struct record, policy, live)
        if (!input_peek(input, INPUT_POLICY, "", policy->name))
            g_ptr_array_add(policies, record_ref(policy));
    records_sort_by_name(policies);
    g_ptr_array_unref(store_replace(cache_peek_store(planner->cache, KIND_ROLLOUT_POLICY, NULL), policies));
    planner->policies = g_steal_pointer(&policies);
    return live != NULL;
}

/* A live read has placed the Cluster by the live policies. */
static void place_anew(const struct planner *planner, struct pass *pass, struct snapshot *snapshot)
{
    g_autoptr(record_t) namespace = policies_select_namespaces(planner->policies)
                                        ? pass_get(pass, SOURCE_LIVE, KIND_NAMESPACE, NULL, pass->namespace, NULL)
                                        : NULL;
    placement_free(snapshot->placement);
    snapshot->placement = placement_new(snapshot->cluster, planner->policies,
                                        namespace ? ((const struct labelled *)namespace)->labels : NULL);
}

/* For one Cluster, where nothing else of the input is used: a ConfigMap of the name that it gives, from any namespace,
 * or the only one. NULL if there is no such. */
static struct input_object *peek_stand_in(const struct input *input, const char *name)
{
    struct input_object *named = NULL;
    struct input_object *last = NULL;
    size_t count = 0;
    EACH (struct input_object, object, input->objects) {
        if (object->used && object->kind != INPUT_POLICY)
            return NULL;
        if (object->kind != INPUT_CONFIG_MAP)
            continue;
        named = !named && name && text_equal(object->name, name) ? object : named;
        last = object;
        count++;
    }
    return named ? named : count == 1 ? last : NULL;
}

static struct snapshot *observe_one(struct planner *planner, const struct cluster *cluster, GError **error)
{
    struct input_object *stand_in = peek_stand_in(planner->request->input, cluster->record.index);
    if (stand_in && !cluster->topology_version && !cluster->uses_config) {
        fail(error, ERROR_INVALID,
             "the Cluster has no ClusterClass and no " CAPSTAN_CONFIG ", so it can name no ConfigMap");
        return NULL;
    }
    if (stand_in && !input_use(stand_in, error))
        return NULL;

    /* The cache has only the Cluster, and the rest is read live. */
    g_auto(pass_t) pass = session_pass(planner->session, cluster->record.name);
    pass.config_cache = cache_peek_configs(planner->cache);
    pass.cache = planner->cache;
    g_autoptr(snapshot_t) snapshot = observe(&pass, SOURCE_CACHE, error);
    if (!snapshot)
        return NULL;
    pass.cache = NULL;
    snapshot->source = SOURCE_LIVE;
    observe_parts(&pass, snapshot, PART_MACHINES | PART_CLASS);
    if (planner->policies)
        place_anew(planner, &pass, snapshot);
    observe_addons(&pass, snapshot, stand_in ? stand_in->json : NULL);

    const char *read_error = snapshot->read_error ? snapshot->read_error : snapshot->addons->read_error;
    if (read_error)
        fail(error, ERROR_UNAVAILABLE, "%s", read_error);
    return read_error ? NULL : g_steal_pointer(&snapshot);
}

/* Only a new version needs it. Like the server, a plan does without a class that it cannot read. */
static json_t *get_class(struct planner *planner, const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    if (!cluster->class_name || snapshot->read_error || !snapshot_lacks_version(snapshot, cluster->topology_version))
        return NULL;
    const struct resource resource = kind_resource(KIND_CLUSTER_CLASS, &planner->session->installation);
    const char *namespace = cluster->class_namespace ? cluster->class_namespace : cluster->record.namespace;
    g_autofree char *path = resource_path(&resource, namespace, cluster->class_name);
    if (!json_object_get(planner->classes, path)) {
        json_t *class = api_call(planner->session->api, API_GET, path, NULL, NULL);
        json_object_set_new(planner->classes, path, class ? class : json_null());
    }
    json_t *class = json_object_get(planner->classes, path);
    return json_is_object(class) ? json_incref(class) : NULL;
}

static struct plan *plan_candidate(struct planner *planner, const struct candidate *candidate, GError **error)
{
    const struct plan_request *request = planner->request;
    const struct record *cluster = &candidate->cluster->record;
    struct snapshot *snapshot = request->name ? observe_one(planner, candidate->cluster, error)
                                              : snapshot_recall(planner->cache, cluster->namespace, cluster->name);
    if (!snapshot)
        return NULL;
    return plan_new_take(&(struct proposal){
        .to = request->to,
        .snapshot = snapshot,
        .version_before = g_strdup(candidate->version_before),
        .cluster_class = get_class(planner, snapshot),
        .given = candidate->given,
        .is_new = candidate->is_new,
        .diff = request->diff,
        .unregistered = planner->session->unregistered,
        .now_ms = clock_now_ms(),
    });
}

static int compare_candidates(const void *a, const void *b)
{
    return cluster_compare((*(const struct candidate *const *)a)->cluster,
                           (*(const struct candidate *const *)b)->cluster);
}

static bool fill_cache(struct planner *planner, GError **error)
{
    if (!read_live(planner, error) || !add_new(planner, error) || !suppose_config_maps(planner, error) ||
        !suppose_policies(planner, error))
        return false;
    g_ptr_array_sort(planner->candidates, compare_candidates);
    g_autoptr(GPtrArray) clusters = g_ptr_array_new();
    EACH (const struct candidate, candidate, planner->candidates)
        g_ptr_array_add(clusters, candidate->cluster);
    g_ptr_array_unref(store_replace(cache_peek_store(planner->cache, KIND_CLUSTER, NULL), clusters));
    return planner->request->name || status_cache_fill(planner->session, planner->cache, error);
}

GPtrArray *plans_read(const struct session *session, const struct plan_request *request, GError **error)
{
    g_auto(planner_t) planner = {
        .session = session,
        .request = request,
        .work = queue_new(),
        .candidates = ARRAY_OWNING(candidate_free),
        .live = g_hash_table_new(NULL, NULL),
        .classes = json_object(),
    };
    planner.cache = cache_new(session->api, &session->options, planner.work);
    if (!fill_cache(&planner, error))
        return NULL;

    g_autoptr(GPtrArray) plans = ARRAY_OWNING(plan_free);
    EACH (const struct candidate, candidate, planner.candidates) {
        struct plan *plan = plan_candidate(&planner, candidate, error);
        if (!plan)
            return NULL;
        g_ptr_array_add(plans, plan);
    }
    return g_steal_pointer(&plans);
}
