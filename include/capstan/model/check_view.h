/* What one of the user's checks needs read in the workload cluster. As with a node_view, a decision asks for it. */
#pragma once

#include "capstan/capi/safeguards.h"
#include "capstan/capi/workload.h"

/* One of the two is set. */
struct check_read {
    const struct user_check *check; /* its object */
    char *job;
};

struct check_view {
    char *key;           /* see check_read_key */
    char *read_error;    /* why nothing below can be trusted, or NULL */
    json_t *object;      /* NULL if there is none */
    struct job *job;     /* likewise */
    GPtrArray *job_pods; /* unless it is complete */
};

void check_read_free(struct check_read *read);
void check_view_free(struct check_view *view);

/* Names what is read, so that a view still serves when the Cluster has been read again. */
char *check_read_key(const struct check_read *read);

const struct check_view *check_view_peek(const GPtrArray *views, const struct check_read *read);
