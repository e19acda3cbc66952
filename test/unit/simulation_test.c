/* Random histories of an upgrade, through the pure decisions. Users, Cluster API, the provider, the nodes and Capstan
 * take turns in any order, with faults; the rules are checked after each write. SEED=n runs one history and prints it.
 */
#include "world.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/capi/workload.h"
#include "capstan/engine/gate.h"
#include "capstan/engine/step.h"
#include "expect.h"

#include <stdio.h>
#include <stdlib.h>

#define NEW_VERSION "v1.33.2"
#define NEW_OPTION "channel=1.33/stable"

enum {
#ifdef __SANITIZE_ADDRESS__
    HISTORIES = 300,
#else
    HISTORIES = 3000,
#endif
    TURNS_WITH_FAULTS = 120,
    ROUNDS_TO_END = 150,
};

struct history {
    guint32 seed;
    GRand *random;
    struct world *world;
    bool verbose;
    bool faults;
    bool by_topology;
    bool step_asked;        /* the topology has the new version */
    bool gate_pending;      /* Cluster API has given the control plane the version, and not yet the workers */
    int made;               /* for new names and values */
    struct snapshot *cache; /* as Capstan's watches last showed the world */

    /* The pass under way: its writes are spread over later turns. */
    struct snapshot *live;
    struct upgrade *pass;
    guint next_write;
};

#define CHECK(history, condition, ...)                                                                                 \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            print_error("SEED=%u: ", (history)->seed);                                                                 \
            fail_msg(__VA_ARGS__);                                                                                     \
        }                                                                                                              \
    } while (0)

static int below(const struct history *history, int limit)
{
    return g_rand_int_range(history->random, 0, limit);
}

static bool fault(const struct history *history, int one_in)
{
    return history->faults && below(history, one_in) == 0;
}

static void trace(const struct history *history, const char *who, const char *what)
{
    if (history->verbose)
        printf("%s: %s\n", who, what);
}

static GPtrArray *objects_of(const struct history *history, const struct resource *resource)
{
    GPtrArray *objects = g_ptr_array_new();
    EACH (struct object, object, history->world->objects)
        if (object->resource == resource)
            g_ptr_array_add(objects, object);
    return objects;
}

static bool is_control_plane(const struct object *machine)
{
    return g_str_has_prefix(machine->name, "cp");
}

static const char *kubelet_of(const struct history *history, const char *name)
{
    return json_peek_text(world_find(history->world, &node_resource, name)->json, "status.nodeInfo.kubeletVersion");
}

static bool cluster_paused(const struct history *history)
{
    return json_is_true(json_peek(history->world->cluster->json, "spec.paused"));
}

static struct object *deployment(const struct history *history)
{
    return world_find(history->world, &world_deployments, "md");
}

/* The rules. */

static bool under_way(const struct object *machine)
{
    const char *claim = annotation(machine, CAPSTAN_CLAIM);
    return annotation(machine, K8SD_TO) || (claim && !strstr(claim, "\"phase\":\"failed\""));
}

static void check_one_control_plane_machine(const struct history *history)
{
    int count = 0;
    EACH (const struct object, object, history->world->objects)
        count += object->resource == &world_machines && is_control_plane(object) && under_way(object);
    CHECK(history, count <= 1, "%d control-plane Machines are under way", count);
}

/* Judged by what the decision was shown, as the world may move on before the write lands. */
static void check_starts(const struct history *history)
{
    EACH (const struct machine_state, state, history->pass->machines) {
        const struct machine *machine = state->machine;
        g_autoptr(claim_t) before = claim_parse(machine->claim);
        if (state->stage != STAGE_UNDER_WAY || (before && before->phase != PHASE_FAILED) ||
            history->live->cluster->paused)
            continue;

        const char *version = state->claim->version;
        EACH (const struct machine, peer, history->live->machines) {
            if (!peer->control_plane || peer == machine)
                continue;
            CHECK(history, peer->node_ready, "%s started while %s was not ready", machine->record.name,
                  peer->record.name);
            CHECK(history, machine->control_plane || (!peer->claim && version_text_at_least(peer->kubelet, version)),
                  "worker %s started before the gate: %s runs %s", machine->record.name, peer->record.name,
                  peer->kubelet);
        }
    }
}

