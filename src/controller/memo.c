#include "memo.h"

#include "capstan/base/each.h"
#include "capstan/base/metrics.h"
#include "capstan/base/text.h"

enum {
    NOTICE_HASH_DIGITS = 16,
};

void memo_notice(struct memo *memo, enum topic topic, const struct pass *pass, const struct changes *changes,
                 const struct actor *actor)
{
    g_autoptr(GPtrArray) before = g_steal_pointer(&memo->noticed[topic]);
    if (changes->notices->len > 0)
        memo->noticed[topic] = g_ptr_array_new_with_free_func(g_free);

    EACH (const struct event, notice, changes->notices) {
        g_autofree char *whole = g_strconcat(notice->about->uid, notice->reason, notice->message, NULL);
        char *hash = text_hash(whole, NOTICE_HASH_DIGITS);
        if (!before || !g_ptr_array_find_with_equal_func(before, hash, g_str_equal, NULL))
            event_send(pass, notice, actor);
        g_ptr_array_add(memo->noticed[topic], hash);
    }
}

void memo_count_addons(struct memo *memo, const GPtrArray *reports)
{
    int counts[ADDON_STATE_COUNT] = { 0 };
    EACH (const struct addon_report, report, reports)
        counts[report->state]++;

    for (enum addon_state state = 0; state < ADDON_STATE_COUNT; state++) {
        if (counts[state] != memo->addons[state])
            metric_add(METRIC_ADDONS, LABELS(addon_state_name(state)), counts[state] - memo->addons[state]);
        memo->addons[state] = counts[state];
    }
}

static void add_upgrades(enum standing standing, double amount)
{
    if (standing > STANDING_DONE)
        metric_add(METRIC_UPGRADES, LABELS(standing_name(standing)), amount);
}

void memo_count_upgrade(struct memo *memo, enum standing standing)
{
    if (standing == memo->standing)
        return;
    add_upgrades(memo->standing, -1);
    add_upgrades(standing, 1);
    memo->standing = standing;
}

void memo_free(struct memo *memo)
{
    memo_count_addons(memo, NULL);
    memo_count_upgrade(memo, STANDING_IDLE);
    for (size_t topic = 0; topic < TOPIC_COUNT; topic++)
        g_clear_pointer(&memo->noticed[topic], g_ptr_array_unref);
    g_free(memo);
}

void memo_declare_gauges(void)
{
    for (enum addon_state state = 0; state < ADDON_STATE_COUNT; state++)
        metric_add(METRIC_ADDONS, LABELS(addon_state_name(state)), 0);
    for (enum standing standing = STANDING_IDLE; standing <= STANDING_FAILED; standing++)
        add_upgrades(standing, 0);
}
