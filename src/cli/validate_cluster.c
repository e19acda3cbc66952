#include "validate.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"
#include "capstan/capi/spelling.h"
#include "capstan/handlers/variables.h"

#include <string.h>

static const char *const only_on_a_cluster[] = {
    CAPSTAN_CONFIG, CAPSTAN_HOLD, CAPSTAN_APPROVE, CAPSTAN_SKIP, CAPSTAN_RETRY, CAPSTAN_SETTINGS, NULL,
};

static const struct yaml_node *peek_annotations(const struct origin *origin)
{
    return yaml_node_peek(yaml_node_peek(origin->object, "metadata"), "annotations");
}

static void report_take(struct validation *check, const struct origin *origin, int line, bool warning, char *text)
{
    if (text)
        findings_add(check->findings, origin->file->name, line, warning, peek_metadata(origin, "name"), text);
    g_free(text);
}

void validate_other_annotations(struct validation *check, const struct origin *origin)
{
    const struct yaml_node *annotations = peek_annotations(origin);
    EACH (const struct yaml_node, key, annotations ? annotations->keys : NULL)
        report_take(check, origin, key->line, true,
                    g_strv_contains(only_on_a_cluster, key->text)
                        ? g_strdup_printf("annotation %s is ignored here; put it on the Cluster", key->text)
                        : spelling_check_annotation(key->text));
}

/* On a Cluster of its own, as the variable's settings would hide the annotation's. */
static void check_annotation(const char *key, const char *text, GError **error)
{
    json_auto_t *object = json_pack("{s{s{ss}}}", "metadata", "annotations", key, text);
    g_autoptr(record_t) record = record_new(&cluster_type, object);
    const struct cluster *cluster = (const struct cluster *)record;
    struct option option = { 0 };
    if (cluster->skip_error || cluster->settings_error)
        fail(error, ERROR_INVALID, "%s", cluster->skip_error ? cluster->skip_error : cluster->settings_error);
    else if (cluster->approve)
        g_strfreev(approvals_parse_names(text, error));
    else if ((text_equal(key, K8SD_TO) || text_equal(key, CAPSTAN_TO)) && option_parse(text, &option, error))
        g_free(option.text);
}

static void check_annotations(struct validation *check, const struct origin *origin)
{
    const struct yaml_node *annotations = peek_annotations(origin);
    EACH (const struct yaml_node, key, annotations ? annotations->keys : NULL) {
        const struct yaml_node *value = annotations->items->pdata[key_index];
        const bool is_text = json_is_string(value->value);
        g_autoptr(GError) error = NULL;
        if (is_text && !text_equal(key->text, CAPSTAN_CONFIG))
            check_annotation(key->text, value->text, &error);
        else if (!is_text && g_str_has_prefix(key->text, "capstan/") && !yaml_node_is_null(value))
            fail(&error, ERROR_INVALID, "it must be text; %s",
                 value->kind == YAML_MAPPING ? "write | after its key, and the YAML below it" : "put it in quotes");
        if (error && !strstr(error->message, key->text))
            g_prefix_error(&error, "annotation %s: ", key->text);
        report_take(check, origin, key->line, false, error ? g_strdup(error->message) : NULL);
        report_take(check, origin, key->line, true, spelling_check_annotation(key->text));
    }
}

static bool has_approval(const struct safeguards *safeguards, const char *name)
{
    EACH (const struct user_check, each, safeguards ? safeguards->checks : NULL)
        if (each->kind == CHECK_APPROVAL && text_equal(each->name, name))
            return true;
    return false;
}

static void check_approvals(struct validation *check, const struct origin *origin, const struct cluster *cluster)
{
    g_auto(GStrv) names =
        cluster->approve && !cluster->safeguards_error ? approvals_parse_names(cluster->approve, NULL) : NULL;
    for (char **name = names; name && *name; name++)
        if (!has_approval(cluster->safeguards, *name))
            report_take(check, origin, yaml_node_peek_key(peek_annotations(origin), CAPSTAN_APPROVE)->line, true,
                        g_strdup_printf("annotation " CAPSTAN_APPROVE " names %s, which is no approval in "
                                        "upgrade.checks; correct it or remove it",
                                        *name));
}

