/* An addon has a new entry whenever its HelmChartProxy has another revision than its last one names. */
#include "capstan/model/history.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/addon_kinds.h"
#include "capstan/model/status.h"

bool history_awaits_addon(const GPtrArray *proxies)
{
    EACH (const struct chart_proxy, proxy, proxies)
        if (!chart_proxy_is_proved(proxy))
            return true;
    return false;
}

static const struct blocker *peek_failure(const GPtrArray *statuses, const char *name)
{
    EACH (const struct addon_status, status, statuses)
        if (status->state == ADDON_FAILED && text_equal(status->name, name))
            return status->blocker;
    return NULL;
}

/* `last` is the addon's entry so far, or NULL. */
static struct history_entry *begin(struct history *history, struct history_entry *last, struct history_entry change,
                                   int64_t now_ms)
{
    if (last && last->stage != ENTRY_CLOSED)
        history_end(history, last, last->to ? RESULT_SUPERSEDED : RESULT_DONE, now_ms);
    if (last)
        change.from = last->to;
    change.cause = CAUSE_ADDON;
    change.stage = ENTRY_OPEN;
    change.started_ms = now_ms;
    struct history_entry *entry = history_add(history, &change);
    history_touch(history, entry);
    return entry;
}

static enum history_news follow(struct history *history, const struct chart_proxy *proxy, const GPtrArray *statuses,
                                int64_t now_ms)
{
    struct history_entry seen = { .cause = CAUSE_ADDON, .name = (char *)proxy->addon };
    if (!proxy->record.deleting) {
        seen.id = proxy->revision;
        seen.to = (char *)text_or_empty(proxy->release.version);
    }
    struct history_entry *entry = history_peek_addon(history, proxy->addon);
    if (!entry && chart_proxy_is_proved(proxy)) { /* from before the history */
        history_add(history, &seen);
        return NEWS_NONE;
    }

    enum history_news news = NEWS_NONE;
    if (!entry || !history_text_is(entry->id, seen.id)) {
        /* Against a stored entry the change would show even once it is over. */
        news = entry && entry->number && entry->to ? NEWS_MINOR : NEWS_MAJOR;
        g_autofree char *deployed = proxy->deployed ? g_strndup(proxy->deployed, strcspn(proxy->deployed, " ")) : NULL;
        seen.from = deployed;
        entry = begin(history, entry, seen, now_ms);
    }
    if (entry->stage == ENTRY_CLOSED)
        return news;

    /* CAAPH tries again by itself. A failure stands until that works, or each try would cost two writes. */
    const struct blocker *failure = peek_failure(statuses, proxy->addon);
    if (chart_proxy_is_proved(proxy))
        history_end(history, entry, RESULT_DONE, now_ms);
    else if (failure && entry->result != RESULT_FAILED)
        history_fail(history, entry, reason_name(failure->reason), failure->message, now_ms);
    else
        return news;
    return NEWS_MAJOR;
}

static bool has_proxy(const GPtrArray *proxies, const char *name)
{
    EACH (const struct chart_proxy, proxy, proxies)
        if (text_equal(proxy->addon, name))
            return true;
    return false;
}

/* Of several proxies with one addon's label, which would take turns for ever, the first counts. */
static bool is_first(const GPtrArray *proxies, const struct chart_proxy *proxy)
{
    EACH (const struct chart_proxy, other, proxies)
        if (other->revision && text_equal(other->addon, proxy->addon))
            return other == proxy;
    return false;
}

enum history_news history_follow_addons(struct history *history, const GPtrArray *proxies, const GPtrArray *statuses,
                                        int64_t now_ms)
{
    enum history_news news = NEWS_NONE;
    EACH (const struct chart_proxy, proxy, proxies) {
        const enum history_news own = is_first(proxies, proxy) ? follow(history, proxy, statuses, now_ms) : NEWS_NONE;
        news = MAX(news, own);
    }

    EACH (struct history_entry, entry, history->entries) {
        if (entry->cause != CAUSE_ADDON)
            continue;
        if (history_peek_addon(history, entry->name) != entry) {
            entry->stage = ENTRY_CLOSED; /* only an edit of the ConfigMap leaves such a one open */
        } else if ((entry->to || entry->stage == ENTRY_OPEN) && !has_proxy(proxies, entry->name)) {
            const struct history_entry removal = { .name = entry->name };
            history_end(history, entry->to ? begin(history, entry, removal, now_ms) : entry, RESULT_DONE, now_ms);
            news = NEWS_MAJOR;
        }
    }
    return news;
}
