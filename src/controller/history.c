#include "history.h"

#include "capstan/addons/decide.h"
#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/log.h"
#include "capstan/base/share.h"
#include "capstan/base/text.h"
#include "capstan/controller/observe.h"
#include "capstan/engine/decide.h"
#include "capstan/kube/lease.h"
#include "capstan/model/history.h"

#define MINOR_NEWS_DELAY_MS (30 * SECOND_MS)
#define LONGEST_BACKOFF_MS (10 * MINUTE_MS)

struct history_memory {
    char *cluster_uid;
    struct history *history;
    char *version;       /* the ConfigMap's resourceVersion, or NULL if there is none */
    const char *index;   /* as that version has it, from text_share; NULL also if it is not this Cluster's history */
    bool ahead;          /* the cache has yet to show that version */
    bool outdated;       /* a write has found another */
    bool addons_in_step; /* the cache has shown the addons as the history has them, so it is not behind that */
    bool told;           /* of the trouble that stands */
    int64_t due_ms;      /* when it is to be written, or 0 */
    int64_t backoff_ms;  /* 0 unless the last request has failed */
    int64_t not_before_ms;
};

struct keeper {
    struct history_memory *memory;
    struct pass *pass;
    const struct actor *actor;
    const struct snapshot *cached;
    struct snapshot *live; /* NULL until it is needed */
    const char *name;      /* the ConfigMap's */
    int64_t now_ms;
};

void history_memory_free(struct history_memory *memory)
{
    if (!memory)
        return;
    history_free(memory->history);
    g_free(memory->cluster_uid);
    g_free(memory->version);
    text_unshare(memory->index);
    g_free(memory);
}

static void note_version(struct history_memory *memory, const char *version, const char *index)
{
    g_free(memory->version);
    text_unshare(memory->index);
    memory->version = g_strdup(version);
    memory->index = text_share(index);
}

static void note_news(const struct keeper *keeper, enum history_news news)
{
    struct history_memory *memory = keeper->memory;
    if (news == NEWS_MAJOR)
        memory->due_ms = keeper->now_ms;
    else if (news == NEWS_MINOR && !memory->due_ms)
        memory->due_ms = keeper->now_ms + MINOR_NEWS_DELAY_MS;
}

/* Takes the ConfigMap as it is, which may be NULL. What another leader has written replaces what is in memory. */
static void adopt(const struct keeper *keeper, const struct config_map *map)
{
    struct history_memory *memory = keeper->memory;
    const char *index = map && history_is_of(map, &keeper->cached->cluster->record) ? map->history : NULL;
    if (!memory->history || (index && !text_equal(index, memory->index))) {
        history_free(memory->history);
        memory->history = history_parse(index);
        memory->addons_in_step = false;
        memory->due_ms = 0;
        note_news(keeper, memory->history->damaged ? NEWS_MAJOR : NEWS_NONE);
    }
    if (!index && memory->index) /* it is lost, and the next write begins another */
        EACH (struct history_entry, entry, memory->history->entries)
            entry->unsaved |= entry->stage != ENTRY_CLOSED;
    memory->history->whole |= !index;
    memory->history->later &= index != NULL;
    note_version(memory, map ? map->record.resource_version : NULL, index);
}

/* False until the ConfigMaps have been listed. */
static bool follow_cache(const struct keeper *keeper)
{
    struct history_memory *memory = keeper->memory;
    struct store *store = cache_peek_store(keeper->pass->cache, KIND_CONFIG_MAP, keeper->pass->namespace);
    if (!store_synced(store))
        return false;
    g_autoptr(record_t) map = store_get(store, keeper->pass->namespace, keeper->name);
    const bool shown = memory->history && text_equal(map ? map->resource_version : NULL, memory->version);
    memory->ahead &= !shown && !(map && record_is_at_least(map, memory->version));
    if (!shown && !memory->ahead)
        adopt(keeper, (const struct config_map *)map);
    return true;
}

static bool may_request(const struct keeper *keeper)
{
    return keeper->now_ms >= keeper->memory->not_before_ms;
}

static bool read_whole(const struct keeper *keeper, GError **error)
{
    struct history_memory *memory = keeper->memory;
    if (!may_request(keeper))
        return false;
    GError *cause = NULL;
    g_autoptr(record_t) record =
        api_get(keeper->pass->api, &history_resource, keeper->pass->namespace, keeper->name, &cause);
    if (!tolerate_absence_take(cause, error))
        return false;

    const struct config_map *map = (const struct config_map *)record;
    memory->ahead |= !text_equal(map ? map->record.resource_version : NULL, memory->version);
    memory->outdated = false;
    adopt(keeper, map);
    if (map && !memory->history->whole)
        history_fill(memory->history, map->data);
    return true;
}

