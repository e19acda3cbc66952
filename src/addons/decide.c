#include "capstan/addons/decide.h"

#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

enum {
    BLOCKERS_SHOWN = 3,
};

/* What each state of an addon, but for ADDON_DEPLOYED, means for its Cluster. An addon that waits for a later
 * Kubernetes version is as it should be, and so is one that has lost its entry. */
static const struct {
    const char *event;
    enum event_type type;
    enum state verdict;
    bool holds_upgrades;
} meanings[ADDON_STATE_COUNT] = {
    [ADDON_DEPLOYING] = { "AddonWaiting", EVENT_NORMAL, STATE_IN_PROGRESS, true },
    [ADDON_WAITING] = { "AddonWaiting", EVENT_NORMAL, STATE_SETTLED, false },
    [ADDON_FAILED] = { "AddonFailed", EVENT_WARNING, STATE_FAILED, true },
    [ADDON_REFUSED] = { "AddonRefused", EVENT_WARNING, STATE_FAILED, false },
    [ADDON_REMOVING] = { "AddonWaiting", EVENT_NORMAL, STATE_IN_PROGRESS, false },
    [ADDON_ORPHANED] = { "AddonOrphaned", EVENT_WARNING, STATE_SETTLED, false },
};

/* The decision on all of a Cluster's addons, while it is being made. */
struct round {
    struct task base;
    GPtrArray *waiting;  /* of blockers: what holds upgrades */
    GHashTable *awaited; /* from an addon to the name of one that is not deployed: itself, or one that it needs */
    guint bases[BASIS_ALL + 1]; /* how many writes are known to rest on each */
};

static struct task task_begin(struct round *round, const char *name, const struct addon *addon,
                              const struct chart_proxy *proxy)
{
    struct task task = round->base;
    task.addon = addon;
    task.proxy = proxy;
    task.status = g_new0(struct addon_status, 1);
    task.status->name = text_one_line(name, 63);
    task.status->wanted = addon ? g_strdup(addon->release.version) : NULL;
    task.status->deployed = proxy_deployed_version(proxy);
    const struct entry *offered = config_peek(task.facts->resolution ? task.facts->resolution->catalog : NULL, name);
    task.status->catalog_version = offered ? g_strdup(json_string_value(offered->fields[FIELD_CHART_VERSION])) : NULL;
    EACH (const struct addon, needed, addon ? addon->depends_on : NULL)
        if (!task.awaited)
            task.awaited = g_hash_table_lookup(round->awaited, needed);
    g_ptr_array_add(task.all->addons, task.status);
    changes_new_chain(task.changes);
    course_begin(&task);
    return task;
}

static void task_end(struct round *round, struct task *task)
{
    course_end(task);
    const enum addon_state state = task->status->state;
    const char *awaited = state == ADDON_DEPLOYED ? task->awaited : task->status->name;
    task->status->values_now = task->proxy ? g_strdup(task->proxy->values) : NULL;
    if (task->addon && awaited)
        g_hash_table_insert(round->awaited, (void *)task->addon, (void *)awaited);
    if (state == ADDON_DEPLOYED)
        return;

    struct blocker *blocker = blocker_prefix(blocker_copy(task->status->blocker), "addon %s: ", task->status->name);
    const enum state verdict = task->held                      ? STATE_HELD
                               : task->holds || task->expected ? STATE_IN_PROGRESS
                                                               : meanings[state].verdict;
    verdict_raise(&task->all->verdict, verdict, blocker_copy(blocker));
    if (state == ADDON_REFUSED)
        blockers_add_take(task->all->refusals, blocker_copy(blocker));
    if (meanings[state].holds_upgrades || task->holds || task->held)
        blockers_add_take(round->waiting, blocker_copy(blocker));
    task_notice_take(task, meanings[state].type, meanings[state].event, blocker);
    struct event *notice = g_ptr_array_index(task->changes->notices, task->changes->notices->len - 1);
    notice->told = task->upgrades; /* by AddonChanging */
}

static void decide_one(struct round *round, const char *name, const struct addon *addon,
                       const struct chart_proxy *proxy)
{
    struct task task = task_begin(round, name, addon, proxy);
    const guint writes_before = task.changes->writes->len;
    addon_decide(&task);
    /* A copy is recorded after it is made, so it cannot share a patch that is planned already. It waits a pass. */
    if (task.changes->writes->len == writes_before)
        prerequisites_refresh(&task);
    else if (task.changes->writes->len == writes_before + 1)
        round->bases[basis_of(&task)]++;
    task_end(round, &task);
}

/* CAAPH selects a cluster by this label, which Cluster API sets only as it reconciles a topology. */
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
    round->base.all->courses = round->base.snapshot->placement ? courses_new() : NULL;
    EACH (const struct addon, addon, facts->resolution ? facts->resolution->addons : NULL) {
        const struct chart_proxy *proxy = addon_facts_peek_proxy(facts, round->base.cluster->record.name, addon->name);
        if (addon->enabled || proxy || problems_peek_error(addon->problems))
            decide_one(round, addon->name, addon, proxy);
        else
            course_of_absent(&round->base, addon);
    }
    addon_warn_of_catalog(&round->base);
    EACH (const struct chart_proxy, proxy, facts->proxies)
        if (!resolution_peek(facts->resolution, proxy->addon))
            decide_one(round, proxy->addon, NULL, proxy);
    if (round->base.all->addons->len > 0)
        label_cluster(&round->base);
}

