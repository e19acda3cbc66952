/* What `capstan rollout` prints, and when its --wait ends. */
#include "../../src/cli/rollout_print.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/yaml.h"
#include "capstan/capi/names.h"
#include "expect_screen.h"

#define NOW_MS 1700000000000
#define WAVES                                                                                                          \
    "waves: [{name: canary, selector: {matchLabels: {ring: canary}}, soak: 1h}, {name: main, maxConcurrent: 10%}]"
#define SPEC "clusterSelector: {}, " WAVES
#define SETTLED "{observedGeneration: 2, state: Settled, message: no change is open}"
#define HALTED "{observedGeneration: 2, state: Halted}"

static json_t *parse(const char *yaml)
{
    json_t *json = yaml_to_json(yaml, strlen(yaml), NULL);
    assert_non_null(json);
    return json;
}

static GPtrArray *one_policy(const char *spec, const char *status)
{
    g_autofree char *yaml =
        g_strdup_printf("{metadata: {name: edge, generation: 2}, spec: {%s}, status: %s}", spec, status);
    json_auto_t *object = parse(yaml);
    GPtrArray *policies = records_new();
    g_ptr_array_add(policies, record_new(&rollout_policy_type, object));
    return policies;
}

static void expect_shown(const struct rollout_view *view, const char *parts)
{
    g_auto(screen_t) screen = { .text = g_string_new(NULL) };
    rollout_show(&screen, view);
    g_autofree char *text = squeezed(&screen);
    expect_parts(text, parts);
}

static void a_status_is_shown_with_what_is_amiss(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        { SPEC, "null",
          "State unknown: it has no status|with -n|Waves canary: all at once, soak 1h main: 10% at a time" },
        { SPEC ", paused: true", SETTLED, "Policy edge: paused State Settled: no change is open|!Stale" },
        { SPEC, "{observedGeneration: 1, state: Settled}", "Stale|generation 1, and the policy is at 2" },
        { WAVES, "{observedGeneration: 1, state: Settled}", "Stale|Wrong spec.clusterSelector is missing|!Waves" },
        { SPEC, "{observedGeneration: 2, state: Invalid, message: wave canary is empty, changes: [{title: snap x}]}",
          "State Invalid: wave canary is empty|snap x" },
        { SPEC,
          "{observedGeneration: 2, state: Halted, message: said below, waves: [{name: canary, clusters: 1}, {name: "
          "main, clusters: 40}],"
          " changes: [{title: addon cni 2, state: Halted, reason: RolloutHalted, message: it failed, inProgress: [a/b, "
          "a/c], failed: [a/d],"
          " waves: [{name: canary, done: 1}, {name: main, done: 10, inProgress: 5, waiting: 24, failed: 1}]},"
          " {title: snap x, state: Progressing, waves: [{name: canary}, {name: main, waiting: 1}]}]}",
          "!said below|canary: 1 Cluster, all at once|main: 40 Clusters|addon cni 2: Halted canary "
          "[####################] 1/1 "
          "main [#####---------------] 10/40 5 in progress 24 waiting 1 failed In progress: a/b, a/c and 3 more "
          "Failed: a/d "
          "RolloutHalted: it failed snap x: Progressing canary no Cluster here is asked for it" },
        { SPEC,
          "{observedGeneration: 2, state: \"New\\e[2J\", changes: [7, {waves: [{done: -1, failed: 99999999999}], "
          "failed: [1]}]}",
          "State New|!\033|0/" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GPtrArray) policies = one_policy(rows[i][0], rows[i][1]);
        g_autoptr(GPtrArray) views = rollout_views_stored(policies);
        expect_shown(views->pdata[0], rows[i][2]);
    }
}

