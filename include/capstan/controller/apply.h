/* Carrying out changes. */
#pragma once

#include "capstan/controller/pass.h"
#include "capstan/model/changes.h"

struct lease;
struct link;
struct recorder;
struct rollouts;

struct actor {
    struct recorder *recorder; /* or NULL for changes without Events */
    struct lease *lease;       /* asked before each write; NULL where no leader is needed */
    struct rollouts *rollouts; /* what a Cluster's pass reports to, or NULL */
    struct link *link;         /* to the workload cluster of this pass; NULL to go without lanes and kept connections */
};

/* Writes in order, and sends the Events of the writes that succeed. A failure stops its chain. Returns the first. */
bool changes_apply(struct pass *pass, const struct changes *changes, const struct actor *actor, GError **error);

/* Sends an Event, and logs it. */
void event_send(const struct pass *pass, const struct event *event, const struct actor *actor);
