/* A thread that keeps a store in step with the API server, through restarts, expired versions and silence. */
#pragma once

#include "capstan/kube/api.h"
#include "capstan/kube/store.h"

struct watch;

/* Both run on the watch's thread, after the store has changed and with no lock held. */
struct watch_listener {
    /* `before` is NULL for a new object and `after` for a deleted one. A relist reports only real differences. */
    void (*changed)(void *context, const struct record *before, const struct record *after);
    /* After the first whole list, whose objects are not reported one by one. A missing CRD counts as an empty list. */
    void (*synced)(void *context);
    void *context;
};

/* Copies `resource`, `selector` and their strings; borrows `api` and `store` until watch_stop. */
struct watch *watch_start(struct api *api, const struct resource *resource, const struct selector *selector,
                          struct store *store, struct watch_listener listener);

/* Cuts short the wait between attempts: for when a missing CRD has just appeared. */
void watch_wake(struct watch *watch);

/* Ends the thread promptly and frees the watch. The store keeps its records, and a new watch may take it over. */
void watch_stop(struct watch *watch);
