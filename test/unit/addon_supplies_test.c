/* Namespace labels and copied Secrets. */
#include "scene.h"

#include "capstan/base/json.h"

#include "expect.h"

/* A hook has no word from the workload cluster, and must still hold. */
static void no_proxy_is_written_before_its_supplies(void **state)
{
    struct scene *scene = *state;
    scene->entry = AT("1.0.0") "NamespaceLabels: {team: a}";
    expect_idle(scene, ADDON_DEPLOYING, "to reach the workload cluster");
    assert_string_equal(scene_decide(scene)->change, "install 1.0.0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_SCENE(no_proxy_is_written_before_its_supplies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
