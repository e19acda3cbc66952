/* Capstan is blamed only for what it could have known: what the API servers showed before its pass or hook call began,
 * and what its own work has done to a node. */
#include "judge.h"

#include "capstan.h"

#include <string.h>

struct verdict verdict;

const char *const rule_names[RULE_COUNT] = {
    [RULE_PEER_DOWN] = "no control-plane node is taken down while another is down",
    [RULE_ONE_AT_A_TIME] = "one control-plane Machine is under way at a time",
    [RULE_WORKER_EARLY] = "no worker starts before the control plane is done",
    [RULE_GATE] = "the gate opens only when the control plane is done",
    [RULE_MACHINE_DONE] = "a Machine is done only when its node has come back",
    [RULE_CLUSTER_DONE] = "a Cluster is done only when its nodes are",
    [RULE_TWICE] = "nothing is installed twice",
    [RULE_UNSEEN_REFRESH] = "no refresh runs on unseen after a failure",
    [RULE_VERSION_STEP] = "no node is downgraded or skips a minor",
    [RULE_STANDING_ORDER] = "no standing order overwrites a request",
    [RULE_JOB_CUT_SHORT] = "a Job has its own time",
    [RULE_BUDGET] = "no disruption budget is broken",
    [RULE_EVICTION] = "a drain evicts only what it should",
    [RULE_REPLACED] = "no Machine is replaced for its version",
    [RULE_PROVIDER_PAUSED] = "the provider is not kept from mending a dead node",
    [RULE_PAUSED_WRITE] = "a paused Cluster gets no writes",
    [RULE_LEFT_FROZEN] = "work goes on soon after a pause",
    [RULE_NEEDLESS_FAILURE] = "nothing fails without a fault",
    [RULE_SILENT_WAIT] = "every wait is visible",
    [RULE_ENDS] = "every history ends",
    [RULE_MARK_LEFT] = "no mark is left",
    [RULE_SETTLED] = "a settled Cluster costs nothing",
    [RULE_BAD_REQUEST] = "every request is well formed",
    [RULE_WINDOW] = "nothing starts outside a window",
    [RULE_HOLD] = "nothing starts under a hold",
    [RULE_SOAK] = "a Machine soaks for the whole time",
    [RULE_UNCHECKED] = "no point is passed before its checks",
    [RULE_CHECK_TWICE] = "a check's Job runs once for its point",
    [RULE_IDLE_WAIT] = "an intended wait costs no request",
    [RULE_MAINTAINED_TWICE] = "a maintenance runs once on a Machine",
    [RULE_NOT_MAINTAINED] = "a Machine is maintained only after its Job and a real reboot",
    [RULE_OVERLAP] = "an upgrade and a maintenance never overlap",
};

const char *const sight_names[SIGHT_COUNT] = {
    [SIGHT_PASS] = "passes",
    [SIGHT_WRITE] = "writes",
    [SIGHT_HOOK] = "hook calls",
    [SIGHT_INSTALL] = "installations",
    [SIGHT_KILL] = "kills of Capstan",
    [SIGHT_CONFLICT] = "conflicts",
    [SIGHT_BROKEN_BUILD] = "broken builds",
    [SIGHT_FAILURE] = "failed Machines",
    [SIGHT_PROVIDER_RETRY] = "retries by the provider",
    [SIGHT_NOTHING_TO_INSTALL] = "refreshes with nothing to install",
    [SIGHT_EVICTION_REFUSED] = "refused evictions",
    [SIGHT_HAND_OVER] = "hand-overs",
    [SIGHT_UPDATE_MACHINE] = "Machines updated by UpdateMachine",
    [SIGHT_MACHINE_REPLACED] = "replaced Machines",
    [SIGHT_HIDDEN_DEATH] = "starts beside a death that no Machine showed yet",
    [SIGHT_CHECK_JOB] = "Jobs of checks",
    [SIGHT_APPROVAL] = "approvals",
    [SIGHT_IDLE_WAIT] = "long waits for a window, a hold or an approval",
    [SIGHT_SOAK_RESTARTED] = "soaks that began again",
    [SIGHT_MAINTAINED] = "maintained Machines",
    [SIGHT_REBOOT] = "reboots",
    [SIGHT_CATCH_UP] = "catch-ups",
};

