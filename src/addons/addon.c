/* What becomes of one addon. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

enum {
    DETAIL_LIMIT = 900,
};

bool conclude(struct task *task, enum addon_state state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_free(task->report->detail);
    task->report->detail = text_one_line(detail, DETAIL_LIMIT);
    task->report->state = state;
    return false;
}

static char *describe_problem(const struct task *task, const struct problem *problem)
{
    if (problem->layer == LAYER_CHARTS)
        return g_strdup_printf("in addons.charts: %s", problem->text);
    const struct config_map *own = task->facts->config_map;
    g_autofree char *where = problem->layer == LAYER_CATALOG
                                 ? g_strdup_printf("the catalog %s", task->facts->catalog_name)
                                 : g_strdup_printf("ConfigMap %s", own ? own->record.name : "from the file");
    if (problem->line == 0)
        return g_strdup_printf("in %s: %s", where, problem->text);
    return g_strdup_printf("in %s, line %d of the entry: %s", where, problem->line, problem->text);
}

static bool check_entry(struct task *task)
{
    g_autoptr(GString) errors = g_string_new(NULL);
    EACH (const struct problem, problem, task->addon->problems) {
        g_autofree char *text = describe_problem(task, problem);
        if (problem->warning)
            WARN(task, "AddonEntryDoubtful", "addon %s: %s", task->report->name, text);
        else
            g_string_append_printf(errors, "%s%s", errors->len ? ". Also " : "", text);
    }
    return errors->len == 0 || conclude(task, ADDON_REFUSED, "%s", errors->str);
}

static void conclude_removing(struct task *task)
{
    const struct release_proxy *release = release_peek(task);
    const char *failure = release && release->record.deleting ? release->failure : NULL;
    conclude(task, ADDON_REMOVING, "waiting for CAAPH to uninstall it and release HelmChartProxy %s%s%s",
             task->proxy->record.name, failure ? ": " : "", failure ? failure : "");
}

static bool wait_for_dependant(struct task *task, const char *name)
{
    return conclude(task, ADDON_WAITING, "it stays while %s depends on it; disable that too, or remove the link", name);
}

/* A proxy's own record counts too: its entry may be broken by now, or gone, or say no more than Enabled: false. */
static bool check_dependants_gone(struct task *task)
{
    EACH (const struct chart_proxy, other, task->facts->proxies)
        if (text_list_has(other->depends_on, task->addon->name))
            return wait_for_dependant(task, other->addon);
    EACH (const struct addon, other, task->facts->resolution->addons)
        if (g_ptr_array_find(other->depends_on, task->addon, NULL) &&
            proxy_peek(task->facts, task->cluster->record.name, other->name))
            return wait_for_dependant(task, other->name);
    return true;
}

static void uninstall(struct task *task)
{
    if (task->proxy->record.deleting) {
        conclude_removing(task);
        return;
    }
    if (!claim_release(task, &task->proxy->release) || !check_minimum_versions(task) || !check_dependants_gone(task))
        return;
    proxy_delete(task);
    task->report->change = g_strdup("uninstall");
    TELL(task, "AddonUninstalling", "addon %s: uninstall, since its entry says Enabled: false", task->report->name);
    conclude_removing(task);
}

static bool restore(struct task *task)
{
    if (!task->proxy || !task->proxy->revision || task->adopting || !proxy_restore(task))
        return false;
    task->report->change = g_strdup("undo an edit to its HelmChartProxy");
    TELL(task, "AddonRestored", "addon %s: undid an edit to HelmChartProxy %s; change the entry instead",
         task->report->name, task->proxy->record.name);
    return true;
}

static void keep(struct task *task)
{
    const struct addon *addon = task->addon;
    const char *installed = task->proxy->release.version;
    g_free(task->report->wanted);
    task->report->wanted = g_strdup(installed);
    if (!addon->names_version && chart_version_may_lower(addon->release.version, installed))
        WARN(task, "AddonKept",
             "addon %s: stays at %s, as the catalog's %s could be lower; to take it, give it in the cluster's entry",
             addon->name, installed, addon->release.version);

    if (restore(task))
        conclude_deploying(task, installed);
    else
        judge_deployment(task);
}

static bool check_dependencies(struct task *task)
{
    return !task->blocker || conclude(task, ADDON_WAITING, "waiting for %s to be deployed (DependsOn)", task->blocker);
}

