/* Where an API server is, and who we are to it. */
#pragma once

#include <glib.h>

typedef struct kube_config kube_config_t;

/* As kubectl finds it: `path`, else the $KUBECONFIG list, else in-cluster, else ~/.kube/config. Both may be NULL.
 * In a pod, $CAPSTAN_SERVICE_ACCOUNT_DIR names the token's directory if it is not mounted in the usual place. */
struct kube_config *kube_config_load(const char *path, const char *context, GError **error);

/* A workload cluster's kubeconfig, which a tenant may have written: one that names a file or a command is refused. */
struct kube_config *kube_config_from_secret(const char *text, size_t length, GError **error);

/* The context's namespace, or the pod's, or "default". */
const char *kube_config_peek_namespace(const struct kube_config *config);

void kube_config_free(struct kube_config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(kube_config_t, kube_config_free)
