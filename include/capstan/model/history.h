/* Bringing a Cluster's history up to date. It goes by what stands on the objects, never by what a pass has done, so it
 * comes to the same entries however often it is asked, and whoever asks. */
#pragma once

#include "capstan/capi/history.h"
#include "capstan/model/snapshot.h"

/* In rising order. */
enum history_news {
    NEWS_NONE,
    NEWS_MINOR, /* it can wait for the next write: losing it costs a time, and no entry */
    NEWS_MAJOR,
};

/* Opens, fails and ends the entries of upgrades, maintenance and catch-ups. Wants PART_MACHINES. */
enum history_news history_follow_operations(struct history *history, const struct snapshot *snapshot, int64_t now_ms);

/* Times the Machines of those entries, and closes each that has ended. Wants a whole history. */
enum history_news history_follow_machines(struct history *history, const struct snapshot *snapshot, int64_t now_ms);

/* `proxies` are all of the Cluster's. `statuses`, of addon_status, tell of failures, and may be NULL. */
enum history_news history_follow_addons(struct history *history, const GPtrArray *proxies, const GPtrArray *statuses,
                                        int64_t now_ms);

/* Whether one has yet to be proved deployed. Only then do the statuses matter. */
bool history_awaits_addon(const GPtrArray *proxies);