static void the_json_has_every_key(void **state)
{
    (void)state;
    g_autoptr(GPtrArray) policies =
        one_policy(SPEC, "{observedGeneration: 1, state: Progressing, clusters: 3, waves: [{name: main, clusters: 2}],"
                         " changes: [{kind: Snap, failed: [a/b], waves: [{name: main, failed: 1}]}]}");
    g_autoptr(GPtrArray) views = rollout_views_stored(policies);
    json_auto_t *json = rollout_to_json(views->pdata[0]);
    json_auto_t *wanted = parse(
        "{name: edge, namespace: null, paused: false, state: Progressing, message: null, stale: true, clusters: 3,"
        " waves: [{name: canary, soak: 1h, maxConcurrent: null, clusters: null}, {name: main, soak: null, "
        "maxConcurrent: 10%, clusters: 2}],"
        " changes: [{kind: Snap, name: null, source: null, to: null, title: null, state: null, wave: null, reason: "
        "null, message: null,"
        " until: null, inProgress: [], failed: [a/b], waves: [{name: main, done: 0, inProgress: 0, waiting: 0, failed: "
        "1}]}]}");
    g_autofree char *text = json_to_text(json);
    g_autofree char *expected = json_to_text(wanted);
    expect_text(text, expected);
}

/* A Cluster, named for its ring, with one addon. */
struct member {
    const char *stored; /* its track in capstan/rollout */
    enum course_state state;
    const char *target;
};

#define RUNS_1 "{runs: {version: '1'}}"
#define FAILED_ON_2 "{runs: {version: '1'}, wants: {version: '2'}, failed: {version: '2'}, started: true}"

static struct cluster_status *status_of(const char *name, const struct member *member, GPtrArray *policies)
{
    json_auto_t *standing =
        json_pack("{si s{so}}", "format", STORED_FORMAT, "tracks", TRACK_ADDON_PREFIX "cni", parse(member->stored));
    g_autofree char *text = json_to_text(standing);
    json_auto_t *cluster = json_pack("{s{ss ss s{ss} s{ss}}}", "metadata", "namespace", "a", "name", name, "labels",
                                     "ring", name, "annotations", CAPSTAN_ROLLOUT, text);
    struct snapshot *snapshot = g_new0(struct snapshot, 1);
    snapshot->cluster = (struct cluster *)record_new(&cluster_type, cluster);
    snapshot->policies = g_ptr_array_ref(policies);
    snapshot->placement = placement_new(snapshot->cluster, policies, NULL);

    struct upgrade_status *upgrade = upgrade_status_new();
    upgrade->changes = changes_new();
    upgrade->courses = courses_new();
    upgrade->nodes_healthy = true;
    struct addons_status *addons = addons_status_new();
    addons->courses = courses_new();
    struct course *course = courses_add(addons->courses, TRACK_ADDON_PREFIX "cni");
    course->state = member->state;
    course->moving = member->state == COURSE_GOING;
    course->target.facets[FACET_VERSION] = g_strdup(member->target);
    if (member->state == COURSE_UNKNOWN)
        verdict_raise(&addons->verdict, STATE_FAILED, blocker_new(REASON_ADDON_INVALID, "its entry is wrong"));
    if (member->state == COURSE_EXEMPT)
        verdict_raise(&addons->verdict, STATE_IN_PROGRESS, blocker_new(REASON_STARTING, "installing"));
    return cluster_status_new_take(snapshot, upgrade, addons);
}

