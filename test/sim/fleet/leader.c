/* Capstan: its real cache, routing, controllers and hook, on simulated watches and a simulated queue. */
#include "fleet.h"

#include "../../../src/cache/cache_private.h"
#include "capstan/capi/group.h"
#include "capstan/controller/rollouts.h"
#include "capstan/handlers/table.h"
#include "capstan/kube/event.h"

/* One key of the work queue. Each has a timer, so passes overlap while they wait for the server. */
struct errand {
    struct timer timer;
    const struct member *member; /* NULL for the policies */
    struct reconcile_memory *memory;
    unsigned failures;
};

static const struct options options = { .catalog_namespace = "capstan", .catalog_name = "catalog", .serving = true };
static const struct installation installation = {
    .known = true, .v1beta2 = true, .minor = CAPI_WATCHES_KUBELETS, .step_hook_listed = true, .rollouts = true
};

static struct {
    struct cache *cache;
    struct actor actor;     /* without `rollouts` while nobody leads */
    struct errand *errands; /* each member's, then the policies' */
    struct timer start, watches[KIND_COUNT + 1];
    int calls;
    bool killed;
    bool starting;
} leader;

static int64_t lag_ms(int odds)
{
    return fleet.faults && dice_one_in(&fleet.luck, odds) ? dice_between(&fleet.luck, 0, 20 * SECOND_MS)
                                                          : dice_between(&fleet.luck, 1, 20);
}

int64_t __wrap_clock_now_ms(void)
{
    return schedule.now_ms;
}

int64_t __wrap_clock_monotonic_ms(void)
{
    return schedule.now_ms;
}

void __wrap_queue_add(struct queue *queue, const char *key)
{
    if (queue || !leader.actor.rollouts)
        return; /* that of discovery */
    if (text_equal(key, ROLLOUTS_KEY))
        timer_wake(&leader.errands[fleet.size].timer, lag_ms(30));
    else if (g_str_has_prefix(key, NAMESPACE "/c"))
        timer_wake(&leader.errands[g_ascii_strtoull(key + strlen(NAMESPACE "/c"), NULL, 10)].timer, lag_ms(30));
}

/* Passes overlap on one thread here, so none may wait for another. */
bool __wrap_config_cache_lock(struct config_cache *cache, const struct record *metadata, enum config_read read,
                              int64_t after_ms)
{
    (void)cache;
    (void)metadata;
    (void)read;
    (void)after_ms;
    return false;
}

void __wrap_config_cache_unlock(struct config_cache *cache, const struct record *metadata, bool has_read)
{
    (void)cache;
    (void)metadata;
    (void)has_read;
}

void __wrap_recorder_add(struct recorder *recorder, const struct resource *resource, const struct record *about,
                         enum event_type type, const char *reason, const char *message, const char *cause)
{
    (void)recorder;
    (void)resource;
    (void)type;
    (void)cause;
    fleet.sights[SIGHT_HALT] += text_equal(reason, "RolloutHalted");
    TELL("event", "%s on %s: %s", reason, about->name, message);
}

bool leader_is_dead(void)
{
    return leader.killed;
}

static void step_down(void)
{
    g_clear_pointer(&leader.actor.rollouts, rollouts_free);
    for (int i = 0; i <= fleet.size; i++) {
        timer_stop(&leader.errands[i].timer);
        g_clear_pointer(&leader.errands[i].memory, reconcile_memory_free);
    }
}

static void bury(void)
{
    if (!leader.killed || leader.calls > 0)
        return;
    step_down();
    const bool restarts = dice_one_in(&fleet.luck, 2);
    if (restarts)
        g_clear_pointer(&leader.cache, cache_stop);
    fleet.sights[restarts ? SIGHT_KILL : SIGHT_NEW_LEADER]++;
    leader.killed = false;
    timer_set(&leader.start, dice_between(&fleet.luck, 0, fleet.kill_after_each_write ? 200 : 15 * SECOND_MS));
}

void leader_kill(void)
{
    if (!leader.actor.rollouts || leader.killed)
        return;
    TELL("capstan", "is killed");
    leader.killed = true;
    bury();
}

