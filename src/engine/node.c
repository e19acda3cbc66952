#include "node.h"

#include "checkpoint.h"
#include "checks/check.h"
#include "claim.h"
#include "drain.h"
#include "executors/executor.h"
#include "kubeadm_config.h"
#include "report.h"
#include "verify.h"

enum {
    CLAIM_MESSAGE_LIMIT = 600, /* leaves room for the advice in an Event, which takes 1,024 bytes */
    MAINTAINED_LIMIT = 32,     /* the ids that a Machine remembers */
};

static enum outcome drain(struct engine *engine, struct node *node);
static enum outcome execute(struct engine *engine, struct node *node);

/* Pending has no row: it has no claim yet, and its group starts it once every check passes. Done has none any more, and
 * Failed is left only by a retry or a cancel. Each of the others has machineTimeout afresh, and fails after that. */
// clang-format off
static const struct {
    enum outcome (*advance)(struct engine *engine, struct node *node);
    enum node_state next;
    enum phase phase;
} states[] = {
    /*                          once done, goes to       stored as */
    [NODE_DRAINING]  = { drain,          NODE_EXECUTING, PHASE_DRAINING },
    [NODE_EXECUTING] = { execute,        NODE_VERIFYING, PHASE_STARTING },
    [NODE_VERIFYING] = { verify_advance, NODE_DONE,      PHASE_VERIFYING },
    [NODE_FAILED]    = { NULL,           NODE_FAILED,    PHASE_FAILED },
};
// clang-format on

static const struct claim *last_claim(const struct node *node)
{
    return node->claim ? node->claim : node->machine->claim;
}

#define NODE_EVENT(node, what) EVENT_OF(last_claim(node)->maintenance, what)

/* Events go to the object that holds the request, or to the Cluster once there is none. */
static void tell_take(struct engine *engine, const struct node *node, enum event_type type, const char *name,
                      struct blocker *blocker)
{
    const struct operation *operation = engine_operation_of(engine, last_claim(node), node->group);
    subject_event_take(engine, operation ? operation->subject : engine->cluster, type, name,
                       blocker_prefix(blocker, "Machine %s: ", node->machine->record.name));
}

/* With its blocker, so that the command line can show what only the server sees. */
static void store(struct engine *engine, const struct node *node)
{
    struct claim *claim = node->claim;
    text_set(&claim->reason, "%s", reason_name(node->blocker->reason));
    text_set(&claim->object, "%s", node->blocker->object);
    g_free(claim->message);
    claim->message = text_one_line(node->blocker->message, CLAIM_MESSAGE_LIMIT);

    if (claim_equal(claim, node->machine->claim))
        return;
    g_autofree char *text = claim_format(claim);
    if (!text_equal(text, claim->stored.text))
        patch_annotate(node_patch(engine, node), CAPSTAN_CLAIM, text);
}

static void release(struct engine *engine, struct node *node, enum node_state state)
{
    json_t *patch = node_patch(engine, node);
    patch_annotate(patch, CAPSTAN_CLAIM, NULL);
    if (text_equal(node->machine->skip_remediation, MARK_OURS))
        patch_annotate(patch, ANNOTATION_SKIP_REMEDIATION, NULL);
    checkpoint_remove_all(engine, node);
    g_clear_pointer(&node->claim, claim_free);
    g_clear_pointer(&node->blocker, blocker_free);
    node->released = true;
    node->state = state;
}

static void enter(struct engine *engine, struct node *node, enum node_state state)
{
    struct claim *claim = node->claim;
    node->state = state;
    claim->phase = states[state].phase;
    claim->since_ms = engine->now_ms;
    claim->mark_ms = claim->healthy_ms = 0;
    claim->installed |= state == NODE_VERIFYING && claim->maintenance;
    g_clear_pointer(&claim->pods, g_free);
    g_clear_pointer(&claim->heartbeat, g_free);

    if (state == NODE_EXECUTING)
        executor_of_claim(claim)->announce(engine, node);
    else if (state == NODE_VERIFYING)
        NODE_WAIT(node, REASON_AWAITING_HEARTBEAT, "waiting for a heartbeat from its node");
}

static struct blocker *why_not_execute(const struct engine *engine, const struct node *node)
{
    return checks_run(POINT_EXECUTE, &(struct query){ engine, .group = node->group, .node = node });
}

static enum outcome drain(struct engine *engine, struct node *node)
{
    if (drain_advance(engine, node) != OUTCOME_DONE)
        return OUTCOME_WAITING;

