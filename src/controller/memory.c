#include "memory.h"

#include "capstan/base/each.h"
#include "capstan/base/metrics.h"
#include "capstan/base/text.h"
#include "capstan/engine/decide.h"
#include "capstan/model/conditions.h"
#include "history.h"

/* Apart from "held", so that no alert fires on a wait that the operator has asked for. */
#define UPGRADE_WAITING "waiting"

enum {
    NOTICE_HASH_DIGITS = 16,
};

void memory_notice(struct reconcile_memory *memory, enum topic topic, const struct pass *pass,
                   const struct changes *changes, const struct actor *actor)
{
    g_autoptr(GPtrArray) before = g_steal_pointer(&memory->noticed[topic]);
    if (changes->notices->len > 0)
        memory->noticed[topic] = ARRAY_OWNING(g_free);

    EACH (const struct event, notice, changes->notices) {
        g_autofree char *whole = g_strconcat(notice->about->uid, notice->name, notice->blocker->message, NULL);
        char *hash = text_hash(whole, NOTICE_HASH_DIGITS);
        if (!notice->told && (!before || !g_ptr_array_find_with_equal_func(before, hash, g_str_equal, NULL)))
            event_send(pass, notice, actor);
        g_ptr_array_add(memory->noticed[topic], hash);
    }
}

void memory_count_addons(struct reconcile_memory *memory, const GPtrArray *addons)
{
    int counts[ADDON_STATE_COUNT] = { 0 };
    EACH (const struct addon_status, addon, addons)
        counts[addon->state]++;

    for (enum addon_state state = 0; state < ADDON_STATE_COUNT; state++) {
        if (counts[state] != memory->addons[state])
            metric_add(METRIC_ADDONS, LABELS(addon_state_name(state)), counts[state] - memory->addons[state]);
        memory->addons[state] = counts[state];
    }
}

void memory_count_upgrade(struct reconcile_memory *memory, const struct upgrade_status *status)
{
    const bool open = status && status->managed && status->operations.state != STATE_SETTLED;
    const char *label = !open ? NULL : status->intended ? UPGRADE_WAITING : state_name(status->operations.state);
    if (text_equal(label, memory->upgrade))
        return;
    if (memory->upgrade)
        metric_add(METRIC_UPGRADES, LABELS(memory->upgrade), -1);
    if (label)
        metric_add(METRIC_UPGRADES, LABELS(label), 1);
    memory->upgrade = label;
}

static void remove_series(struct reconcile_memory *memory)
{
    if (memory->series.name)
        metric_remove(METRIC_CLUSTER_STATUS, LABELS(memory->series.namespace, memory->series.name));
    g_clear_pointer(&memory->series.namespace, g_free);
    g_clear_pointer(&memory->series.name, g_free);
}

void memory_show_cluster(struct reconcile_memory *memory, const struct snapshot *snapshot,
                         const struct verdict *const verdicts[CONDITION_COUNT])
{
    const char **states = memory->series.states;
    bool changed = !memory->series.name;
    for (enum own_condition type = 0; type < CONDITION_COUNT; type++) {
        if (!verdicts[type] && states[type])
            continue;
        const char *state = state_name(verdicts[type] ? verdicts[type]->state : STATE_UNKNOWN);
        changed = changed || !text_equal(state, states[type]);
        states[type] = state;
    }

    const bool managed = conditions_present(snapshot->cluster) || engine_manages(snapshot);
    if (changed || !managed)
        remove_series(memory);
    if (!changed || !managed)
        return;
    memory->series.namespace = g_strdup(snapshot->cluster->record.namespace);
    memory->series.name = g_strdup(snapshot->cluster->record.name);
    metric_set(METRIC_CLUSTER_STATUS,
               LABELS(memory->series.namespace, memory->series.name, states[CONDITION_NODES_UP_TO_DATE],
                      states[CONDITION_ADDONS_READY]),
               1);
}

GHashTable *memory_peek_plurals(struct reconcile_memory *memory)
{
    if (!memory->plurals)
        memory->plurals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return memory->plurals;
}

struct reconcile_memory *reconcile_memory_new(void)
{
    return g_new0(struct reconcile_memory, 1);
}

void reconcile_memory_free(struct reconcile_memory *memory)
{
    memory_count_addons(memory, NULL);
    memory_count_upgrade(memory, NULL);
    remove_series(memory);
    for (size_t topic = 0; topic < TOPIC_COUNT; topic++)
        g_clear_pointer(&memory->noticed[topic], g_ptr_array_unref);
    g_clear_pointer(&memory->evictions, g_hash_table_unref);
    g_clear_pointer(&memory->plurals, g_hash_table_unref);
    history_memory_free(memory->history);
    g_free(memory);
}

void memory_declare_gauges(void)
{
    for (enum addon_state state = 0; state < ADDON_STATE_COUNT; state++)
        metric_add(METRIC_ADDONS, LABELS(addon_state_name(state)), 0);
    const char *const labels[] = { state_name(STATE_IN_PROGRESS), state_name(STATE_HELD), state_name(STATE_FAILED),
                                   UPGRADE_WAITING };
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
        metric_add(METRIC_UPGRADES, LABELS(labels[i]), 0);
}
