/* A simulated fleet under a RolloutPolicy. Capstan's real controllers, routing and hook run on it, and judge.c checks
 * them against the world's own truth. */
#pragma once

#include "../schedule.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/installation.h"

#define NAMESPACE "fleet"
#define PLANE_CRD "planes.controlplane.cluster.x-k8s.io"
#define KIND_PLANE KIND_COUNT

enum {
    WAVES = 3,
    EDITIONS = 5, /* 0 is what every Cluster runs at first */
    BAD_EDITION = 2,
    NONE = -1,
};

/* What Git changes. */
enum mode {
    MODE_KUBERNETES,     /* each Cluster's topology version; the provider replaces its Machine */
    MODE_OWN_VERSION,    /* the chart version in each Cluster's variable */
    MODE_SHARED_VERSION, /* the chart version in the ConfigMap that all share */
    MODE_SHARED_VALUES,  /* a value there */
    MODE_COUNT,
};

struct item {
    enum kind kind;
    char *name;
    json_t *json; /* NULL once it is deleted */
    struct record *record;
    struct member *member; /* or NULL */
    bool unwatched;
};

/* A time in which a Cluster ran one edition in good health. */
struct streak {
    int edition;
    int64_t from_ms;
    int64_t to_ms; /* 0 while it lasts */
};

struct member {
    char name[16];
    struct item *cluster, *plane, *machine, *proxy, *release;
    struct timer edit, hook, finish, heal, resume;

    int wave;
    int old_wave;
    int64_t relabelled_ms; /* this and the next: 0 for never */
    int64_t deleted_ms;
    bool ill;
    bool fragile; /* the bad edition fails on it */

    int asked;
    int64_t asked_ms;
    int runs;
    unsigned has_run; /* bit i: edition i */
    int installing;   /* or NONE */
    bool exempt;      /* that is a return to what it has run */
    int unproved;     /* the edition that it has installed and has not been healthy with; or NONE */
    int failed;       /* the edition that it has failed on and has not run since; or NONE */
    int64_t failed_ms;
    int64_t withdrawn_ms;
    GArray *streaks;
};

enum sight {
    SIGHT_START,
    SIGHT_FAILURE,
    SIGHT_HALT,
    SIGHT_FULL_WAVE,
    SIGHT_AWAITED_SLOT,
    SIGHT_RELABEL,
    SIGHT_DELETED_CANARY,
    SIGHT_KILL,
    SIGHT_NEW_LEADER,
    SIGHT_LATE_WRITE,
    SIGHT_COUNT,
};

struct fleet {
    uint32_t seed;
    struct dice luck;
    enum mode mode;
    int size;
    struct member *members;
    int64_t soak_ms[WAVES];
    int max_concurrent; /* of the last two waves */
    bool percent;
    int max_failures;
    bool faults; /* lag, lost requests and kills */
    bool kill_after_each_write;

    int edition;       /* Git's */
    int64_t paused_ms; /* since when the policy is, or 0 */
    struct item *policy, *config_map;
    unsigned requests;
    bool broken;
    unsigned sights[SIGHT_COUNT];
};
extern struct fleet fleet;

/* server.c: the API server. */
void server_begin(void);
void server_end(void);
struct item *item_add(enum kind kind, const char *name, struct member *member, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
void item_patch(struct item *item, const char *format, ...) G_GNUC_PRINTF(2, 3); /* JSON, with ' for " */
void item_merge(struct item *item, const json_t *patch);
void item_delete(struct item *item);
struct record *item_peek_record(struct item *item, const struct record_type *type);
const GPtrArray *items_peek(enum kind kind);
void server_land_late_write(void);

/* leader.c: Capstan. */
void leader_begin(void);
void leader_end(void);
void leader_kill(void); /* it restarts, or a follower whose cache lags takes over */
bool leader_is_dead(void);
void leader_watch(struct item *item);

enum answer {
    ANSWER_NONE,
    ANSWER_HOLD,
    ANSWER_PASS,
};
enum answer leader_ask_hook(const struct member *member, const char *version);

/* world.c: Cluster API, CAAPH and the nodes. */
void world_begin(void);
void world_end(void);
void world_notice(struct item *item, const json_t *before); /* a write of Capstan's */
void world_commit(int edition, int64_t spread_ms);
void member_set_ill(struct member *member, int64_t duration_ms);
void member_relabel(struct member *member, int wave);
void member_delete(struct member *member);
void member_hold(struct member *member, int64_t duration_ms);

/* judge.c */
void judge_start(const struct member *member, int edition);
void judge_status_write(void);
void judge_new_leader(void);
void judge_at_rest(void);
void judge_end(void);
void breach(const char *rule, const char *format, ...) G_GNUC_PRINTF(2, 3);