void breach(enum rule rule, const char *format, ...)
{
    char *text = verdict.breaches[rule];
    if (*text)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(text, sizeof verdict.breaches[rule], format, arguments);
    va_end(arguments);
    TELL("BREACH", "%s: %s", rule_names[rule], text);
}

bool judge_knows(int64_t since_ms)
{
    return since_ms && since_ms < capstan.call_began_ms;
}

static bool claim_failed(const char *claim)
{
    return claim && strstr(claim, "\"phase\":\"failed\"");
}

bool machine_under_way(const json_t *machine)
{
    const char *claim = annotation_of(machine, CAPSTAN_CLAIM);
    return claim && !claim_failed(claim);
}

/* A Job may run on after its work is done. */
bool node_in_danger(const struct node *node)
{
    return node->harmed || node->install.state == INSTALL_PREPARING || node_being_maintained(node);
}

/* Why Capstan should know that this control-plane node is not to be counted on; or NULL. */
static const char *known_trouble(const struct node *node)
{
    if (node_in_danger(node))
        return node->harmed ? "has not come back from its upgrade" : "is installing";
    if (judge_knows(node->unwell_since_ms))
        return "shows as unwell";
    if (!node_well(node) && node->status.frozen && judge_knows(node->status.frozen_changed_ms))
        return "is down behind a paused Machine";
    return NULL;
}

static void check_peers(const struct node *node, const char *action)
{
    EACH (const struct node, peer, sim.nodes) {
        if (peer == node || !peer->group->control_plane)
            continue;
        const char *trouble = known_trouble(peer);
        if (trouble)
            breach(RULE_PEER_DOWN, "%s %s while %s %s", node->name, action, peer->name, trouble);
        else
            verdict.sights[SIGHT_HIDDEN_DEATH] += !node_well(peer);
    }
}

static void check_control_plane_done(enum rule rule, const char *what, int minor)
{
    EACH (const struct node, node, sim.nodes) {
        if (!node->group->control_plane || !judge_knows(node->created_ms))
            continue;
        const char *trouble = known_trouble(node);
        if (!trouble && node->minor < minor)
            trouble = "runs an older version";
        if (!trouble && annotation_of(node->machine->json, CAPSTAN_CLAIM) && judge_knows(node->dealings.claimed_ms))
            trouble = "is claimed";
        if (trouble)
            breach(rule, "%s went ahead while %s %s", what, node->name, trouble);
    }
}

void judge_gate_opened(const char *hook)
{
    check_control_plane_done(RULE_GATE, hook, NEW_MINOR);
    if (text_equal(hook, "BeforeWorkersUpgrade") || sim.scenario.capi_minor < 12)
        judge_point(AT_BEFORE_WORKERS, hook, version_of(NEW_MINOR));
}

void judge_machine_updated(const struct node *node)
{
    if (!node->status.deleting && (node->minor != NEW_MINOR || node->harmed))
        breach(RULE_MACHINE_DONE, "UpdateMachine passed while %s was down or old", node->name);
}

void judge_install(const struct node *node, int minor)
{
    verdict.sights[SIGHT_INSTALL]++;
    if (!node->provider_ordered)
        judge_overlap(node->name, false);
    if (minor != node->minor && minor != node->minor + 1)
        breach(RULE_VERSION_STEP, "%s is taken from 1.%d to 1.%d", node->name, node->minor, minor);
    EACH (const struct node, peer, sim.nodes)
        if (peer != node && peer->group == node->group && node->group->control_plane && node_in_danger(peer) &&
            !peer->status.deleting)
            breach(RULE_PEER_DOWN, "%s installs while %s is down or going down for its upgrade", node->name,
                   peer->name);
}

static bool pods_had_somewhere_to_go(const struct node *node)
{
    EACH (const struct node, other, sim.nodes)
        if (other != node && !other->group->control_plane && !other->status.deleting && other->joined_ms &&
            other->joined_ms < node->dealings.claimed_ms - 5 * SECOND_MS)
            return true;
    return false;
}

static void judge_taking_down(struct node *node)
{
    node->dealings.ordered_ms = schedule.now_ms;
    if (node->group->control_plane)
        check_peers(node, "is taken down");
    if (sim.scenario.drain && pods_guarded_on(node) && pods_had_somewhere_to_go(node))
        breach(RULE_BUDGET, "%s is taken down with a guarded pod on it", node->name);
    faults_tempt();
}

