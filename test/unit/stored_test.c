/* Records as released builds have stored them. Add samples here, and never edit one. */
#include "world.h"

#include "capstan/base/json.h"
#include "capstan/capi/names.h"
#include "expect.h"

/* Written again, a record differs by its format alone. */
static void expect_same_but_for_format(const char *again, const char *sample)
{
    json_auto_t *expected = json_loads(sample, 0, NULL);
    json_object_set_new(expected, "format", json_integer(STORED_FORMAT));
    g_autofree char *text = json_to_text(expected);
    expect_text(again, text);
}

static void a_claim_is_read_whole(void **state)
{
    (void)state;
    static const char *const samples[] = {
        "{\"drain\":false,\"first\":true,\"from\":\"v1.32.1\",\"option\":\"revision=7\",\"phase\":\"executing\","
        "\"run\":\"a\",\"since\":\"2027-01-15T08:00:00.000Z\",\"timeoutMs\":120000}",
        "{\"drain\":true,\"failure\":\"f\",\"first\":false,\"from\":\"v1.32.1\",\"job\":\"j\",\"phase\":\"failed\","
        "\"ready\":\"2027-01-15T08:00:01.000Z\",\"retry\":\"1\",\"run\":\"v1.33.2\",\"since\":\"2027-01-15T08:00:00."
        "000Z\",\"timeoutMs\":1000,\"version\":"
        "\"v1.33.2\"}",
        "{\"drain\":false,\"first\":true,\"from\":\"v1.32.1\",\"heartbeat\":\"2027-01-15T08:00:00.123456Z\","
        "\"option\":\"revision=7\",\"phase\":\"executing\",\"ready\":\"2027-01-15T08:00:01.000Z\",\"run\":\"a\","
        "\"since\":\"2027-01-15T08:00:00.000Z\",\"timeoutMs\":120000}",
        "{\"drain\":true,\"first\":false,\"format\":2,\"from\":\"v1.32.1\",\"job\":\"j\",\"message\":\"m\",\"object\":"
        "\"Pod/ns/web\","
        "\"phase\":\"draining\",\"pods\":\"4b5e57f6\",\"reason\":\"PodNotEvicted\",\"run\":\"v1.33.2\","
        "\"since\":\"2027-01-15T08:00:00.000Z\",\"timeoutMs\":1000,\"unknown\":{\"kept\":[1]},\"version\":\"v1.33.2\"}",
        "{\"bootID\":\"b\",\"drain\":true,\"first\":false,\"format\":2,\"job\":\"j\",\"jobDone\":true,\"maintenance\":"
        "\"os-1\",\"phase\":\"executing\",\"reboot\":\"Always\",\"rebooting\":true,\"run\":\"maintenance/"
        "os-1\",\"since\":\"2027-01-15T08:00:00.000Z\",\"timeoutMs\":1000}",
        "{\"drain\":true,\"first\":false,\"format\":2,\"healthy\":\"2027-01-15T08:00:00.000Z\",\"installed\":true,"
        "\"interim\":true,\"job\":\"j\",\"kubeadm\":true,\"phase\":\"verifying\",\"run\":\"a\",\"since\":\"2027-01-"
        "15T08:00:00.000Z\",\"timeoutMs\":1000,\"version\":\"v1.33.0\"}",
        "{\"drain\":false,\"first\":false,\"format\":2,\"job\":\"j\",\"phase\":\"executing\",\"repeats\":true,"
        "\"run\":\"a\",\"since\":\"2027-01-15T08:00:00.000Z\",\"timeoutMs\":1000,\"version\":\"v1.33.0\"}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        struct claim *claim = claim_parse(samples[i]);
        g_autofree char *again = claim_format(claim);
        assert_true(claim->stored.understood);
        expect_same_but_for_format(again, samples[i]);
        claim_free(claim);
    }
}

static void an_operation_is_read_whole(void **state)
{
    (void)state;
    char request[] = "{\"id\":\"a\",\"retry\":\"1\",\"spent\":\"revision=6\",\"state\":\"failed\",\"value\":\"revision="
                     "7\",\"way\":\"k8sd\"}";
    char step[] = "{\"id\":\"v1.33.2\",\"state\":\"in-progress\",\"value\":\"v1.33.2\",\"way\":\"topology\"}";
    char waiting[] = "{\"format\":2,\"id\":\"a\",\"notBefore\":\"2027-01-15T08:00:00.000Z\",\"reason\":\"SnapFailed\","
                     "\"state\":\"failed\",\"unknown\":1,\"value\":\"revision=7\",\"way\":\"capstan\"}";
    const char *const samples[] = { request, step, waiting };
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        struct operation_record *record =
            operation_record_parse(samples[i], samples[i] == step ? KEY_STEP : KEY_REQUEST);
        g_autofree char *again = operation_record_format(record);
        assert_true(record->stored.understood);
        expect_same_but_for_format(again, samples[i]);
        operation_record_free(record);
    }
}

