#include "capstan/capi/cluster.h"

#include "capstan/base/clock.h"
#include "capstan/base/yaml.h"
#include "fields.h"

#include <string.h>

static const json_t *find_variable(const json_t *variables, const char *name)
{
    size_t i;
    const json_t *variable;
    json_array_foreach (variables, i, variable)
        if (text_equal(json_peek_entry(variable, "name"), name))
            return json_object_get(variable, "value");
    return NULL;
}

const json_t *variable_peek(const json_t *variables, const char **out_name)
{
    *out_name = find_variable(variables, "capstan") ? "capstan" : "clusterConfig";
    return find_variable(variables, *out_name);
}

static void read_variable(struct cluster *cluster, const json_t *object)
{
    const json_t *value = variable_peek(json_peek(object, "spec.topology.variables"), &cluster->variable_name);

    /* Another extension may own clusterConfig, and keep addons of its own there. */
    json_t *addons = json_object_get(value, "addons");
    if (json_object_get(addons, "helmChartConfig") || json_object_get(addons, "charts"))
        cluster->addons = json_incref(addons);
    cluster->upgrade = json_incref(json_object_get(value, "upgrade"));
    cluster->record.index = json_dup_text(addons, "helmChartConfig.configMapRef.name");
}

static struct settings *parse_settings(const struct cluster *cluster, const char *annotation, GError **error)
{
    if (cluster->in_place) {
        g_autofree char *path = g_strconcat("variable ", cluster->variable_name, ".upgrade.inPlace", NULL);
        return settings_parse(json_object_get(cluster->upgrade, "inPlace"), path, error);
    }

    json_auto_t *in_place = NULL;
    if (annotation && !(in_place = yaml_to_json(annotation, strlen(annotation), error))) {
        g_prefix_error(error, "annotation " CAPSTAN_SETTINGS ": ");
        return NULL;
    }
    return settings_parse(in_place, "annotation " CAPSTAN_SETTINGS, error);
}

static void read_settings(struct cluster *cluster, const json_t *annotations)
{
    g_autoptr(GError) error = NULL;
    cluster->in_place = json_object_get(cluster->upgrade, "inPlace") != NULL;
    cluster->settings = parse_settings(cluster, json_peek_entry(annotations, CAPSTAN_SETTINGS), &error);
    if (error)
        cluster->settings_error = g_strdup(error->message);
}

static void read_skip(struct cluster *cluster, const char *text)
{
    g_autoptr(GError) error = NULL;
    if (text)
        cluster->skip_text = text_one_line(text, OPTION_LIMIT);
    if (text && !skip_parse(text, &cluster->skip, &error))
        cluster->skip_error = g_strdup(error->message);
}

const char *const own_condition_types[CONDITION_COUNT] = { "CapstanAddonsReady", "CapstanNodesUpToDate" };