static void change(struct task *task, const struct target *target)
{
    const char *supplies = task->addon->supplies;
    const char *before = task->proxy ? task->proxy->supplied : NULL;
    g_autofree char *stamp = supplies_stamp(task->facts, supplies, task->addon->inputs);
    g_autofree char *none = g_strdup_printf("{\"namespace\":\"%s\"}", task->addon->release.namespace);
    task->report->change = target_describe(task, target);
    if (!text_equal(stamp, before) && !supplies_write(task, supplies ? supplies : none)) {
        conclude(task, ADDON_DEPLOYING, "waiting for its Secrets and namespace labels to reach the workload cluster");
        return;
    }
    proxy_write(task, target, stamp);
    conclude_deploying(task, target->version);
    TELL(task, task->proxy ? "AddonChanging" : "AddonInstalling", "addon %s: %s", task->report->name,
         task->report->change);
}

static void converge(struct task *task)
{
    const struct addon *addon = task->addon;
    g_auto(target_t) target = { 0 };
    if (!claim_release(task, &addon->release) || !check_secrets(task, addon->supplies) || !target_build(task, &target))
        return;

    const struct chart_proxy *proxy = task->proxy;
    if (proxy && !task->adopting && text_equal(proxy->revision, target.revision) &&
        text_equal(proxy->supplies, addon->supplies)) {
        proxy_record_entry(task);
        keep(task);
    } else if (check_initialized(task) && check_minimum_versions(task) && check_dependencies(task)) {
        change(task, &target);
    } else {
        restore(task);
    }
}

static void follow_entry(struct task *task)
{
    const struct chart_proxy *proxy = task->proxy;
    if (!task->addon->enabled) {
        uninstall(task);
    } else if (proxy && proxy->record.deleting) {
        WARN(task, "AddonProxyDeleted",
             "addon %s: someone deleted HelmChartProxy %s, so CAAPH uninstalls version %s; it is installed again once "
             "its entry is due: if that waits for a newer Kubernetes, give it this ChartVersion and no minimum",
             task->report->name, proxy->record.name, proxy->release.version ? proxy->release.version : "unknown");
        conclude(task, ADDON_DEPLOYING, "HelmChartProxy %s was deleted; waiting for CAAPH to uninstall it first",
                 proxy->record.name);
    } else if (!proxy || !proxy->revision || !text_equal(proxy->inputs, task->addon->inputs) || never_ran(task)) {
        converge(task);
    } else if (claim_release(task, &proxy->release) && check_secrets(task, proxy->supplies)) {
        keep(task); /* whatever the catalog says by now */
    }
}

/* What is wrong with a catalog entry that may have been meant to say Enabled: true, or NULL. */
static const struct problem *peek_catalog_doubt(const struct entry *entry)
{
    return entry && !entry->fields[FIELD_ENABLED] ? problems_peek_error(entry->problems) : NULL;
}

void warn_of_catalog(const struct task *base)
{
    const struct resolution *resolution = base->facts->resolution;
    EACH (const struct entry, entry, resolution && resolution->catalog ? resolution->catalog->entries : NULL) {
        const struct problem *problem = peek_catalog_doubt(entry);
        if (!problem || resolution_peek(resolution, entry->name))
            continue;
        g_autofree char *text = describe_problem(base, problem);
        WARN(base, "AddonEntryDoubtful", "addon %.63s: cannot tell whether the catalog enables it: %s", entry->name,
             text);
    }
}

static void conclude_without_entry(struct task *task)
{
    const struct resolution *resolution = task->facts->resolution;
    const struct problem *problem =
        peek_catalog_doubt(config_peek(resolution ? resolution->catalog : NULL, task->proxy->addon));
    g_autofree char *text = problem ? describe_problem(task, problem) : NULL;
    if (text)
        conclude(task, ADDON_REFUSED, "%s", text);
    else
        conclude(task, ADDON_ORPHANED, "it has no entry, and stays installed; to uninstall it, give it Enabled: false");
}

void decide_addon(struct task *task)
{
    if (!task->addon && task->proxy->record.deleting)
        conclude_removing(task);
    else if (!task->addon)
        conclude_without_entry(task);
    else if (check_entry(task))
        follow_entry(task);
}