static void a_maintenance_and_a_catch_up_are_read_only_under_their_own_keys(void **state)
{
    (void)state;
    static const char *const samples[] = {
        [KEY_MAINTENANCE] = "{\"format\":2,\"id\":\"maintenance/"
                            "os-1\",\"state\":\"in-progress\",\"value\":\"os-1\",\"way\":\"maintenance\"}",
        [KEY_CATCH_UP] = "{\"format\":2,\"id\":\"a\",\"state\":\"failed\",\"value\":\"v1.33.2\",\"way\":\"catch-up\"}",
    };
    for (enum operation_key own = KEY_MAINTENANCE; own <= KEY_CATCH_UP; own++) {
        for (enum operation_key key = KEY_REQUEST; key <= KEY_CATCH_UP; key++) {
            struct operation_record *record = operation_record_parse(samples[own], key);
            g_autofree char *again = operation_record_format(record);
            assert_int_equal(record->stored.understood, key == own);
            expect_text(again, samples[own]);
            operation_record_free(record);
        }
    }
}

static void checkpoints_are_read_whole(void **state)
{
    (void)state;
    static const char sample[] =
        "{\"format\":2,\"points\":[{\"done\":true,\"passed\":\"ceph\",\"point\":\"beforeUpgrade\",\"run\":\"v1.33.2\"},"
        "{\"check\":\"backup\",\"job\":\"j\",\"jobSeen\":true,\"message\":\"m\",\"object\":\"Job/"
        "j\",\"point\":\"beforeWorkers\",\"reason\":\"CheckFailed\",\"retry\":\"1\",\"run\":\"v1.33.2\",\"since\":"
        "\"2027-01-15T08:00:00.000Z\",\"unknown\":1}]}";
    struct checkpoints *checkpoints = checkpoints_parse(sample);
    g_autofree char *again = checkpoints_format(checkpoints);
    assert_true(checkpoints->stored.understood);
    expect_text(again, sample);
    checkpoints_free(checkpoints);
}

static void a_value_that_was_carried_out_stays_so(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 0, NULL);
    world_annotate(world, world->cluster, CAPSTAN_TO, "revision=7");
    world_annotate(world, world->cluster, CAPSTAN_REQUEST,
                   "{\"id\":\"a\",\"state\":\"done\",\"value\":\"revision=7\",\"way\":\"capstan\"}");
    const int64_t before = world->revision;
    g_free(world_settle(world));
    assert_int_equal(world->revision, before);
}

/* A shape hashed otherwise than before would keep a control plane paused across an upgrade of Capstan. */
static void a_hand_over_goes_on(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 0, "{inPlace: {}}");
    world_annotate(world, world->cluster, CAPSTAN_STEP,
                   "{\"id\":\"v1.32.1\",\"state\":\"in-progress\",\"value\":\"v1.32.1\",\"way\":\"topology\"}");
    world_annotate(world, world->control_plane, ANNOTATION_PAUSED, "capstan");
    world_annotate(
        world, world->control_plane, CAPSTAN_HAND_OVER,
        "{\"copied\":\"2027-01-15T07:00:00.000Z\",\"shape\":\"machineTemplate=767a2a184b24\",\"version\":\"v1.32.1\"}");
    g_free(world_settle(world));
    expect_text(annotation(world->control_plane, ANNOTATION_PAUSED), NULL);
    expect_text(annotation(world->cluster, K8SD_STATUS), "done");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_claim_is_read_whole),
        cmocka_unit_test(an_operation_is_read_whole),
        cmocka_unit_test(a_maintenance_and_a_catch_up_are_read_only_under_their_own_keys),
        cmocka_unit_test(checkpoints_are_read_whole),
        cmocka_unit_test(a_value_that_was_carried_out_stays_so),
        cmocka_unit_test(a_hand_over_goes_on),
    };
    return cmocka_run_group_tests_name("stored", tests, NULL, NULL);
}
