/* The spec that an addon's HelmChartProxy should have. */
#include "task.h"

#include "values.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

void desired_clear(struct desired *desired)
{
    json_decref(desired->spec);
    json_decref(desired->options);
    g_free(desired->revision);
    g_free(desired->version);
    g_free(desired->values);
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
        { FIELD_REPOSITORY_URL, release_same_repository(from->repository, to->repository), from->repository,
          to->repository },
        { FIELD_RELEASE_NAME, text_equal(from->name, to->name), from->name, to->name },
        { FIELD_NAMESPACE, text_equal(from->namespace, to->namespace), from->namespace, to->namespace },
    };
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++)
        if (!parts[index].same)
            return g_strdup_printf("%s from %s to %s", field_names[parts[index].field],
                                   parts[index].from ? parts[index].from : "none", parts[index].to);
    return NULL;
}

/* A version that could not even be fetched, such as a mistyped one, is not the one that runs. NULL if none does. */
static char *running_version(const struct task *task)
{
    if (proof_failed_before_helm(task) && (task->proxy->deployed || proof_never_ran(task)))
        return proxy_deployed_version(task->proxy);
    return g_strdup(task->proxy->release.version ? task->proxy->release.version : "");
}

/* Only the cluster's own word takes a version down. */
static bool choose_version(struct task *task, struct desired *desired)
{
    const struct addon *addon = task->addon;
    desired->version = g_strdup(addon->release.version);
    if (!task->proxy || addon->names_version || !text_equal(task->proxy->release.chart, addon->release.chart))
        return true;

    g_autofree char *running = running_version(task);
    int order;
    if (running && !chart_version_compare(desired->version, running, &order))
        return CONCLUDE(task, ADDON_REFUSED, REASON_ADDON_NOT_PINNED,
                        "the installed version is not pinned, so the catalog's %s may be lower; give a ChartVersion",
                        desired->version);
    if (running && chart_version_may_lower(desired->version, running))
        text_set(&desired->version, "%s", running);
    return true;
}

/* A release that is adopted with its own values never gains the catalog's, which were not chosen for it. */
static void choose_values(const struct task *task, struct desired *desired)
{
    const struct addon *addon = task->addon;
    const struct entry *own[LAYER_COUNT] = { NULL, addon->entries[LAYER_CONFIG_MAP], addon->entries[LAYER_CHARTS] };
    g_auto(values_t) values = { 0 };
    if (task->proxy && (task->adopting || task->proxy->own_values)) {
        values = values_compose(own);
        desired->own_values = values.text && (!task->adopting || values_cover(task->proxy->values, values.text));
    }
    desired->values = desired->own_values ? g_steal_pointer(&values.text) : NULL;
}

static char *values_of(const struct task *task, const struct desired *desired)
{
    return desired->own_values ? g_strdup(desired->values) : addon_values(task->addon);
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
    json_auto_t *inherited = proxy_inheritance(task);
    if (release_same_repository(json_peek_text(inherited, "repoURL"), addon->release.repository))
        json_object_update_missing(spec, inherited);
}

static bool any_node_ready(const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines)
        if (machine->node_ready)
            return true;
    return false;
}

bool desired_has_dependants(const struct task *task)
{
    EACH (const struct addon, other, task->facts->resolution->addons)
        if (g_ptr_array_find(other->depends_on, task->addon, NULL))
            return true;
    return false;
}

/* An upgrade waits for its pods. A first install does not, as they may need a CNI that is still to come. Whatever the
 * entry says, neither waits while no node is ready and that CNI may itself be waiting for this addon. */
static void choose_wait(const struct task *task, const struct desired *desired, json_t *options)
{
    const struct release_proxy *release = proof_peek_release(task);
    const bool upgrade = release && release->installed && !desired->reinstalls;
    const bool has_machines = each_peek(task->snapshot->machines, 0) != NULL;
    if ((has_machines || !upgrade) && !any_node_ready(task->snapshot) && desired_has_dependants(task)) {
        json_object_del(options, "wait");
        json_object_del(options, "atomic");
    } else if (upgrade && !json_object_get(options, "wait")) {
        json_object_set_new(options, "wait", json_true());
    }
}

/* The revision heads the values as a comment. That ties a release proxy to the spec it was made from, and has CAAPH
 * pass on new options and credentials, which it otherwise holds back until the version or the values change. */
