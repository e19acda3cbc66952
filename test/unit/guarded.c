#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/yaml.h"

#include "cluster_api.h"
#include "guarded.h"
#include "story_host.h"

#define NO_SURGE "rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}"
#define SNAP "inPlace: {}, "
#define UPGRADER "inPlace: {job: {image: example.com/upgrader}}, "
#define LEAP_VERSION "v1.34.0"
#define WHOLE "beforeUpgrade cp-1 cp-2 beforeWorkers md-1 md-2 afterUpgrade"
#define WORKERS_ALONE "beforeUpgrade beforeWorkers md-1 md-2 afterUpgrade"
#define NEW_WORKERS "beforeWorkers new-md-1 new-md-2 afterUpgrade"

enum {
    QUIET_TURNS = 12, /* longer than any pause within an upgrade */
    TURN_LIMIT = 400,
};

static const struct way *way_in(const struct story *story)
{
    return story->context;
}

static void configure(struct story *story, const char *safeguards, bool with_maintenance)
{
    struct world *world = story->world;
    const struct way *way = way_in(story);
    g_autofree char *value = g_strdup_printf("{upgrade: {%s%s}, %s}", text_or_empty(way->in_place), safeguards,
                                             with_maintenance ? text_or_empty(way->maintenance) : "");
    world_annotate(world, world->cluster, "test/safeguards", safeguards);
    if (way->classless)
        world_annotate(world, world->cluster, CAPSTAN_CONFIG, value);
    else
        world_patch(world, world->cluster, "{spec: {topology: {variables: [{name: clusterConfig, value: %s}]}}}",
                    value);
}

static void annotate_cluster(struct story *story)
{
    world_annotate(story->world, story->world->cluster, CAPSTAN_TO, OPTION);
}

static void annotate_control_plane(struct story *story)
{
    world_annotate(story->world, story->world->control_plane, CAPSTAN_TO, OPTION);
}

static void annotate_workers(struct story *story)
{
    world_annotate(story->world, deployment(story->world), CAPSTAN_TO, way_in(story)->target);
}

static void raise_topology(struct story *story)
{
    world_patch(story->world, story->world->cluster, "{spec: {topology: {version: %s}}}", way_in(story)->target);
}

static void raise_workers(struct story *story)
{
    world_patch(story->world, deployment(story->world), "{spec: {template: {spec: {version: %s}}}}", OLD_VERSION);
}

static void add_maintenance(struct story *story)
{
    g_autofree char *safeguards = g_strdup(annotation(story->world->cluster, "test/safeguards"));
    configure(story, safeguards, true);
}

static void let_workers_fall_behind(struct story *story)
{
    EACH_OF (&world_machines, object, story->world) {
        if (g_str_has_prefix(object->name, "cp"))
            continue;
        world_set_node(story->world, object->name, "v1.32.0", true);
        world_copy_status(story->world, object->name);
    }
}

