/* Which pods a drain evicts, when it waits, and when it is skipped. */
#include "upgrading.h"

#include "capstan/base/json.h"

/* Workers behind a tainted control plane. */
static struct world *with_drains(int workers)
{
    struct world *world = world_new(1, workers, NULL);
    world_patch(world, world_find(world, &node_resource, "cp-1"),
                "{spec: {taints: [{key: role, effect: NoSchedule}]}}");
    world_annotate(world, world->cluster, CAPSTAN_SETTINGS, "drain: true");
    return world;
}

static struct object *add_pod(struct world *world, const char *name, const char *labels)
{
    struct object *pod = world_add(world, &pod_resource, name, "{spec: {nodeName: md-1}}");
    world_patch(world, pod, "{metadata: {labels: {%s}}}", labels);
    return pod;
}

static bool has_pod(const struct world *world, const char *name)
{
    return world_find(world, &pod_resource, name) != NULL;
}

static void a_pod_that_comes_back_is_not_evicted_again(void **state)
{
    (void)state;
    g_autoptr(world_t) world = with_drains(2);
    world->evictions_refused = true;
    struct object *first = add_pod(world, "operator-1", "");
    request(world, deployment(world), K8SD_TO, "revision=7");
    expect_waiting(world, REASON_POD_NOT_EVICTED, "Pod/ns/operator-1");

    world->evictions_refused = false;
    world_remove(world, first);
    add_pod(world, "operator-2", "");
    expect_waiting(world, REASON_SNAP_REFRESHING, "Machine/md-1");
    assert_true(has_pod(world, "operator-2"));
}

static void a_blocked_drain_backs_off_and_one_that_moves_does_not(void **state)
{
    (void)state;
    g_autoptr(world_t) world = with_drains(2);
    world->evictions_refused = true;
    struct object *pod = add_pod(world, "database", "");
    request(world, deployment(world), K8SD_TO, "revision=7");
    assert_int_equal(world->again_ms, SECOND_MS);
    pass_time(world, 10 * SECOND_MS);
    assert_int_equal(world->again_ms, 5 * SECOND_MS);
    pass_time(world, MINUTE_MS);
    assert_int_equal(world->again_ms, 10 * SECOND_MS);

    world_patch(world, pod, "{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}}");
    expect_waiting(world, REASON_POD_TERMINATING, "Pod/ns/database");
    assert_int_equal(world->again_ms, SECOND_MS);
}

static void a_drain_waits_for_a_node_that_could_take_the_pods(void **state)
{
    (void)state;
    static const char *const troubles[] = {
        "{status: {conditions: [{type: Ready, status: 'False'}]}}", "{spec: {unschedulable: true}}",
        "{spec: {taints: [{key: example.com/off, effect: NoSchedule}]}, status: {conditions: null}}"
    };
    for (size_t i = 0; i < G_N_ELEMENTS(troubles); i++) {
        g_autoptr(world_t) world = with_drains(2);
        struct object *other = world_find(world, &node_resource, "md-2");
        add_pod(world, "web", "");
        world_patch(world, other, "%s", troubles[i]);
        request(world, deployment(world), K8SD_TO, "revision=7");
        expect_waiting(world, REASON_NO_ROOM_TO_DRAIN, "Node/md-2");
        assert_true(has_pod(world, "web"));

        world_patch(world, other, "{spec: null, status: {conditions: [{type: Ready, status: 'True'}]}}");
        expect_waiting(world, REASON_SNAP_REFRESHING, "Machine/md-1");
        assert_false(has_pod(world, "web"));
    }
}

static void a_drain_that_is_skipped_says_so(void **state)
{
    (void)state;
    g_autoptr(world_t) world = with_drains(1);
    world_annotate(world, deployment(world), K8SD_TO, "revision=7");
    g_autofree char *events = world_settle(world);
    expect_part(events, "InPlaceUpgradeWarning: Machine md-1: its node is not drained, as no other node could ever "
                        "take its pods [DrainSkipped]");
}

static void a_machine_that_excludes_draining_keeps_its_pods(void **state)
{
    (void)state;
    g_autoptr(world_t) world = with_drains(2);
    add_pod(world, "web", "");
    world_annotate(world, machine(world, "md-1"), ANNOTATION_EXCLUDE_DRAINING, "");
    request(world, deployment(world), K8SD_TO, "revision=7");
    expect_waiting(world, REASON_SNAP_REFRESHING, "Machine/md-1");
    assert_true(has_pod(world, "web"));
    assert_null(json_peek(world_find(world, &node_resource, "md-1")->json, "spec.unschedulable"));
}

