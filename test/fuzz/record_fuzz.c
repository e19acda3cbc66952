/* An API object as every kind, and then a Cluster's variable and annotations. */
#include "capstan/addons/resolution.h"
#include "capstan/base/scan.h"
#include "capstan/capi/cluster.h"
#include "capstan/capi/cluster_class.h"
#include "capstan/capi/drain_rule.h"
#include "capstan/capi/group.h"
#include "capstan/capi/installation.h"
#include "capstan/capi/machine.h"
#include "capstan/capi/workload.h"
#include "fuzz.h"

static void read_variable(const struct cluster *cluster)
{
    const struct settings *settings = cluster->settings;
    ASSERT_EITHER(settings, cluster->settings_error);
    g_assert(!settings || (settings->machine_timeout_ms > 0 && settings->max_unavailable > 0));
    skip_at(cluster->skip, cluster->topology_version);
    resolution_free(resolution_new(&(struct layers){
        .charts = cluster->charts, .cluster = cluster->record.name, .topology_version = cluster->topology_version }));
}

static void fuzz(const char *bytes, size_t length)
{
    json_auto_t *object = scan_document(bytes, length, NULL);
    if (!object)
        return;

    const struct installation installation = { .known = true, .v1beta2 = true };
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        record_unref(record_new(kind_resource(kind, &installation).type, object));
    const struct record_type *const others[] = {
        &control_plane_type,
        &config_map_type,
        &secret_type,
        node_resource.type,
        pod_resource.type,
        job_resource.type,
        heartbeat_resource.type,
        event_resource.type,
        namespace_resource.type,
        drain_rule_resource(&installation).type,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        record_unref(record_new(others[i], object));

    g_autoptr(record_t) cluster = record_new(&cluster_type, object);
    read_variable((const struct cluster *)cluster);
}
