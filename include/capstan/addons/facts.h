/* What is known of one Cluster's addons. No array is NULL. */
#pragma once

#include "capstan/addons/resolution.h"
#include "capstan/capi/cluster.h"

enum {
    COPIED_SIZE_LIMIT = 4 << 20, /* of one addon's Secrets: a pass holds them all, and many passes run at once */
};

/* Nothing tells of a copy that is deleted in the workload cluster, so they can be checked at an interval. */
struct recheck {
    bool due;
    int64_t next_in_ms; /* 0 for never */
};

/* For a pass at this time. *next_ms is kept from pass to pass, and starts at 0. */
struct recheck recheck_next(int64_t *next_ms, int64_t interval_ms, int64_t now_ms);

struct addon_facts {
    char *read_error; /* why something could not be read; the rest must then not be trusted */
    bool serving;     /* so nobody will look at a preview */
    bool caaph_missing;
    char *catalog_namespace;
    char *catalog_name;

    bool config_map_missing;
    struct config_map *config_map; /* the one that the Cluster names, or NULL */
    struct resolution *resolution; /* NULL without `addons`, and without the ConfigMap */

    GPtrArray *proxies;    /* the Cluster's */
    GPtrArray *others;     /* the namespace's chart proxies that are not labelled as Capstan's, and may concern it */
    GPtrArray *releases;   /* the Cluster's release proxies, whoever they are from */
    GPtrArray *secrets;    /* the metadata of those named that exist and may be copied */
    uint64_t spec_version; /* a cached release above this resourceVersion is of Capstan's last spec; or 0 */

    /* Only the reconciler copies Secrets. It reads these live, and only once a decision has asked for them. */
    bool may_copy;
    struct recheck recheck;
    bool prerequisites_read;
    char *prerequisites_error; /* why that failed */
    GPtrArray *put_off;        /* the prerequisites that are left to a later pass */
    GPtrArray *oversized;      /* those that are past COPIED_SIZE_LIMIT */
    GPtrArray *sources;
    GPtrArray *copies;
};

struct addon_facts *addon_facts_new(void);
void addon_facts_free(struct addon_facts *facts);

const struct chart_proxy *addon_facts_peek_proxy(const struct addon_facts *facts, const char *cluster,
                                                 const char *addon);

/* In any namespace, if `namespace` is NULL. */
const struct secret *prerequisites_peek_secret(const GPtrArray *secrets, const char *namespace, const char *name);

/* Prerequisites are what a release needs in the workload cluster before it is installed, as the JSON text
 * {"namespace": ..., "labels": {...}, "secrets": {copy: source}}. NULL for NULL, and for a spoilt annotation. */
json_t *prerequisites_parse(const char *prerequisites);

/* `owners` is NULL or the JSON text of metadata.ownerReferences. */
bool owners_include(const char *owners, const struct cluster *cluster);