static void a_wait_ends_by_what_the_clusters_show(void **state)
{
    (void)state;
    const struct member done = { RUNS_1, COURSE_REACHED, "1" };
    const struct member asking = { RUNS_1, COURSE_ASKING, "2" };
    const struct member failed = { FAILED_ON_2, COURSE_FAILED, "2" };
    const struct {
        const char *spec, *status, *namespace;
        struct member canary, main;
        enum state state;
        const char *why;
    } rows[] = {
        { SPEC, SETTLED, NULL, done, done, STATE_SETTLED, NULL },
        { SPEC, SETTLED, NULL, asking, asking, STATE_IN_PROGRESS,
          "Progressing: addon cni 2: wave canary, 0 of 2 done" },
        { SPEC, "null", NULL, done, done, STATE_UNKNOWN, "it has no status" },
        { SPEC, "null", "a", done, done, STATE_SETTLED, NULL },
        { SPEC, "{observedGeneration: 1, state: Settled}", NULL, done, done, STATE_UNKNOWN,
          "has not seen the last edit" },
        { SPEC, HALTED, NULL, done, done, STATE_IN_PROGRESS, "the status does not say so yet" },
        { SPEC ", paused: true", SETTLED, NULL, asking, asking, STATE_IN_PROGRESS, "Paused" },
        { SPEC, SETTLED, NULL, failed, asking, STATE_FAILED, "Halted: addon cni 2" },
        { SPEC ", maxFailures: 1", SETTLED, NULL, failed, asking, STATE_FAILED,
          "only failed Clusters remain in wave canary" },
        { SPEC ", maxFailures: 1", SETTLED, NULL, asking, failed, STATE_IN_PROGRESS, "Progressing" },
        { WAVES, SETTLED, NULL, done, done, STATE_FAILED, "Invalid: spec.clusterSelector is missing" },
        /* A retry, a revert and a fixed version that the server has yet to see. */
        { SPEC, HALTED, NULL, { FAILED_ON_2, COURSE_GOING, "2" }, asking, STATE_IN_PROGRESS, "Halted" },
        { SPEC, HALTED, NULL, { FAILED_ON_2, COURSE_GOING, "1" }, done, STATE_IN_PROGRESS, "Progressing: addon cni 1" },
        { SPEC,
          HALTED,
          NULL,
          { FAILED_ON_2, COURSE_ASKING, "3" },
          { RUNS_1, COURSE_ASKING, "3" },
          STATE_IN_PROGRESS,
          "addon cni 3" },
        /* Edits that open no change. */
        { SPEC,
          SETTLED,
          NULL,
          done,
          { RUNS_1, COURSE_UNKNOWN, NULL },
          STATE_FAILED,
          "a/main is failed: its entry is wrong" },
        { SPEC, SETTLED, NULL, done, { "{}", COURSE_EXEMPT, "1" }, STATE_IN_PROGRESS, "a/main is in-progress" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GPtrArray) policies = one_policy(rows[i].spec, rows[i].status);
        g_autoptr(GPtrArray) statuses = ARRAY_OWNING(cluster_status_free);
        g_ptr_array_add(statuses, status_of("canary", &rows[i].canary, policies));
        g_ptr_array_add(statuses, status_of("main", &rows[i].main, policies));
        g_autoptr(GPtrArray) views = rollout_views_decide(policies, statuses, rows[i].namespace, NOW_MS);
        const struct rollout_view *view = views->pdata[0];
        expect_part(view->why, rows[i].why);
        assert_int_equal(view->state, rows[i].state);
    }
}

static void only_the_server_gives_slots(void **state)
{
    (void)state;
    g_autoptr(GPtrArray) policies = one_policy(SPEC, "null");
    g_autoptr(GPtrArray) statuses = ARRAY_OWNING(cluster_status_free);
    g_ptr_array_add(statuses, status_of("canary", &(struct member){ RUNS_1, COURSE_ASKING, "2" }, policies));
    g_autoptr(GPtrArray) views = rollout_views_decide(policies, statuses, "a", NOW_MS);
    expect_shown(views->pdata[0], "Within a|State Progressing|0/1 1 waiting|!in progress");
}

static void clusters_that_were_read_under_another_policy_end_no_wait(void **state)
{
    (void)state;
    g_autoptr(GPtrArray) before = one_policy(SPEC, SETTLED);
    g_autoptr(GPtrArray) after = one_policy(SPEC, SETTLED);
    ((struct rollout_policy *)before->pdata[0])->generation--;
    g_autoptr(GPtrArray) statuses = ARRAY_OWNING(cluster_status_free);
    g_ptr_array_add(statuses, status_of("canary", &(struct member){ RUNS_1, COURSE_REACHED, "1" }, before));
    g_autoptr(GPtrArray) views = rollout_views_decide(after, statuses, NULL, NOW_MS);
    assert_int_equal(((const struct rollout_view *)views->pdata[0])->state, STATE_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_status_is_shown_with_what_is_amiss),
        cmocka_unit_test(the_json_has_every_key),
        cmocka_unit_test(a_wait_ends_by_what_the_clusters_show),
        cmocka_unit_test(only_the_server_gives_slots),
        cmocka_unit_test(clusters_that_were_read_under_another_policy_end_no_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
