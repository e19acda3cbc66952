/* What becomes of one addon. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

static struct blocker *describe_problem(const struct task *task, const struct problem *problem)
{
    const enum reason reason = problem->warning ? REASON_ADDON_ENTRY_DOUBTFUL : REASON_ADDON_INVALID;
    if (problem->layer == LAYER_CHARTS)
        return blocker_about("Cluster", task->cluster->record.name, reason, "in addons.charts: %s", problem->text);

    const bool catalog = problem->layer == LAYER_CATALOG;
    const struct config_map *own = task->facts->config_map;
    const char *name = catalog ? task->facts->catalog_name : own ? own->record.name : "from the file";
    struct blocker *blocker =
        blocker_about("ConfigMap", name, reason, "in %s %s", catalog ? "the catalog" : "ConfigMap", name);
    if (problem->line > 0)
        blocker_append(blocker, ", line %d of the entry", problem->line);
    return blocker_append(blocker, ": %s", problem->text);
}

static bool check_entry(struct task *task)
{
    struct blocker *errors = NULL;
    EACH (const struct problem, problem, task->addon->problems) {
        g_autoptr(blocker_t) blocker = describe_problem(task, problem);
        if (problem->warning)
            task_warn_take(task, "AddonEntryDoubtful",
                           blocker_prefix(g_steal_pointer(&blocker), "addon %s: ", task->status->name));
        else
            errors = errors ? blocker_append(errors, ". Also %s", blocker->message) : g_steal_pointer(&blocker);
    }
    return !errors || task_conclude_take(task, ADDON_REFUSED, errors);
}

static void conclude_removing(struct task *task)
{
    const struct release_proxy *release = proof_peek_release(task);
    const char *failure = release && release->record.deleting ? release->failure : NULL;
    CONCLUDE(task, ADDON_REMOVING, REASON_ADDON_UNINSTALLING,
             "waiting for CAAPH to uninstall it and release HelmChartProxy %s%s%s", task->proxy->record.name,
             failure ? ": " : "", failure ? failure : "");
}

static bool wait_for_dependant(struct task *task, const char *name)
{
    return CONCLUDE(task, ADDON_WAITING, REASON_ADDON_STILL_NEEDED,
                    "it stays while %s depends on it; disable that too, or remove the link", name);
}

/* A proxy's own record counts too: its entry may be broken by now, or gone, or say no more than Enabled: false. */
static bool check_dependants_gone(struct task *task)
{
    EACH (const struct chart_proxy, other, task->facts->proxies)
        if (text_list_has(other->depends_on, task->addon->name))
            return wait_for_dependant(task, other->addon);
    EACH (const struct addon, other, task->facts->resolution->addons)
        if (g_ptr_array_find(other->depends_on, task->addon, NULL) &&
            addon_facts_peek_proxy(task->facts, task->cluster->record.name, other->name))
            return wait_for_dependant(task, other->name);
    return true;
}

static void uninstall(struct task *task)
{
    course_aim(task, NULL);
    if (task->proxy->record.deleting) {
        conclude_removing(task);
        return;
    }
    if (!conflict_check(task, &task->proxy->release) || !due_check(task, NULL) || !check_dependants_gone(task) ||
        !course_check_turn(task))
        return;
    proxy_delete(task);
    task->status->change = g_strdup("uninstall");
    TELL(task, "AddonUninstalling", "addon %s: uninstall, since its entry says Enabled: false", task->status->name);
    conclude_removing(task);
}

static bool restore(struct task *task)
{
    if (!task->proxy || !task->proxy->revision || task->adopting || !proxy_restore(task))
        return false;
    task->status->change = g_strdup("undo an edit to its HelmChartProxy");
    TELL(task, "AddonRestored", "addon %s: undid an edit to HelmChartProxy %s; change the entry instead",
         task->status->name, task->proxy->record.name);
    return true;
}

static void keep(struct task *task)
{
    const struct addon *addon = task->addon;
    const char *installed = task->proxy->release.version;
    g_free(task->status->wanted);
    task->status->wanted = g_strdup(installed);
    course_aim(task, installed);
    if (!addon->names_version && chart_version_may_lower(addon->release.version, installed))
        task_warn_take(
            task, "AddonKept",
            blocker_new(
                REASON_ADDON_KEPT,
                "addon %s: stays at %s, as the catalog's %s could be lower; to take it, give it in the cluster's entry",
                addon->name, installed, addon->release.version));

    if (task->proxy->catalog == CATALOG_UNKNOWN && addon->entries[LAYER_CATALOG])
        proxy_annotate(task, CAPSTAN_CATALOG, NULL, "true");
    if (restore(task))
        proof_await(task, installed);
    else
        proof_judge(task);
}

