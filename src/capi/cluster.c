#include "capstan/capi/cluster.h"

#include "capstan/base/clock.h"
#include "capstan/base/yaml.h"
#include "capstan/capi/spelling.h"
#include "fields.h"

#include <string.h>

enum {
    HOLD_LIMIT = 200,
    WARNING_COUNT_LIMIT = 8,
};

static void warn_take(struct cluster *cluster, char *text)
{
    const guint count = cluster->warnings ? g_strv_length(cluster->warnings) : 0;
    if (!text || count == WARNING_COUNT_LIMIT) {
        g_free(text);
        return;
    }
    cluster->warnings = g_renew(char *, cluster->warnings, count + 2);
    cluster->warnings[count] = text;
    cluster->warnings[count + 1] = NULL;
}

static char *message_take(GError **error)
{
    char *message = *error ? g_strdup((*error)->message) : NULL;
    g_clear_error(error);
    return message;
}

static char *path_to(const struct cluster *cluster, const char *member)
{
    return cluster->uses_config ? g_strconcat(CONFIG_PATH, member, NULL)
                                : g_strconcat("variable ", cluster->variable_name, ".", member, NULL);
}

static struct settings *parse_settings(const struct cluster *cluster, const char *annotation, GError **error)
{
    if (cluster->in_place) {
        g_autofree char *path = path_to(cluster, "upgrade.inPlace");
        return settings_parse(json_object_get(cluster->upgrade, "inPlace"), path, error);
    }

    json_auto_t *in_place = NULL;
    if (annotation && !(in_place = yaml_to_json(annotation, strlen(annotation), error))) {
        g_prefix_error(error, "annotation " CAPSTAN_SETTINGS ": ");
        return NULL;
    }
    return settings_parse(in_place, "annotation " CAPSTAN_SETTINGS, error);
}

static void read_value(struct cluster *cluster, const json_t *value, const json_t *annotations)
{
    /* Another extension may own clusterConfig, and keep addons of its own there. */
    json_t *addons = json_object_get(value, "addons");
    const json_t *chart_config = json_object_get(addons, "helmChartConfig");
    cluster->charts = json_share(json_object_get(addons, "charts"));
    cluster->has_chart_config = json_is_object(chart_config);
    cluster->has_addons = chart_config || cluster->charts;
    cluster->upgrade = json_share(json_object_get(value, "upgrade"));
    cluster->record.index = text_share(json_peek_text(addons, "helmChartConfig.configMapRef.name"));

    GError *error = NULL;
    cluster->in_place = json_object_get(cluster->upgrade, "inPlace") != NULL;
    cluster->settings = parse_settings(cluster, json_peek_entry(annotations, CAPSTAN_SETTINGS), &error);
    cluster->settings_error = message_take(&error);

    if (json_object_size(cluster->upgrade) > (cluster->in_place ? 1U : 0U)) {
        g_autofree char *path = path_to(cluster, "upgrade");
        cluster->safeguards = safeguards_parse(cluster->upgrade, path, &error);
        cluster->safeguards_error = message_take(&error);
    }
    if (cluster->safeguards && safeguards_are_empty(cluster->safeguards))
        g_clear_pointer(&cluster->safeguards, safeguards_free);

    const json_t *maintenance =
        cluster->uses_config ? json_object_get(value, "maintenance") : variable_peek_maintenance(value);
    if (maintenance) {
        g_autofree char *path = path_to(cluster, "maintenance");
        cluster->maintenance = maintenance_parse(maintenance, path, &error);
        cluster->maintenance_error = message_take(&error);
    }
}

/* It might ask for anything. So no Machine may be replaced, nothing may start, and nothing counts as cancelled. */
static void doubt_everything(struct cluster *cluster, const char *message)
{
    cluster->config_error = g_strdup(message);
    cluster->upgrade = json_object();
    cluster->in_place = true;
    cluster->settings_error = g_strdup(message);
    cluster->safeguards_error = g_strdup(message);
    cluster->maintenance_error = g_strdup(message);
}