static void labels_and_rules_are_followed_as_cluster_api_does(void **state)
{
    (void)state;
    g_autoptr(world_t) world = with_drains(2);
    world_add(world, &world_drain_rules, "a-elsewhere",
              "{spec: {drain: {behavior: Skip}, machines: [{clusterSelector: {matchLabels: {other: cluster}}}]}}");
    world_add(world, &world_drain_rules, "b-keep",
              "{spec: {drain: {behavior: Skip}, pods: [{selector: {matchLabels: {app: agent}}}],"
              " machines: [{selector: {matchLabels: {" LABEL_DEPLOYMENT_NAME ": md}}}]}}");
    world_add(world, &world_drain_rules, "c-last",
              "{spec: {drain: {behavior: Drain, order: 100}, pods: [{selector: {matchLabels: {tier: storage}}}]}}");
    add_pod(world, "agent", "app: agent, tier: storage");
    add_pod(world, "labelled", LABEL_DRAIN ": skip");
    add_pod(world, "storage", "tier: storage");
    add_pod(world, "web", "");
    struct object *batch = add_pod(world, "batch", LABEL_DRAIN ": wait-completed, tier: storage");

    request(world, deployment(world), K8SD_TO, "revision=7");
    expect_waiting(world, REASON_POD_NOT_COMPLETED, "Pod/ns/batch");
    assert_false(has_pod(world, "web"));
    assert_true(has_pod(world, "storage"));

    world_patch(world, batch, "{status: {phase: Succeeded}}");
    expect_waiting(world, REASON_SNAP_REFRESHING, "Machine/md-1");
    assert_false(has_pod(world, "storage"));
    assert_true(has_pod(world, "agent") && has_pod(world, "labelled") && has_pod(world, "batch"));
}

static void a_long_drain_leaves_the_job_all_of_its_time(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, "{inPlace: {job: {image: x}}}");
    world->evictions_refused = true;
    world_add(world, &pod_resource, "web", "{spec: {nodeName: cp-1}}");
    world_patch(world, world->cluster, "{spec: {topology: {version: " NEW_VERSION "}}}");
    request(world, world->cluster, CAPSTAN_STEP,
            "{\"id\":\"v1.33.2\",\"state\":\"in-progress\",\"value\":\"v1.33.2\",\"way\":\"topology\"}");
    world->evictions_refused = false;
    pass_time(world, 30 * MINUTE_MS - SECOND_MS);

    struct claim *claim = claim_parse(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM));
    assert_int_equal(
        json_integer_or(world_find(world, &job_resource, claim->job)->json, "spec.activeDeadlineSeconds", 0), 1800);
    claim_free(claim);
    pass_time(world, 29 * MINUTE_MS);
    expect_text(annotation(world->cluster, K8SD_STATUS), "in-progress");
    pass_time(world, MINUTE_MS);
    expect_waiting(world, REASON_TIMED_OUT, NULL);
}

static void a_drained_worker_waits_for_a_control_plane_that_has_fallen_ill(void **state)
{
    (void)state;
    g_autoptr(world_t) world = with_drains(2);
    world->evictions_refused = true;
    add_pod(world, "web", "");
    request(world, deployment(world), K8SD_TO, "revision=7");
    world->evictions_refused = false;
    world_set_node(world, "cp-1", OLD_VERSION, false);
    world_copy_status(world, "cp-1");
    expect_waiting(world, REASON_NODE_NOT_READY, "Machine/cp-1");
    expect_text(annotation(machine(world, "md-1"), K8SD_TO), NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pod_that_comes_back_is_not_evicted_again),
        cmocka_unit_test(a_blocked_drain_backs_off_and_one_that_moves_does_not),
        cmocka_unit_test(a_drain_waits_for_a_node_that_could_take_the_pods),
        cmocka_unit_test(a_drain_that_is_skipped_says_so),
        cmocka_unit_test(a_machine_that_excludes_draining_keeps_its_pods),
        cmocka_unit_test(labels_and_rules_are_followed_as_cluster_api_does),
        cmocka_unit_test(a_long_drain_leaves_the_job_all_of_its_time),
        cmocka_unit_test(a_drained_worker_waits_for_a_control_plane_that_has_fallen_ill),
    };
    return cmocka_run_group_tests_name("drain", tests, NULL, NULL);
}
