/* The kinds that addons are read from: CAAPH's two proxies, ConfigMaps and Secrets. Any string may be NULL. */
#pragma once

#include "capstan/kube/record.h"

/* These are stored on users' objects, so none may ever change its meaning. */
#define LABEL_ADDON "capstan/addon"         /* proxy: which addon it installs */
#define LABEL_OWNED "capstan/owned"         /* ConfigMap: its Clusters own it at Capstan's doing */
#define CAPSTAN_OWN "capstan/own"           /* ConfigMap, set by users: "false" to have no owner */
#define CAPSTAN_HISTORY "capstan/history"   /* ConfigMap: as a label, it is a history; as an annotation, its index */
#define CAPSTAN_INPUTS "capstan/inputs"     /* proxy: a hash of the cluster's own entry and Kubernetes version */
#define CAPSTAN_APPLIED "capstan/applied"   /* proxy: the spec as Capstan wrote it */
#define CAPSTAN_DEPLOYED "capstan/deployed" /* proxy: the last version proved, then its revision if current */
#define CAPSTAN_SUPPLIES "capstan/supplies" /* proxy: the namespace labels and Secrets that its release needs */
#define CAPSTAN_SUPPLIED "capstan/supplied" /* proxy: a hash of those, the inputs and the copied Secrets' versions */
#define CAPSTAN_ADOPTED "capstan/adopted"   /* proxy: another tool made it, with this URL and access to it */
#define CAPSTAN_CATALOG "capstan/catalog"   /* proxy: whether the catalog had an entry for it, "true" or "false" */
#define CAPSTAN_OWN_VALUES                                                                                             \
    "capstan/own-values" /* proxy: it was adopted with its values, and takes none of the catalog's */
#define CAPSTAN_DEPENDS_ON "capstan/depends-on" /* proxy: the addons that must outlast it, with commas between */
#define CAPSTAN_COPY_OF "capstan/copy-of"       /* a Secret in the workload cluster: its source */
#define REVISION_PREFIX "# capstan revision "   /* the first line of a proxy's values */

#define LABEL_MOVE "clusterctl.cluster.x-k8s.io/move" /* clusterctl moves what has it, with any value */

#define CHART_PROXY_CRD "helmchartproxies.addons.cluster.x-k8s.io"
#define INDEX_OTHERS ""     /* of proxies that lack one of Capstan's two labels */
#define INDEX_OTHERS_OF "/" /* before a Cluster's name: of those of them that another tool made for that one alone */
#define INDEX_OWNED "owned"

enum {
    ADDON_HASH_DIGITS = 16,
};

/* Which chart goes where. CAAPH uninstalls and installs again when any of these but the version changes. */
struct release {
    const char *chart;
    const char *repository;
    const char *name;
    const char *namespace;
    const char *version;
};

void release_clear(struct release *release);

/* Whether two URLs differ by no more than slashes at their ends. */
bool release_same_repository(const char *a, const char *b);

/* Whether both name the same Helm release: one name in one namespace. */
bool release_same(const struct release *a, const struct release *b);

enum catalog_use {
    CATALOG_UNKNOWN, /* an older Capstan kept no record */
    CATALOG_USED,
    CATALOG_UNUSED,
};

struct chart_proxy {
    struct record
        record;        /* indexed by its Cluster's name if it is Capstan's, else by INDEX_OTHERS or INDEX_OTHERS_OF */
    const char *addon; /* its label */
    struct release release; /* as Capstan last wrote it, if it did */
    char *revision;         /* likewise */
    const char *outline;    /* the spec as it stands, as JSON, less its values and an untouched selector */
    char *restore;          /* the spec as Capstan wrote it, as JSON, only if someone has changed it since */
    json_t *selector;       /* only if it is not Capstan's */
    char *values;           /* as Capstan last wrote them, less the revision; or another tool's. See below */
    const char *owners;     /* metadata.ownerReferences, as JSON */
    const char *inputs;
    char *deployed;
    char *prerequisites;
    char *stamp; /* of the prerequisites as they were last written */
    char *adopted;
    char *depends_on;
    char *failure;  /* why CAAPH could not pass this spec on */
    bool passed_on; /* CAAPH has carried this spec over to the release proxy */
    bool has_values;
    bool own_values;
    enum catalog_use catalog;
    bool install_once;
    bool paused;
};

/* Whether Capstan has recorded a proof of the spec that it has now. */
bool chart_proxy_is_proved(const struct chart_proxy *proxy);

/* From now on `values` is NULL unless a proxy could be adopted. Only previews need them, and the server would hold a
 * fleet's. Call it before any thread starts. */
void chart_proxies_omit_values(void);

struct release_proxy {
    struct record record; /* indexed by its Cluster's name */
    char *proxy;          /* the name of its chart proxy */
    struct release release;
    char *revision;
    const char *helm_status;
    char *failure;
    bool observed;  /* the status is of this spec */
    bool ready;     /* Ready and HelmReleaseReady are both True */
    bool installed; /* Helm has succeeded with it at some time */
};

struct config_map {
    struct record record; /* indexed by INDEX_OWNED if it has LABEL_OWNED */
    const char *owners;   /* metadata.ownerReferences, as JSON */
    const char *history;  /* its index, which may be empty; NULL unless it is labelled as a history */
    bool refuses_owners;
    bool moves;        /* it has LABEL_MOVE */
    bool moves_for_us; /* ... and Capstan has set that */
    bool immutable;    /* this and the next only from config_map_type */
    json_t *data;
};

struct secret {
    struct record record;
    bool copyable;
    bool immutable; /* this and the rest only from secret_type, whose records must never be stored */
    char *type;
    json_t *data;
};

extern const struct record_type chart_proxy_type;
extern const struct record_type release_proxy_type;
extern const struct record_type config_map_metadata_type;
extern const struct record_type config_map_type;
extern const struct record_type secret_metadata_type;
extern const struct record_type secret_type;

/* The names of the Clusters that own it at Capstan's doing. */
GPtrArray *config_map_owner_names(const struct config_map *map);

/* Whether a Kubernetes label selector matches. A malformed one matches, as doubt must not pass for "no conflict". */
bool selector_matches(const json_t *selector, const json_t *labels);

/* Whether Kubernetes would take it. An error starts with the field, such as ".matchLabels". */
bool selector_check(const json_t *selector, GError **error);

/* Whether it asks for nothing, and so matches everything. Takes NULL. */
bool selector_is_empty(const json_t *selector);

/* Whether the selector can match nothing but objects that have this label. */
bool selector_requires(const json_t *selector, const char *key, const char *value);
