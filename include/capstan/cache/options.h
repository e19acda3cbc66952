/* What the flags say of the management cluster. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    LARGE_CLUSTER_MACHINES = 50,
};

struct options {
    const char *namespace; /* the only one served, or NULL */
    const char *catalog_namespace;
    const char *catalog_name;
    const char *node_image; /* Capstan's own, for the Jobs that run `capstan node`. "" if `serve` was given none, and
                               NULL in the command line, which cannot know */
    int cluster_api_minor;  /* 0 to detect it */
    bool in_place_hooks;
    bool cluster_metrics;
    bool onlooker; /* the command line, which cannot see the nodes, and so leaves it to the server to call a timeout */
    bool serving;  /* not a command that prints */
    bool keeps_history;
    int64_t secret_check_ms; /* how often the copies of Secrets are checked; 0 for never */
    unsigned large_cluster;  /* the Machines from which a step need not list them all; 0 for always to list */
    int requests_per_second; /* of the reconcilers to the management cluster; 0 for no limit */
};
