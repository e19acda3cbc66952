/* How to reach one API server. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct endpoint {
    char *server;     /* as the user knows it, for messages */
    char *url;        /* without a final slash; its host is the name that the certificate must have */
    char *host;       /* for the Host header */
    char *connect_to; /* "host:port" to dial, when that is not the URL's; or NULL */
    char *proxy;      /* "" for none */
    char *authority;  /* PEM, or NULL for the system's roots */
    bool insecure;
};

/* Sets the first five fields. `tls_name` may be NULL. So may `proxy_url`: then the proxy variables count, as for Go. */
bool endpoint_locate(struct endpoint *endpoint, const char *server, const char *tls_name, const char *proxy_url,
                     GError **error);
void endpoint_clear(struct endpoint *endpoint);

/* Whether a NO_PROXY list covers the host: by name, domain, address or network, with or without a port. */
bool proxy_exempts(const char *list, const char *host, int port);
