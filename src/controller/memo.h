/* What the reconciler remembers of a Cluster between passes, so as to say each thing once and keep the gauges right.
 * No decision reads it: losing it costs a repeated Event. */
#pragma once

#include "capstan/addons/decide.h"
#include "capstan/controller/apply.h"
#include "capstan/engine/decide.h"

enum topic {
    TOPIC_ADDONS,
    TOPIC_UPGRADE,
    TOPIC_ERRORS,
    TOPIC_COUNT,
};

struct memo {
    GPtrArray *noticed[TOPIC_COUNT]; /* the hashes of the notices that stand, or NULL */
    int addons[ADDON_STATE_COUNT];
    enum standing standing;
};

/* Sends those of the plan's notices that did not stand in the last plan of this topic. */
void memo_notice(struct memo *memo, enum topic topic, const struct pass *pass, const struct changes *changes,
                 const struct actor *actor);

void memo_count_addons(struct memo *memo, const GPtrArray *reports);
void memo_count_upgrade(struct memo *memo, enum standing standing);

/* Takes the Cluster out of the gauges. */
void memo_free(struct memo *memo);

/* Has each gauge show zero rather than nothing. */
void memo_declare_gauges(void);
