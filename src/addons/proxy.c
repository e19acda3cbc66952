#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

json_t *merge_patch_between(const json_t *before, const json_t *after)
{
    json_t *patch = json_object();
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)before, key, value)
        json_object_set_new(patch, key, json_null());
    json_object_foreach ((json_t *)after, key, value)
        json_object_set_new(patch, key,
                            json_is_object(value) ? merge_patch_between(json_object_get(before, key), value)
                                                  : json_incref(value));
    return patch;
}

void target_clear(struct target *target)
{
    json_decref(target->spec);
    g_free(target->revision);
    g_free(target->version);
}

static char *describe_move(const struct release *from, const struct release *to)
{
    const struct {
        enum field field;
        bool same;
        const char *from;
        const char *to;
    } parts[] = {
        { FIELD_CHART_NAME, text_equal(from->chart, to->chart), from->chart, to->chart },
        { FIELD_REPOSITORY_URL, repository_same(from->repository, to->repository), from->repository, to->repository },
        { FIELD_RELEASE_NAME, text_equal(from->name, to->name), from->name, to->name },
        { FIELD_NAMESPACE, text_equal(from->namespace, to->namespace), from->namespace, to->namespace },
    };
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++)
        if (!parts[index].same)
            return g_strdup_printf("%s from %s to %s", field_name(parts[index].field),
                                   parts[index].from ? parts[index].from : "none", parts[index].to);
    return NULL;
}

/* A version that could not even be fetched, such as a mistyped one, is not the one that runs. NULL if none does. */
static char *running_version(const struct task *task)
{
    if (failed_before_helm(task) && (task->proxy->deployed || never_ran(task)))
        return deployed_version(task->proxy);
    return g_strdup(task->proxy->release.version ? task->proxy->release.version : "");
}

/* Only the cluster's own word takes a version down. */
static bool choose_version(struct task *task, struct target *target)
{
    const struct addon *addon = task->addon;
    target->version = g_strdup(addon->release.version);
    if (!task->proxy || addon->names_version || !text_equal(task->proxy->release.chart, addon->release.chart))
        return true;

    g_autofree char *running = running_version(task);
    int order;
    if (running && !chart_version_compare(target->version, running, &order))
        return conclude(task, ADDON_REFUSED,
                        "the installed version is not pinned, so the catalog's %s may be lower; give a ChartVersion",
                        target->version);
    if (running && chart_version_may_lower(target->version, running))
        text_set(&target->version, "%s", running);
    return true;
}

static json_t *build_options(const struct addon *addon)
{
    /* Without resetValues Helm keeps the old values when the new ones are empty. */
    const bool reuses = json_is_true(json_peek(addon->options, "upgrade.reuseValues")) ||
                        json_is_true(json_peek(addon->options, "upgrade.resetThenReuseValues"));
    json_t *options = json_pack("{ss s{sb}}", "timeout", "10m0s", "upgrade", "resetValues", !reuses);
    json_auto_t *given = json_deep_copy(addon->options);
    json_object_update_recursive(options, given);
    return options;
}

static json_t *secret_reference(const struct task *task, struct registry_secret secret)
{
    return json_pack("{ss ss}", "name", secret.name, "namespace",
                     secret.of_catalog ? task->facts->catalog_namespace : task->cluster->record.namespace);
}

/* The URL of an adopted proxy as it was found, and its way in there. */
static json_t *inheritance_of(const struct task *task)
{
    const char *text = !task->proxy           ? NULL
                       : task->proxy->adopted ? task->proxy->adopted
                       : task->adopting       ? task->proxy->outline
                                              : NULL;
    json_auto_t *found = text ? json_loads(text, 0, NULL) : NULL;
    return json_pack("{sO* sO* sO*}", "repoURL", json_object_get(found, "repoURL"), "credentials",
                     json_object_get(found, "credentials"), "tlsConfig", json_object_get(found, "tlsConfig"));
}

static void add_registry_secrets(const struct task *task, json_t *spec)
{
    const struct addon *addon = task->addon;
    if (addon->credentials.name)
        json_object_set_new(
            spec, "credentials",
            json_pack("{so ss}", "secret", secret_reference(task, addon->credentials), "key", "config.json"));
    if (addon->ca.name)
        json_object_set_new(spec, "tlsConfig", json_pack("{so}", "caSecret", secret_reference(task, addon->ca)));

    /* An adopted proxy keeps the way into its registry, which may lie where the entry could not name it. */
    json_auto_t *inherited = inheritance_of(task);
    if (repository_same(json_peek_text(inherited, "repoURL"), addon->release.repository))
        json_object_update_missing(spec, inherited);
}

static bool any_node_ready(const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->node_ready)
            return true;
    return false;
}

static bool has_dependants(const struct task *task)
{
    EACH (const struct addon, other, task->facts->resolution->addons)
        if (g_ptr_array_find(other->depends_on, task->addon, NULL))
            return true;
    return false;
}

/* An upgrade waits for its pods. A first install does not, as they may need a CNI that is still to come. Whatever the
 * entry says, neither waits while no node is ready and that CNI may itself be waiting for this addon. */
static void choose_wait(const struct task *task, const struct target *target, json_t *options)
{
    const struct release_proxy *release = release_peek(task);
    const bool upgrade = release && release->installed && !target->reinstalls;
    const bool has_machines = each_peek(task->snapshot->machines, 0) != NULL;
    if ((has_machines || !upgrade) && !any_node_ready(task->snapshot) && has_dependants(task)) {
        json_object_del(options, "wait");
        json_object_del(options, "atomic");
    } else if (upgrade && !json_object_get(options, "wait")) {
        json_object_set_new(options, "wait", json_true());
    }
}