/* Capstan. */

static void end_pass(struct history *history)
{
    g_clear_pointer(&history->pass, upgrade_free);
    g_clear_pointer(&history->live, snapshot_free);
}

static void begin_pass(struct history *history)
{
    struct world *world = history->world;
    if (fault(history, 5) && history->cache) {
        g_autoptr(upgrade_t) stale = upgrade_decide(history->cache, world->now_ms);
        if (!changes_wants_live(stale->changes))
            return;
    }
    history->live = world_snapshot(world);
    history->pass = upgrade_decide(history->live, world->now_ms);
    history->next_write = 0;
    check_starts(history);

    EACH (const struct write, write, history->pass->changes->writes)
        CHECK(history,
              !history->live->cluster->paused || json_object_size(json_peek(write->body, "metadata.annotations")) == 1,
              "a paused Cluster got a write to %s", write->path);
}

static void capstan_writes(struct history *history)
{
    const struct write *write = each_peek(history->pass->changes->writes, history->next_write++);
    if (!write || fault(history, 12)) { /* done; or a crash, or a write that is lost on its way */
        end_pass(history);
        return;
    }
    if (history->verbose) {
        g_autofree char *body = json_to_text(write->body);
        trace(history, write->path, body);
    }

    const bool written = world_write(history->world, write);
    if (fault(history, 12))
        world_write(history->world, write); /* sent twice */
    check_one_control_plane_machine(history);
    if (!written || fault(history, 12)) /* or its response is lost */
        end_pass(history);
}

static void capstan_acts(struct history *history)
{
    if (!history->pass)
        begin_pass(history);
    while (history->pass && !fault(history, 3))
        capstan_writes(history);
    if (fault(history, 6)) {
        snapshot_free(history->cache);
        history->cache = world_snapshot(history->world);
    }
}

/* The nodes, and the controllers that act on them. */

static void install(struct history *history, const char *name, const char *version)
{
    struct version from = { 0 };
    struct version to = { 0 };
    CHECK(history, version_parse(kubelet_of(history, name), &from) && version_parse(version, &to), "no version");
    const int minors = version_minors_between(from, to);
    CHECK(history, minors == 0 || minors == 1, "%s was taken from %s to %s", name, kubelet_of(history, name), version);
    world_set_node(history->world, name, version, !fault(history, 3));
}

static void snap_acts(struct history *history, struct object *machine)
{
    struct world *world = history->world;
    const char *option = annotation(machine, K8SD_TO);
    if (!option || fault(history, 4))
        return;

    if (!annotation(machine, K8SD_CHANGE_ID)) {
        world_annotate(world, machine, K8SD_CHANGE_ID, "1");
    } else if (fault(history, 5)) {
        trace(history, machine->name, "the refresh fails");
        world_annotate(world, machine, K8SD_LAST_FAILED, "just now");
        world_annotate(world, machine, K8SD_CHANGE_ID, NULL);
    } else {
        g_autofree char *version = g_strdup_printf("v%.4s.2", option + strlen("channel="));
        trace(history, machine->name, version);
        install(history, machine->name, version);
        world_annotate(world, machine, K8SD_RELEASE, option);
        world_patch(world, machine, "{metadata: {annotations: {%s: null, %s: null, %s: null}}}", K8SD_TO,
                    K8SD_CHANGE_ID, K8SD_LAST_FAILED);
    }
}

