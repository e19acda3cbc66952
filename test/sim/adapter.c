#include "adapter.h"

#include "capstan/cache/cache.h"
#include "capstan/cache/discovery.h"
#include "capstan/capi/group.h"
#include "capstan/controller/reconcile.h"
#include "capstan/handlers/table.h"
#include "capstan/kube/event.h"

struct product {
    struct options options;
    struct cache *cache;
    struct reconcile_memory *memory;
};

struct product *product_start(struct api *api, bool in_place_hooks, bool large)
{
    struct product *product = g_new(struct product, 1);
    product->options = (struct options){
        .catalog_namespace = "capstan-system",
        .catalog_name = "catalog",
        .node_image = "capstan:1",
        .in_place_hooks = in_place_hooks,
        .large_cluster = large ? 1 : 0,
    };
    product->cache = cache_new(api, &product->options, NULL);
    product->memory = reconcile_memory_new();

    struct installation installation = { 0 };
    if (discovery_read_all(api, &product->options, &installation, NULL) &&
        cache_list(product->cache, &installation, NULL))
        return product;
    product_stop(product);
    return NULL;
}

void product_stop(struct product *product)
{
    reconcile_memory_free(product->memory);
    cache_stop(product->cache);
    g_free(product);
}

struct watched product_watched(struct product *product, enum object_kind kind, const char *control_plane_crd)
{
    static const enum kind kinds[] = {
        [CLUSTERS] = KIND_CLUSTER,
        [DEPLOYMENTS] = KIND_MACHINE_DEPLOYMENT,
        [MACHINES] = KIND_MACHINE,
    };
    if (kind == CONTROL_PLANES)
        return (struct watched){ cache_peek_control_planes(product->cache, control_plane_crd), &control_plane_type };

    const struct installation installation = cache_installation(product->cache);
    return (struct watched){ cache_peek_store(product->cache, kinds[kind], NULL),
                             kind_resource(kinds[kind], &installation).type };
}

struct pass_result product_reconcile(struct product *product, const char *namespace, const char *name)
{
    const struct reconcile_result result =
        reconcile_cluster(product->cache, &(struct actor){ 0 }, product->memory, namespace, name);
    return (struct pass_result){ result.failed, result.again_ms };
}

struct hook_table product_hooks(struct product *product)
{
    return handlers_table(product->cache);
}

void recorder_add(struct recorder *recorder, const struct resource *resource, const struct record *about,
                  enum event_type type, const char *reason, const char *message, const char *cause)
{
    (void)recorder;
    (void)resource;
    (void)type;
    (void)cause;
    capstan_sent_event(about->name, reason, message);
}
