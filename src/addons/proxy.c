/* The writes to an addon's HelmChartProxy. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

#include <string.h>

enum {
    PROXY_NAME_LIMIT = 63, /* CAAPH makes it a label's value */
    PROXY_HASH_DIGITS = 6,
};

/* The hash keeps cluster a-b's addon c apart from cluster a's addon b-c. */
char *proxy_name(const char *cluster, const char *addon)
{
    g_autofree char *identity = g_strconcat(cluster, "/", addon, NULL);
    g_autofree char *hash = text_hash(identity, PROXY_HASH_DIGITS);
    g_autofree char *name = g_strjoin("-", cluster, addon, hash, NULL);
    return text_shorten_name(name, PROXY_NAME_LIMIT);
}

char *proxy_deployed_version(const struct chart_proxy *proxy)
{
    return proxy && proxy->deployed ? g_strndup(proxy->deployed, strcspn(proxy->deployed, " ")) : NULL;
}

json_t *proxy_inheritance(const struct task *task)
{
    const char *text = !task->proxy           ? NULL
                       : task->proxy->adopted ? task->proxy->adopted
                       : task->adopting       ? task->proxy->outline
                                              : NULL;
    json_auto_t *found = text ? json_loads(text, 0, NULL) : NULL;
    return json_pack("{sO* sO* sO*}", "repoURL", json_object_get(found, "repoURL"), "credentials",
                     json_object_get(found, "credentials"), "tlsConfig", json_object_get(found, "tlsConfig"));
}

static struct resource proxy_resource(const struct task *task)
{
    return kind_resource(KIND_CHART_PROXY, &task->snapshot->installation);
}

static json_t *peek_patch(struct task *task)
{
    const struct resource resource = proxy_resource(task);
    return changes_patch(task->changes, API_MANAGEMENT, &resource, &task->proxy->record);
}

void proxy_annotate(struct task *task, const char *key, const char *current, const char *wanted)
{
    if (!text_equal(current, wanted))
        patch_annotate(peek_patch(task), key, wanted);
}

static char *list_dependencies(const struct addon *addon)
{
    g_autoptr(GString) list = g_string_new(NULL);
    EACH (const struct addon, needed, addon->depends_on)
        g_string_append_printf(list, "%s%s", needed_index ? "," : "", needed->name);
    return list->len ? g_strdup(list->str) : NULL;
}

static void record_entry(const struct task *task, json_t *object)
{
    g_autofree char *depends_on = list_dependencies(task->addon);
    patch_annotate(object, CAPSTAN_INPUTS, task->addon->inputs);
    patch_annotate(object, CAPSTAN_CATALOG, task->addon->entries[LAYER_CATALOG] ? "true" : "false");
    if (task->proxy || depends_on)
        patch_annotate(object, CAPSTAN_DEPENDS_ON, depends_on);
}

void proxy_record_entry(struct task *task)
{
    if (!text_equal(task->proxy->inputs, task->addon->inputs))
        record_entry(task, peek_patch(task));
}

static void set_identity(const struct task *task, json_t *object)
{
    json_t *metadata = json_object_get(object, "metadata");
    json_object_set_new(
        metadata, "labels",
        json_pack("{ss ss}", LABEL_CLUSTER_NAME, task->cluster->record.name, LABEL_ADDON, task->status->name));
    json_object_set_new(metadata, "ownerReferences",
                        owners_with(task->proxy ? task->proxy->owners : NULL, task->snapshot));
}

/* A proof holds only while the spec is untouched: the version stays on record, its revision does not. */
static void patch_spec(struct task *task, json_t *patch, const json_t *spec)
{
    json_auto_t *outline = json_loads(task->proxy->outline, 0, NULL);
    json_object_set_new(patch, "spec", json_merge_patch_between(outline, spec));
    g_autofree char *version = proxy_deployed_version(task->proxy);
    patch_annotate(patch, CAPSTAN_DEPLOYED, version);
}

static json_t *peek_creation(struct task *task, const json_t *spec)
{
    const struct resource resource = proxy_resource(task);
    g_autofree char *name = proxy_name(task->cluster->record.name, task->status->name);
    json_t *body = json_pack("{ss ss s{ss} sO}", "apiVersion", resource.api_version, "kind", resource.kind, "metadata",
                             "name", name, "spec", spec);
    char *path = resource_path(&resource, task->cluster->record.namespace, NULL);
    return changes_write_take(task->changes, API_MANAGEMENT, API_CREATE, path, body)->body;
}

void proxy_write(struct task *task, const struct desired *desired, const json_t *spec, const char *stamp)
{
    const struct chart_proxy *proxy = task->proxy;
    json_t *object = proxy ? peek_patch(task) : peek_creation(task, spec);
    set_identity(task, object);
    record_entry(task, object);
    if (proxy || stamp) {
        patch_annotate(object, CAPSTAN_SUPPLIES, task->addon->prerequisites);
        patch_annotate(object, CAPSTAN_SUPPLIED, stamp);
    }
    if (task->adopting) {
        json_auto_t *inherited = proxy_inheritance(task);
        g_autofree char *text = json_to_text(inherited);
        patch_annotate(object, CAPSTAN_ADOPTED, text);
        patch_annotate(object, CAPSTAN_OWN_VALUES, desired->own_values ? "true" : NULL);
    }
    if (proxy && text_equal(proxy->revision, desired->revision))
        return;

    g_autofree char *applied = json_to_text(spec);
    patch_annotate(object, CAPSTAN_APPLIED, applied);
    if (proxy)
        patch_spec(task, object, spec);
}

/* From its own record of what was written, so that a repair takes nothing new from the catalog. */
bool proxy_restore(struct task *task)
{
    const struct chart_proxy *proxy = task->proxy;
    const bool labelled = text_equal(proxy->record.index, task->cluster->record.name);
    const bool owned = owners_include(proxy->owners, task->cluster);
    if (!proxy->restore && labelled && owned)
        return false;

    json_t *patch = peek_patch(task);
    set_identity(task, patch);
    json_auto_t *spec = proxy->restore ? json_loads(proxy->restore, 0, NULL) : NULL;
    if (spec)
        patch_spec(task, patch, spec);
    if (!owned) { /* it may be left from an earlier Cluster of this name, which is no proof for this one */
        patch_annotate(patch, CAPSTAN_DEPLOYED, NULL);
        patch_annotate(patch, CAPSTAN_SUPPLIED, NULL);
    }
    return true;
}

void proxy_delete(struct task *task)
{
    const struct resource resource = proxy_resource(task);
    const struct record *record = &task->proxy->record;
    changes_write_take(task->changes, API_MANAGEMENT, API_DELETE,
                       resource_path(&resource, record->namespace, record->name),
                       json_pack("{ss ss s{ss ss}}", "apiVersion", "v1", "kind", "DeleteOptions", "preconditions",
                                 "uid", record->uid, "resourceVersion", record->resource_version));
}
