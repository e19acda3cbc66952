/* Stories of windows, holds and checks. A way is a trigger with an executor, for a Cluster with cp-1, cp-2, md-1 and
 * md-2. The clock starts on Friday 2027-01-15, at 08:00 UTC. */
#pragma once

#include "story.h"

#define HOUR_MS (60 * MINUTE_MS)
#define START_MS INT64_C(1800000000000)

/* Checks, in YAML. Each takes its points, and then any further members. */
#define JOB_CHECK(points, ...) "{name: backup, when: [" points "], job: {image: example.com/backup}, " __VA_ARGS__ "}"
#define APPROVAL(points, ...) "{name: sign-off, when: [" points "], approval: {}, " __VA_ARGS__ "}"
#define CEPH_CHECK(points, ...)                                                                                        \
    "{name: ceph, when: [" points "], expect: {path: status.ceph.health, value: HEALTH_OK}, "                          \
    "object: {apiVersion: ceph.rook.io/v1, kind: CephCluster, namespace: rook-ceph, name: rook-ceph}, " __VA_ARGS__    \
    "}"

enum way_name {
    BY_ANNOTATION,
    BY_ANNOTATION_ON_THE_CONTROL_PLANE,
    BY_ANNOTATION_ON_WORKERS,
    BY_SNAP,
    BY_JOB,
    BY_KUBEADM,
    BY_SNAP_BEFORE_1_12,
    BY_CHAIN,
    BY_ROLLOUT,
    BY_ROLLOUT_WITHOUT_TOPOLOGY,
    BY_REPLACEMENT,
    BY_REPLACEMENT_BEFORE_1_12,
    BY_MAINTENANCE,
    BY_REBOOT_WITHOUT_TOPOLOGY,
    BY_CATCH_UP,
    WAY_COUNT,
};

struct way {
    const char *name;
    void (*ask)(struct story *story);
    const char *target;
    const char *in_place; /* this and the next: that member, in YAML; or NULL */
    const char *maintenance;
    /* Its work, with a word for each point that is not a Machine's. A chain's Machine is there for each step. */
    const char *course;
    bool classless;
    bool before_1_12;
    bool workers_roll_in_place;
    bool control_plane_rolls_in_place;
};

extern const struct way ways[WAY_COUNT];

/* `safeguards` are members of `upgrade`, as in "soak: 1m, checks: [...]". Nothing has been asked for yet. */
struct story *guarded_new(enum way_name name, const char *safeguards);

/* The members of `upgrade` in a file of examples/safeguards. */
char *guarded_recipe(const char *name);

/* Plays until nothing more happens for a while. */
void guarded_play(struct story *story);

/* Each makes its change and plays in that way. */
void guarded_ask(struct story *story);
void guarded_configure(struct story *story, const char *safeguards);
void guarded_annotate(struct story *story, const char *key, const char *value);
void guarded_approve(struct story *story, const char *name);
void guarded_set_ceph(struct story *story, const char *health); /* NULL removes the object */
void guarded_skip_time(struct story *story, int64_t duration_ms);
void guarded_script(struct story *story, const char *name, enum script script); /* a Machine's, or a check's */

/* What has run: each Machine that was worked on, and the point of each check's Job. */
void expect_work(const struct story *story, const char *work);

/* The way's course up to where it first has `word`, or with NULL all of it, without the points. */
char *way_machines_before(enum way_name way, const char *word);
void expect_work_before(const struct story *story, const char *word);

/* Why the Cluster's nodes are not up to date. */
void expect_wait(struct story *story, enum reason reason, const char *part);
void expect_failure(struct story *story, enum reason reason, const char *part);

/* A wait that the operator has asked for: Capstan reads nothing, and sets no timer but for `until_ms`, if that is not
 * 0. */
void expect_rest(struct story *story, enum reason reason, const char *part, int64_t until_ms);

/* All is up to date, Cluster API is done, and no mark is left. */
void expect_end(struct story *story);

/* Runs each test for every way, which is its state, with Capstan killed after each write. */
int guarded_run_for_each_way(const struct CMUnitTest *tests, size_t count);
enum way_name way_of(void **state);
