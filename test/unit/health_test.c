/* One definition of healthy decides whether a Machine is done, whether the next starts, and what the status says. */
#include "upgrading.h"

#include "capstan/base/json.h"
#include "capstan/base/version.h"

#define CONDITIONS(list) "{status: {v1beta2: {conditions: [" list "]}}}"

/* With the control plane's step recorded, and cp-1's Job running. */
static struct world *running_a_job(int control_planes, const char *version)
{
    struct world *world = world_new(control_planes, 1, "{inPlace: {job: {image: x}, drain: false}}");
    world_patch(world, world->cluster, "{spec: {topology: {version: '%s'}}}", version);
    g_autofree char *step =
        g_strdup_printf("{\"id\":\"%1$s\",\"state\":\"in-progress\",\"value\":\"%1$s\",\"way\":\"topology\"}", version);
    world_annotate(world, world->cluster, CAPSTAN_STEP, step);
    return world;
}

static void end_job(struct world *world, const char *name, const char *kubelet)
{
    struct claim *claim = claim_parse(annotation(machine(world, name), CAPSTAN_CLAIM));
    world_patch(world, world_find(world, &job_resource, claim->job),
                "{status: {conditions: [{type: Complete, status: 'True'}]}}");
    claim_free(claim);
    world_set_node(world, name, kubelet, true);
    world_copy_status(world, name);
}

static void a_job_is_done_only_once_its_node_shows_that_it_is_well(void **state)
{
    (void)state;
    g_autoptr(world_t) world = running_a_job(3, NEW_VERSION);
    settle(world);
    end_job(world, "cp-1", NEW_VERSION);
    world_heartbeat(world, "cp-1");
    world_set_node(world, "cp-1", NEW_VERSION, false); /* which its Machine does not show yet */
    expect_waiting(world, REASON_NODE_NOT_READY, "Machine/cp-1");

    world_set_node(world, "cp-1", NEW_VERSION, true);
    expect_waiting(world, REASON_AWAITING_HEARTBEAT, "Machine/cp-1");
    world_heartbeat(world, "cp-1");
    world_patch(world, machine(world, "cp-1"), CONDITIONS("{type: APIServerPodHealthy, status: 'False'}"));
    expect_waiting(world, REASON_COMPONENT_UNHEALTHY, "Machine/cp-1");

    /* The provider's word may be stale, so the pod itself has to be there, and ready. */
    world_patch(world, machine(world, "cp-1"), CONDITIONS("{type: APIServerPodHealthy, status: 'True'}"));
    expect_waiting(world, REASON_STATIC_POD_NOT_READY, "Machine/cp-1");
    struct object *pod = world_add(world, &pod_resource, "kube-apiserver-cp-1", "{spec: {nodeName: cp-1}}");
    expect_waiting(world, REASON_STATIC_POD_NOT_READY, "Machine/cp-1");
    expect_text(annotation(machine(world, "cp-2"), CAPSTAN_CLAIM), NULL);

    world_patch(world, pod, "{status: {conditions: [{type: Ready, status: 'True'}]}}");
    settle(world);
    expect_text(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), NULL);
    assert_non_null(annotation(machine(world, "cp-2"), CAPSTAN_CLAIM));
}

static void no_machine_starts_beside_a_peer_in_doubt(void **state)
{
    (void)state;
    static const struct {
        const char *peer;
        enum reason reason;
    } rows[] = {
        { CONDITIONS("{type: HealthCheckSucceeded, status: 'False'}, {type: OwnerRemediated, status: 'False'}"),
          REASON_MARKED_FOR_REMEDIATION },
        { "{metadata: {annotations: {" ANNOTATION_REMEDIATE ": ''}}}", REASON_MARKED_FOR_REMEDIATION },
        { CONDITIONS("{type: EtcdMemberHealthy, status: Unknown}"), REASON_COMPONENT_UNHEALTHY },
        { CONDITIONS("{type: SchedulerPodHealthy, status: 'False'}"), REASON_COMPONENT_UNHEALTHY },
        { CONDITIONS("{type: Paused, status: 'True'}"), REASON_MACHINE_PAUSED },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = running_a_job(3, NEW_VERSION);
        world_patch(world, machine(world, "cp-3"), "%s", rows[i].peer);
        expect_waiting(world, rows[i].reason, "Machine/cp-3");
        expect_text(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), NULL);
    }
}