guint condition_digest(const json_t *condition)
{
    static const char *const keys[] = { "status", "reason", "message" };
    guint digest = (guint)json_integer_or(condition, "observedGeneration", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        digest = digest * 31 + g_str_hash(text_or_empty(json_peek_entry(condition, keys[i])));
    return digest ? digest : 1;
}

static void read_conditions(struct condition_list *list, const json_t *conditions)
{
    size_t i;
    const json_t *condition;
    list->exists = json_is_array(conditions);
    json_array_foreach (conditions, i, condition) {
        for (size_t own = 0; own < CONDITION_COUNT; own++) {
            if (!text_equal(json_peek_entry(condition, "type"), own_condition_types[own]))
                continue;
            list->own[own].index = (unsigned)i;
            list->own[own].digest = condition_digest(condition);
            list->own[own].is_true = condition_is(condition, "True");
            list->own[own].since_ms = clock_parse(json_peek_entry(condition, "lastTransitionTime"));
        }
    }
}

static void read_control_plane_ref(struct cluster *cluster, const json_t *ref)
{
    const char *api_version = json_peek_entry(ref, "apiVersion");
    cluster->control_plane_group =
        api_version ? g_strndup(api_version, strcspn(api_version, "/")) : dup_entry(ref, "apiGroup");
    cluster->control_plane_kind = dup_entry(ref, "kind");
    cluster->control_plane_name = dup_entry(ref, "name");
}

static void read_annotations(struct cluster *cluster, json_t *annotations)
{
    progress_read(&cluster->progress, annotations);
    if (*text_or_empty(json_peek_entry(annotations, ANNOTATION_PENDING_HOOKS)))
        cluster->pending_hooks = dup_entry(annotations, ANNOTATION_PENDING_HOOKS);
    cluster->block_move = dup_entry(annotations, ANNOTATION_BLOCK_MOVE);
    cluster->retry = dup_entry(annotations, CAPSTAN_RETRY);
    read_settings(cluster, annotations);
    read_skip(cluster, json_peek_entry(annotations, CAPSTAN_SKIP));
    cluster->skip_noted = dup_entry(annotations, CAPSTAN_SKIP_NOTED);

    const char *key;
    const json_t *value;
    json_object_foreach (annotations, key, value)
        if (!cluster->upgrade_holder && g_str_has_prefix(key, ANNOTATION_PREFIX_BEFORE_UPGRADE))
            cluster->upgrade_holder = g_strdup(key);
}

static void read_cluster(struct record *record, const json_t *object)
{
    struct cluster *cluster = (struct cluster *)record;
    json_t *annotations = json_peek(object, "metadata.annotations");
    const json_t *topology = json_peek(object, "spec.topology");

    cluster->labels = json_incref(json_peek(object, "metadata.labels"));
    cluster->generation = json_integer_or(object, "metadata.generation", 0);
    cluster->paused = json_is_true(json_peek(object, "spec.paused")) || json_object_get(annotations, ANNOTATION_PAUSED);
    cluster->control_plane_initialized =
        json_is_true(
            peek_either(object, "status.initialization.controlPlaneInitialized", "status.controlPlaneReady")) ||
        condition_is(condition_peek(object, "ControlPlaneInitialized"), "True");
    cluster->topology_version = dup_entry(topology, "version");
    cluster->has_machine_pools = json_array_size(json_peek(topology, "workers.machinePools")) > 0;
    cluster->class_name = g_strdup(json_string_value(peek_either(topology, "classRef.name", "class")));
    cluster->class_namespace =
        g_strdup(json_string_value(peek_either(topology, "classRef.namespace", "classNamespace")));

    read_control_plane_ref(cluster, json_peek(object, "spec.controlPlaneRef"));
    read_conditions(&cluster->conditions, json_peek(object, "status.conditions"));
    read_conditions(&cluster->v1beta2_conditions, json_peek(object, "status.v1beta2.conditions"));
    read_variable(cluster, object);
    read_annotations(cluster, annotations);
}

static void clear_cluster(struct record *record)
{
    struct cluster *cluster = (struct cluster *)record;
    progress_clear(&cluster->progress);
    json_decref(cluster->labels);
    json_decref(cluster->addons);
    json_decref(cluster->upgrade);
    g_free(cluster->control_plane_group);
    g_free(cluster->control_plane_kind);
    g_free(cluster->control_plane_name);
    g_free(cluster->topology_version);
    g_free(cluster->class_namespace);
    g_free(cluster->class_name);
    g_free(cluster->pending_hooks);
    g_free(cluster->upgrade_holder);
    g_free(cluster->block_move);
    g_free(cluster->retry);
    settings_free(cluster->settings);
    g_free(cluster->settings_error);
    g_free(cluster->skip_text);
    g_free(cluster->skip_error);
    g_free(cluster->skip_noted);
}

static const char *const kept[] = {
    "metadata.generation",
    "metadata.labels",
    "metadata.annotations",
    "spec.paused",
    "spec.controlPlaneRef",
    "spec.topology",
    "status.initialization",
    "status.controlPlaneReady",
    "status.conditions",
    "status.v1beta2.conditions",
    NULL,
};

const struct record_type cluster_type = {
    .size = sizeof(struct cluster),
    .read = read_cluster,
    .clear = clear_cluster,
    .keep = kept,
};