static void job_acts(struct history *history, struct object *job)
{
    const char *node = json_peek_text(job->json, "spec.template.spec.nodeName");
    if (json_peek(job->json, "status") || fault(history, 3))
        return;

    const bool works = !fault(history, 5) && world_find(history->world, &node_resource, node);
    trace(history, job->name, works ? "upgrades its node" : "fails");
    if (works)
        install(history, node, NEW_VERSION);
    world_patch(history->world, job, "{status: {conditions: [{type: %s, status: 'True', reason: Ended}]}}",
                works && !fault(history, 5) ? "Complete" : "Failed");
}

static void nodes_act(struct history *history)
{
    g_autoptr(GPtrArray) machines = objects_of(history, &world_machines);
    g_autoptr(GPtrArray) jobs = objects_of(history, &job_resource);
    EACH (struct object, job, jobs)
        job_acts(history, job);
    EACH (struct object, machine, machines) {
        const char *name = machine->name;
        const struct object *node = world_find(history->world, &node_resource, name);
        const bool ready = text_equal(
            json_peek_entry(json_array_get(json_peek(node->json, "status.conditions"), 0), "status"), "True");
        if (ready ? fault(history, 60) : !fault(history, 2))
            world_set_node(history->world, name, kubelet_of(history, name), !ready);
        if (ready && under_way(machine) && !fault(history, 2))
            world_heartbeat(history->world, name);
        snap_acts(history, machine);
        if (!fault(history, 3))
            world_copy_status(history->world, name);
    }
}

/* Cluster API and the control-plane provider. */

static void roll_workers_in_place(struct history *history, const struct snapshot *snapshot)
{
    EACH (const struct machine, machine, snapshot->machines) {
        struct object *object = world_find(history->world, &world_machines, machine->record.name);
        if (machine->control_plane || (text_equal(machine->version, NEW_VERSION) && !machine->updating))
            continue;

        g_autofree char *hold = machine->updating ? hold_for_machine(snapshot, machine->record.name) : g_strdup("new");
        CHECK(history, hold || text_equal(kubelet_of(history, machine->record.name), NEW_VERSION),
              "UpdateMachine said done too soon");
        world_patch(history->world, object,
                    "{spec: {version: " NEW_VERSION "}, metadata: {annotations: {%s: %s, %s: %s}}}",
                    ANNOTATION_UPDATE_IN_PROGRESS, hold ? "''" : "null", ANNOTATION_PENDING_HOOKS,
                    hold ? "UpdateMachine" : "null");
        return;
    }
}

static void cluster_api_acts(struct history *history)
{
    struct world *world = history->world;
    if (!history->step_asked || cluster_paused(history))
        return;

    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    if (!text_equal(snapshot->control_plane->version, NEW_VERSION)) {
        g_autoptr(changes_t) changes = changes_new();
        g_autofree char *hold = hold_for_step(snapshot, NEW_VERSION, changes);
        trace(history, "BeforeControlPlaneUpgrade", hold ? hold : "passes");
        EACH (const struct write, write, changes->writes)
            world_write(world, write);
        if (!hold && !fault(history, 3))
            world_patch(world, world->control_plane, "{spec: {version: " NEW_VERSION "}}");
        history->gate_pending = true;
    } else if (history->gate_pending) {
        g_autofree char *shut = gate_shut(snapshot, NEW_VERSION);
        history->gate_pending = shut != NULL;
        EACH (const struct machine, machine, snapshot->machines)
            CHECK(history,
                  shut || !machine->control_plane || text_equal(kubelet_of(history, machine->record.name), NEW_VERSION),
                  "the gate opened before %s", machine->record.name);
        if (!shut)
            world_patch(world, deployment(history), "{spec: {template: {spec: {version: " NEW_VERSION "}}}}");
    } else {
        roll_workers_in_place(history, snapshot);
    }
}

static void check_provider_keeps_machines(const struct history *history)
{
    const struct object *control_plane = history->world->control_plane;
    if (annotation(control_plane, ANNOTATION_PAUSED))
        return;
    EACH (const struct object, object, history->world->objects)
        if (object->resource == &world_machines && is_control_plane(object))
            CHECK(history,
                  json_equal(json_peek(object->json, "spec.version"), json_peek(control_plane->json, "spec.version")),
                  "the provider would replace %s", object->name);
}