static void a_worker_that_dies_after_its_upgrade_stops_the_next_group(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, NULL);
    static const char *const later[] = { "me", "mf" };
    for (size_t i = 0; i < G_N_ELEMENTS(later); i++) {
        world_add(world, &world_deployments, later[i], "{}");
        world_patch(world, world_add_machine(world, later[i], OLD_VERSION),
                    "{metadata: {labels: {" LABEL_DEPLOYMENT_NAME ": %s}}}", later[i]);
    }
    request(world, world->cluster, K8SD_TO, OPTION);
    finish(world, "cp-1", NEW_VERSION);
    finish(world, "md-1", NEW_VERSION);
    world_set_node(world, "md-1", NEW_VERSION, false);
    world_copy_status(world, "md-1");

    finish(world, "me", NEW_VERSION);
    expect_waiting(world, REASON_NODE_NOT_READY, "Machine/md-1");
    expect_text(annotation(machine(world, "mf"), CAPSTAN_CLAIM), NULL);
}

static void a_suffix_counts_where_the_kubelet_carries_one_like_it(void **state)
{
    (void)state;
    static const struct {
        const char *kubelet;
        const char *wanted;
        enum version_order order;
    } rows[] = {
        { "v1.34.0-rc.1", "v1.34.0", VERSION_BEHIND },
        { "v1.34.0-rc.1", "v1.34.0-rc.2", VERSION_BEHIND },
        { "v1.34.0-beta.3", "v1.34.0-rc.1", VERSION_BEHIND },
        { "v1.34.0", "v1.34.0-rc.1", VERSION_REACHED },
        { "v1.34.0-rc.1", "v1.34", VERSION_REACHED },
        { "v1.34.0+dist1", "v1.34.0+dist2", VERSION_BEHIND },
        { "v1.34.0+dist10", "v1.34.0+dist9", VERSION_REACHED },
        { "v1.34.0+vmware.1-fips.2", "v1.34.0+vmware.2-fips.1", VERSION_BEHIND },
        { "v1.34.0+k3s1", "v1.34.0+k3s1", VERSION_REACHED },
        { "v1.34.0+k3s1", "v1.34.0", VERSION_REACHED },
        { "v1.34.0+k0s", "v1.34.0+k0s.0", VERSION_UNCLEAR },
        { "v1.34.0-eks-4f4795d", "v1.34.0-eks-1-34-9", VERSION_UNCLEAR },
        { "v1.34.0", "v1.34.0+os.1", VERSION_UNCLEAR },
        { "v1.34.1", "v1.34.0+os.1", VERSION_REACHED },
        { NULL, "v1.34.0", VERSION_BEHIND },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        assert_int_equal(version_text_order(rows[i].kubelet, rows[i].wanted), rows[i].order);
}

static void another_build_is_installed_and_judged_by_the_node(void **state)
{
    (void)state;
    static const struct {
        const char *before;
        const char *wanted;
        const char *after; /* NULL for a kubelet that can show no difference */
    } rows[] = {
        { "v1.32.1-rc.1", "v1.32.1", "v1.32.1" },
        { "v1.32.1+dist1", "v1.32.1+dist2", "v1.32.1+dist2" },
        { "v1.32.1+k0s", "v1.32.1+k0s.1", NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(world_t) world = running_a_job(1, rows[i].wanted);
        world_patch(world, world->control_plane, "{spec: {version: '%s'}}", rows[i].before);
        world_set_node(world, "cp-1", rows[i].before, true);
        world_copy_status(world, "cp-1");
        settle(world);
        end_job(world, "cp-1", rows[i].before);
        if (rows[i].after) {
            expect_waiting(world, REASON_KUBELET_BEHIND, "Machine/cp-1");
            end_job(world, "cp-1", rows[i].after);
        }
        settle(world);
        expect_text(annotation(machine(world, "cp-1"), CAPSTAN_LAST_UPGRADE), rows[i].wanted);
        expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);
    }
}

static void a_record_that_is_not_understood_holds_and_stays(void **state)
{
    (void)state;
    static const char *const claims[] = {
        "{\"format\":3,\"phase\":\"executing\",\"run\":\"a\",\"option\":\"revision=7\"}",
        "{\"phase\":\"rebooting\",\"run\":\"a\",\"option\":\"revision=7\"}",
        "no JSON",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(claims); i++) {
        g_autoptr(world_t) world = world_new(1, 2, NULL);
        struct object *node = world_find(world, &node_resource, "md-2");
        world_patch(world, node,
                    "{spec: {unschedulable: true}, metadata: {annotations: {" CAPSTAN_CORDONED ": 'true'}}}");
        world_annotate(world, machine(world, "md-2"), ANNOTATION_SKIP_REMEDIATION, MARK_OURS);
        world_annotate(world, machine(world, "md-2"), CAPSTAN_CLAIM, claims[i]);
        expect_waiting(world, REASON_RECORD_NOT_UNDERSTOOD, "Machine/md-2");

        request(world, world->cluster, K8SD_TO, OPTION);
        pass_time(world, HOUR_MS);
        expect_waiting(world, REASON_RECORD_NOT_UNDERSTOOD, "Machine/md-2");
        expect_text(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM), NULL);
        expect_text(annotation(machine(world, "md-2"), CAPSTAN_CLAIM), claims[i]);
        expect_text(annotation(machine(world, "md-2"), ANNOTATION_SKIP_REMEDIATION), MARK_OURS);
        assert_true(json_is_true(json_peek(node->json, "spec.unschedulable")));
    }
}

