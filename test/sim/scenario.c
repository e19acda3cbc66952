/* Chooses a history's Cluster and settings, and creates its objects. */
#include "sim.h"

#include <string.h>

#define CONTROL_PLANE_GROUP "controlplane.cluster.x-k8s.io"

const char *version_of(int minor)
{
    static const char *const versions[] = { "v1.32.1", "v1.33.2", "v1.34.0", "v1.35.0" };
    return versions[minor - OLD_MINOR];
}

const char *channel_of(int minor)
{
    return g_intern_static_string(minor == OLD_MINOR ? "channel=1.32-classic/stable" : NEW_OPTION);
}

static int number_after(const char *text, const char *prefix)
{
    return text && g_str_has_prefix(text, prefix) ? (int)g_ascii_strtoll(text + strlen(prefix), NULL, 10) : 0;
}

int minor_of_version(const char *version)
{
    return number_after(version, "v1.");
}

int minor_of_option(const char *option)
{
    return number_after(option, "channel=1.");
}

json_t *status_with_take(json_t *conditions)
{
    json_t *status = json_pack("{so}", "conditions", conditions);
    return sim.scenario.capi_minor > 10 ? status : json_pack("{so}", "v1beta2", status);
}

static struct scenario choose(struct dice *dice)
{
    static const int capi_minors[] = { 10, 12, 14, 14 };
    static const char *const labels[] = { NULL, "control-plane-ck8s", "control-plane-canonical-kubernetes" };
    struct scenario chosen = { .capi_minor = capi_minors[dice_below(dice, G_N_ELEMENTS(capi_minors))] };
    chosen.by_topology = dice_one_in(dice, 2);
    chosen.by_job = chosen.by_topology && !dice_one_in(dice, 3);
    chosen.kubeadm = chosen.by_job && !dice_one_in(dice, 5);
    chosen.in_place_hooks = chosen.by_topology && chosen.capi_minor >= 12 && !dice_one_in(dice, 4);
    chosen.control_plane_rollout = chosen.kubeadm && chosen.in_place_hooks && dice_one_in(dice, 3);
    chosen.provider_label = chosen.kubeadm ? NULL : labels[dice_below(dice, G_N_ELEMENTS(labels))];
    chosen.standing_orders = chosen.provider_label && dice_one_in(dice, 4);
    chosen.drain = chosen.by_job ? !dice_one_in(dice, 3) : dice_one_in(dice, 3);
    chosen.max_unavailable = dice_one_in(dice, 4) ? 2 : 1;
    chosen.timeout_ms = dice_one_in(dice, 2) ? 3 * MINUTE_MS : 10 * MINUTE_MS;
    chosen.faults_ms = dice_one_in(dice, 16) ? 0 : dice_between(dice, 30 * SECOND_MS, 10 * MINUTE_MS);
    chosen.thorough = dice_one_in(dice, 128);
    return chosen;
}

static unsigned draw_points(struct dice *dice)
{
    if (dice_one_in(dice, 2))
        return 0;
    return dice_one_in(dice, 2) ? 1U << dice_below(dice, POINTS) : (unsigned)dice_below(dice, 1 << POINTS);
}

static struct guards choose_guards(struct dice *dice)
{
    static const int64_t soaks_ms[] = { 0, 0, 0, 0, 20 * SECOND_MS, 2 * MINUTE_MS };
    struct guards chosen = { .holds = !dice_one_in(dice, 3) };
    chosen.windows = dice_one_in(dice, 3);
    chosen.in_berlin = dice_one_in(dice, 8);
    chosen.first_window = dice_below(dice, 4) - 1;
    chosen.soak_ms = soaks_ms[dice_below(dice, G_N_ELEMENTS(soaks_ms))];
    chosen.storage_points = draw_points(dice);
    chosen.storage_times_out = dice_one_in(dice, 2);
    chosen.job_points = draw_points(dice);
    chosen.job_on_node = dice_one_in(dice, 2);
    chosen.approval_points = dice_one_in(dice, 3) ? 1U << dice_below(dice, POINTS) : 0;
    return chosen;
}

static void choose_operations(struct scenario *chosen, struct dice *dice)
{
    chosen->by_own_job = chosen->kubeadm && dice_one_in(dice, 2);
    chosen->joins_behind = dice_one_in(dice, 6);
    chosen->kill_after_each_write = dice_one_in(dice, 32);
    if (dice_one_in(dice, 3))
        chosen->guards = choose_guards(dice);
    chosen->upkeep.asked = dice_one_in(dice, 5);
    chosen->upkeep.reboot = dice_below(dice, REBOOTS_ALWAYS + 1);
    chosen->upkeep.job = chosen->upkeep.reboot == REBOOTS_NEVER || !dice_one_in(dice, 3);
}

