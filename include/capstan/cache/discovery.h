/* Finding out what is installed in the management cluster. */
#pragma once

#include "capstan/cache/options.h"
#include "capstan/capi/installation.h"
#include "capstan/kube/api.h"

#define CLASS_CRD "clusterclasses.cluster.x-k8s.io"
#define DEPLOYMENT_CRD "machinedeployments.cluster.x-k8s.io"

/* Reads Cluster API's CRDs for its API version and minor. */
bool discovery_read_version(struct api *api, const struct options *options, struct installation *installation,
                            GError **error);

bool discovery_read_extensions(struct api *api, struct installation *installation, GError **error);

/* All of it, read live: for the command line, which has no watches. */
bool discovery_read_all(struct api *api, const struct options *options, struct installation *installation,
                        GError **error);