static void a_step_that_is_not_understood_keeps_the_provider_paused(void **state)
{
    (void)state;
    static const char step[] =
        "{\"format\":3,\"id\":\"v1.33.2\",\"state\":\"in-progress\",\"value\":\"v1.33.2\",\"way\":\"topology\"}";
    g_autoptr(world_t) world = running_a_job(1, NEW_VERSION);
    settle(world);
    end_job(world, "cp-1", NEW_VERSION);
    settle(world);
    request(world, world->cluster, CAPSTAN_STEP, step);
    expect_waiting(world, REASON_RECORD_NOT_UNDERSTOOD, "Cluster/c");
    expect_text(annotation(world->cluster, CAPSTAN_STEP), step);
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);

    world_patch(world, world->cluster, "{metadata: {deletionTimestamp: now}}");
    settle(world);
    g_autofree char *mark = world_mark_left(world);
    expect_text(mark, NULL);
}

static void a_machine_that_is_left_paused_is_touched(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    request(world, world->cluster, K8SD_TO, OPTION);
    world_patch(world, machine(world, "cp-1"), CONDITIONS("{type: Paused, status: 'True'}"));
    settle(world);
    g_autofree char *first = g_strdup(annotation(machine(world, "cp-1"), CAPSTAN_WOKEN));
    assert_non_null(first);
    pass_time(world, MINUTE_MS);
    assert_string_not_equal(annotation(machine(world, "cp-1"), CAPSTAN_WOKEN), first);

    world_patch(world, machine(world, "cp-1"), CONDITIONS("{type: Paused, status: 'False'}"));
    finish(world, "cp-1", NEW_VERSION);
    g_autofree char *mark = world_mark_left(world);
    expect_text(mark, NULL);
}