// clang-format off
const struct way ways[WAY_COUNT] = {
    [BY_ANNOTATION] = { "annotation", annotate_cluster, OPTION, .course = WHOLE, .classless = true },
    [BY_ANNOTATION_ON_THE_CONTROL_PLANE] = { "annotation on the control plane", annotate_control_plane, OPTION,
        .course = "beforeUpgrade cp-1 cp-2 afterUpgrade", .classless = true },
    [BY_ANNOTATION_ON_WORKERS] = { "annotation on workers", annotate_workers, "revision=7",
        .course = WORKERS_ALONE, .classless = true },
    [BY_SNAP] = { "snap", raise_topology, NEXT_VERSION, SNAP, .course = WHOLE, .workers_roll_in_place = true },
    [BY_JOB] = { "job", raise_topology, NEXT_VERSION, UPGRADER, .course = WHOLE, .workers_roll_in_place = true },
    [BY_KUBEADM] = { "kubeadm", raise_topology, NEXT_VERSION, "inPlace: {kubeadm: {}}, ", .course = WHOLE,
        .workers_roll_in_place = true },
    [BY_SNAP_BEFORE_1_12] = { "snap, before 1.12", raise_topology, NEXT_VERSION, SNAP,
        .course = "beforeUpgrade cp-1 cp-2 " NEW_WORKERS, .before_1_12 = true },
    [BY_CHAIN] = { "chain", raise_topology, LEAP_VERSION, UPGRADER,
        .course = "beforeUpgrade cp-1 cp-2 cp-1 cp-2 beforeWorkers md-1 md-2 afterUpgrade", .workers_roll_in_place = true },
    [BY_ROLLOUT] = { "rollout", raise_topology, NEXT_VERSION, UPGRADER, .course = WHOLE,
        .workers_roll_in_place = true, .control_plane_rolls_in_place = true },
    [BY_ROLLOUT_WITHOUT_TOPOLOGY] = { "rollout without a topology", raise_workers, OLD_VERSION, UPGRADER,
        .course = WORKERS_ALONE, .classless = true, .workers_roll_in_place = true },
    [BY_REPLACEMENT] = { "replacement", raise_topology, NEXT_VERSION, .course = "beforeUpgrade new-cp-1 new-cp-2 " NEW_WORKERS },
    [BY_REPLACEMENT_BEFORE_1_12] = { "replacement, before 1.12", raise_topology, NEXT_VERSION,
        .course = "beforeUpgrade new-cp-1 new-cp-2 " NEW_WORKERS, .before_1_12 = true },
    [BY_MAINTENANCE] = { "maintenance", add_maintenance, "os-1", .maintenance = "maintenance: {id: os-1, job: {image: example.com/patch}}",
        .course = WHOLE },
    [BY_REBOOT_WITHOUT_TOPOLOGY] = { "reboot", add_maintenance, "os-1", .maintenance = "maintenance: {id: os-1, reboot: Always}",
        .course = WHOLE, .classless = true },
    [BY_CATCH_UP] = { "catch-up", let_workers_fall_behind, OLD_VERSION, UPGRADER, .course = WORKERS_ALONE },
};
// clang-format on

static void run_check(struct story *story, struct object *job)
{
    const json_t *container = json_array_get(json_peek(job->json, "spec.template.spec.containers"), 0);
    const enum script script = host_of(story, container_variable(container, "CAPSTAN_CHECK"))->script;
    struct world *world = story->world;
    if (!json_peek(job->json, "status")) {
        host_note_work(story, container_variable(container, "CAPSTAN_POINT"));
        world_patch(world, job, "{status: {active: 1}}");
        world_patch(world, world_add(world, &world_job_pods, job->name, "{}"),
                    "{metadata: {namespace: " JOB_NAMESPACE ", labels: {" LABEL_JOB ": %s}}}", job->name);
    } else if (script == SCRIPT_WORKS && !json_peek(job->json, "status.conditions")) {
        world_patch(world, job, "{status: {conditions: [{type: Complete, status: 'True'}]}}");
    } else if (script == SCRIPT_FAILS && !json_peek(job->json, "status.conditions")) {
        world_patch(world, job,
                    "{status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}}");
        world_patch(world, world_find(world, &world_job_pods, job->name),
                    "{status: {phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 1, message: %s}}}]}}",
                    "the disk is full");
    }
}

static void act(struct story *story)
{
    EACH_OF (&job_resource, job, story->world)
        if (g_str_has_prefix(job->name, "check-"))
            run_check(story, job);
    cluster_api_act(story);
}

static void (*judge)(void *story);

/* While Capstan restarts, Cluster API goes on, and another replica answers its hooks. */
static void after_write(void *story)
{
    static bool acting;
    judge(story);
    if (acting)
        return;
    acting = true;
    cluster_api_act(story);
    acting = false;
}

