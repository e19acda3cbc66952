#include "link.h"

#include "capstan/base/clock.h"
#include "capstan/base/text.h"
#include "lane.h"

#define QUICK_BELOW_MS 500           /* for all the calls of a pass */
#define SLOW_FROM_MS (3 * SECOND_MS) /* for one call; less than one that times out */
#define PROMPT_PASS_MS (30 * SECOND_MS)
#define SLOW_PASS_MS (3 * MINUTE_MS) /* enough to read an addon's 32 Secrets, each just within its timeout */
#define KEEP_CONNECTION_MS (15 * SECOND_MS)

enum {
    KUBECONFIG_HASH_DIGITS = 64,
    MOST_DOUBLINGS = 4,
};

struct lanes {
    struct lane *quick;
    struct lane *prompt;
    struct lane *slow;
    atomic_int kept;
};

struct lanes *lanes_new(struct queue *work)
{
    struct lanes *lanes = g_new0(struct lanes, 1);
    lanes->quick = lane_new(QUICK_PLACES, work);
    lanes->prompt = lane_new(PROMPT_PLACES, work);
    lanes->slow = lane_new(SLOW_PLACES, work);
    return lanes;
}

void lanes_free(struct lanes *lanes)
{
    lane_free(lanes->quick);
    lane_free(lanes->prompt);
    lane_free(lanes->slow);
    g_free(lanes);
}

void link_disconnect(struct link *link)
{
    g_clear_pointer(&link->api, api_free);
    g_clear_pointer(&link->kubeconfig, g_free);
    if (link->kept)
        atomic_fetch_sub(&link->lanes->kept, 1);
    link->kept = false;
}

int64_t link_patience_ms(const struct link *link)
{
    return link->slow ? SLOW_PASS_MS << link->doublings : PROMPT_PASS_MS;
}

bool link_enter(struct link *link)
{
    const struct lanes *lanes = link->lanes;
    const bool admitted = lane_enter(link->slow ? lanes->slow : link->quick ? lanes->quick : lanes->prompt, link->key);
    link->entered |= admitted;
    link->refused |= !admitted;
    return admitted;
}

struct api *link_peek_api(struct link *link, const char *kubeconfig)
{
    g_autofree char *hash = link->api ? text_hash(kubeconfig, KUBECONFIG_HASH_DIGITS) : NULL;
    link->used = link->api && text_equal(hash, link->kubeconfig);
    return link->used ? link->api : NULL;
}

void link_set_api_take(struct link *link, const char *kubeconfig, struct api *api)
{
    link_disconnect(link);
    link->api = api;
    link->kubeconfig = text_hash(kubeconfig, KUBECONFIG_HASH_DIGITS);
    link->used = true;
}

static void keep_if_there_is_room(struct link *link)
{
    if (link->kept)
        return;
    link->kept = true;
    if (atomic_fetch_add(&link->lanes->kept, 1) >= KEPT_CONNECTION_LIMIT)
        link_disconnect(link);
}

/* Each pass that keeps the connection is followed by another, so none is left open for good. */
void link_leave(struct link *link, const struct allowance *spent, int64_t again_ms)
{
    /* A pass reads all before it writes, so one that always ran out would never get anywhere. */
    if (link->used) {
        link->doublings = link->slow && spent->ran_out ? MIN(link->doublings + 1, MOST_DOUBLINGS) : 0;
        link->slow = spent->ran_out || spent->workload_ms >= SLOW_FROM_MS;
    }
    if (link->used || (link->entered && !link->refused))
        link->quick = spent->workload_total_ms < QUICK_BELOW_MS;
    const bool polled = link->used && again_ms > 0 && again_ms <= KEEP_CONNECTION_MS;
    if (link->api && !link->slow && (polled || link->refused))
        keep_if_there_is_room(link);
    else
        link_disconnect(link);

    /* A place that it was given after being refused is for its next pass, which is queued already. */
    const bool keeps_place = link->refused && !link->used;
    link->entered = link->used = link->refused = false;
    if (keeps_place)
        return;
    lane_leave(link->lanes->quick, link->key);
    lane_leave(link->lanes->prompt, link->key);
    lane_leave(link->lanes->slow, link->key);
}
