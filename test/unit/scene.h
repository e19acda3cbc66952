/* One Cluster and its addon "app", where plans are applied and CAAPH's reports are made up. */
#pragma once

#include "capstan/addons/decide.h"
#include "capstan/addons/facts.h"

#define AT(version) "ChartName: app\nChartVersion: " version "\nRepositoryURL: https://charts.test\n"
#define READY "conditions: [{type: Ready, status: 'True'}, {type: HelmReleaseReady, status: 'True'}]"
#define FAILING                                                                                                        \
    "conditions: [{type: HelmReleaseReady, status: 'False', reason: HelmInstallOrUpgradeFailed, message: 503}]"

struct scene {
    const char *catalog;
    bool catalog_missing;
    const char *entry;
    const char *chart;     /* its member of addons.charts, or NULL */
    const char *dependant; /* the entry of a second addon */
    const char *read_error;
    char *version;
    const char *cluster; /* a merge patch of it, or NULL */
    struct group control_plane;
    struct machine machine;
    const char *policy; /* the spec of a RolloutPolicy that selects it, in YAML; or NULL */
    bool paused;
    bool uninitialized;
    bool hosted; /* the control plane has no Machines */
    json_t *proxy;
    json_t *dependant_proxy;
    json_t *other;
    json_t *release;
    const char *source;  /* a Secret, in YAML. With it the workload cluster has been read, and has no copy */
    bool source_pending; /* ... unless this is set: then neither has been asked for yet */
    struct recheck recheck;
    struct addons_status *decision;
};

int scene_set_up(void **state);
int scene_tear_down(void **state);
#define IN_A_SCENE(test) cmocka_unit_test_setup_teardown(test, scene_set_up, scene_tear_down)

json_t *scene_parse(const char *text);

/* A merge patch, in YAML. */
void scene_edit(json_t *object, const char *patch_text);

/* The status of the first addon of a new decision. */
const struct addon_status *scene_decide(struct scene *scene);

/* Gives the proxy a release proxy of its spec, with this status. */
void caaph_reports(struct scene *scene, const char *status);

/* Each of these three decides. The second applies the write, and the third also has CAAPH succeed. */
void expect_idle(struct scene *scene, enum addon_state state, const char *detail);
void expect_write(struct scene *scene, const char *change);
void expect_deployment(struct scene *scene, const char *change);

void deploy_entry(struct scene *scene, const char *entry, const char *change);
void expect_warning(const struct scene *scene, const char *reason);