/* A remediation, or a scale-in and out. The new Machine runs what its owner's spec says. */
static void replace_a_machine(struct history *history)
{
    struct world *world = history->world;
    g_autoptr(GPtrArray) machines = objects_of(history, &world_machines);
    struct object *old = g_ptr_array_index(machines, (guint)below(history, (int)machines->len));
    const bool control_plane = is_control_plane(old);
    if (control_plane && annotation(world->control_plane, ANNOTATION_PAUSED))
        return;

    g_autofree char *name = g_strdup_printf("%s-%d%d", control_plane ? "cp" : "md", below(history, 4), ++history->made);
    trace(history, old->name, name);
    world_remove(world, world_find(world, &node_resource, old->name));
    world_remove(world, old);
    world_add_machine(world, name,
                      control_plane ? json_peek_text(world->control_plane->json, "spec.version")
                                    : json_peek_text(deployment(history)->json, "spec.template.spec.version"));
}

/* Users. */

static struct object *any_holder(const struct history *history)
{
    struct object *holders[] = { history->world->cluster, history->world->control_plane, deployment(history) };
    return holders[below(history, G_N_ELEMENTS(holders))];
}

static void retry(struct history *history)
{
    g_autofree char *value = g_strdup_printf("%d", ++history->made);
    world_annotate(history->world, history->world->cluster, CAPSTAN_RETRY, value);
}

static void ask(struct history *history, struct object *holder, const char *key, const char *value)
{
    g_autofree char *what = g_strdup_printf("%s %s=%s", holder->name, key, value ? value : "");
    trace(history, "user", what);
    world_annotate(history->world, holder, key, value);
}

static void user_acts(struct history *history)
{
    static const char *const options[] = {
        NEW_OPTION, NEW_OPTION, "channel=1.33/edge", "channel=1.32/stable", "channel=1.35/stable", "bad"
    };
    static const char *const keys[] = { K8SD_TO, CAPSTAN_TO, K8SD_STATUS };
    const int choice = below(history, 10);
    if (choice < 3)
        retry(history);
    else if (choice < 5)
        world_patch(history->world, history->world->cluster, "{spec: {paused: %s}}",
                    choice == 3 && !cluster_paused(history) ? "true" : "false");
    else if (choice < 7)
        ask(history, any_holder(history), keys[below(history, 3)], NULL);
    else if (!history->by_topology || choice == 9)
        ask(history, any_holder(history), keys[below(history, 2)], options[below(history, G_N_ELEMENTS(options))]);
}

static void take_a_turn(struct history *history)
{
    struct world *world = history->world;
    const int choice = below(history, 100);
    if (choice < 45)
        capstan_acts(history);
    else if (choice < 70)
        nodes_act(history);
    else if (choice < 84)
        cluster_api_acts(history);
    else if (choice < 91)
        user_acts(history);
    else if (choice < 93)
        replace_a_machine(history);
    else if (choice < 96)
        world->workload_down = choice == 93;
    else
        world->now_ms += choice == 99 ? HOUR_MS : 2 * SECOND_MS;
    check_provider_keeps_machines(history);
}

/* The end. */

static bool anything_failed(const struct history *history)
{
    EACH (const struct object, object, history->world->objects)
        if (text_equal(annotation(object, K8SD_STATUS), "failed"))
            return true;
    return false;
}

static bool all_upgraded(const struct history *history)
{
    EACH (const struct object, object, history->world->objects)
        if (object->resource == &world_machines && !text_equal(kubelet_of(history, object->name), NEW_VERSION))
            return false;
    return true;
}

