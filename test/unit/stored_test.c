/* Records as released builds have stored them. Add samples here, and never edit one. */
#include "world.h"

#include "capstan/capi/names.h"
#include "expect.h"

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
    };
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        g_autoptr(claim_t) claim = claim_parse(samples[i]);
        g_autofree char *again = claim_format(claim);
        expect_text(again, samples[i]);
    }
}

static void a_run_is_read_whole(void **state)
{
    (void)state;
    char request[] = "{\"id\":\"a\",\"retry\":\"1\",\"spent\":\"revision=6\",\"state\":\"failed\",\"value\":\"revision="
                     "7\",\"way\":\"k8sd\"}";
    char step[] = "{\"id\":\"v1.33.2\",\"state\":\"in-progress\",\"value\":\"v1.33.2\",\"way\":\"topology\"}";
    const struct progress progress = { .request = request, .step = step, .status = "failed" };

    g_autoptr(run_t) requested = run_requested(&progress, true, "1", 0);
    g_autofree char *request_again = run_format(requested);
    expect_text(request_again, request);

    g_autoptr(run_t) stepping = run_of_step(&progress, NULL);
    g_autofree char *step_again = run_format(stepping);
    expect_text(step_again, step);
}

static void a_value_that_was_carried_out_stays_so(void **state)
{
    (void)state;
    const struct progress progress = {
        .capstan_to = "revision=7",
        .request = "{\"id\":\"a\",\"state\":\"done\",\"value\":\"revision=7\",\"way\":\"capstan\"}",
    };
    assert_null(run_requested(&progress, true, NULL, 0));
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
        cmocka_unit_test(a_run_is_read_whole),
        cmocka_unit_test(a_value_that_was_carried_out_stays_so),
        cmocka_unit_test(a_hand_over_goes_on),
    };
    return cmocka_run_group_tests_name("stored", tests, NULL, NULL);
}
