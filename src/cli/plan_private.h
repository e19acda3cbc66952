/* What the parts of a plan share. */
#pragma once

#include "plan.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/engine/decide.h"
#include "capstan/engine/holds.h"

enum {
    PLAN_INDENT = 3,
};

struct section *add_section(struct plan *plan, enum plan_topic topic, const char *name, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
struct item *add_item(struct section *section, const char *name, enum action action, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Adds copies of the blockers to the notes of a type. */
void add_notes(struct plan *plan, enum note type, const GPtrArray *blockers);

static inline enum plan_topic topic_of(const struct group_status *group)
{
    return group->group->control_plane ? TOPIC_CONTROL_PLANE : TOPIC_WORKERS;
}

/* A group that has an operation: each Machine, upgraded or skipped. */
void add_operation(struct plan *plan, const struct group_status *group);

void add_gate(struct plan *plan, const char *version);

/* plan_route.c: why Cluster API would reject the edit of the version, or NULL. */
struct blocker *edit_rejected(const struct proposal *proposal);

/* plan_route.c: the versions by which the control plane gets to the topology's, which is the last. */
GPtrArray *route_of(struct plan *plan);

/* plan_topology.c: does nothing if every group and Machine has the topology's version. */
void add_topology(struct plan *plan, const struct upgrade_status *dry_run);

/* plan_topology.c: the same without a topology, where each group goes to its own version. */
void add_own_versions(struct plan *plan, const struct upgrade_status *dry_run);

/* plan_turn.c: the addons as they are decided once the Cluster's turn has come. It notes what that waits for. */
struct addons_status *decide_addons_in_turn(struct plan *plan);

/* plan_turn.c: names the wave in the notes, and refuses what a wrong policy would hold for good. */
void explain_turns(struct plan *plan);

/* plan_order.c: the same plans by policy, then wave. Those of Clusters in none come last. */
GPtrArray *plans_in_order(const GPtrArray *plans);

/* plan_order.c: every wave of each policy that has one of the Clusters. */
void plans_show_order(struct screen *screen, const GPtrArray *plans);
json_t *plans_order_to_json(const GPtrArray *plans);

/* plan_print.c: finishes the line with the Clusters' names, wrapped even in a pipe. */
void plans_show_names(struct screen *screen, enum style style, const GPtrArray *plans, size_t indent);
json_t *plans_names_to_json(const GPtrArray *plans);

/* plan_print.c: what would change, in words that name nothing of one Cluster alone. It prints nothing for no change. */
void plan_show_changes(struct screen *screen, const struct plan *plan);
void plan_show_note(struct screen *screen, enum note type, const char *message);