/* NULL, with or without an error, if there is none to act on. */
static const struct snapshot *observe_live(struct keeper *keeper, unsigned parts, GError **error)
{
    if (!keeper->live)
        keeper->live = observe(keeper->pass, SOURCE_LIVE, error);
    struct snapshot *live = keeper->live;
    if (!live || live->cluster->paused || live->cluster->record.deleting ||
        !text_equal(live->cluster->record.uid, keeper->memory->cluster_uid))
        return NULL;
    observe_parts(keeper->pass, live, parts);
    const char *read_error = live->read_error || !live->addons ? live->read_error : live->addons->read_error;
    if (read_error)
        fail(error, ERROR_UNAVAILABLE, "%s", read_error);
    return read_error ? NULL : live;
}

/* Each kind has its own watch, so the cache may show an operation as gone while its last Machine is still at work. It
 * only says when to look. Machines are timed by it, since that happens too often for a live read. */
static bool follow_operations(struct keeper *keeper, GError **error)
{
    struct history_memory *memory = keeper->memory;
    const bool lacks_data =
        !memory->history->whole && (memory->history->damaged || history_has_open_operation(memory->history));
    if ((lacks_data || memory->outdated) && !read_whole(keeper, error))
        return false;

    g_autoptr(history_t) trial = history_copy_without_machines(memory->history);
    const bool differs = history_follow_operations(trial, keeper->cached, keeper->now_ms) != NEWS_NONE;
    if (differs && !memory->history->whole && !read_whole(keeper, error))
        return false;
    const struct snapshot *snapshot = differs ? observe_live(keeper, PART_MACHINES, error) : keeper->cached;
    if (!snapshot)
        return false;
    if (differs)
        note_news(keeper, history_follow_operations(memory->history, snapshot, keeper->now_ms));
    note_news(keeper, history_follow_machines(memory->history, snapshot, keeper->now_ms));
    return true;
}

static enum history_news follow_proxies(struct history *history, const struct snapshot *snapshot, int64_t now_ms)
{
    const GPtrArray *proxies = snapshot->addons->proxies;
    g_autoptr(addons_status_t) status = history_awaits_addon(proxies) ? addons_decide(snapshot) : NULL;
    return history_follow_addons(history, proxies, status ? status->addons : NULL, now_ms);
}

/* A change shows on one object, so the cache is enough, once it is known not to be behind the last leader's. */
static bool follow_addons(struct keeper *keeper, GError **error)
{
    struct history_memory *memory = keeper->memory;
    const struct snapshot *snapshot = keeper->cached;
    if (!snapshot->addons || snapshot->addons->read_error ||
        !store_synced(cache_peek_store(keeper->pass->cache, KIND_CHART_PROXY, keeper->pass->namespace)))
        return true;

    if (!memory->addons_in_step) {
        g_autoptr(history_t) trial = history_copy_without_machines(memory->history);
        memory->addons_in_step = follow_proxies(trial, snapshot, keeper->now_ms) == NEWS_NONE;
    }
    if (!memory->addons_in_step && !(snapshot = observe_live(keeper, PART_MACHINES | PART_ADDONS, error)))
        return false;
    note_news(keeper, follow_proxies(memory->history, snapshot, keeper->now_ms));
    return true;
}

static json_t *body_of(const struct keeper *keeper, const char *index)
{
    const struct history_memory *memory = keeper->memory;
    json_t *owners = json_pack("[{ss ss ss ss}]", "apiVersion", keeper->cached->cluster_resource.api_version, "kind",
                               "Cluster", "name", keeper->pass->name, "uid", memory->cluster_uid);
    json_t *metadata =
        json_pack("{ss ss* s{ss} s{ss} so}", "name", keeper->name, "resourceVersion", memory->version, "labels",
                  CAPSTAN_HISTORY, "true", "annotations", CAPSTAN_HISTORY, index, "ownerReferences", owners);
    return json_pack("{ss ss so so}", "apiVersion", "v1", "kind", "ConfigMap", "metadata", metadata, "data",
                     history_format_unsaved(memory->history));
}

