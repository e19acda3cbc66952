#include "capstan.h"

#include "adapter.h"
#include "judge.h"

#include <string.h>

/* Any other delay that a pass asks for is taken for a deadline, and kept. */
#define SHORT_POLL_MS SECOND_MS
#define LONG_POLL_MS (5 * SECOND_MS)
#define CHECK_POLL_MS (10 * SECOND_MS)
#define LONGEST_NAP_MS (90 * SECOND_MS)

enum {
    PASS_LIMIT = 2000, /* far beyond any history that ends */
};

struct process capstan;

static struct {
    struct timer start, pass, watches[WATCHED_KINDS];
    unsigned failures;
    unsigned idle_polls;
    int64_t poll_ms; /* while polls are being skipped, their interval; else 0 */
    int64_t polled_ms;
    int64_t busy_ms; /* when a pass last wrote, or found the workload cluster changed */
    bool workload_changed;
} loop;

static void bury(void)
{
    if (!capstan.killed || capstan.calls > 0)
        return;
    g_clear_pointer(&capstan.product, product_stop);
    capstan.killed = false;
    timer_set(&loop.start,
              dice_between(&capstan.luck, 200, sim.scenario.kill_after_each_write ? SECOND_MS : 20 * SECOND_MS));
}

void capstan_kill(void)
{
    if (!capstan.product || capstan.killed)
        return;
    TELL("capstan", "is killed");
    verdict.sights[SIGHT_KILL]++;
    capstan.killed = true;
    bury();
}

static void start(void *context)
{
    (void)context;
    sim.hindered_ms = schedule.now_ms;
    capstan.product = product_start(api_of_management(), sim.scenario.in_place_hooks, sim.scenario.large);
    if (!capstan.product) {
        timer_set(&loop.start, 10 * SECOND_MS);
        return;
    }
    TELL("capstan", "starts");
    loop.failures = 0;
    timer_wake(&loop.pass, 0);
    topology_wake();
}

static int64_t enter_call(void)
{
    const int64_t outer_began_ms = capstan.call_began_ms;
    capstan.calls++;
    capstan.call_began_ms = schedule.now_ms;
    return outer_began_ms;
}

static void leave_call(int64_t outer_began_ms)
{
    capstan.calls--;
    capstan.call_began_ms = outer_began_ms;
    bury();
}

/* A poll that finds nothing new is most of a history's cost. So polls are skipped until the workload cluster changes,
 * but for a few at growing intervals, which meet the deadlines. To Capstan that is a busy queue. */
static void plan_poll(int64_t again_ms, bool wrote)
{
    loop.idle_polls = wrote || loop.workload_changed ? 0 : loop.idle_polls + 1;
    loop.polled_ms = schedule.now_ms;
    if (loop.idle_polls == 0)
        loop.busy_ms = schedule.now_ms;
    const bool is_poll = again_ms == SHORT_POLL_MS || again_ms == LONG_POLL_MS || (again_ms == CHECK_POLL_MS && !wrote);
    if (sim.scenario.thorough || !is_poll || loop.workload_changed) {
        timer_wake(&loop.pass, again_ms);
        return;
    }

    int64_t nap_ms = MIN(11 * SECOND_MS << MIN(loop.idle_polls, 4U), LONGEST_NAP_MS);

    /* A burst of watch events makes idle passes too, and must not cost the first renewal after it. */
    if (capstan.next_renewal_ms && (loop.idle_polls < 3 || capstan.next_renewal_ms <= loop.busy_ms + LEASE_INTERVAL_MS))
        nap_ms = MIN(nap_ms, capstan.next_renewal_ms - schedule.now_ms);
    loop.poll_ms = again_ms;
    timer_wake(&loop.pass, MAX(nap_ms, again_ms));
}

void capstan_workload_changed(void)
{
    loop.workload_changed = true;
    if (loop.poll_ms)
        timer_wake(&loop.pass, loop.poll_ms - (schedule.now_ms - loop.polled_ms) % loop.poll_ms);
}

bool capstan_pass(void)
{
    if (!capstan.product || capstan.killed)
        return false;
    if (++verdict.sights[SIGHT_PASS] > (sim.scenario.thorough ? 5U : 1U) * PASS_LIMIT) {
        breach(RULE_ENDS, "Capstan spins");
        sim.over = true;
    }

    const unsigned writes = verdict.sights[SIGHT_WRITE];
    loop.poll_ms = capstan.next_renewal_ms = 0;
    loop.workload_changed = false;
    const int64_t outer_began_ms = enter_call();
    const struct pass_result result = product_reconcile(capstan.product, NAMESPACE, CLUSTER_NAME);
    leave_call(outer_began_ms);

    loop.failures = result.failed ? loop.failures + 1 : 0;
    if (result.failed)
        timer_wake(&loop.pass, MIN(INT64_C(25) << MIN(loop.failures, 11U), 30 * SECOND_MS));
    if (result.again_ms > 0)
        plan_poll(result.again_ms, verdict.sights[SIGHT_WRITE] != writes);
    return result.failed || result.again_ms > 0;
}

