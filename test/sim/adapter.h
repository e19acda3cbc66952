/* All that the simulation knows of Capstan's C interface, beside the API client and the hooks' types. */
#pragma once

#include "capstan/hooks/hook.h"
#include "capstan/kube/api.h"
#include "capstan/kube/store.h"
#include "objects.h"

struct product;

/* Discovers the installation and fills the caches. NULL if the API server does not answer. */
struct product *product_start(struct api *api, bool in_place_hooks, bool large);
void product_stop(struct product *product);

struct watched {
    struct store *store;
    const struct record_type *type;
};
struct watched product_watched(struct product *product, enum object_kind kind, const char *control_plane_crd);

struct pass_result {
    bool failed;
    int64_t again_ms;
};
struct pass_result product_reconcile(struct product *product, const char *namespace, const char *name);
struct hook_table product_hooks(struct product *product);

/* The simulation's side: Capstan has sent an Event. */
void capstan_sent_event(const char *about, const char *reason, const char *message);