struct story *guarded_new(enum way_name name, const char *safeguards)
{
    const struct way *way = &ways[name];
    struct story *story = story_new(2, 2, way->classless ? NULL : "{}");
    struct world *world = story->world;
    story->others = act;
    story->context = (void *)way;
    judge = world->listener.written;
    if (world->killed_after_each_write)
        world->listener.written = after_write;
    world_patch(world, world->cluster, "{status: {conditions: [{type: ControlPlaneInitialized, status: 'True'}]}}");
    world->installation.minor = way->before_1_12 ? 10 : 14;
    world->installation.step_hook_listed = !way->before_1_12;
    world->in_place_hooks = way->workers_roll_in_place;
    if (way->workers_roll_in_place)
        world_patch(world, deployment(world), "{spec: {" NO_SURGE "}}");
    if (way->control_plane_rolls_in_place)
        world_patch(world, world->control_plane, "{kind: KubeadmControlPlane, spec: {" NO_SURGE "}}");
    if (way->ask == raise_workers) {
        world_patch(world, deployment(world), "{spec: {template: {spec: {version: v1.32.0}}}}");
        world_patch(world, machine(world, "md-1"), "{spec: {version: v1.32.0}}");
        world_patch(world, machine(world, "md-2"), "{spec: {version: v1.32.0}}");
        let_workers_fall_behind(story);
    }
    configure(story, safeguards, false);
    story_turn(story);
    return story;
}

char *guarded_recipe(const char *name)
{
    g_autofree char *path = g_strconcat("examples/safeguards/", name, ".yaml", NULL);
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    json_auto_t *value = yaml_to_json(text, strlen(text), NULL);
    g_autofree char *upgrade = json_to_text(json_object_get(value, "upgrade"));
    return g_strndup(upgrade + 1, strlen(upgrade) - 2);
}

/* It changes with any object but a kubelet's Lease. */
static int64_t news(const struct world *world)
{
    int64_t sum = 0;
    EACH (const struct object, object, world->objects)
        if (object->resource != &heartbeat_resource)
            sum += g_ascii_strtoll(json_peek_text(object->json, "metadata.resourceVersion"), NULL, 10);
    return sum;
}

void guarded_play(struct story *story)
{
    for (int turn = 0, quiet = 0; quiet < QUIET_TURNS; turn++) {
        assert_true(turn < TURN_LIMIT);
        const int64_t before = news(story->world);
        story_turn(story);
        quiet = news(story->world) == before ? quiet + 1 : 0;
    }
}

/* Cluster API may see the edit before Capstan's reconciler does. */
void guarded_ask(struct story *story)
{
    way_in(story)->ask(story);
    cluster_api_act(story);
    guarded_play(story);
}

void guarded_configure(struct story *story, const char *safeguards)
{
    configure(story, safeguards, true);
    guarded_play(story);
}

void guarded_annotate(struct story *story, const char *key, const char *value)
{
    world_annotate(story->world, story->world->cluster, key, value);
    guarded_play(story);
}

void guarded_approve(struct story *story, const char *name)
{
    g_autofree char *value = g_strconcat(way_in(story)->target, ":", name, NULL);
    guarded_annotate(story, CAPSTAN_APPROVE, value);
}

void guarded_set_ceph(struct story *story, const char *health)
{
    struct world *world = story->world;
    struct object *ceph = world_find(world, &world_checked, "rook-ceph");
    if (ceph)
        world_remove(world, ceph);
    if (health)
        world_patch(world, world_add(world, &world_checked, "rook-ceph", "{}"), "{status: {ceph: {health: %s}}}",
                    health);
    guarded_play(story);
}

void guarded_skip_time(struct story *story, int64_t duration_ms)
{
    story->world->now_ms += duration_ms;
    guarded_play(story);
}

void guarded_script(struct story *story, const char *name, enum script script)
{
    story_script(story, name, script);
    guarded_play(story);
}

static char *without(const char *pattern, const char *text, gssize length)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    return g_strstrip(g_regex_replace_literal(regex, text, length, 0, "", 0, NULL));
}