static void pass(void *context)
{
    (void)context;
    capstan_pass();
}

/* Each kind has its own watch, so the cache can show one kind's change before another's earlier one. */
static void deliver(void *context)
{
    struct timer *watch = context;
    const enum object_kind kind = (enum object_kind)(watch - loop.watches);
    if (!capstan.product)
        return;
    if (sim.management_down) {
        timer_set(watch, 10 * SECOND_MS);
        return;
    }

    const struct watched watched =
        product_watched(capstan.product, kind,
                        sim.scenario.kubeadm ? "kubeadmcontrolplanes.controlplane.cluster.x-k8s.io"
                                             : "ck8scontrolplanes.controlplane.cluster.x-k8s.io");
    EACH (struct object, object, objects_peek(kind)) {
        if (!object->unwatched)
            continue;
        object->unwatched = false;
        record_unref(object->json ? store_put(watched.store, api_peek_record(object, watched.type))
                                  : store_remove(watched.store, object->namespace, object->name));
    }
    timer_wake(&loop.pass, sim.scenario.thorough ? 0 : 20); /* one pass for a burst */
    topology_wake();
}

void capstan_object_changed(struct object *object)
{
    if (object->kind >= NODES) {
        if (object->kind != LEASES)
            capstan_workload_changed();
    } else if (object->kind < WATCHED_KINDS && capstan.product) {
        object->unwatched = true;
        if (!loop.watches[object->kind].due_ms)
            timer_set(&loop.watches[object->kind], lag_ms(15, 20 * SECOND_MS));
    }
}

static const struct hook *find_hook(const struct hook_table *table, const char *kind)
{
    const struct hook *hook = table->hooks;
    while (strcmp(hook->kind, kind) != 0)
        hook++;
    return hook;
}

static void judge_pass(const char *kind, const struct hook_request *request)
{
    const bool is_gate = text_equal(kind, "AfterControlPlaneUpgrade") || text_equal(kind, "BeforeWorkersUpgrade");
    if (is_gate && sim.groups[0].minor == NEW_MINOR) /* before that, no worker has a version to go to */
        judge_gate_opened(kind);
    if (text_equal(kind, "AfterClusterUpgrade") && sim.groups[0].minor == NEW_MINOR && sim.scenario.capi_minor >= 12)
        judge_point(AT_AFTER_UPGRADE, kind, version_of(NEW_MINOR));
    if (!text_equal(kind, "UpdateMachine"))
        return;
    const char *name = json_peek_text(request->document, "desired.machine.metadata.name");
    const struct object *machine = object_find(MACHINES, NAMESPACE, name);
    if (machine)
        judge_machine_updated(machine->owner);
}

enum hook_outcome capstan_call_hook(const char *kind, const struct hook_request *request, bool *claimed)
{
    if (!capstan.product || capstan.killed)
        return HOOK_FAIL;

    verdict.sights[SIGHT_HOOK]++;
    const struct hook_table table = product_hooks(capstan.product);
    const struct hook *hook = find_hook(&table, kind);
    const int64_t outer_began_ms = enter_call();
    struct hook_response response = hook->handle(table.context, request, HOOK_ON_LOOP);
    if (response.outcome == HOOK_DEFER)
        response = hook->handle(table.context, request, HOOK_ON_WORKER);

    const enum hook_outcome outcome = capstan.killed ? HOOK_FAIL : response.outcome;
    TELL("hook", "%s %s %s", kind,
         outcome == HOOK_PASS   ? "passes"
         : outcome == HOOK_HOLD ? "holds:"
                                : "fails:",
         text_or_empty(response.message));
    if (outcome == HOOK_PASS)
        judge_pass(kind, request);
    if (claimed)
        *claimed = response.fields != NULL;
    g_free(response.message);
    json_decref(response.fields);
    leave_call(outer_began_ms);
    return outcome;
}

void capstan_sent_event(const char *about, const char *reason, const char *message)
{
    if (capstan.killed)
        return;
    TELL("event", "%s on %s: %s", reason, about, message);
    capstan.last_event_ms = schedule.now_ms;
}

void capstan_begin(void)
{
    capstan = (struct process){ .luck = dice_new(sim.seed, 'c') };
    memset(&loop, 0, sizeof loop);
    loop.start.fire = start;
    loop.pass.fire = pass;
    for (size_t kind = 0; kind < WATCHED_KINDS; kind++)
        loop.watches[kind] = (struct timer){ .fire = deliver, .context = &loop.watches[kind] };
    timer_set(&loop.start, 0);
}

void capstan_end(void)
{
    g_clear_pointer(&capstan.product, product_stop);
}