    /* A drain can take long enough for a peer to fall ill. */
    struct blocker *unsafe = why_not_execute(engine, node);
    if (unsafe)
        return node_wait_take(node, blocker_prefix(unsafe, "drained, but "));
    if (node->blocker->reason == REASON_DRAIN_SKIPPED) {
        node_patch(engine, node);
        tell_take(engine, node, EVENT_WARNING, NODE_EVENT(node, "Warning"), blocker_copy(node->blocker));
    }
    return OUTCOME_DONE;
}

static enum outcome execute(struct engine *engine, struct node *node)
{
    const struct executor *executor = executor_of_claim(node->claim);
    const enum outcome outcome = executor->poll(engine, node);
    if (outcome != OUTCOME_NOT_STARTED)
        return outcome;
    struct blocker *unsafe = why_not_execute(engine, node);
    return unsafe ? node_wait_take(node, blocker_prefix(unsafe, "its upgrade waits: ")) : executor->start(engine, node);
}

static void warn_if_ahead(struct engine *engine, const struct machine *machine)
{
    const char *topology = engine->snapshot->cluster->topology_version;
    if (topology && version_text_at_least(machine->kubelet, topology) && !version_text_same(machine->kubelet, topology))
        subject_event_take(
            engine, engine->cluster, EVENT_WARNING, EVENT_WARNED,
            MACHINE_BLOCKER(
                machine, REASON_KUBELET_AHEAD,
                "Machine %s runs kubelet %s, ahead of the topology's %s. Cluster API 1.14 and later will wait for "
                "spec.topology.version to name it%s",
                machine->record.name, machine->kubelet, topology,
                machine->control_plane ? "" : ", yet refuse that edit while this worker differs: replace it"));
}

static char *with_id(const char *maintained, const char *id)
{
    g_auto(GStrv) ids = g_strsplit(text_or_empty(maintained), ",", -1);
    const guint count = g_strv_length(ids);
    g_autofree char *kept = g_strjoinv(",", ids + (count >= MAINTAINED_LIMIT ? count - MAINTAINED_LIMIT + 1 : 0));
    return g_strconcat(kept, *kept ? "," : "", id, NULL);
}

static void finish(struct engine *engine, struct node *node)
{
    const struct machine *machine = node->machine;
    const struct claim *claim = node->claim;
    const bool maintenance = claim->maintenance != NULL;
    g_autofree char *maintained = maintenance ? with_id(machine->maintained, claim->maintenance) : NULL;
    if (!maintenance)
        kubeadm_config_forget_expiry(engine, machine);
    if (maintenance)
        patch_annotate(node_patch(engine, node), CAPSTAN_MAINTAINED, maintained);
    else if (!claim->interim)
        patch_annotate(node_patch(engine, node), CAPSTAN_LAST_UPGRADE, claim->operation);

    release(engine, node, NODE_DONE);
    tell_take(engine, node, EVENT_NORMAL, NODE_EVENT(node, "Done"),
              blocker_new(REASON_NONE, "%s; its node is ready at %s", maintenance ? "maintained" : "upgraded",
                          machine->kubelet));
    if (!maintenance)
        warn_if_ahead(engine, machine);
}

static void abort_executor(struct engine *engine, struct node *node)
{
    const struct executor *executor = executor_of_claim(node->claim);
    if (executor->abort)
        executor->abort(engine, node);
}

/* It stays cordoned and exempt, for someone to look at, until a retry or a cancel. */
static void give_up(struct engine *engine, struct node *node)
{
    const struct occasion occasion = occasion_of_claim(engine, node);
    checkpoint_end_attempt(engine, &occasion);
    abort_executor(engine, node);
    enter(engine, node, NODE_FAILED);
    node->executing = false;
    node->claim->retry = g_strdup(engine->snapshot->cluster->retry);
    store(engine, node);
    text_set(&node->blocker->message, "%s", node->claim->message);
    node->blocker->until_ms = 0;
    tell_take(engine, node, EVENT_WARNING, NODE_EVENT(node, "Failed"),
              report_advise_retry(engine, blocker_copy(node->blocker)));
}

/* A wait that ends by itself gets its time. A soak that starts again gets no more, or a flapping node would never fail.
 */
static int64_t deadline_ms(const struct engine *engine, const struct node *node)
{
    const int64_t own_ms = node->blocker->reason == REASON_SOAKING ? 0 : node->blocker->until_ms;
    return MAX(node_time_up_ms(node->machine, node->claim) +
                   (node->state == NODE_VERIFYING ? verify_soak_ms(engine) : 0),
               own_ms);
}

/* Success wins, so no timeout is called before all that could show one has been read, and is fresh. */
static bool has_timed_out(const struct engine *engine, const struct node *node)
{
    const bool thawing = node->machine->frozen && !node->machine->paused;
    const bool has_own_timeout = node->blocker->reason == REASON_CHECK_RUNNING;
    return engine->now_ms >= deadline_ms(engine, node) && !has_own_timeout && !node->awaits_read &&
           !engine->snapshot->onlooker && !thawing && !verify_awaits_person(node, node->blocker->reason);
}

