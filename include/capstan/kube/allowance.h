/* Bounds on all the calls that one thread makes for one piece of work, to whichever API server. A thread without an
 * allowance, such as the Lease's, waits for no other. */
#pragma once

#include "capstan/kube/limiter.h"

#include <stdbool.h>
#include <stdint.h>

struct allowance {
    int64_t deadline_ms;     /* by clock_monotonic_ms: no call starts after it. A wait for the limiter postpones it */
    struct limiter *limiter; /* for calls to the management cluster; or NULL */
    const char *namespace;   /* whose turns those take */
    bool hurried;            /* a 429 is an error at once, and is not waited out */

    /* The results. */
    int64_t workload_ms; /* how long the longest call to a workload cluster has taken */
    int64_t workload_total_ms;
    bool ran_out;
    bool turned_away; /* a call has failed for a reason that passes, such as a 429 or a timeout */
};

/* Borrows it for this thread's calls, until it is called with NULL. */
void api_allow(struct allowance *allowance);

/* This thread's, or NULL. */
struct allowance *api_peek_allowance(void);
