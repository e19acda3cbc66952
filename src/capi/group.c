#include "capstan/capi/group.h"

#include "capstan/base/version.h"
#include "fields.h"

#include <string.h>

enum {
    SHAPE_HASH_DIGITS = 12,
};

/* The parts of a control plane's spec that providers apply without replacing a Machine. Any other counts as one that
 * replaces them, so an unknown provider errs towards holding. */
static const struct {
    const char *parent;
    const char *keys[9];
} harmless_fields[] = {
    { "spec",
      { "version", "replicas", "strategy", "rolloutStrategy", "remediation", "remediationStrategy", "machineNaming",
        "machineNamingStrategy" } },
    { "spec.rollout", { "strategy" } },
    { "spec.spec", { "version" } },
    { "spec.machineTemplate",
      { "metadata", "readinessGates", "nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout" } },
    { "spec.machineTemplate.spec", { "readinessGates", "deletion", "taints" } },
};

static char *shape_of(const json_t *object)
{
    json_auto_t *copy = json_pack("{so?}", "spec", json_deep_copy(json_object_get(object, "spec")));
    for (size_t i = 0; i < G_N_ELEMENTS(harmless_fields); i++)
        for (const char *const *key = harmless_fields[i].keys; *key; key++)
            json_object_del(json_peek(copy, harmless_fields[i].parent), *key);

    GString *shape = g_string_new(NULL);
    const char *key;
    const json_t *value;
    json_object_foreach (json_object_get(copy, "spec"), key, value) {
        if (json_is_object(value) && json_object_size(value) == 0)
            continue;
        g_autofree char *text = json_to_text(value);
        g_autofree char *hash = text_hash(text, SHAPE_HASH_DIGITS);
        g_string_append_printf(shape, "%s%s=%s", shape->len ? "," : "", key, hash);
    }
    return g_string_free(shape, false);
}

static void name_missing_parts(GString *names, const char *shape, const char *other)
{
    g_auto(GStrv) parts = g_strsplit(shape, ",", -1);
    for (char **part = parts; *part; part++) {
        g_autofree char *name = g_strdup_printf("spec.%.*s", (int)strcspn(*part, "="), *part);
        if (!text_list_has(other, *part) && !text_list_has(names->str, name))
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
    }
}

char *shape_difference(const char *before, const char *after)
{
    GString *names = g_string_new(NULL);
    name_missing_parts(names, before, after);
    name_missing_parts(names, after, before);
    return g_string_free(names, names->len == 0);
}

bool crosses_local_mode(const char *from, const char *to)
{
    struct version before;
    struct version after;
    return version_parse(from, &before) && version_parse(to, &after) &&
           ((before.minor < LOCAL_MODE_FIRST_MINOR && after.minor >= LOCAL_MODE_FIRST_MINOR) ||
            (before.minor <= LOCAL_MODE_LAST_MINOR && after.minor > LOCAL_MODE_LAST_MINOR));
}

/* A count or a percentage of the replicas, in hundredths of a Machine. */
static int64_t hundredths(const json_t *amount, int replicas, int64_t fallback)
{
    if (json_is_string(amount))
        return CLAMP(g_ascii_strtoll(json_string_value(amount), NULL, 10), 0, 100) * MAX(replicas, 1);
    return 100 * (json_is_integer(amount) ? CLAMP(json_integer_value(amount), 0, G_MAXINT) : fallback);
}

static void read_common(struct group *group, const json_t *object)
{
    const json_t *labels = json_peek(object, "metadata.labels");
    progress_read(&group->progress, json_peek(object, "metadata.annotations"));
    group->topology_owned = json_object_get(labels, LABEL_TOPOLOGY_OWNED) != NULL;
    group->replicas = (int)CLAMP(json_integer_or(object, "spec.replicas", -1), -1, G_MAXINT);
}

