/* The annotations by which a Cluster or a group is asked to upgrade, and tells how it is going. Any may be NULL. */
#pragma once

#include "capstan/capi/stored.h"
#include "capstan/kube/record.h"

struct progress {
    char *k8sd_to;
    char *capstan_to;
    struct operation_record *request;
    struct operation_record *step;
    struct operation_record *maintenance; /* a Cluster's */
    struct operation_record *catch_up;    /* a group's */
    struct checkpoints *checkpoints;      /* a Cluster's */
    struct wait_record *wait;             /* likewise */
    char *status;
    char *release;
    char *message;
};

void progress_read(struct progress *progress, const json_t *annotations);
void progress_clear(struct progress *progress);
