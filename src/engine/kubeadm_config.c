#include "kubeadm_config.h"

static bool has_config(const struct snapshot *snapshot, const struct machine *machine)
{
    return machine->bootstrap && snapshot->control_plane && snapshot->control_plane->kubeadm;
}

/* Capstan does not read these objects, so the patch has no lock. */
static void patch_take(struct engine *engine, const struct machine *machine, json_t *patch, unsigned harmless)
{
    const struct resource configs = {
        .api_version = engine->snapshot->installation.v1beta2 ? "bootstrap.cluster.x-k8s.io/v1beta2"
                                                              : "bootstrap.cluster.x-k8s.io/v1beta1",
        .plural = "kubeadmconfigs",
    };
    char *path = resource_path(&configs, machine->record.namespace, machine->bootstrap);
    changes_write_take(engine->changes, API_MANAGEMENT, API_MERGE_PATCH, path, patch)->harmless =
        HARMLESS(ERROR_NOT_FOUND) | harmless;
}

/* The role of an earlier release does not allow it, and that must not stop an upgrade. */
void kubeadm_config_forget_expiry(struct engine *engine, const struct machine *machine)
{
    if (has_config(engine->snapshot, machine))
        patch_take(engine, machine, json_pack("{s{s{sn}}}", "metadata", "annotations", ANNOTATION_CERTIFICATES_EXPIRY),
                   HARMLESS(ERROR_FORBIDDEN));
}

/* Before Cluster API 1.12 the provider compares an annotation that never has the gate. */
void kubeadm_config_set_local_mode(struct engine *engine, const struct machine *machine, const char *version)
{
    const struct snapshot *snapshot = engine->snapshot;
    struct version numbers;
    if (!has_config(snapshot, machine) || !snapshot->cluster->settings->kubeadm ||
        snapshot->installation.minor < CAPI_STEP_HOOKS || snapshot->control_plane->sets_local_mode ||
        !version_parse(version, &numbers) ||
        (numbers.minor != LOCAL_MODE_FIRST_MINOR && numbers.minor != LOCAL_MODE_LAST_MINOR + 1))
        return;
    json_t *value = numbers.minor == LOCAL_MODE_FIRST_MINOR ? json_true() : json_null();
    patch_take(engine, machine,
               json_pack("{s{s{s{so}}}}", "spec", "clusterConfiguration", "featureGates", LOCAL_MODE_GATE, value), 0);
}