static enum outcome advance_once(struct engine *engine, struct node *node)
{
    const enum outcome outcome = states[node->state].advance(engine, node);
    if (outcome == OUTCOME_DONE && states[node->state].next == NODE_DONE)
        finish(engine, node);
    else if (outcome == OUTCOME_DONE)
        enter(engine, node, states[node->state].next);
    return outcome;
}

void node_advance(struct engine *engine, struct node *node)
{
    enum outcome outcome = advance_once(engine, node);

    /* A new state is recorded before it has effects. Verifying has none unless the executor left something behind. */
    if (outcome == OUTCOME_DONE && node->state == NODE_VERIFYING && !executor_of_claim(node->claim)->reads)
        outcome = advance_once(engine, node);
    if (node->released)
        return;

    if (outcome == OUTCOME_WAITING && has_timed_out(engine, node)) {
        blocker_prefix(node->blocker, "timed out after %" G_GINT64_FORMAT "s: ", node->claim->timeout_ms / SECOND_MS);
        node->blocker->reason = REASON_TIMED_OUT;
        outcome = OUTCOME_FAILED;
    }
    if (outcome == OUTCOME_FAILED) {
        give_up(engine, node);
        return;
    }
    if (!node->awaits_read)
        store(engine, node);
    if (verify_awaits_person(node, node->blocker->reason))
        return;
    const int64_t until_ms = deadline_ms(engine, node);
    const bool soaking = node->blocker->reason == REASON_SOAKING;
    if (node->blocker->since_ms == 0)
        node->blocker->since_ms = soaking ? node->claim->healthy_ms : node->claim->since_ms;
    node->blocker->until_ms = soaking ? node->claim->healthy_ms + verify_soak_ms(engine) : until_ms;
    if (until_ms > engine->now_ms)
        changes_again(engine->changes, until_ms - engine->now_ms);
}

void node_start(struct engine *engine, const struct operation *operation, struct node *node, bool first)
{
    const struct machine *machine = node->machine;
    claim_make(engine, operation, node);
    struct claim *claim = node->claim;
    const bool drains = operation->settings->drain && !machine->never_drained;
    claim->first = first;
    claim->drain |= drains;
    if (!machine->skip_remediation)
        patch_annotate(node_patch(engine, node), ANNOTATION_SKIP_REMEDIATION, MARK_OURS);

    NODE_WAIT(node, REASON_DRAINING, "draining, %s %s", claim->maintenance ? "for the maintenance" : "to install",
              claim->interim ? claim->version : operation->record->value);
    enter(engine, node, claim->installed ? NODE_VERIFYING : drains ? NODE_DRAINING : NODE_EXECUTING);
    store(engine, node);
    tell_take(engine, node, EVENT_NORMAL, NODE_EVENT(node, "InProgress"), blocker_copy(node->blocker));
}

void node_withdraw(struct engine *engine, struct node *node)
{
    const int64_t quiet_ms = node->claim->since_ms + executor_of_claim(node->claim)->quiet_ms;
    if (node->blocker->reason == REASON_TIMED_OUT && engine->now_ms < quiet_ms) {
        changes_again(engine->changes, quiet_ms - engine->now_ms);
        return;
    }
    if (!verify_undo_marks(engine, node))
        return;
    release(engine, node, NODE_IDLE);
    tell_take(engine, node, EVENT_NORMAL, NODE_EVENT(node, "Cancelled"),
              blocker_new(REASON_NONE, "its failed %s is no longer asked for; Capstan's marks are taken back",
                          last_claim(node)->maintenance ? "maintenance" : "upgrade"));
}

void node_abandon(struct engine *engine, struct node *node)
{
    /* The cordon of a Machine that is being deleted stays: Cluster API is draining that node, and then removes it. */
    if (node->claim->drain && !node->machine->record.deleting) {
        const struct node_view *view = node_read(engine, node, READ_NODE);
        struct write *uncordon = view && !view->read_error ? drain_uncordon(engine, view->node) : NULL;
        if (uncordon)
            uncordon->harmless = HARMLESS_ALWAYS;
    }
    abort_executor(engine, node);
    release(engine, node, NODE_IDLE);
    tell_take(engine, node, EVENT_NORMAL, NODE_EVENT(node, "Cancelled"),
              blocker_new(REASON_NONE, "its %s is stopped, as it is being deleted",
                          last_claim(node)->maintenance ? "maintenance" : "upgrade"));
}
