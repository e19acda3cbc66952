#include "scene.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/yaml.h"

#include "expect.h"

json_t *scene_parse(const char *text)
{
    json_t *value = yaml_to_json(text, strlen(text), NULL);
    assert_non_null(value);
    return value;
}

static void merge(json_t *object, const json_t *patch)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)patch, key, value) {
        if (json_is_object(value) && !json_object_get(object, key))
            json_object_set_new(object, key, json_object());
        if (json_is_object(value))
            merge(json_object_get(object, key), value);
        else if (json_is_null(value))
            json_object_del(object, key);
        else
            json_object_set(object, key, value);
    }
}

void scene_edit(json_t *object, const char *patch_text)
{
    json_auto_t *patch = scene_parse(patch_text);
    merge(object, patch);
}

static struct addon_facts *facts_of(const struct scene *scene)
{
    struct addon_facts *facts = addon_facts_new();
    json_auto_t *catalog_data = json_pack("{ss*}", "app", scene->catalog);
    json_auto_t *own_data = json_pack("{ss* ss*}", "app", scene->entry, "dependant", scene->dependant);
    g_autoptr(config_t) catalog = scene->catalog_missing ? NULL : config_parse(catalog_data, true);
    g_autoptr(config_t) own = config_parse(own_data, false);
    json_auto_t *charts = json_pack("{so*}", "app", scene->chart ? scene_parse(scene->chart) : NULL);
    facts->recheck = scene->recheck;
    facts->resolution = resolution_new(&(struct layers){ catalog, own, charts, "c", scene->version });
    facts->catalog_namespace = g_strdup("capstan");
    facts->catalog_name = g_strdup("catalog");
    facts->read_error = g_strdup(scene->read_error);
    if (scene->proxy)
        g_ptr_array_add(facts->proxies, record_new(&chart_proxy_type, scene->proxy));
    if (scene->dependant_proxy)
        g_ptr_array_add(facts->proxies, record_new(&chart_proxy_type, scene->dependant_proxy));
    if (scene->other)
        g_ptr_array_add(facts->others, record_new(&chart_proxy_type, scene->other));
    if (scene->release)
        g_ptr_array_add(facts->releases, record_new(&release_proxy_type, scene->release));
    if (scene->source) {
        json_auto_t *source = scene_parse(scene->source);
        g_ptr_array_add(facts->secrets, record_new(&secret_metadata_type, source));
        g_ptr_array_add(facts->sources, record_new(&secret_type, source));
        facts->may_copy = true;
        facts->prerequisites_read = !scene->source_pending;
    }
    return facts;
}

const struct addon_status *scene_decide(struct scene *scene)
{
    json_auto_t *object =
        scene_parse("metadata: {namespace: ns, name: c, uid: u, labels: {cluster.x-k8s.io/cluster-name: c}}");
    if (scene->cluster)
        scene_edit(object, scene->cluster);
    g_autoptr(record_t) cluster = record_new(&cluster_type, object);
    g_autoptr(GPtrArray) machines = g_ptr_array_new();
    if (!scene->hosted)
        g_ptr_array_add(machines, &scene->machine);
    struct snapshot snapshot = {
        .source = SOURCE_LIVE,
        .cluster_resource = { .api_version = "cluster.x-k8s.io/v1beta2", .kind = "Cluster", .plural = "clusters" },
        .cluster = (struct cluster *)cluster,
        .control_plane = &scene->control_plane,
        .machines = machines,
        .addons = facts_of(scene),
    };
    snapshot.cluster->control_plane_initialized = !scene->uninitialized;
    snapshot.cluster->paused = scene->paused;
    g_autoptr(GPtrArray) policies = records_new();
    json_auto_t *policy = scene->policy ? json_pack("{so}", "spec", scene_parse(scene->policy)) : NULL;
    if (policy)
        g_ptr_array_add(policies, record_new(&rollout_policy_type, policy));
    snapshot.placement = placement_new(snapshot.cluster, policies, NULL);
    addons_status_free(scene->decision);
    scene->decision = addons_decide(&snapshot);
    placement_free(snapshot.placement);
    addon_facts_free(snapshot.addons);
    return each_peek(scene->decision->addons, 0);
}

