/* What is installed in the management cluster, and the kinds that Capstan reads there. */
#pragma once

#include "capstan/kube/resource.h"

/* The Cluster API minors at which its behaviour towards Capstan changes. */
enum {
    CAPI_OLDEST = 8,
    CAPI_V1BETA2 = 11,
    CAPI_STEP_HOOKS = 12,      /* hooks for each step of an upgrade, and the in-place hooks */
    CAPI_WATCHES_KUBELETS = 14 /* a worker whose kubelet differs from its version counts as upgrading */
};

struct installation {
    bool known; /* the CRDs and ExtensionConfigs have been read */
    bool v1beta2;
    int minor;                  /* the newest of the above that it has reached */
    bool provider;              /* Canonical Kubernetes */
    bool step_hook_listed;      /* an ExtensionConfig lists our BeforeControlPlaneUpgrade */
    bool in_place_hooks_listed; /* ... and our CanUpdateMachine */
    bool rollouts;              /* the CRD of RolloutPolicy */
};

enum kind {
    KIND_CLUSTER,
    KIND_CLUSTER_CLASS,
    KIND_MACHINE,
    KIND_MACHINE_DEPLOYMENT,
    KIND_EXTENSION_CONFIG,
    KIND_CHART_PROXY,
    KIND_RELEASE_PROXY,
    KIND_CONFIG_MAP, /* metadata only */
    KIND_SECRET,     /* metadata only, and watched only where labelled capstan/copy */
    KIND_CRD,        /* metadata only */
    KIND_ROLLOUT_POLICY,
    KIND_NAMESPACE, /* metadata only, and watched only once a policy selects by it */
    KIND_COUNT,
};

struct resource kind_resource(enum kind kind, const struct installation *installation);

struct crd {
    struct record record;
    char *contract_v1beta1; /* the served version that meets each of Cluster API's contracts */
    char *contract_v1beta2;
    bool of_provider;
};

#define HANDLER_UPGRADE "before-cluster-upgrade"
#define HANDLER_STEP "before-control-plane-upgrade"
#define HANDLER_CAN_UPDATE "can-update-machine"

struct extension_config {
    struct record record;
    bool lists_upgrade_hook;
    bool lists_step_hook;
    bool lists_in_place_hooks;
    char *service_namespace;    /* NULL if it is called by URL */
    json_t *namespace_selector; /* or NULL */
};

/* The name that Cluster API requires of a kind's CRD: "<plural>.<group>". */
char *crd_name(const char *group, const char *kind);

/* The "group/version" in which Cluster API reads the CRD's objects, or NULL if it carries no contract label. */
char *crd_api_version(const struct crd *crd, const struct installation *installation);

/* Sets v1beta2 and minor from the schemas of the ClusterClass and MachineDeployment CRDs. */
void installation_read_schemas(struct installation *installation, const json_t *class_crd,
                               const json_t *deployment_crd);

/* Each sets its part from every record of its kind. */
void installation_read_crds(struct installation *installation, const GPtrArray *crds);
void installation_read_extensions(struct installation *installation, const GPtrArray *configs);
