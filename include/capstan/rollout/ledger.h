/* What the leader knows of every Cluster's standing, kept as sums, so that a change in one Cluster costs work for that
 * one. It does no I/O, and is not thread-safe. */
#pragma once

#include "capstan/rollout/advance.h"

struct ledger;

/* A Capstan that is `confined` to one namespace sees only part of each policy's Clusters. */
struct ledger *ledger_new(bool confined);
void ledger_free(struct ledger *ledger);

/* Whether its sums are for these policies, as their specs stand. */
bool ledger_is_for(const struct ledger *ledger, const GPtrArray *policies);

/* Begins new sums. `clusters` are from a live list, made after the policies were read. No Cluster is admitted until
 * each has reported with at least that resourceVersion, so that no slot is missed which an earlier leader gave. */
void ledger_restart(struct ledger *ledger, const GPtrArray *policies, const GPtrArray *clusters);

/* Whether it still waits for such a report; and a later list, so that it does not wait for a Cluster that has gone. */
bool ledger_is_complete(const struct ledger *ledger);
void ledger_relist(struct ledger *ledger, const GPtrArray *clusters);

struct report {
    const struct snapshot *snapshot; /* a write of the standing must be locked to this Cluster's resourceVersion */
    const struct courses *courses;
    struct standing *standing; /* from standing_advance, or NULL without a placement. The answers are put in it */
};

struct receipt {
    bool changed; /* the sums did, so the ledger is due for a review */
    bool admits;  /* the standing has an admission that is not stored yet */
};

/* The slot of an admission is taken from this call on, whether or not the standing is then stored. */
struct receipt ledger_report(struct ledger *ledger, const struct report *report, int64_t now_ms);

/* For a Cluster that is gone. Returns whether the sums changed. */
bool ledger_forget(struct ledger *ledger, const char *key);

/* Adds to `keys` the Clusters, as "namespace/name", that would get another answer by now. Returns when that may next
 * be so by itself, or 0. */
int64_t ledger_review(struct ledger *ledger, GPtrArray *keys, int64_t now_ms);

/* What a policy's status should be. NULL while the sums are incomplete, or for another spec. */
json_t *ledger_status(const struct ledger *ledger, const struct rollout_policy *policy, int64_t now_ms);
