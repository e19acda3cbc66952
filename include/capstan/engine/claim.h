/* The record on a Machine that is being upgraded. It holds all that is needed to finish, so the Machine finishes
 * whatever becomes of the request. */
#pragma once

#include "capstan/engine/settings.h"

enum phase {
    PHASE_DRAINING,
    PHASE_STARTING,  /* its Job is to be created */
    PHASE_EXECUTING, /* the executor has been asked */
    PHASE_FAILED,
};

typedef struct claim {
    char *run;       /* the id of the run that made it */
    char *option;    /* snap: what to install */
    char *job;       /* job: the Job's name; NULL for snap */
    char *version;   /* the least kubelet version that counts as success, or NULL if the target names none */
    char *from;      /* the kubelet version before */
    char *failure;   /* why it failed */
    char *retry;     /* the value that capstan/retry had then */
    char *heartbeat; /* snap: the renewTime of the kubelet's Lease when first read after the refresh, or NULL */
    enum phase phase;
    bool drain;
    bool first; /* the first control-plane Machine of its run */
    int64_t since_ms;
    int64_t ready_ms; /* when the node was first ready at the version with a Job or a heartbeat still awaited, or 0 */
    int64_t timeout_ms;
} claim_t;

/* NULL for NULL. A claim that cannot be read counts as a failed one of no run, so its marks get taken back. */
struct claim *claim_parse(const char *text);
char *claim_format(const struct claim *claim);
void claim_free(struct claim *claim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(claim_t, claim_free)
