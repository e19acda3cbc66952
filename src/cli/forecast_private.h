/* What the parts of a forecast share. */
#pragma once

#include "forecast.h"
#include "status.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/engine/gate.h"

/* The engine's decision on a copy of the proposed Cluster, which takes the annotations that the server would write. */
typedef struct trial {
    const struct proposal *proposal;
    json_t *cluster;
    struct snapshot snapshot; /* it owns only its Cluster */
    struct upgrade *upgrade;
} trial_t;

/* NULL removes the annotation. The decision stands until the next trial_decide. */
void trial_annotate(struct trial *trial, const char *key, const char *value);

/* Decides afresh, and notes what the decision warns of and refuses. */
void trial_decide(struct trial *trial, struct forecast *forecast);

struct section *add_section(struct forecast *forecast, enum topic topic, const char *name, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
void add_item(struct section *section, const char *name, enum action action, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
void add_once_take(GPtrArray *texts, char *text);

/* A group that a run of the engine walks: each Machine, upgraded or skipped. */
void add_walk(struct forecast *forecast, const struct upgrade *upgrade, const struct holder *group);

/* How the executor installs this version or option: "drain, then snap channel=1.34-classic/stable". */
char *describe_means(const struct settings *settings, const char *value);

void add_gate(struct forecast *forecast, const struct snapshot *snapshot, const char *version);

/* forecast_route.c: why Cluster API would reject the edit of the version, or NULL. */
char *edit_rejected(const struct proposal *proposal);

/* forecast_route.c: the versions by which the control plane gets to the topology's, which is the last. */
GPtrArray *route_of(const struct proposal *proposal, struct forecast *forecast);

/* forecast_topology.c: does nothing if every group and Machine has the topology's version. */
void forecast_topology(struct forecast *forecast, struct trial *trial);