static void read_control_plane(struct record *record, const json_t *object)
{
    struct group *group = (struct group *)record;
    const json_t *annotations = json_peek(object, "metadata.annotations");
    const json_t *paused = condition_peek(object, "Paused");
    const json_t *strategy = peek_either(object, "spec.rollout.strategy", "spec.rolloutStrategy");

    read_common(group, object);
    record->index = text_share(json_peek_entry(json_peek(object, "metadata.labels"), LABEL_CLUSTER_NAME));
    group->control_plane = true;
    group->kubeadm = text_equal(json_peek_entry(object, "kind"), "KubeadmControlPlane");
    group->skips_coredns = json_object_get(annotations, ANNOTATION_SKIP_COREDNS) != NULL;
    group->sets_local_mode =
        json_peek(object, "spec.kubeadmConfigSpec.clusterConfiguration.featureGates." LOCAL_MODE_GATE) != NULL;
    group->has_machines = json_peek(object, "spec.machineTemplate") != NULL;
    group->external = json_is_true(json_peek(object, "status.externalManagedControlPlane"));
    group->version = text_share(json_peek_text(object, "spec.version"));
    group->status_version = text_share(json_peek_text(object, "status.version"));
    if (!group->status_version) /* deprecated for this list, which starts with the oldest */
        group->status_version =
            text_share(json_peek_text(json_array_get(json_peek(object, "status.versions"), 0), "version"));
    group->paused = dup_entry(annotations, ANNOTATION_PAUSED);
    group->skip_kube_proxy = dup_entry(annotations, ANNOTATION_SKIP_KUBE_PROXY);
    group->pause_pending = paused && !condition_is(paused, "True");
    group->hand_over = hand_over_parse(json_peek_entry(annotations, CAPSTAN_HAND_OVER));
    group->shape = text_share_take(shape_of(object));
    if (hundredths(json_peek(strategy, "rollingUpdate.maxSurge"), group->replicas, 1) == 0)
        group->rollout = ROLLOUT_IN_PLACE;
}

static void read_deployment(struct record *record, const json_t *object)
{
    struct group *group = (struct group *)record;
    const json_t *strategy = peek_either(object, "spec.rollout.strategy", "spec.strategy");

    read_common(group, object);
    record->index = text_share(json_peek_text(object, "spec.clusterName"));
    group->version = text_share(json_peek_text(object, "spec.template.spec.version"));
    group->topology_name = text_share(json_peek_entry(json_peek(object, "metadata.labels"), LABEL_TOPOLOGY_DEPLOYMENT));

    /* Cluster API rounds maxUnavailable down, and makes it 1 where maxSurge is 0 too. */
    if (text_equal(json_peek_entry(strategy, "type"), "OnDelete"))
        group->rollout = ROLLOUT_ON_DELETE;
    else if (hundredths(json_peek(strategy, "rollingUpdate.maxUnavailable"), group->replicas, 0) >= 100 ||
             hundredths(json_peek(strategy, "rollingUpdate.maxSurge"), group->replicas, 1) == 0)
        group->rollout = ROLLOUT_IN_PLACE;
}

static void clear_group(struct record *record)
{
    struct group *group = (struct group *)record;
    progress_clear(&group->progress);
    text_unshare(group->version);
    text_unshare(group->topology_name);
    text_unshare(group->status_version);
    g_free(group->paused);
    g_free(group->skip_kube_proxy);
    hand_over_free(group->hand_over);
    text_unshare(group->shape);
}

static const char *const kept_of_control_plane[] = {
    "kind",
    "metadata.labels",
    "metadata.annotations",
    "spec",
    "status.externalManagedControlPlane",
    "status.version",
    "status.versions",
    "status.conditions",
    "status.v1beta2.conditions",
    NULL,
};

const struct record_type control_plane_type = {
    .size = sizeof(struct group),
    .read = read_control_plane,
    .clear = clear_group,
    .keep = kept_of_control_plane,
};

static const char *const kept_of_deployment[] = {
    "metadata.labels", "metadata.annotations", "spec.clusterName",           "spec.replicas",
    "spec.rollout",    "spec.strategy",        "spec.template.spec.version", NULL,
};

const struct record_type deployment_type = {
    .size = sizeof(struct group),
    .read = read_deployment,
    .clear = clear_group,
    .keep = kept_of_deployment,
};