void expect_work(const struct story *story, const char *work)
{
    g_autofree char *done = without(":\\S+", story->installs->str, -1);
    expect_text(done, work);
}

char *way_machines_before(enum way_name way, const char *word)
{
    const char *course = ways[way].course;
    const char *end = word ? strstr(course, word) : NULL;
    return without("(before|after)\\S+ ?", course, end ? end - course : -1);
}

void expect_work_before(const struct story *story, const char *word)
{
    g_autofree char *work = way_machines_before((enum way_name)(way_in(story) - ways), word);
    expect_work(story, work);
}

/* As the server decides before it reads anything of the workload cluster, and as the command line does. */
static struct upgrade_status *decide_unread(struct story *story)
{
    g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
    g_clear_pointer(&snapshot->node_views, g_ptr_array_unref);
    return engine_decide(snapshot, story->world->now_ms);
}

static void expect_blocker(const struct upgrade_status *status, enum reason reason, const char *part)
{
    const struct blocker *blocker = status->versions.blocker;
    expect_part(blocker ? blocker->message : NULL, part);
    expect_text(blocker ? reason_name(blocker->reason) : NULL, reason_name(reason));
}

void expect_wait(struct story *story, enum reason reason, const char *part)
{
    g_autoptr(upgrade_status_t) status = decide_unread(story);
    expect_blocker(status, reason, part);
    assert_int_not_equal(status->versions.state, STATE_FAILED);
    assert_false(status->intended);
}

void expect_failure(struct story *story, enum reason reason, const char *part)
{
    g_autoptr(upgrade_status_t) status = decide_unread(story);
    expect_blocker(status, reason, part);
    expect_text(state_name(status->versions.state), state_name(STATE_FAILED));
    expect_text(state_name(status->operations.state), state_name(STATE_FAILED));
    assert_false(status->intended);
}

void expect_rest(struct story *story, enum reason reason, const char *part, int64_t until_ms)
{
    g_autoptr(upgrade_status_t) status = decide_unread(story);
    const struct changes *changes = status->changes;
    expect_blocker(status, reason, part);
    expect_text(state_name(status->versions.state), state_name(STATE_HELD));
    assert_true(status->intended);
    assert_in_range(status->versions.blocker->since_ms, START_MS, story->world->now_ms - SECOND_MS);
    assert_int_equal(status->versions.blocker->until_ms, until_ms);
    assert_int_equal(changes->writes->len + changes->reads->len + changes->check_reads->len, 0);
    assert_false(changes_want_live(changes));
    assert_int_equal(changes->again_ms, until_ms ? until_ms - story->world->now_ms : 0);
}

void expect_end(struct story *story)
{
    expect_nodes(story, STATE_SETTLED, REASON_NONE, NULL);
    expect_text(annotation(story->world->cluster, ANNOTATION_PENDING_HOOKS), NULL);
    expect_no_marks(story);
    assert_int_equal(story->world->again_ms, 0);
}

enum way_name way_of(void **state)
{
    return (enum way_name)((const struct way *)*state - ways);
}

int guarded_run_for_each_way(const struct CMUnitTest *tests, size_t count)
{
    g_autoptr(GPtrArray) names = ARRAY_OWNING(g_free);
    g_autofree struct CMUnitTest *all = g_new0(struct CMUnitTest, count * WAY_COUNT);
    for (size_t i = 0; i < count * WAY_COUNT; i++) {
        const struct CMUnitTest *test = &tests[i / WAY_COUNT];
        g_ptr_array_add(names, g_strconcat(test->name, ": ", ways[i % WAY_COUNT].name, NULL));
        all[i] = (struct CMUnitTest){ names->pdata[i], test->test_func, .initial_state = (void *)&ways[i % WAY_COUNT] };
    }
    return _cmocka_run_group_tests("each way", all, count * WAY_COUNT, story_kill_after_each_write, NULL);
}