/* The Lease outlasts any request of the leader before. */
static void start(void *context)
{
    (void)context;
    server_land_late_write();
    if (!leader.cache) {
        leader.cache = cache_new((struct api *)&leader, &options, NULL); /* no call looks at the client */
        leader.starting = true;
        const bool listed = cache_list(leader.cache, &installation, NULL);
        leader.starting = false;
        if (!listed) {
            g_clear_pointer(&leader.cache, cache_stop);
            timer_set(&leader.start, SECOND_MS);
            return;
        }
    }
    TELL("capstan", "leads");
    judge_new_leader();
    leader.actor.rollouts = rollouts_new(leader.cache, NULL);
    cache_enqueue_all(leader.cache, NULL);
}

static void work(void *context)
{
    struct errand *errand = context;
    if (leader.killed)
        return;
    errand->memory = errand->memory ? errand->memory : reconcile_memory_new();
    leader.calls++;
    const struct reconcile_result result =
        errand->member ? reconcile_cluster(leader.cache, &leader.actor, errand->memory, NAMESPACE, errand->member->name)
                       : rollouts_reconcile(leader.actor.rollouts, &leader.actor);
    leader.calls--;

    g_autofree char *gone = result.gone ? g_strconcat(NAMESPACE "/", errand->member->name, NULL) : NULL;
    if (gone)
        rollouts_forget(leader.actor.rollouts, gone);
    errand->failures = result.failed ? errand->failures + 1 : 0;
    if (result.failed)
        timer_wake(&errand->timer, INT64_C(25) << MIN(errand->failures, 9U));
    if (result.again_ms > 0)
        timer_wake(&errand->timer, result.again_ms);
    bury();
}

/* Each kind has its own watch, so the cache can show one kind's change before another's earlier one. */
static void deliver(void *context)
{
    struct timer *watch = context;
    const enum kind kind = (enum kind)(watch - leader.watches);
    if (leader.starting)
        timer_set(watch, 1);
    if (leader.starting || !leader.cache)
        return;

    struct informer *informer = kind == KIND_PLANE ? g_hash_table_lookup(leader.cache->control_planes, PLANE_CRD)
                                                   : &leader.cache->informers[kind];
    const struct record_type *type = kind == KIND_PLANE ? &control_plane_type : kind_resource(kind, &installation).type;
    const struct watch_listener listener = cache_listener(informer);
    EACH (struct item, item, items_peek(kind)) {
        if (!item->unwatched)
            continue;
        item->unwatched = false;
        const struct record *after = item->json ? item_peek_record(item, type) : NULL;
        g_autoptr(record_t) before =
            after ? store_put(informer->store, after) : store_remove(informer->store, NAMESPACE, item->name);
        if (before || after)
            listener.changed(listener.context, before, after);
    }
}

void leader_watch(struct item *item)
{
    item->unwatched = leader.cache != NULL;
    if (item->unwatched && !leader.watches[item->kind].due_ms)
        timer_set(&leader.watches[item->kind], lag_ms(10));
}

enum answer leader_ask_hook(const struct member *member, const char *version)
{
    if (!leader.actor.rollouts || leader.killed)
        return ANSWER_NONE;
    const struct hook_table table = handlers_table(leader.cache);
    const struct hook *hook = table.hooks;
    while (!text_equal(hook->kind, "BeforeClusterUpgrade"))
        hook++;

    const struct hook_request request = { .namespace = NAMESPACE, .name = member->name, .version = version };
    leader.calls++;
    struct hook_response response = hook->handle(table.context, &request, HOOK_ON_LOOP);
    if (response.outcome == HOOK_DEFER)
        response = hook->handle(table.context, &request, HOOK_ON_WORKER);
    leader.calls--;
    const enum answer answer = leader.killed ? ANSWER_NONE : response.outcome == HOOK_PASS ? ANSWER_PASS : ANSWER_HOLD;
    g_free(response.message);
    bury();
    return answer;
}

void leader_begin(void)
{
    memset(&leader, 0, sizeof leader);
    leader.errands = g_new0(struct errand, (size_t)fleet.size + 1);
    for (int i = 0; i <= fleet.size; i++)
        leader.errands[i] = (struct errand){ { work, &leader.errands[i] }, i < fleet.size ? &fleet.members[i] : NULL };
    for (size_t kind = 0; kind <= KIND_COUNT; kind++)
        leader.watches[kind] = (struct timer){ .fire = deliver, .context = &leader.watches[kind] };
    leader.start.fire = start;
    timer_set(&leader.start, 0);
}

void leader_end(void)
{
    step_down();
    g_clear_pointer(&leader.cache, cache_stop);
    g_free(leader.errands);
}