/* One cause stops every addon, and is reported once. */
static void refuse_all_take(struct round *round, const char *event, struct blocker *cause)
{
    task_notice_take(&round->base, EVENT_WARNING, event, cause);
    blockers_add_take(round->base.all->refusals, blocker_copy(cause));
    EACH (const struct chart_proxy, proxy, round->base.facts->proxies) {
        struct task task = task_begin(round, proxy->addon, NULL, proxy);
        task_conclude_take(&task, ADDON_REFUSED, blocker_copy(cause));
        prerequisites_refresh(&task);
    }
}

static void lack_caaph(struct round *round)
{
    g_autoptr(blocker_t) cause =
        blocker_about("CustomResourceDefinition", CHART_PROXY_CRD, REASON_ADDON_PROVIDER_MISSING,
                      "addons need the Cluster API add-on provider for Helm (CAAPH), which is not installed; "
                      "run clusterctl init --addon helm");
    EACH (const struct addon, addon, round->base.facts->resolution->addons) {
        if (!addon->enabled)
            continue;
        struct task task = task_begin(round, addon->name, addon, NULL);
        task_conclude_take(&task, ADDON_REFUSED, blocker_copy(cause));
    }
    if (round->base.all->addons->len == 0)
        return;
    refuse_all_take(round, "AddonProviderMissing", blocker_copy(cause));
    if (round->base.cluster->control_plane_initialized)
        blockers_add_take(round->waiting, blocker_copy(cause));
    changes_again(round->base.changes, ADDON_RETRY_MS);
}

static void lack_facts(struct round *round)
{
    const struct task *base = &round->base;
    struct blocker *error =
        blocker_about("Cluster", base->cluster->record.name, REASON_READ_ERROR, "%s", base->facts->read_error);
    verdict_raise(&base->all->verdict, STATE_UNKNOWN, blocker_prefix(blocker_copy(error), "cannot read the addons: "));
    g_ptr_array_add(round->waiting, blocker_prefix(error, "the state of the addons is unknown: "));
    if (base->snapshot->source == SOURCE_CACHE) {
        base->changes->needs_live = true;
        return;
    }
    task_notice_take(base, EVENT_WARNING, "AddonsUnread", blocker_copy(error));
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
    if (round->base.cluster->config_error) {
        refuse_all_take(round, "AddonRefused",
                        blocker_new(REASON_ADDON_INVALID, "%s", round->base.cluster->config_error));
        return;
    }
    if (facts->config_map_missing)
        refuse_all_take(round, "AddonConfigMapMissing",
                        blocker_new(REASON_ADDON_CONFIG_MAP_MISSING,
                                    "the addon ConfigMap %s/%.253s does not exist; create it, or correct "
                                    "addons.helmChartConfig.configMapRef.name",
                                    cluster->namespace, cluster->index ? cluster->index : "(no name)"));
    else if (facts->resolution && facts->resolution->problem)
        refuse_all_take(round, "AddonRefused", blocker_new(REASON_ADDON_INVALID, "%s", facts->resolution->problem));
    else if (facts->resolution && facts->caaph_missing)
        lack_caaph(round);
    else
        decide_each(round);
}

/* It has the reason and the object of the first. NULL if there is none. */
static struct blocker *summarize(const GPtrArray *blockers)
{
    struct blocker *summary = blocker_copy(each_peek(blockers, 0));
    EACH (const struct blocker, blocker, blockers)
        if (blocker_index > 0 && blocker_index < BLOCKERS_SHOWN)
            blocker_append(summary, ". %s", blocker->message);
    if (blockers->len > BLOCKERS_SHOWN)
        blocker_append(summary, ". And %u more: see capstan status", blockers->len - BLOCKERS_SHOWN);
    return summary;
}

struct addons_status *addons_decide(const struct snapshot *snapshot)
{
    struct addons_status *status = addons_status_new();
    struct changes *changes = status->changes;
    g_autoptr(GPtrArray) waiting = blockers_new();
    g_autoptr(GHashTable) awaited = g_hash_table_new(NULL, NULL);
    const struct task base = {
        .snapshot = snapshot,
        .cluster = snapshot->cluster,
        .facts = snapshot->addons,
        .changes = changes,
        .all = status,
    };
    struct round round = { base, waiting, awaited, { 0 } };
    decide_all(&round);
    const bool narrow = round.bases[BASIS_CLUSTER] + round.bases[BASIS_ENTRIES] == changes->writes->len &&
                        !changes->needs_live && status->reads->len == 0 && !snapshot->placement;
    status->basis = !narrow ? BASIS_ALL : round.bases[BASIS_ENTRIES] ? BASIS_ENTRIES : BASIS_CLUSTER;
    status->wrong = summarize(status->refusals);
    status->waiting = summarize(waiting);
    if (status->wrong) { /* it comes before any failure of CAAPH's */
        status->verdict.state = STATE_FAILED;
        blocker_set_take(&status->verdict.blocker, blocker_copy(status->wrong));
    }

    if (snapshot->cluster->paused || snapshot->cluster->record.deleting) {
        g_ptr_array_set_size(changes->writes, 0);
        g_ptr_array_set_size(changes->events, 0);
        g_ptr_array_set_size(changes->notices, 0);
        changes->again_ms = 0;
    }
    return status;
}