/* The names borrow from the files. */
static GPtrArray *list_groups(const struct validation *check, const struct yaml_node *topology,
                              const struct cluster *cluster)
{
    GPtrArray *names = g_ptr_array_new_null_terminated(0, NULL, true);
    g_ptr_array_add(names, GROUP_CONTROL_PLANE);

    const struct yaml_node *listed = yaml_node_peek(yaml_node_peek(topology, "workers"), "machineDeployments");
    EACH (const struct yaml_node, deployment, listed ? listed->items : NULL)
        if (yaml_node_peek_text(yaml_node_peek(deployment, "name")))
            g_ptr_array_add(names, yaml_node_peek(deployment, "name")->text);
    EACH (const struct origin, deployment, check->deployments) {
        const char *owner =
            yaml_node_peek_text(yaml_node_peek(yaml_node_peek(deployment->object, "spec"), "clusterName"));
        if (text_equal(owner, cluster->record.name) && may_share_namespace(deployment, cluster) &&
            peek_metadata(deployment, "name"))
            g_ptr_array_add(names, (char *)peek_metadata(deployment, "name"));
    }
    return names;
}

static void check_groups(struct validation *check, const struct origin *origin, const struct cluster *cluster,
                         const struct yaml_node *value)
{
    const struct yaml_node *topology = yaml_node_peek(yaml_node_peek(origin->object, "spec"), "topology");
    g_autoptr(GPtrArray) names = list_groups(check, topology, cluster);
    g_autofree char *known = g_strjoinv(", ", (char **)names->pdata);
    g_autofree char *source =
        cluster->uses_config ? g_strdup(CONFIG_PATH) : g_strconcat(cluster->variable_name, ".", NULL);
    const bool cannot_tell = !topology && names->len == 1;

    char **groups = cluster->maintenance->groups;
    for (size_t i = 0; groups[i]; i++) {
        if (g_ptr_array_find_with_equal_func(names, groups[i], g_str_equal, NULL))
            continue;
        g_autofree char *path = g_strdup_printf("maintenance.groups[%zu]", i);
        report_take(check, origin, manifest_line_of(value, path), cannot_tell,
                    cannot_tell
                        ? g_strdup_printf("%s%s is not checked, as no MachineDeployment of this Cluster is among the "
                                          "files; add %s",
                                          source, path, groups[i])
                        : g_strdup_printf("%s%s is %s, which is no group of this Cluster; write one of: %s", source,
                                          path, groups[i], known));
    }
}

static void check_value(struct validation *check, const struct origin *origin, const struct cluster *cluster,
                        const struct yaml_node *value)
{
    json_auto_t *json = yaml_node_to_json(value);
    g_autoptr(GPtrArray) problems = variable_check(cluster->uses_config ? NULL : cluster->variable_name, json);
    EACH (const struct variable_problem, problem, problems)
        report_take(check, origin, manifest_line_of(value, problem->path), problem->warning, g_strdup(problem->text));
    if (cluster->maintenance && cluster->maintenance->groups)
        check_groups(check, origin, cluster, value);
    if (cluster->has_addons)
        validate_cluster_addons(check, &(struct origin){ .file = origin->file, .object = value }, cluster);
}

static void check_config(struct validation *check, const struct origin *origin, const struct cluster *cluster,
                         const struct yaml_node *text)
{
    const int line = yaml_node_peek_key(peek_annotations(origin), CAPSTAN_CONFIG)->line;
    if (!cluster->uses_config || cluster->config_error) {
        report_take(check, origin, line, !cluster->uses_config,
                    cluster->uses_config ? g_strdup(cluster->config_error)
                                         : g_strdup_printf(CONFIG_IGNORED, cluster->variable_name));
        return;
    }

    /* Only the lines of a `|` scalar are the file's own. */
    g_autoptr(yaml_stream_t) stream = yaml_read(text->text, strlen(text->text), &(int){ 0 }, NULL);
    EACH (struct yaml_node, node, stream->nodes)
        node->line = text->literal ? text->line + node->line : line;
    check_value(check, origin, cluster, stream->documents->pdata[0]);
}

void validate_cluster(struct validation *check, const struct origin *origin)
{
    json_auto_t *object = yaml_node_to_json(origin->object);
    g_autoptr(record_t) record = record_new(&cluster_type, object);
    const struct cluster *cluster = (const struct cluster *)record;
    check->checked++;
    check_annotations(check, origin);
    check_approvals(check, origin, cluster);

    const struct yaml_node *config = yaml_node_peek(peek_annotations(origin), CAPSTAN_CONFIG);
    if (config && json_is_string(config->value))
        check_config(check, origin, cluster, config);

    const struct yaml_node *variables =
        yaml_node_peek(yaml_node_peek(yaml_node_peek(origin->object, "spec"), "topology"), "variables");
    EACH (const struct yaml_node, variable, variables && !cluster->uses_config ? variables->items : NULL)
        if (text_equal(yaml_node_peek_text(yaml_node_peek(variable, "name")), cluster->variable_name) &&
            yaml_node_peek(variable, "value"))
            check_value(check, origin, cluster, yaml_node_peek(variable, "value"));
}