/* Capstan has asked the provider for a refresh, or has created an upgrade's Job. */
static void judge_order(struct node *node, const char *target)
{
    struct dealings *dealings = &node->dealings;
    target = g_intern_string(target);
    const bool again = target == dealings->ordered;
    const bool installed = sim.scenario.by_job ? node->minor == NEW_MINOR : node->snap == target;
    dealings->orders = again ? dealings->orders + 1 : 1;
    if (again && ((installed && !dealings->failed) || dealings->orders > sim.asks))
        breach(RULE_TWICE, "%s is asked for %s again", node->name, target);
    dealings->ordered = target;
    dealings->failed = false;
    judge_taking_down(node);
}

static void judge_job(const struct object *job)
{
    const struct object *node =
        object_find(NODES, "", text_or_empty(json_peek_text(job->json, "spec.template.spec.nodeName")));
    const struct task *task = sim.tasks->len > 0 ? g_ptr_array_index(sim.tasks, sim.tasks->len - 1) : NULL;
    if (task && task->job != job)
        task = NULL;

    if (task && task->kind == TASK_CHECK) {
        judge_check_job(task);
        faults_tempt();
    } else if (task && node) {
        if (task->kind == TASK_PATCH)
            judge_patch_job(task, node->owner);
        judge_taking_down(node->owner);
    } else if (node) {
        judge_order(node->owner, version_of(NEW_MINOR));
    }
}

/* A member of the Machine's claim that is plain text; or NULL. Parsing each claim would cost a tenth of the time. */
static char *dup_claimed(const json_t *machine, const char *key)
{
    g_autofree char *prefix = g_strconcat("\"", key, "\":\"", NULL);
    const char *found = strstr(text_or_empty(annotation_of(machine, CAPSTAN_CLAIM)), prefix);
    const char *value = found ? found + strlen(prefix) : NULL;
    return value ? g_strndup(value, strcspn(value, "\"")) : NULL;
}

static int minor_claimed(const json_t *machine)
{
    g_autofree char *version = dup_claimed(machine, "version");
    return minor_of_version(version);
}

static bool same_run(const json_t *before, const json_t *after)
{
    g_autofree char *earlier = dup_claimed(before, "run");
    g_autofree char *later = dup_claimed(after, "run");
    return text_equal(earlier, later);
}

bool claim_is_maintenance(const json_t *machine)
{
    return strstr(annotation_of(machine, CAPSTAN_CLAIM), "\"maintenance\":") != NULL;
}

const char *claim_target(const json_t *machine)
{
    g_autofree char *version = dup_claimed(machine, "version");
    g_autofree char *other = dup_claimed(machine, claim_is_maintenance(machine) ? "maintenance" : "option");
    return g_intern_string(text_equal(version, version_of(NEW_MINOR)) ? version : other);
}

static void judge_start(struct node *node, const json_t *before)
{
    const bool maintenance = claim_is_maintenance(node->machine->json);
    judge_overlap(node->name, maintenance);
    judge_guards_of_start(node, same_run(before, node->machine->json));
    if (maintenance)
        judge_maintenance_start(node);

    node->dealings.claimed_ms = schedule.now_ms;
    node->dealings.newcomers_evicted = 0;
    node->dealings.claimed_in_calm = !sim.faults;
    EACH (const struct node, other, sim.nodes)
        if (other->group->replacing || other->status.frozen || install_running(other) || other->provider_ordered ||
            (other == node && other->shutdown.due_ms)) /* a reboot that has timed out is still to come */
            node->dealings.claimed_in_calm = false;

    if (node->group->control_plane)
        check_peers(node, "starts");
    else
        check_control_plane_done(RULE_WORKER_EARLY, node->name, minor_claimed(node->machine->json));
    faults_tempt();
}

static void judge_failure(struct node *node)
{
    struct dealings *dealings = &node->dealings;
    verdict.sights[SIGHT_FAILURE]++;
    dealings->failed = dealings->may_patch_again = true;
    if (dealings->claimed_in_calm) {
        breach(RULE_NEEDLESS_FAILURE, "%s failed with nothing wrong", node->name);
        sim.over = true; /* as would every retry */
    }
    const bool timed_out = schedule.now_ms >= dealings->claimed_ms + sim.scenario.timeout_ms - 5 * SECOND_MS;
    if (!timed_out && node->install.option && install_running(node) && dealings->ordered_ms >= dealings->claimed_ms)
        breach(RULE_UNSEEN_REFRESH, "%s is given up while the provider is refreshing it", node->name);
    faults_tempt();
}

