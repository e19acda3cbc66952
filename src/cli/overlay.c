#include "overlay.h"

#include "capstan/base/json.h"
#include "capstan/base/text.h"

#define LAST_APPLIED "kubectl.kubernetes.io/last-applied-configuration"
#define VARIABLES "spec.topology.variables"

struct overlay {
    json_t *live;
    const json_t *given;
    const json_t *last; /* what the last client-side apply gave, or NULL */
};

/* Whether a server-side apply has set a member of the object at `path`. Cluster API's own do not come from Git. */
static bool is_managed(const json_t *live, const char *path, const char *member)
{
    g_autoptr(GString) fields = g_string_new(path);
    g_string_replace(g_string_prepend(fields, "fieldsV1."), ".", ".f:", 0);
    size_t i;
    const json_t *entry;
    json_array_foreach (json_peek(live, "metadata.managedFields"), i, entry)
        if (text_equal(json_peek_entry(entry, "operation"), "Apply") &&
            !g_str_has_prefix(text_or_empty(json_peek_entry(entry, "manager")), "capi-") &&
            json_object_get(json_peek(entry, fields->str), member))
            return true;
    return false;
}

static void drop_if_withdrawn(const struct overlay *overlay, const char *path, const char *key)
{
    g_autofree char *member = g_strconcat("f:", key, NULL);
    if (!json_object_get(json_peek(overlay->given, path), key) &&
        (json_object_get(json_peek(overlay->last, path), key) || is_managed(overlay->live, path, member)))
        json_object_del(json_peek(overlay->live, path), key);
}

static void drop_withdrawn(const struct overlay *overlay, const char *path)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (json_peek(overlay->live, path), next, key, value)
        drop_if_withdrawn(overlay, path, key);
}

static bool has_variable(const json_t *cluster, const char *name)
{
    size_t i;
    const json_t *variable;
    json_array_foreach (json_peek(cluster, VARIABLES), i, variable)
        if (text_equal(json_peek_entry(variable, "name"), name))
            return true;
    return false;
}

/* Those that no apply has set, such as the ClusterClass's defaults, are there again afterwards. */
static json_t *variables_after(const struct overlay *overlay)
{
    json_t *variables = json_array();
    json_array_extend(variables, json_peek(overlay->given, VARIABLES));
    size_t i;
    json_t *variable;
    json_array_foreach (json_peek(overlay->live, VARIABLES), i, variable) {
        const char *name = text_or_empty(json_peek_entry(variable, "name"));
        g_autofree char *member = g_strdup_printf("k:{\"name\":\"%s\"}", name);
        if (!has_variable(overlay->given, name) && !has_variable(overlay->last, name) &&
            !is_managed(overlay->live, VARIABLES, member))
            json_array_append(variables, variable);
    }
    return variables;
}

/* NULL for a bare `annotations:`, which in a patch would remove the annotations of others too. */
static json_t *peek_mapping(const json_t *given, const char *path)
{
    json_t *value = json_peek(given, path);
    return json_is_object(value) ? value : NULL;
}

/* As a merge patch does. */
static void merge(json_t *object, const char *key, json_t *value)
{
    if (json_is_null(value)) {
        json_object_del(object, key);
        return;
    }
    if (!json_is_object(value)) {
        json_object_set(object, key, value);
        return;
    }
    if (!json_is_object(json_object_get(object, key)))
        json_object_set_new(object, key, json_object());
    const char *member;
    json_t *inner;
    json_object_foreach (value, member, inner)
        merge(json_object_get(object, key), member, inner);
}

void overlay_cluster(json_t *live, const json_t *given)
{
    const char *last_text = json_peek_entry(json_peek(live, "metadata.annotations"), LAST_APPLIED);
    json_auto_t *last = json_loads(text_or_empty(last_text), 0, NULL);
    const struct overlay overlay = { live, given, last };
    json_auto_t *variables = variables_after(&overlay);
    drop_withdrawn(&overlay, "metadata.labels");
    drop_withdrawn(&overlay, "metadata.annotations");
    drop_if_withdrawn(&overlay, "spec", "paused");
    if (json_peek(given, "spec.topology.class")) /* v1beta1's word, which the other would hide */
        json_object_del(json_peek(live, "spec.topology"), "classRef");

    json_auto_t *patch =
        json_pack("{s{sO* sO*} sO*}", "metadata", "labels", peek_mapping(given, "metadata.labels"), "annotations",
                  peek_mapping(given, "metadata.annotations"), "spec", peek_mapping(given, "spec"));
    const char *key;
    json_t *value;
    json_object_foreach (patch, key, value)
        merge(live, key, value);
    if (json_peek(given, "spec.topology"))
        json_object_set(json_peek(live, "spec.topology"), "variables", variables);
}