static void a_failed_job_shows_the_end_of_its_log_and_what_to_run(void **state)
{
    (void)state;
    g_autoptr(world_t) world = running_a_job(1, NEW_VERSION);
    settle(world);
    struct claim *claim = claim_parse(annotation(machine(world, "cp-1"), CAPSTAN_CLAIM));
    world_patch(world, world_find(world, &job_resource, claim->job),
                "{status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}}");
    claim_free(claim);
    g_autofree char *noise = g_strnfill(2000, 'x');
    world_patch(world, world_add(world, &world_job_pods, "pod", "{}"),
                "{metadata: {namespace: " JOB_NAMESPACE ", labels: {" LABEL_JOB
                ": j}}, spec: {nodeName: cp-1}, status: {containerStatuses: "
                "[{state: {terminated: {exitCode: 1, message: \"%s\\npreflight\\n\\e[31metcd is down\\n\"}}}]}}",
                noise);

    expect_waiting(world, REASON_JOB_FAILED, NULL);
    const char *message = annotation(world->cluster, CAPSTAN_MESSAGE);
    expect_part(message, "BackoffLimitExceeded, exit code 1; its log ends \"preflight| [31metcd is down\"");
    expect_part(message, "`capstan retry c -n ns` tries again");
    expect_part(message, "`kubectl annotate --overwrite clusters.cluster.x-k8s.io c -n ns capstan/skip=" NEW_VERSION
                         ":in-place` gives up, and has the provider replace");
}

static void a_paused_provider_proves_nothing_of_etcd(void **state)
{
    (void)state;
    g_autoptr(world_t) world = running_a_job(3, NEW_VERSION);
    world_patch(world, machine(world, "cp-3"), CONDITIONS("{type: EtcdMemberHealthy, status: 'True'}"));
    world_annotate(world, world->control_plane, ANNOTATION_PAUSED, "");
    expect_waiting(world, REASON_MACHINE_PAUSED, "Plane/cp");

    /* Its own pause, for a version that was never written, Capstan ends. */
    world_annotate(world, world->control_plane, ANNOTATION_PAUSED, MARK_OURS);
    request(world, world->control_plane, CAPSTAN_HAND_OVER, "{\"version\":\"v1.33.1\",\"shape\":\"\"}");
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), NULL);
    expect_waiting(world, REASON_JOB_STARTING, NULL);
}

static void a_health_check_that_no_longer_looks_holds_nothing(void **state)
{
    (void)state;
    g_autoptr(world_t) world = running_a_job(3, NEW_VERSION);
    world_patch(world, machine(world, "cp-3"), CONDITIONS("{type: HealthCheckSucceeded, status: 'False'}"));
    expect_waiting(world, REASON_MARKED_FOR_REMEDIATION, "Machine/cp-3");
    world_annotate(world, machine(world, "cp-3"), ANNOTATION_SKIP_REMEDIATION, "");
    expect_waiting(world, REASON_JOB_STARTING, NULL);
}

static void a_new_machine_that_is_left_paused_is_touched_with_no_upgrade_open(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = world_new(1, 1, "{inPlace: {}}");
    world_patch(world, machine(world, "md-1"), CONDITIONS("{type: Paused, status: 'True'}"));
    settle(world);
    expect_text(annotation(machine(world, "md-1"), CAPSTAN_WOKEN), NULL);
    world_patch(world, machine(world, "md-1"), "{status: {nodeInfo: null}}");
    settle(world);
    assert_non_null(annotation(machine(world, "md-1"), CAPSTAN_WOKEN));
}

static void renew_at(struct world *world, const char *time)
{
    world_heartbeat(world, "cp-1");
    world_patch(world, world_find(world, &heartbeat_resource, "cp-1"), "{spec: {renewTime: '2027-01-15T%sZ'}}", time);
}

