/* The flags of `capstan serve`. */
#pragma once

#include "capstan/base/log.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct serve_flags {
    char *kubeconfig;
    char *webhook_host;
    int webhook_port;
    char *cert_dir;
    char *client_ca_file;
    char *health_address;
    char *diagnostics_address;
    char *catalog_namespace;
    char *catalog_name;
    char *node_image;
    char *namespace;
    gboolean leader_elect;
    gboolean in_place_hooks;
    gboolean cluster_metrics;
    int cluster_api_minor;
    int64_t secret_check_ms;
    int requests_per_second;
    enum log_format log_format;
    int verbosity;
} serve_flags_t;

/* Fills in the defaults too, but for the catalog's namespace. Prints one line and returns false if a flag is wrong. */
bool serve_flags_parse(struct serve_flags *flags, int argc, char **argv);

void serve_flags_clear(struct serve_flags *flags);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(serve_flags_t, serve_flags_clear)
