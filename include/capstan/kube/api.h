/* Blocking calls to one API server, each with a deadline. Any thread may call; connections are kept and reused.
 * Errors carry an `enum error_code`, the verb, the path and the server's own message. */
#pragma once

#include "capstan/base/error.h"
#include "capstan/kube/config.h"
#include "capstan/kube/request.h"
#include "capstan/kube/resource.h"

#include <stdint.h>

typedef struct api api_t;

/* Call once, before any thread starts. The process must ignore SIGPIPE, which libcurl leaves to it. */
void api_global_init(void);

/* Does no I/O. `site` labels the metrics. */
struct api *api_new_take(struct kube_config *config, enum api_site site, int64_t timeout_ms);
void api_free(struct api *api);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(api_t, api_free)

/* Makes calls under way, and all later ones, fail at once: for a quick stop. Watches, the recorder and the lease go on
 * until they are stopped themselves, so the Lease can still be given up afterwards. */
void api_interrupt(struct api *api);
bool api_interrupted(const struct api *api);

/* Whether the error is the server's own answer to one call, as opposed to silence. */
static inline bool api_answered(const GError *error)
{
    return error->code != ERROR_UNAVAILABLE || error->domain == CAPSTAN_ANSWER;
}

/* `body` may be NULL. Returns the response's JSON. */
json_t *api_call(struct api *api, enum api_verb verb, const char *path, const json_t *body, GError **error);

/* One object, read live. A missing one is ERROR_NOT_FOUND. */
struct record *api_get(struct api *api, const struct resource *resource, const char *namespace, const char *name,
                       GError **error);

struct selector {
    const char *namespace; /* NULL for all */
    const char *labels;    /* a label selector, or NULL */
    const char *fields;    /* a field selector, or NULL */
};

/* Every match, read live page by page, in name order: all of them or an error. A missing CRD is ERROR_NOT_FOUND. */
GPtrArray *api_list(struct api *api, const struct resource *resource, const struct selector *selector, GError **error);