static bool save(const struct keeper *keeper, GError **error)
{
    struct history_memory *memory = keeper->memory;
    if (memory->version && !memory->index)
        return fail(error, ERROR_INVALID,
                    "a ConfigMap of that name is not this Cluster's history; rename or delete it");
    if (memory->history->later)
        return fail(error, ERROR_INVALID, "a later release of Capstan wrote it; run that one, or delete the ConfigMap");
    if (keeper->actor->lease && !lease_held(keeper->actor->lease))
        return fail(error, ERROR_CONFLICT, "this replica is no longer the leader");

    g_autofree char *path =
        resource_path(&history_resource, keeper->pass->namespace, memory->version ? keeper->name : NULL);
    g_autofree char *index = history_format_index(memory->history);
    json_auto_t *body = body_of(keeper, index);
    json_auto_t *answer =
        api_call(keeper->pass->api, memory->version ? API_MERGE_PATCH : API_CREATE, path, body, error);
    if (!answer) {
        memory->outdated = error_is(*error, ERROR_CONFLICT) || error_is(*error, ERROR_NOT_FOUND);
        return false;
    }
    note_version(memory, json_peek_text(answer, "metadata.resourceVersion"), index);
    history_saved(memory->history);
    memory->ahead = true;
    memory->told = false;
    memory->due_ms = 0;
    return true;
}

static void back_off(const struct keeper *keeper, const GError *error)
{
    struct history_memory *memory = keeper->memory;
    memory->backoff_ms = CLAMP(2 * memory->backoff_ms, SECOND_MS, LONGEST_BACKOFF_MS);
    memory->not_before_ms = keeper->now_ms + memory->backoff_ms;
    history_prune(memory->history);

    g_autofree char *key = g_strconcat(keeper->pass->namespace, "/", keeper->pass->name, NULL);
    log_debug(key, "the history has to wait: %s", error->message);
    if (memory->told || !(error_is(error, ERROR_FORBIDDEN) || error_is(error, ERROR_INVALID)))
        return;
    memory->told = true;
    g_autoptr(changes_t) changes = changes_new();
    changes_notice_take(changes, &keeper->cached->cluster_resource, &keeper->cached->cluster->record, EVENT_WARNING,
                        "HistoryNotKept",
                        blocker_about("ConfigMap", keeper->name, REASON_REQUEST_FAILED,
                                      "Upgrades and addons go on, but their history cannot be kept in ConfigMap %s: %s",
                                      keeper->name, error->message));
    event_send(keeper->pass, changes->notices->pdata[0], keeper->actor);
}

/* The pass may have spent seconds on the workload cluster since it read the Cluster. */
static bool is_paused_by_now(const struct keeper *keeper)
{
    struct pass *pass = keeper->pass;
    g_autoptr(record_t) cluster = pass_get(pass, SOURCE_CACHE, KIND_CLUSTER, pass->namespace, pass->name, NULL);
    return cluster && ((const struct cluster *)cluster)->paused;
}

static int64_t keep(struct keeper *keeper)
{
    struct history_memory *memory = keeper->memory;
    if (!follow_cache(keeper) ||
        !(memory->history->entries->len > 0 || memory->due_ms || engine_manages(keeper->cached)))
        return 0;

    g_autoptr(GError) error = NULL;
    const bool followed =
        follow_operations(keeper, &error) && follow_addons(keeper, &error) && !is_paused_by_now(keeper);
    if (followed && memory->due_ms && memory->due_ms <= keeper->now_ms && may_request(keeper))
        save(keeper, &error);
    if (error)
        back_off(keeper, error);
    else if (may_request(keeper) && !memory->due_ms)
        memory->backoff_ms = 0;

    /* Without an error or a backoff, it has stopped for a pause or a deletion, which the watch is about to bring. */
    if (!followed)
        return MAX(memory->not_before_ms - keeper->now_ms, 0);
    return memory->due_ms ? MAX(memory->due_ms, memory->not_before_ms) - keeper->now_ms : 0;
}

int64_t history_keep(struct history_memory **memory, struct pass *pass, const struct actor *actor,
                     const struct snapshot *cached, int64_t now_ms)
{
    const struct cluster *cluster = cached->cluster;
    if (cluster->paused || cluster->record.deleting)
        return 0;
    if (!*memory || !text_equal((*memory)->cluster_uid, cluster->record.uid)) {
        history_memory_free(*memory);
        *memory = g_new0(struct history_memory, 1);
        (*memory)->cluster_uid = g_strdup(cluster->record.uid);
    }

    g_autofree char *name = history_map_name(pass->name);
    struct keeper keeper = { *memory, pass, actor, cached, .name = name, .now_ms = now_ms };
    const int64_t again_ms = keep(&keeper);
    snapshot_free(keeper.live);
    return again_ms;
}
