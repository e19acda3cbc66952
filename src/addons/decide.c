#include "capstan/addons/decide.h"

#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

enum {
    REASONS_SHOWN = 3,
};

const char *addon_state_name(enum addon_state state)
{
    static const char *const names[ADDON_STATE_COUNT] = {
        [ADDON_DEPLOYED] = "deployed", [ADDON_DEPLOYING] = "deploying", [ADDON_WAITING] = "waiting",
        [ADDON_FAILED] = "failed",     [ADDON_REFUSED] = "refused",     [ADDON_REMOVING] = "removing",
        [ADDON_ORPHANED] = "orphaned",
    };
    return names[state];
}

/* The decision on all of a Cluster's addons, while it is being made. */
struct round {
    struct task base;
    GPtrArray *reports;
    GPtrArray *wrong;
    GPtrArray *waiting;
    GHashTable *blockers; /* from an addon to the name of one that is not deployed: itself, or one that it needs */
};

static void report_free(void *element)
{
    struct addon_report *report = element;
    g_free(report->name);
    g_free(report->wanted);
    g_free(report->deployed);
    g_free(report->detail);
    g_free(report->change);
    g_free(report);
}

static struct task task_begin(struct round *round, const char *name, const struct addon *addon,
                              const struct chart_proxy *proxy)
{
    struct task task = round->base;
    task.addon = addon;
    task.proxy = proxy;
    task.report = g_new0(struct addon_report, 1);
    task.report->name = text_one_line(name, 63);
    task.report->wanted = addon ? g_strdup(addon->release.version) : NULL;
    task.report->deployed = deployed_version(proxy);
    EACH (const struct addon, needed, addon ? addon->depends_on : NULL)
        if (!task.blocker)
            task.blocker = g_hash_table_lookup(round->blockers, needed);
    g_ptr_array_add(round->reports, task.report);
    changes_new_chain(task.changes);
    return task;
}

static void task_end(struct round *round, struct task *task)
{
    static const struct {
        const char *reason;
        enum event_type type;
    } notices[ADDON_STATE_COUNT] = {
        [ADDON_DEPLOYING] = { "AddonWaiting", EVENT_NORMAL }, [ADDON_WAITING] = { "AddonWaiting", EVENT_NORMAL },
        [ADDON_FAILED] = { "AddonFailed", EVENT_WARNING },    [ADDON_REFUSED] = { "AddonRefused", EVENT_WARNING },
        [ADDON_REMOVING] = { "AddonWaiting", EVENT_NORMAL },  [ADDON_ORPHANED] = { "AddonOrphaned", EVENT_WARNING },
    };
    const struct addon_report *report = task->report;
    const char *blocker = report->state == ADDON_DEPLOYED ? task->blocker : report->name;
    if (task->addon && blocker)
        g_hash_table_insert(round->blockers, (void *)task->addon, (void *)blocker);
    if (report->state == ADDON_DEPLOYED)
        return;

    g_autofree char *message = g_strdup_printf("addon %s: %s", report->name, report->detail);
    changes_notice(task->changes, &task->snapshot->cluster_resource, &task->cluster->record,
                   notices[report->state].type, notices[report->state].reason, "%s", message);
    if (report->state == ADDON_REFUSED)
        g_ptr_array_add(round->wrong, g_steal_pointer(&message));
    else if (report->state == ADDON_DEPLOYING || report->state == ADDON_FAILED || task->holds)
        g_ptr_array_add(round->waiting, g_steal_pointer(&message));
}

static void decide_one(struct round *round, const char *name, const struct addon *addon,
                       const struct chart_proxy *proxy)
{
    struct task task = task_begin(round, name, addon, proxy);
    const guint writes_before = task.changes->writes->len;
    decide_addon(&task);
    /* A copy is recorded after it is made, so it cannot share a patch that is planned already. It gets the next pass.
     */
    if (task.changes->writes->len == writes_before)
        supplies_refresh(&task);
    task_end(round, &task);
}

/* CAAPH selects a cluster by this label, which Cluster API sets only when it first reconciles the topology. */
static void label_cluster(const struct task *base)
{
    const struct record *cluster = &base->cluster->record;
    if (!base->cluster->control_plane_initialized ||
        text_equal(json_peek_entry(base->cluster->labels, LABEL_CLUSTER_NAME), cluster->name))
        return;
    changes_new_chain(base->changes);
    json_t *patch = changes_patch(base->changes, API_MANAGEMENT, &base->snapshot->cluster_resource, cluster);
    json_object_set_new(json_object_get(patch, "metadata"), "labels",
                        json_pack("{ss}", LABEL_CLUSTER_NAME, cluster->name));
}

static void decide_each(struct round *round)
{
    const struct addon_facts *facts = round->base.facts;
    EACH (const struct addon, addon, facts->resolution ? facts->resolution->addons : NULL) {
        const struct chart_proxy *proxy = proxy_peek(facts, round->base.cluster->record.name, addon->name);
        if (addon->enabled || proxy || problems_peek_error(addon->problems))
            decide_one(round, addon->name, addon, proxy);
    }
    warn_of_catalog(&round->base);
    if (round->reports->len > 0)
        label_cluster(&round->base);
    EACH (const struct chart_proxy, proxy, facts->proxies)
        if (!resolution_peek(facts->resolution, proxy->addon))
            decide_one(round, proxy->addon, NULL, proxy);
}

