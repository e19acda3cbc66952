/* The calls behind api.h, for the threads that have deadlines and ways to stop of their own. */
#pragma once

#include "capstan/kube/api.h"
#include "decode.h"
#include "http.h"

struct bounds {
    int64_t deadline_ms; /* by clock_monotonic_ms */
    const struct flag *cancel;
};

json_t *api_call_within(struct api *api, struct bounds bounds, enum api_verb verb, const char *path, const json_t *body,
                        GError **error);

/* Visits every match, page by page, and returns the list's resourceVersion. `page_timeout_ms` is for each page. */
char *api_list_each(struct api *api, struct bounds bounds, int64_t page_timeout_ms, const struct resource *resource,
                    const struct selector *selector, record_visitor *visit, void *context, GError **error);

/* The resourceVersion that such a list would have now, for the price of one object. */
char *api_current_version(struct api *api, struct bounds bounds, const struct resource *resource,
                          const struct selector *selector, GError **error);

struct watch_request {
    const struct resource *resource;
    const struct selector *selector;
    const char *resource_version;
    int seconds; /* after which the server ends it */
    change_visitor *visit;
    void *context;
};

/* Visits changes until the server ends the watch. `status` gets the HTTP status, or 0 if none arrived. */
bool api_watch(struct api *api, struct bounds bounds, const struct watch_request *watch, long *status, GError **error);