bool scenario_is_plain(void)
{
    const struct guards *guards = &sim.scenario.guards;
    return !(guards->holds || guards->windows || guards->soak_ms || guards->storage_points || guards->job_points ||
             guards->approval_points || sim.scenario.upkeep.asked || sim.scenario.joins_behind);
}

static void add_crd(const char *name, const char *new_field, bool in_status)
{
    json_t *schema = json_pack("{s{s{s{s{}}}}}", "properties", in_status ? "status" : "spec", "properties", new_field);
    object_add_take(CRDS, "", name, NULL,
                    json_pack("{s{s[{ss sb s{so}}]}}", "spec", "versions", "name",
                              sim.scenario.capi_minor > 10 ? "v1beta2" : "v1beta1", "served", true, "schema",
                              "openAPIV3Schema", schema));
}

static void add_installation(void)
{
    const struct scenario *scenario = &sim.scenario;
    add_crd("clusterclasses.cluster.x-k8s.io", scenario->capi_minor >= 12 ? "kubernetesVersions" : "patches", false);
    add_crd("machinedeployments.cluster.x-k8s.io", scenario->capi_minor >= 14 ? "versions" : "replicas", true);
    object_add_take(CRDS, "",
                    scenario->kubeadm ? "kubeadmcontrolplanes." CONTROL_PLANE_GROUP
                                      : "ck8scontrolplanes." CONTROL_PLANE_GROUP,
                    NULL,
                    json_pack("{s{s{ss ss*}}}", "metadata", "labels", "cluster.x-k8s.io/v1beta1", "v1beta2",
                              LABEL_PROVIDER, scenario->provider_label));

    json_t *handlers = json_pack("[{ss}]", "name", "before-cluster-upgrade.capstan");
    if (scenario->capi_minor >= 12)
        json_array_append_new(handlers, json_pack("{ss}", "name", "before-control-plane-upgrade.capstan"));
    if (scenario->in_place_hooks)
        json_array_append_new(handlers, json_pack("{ss}", "name", "can-update-machine.capstan"));
    object_add_take(EXTENSION_CONFIGS, "", "capstan", NULL, json_pack("{s{so}}", "status", "handlers", handlers));
    object_add_take(SECRETS, NAMESPACE, CLUSTER_NAME "-kubeconfig", NULL,
                    json_pack("{s{ss}}", "data", "value", "e30="));
}

static json_t *settings_new(const char *image)
{
    const struct scenario *scenario = &sim.scenario;
    return json_pack("{so sb si so*}", "machineTimeout", json_sprintf("%dm", (int)(scenario->timeout_ms / MINUTE_MS)),
                     "drain", scenario->drain, "maxUnavailable", scenario->max_unavailable, "job",
                     image ? json_pack("{ss}", "image", image) : NULL);
}

static json_t *maintenance_new(void)
{
    static const char *const reboots[] = { "Never", "IfRequired", "Always" };
    json_t *maintenance = settings_new(sim.scenario.upkeep.job ? "patch:1" : NULL);
    json_object_update_new(maintenance,
                           json_pack("{ss ss}", "id", sim.maintenance, "reboot", reboots[sim.scenario.upkeep.reboot]));
    return maintenance;
}

void scenario_publish(void)
{
    const struct scenario *scenario = &sim.scenario;
    json_t *settings = settings_new(scenario->by_job && !scenario->by_own_job ? "upgrader:{version}" : NULL);
    if (scenario->by_own_job)
        json_object_set_new(settings, "kubeadm", json_object());
    if (scenario->joins_behind && !scenario->by_topology)
        json_object_set_new(settings, "catchUp", json_true());
    json_auto_t *value = json_pack("{s{so} so*}", "upgrade", "inPlace", settings, "maintenance",
                                   sim.maintenance ? maintenance_new() : NULL);
    guards_describe(json_object_get(value, "upgrade"));

    if (scenario->by_topology) {
        object_patch(sim.cluster, "{s{s{s[{ss sO}]}}}", "spec", "topology", "variables", "name", "clusterConfig",
                     "value", value);
    } else {
        g_autofree char *text = json_to_text(scenario_is_plain() ? settings : value);
        object_annotate(sim.cluster, scenario_is_plain() ? CAPSTAN_SETTINGS : CAPSTAN_CONFIG, text);
    }
}

static const char *control_plane_kind(void)
{
    return sim.scenario.kubeadm ? "KubeadmControlPlane" : "CK8sControlPlane";
}