static void check_one_at_a_time(void)
{
    int count = 0;
    EACH (const struct node, node, sim.nodes)
        count +=
            node->group->control_plane && (machine_under_way(node->machine->json) ||
                                           (annotation_of(node->machine->json, K8SD_TO) && !node->provider_ordered));
    if (count > 1)
        breach(RULE_ONE_AT_A_TIME, "%d control-plane Machines are under way", count);
}

static bool became(const json_t *before, const json_t *after, const char *key)
{
    return annotation_of(after, key) && !text_equal(annotation_of(before, key), annotation_of(after, key));
}

static bool is_soaking(const json_t *machine)
{
    return strstr(text_or_empty(annotation_of(machine, CAPSTAN_CLAIM)), "\"reason\":\"Soaking\"") != NULL;
}

static void judge_machine(struct node *node, const json_t *before, const json_t *after)
{
    /* One write can give a Machine up and start it for another operation. */
    const bool taken_over = machine_under_way(before) && machine_under_way(after) && !same_run(before, after);
    if (taken_over)
        judge_failure(node);
    if (machine_under_way(after) && (taken_over || !machine_under_way(before)))
        judge_start(node, before);
    if (became(before, after, K8SD_TO) && minor_of_option(annotation_of(after, K8SD_TO)))
        judge_order(node, annotation_of(after, K8SD_TO));
    if (machine_under_way(before) && claim_failed(annotation_of(after, CAPSTAN_CLAIM)))
        judge_failure(node);
    if (node->group->control_plane)
        check_one_at_a_time();
    if (is_soaking(after) && !is_soaking(before))
        faults_tempt_soak(node);

    const bool released = annotation_of(before, CAPSTAN_CLAIM) && !annotation_of(after, CAPSTAN_CLAIM);
    const bool maintained = became(before, after, CAPSTAN_MAINTAINED);
    if (released)
        judge_guards_of_release(node, claim_target(before));
    if (!released || node->status.deleting ||
        !(machine_under_way(before) || became(before, after, CAPSTAN_LAST_UPGRADE)))
        return;
    if (machine_under_way(before))
        judge_guards_of_done(node, claim_target(before));
    if (maintained)
        judge_maintained(node, claim_target(before));
    if (became(before, after, CAPSTAN_LAST_UPGRADE) && (node_in_danger(node) || node->minor < minor_claimed(before)))
        breach(RULE_MACHINE_DONE, "%s is called done while it is down or old", node->name);
    faults_tempt();
}

const char *nodes_condition(const json_t *cluster, const char *field)
{
    const char *path = sim.scenario.capi_minor > 10 ? "status.conditions" : "status.v1beta2.conditions";
    size_t i;
    const json_t *condition;
    json_array_foreach (json_peek(cluster, path), i, condition)
        if (text_equal(json_peek_entry(condition, "type"), "CapstanNodesUpToDate"))
            return json_peek_entry(condition, field);
    return NULL;
}

/* A new Machine is at its spec.version for all that anyone knows, until a cache has shown its kubelet. */
static bool may_be_behind_unseen(const struct node *node)
{
    return sim.scenario.joins_behind && node->created_ms > START_MS &&
           (!node->status.minor || MAX(node->first_shown_ms, sim.hindered_ms) > schedule.now_ms - MINUTE_MS);
}

static void judge_condition(const json_t *before, const json_t *after)
{
    if (!text_equal(nodes_condition(after, "status"), "True") || text_equal(nodes_condition(before, "status"), "True"))
        return;
    const int minor = minor_of_version(json_peek_text(after, "spec.topology.version"));
    EACH (const struct node, node, sim.nodes)
        if (node->joined_ms && !node->status.deleting && node->minor < minor && !may_be_behind_unseen(node))
            breach(RULE_CLUSTER_DONE, "CapstanNodesUpToDate turns True while %s is behind", node->name);
}