/* One cause stops every addon, and is reported once. */
static void refuse_all_take(struct round *round, const char *reason, char *problem)
{
    const struct addon_facts *facts = round->base.facts;
    WARN(&round->base, reason, "%s", problem);
    g_ptr_array_add(round->wrong, problem);
    EACH (const struct chart_proxy, proxy, facts->proxies) {
        struct task task = task_begin(round, proxy->addon, NULL, proxy);
        conclude(&task, ADDON_REFUSED, "%s", problem);
        supplies_refresh(&task);
    }
}

static void lack_caaph(struct round *round)
{
    static const char problem[] = "addons need the Cluster API add-on provider for Helm (CAAPH), which is not "
                                  "installed; run clusterctl init --addon helm";
    EACH (const struct addon, addon, round->base.facts->resolution->addons) {
        if (!addon->enabled)
            continue;
        struct task task = task_begin(round, addon->name, addon, NULL);
        conclude(&task, ADDON_REFUSED, "%s", problem);
    }
    if (round->reports->len == 0)
        return;
    refuse_all_take(round, "AddonProviderMissing", g_strdup(problem));
    if (round->base.cluster->control_plane_initialized)
        g_ptr_array_add(round->waiting, g_strdup(problem));
    changes_again(round->base.changes, ADDON_RETRY_MS);
}

static void lack_facts(struct round *round)
{
    const struct task *base = &round->base;
    char *message = g_strconcat("the state of the addons is unknown: ", base->facts->read_error, NULL);
    g_ptr_array_add(round->waiting, message);
    if (base->snapshot->source == SOURCE_CACHE) {
        base->changes->needs_live = true;
        return;
    }
    WARN(base, "AddonsUnread", "%s", message);
    changes_again(base->changes, ADDON_RETRY_MS);
}

static void decide_all(struct round *round)
{
    const struct addon_facts *facts = round->base.facts;
    const struct record *cluster = &round->base.cluster->record;
    if (facts->read_error) {
        lack_facts(round);
        return;
    }
    if (facts->config_map_missing)
        refuse_all_take(round, "AddonConfigMapMissing",
                        g_strdup_printf("the addon ConfigMap %s/%.253s does not exist; create it, or correct "
                                        "addons.helmChartConfig.configMapRef.name",
                                        cluster->namespace, cluster->index ? cluster->index : "(no name)"));
    else if (facts->resolution && facts->resolution->problem)
        refuse_all_take(round, "AddonRefused", g_strdup(facts->resolution->problem));
    else if (facts->resolution && facts->caaph_missing)
        lack_caaph(round);
    else
        decide_each(round);
    decide_ownership(round->base.snapshot, round->base.changes);
}

static char *summarize(const GPtrArray *reasons)
{
    if (reasons->len == 0)
        return NULL;
    GString *summary = g_string_new(NULL);
    EACH (const char, reason, reasons)
        if (reason_index < REASONS_SHOWN)
            g_string_append_printf(summary, "%s%s", reason_index ? ". " : "", reason);
    if (reasons->len > REASONS_SHOWN)
        g_string_append_printf(summary, ". And %u more: see capstan status", reasons->len - REASONS_SHOWN);
    return g_string_free(summary, false);
}

static struct addons_decision *decide(const struct snapshot *snapshot, GPtrArray *due_supplies)
{
    struct addons_decision *decision = g_new0(struct addons_decision, 1);
    struct changes *changes = decision->changes = changes_new();
    decision->reports = g_ptr_array_new_with_free_func(report_free);
    g_autoptr(GPtrArray) wrong = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) waiting = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) blockers = g_hash_table_new(NULL, NULL);

    const struct task base = {
        .snapshot = snapshot,
        .cluster = snapshot->cluster,
        .facts = snapshot->addons,
        .changes = changes,
        .due_supplies = due_supplies,
    };
    decide_all(&(struct round){ base, decision->reports, wrong, waiting, blockers });
    decision->wrong = summarize(wrong);
    decision->waiting = summarize(waiting);

    if (snapshot->cluster->paused || snapshot->cluster->record.deleting) {
        g_ptr_array_set_size(changes->writes, 0);
        g_ptr_array_set_size(changes->events, 0);
        g_ptr_array_set_size(changes->notices, 0);
        changes->again_ms = 0;
    }
    return decision;
}

struct addons_decision *addons_decide(const struct snapshot *snapshot)
{
    return decide(snapshot, NULL);
}

GPtrArray *addons_due_supplies(const struct snapshot *snapshot)
{
    GPtrArray *due = g_ptr_array_new_with_free_func(g_free);
    addons_decision_free(decide(snapshot, due));
    return due;
}

void addons_decision_free(struct addons_decision *decision)
{
    if (!decision)
        return;
    changes_free(decision->changes);
    g_ptr_array_unref(decision->reports);
    g_free(decision->wrong);
    g_free(decision->waiting);
    g_free(decision);
}