void expect_idle(struct scene *scene, enum addon_state state, const char *detail)
{
    const struct addon_status *addon = scene_decide(scene);
    const char *message = addon->blocker ? addon->blocker->message : "";
    if (addon->state != state || (detail && !strstr(message, detail)))
        fail_msg("it is %s: %s", addon_state_name(addon->state), message);
    assert_int_equal(addon->blocker && addon->blocker->reason && addon->blocker->object, state != ADDON_DEPLOYED);
    assert_false(changes_want_live(scene->decision->changes));
    assert_int_equal(scene->decision->wrong != NULL, state == ADDON_REFUSED);
    assert_int_equal(scene->decision->waiting != NULL, state == ADDON_DEPLOYING || state == ADDON_FAILED);
}

static const struct write *peek_management_write(const struct changes *changes)
{
    EACH (const struct write, write, changes->writes)
        if (write->site == API_MANAGEMENT)
            return write;
    fail_msg("nothing is written");
    abort();
}

void expect_write(struct scene *scene, const char *change)
{
    const struct addon_status *addon = scene_decide(scene);
    assert_string_equal(addon->change ? addon->change : "", change);
    const struct write *write = peek_management_write(scene->decision->changes);
    if (write->verb == API_DELETE) {
        scene_edit(scene->proxy, "metadata: {deletionTimestamp: now}");
        return;
    }
    if (!scene->proxy)
        scene->proxy = write->verb == API_CREATE ? json_object() : g_steal_pointer(&scene->other);
    merge(scene->proxy, write->body);
    if (json_object_get(write->body, "spec"))
        json_object_del(scene->proxy, "status");
}

void caaph_reports(struct scene *scene, const char *status)
{
    scene_edit(scene->proxy,
               "status: {observedGeneration: 0, conditions: [{type: HelmReleaseProxySpecsUpToDate, status: 'True'}]}");
    json_t *spec = json_deep_copy(json_object_get(scene->proxy, "spec"));
    json_object_set(spec, "values", json_object_get(spec, "valuesTemplate"));
    json_decref(scene->release);
    scene->release = json_pack("{s{s{sO} s{ss}} so so}", "metadata", "labels",
                               "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name",
                               json_peek(scene->proxy, "metadata.name"), "annotations",
                               "helmreleaseproxy.addons.cluster.x-k8s.io/release-successfully-installed", "true",
                               "spec", spec, "status", scene_parse(status));
}

void expect_deployment(struct scene *scene, const char *change)
{
    expect_write(scene, change);
    expect_idle(scene, ADDON_DEPLOYING, NULL);
    caaph_reports(scene, "{observedGeneration: 0, status: deployed, " READY "}");
    expect_write(scene, "");
    expect_idle(scene, ADDON_DEPLOYED, NULL);
}

void deploy_entry(struct scene *scene, const char *entry, const char *change)
{
    scene->entry = entry;
    expect_deployment(scene, change);
}

void expect_warning(const struct scene *scene, const char *reason)
{
    EACH (const struct event, notice, scene->decision->changes->notices)
        if (notice->type == EVENT_WARNING && text_equal(notice->name, reason))
            return;
    fail_msg("no warning %s", reason);
}

int scene_set_up(void **state)
{
    struct scene *scene = *state = g_new0(struct scene, 1);
    scene->version = "v1.33.1";
    scene->machine = (struct machine){ .record.name = "m", .control_plane = true, .version = "v1.33.1" };
    return 0;
}

int scene_tear_down(void **state)
{
    struct scene *scene = *state;
    json_decref(scene->proxy);
    json_decref(scene->dependant_proxy);
    json_decref(scene->other);
    json_decref(scene->release);
    addons_status_free(scene->decision);
    g_free(scene);
    return 0;
}