static void run_without_faults(struct history *history, bool until_upgraded)
{
    g_autofree char *mark = NULL;
    for (int round = 0; round < ROUNDS_TO_END; round++) {
        const int64_t before = history->world->revision;
        capstan_acts(history);
        nodes_act(history);
        cluster_api_acts(history);
        check_provider_keeps_machines(history);
        if (history->world->revision != before)
            continue;

        g_free(mark);
        mark = world_mark_left(history->world);
        if (!mark && (!until_upgraded || all_upgraded(history)))
            return;
        history->world->now_ms += 20 * SECOND_MS;
        if (anything_failed(history))
            retry(history);
    }
    CHECK(history, false, "no end was reached: %s", mark ? mark : "a Machine is not upgraded");
}

/* The user withdraws every request; then, unless the topology asks for it, asks for the whole Cluster afresh. */
static void bring_to_an_end(struct history *history)
{
    struct world *world = history->world;
    trace(history, "faults", "stop");
    history->faults = false;
    world->workload_down = false;
    world_patch(world, world->cluster, "{spec: {paused: false}}");

    struct object *holders[] = { world->cluster, world->control_plane, deployment(history) };
    for (size_t i = 0; i < G_N_ELEMENTS(holders); i++) {
        world_annotate(world, holders[i], K8SD_TO, NULL);
        world_annotate(world, holders[i], CAPSTAN_TO, NULL);
        world_annotate(world, holders[i], K8SD_STATUS, NULL);
    }
    run_without_faults(history, history->by_topology);
    if (history->by_topology)
        return;

    ask(history, world->cluster, K8SD_TO, NEW_OPTION);
    run_without_faults(history, true);
    CHECK(history, text_equal(annotation(world->cluster, K8SD_RELEASE), NEW_OPTION), "the Cluster has no release");
}

static struct world *make_world(struct history *history)
{
    static const char *const settings[] = {
        "{machineTimeout: 2m}",
        "{machineTimeout: 2m, drain: true, maxUnavailable: 2}",
        "{machineTimeout: 2m, job: {image: 'upgrader:{version}'}}",
    };
    const char *in_place = settings[below(history, history->by_topology ? 3 : 2)];
    g_autofree char *upgrade = history->by_topology ? g_strdup_printf("{inPlace: %s}", in_place) : NULL;
    struct world *world = world_new(below(history, 3) ? 3 : 1, 2, upgrade);
    world->in_place_hooks = true;
    world_add(world, &pod_resource, "web", "{spec: {nodeName: md-1}}");

    if (history->by_topology)
        world_patch(world, world->cluster, "{spec: {topology: {version: " NEW_VERSION "}}}");
    else
        world_annotate(world, world->cluster, CAPSTAN_SETTINGS, in_place);
    return world;
}

static void run_history(guint32 seed, bool verbose)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct history history = { .seed = seed, .random = random, .verbose = verbose, .faults = true };
    history.step_asked = history.by_topology = below(&history, 2);
    g_autoptr(world_t) world = history.world = make_world(&history);
    if (!history.by_topology)
        ask(&history, below(&history, 2) ? world->cluster : any_holder(&history),
            below(&history, 2) ? K8SD_TO : CAPSTAN_TO, NEW_OPTION);

    for (int turns = below(&history, 2 * TURNS_WITH_FAULTS); turns > 0; turns--)
        take_a_turn(&history);
    bring_to_an_end(&history);

    end_pass(&history);
    snapshot_free(history.cache);
}

static guint32 number_from(const char *variable, guint32 fallback)
{
    const char *text = getenv(variable);
    return text ? (guint32)g_ascii_strtoull(text, NULL, 10) : fallback;
}

static void rules_hold_through_random_histories(void **state)
{
    (void)state;
    const guint32 only = number_from("SEED", 0);
    const guint32 last = only ? only : number_from("HISTORIES", HISTORIES);
    for (guint32 seed = only ? only : 1; seed <= last; seed++)
        run_history(seed, only != 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(rules_hold_through_random_histories) };
    return cmocka_run_group_tests_name("simulation", tests, NULL, NULL);
}