/* The revision heads the values as a comment. That ties a release proxy to the spec it was made from, and has CAAPH
 * pass on new options and credentials, which it otherwise holds back until the version or the values change. */
static void seal(const struct task *task, struct target *target)
{
    g_autofree char *text = json_to_text(target->spec);
    target->revision = text_hash(text, ADDON_HASH_DIGITS);
    json_object_set_new(target->spec, "valuesTemplate",
                        json_sprintf(REVISION_PREFIX "%s\n%s", target->revision, task->addon->values));
    choose_wait(task, target, json_object_get(target->spec, "options"));
}

bool target_build(struct task *task, struct target *out)
{
    const struct release *wanted = &task->addon->release;
    const struct release *installed = task->proxy ? &task->proxy->release : NULL;
    g_autofree char *move = installed ? describe_move(installed, wanted) : NULL;
    if (move && !task->addon->allow_reinstall)
        return conclude(task, ADDON_REFUSED,
                        "changing %s makes CAAPH uninstall the release first; keep it as it is, or set "
                        "AllowReinstall: true",
                        move);
    if (!choose_version(task, out))
        return false;

    /* CAAPH would reinstall even for a slash. */
    const bool same_repository = installed && repository_same(installed->repository, wanted->repository);
    out->reinstalls = move != NULL;
    out->spec = json_pack("{s{s{ss}} ss ss ss ss ss ss so}", "clusterSelector", "matchLabels", LABEL_CLUSTER_NAME,
                          task->cluster->record.name, "chartName", wanted->chart, "repoURL",
                          same_repository ? installed->repository : wanted->repository, "releaseName", wanted->name,
                          "namespace", wanted->namespace, "version", out->version, "valuesTemplate",
                          task->addon->values, "options", build_options(task->addon));
    add_registry_secrets(task, out->spec);
    seal(task, out);
    return true;
}

char *target_describe(const struct task *task, const struct target *target)
{
    const struct chart_proxy *proxy = task->proxy;
    if (!proxy)
        return g_strdup_printf("install %s", target->version);
    if (target->reinstalls) {
        g_autofree char *move = describe_move(&proxy->release, &task->addon->release);
        return g_strdup_printf("uninstall, then install %s, to change %s", target->version, move);
    }
    if (task->adopting)
        return g_strdup_printf("adopt HelmChartProxy %s at %s", proxy->record.name, target->version);
    if (text_equal(target->revision, proxy->revision))
        return g_strdup("change its Secrets or namespace labels");
    if (text_equal(target->version, proxy->release.version))
        return g_strdup_printf("change the values or options of %s", target->version);

    int order = 0;
    chart_version_compare(target->version, proxy->release.version, &order);
    return g_strdup_printf("%s from %s to %s", order < 0 ? "roll back" : "upgrade",
                           proxy->release.version ? proxy->release.version : "the latest", target->version);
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
        json_pack("{ss ss}", LABEL_CLUSTER_NAME, task->cluster->record.name, LABEL_ADDON, task->report->name));
    json_object_set_new(metadata, "ownerReferences",
                        owners_with(task->proxy ? task->proxy->owners : NULL, task->snapshot));
}

/* A proof holds only while the spec is untouched: the version stays on record, its revision does not. */
static void patch_spec(struct task *task, json_t *patch, const json_t *spec)
{
    json_auto_t *outline = json_loads(task->proxy->outline, 0, NULL);
    json_object_set_new(patch, "spec", merge_patch_between(outline, spec));
    g_autofree char *version = deployed_version(task->proxy);
    patch_annotate(patch, CAPSTAN_DEPLOYED, version);
}

static json_t *peek_creation(struct task *task, const json_t *spec)
{
    const struct resource resource = proxy_resource(task);
    g_autofree char *name = proxy_name(task->cluster->record.name, task->report->name);
    json_t *body = json_pack("{ss ss s{ss} sO}", "apiVersion", resource.api_version, "kind", resource.kind, "metadata",
                             "name", name, "spec", spec);
    char *path = resource_path(&resource, task->cluster->record.namespace, NULL);
    return changes_write_take(task->changes, API_MANAGEMENT, API_CREATE, path, body)->body;
}

void proxy_write(struct task *task, const struct target *target, const char *supplied)
{
    const struct chart_proxy *proxy = task->proxy;
    json_t *object = proxy ? peek_patch(task) : peek_creation(task, target->spec);
    set_identity(task, object);
    record_entry(task, object);
    if (proxy || supplied) {
        patch_annotate(object, CAPSTAN_SUPPLIES, task->addon->supplies);
        patch_annotate(object, CAPSTAN_SUPPLIED, supplied);
    }
    if (task->adopting) {
        json_auto_t *inherited = inheritance_of(task);
        g_autofree char *text = json_to_text(inherited);
        patch_annotate(object, CAPSTAN_ADOPTED, text);
    }
    if (proxy && text_equal(proxy->revision, target->revision))
        return;

    g_autofree char *applied = json_to_text(target->spec);
    patch_annotate(object, CAPSTAN_APPLIED, applied);
    if (proxy)
        patch_spec(task, object, target->spec);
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
