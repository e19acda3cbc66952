/* The management cluster in memory: a watch and a store for each kind, and which Cluster each change concerns. */
#pragma once

#include "capstan/handlers/pass.h"
#include "capstan/kube/queue.h"
#include "capstan/kube/store.h"

/* The key ("namespace/name") of each Cluster that needs a look goes to `work`.
 * All three are borrowed until fleet_stop. */
struct fleet *fleet_new(struct api *api, const struct options *options, struct queue *work);

/* For the command line: fills the stores by one list of each kind, and starts nothing. A kind that few decisions need
 * stays unread if its list is forbidden. fleet_start may follow. */
bool fleet_list(struct fleet *fleet, const struct installation *installation, GError **error);

/* Starts the watches and returns at once. */
void fleet_start(struct fleet *fleet);

/* Stops them, if they were started, and frees. */
void fleet_stop(struct fleet *fleet);

struct installation fleet_installation(struct fleet *fleet);
const struct options *fleet_peek_options(const struct fleet *fleet);

/* A pass over one Cluster, which borrows its name. */
struct pass fleet_pass(struct fleet *fleet, const char *namespace, const char *name);

/* Asks for a look at a Cluster, if there is one of that name. */
void fleet_enqueue_known(struct fleet *fleet, const char *namespace, const char *name);

/* The store that watches this kind in this namespace. */
struct store *fleet_peek_store(struct fleet *fleet, enum kind kind, const char *namespace);

/* NULL until a Cluster has named a control plane of this CRD. */
struct store *fleet_peek_control_planes(struct fleet *fleet, const char *crd);