static void read_variable_or_config(struct cluster *cluster, const json_t *topology, const json_t *annotations)
{
    const json_t *variable = variable_peek(json_object_get(topology, "variables"), &cluster->variable_name);
    const char *text = json_peek_entry(annotations, CAPSTAN_CONFIG);
    if (variable && text)
        warn_take(cluster, g_strdup_printf(CONFIG_IGNORED, cluster->variable_name));
    cluster->uses_config = text && !variable;

    g_autoptr(GError) error = NULL;
    json_auto_t *config = cluster->uses_config ? config_annotation_parse(text, &error) : NULL;
    if (error)
        doubt_everything(cluster, error->message);
    else
        read_value(cluster, config ? config : variable, annotations);
}

static void read_approve(struct cluster *cluster, const char *text)
{
    GError *error = NULL;
    cluster->approve = g_strdup(text);
    if (text)
        g_strfreev(approvals_parse_names(text, &error));
    warn_take(cluster, message_take(&error));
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
    cluster->control_plane_kind = text_share(json_peek_entry(ref, "kind"));
    cluster->control_plane_name = dup_entry(ref, "name");
}

static void read_annotations(struct cluster *cluster, json_t *annotations)
{
    progress_read(&cluster->progress, annotations);
    if (*text_or_empty(json_peek_entry(annotations, ANNOTATION_PENDING_HOOKS)))
        cluster->pending_hooks = dup_entry(annotations, ANNOTATION_PENDING_HOOKS);
    cluster->block_move = dup_entry(annotations, ANNOTATION_BLOCK_MOVE);
    cluster->retry = dup_entry(annotations, CAPSTAN_RETRY);
    if (json_peek_entry(annotations, CAPSTAN_HOLD))
        cluster->hold = g_strstrip(text_one_line(json_peek_entry(annotations, CAPSTAN_HOLD), HOLD_LIMIT));
    read_approve(cluster, json_peek_entry(annotations, CAPSTAN_APPROVE));
    read_skip(cluster, json_peek_entry(annotations, CAPSTAN_SKIP));
    cluster->skip_noted = dup_entry(annotations, CAPSTAN_SKIP_NOTED);
    cluster->standing = standing_parse(json_peek_entry(annotations, CAPSTAN_ROLLOUT));

    const char *key;
    const json_t *value;
    json_object_foreach (annotations, key, value) {
        if (!cluster->upgrade_holder && g_str_has_prefix(key, ANNOTATION_PREFIX_BEFORE_UPGRADE))
            cluster->upgrade_holder = g_strdup(key);
        warn_take(cluster, spelling_check_annotation(key));
    }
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
    cluster->topology_version = text_share(json_peek_entry(topology, "version"));
    cluster->has_machine_pools = json_array_size(json_peek(topology, "workers.machinePools")) > 0;
    cluster->class_name = text_share(json_string_value(peek_either(topology, "classRef.name", "class")));
    cluster->class_namespace =
        text_share(json_string_value(peek_either(topology, "classRef.namespace", "classNamespace")));

    read_control_plane_ref(cluster, json_peek(object, "spec.controlPlaneRef"));
    read_conditions(&cluster->conditions, json_peek(object, "status.conditions"));
    read_conditions(&cluster->v1beta2_conditions, json_peek(object, "status.v1beta2.conditions"));
    read_variable_or_config(cluster, topology, annotations);
    read_annotations(cluster, annotations);
}

static void clear_cluster(struct record *record)
{
    struct cluster *cluster = (struct cluster *)record;
    progress_clear(&cluster->progress);
    json_decref(cluster->labels);
    json_unshare(cluster->charts);
    json_unshare(cluster->upgrade);
    g_free(cluster->control_plane_group);
    text_unshare(cluster->control_plane_kind);
    g_free(cluster->control_plane_name);
    text_unshare(cluster->topology_version);
    text_unshare(cluster->class_namespace);
    text_unshare(cluster->class_name);
    g_free(cluster->pending_hooks);
    g_free(cluster->upgrade_holder);
    g_free(cluster->block_move);
    g_free(cluster->retry);
    settings_free(cluster->settings);
    g_free(cluster->settings_error);
    safeguards_free(cluster->safeguards);
    g_free(cluster->safeguards_error);
    maintenance_free(cluster->maintenance);
    g_free(cluster->maintenance_error);
    g_free(cluster->config_error);
    g_strfreev(cluster->warnings);
    g_free(cluster->hold);
    g_free(cluster->approve);
    g_free(cluster->skip_text);
    g_free(cluster->skip_error);
    g_free(cluster->skip_noted);
    standing_free(cluster->standing);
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
