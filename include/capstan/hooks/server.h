/* The servers: hooks over HTTP/2 and TLS, and health and metrics over HTTP/1.1, all on one event loop. */
#pragma once

#include "capstan/hooks/hook.h"

struct server;

struct server_options {
    const char *webhook_host; /* NULL for all */
    int webhook_port;
    const char *cert_dir;
    const char *client_ca_file;      /* or NULL */
    const char *health_address;      /* "host:port" or ":port"; "0" turns it off */
    const char *diagnostics_address; /* likewise */
};

/* Loads the certificate, binds the ports and starts the loop's thread and the workers. */
struct server *server_start(const struct server_options *options, struct hook_table table, GError **error);

/* Turns unready, takes no new call, answers those under way within a deadline, and frees. */
void server_stop(struct server *server);