static void add_cluster(void)
{
    const bool v1beta2 = sim.scenario.capi_minor > 10;
    json_t *status = status_with_take(json_pack("[o]", condition_new("ControlPlaneInitialized", "True")));
    if (!v1beta2)
        json_object_set_new(status, "conditions", json_pack("[o]", condition_new("ControlPlaneInitialized", "True")));
    sim.cluster = object_add_take(CLUSTERS, NAMESPACE, CLUSTER_NAME, NULL,
                                  json_pack("{s{si} s{s{ss ss ss}} so}", "metadata", "generation", 1, "spec",
                                            "controlPlaneRef", v1beta2 ? "apiGroup" : "apiVersion",
                                            v1beta2 ? CONTROL_PLANE_GROUP : CONTROL_PLANE_GROUP "/v1beta2", "kind",
                                            control_plane_kind(), "name", "cp", "status", status));

    if (sim.scenario.by_topology)
        object_patch(sim.cluster, "{s{s{ss}}}", "spec", "topology", "version", version_of(OLD_MINOR));
    scenario_publish();
}

static json_t *spec_of(const struct group *group)
{
    const bool v1beta2 = sim.scenario.capi_minor > 10;
    const bool surges = group->control_plane ? !sim.scenario.control_plane_rollout : !sim.scenario.in_place_hooks;
    json_t *spec = group->control_plane ? json_pack("{ss s{ss}}", "version", version_of(OLD_MINOR), "machineTemplate",
                                                    "infrastructureRef", "a")
                                        : json_pack("{ss s{s{ss}}}", "clusterName", CLUSTER_NAME, "template", "spec",
                                                    "version", version_of(OLD_MINOR));
    json_object_set_new(spec, "replicas", json_integer(group->replicas));
    if (v1beta2 && !surges)
        json_object_set_new(spec, "rollout", json_pack("{s{s{si}}}", "strategy", "rollingUpdate", "maxSurge", 0));
    return spec;
}

static void add_group(const char *name, int replicas)
{
    struct group *group = &sim.groups[sim.group_count];
    *group = (struct group){
        .name = name, .control_plane = sim.group_count++ == 0, .replicas = replicas, .minor = OLD_MINOR
    };
    snap_begin_group(group);

    const char *order = sim.scenario.standing_orders ? channel_of(OLD_MINOR) : NULL;
    group->object = object_add_take(group->control_plane ? CONTROL_PLANES : DEPLOYMENTS, NAMESPACE, name, group,
                                    json_pack("{ss s{s{ss ss*} s{ss*}} so}", "kind",
                                              group->control_plane ? control_plane_kind() : "MachineDeployment",
                                              "metadata", "labels", LABEL_CLUSTER_NAME, CLUSTER_NAME,
                                              LABEL_TOPOLOGY_OWNED, sim.scenario.by_topology ? "" : NULL, "annotations",
                                              K8SD_RELEASE, order, "spec", spec_of(group)));

    for (int i = 1; i <= replicas; i++) {
        g_autofree char *machine = g_strdup_printf("%s-%d", name, 2 * i);
        struct node *node = machine_create(group, machine);
        object_annotate(node->machine, K8SD_RELEASE, order);
        node_join(node);
        machine_show(node, (struct machine_status){ .minor = OLD_MINOR, .frozen_changed_ms = START_MS - HOUR_MS });
    }
}

void scenario_build(void)
{
    struct dice dice = dice_new(sim.seed, 's');
    const struct scenario *scenario = &sim.scenario;
    struct dice more = dice_new(sim.seed, 'g');
    sim.scenario = choose(&dice);
    choose_operations(&sim.scenario, &more);
    sim.scenario.large = sim.seed >= FIRST_LARGE_SEED;
    TELL("scenario", "seed %u: Cluster API 1.%d, %s, by %s, %s%s%s%s, provider label %s, timeout %d s, faults for %d s",
         sim.seed, scenario->capi_minor, control_plane_kind(), scenario->by_topology ? "topology" : "annotation",
         scenario->by_job ? "job" : "snap", scenario->drain ? ", drain" : "",
         scenario->control_plane_rollout ? ", all by rollout"
         : scenario->in_place_hooks      ? ", workers by rollout"
                                         : "",
         scenario->standing_orders ? ", standing orders" : "",
         scenario->provider_label ? scenario->provider_label : "none", (int)(scenario->timeout_ms / SECOND_MS),
         (int)(scenario->faults_ms / SECOND_MS));

    add_installation();
    add_cluster();
    if (schedule.timeline && !scenario_is_plain()) {
        g_autofree char *text = json_to_text(
            json_peek(sim.cluster->json, scenario->by_topology ? "spec.topology.variables" : "metadata.annotations"));
        TELL("scenario", "%s%s", scenario->joins_behind ? "Machines join behind; " : "", text);
    }
    add_group("cp", scenario->control_plane_rollout || !dice_one_in(&dice, 3) ? 3 : 1);
    const int workers = dice_below(&dice, 4);
    add_group("md", workers < 2 ? 2 : 1);
    if (workers == 2)
        add_group("pool", 1);
    if (scenario->drain)
        pods_deploy();
}
