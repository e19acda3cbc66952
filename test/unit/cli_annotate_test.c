/* What `capstan approve`, `hold` and `resume` write. */
#include "upgrading.h"

#include "expect_edit.h"

#define SIGN_OFF "{name: sign-off, when: [beforeWorkers], approval: {}}"
#define GO_AHEAD "{name: go, when: [beforeUpgrade], approval: {}}"
#define SNAP "{inPlace: {}}"

static struct world *configured(const char *config)
{
    struct world *world = world_new(1, 1, NULL);
    world_annotate(world, world->cluster, CAPSTAN_CONFIG, config);
    return world;
}

static void approve_gives_only_what_is_named_or_alone_awaited(void **state)
{
    (void)state;
    g_autoptr(world_t) world = configured("upgrade: {checks: [" GO_AHEAD ", " SIGN_OFF "]}");
    expect_edit(world, &approve_annotator, NULL, true, "[same]|no approval is awaited|TARGET:NAME");
    expect_edit(world, &approve_annotator, "go", true, "[same]|no open upgrade");
    expect_edit(world, &approve_annotator, "a:go,b:go", true, "[same]|not one TARGET:NAME");
    expect_edit(world, &approve_annotator, ":go", true, "[same]|not one TARGET:NAME");
    expect_edit(world, &approve_annotator, "old:go", false, "[old:go]|Nothing asks for it yet");

    request(world, world->cluster, K8SD_TO, OPTION);
    expect_edit(world, &approve_annotator, "og", true, "[same]|name one of|" OPTION ":go");
    expect_edit(world, &approve_annotator, NULL, false, "[old:go," OPTION ":go] Approved|!Nothing asks");
    settle(world);
    expect_edit(world, &approve_annotator, "go", false, "[same]|approved already");
    expect_edit(world, &approve_annotator, NULL, true, "[same]|no approval is awaited now|" OPTION ":sign-off");
    expect_edit(world, &approve_annotator, "sign-off", false, "[old:go," OPTION ":go," OPTION ":sign-off]");
}

static void approve_does_not_choose_between_an_upgrade_and_a_maintenance(void **state)
{
    (void)state;
    g_autoptr(world_t) world =
        configured("{upgrade: {checks: [" GO_AHEAD "]}, maintenance: {id: os-1, reboot: Always}}");
    request(world, world->cluster, K8SD_TO, OPTION);
    expect_edit(world, &approve_annotator, "go", true, "[same]|could be any of|os-1:go");
    expect_edit(world, &approve_annotator, "os-1:go", false, "[os-1:go]|!Nothing asks");
}

static void a_hold_keeps_its_reason_until_another_is_given(void **state)
{
    (void)state;
    g_autoptr(world_t) world = world_new(1, 1, SNAP);
    expect_edit(world, &resume_annotator, NULL, false, "[same] It is not on hold");
    expect_edit(world, &hold_annotator, NULL, false, "[] Machines under way finish");
    expect_edit(world, &hold_annotator, "Ceph\n\xff", false, "[Ceph \xef\xbf\xbd]");
    expect_edit(world, &hold_annotator, NULL, false, "[same] It is on hold already: Ceph");
    expect_edit(world, &resume_annotator, NULL, false, "[(nothing)] The hold has ended");

    g_autoptr(world_t) other = world_new(1, 1, NULL);
    expect_edit(other, &hold_annotator, "x", false, "[x] Machines under way finish");
    g_autoptr(snapshot_t) held = world_snapshot(other);
    assert_true(engine_manages(held));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(approve_gives_only_what_is_named_or_alone_awaited),
        cmocka_unit_test(approve_does_not_choose_between_an_upgrade_and_a_maintenance),
        cmocka_unit_test(a_hold_keeps_its_reason_until_another_is_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
