/* How a Cluster stands in a rollout, as it is stored in capstan/rollout. docs/architecture.md lists the members. */
#pragma once

#include "capstan/capi/stored.h"

/* A track is one thing about a Cluster that Git changes. Its name is one of these three, or the prefix and an addon's.
 */
enum track_kind {
    TRACK_KUBERNETES,
    TRACK_SNAP,
    TRACK_MAINTENANCE,
    TRACK_ADDON,
};
extern const char *const track_names[TRACK_ADDON];
#define TRACK_ADDON_PREFIX "addon/"

enum track_kind track_kind_of(const char *name);

/* Each facet is proved by itself, since Clusters that share one need not share another. */
enum facet {
    FACET_VERSION, /* a Kubernetes or chart version, a snap option or a maintenance id */
    FACET_ENTRY,   /* an addon's entry in the Cluster's ConfigMap, as "CONFIGMAP/HASH" */
    FACET_CATALOG, /* its entry in the catalog, as a hash; only while the policy follows the catalog */
    FACET_COUNT,
};

/* What a Cluster runs on a track, or is asked to. Any facet may be NULL. */
typedef struct edition {
    char *facets[FACET_COUNT];
} edition_t;

void edition_clear(struct edition *edition);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(edition_t, edition_clear)
void edition_assign(struct edition *edition, const struct edition *other);
bool edition_equal(const struct edition *a, const struct edition *b);
bool edition_is_empty(const struct edition *edition);

struct track {
    char *name;
    struct edition runs;
    struct edition before; /* of each facet, what it ran last */
    int64_t healthy_ms;    /* since when it has run that in good health, or 0 */

    struct edition wants; /* empty unless a change is open */
    bool admitted;        /* it has a slot for that */
    bool started;         /* it has begun to move, or has failed */
    char *reason;         /* this and the next: why it has none, if it has asked */
    char *message;
    struct edition leaves; /* what it is still installing, though it is asked for another by now. That keeps its slot */

    struct edition failed; /* the facets on which it has failed, and has not succeeded since */
    int64_t withdrawn_ms;  /* since when it is no longer asked for one of those, or 0 */
};

struct track *track_copy(const struct track *track);

/* Whether this facet of an edition is neither what the Cluster runs nor what it ran before. The track may be NULL. */
bool track_finds_new(const struct track *track, const struct edition *edition, enum facet facet);

typedef struct standing {
    struct stored stored;
    GPtrArray *tracks;
} standing_t;

struct standing *standing_new(void);
struct standing *standing_parse(const char *text); /* NULL for NULL */
char *standing_format(const struct standing *standing);
void standing_free(struct standing *standing);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(standing_t, standing_free)

/* NULL if there is none, or no standing. */
struct track *standing_peek(const struct standing *standing, const char *name);