static void change(struct task *task, const struct desired *desired)
{
    const char *prerequisites = task->addon->prerequisites;
    const char *before = task->proxy ? task->proxy->stamp : NULL;
    g_autofree char *stamp = prerequisites_stamp(task->facts, prerequisites, task->addon->inputs);
    g_autofree char *none = g_strdup_printf("{\"namespace\":\"%s\"}", task->addon->release.namespace);
    task->status->change = desired_describe(task, desired);
    if (!text_equal(stamp, before) && !prerequisites_write(task, prerequisites ? prerequisites : none)) {
        CONCLUDE(task, ADDON_DEPLOYING, REASON_PREREQUISITES_PENDING,
                 "waiting for its Secrets and namespace labels to reach the workload cluster");
        return;
    }
    json_auto_t *spec = desired_seal(task, desired);
    proxy_write(task, desired, spec, stamp);
    task->upgrades = task->proxy && !task->adopting && !desired->reinstalls;
    proof_await(task, desired->version);
    TELL(task, task->proxy ? "AddonChanging" : "AddonInstalling", "addon %s: %s", task->status->name,
         task->status->change);
}

static void converge(struct task *task)
{
    const struct addon *addon = task->addon;
    g_auto(desired_t) desired = { 0 };
    if (!conflict_check(task, &addon->release) || !prerequisites_check_secrets(task, addon->prerequisites))
        return;

    /* Without its catalog, what the entry seems to ask for is no ground for a refusal either. */
    if (!desired_build(task, &desired)) {
        due_check_catalog(task);
        return;
    }
    course_aim(task, desired.version);
    if (desired_is_met(task, &desired)) {
        if (!due_lacks_catalog(task))
            proxy_record_entry(task);
        keep(task);
    } else if (due_check(task, &desired) && course_check_turn(task)) {
        change(task, &desired);
    } else {
        restore(task);
    }
}

static void follow_entry(struct task *task)
{
    const struct chart_proxy *proxy = task->proxy;
    bool kept = false;
    if (!task->addon->enabled) {
        uninstall(task);
    } else if (proxy && proxy->record.deleting) {
        task_warn_take(
            task, "AddonProxyDeleted",
            blocker_new(
                REASON_ADDON_PROXY_DELETED,
                "addon %s: someone deleted HelmChartProxy %s, so CAAPH uninstalls version %s; it is installed again "
                "once "
                "its entry is due: if that waits for a newer Kubernetes, give it this ChartVersion and no minimum",
                task->status->name, proxy->record.name, proxy->release.version ? proxy->release.version : "unknown"));
        CONCLUDE(task, ADDON_DEPLOYING, REASON_ADDON_PROXY_DELETED,
                 "HelmChartProxy %s was deleted; waiting for CAAPH to uninstall it first", proxy->record.name);
    } else if (!proxy || !proxy->revision || !due_follows_entry(task) || proof_never_ran(task) ||
               course_lacks_catalog(task)) {
        converge(task);
    } else if (conflict_check(task, &proxy->release) && prerequisites_check_secrets(task, proxy->prerequisites)) {
        keep(task); /* whatever the catalog says by now */
        kept = true;
    }
    if (task->addon->enabled && !task->facts->serving)
        desired_preview(task, kept);
}

/* What is wrong with a catalog entry that may have been meant to say Enabled: true, or NULL. */
static const struct problem *peek_catalog_doubt(const struct entry *entry)
{
    return entry && !entry->fields[FIELD_ENABLED] ? problems_peek_error(entry->problems) : NULL;
}

void addon_warn_of_catalog(const struct task *base)
{
    const struct resolution *resolution = base->facts->resolution;
    EACH (const struct entry, entry, resolution && resolution->catalog ? resolution->catalog->entries : NULL) {
        const struct problem *problem = peek_catalog_doubt(entry);
        if (!problem || resolution_peek(resolution, entry->name))
            continue;
        task_warn_take(base, "AddonEntryDoubtful",
                       blocker_prefix(describe_problem(base, problem),
                                      "addon %.63s: cannot tell whether the catalog enables it: ", entry->name));
    }
}

static void conclude_without_entry(struct task *task)
{
    const struct resolution *resolution = task->facts->resolution;
    const struct problem *problem =
        peek_catalog_doubt(config_peek(resolution ? resolution->catalog : NULL, task->proxy->addon));
    if (problem)
        task_conclude_take(task, ADDON_REFUSED, describe_problem(task, problem));
    else if (due_check_catalog(task))
        CONCLUDE(task, ADDON_ORPHANED, REASON_ADDON_ORPHANED,
                 "it has no entry, and stays installed; to uninstall it, give it Enabled: false");
}

static bool is_readable(const struct entry *entry)
{
    return !entry || !problems_peek_error(entry->problems);
}

void addon_decide(struct task *task)
{
    if (!task->addon && task->proxy->record.deleting)
        conclude_removing(task);
    else if (!task->addon)
        conclude_without_entry(task);
    else if (check_entry(task))
        follow_entry(task);
    else if (task->addon->enabled && is_readable(task->addon->entries[LAYER_CONFIG_MAP]) &&
             is_readable(task->addon->entries[LAYER_CHARTS]))
        due_check_catalog(task); /* what the entry lacks may be there */
}
