#include "capstan/capi/variable.h"

#include "capstan/base/yaml.h"
#include "members.h"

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

const json_t *variable_peek_maintenance(const json_t *value)
{
    const json_t *member = json_object_get(value, "maintenance");
    return json_object_get(member, "id") || json_object_get(member, "job") || json_object_get(member, "reboot") ? member
                                                                                                                : NULL;
}

static bool check_part(const json_t *value, const char *path, const char *const *known, GError **error)
{
    return !json_peek(value, path) || members_check(json_peek(value, path), path, known, error);
}

static bool check_outline(const json_t *value, GError **error)
{
    if (!json_is_object(value))
        return fail(error, ERROR_INVALID, "it must be a mapping, with some of: addons, upgrade, maintenance");

    const char *key;
    const json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        json_auto_t *name = json_string(key);
        if (members_choose(name, "a key", NAMES("addons", "upgrade", "maintenance"), error) < 0)
            return false;
    }
    if (!check_part(value, "upgrade", NAMES("inPlace", "windows", "soak", "checks"), error) ||
        !check_part(value, "addons", NAMES("helmChartConfig", "charts"), error) ||
        !check_part(value, "addons.helmChartConfig", NAMES("configMapRef"), error) ||
        !check_part(value, "addons.helmChartConfig.configMapRef", NAMES("name"), error))
        return false;

    const json_t *reference = json_peek(value, "addons.helmChartConfig");
    if (reference && !text_is_dns_subdomain(json_peek_text(reference, "configMapRef.name")))
        return fail(error, ERROR_INVALID,
                    "addons.helmChartConfig names no ConfigMap; write configMapRef: {name: NAME}");
    const json_t *charts = json_peek(value, "addons.charts");
    return !charts || json_is_object(charts) ||
           fail(error, ERROR_INVALID, "addons.charts must be a mapping; write {} for an empty one");
}

json_t *config_annotation_parse(const char *text, GError **error)
{
    json_auto_t *value = yaml_to_json(text, strlen(text), error);
    if (value && check_outline(value, error))
        return json_incref(value);
    g_prefix_error(error, CONFIG_PATH);
    return NULL;
}