static void judge_cluster(const json_t *before, const json_t *after)
{
    judge_condition(before, after);
    if (!became(before, after, K8SD_STATUS) || !text_equal(annotation_of(after, K8SD_STATUS), "done"))
        return;
    const char *release = annotation_of(after, K8SD_RELEASE);
    const int minor = release ? minor_of_option(release) : NEW_MINOR;
    if (!sim.scenario.by_topology || !sim.meddled)
        judge_point(AT_AFTER_UPGRADE, "the Cluster", sim.scenario.by_topology ? version_of(NEW_MINOR) : release);
    EACH (const struct node, node, sim.nodes) {
        /* Workers that Cluster API replaces are not Capstan's work. */
        const bool ours = release || node->group->control_plane || sim.scenario.in_place_hooks;
        if (ours && judge_knows(node->joined_ms) && !node->status.deleting && node->minor < minor)
            breach(RULE_CLUSTER_DONE, "the Cluster says done while %s runs %s", node->name, version_of(node->minor));
    }
}

/* `clusterctl move` pauses the Cluster and then waits for block-move to go. */
static bool only_unblocks_move(const struct object *object, const json_t *before)
{
    json_auto_t *expected = json_copy(json_peek(before, "metadata.annotations"));
    return object->kind == CLUSTERS && json_object_del(expected, ANNOTATION_BLOCK_MOVE) == 0 &&
           json_equal(expected, json_peek(object->json, "metadata.annotations")) &&
           json_equal(json_object_get(before, "spec"), json_object_get(object->json, "spec"));
}

void judge_write(struct object *object, const json_t *before)
{
    verdict.sights[SIGHT_WRITE]++;
    if (judge_knows(sim.paused_ms) && !only_unblocks_move(object, before))
        breach(RULE_PAUSED_WRITE, "%s was written", object->name);

    verdict.sights[SIGHT_CATCH_UP] +=
        annotation_of(object->json, CAPSTAN_CATCH_UP) && !annotation_of(before, CAPSTAN_CATCH_UP);

    if (object->kind == MACHINES && object->json) {
        judge_machine(object->owner, before, object->json);
    } else if (object->kind == CLUSTERS) {
        judge_cluster(before, object->json);
    } else if (object->kind == CONTROL_PLANES && became(before, object->json, ANNOTATION_PAUSED)) {
        verdict.sights[SIGHT_HAND_OVER]++;
        sim.provider_paused_ms = schedule.now_ms;
        faults_tempt();
    } else if (object->kind == JOBS && !before) {
        judge_job(object);
    } else if (!object->json && object->kind != JOBS) {
        breach(object->kind == PODS ? RULE_BUDGET : RULE_REPLACED, "Capstan deleted %s", object->name);
    }
}

static bool says_something(void)
{
    for (int i = 0; i < sim.group_count; i++)
        if (annotation_of(sim.groups[i].object->json, CAPSTAN_MESSAGE))
            return true;

    /* A maintenance has no message but the condition's, and a kill loses the Events of its pass. */
    if (annotation_of(sim.cluster->json, CAPSTAN_MAINTENANCE) &&
        text_equal(nodes_condition(sim.cluster->json, "status"), "False") &&
        *text_or_empty(nodes_condition(sim.cluster->json, "message")))
        return true;
    return annotation_of(sim.cluster->json, CAPSTAN_MESSAGE) || capstan.last_event_ms;
}

/* As the faults stop, when whatever waits has waited longest. */
void judge_waits(void)
{
    const int64_t long_ago_ms = schedule.now_ms - 3 * MINUTE_MS;
    if (sim.paused_ms || sim.management_down || !capstan.product || sim.hindered_ms > long_ago_ms)
        return;
    if (annotation_of(sim.cluster->json, ANNOTATION_BLOCK_MOVE) && !says_something())
        breach(RULE_SILENT_WAIT, "Capstan is at work, with no message and no Event");

    const bool paused =
        annotation_of(sim.groups[0].object->json, ANNOTATION_PAUSED) && sim.provider_paused_ms < long_ago_ms;
    EACH (const struct node, node, sim.nodes)
        if (paused && node->group->control_plane && node->unwell_since_ms && node->unwell_since_ms < long_ago_ms)
            breach(RULE_PROVIDER_PAUSED, "%s has been unwell for minutes, and its provider is still paused",
                   node->name);
}