static void a_kubelet_that_started_in_an_outage_owes_two_heartbeats(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = running_a_job(3, NEW_VERSION);
    settle(world);
    end_job(world, "cp-1", NEW_VERSION);
    world_patch(world, machine(world, "cp-1"), CONDITIONS("{type: EtcdMemberHealthy, status: 'True'}"));
    world_patch(world, world_find(world, &node_resource, "cp-1"),
                "{status: {conditions: [{type: Ready, status: 'True', lastHeartbeatTime: '2027-01-15T08:00:19Z'}]}}");
    renew_at(world, "08:00:00.500000"); /* the old kubelet's */
    expect_waiting(world, REASON_AWAITING_HEARTBEAT, "Machine/cp-1");
    renew_at(world, "08:00:20.500000");
    expect_waiting(world, REASON_AWAITING_HEARTBEAT, "Machine/cp-1");
    renew_at(world, "08:00:24.000000"); /* it has started once more */
    expect_waiting(world, REASON_AWAITING_HEARTBEAT, "Machine/cp-1");
    renew_at(world, "08:00:34.000000");
    settle(world);
    expect_text(annotation(machine(world, "cp-1"), CAPSTAN_LAST_UPGRADE), NEW_VERSION);
}

static void after_an_outage_a_kubelet_gets_time_to_report_its_pods(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = running_a_job(3, NEW_VERSION);
    settle(world);
    end_job(world, "cp-1", NEW_VERSION);
    world_patch(world, machine(world, "cp-1"), CONDITIONS("{type: EtcdMemberHealthy, status: 'True'}"));
    renew_at(world, "08:00:00.500000");
    expect_waiting(world, REASON_AWAITING_HEARTBEAT, "Machine/cp-1");
    world->workload_down = true;
    expect_waiting(world, REASON_WORKLOAD_UNREACHABLE, "Machine/cp-1");

    world->now_ms += 10 * SECOND_MS;
    world->workload_down = false;
    expect_waiting(world, REASON_AWAITING_HEARTBEAT, "Machine/cp-1");
    renew_at(world, "08:00:10.500000");
    expect_waiting(world, REASON_AWAITING_HEARTBEAT, "Machine/cp-1");
    pass_time(world, 10 * SECOND_MS);
    expect_text(annotation(machine(world, "cp-1"), CAPSTAN_LAST_UPGRADE), NEW_VERSION);
}

static void no_provider_is_paused_as_it_is_about_to_make_a_machine(void **state G_GNUC_UNUSED)
{
    g_autoptr(world_t) world = running_a_job(1, NEW_VERSION);
    settle(world);
    end_job(world, "cp-1", NEW_VERSION);
    world_patch(world, world->control_plane, "{spec: {replicas: 2}}");
    expect_waiting(world, REASON_REPLICAS_DIFFER, "Plane/cp");
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), NULL);
    world_add_machine(world, "cp-2", NEW_VERSION);
    settle(world);
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), MARK_OURS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_is_done_only_once_its_node_shows_that_it_is_well),
        cmocka_unit_test(no_machine_starts_beside_a_peer_in_doubt),
        cmocka_unit_test(a_worker_that_dies_after_its_upgrade_stops_the_next_group),
        cmocka_unit_test(a_suffix_counts_where_the_kubelet_carries_one_like_it),
        cmocka_unit_test(another_build_is_installed_and_judged_by_the_node),
        cmocka_unit_test(a_record_that_is_not_understood_holds_and_stays),
        cmocka_unit_test(a_step_that_is_not_understood_keeps_the_provider_paused),
        cmocka_unit_test(a_machine_that_is_left_paused_is_touched),
        cmocka_unit_test(a_failed_job_shows_the_end_of_its_log_and_what_to_run),
        cmocka_unit_test(a_paused_provider_proves_nothing_of_etcd),
        cmocka_unit_test(a_health_check_that_no_longer_looks_holds_nothing),
        cmocka_unit_test(a_new_machine_that_is_left_paused_is_touched_with_no_upgrade_open),
        cmocka_unit_test(a_kubelet_that_started_in_an_outage_owes_two_heartbeats),
        cmocka_unit_test(after_an_outage_a_kubelet_gets_time_to_report_its_pods),
        cmocka_unit_test(no_provider_is_paused_as_it_is_about_to_make_a_machine),
    };
    return cmocka_run_group_tests_name("health", tests, NULL, NULL);
}
