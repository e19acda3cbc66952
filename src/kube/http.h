/* One HTTP exchange at a time per thread, over a pool of connections. The only user of libcurl. */
#pragma once

#include "config_private.h"

struct http;

/* Takes the body of a 2xx response as it arrives. Failing ends the exchange. */
typedef bool http_receiver(void *context, const char *bytes, size_t length, GError **error);

struct http_request {
    const char *method;
    const char *path; /* escaped, with its query */
    const char *accept;
    const char *content_type;
    const char *body; /* or NULL */
    const struct credential *credential;
    int64_t deadline_ms; /* by clock_monotonic_ms */
    const struct flag *cancel;
    http_receiver *receive;
    void *context;
};

struct http_response {
    long status; /* 0 if none arrived */
    int64_t retry_after_ms;
    GString *refusal; /* the caller's; gets the start of the body when the status is not 2xx */
};

void http_global_init(void);

/* Borrows `config`. With `discreet`, errors say nothing that comes from it. */
struct http *http_new(const struct kube_config *config, bool discreet);
void http_free(struct http *http);

/* True if a whole response arrived, of any status. No redirect is followed, and only a GET is ever sent twice. */
bool http_exchange(struct http *http, const struct http_request *request, struct http_response *response,
                   GError **error);