json_t *desired_seal(const struct task *task, const struct desired *desired)
{
    g_autofree char *values = values_of(task, desired);
    g_autofree char *revision =
        desired->revision ? g_strdup(desired->revision) : values_revision(values, desired->spec);
    json_t *spec = json_copy(desired->spec);
    json_object_set_new(spec, "valuesTemplate", json_sprintf(REVISION_PREFIX "%s\n%s", revision, values));
    json_object_set(spec, "options", desired->options);
    return spec;
}

bool desired_build(struct task *task, struct desired *out)
{
    const struct release *wanted = &task->addon->release;
    const struct release *installed = task->proxy ? &task->proxy->release : NULL;
    g_autofree char *move = installed ? describe_move(installed, wanted) : NULL;
    choose_values(task, out);
    if (move && !task->addon->allow_reinstall)
        return CONCLUDE(task, ADDON_REFUSED, REASON_ADDON_NEEDS_REINSTALL,
                        "changing %s makes CAAPH uninstall the release first; keep it as it is, or set "
                        "AllowReinstall: true",
                        move);
    if (!choose_version(task, out))
        return false;

    /* CAAPH would reinstall even for a slash. */
    const bool same_repository = installed && release_same_repository(installed->repository, wanted->repository);
    out->reinstalls = move != NULL;
    out->spec =
        json_pack("{s{s{ss}} ss ss ss ss ss so}", "clusterSelector", "matchLabels", LABEL_CLUSTER_NAME,
                  task->cluster->record.name, "chartName", wanted->chart, "repoURL",
                  same_repository ? installed->repository : wanted->repository, "releaseName", wanted->name,
                  "namespace", wanted->namespace, "version", out->version, "options", build_options(task->addon));
    add_registry_secrets(task, out->spec);
    if (task->proxy)
        out->revision =
            out->own_values ? values_revision(out->values, out->spec) : values_recall_revision(task->addon, out->spec);
    out->options = build_options(task->addon);
    choose_wait(task, out, out->options);
    return true;
}

char *desired_describe(const struct task *task, const struct desired *desired)
{
    const struct chart_proxy *proxy = task->proxy;
    if (!proxy)
        return g_strdup_printf("install %s", desired->version);
    if (desired->reinstalls) {
        g_autofree char *move = describe_move(&proxy->release, &task->addon->release);
        return g_strdup_printf("uninstall, then install %s, to change %s", desired->version, move);
    }
    if (task->adopting) {
        g_autofree char *values = values_of(task, desired);
        g_autofree char *changes = values_list_changes(proxy->values, values);
        return g_strdup_printf("adopt HelmChartProxy %s at %s%s%s", proxy->record.name, desired->version,
                               changes ? ", and change these values: " : "", text_or_empty(changes));
    }
    if (text_equal(desired->revision, proxy->revision))
        return g_strdup("change its Secrets or namespace labels");
    if (text_equal(desired->version, proxy->release.version))
        return g_strdup_printf("change the values or options of %s", desired->version);

    int order = 0;
    chart_version_compare(desired->version, proxy->release.version, &order);
    return g_strdup_printf("%s from %s to %s", order < 0 ? "roll back" : "upgrade",
                           proxy->release.version ? proxy->release.version : "the latest", desired->version);
}

bool desired_is_met(const struct task *task, const struct desired *desired)
{
    const struct chart_proxy *proxy = task->proxy;
    return proxy && !task->adopting && text_equal(proxy->revision, desired->revision) &&
           text_equal(proxy->prerequisites, task->addon->prerequisites);
}

void desired_preview(const struct task *task, bool kept)
{
    struct addon_status outcome = { 0 };
    struct task trial = *task;
    trial.status = &outcome;
    g_auto(desired_t) desired = { 0 };
    const bool allowed = desired_build(&trial, &desired);
    g_autoptr(blocker_t) refusal = outcome.blocker;

    task->status->values_wanted = values_of(task, &desired);
    if (!kept || (allowed && desired_is_met(task, &desired)))
        return;
    task->status->pending = due_lacks_catalog(task) ? g_strdup("wait for the catalog, which is missing")
                            : allowed               ? desired_describe(task, &desired)
                                                    : g_strconcat("be refused: ", refusal->message, NULL);
}
