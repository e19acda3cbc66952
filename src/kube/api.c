#include "api_private.h"

#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/metrics.h"
#include "capstan/base/scan.h"
#include "capstan/base/text.h"
#include "capstan/kube/allowance.h"

#include <string.h>

enum {
    JSON_PAGE_SIZE = 500,
    PROTOBUF_PAGE_SIZE = 200,       /* such a page is held whole */
    WORKLOAD_LIST_LIMIT = 64 << 20, /* bytes; a tenant may run that server */
    WORKLOAD_LIST_OBJECTS = 50000,
    TIMEOUTS_PER_LIST = 6,
    SERVER_MESSAGE_LIMIT = 1024,
};

struct api {
    struct kube_config *config;
    struct http *http;
    enum api_site site;
    int64_t timeout_ms;
    struct flag interrupted;
};

struct api_exchange {
    enum api_verb verb;
    const char *label; /* for the metrics; NULL for the verb's own */
    const char *path;
    const char *query; /* each parameter after an '&'; or NULL */
    const char *accept;
    const char *body;
    struct bounds bounds;
    http_receiver *receive;
    void *context;
    long status; /* the result */
};

static const struct {
    const char *method;
    const char *label;
    const char *content_type;
    const char *query;
} verbs[] = {
    [API_GET] = { "GET", "get", NULL, NULL },
    [API_CREATE] = { "POST", "create", "application/json", "&fieldManager=capstan" },
    [API_MERGE_PATCH] = { "PATCH", "patch", "application/merge-patch+json", "&fieldManager=capstan" },
    [API_JSON_PATCH] = { "PATCH", "patch", "application/json-patch+json", "&fieldManager=capstan" },
    [API_DELETE] = { "DELETE", "delete", "application/json", NULL },
};

void api_global_init(void)
{
    http_global_init();
    json_object_seed(0); /* or the first threads to make an object would race to */
}

struct api *api_new_take(struct kube_config *config, enum api_site site, int64_t timeout_ms)
{
    struct api *api = g_new0(struct api, 1);
    api->config = config;
    api->http = http_new(config, site == API_WORKLOAD);
    api->site = site;
    api->timeout_ms = timeout_ms;
    flag_init(&api->interrupted);
    return api;
}

void api_free(struct api *api)
{
    if (!api)
        return;

    http_free(api->http);
    kube_config_free(api->config);
    flag_clear(&api->interrupted);
    g_free(api);
}

void api_interrupt(struct api *api)
{
    flag_raise(&api->interrupted);
}

bool api_interrupted(const struct api *api)
{
    return flag_raised(&api->interrupted);
}

static struct bounds bounds_of(const struct api *api, int64_t timeout_ms)
{
    return (struct bounds){ clock_monotonic_ms() + timeout_ms, &api->interrupted };
}

/* A name that is empty, "." or ".." would turn a call about one object into one about its collection or namespace. */
static bool check_path(const char *path, GError **error)
{
    g_autofree char *escaped = g_strndup(path, strcspn(path, "?"));
    g_autofree char *plain = g_uri_unescape_string(escaped, "/");
    g_autofree char *closed = g_strconcat(plain ? plain : "", "/", NULL);
    if (!plain || *path != '/' || strchr(path, '#') || strstr(closed, "//") || strstr(closed, "/./") ||
        strstr(closed, "/../"))
        return fail(error, ERROR_INVALID, "a name may not be empty, \".\" or \"..\", nor hold a slash");
    return true;
}

/* Whether the path is of this resource or subresource. An object of that name matches too, which does no harm. */
static bool path_has(const char *path, const char *segment)
{
    g_auto(GStrv) segments = g_strsplit_set(path, "/?", -1);
    return g_strv_contains((const char *const *)segments, segment);
}

static enum error_code code_for(long status)
{
    switch (status) {
    case 401:
    case 403:
        return ERROR_FORBIDDEN;
    case 404:
        return ERROR_NOT_FOUND;
    case 408:
        return ERROR_UNAVAILABLE;
    case 409:
        return ERROR_CONFLICT;
    case 410:
        return ERROR_EXPIRED;
    case 429:
        return ERROR_THROTTLED;
    default:
        return status / 100 == 4 ? ERROR_INVALID : ERROR_UNAVAILABLE;
    }
}

static bool fail_with_status(const struct api_exchange *call, const GString *body, GError **error)
{
    /* The refusal of a write may quote what was written. */
    const bool confidential = call->body && path_has(call->path, "secrets");
    json_auto_t *status = decode_status(body->str, body->len);
    const char *message = json_peek_text(status, confidential ? "reason" : "message");
    if (!message)
        return fail(error, code_for(call->status), "HTTP %ld", call->status);

    g_autofree char *line = text_one_line(message, SERVER_MESSAGE_LIMIT);
    const GQuark domain = call->status == 500 ? CAPSTAN_ANSWER : CAPSTAN_ERROR;
    g_set_error(error, domain, (int)code_for(call->status), "%s (HTTP %ld)", line, call->status);
    return false;
}

static bool exchange(struct api *api, struct api_exchange *call, const struct credential *credential,
                     struct http_response *response, GError **error)
{
    const char *separator = !call->query ? "" : strchr(call->path, '?') ? "&" : "?";
    g_autofree char *path = g_strconcat(call->path, separator, call->query ? call->query + 1 : NULL, NULL);
    const struct http_request request = {
        .method = verbs[call->verb].method,
        .path = path,
        .accept = call->accept,
        .content_type = verbs[call->verb].content_type,
        .body = call->body,
        .credential = credential,
        .deadline_ms = call->bounds.deadline_ms,
        .cancel = call->bounds.cancel,
        .receive = call->receive,
        .context = call->context,
    };
    g_string_truncate(response->refusal, 0);
    const bool answered = http_exchange(api->http, &request, response, error);
    call->status = response->status;

    char code[8] = "none";
    if (call->status >= 100 && call->status < 600)
        g_snprintf(code, sizeof code, "%ld", call->status);
    const char *site = api->site == API_WORKLOAD ? "workload" : "management";
    metric_add(METRIC_API_REQUESTS, LABELS(site, call->label ? call->label : verbs[call->verb].label, code), 1);
    return answered;
}

/* Replaces a refused credential. False if there is no other. */
static bool renew(struct api *api, const struct api_exchange *call, struct credential *credential)
{
    g_auto(credential_t) refused = *credential;
    *credential = (struct credential){ 0 };
    return credential_get(&api->config->credentials, &refused, call->bounds.cancel, credential, NULL) &&
           !credential_equal(credential, &refused);
}

/* Waits as long as a 429 asks, if the deadline allows. An eviction's 429 is a disruption budget's answer, not load. */
static bool wait_out(const struct api_exchange *call, int64_t delay_ms)
{
    const struct allowance *allowance = api_peek_allowance();
    if (allowance && allowance->hurried)
        return false;
    if (delay_ms == 0 || (call->verb == API_CREATE && path_has(call->path, "eviction")))
        return false;
    return clock_monotonic_ms() + delay_ms < call->bounds.deadline_ms && !flag_wait(call->bounds.cancel, delay_ms);
}

/* Tries again only after a 401 or a 429, both of which say that nothing was done. */
static bool attempt(struct api *api, struct api_exchange *call, GError **error)
{
    g_auto(credential_t) credential = { 0 };
    const int64_t start_ms = clock_monotonic_ms();
    if (!credential_get(&api->config->credentials, NULL, call->bounds.cancel, &credential, error))
        return false;
    if (api->config->credentials.plugin.interactive)
        call->bounds.deadline_ms += clock_monotonic_ms() - start_ms; /* someone may have been signing in */

    g_autoptr(GString) refusal = g_string_new(NULL);
    struct http_response response = { .refusal = refusal };
    for (bool renewed = false; exchange(api, call, &credential, &response, error);) {
        if (call->status / 100 == 2)
            return true;
        if (call->status == 401 && !renewed && renew(api, call, &credential))
            renewed = true;
        else if (call->status != 429 || !wait_out(call, response.retry_after_ms))
            return fail_with_status(call, refusal, error);
    }
    return false;
}

static void await_turn(const struct api *api, struct api_exchange *call, struct allowance *allowance)
{
    if (!allowance->limiter || api->site != API_MANAGEMENT)
        return;
    const int64_t start_ms = clock_monotonic_ms();
    limiter_wait(allowance->limiter, allowance->namespace, call->bounds.cancel);
    const int64_t waited_ms = clock_monotonic_ms() - start_ms;
    call->bounds.deadline_ms += waited_ms;
    allowance->deadline_ms += waited_ms;
}

/* A write waits for its turn afterwards, so that no wait comes between it and the reads, or the Lease, that allow it.
 */
static bool attempt_within(struct api *api, struct api_exchange *call, struct allowance *allowance, GError **error)
{
    const int64_t start_ms = clock_monotonic_ms();
    allowance->ran_out |= start_ms >= allowance->deadline_ms;
    if (allowance->ran_out)
        return fail(error, ERROR_UNAVAILABLE, "not sent, as the calls before it took too long");

    if (call->verb == API_GET)
        await_turn(api, call, allowance);
    const bool succeeded = attempt(api, call, error);
    if (call->verb != API_GET)
        await_turn(api, call, allowance);
    const int64_t workload_ms = api->site == API_WORKLOAD ? clock_monotonic_ms() - start_ms : 0;
    allowance->workload_ms = MAX(allowance->workload_ms, workload_ms);
    allowance->workload_total_ms += workload_ms;
    return succeeded;
}

static void name_call(const struct api_exchange *call, GError **error)
{
    g_prefix_error(error, "%s %s: ", verbs[call->verb].method, call->path);
}

static bool perform(struct api *api, struct api_exchange *call, GError **error)
{
    struct allowance *allowance = api_peek_allowance();
    if (check_path(call->path, error) &&
        (allowance ? attempt_within(api, call, allowance, error) : attempt(api, call, error)))
        return true;
    if (allowance && (call->status == 0 || call->status == 200 || call->status == 429 || call->status >= 500))
        allowance->turned_away = true;
    name_call(call, error);
    return false;
}

static bool collect(void *context, const char *bytes, size_t length, GError **error)
{
    GString *body = context;
    if (length > OBJECT_LIMIT - body->len)
        return fail(error, ERROR_UNAVAILABLE, "the response is over %d MiB", OBJECT_LIMIT >> 20);
    g_string_append_len(body, bytes, (gssize)length);
    return true;
}

/* A call whose answer is one object, which goes into `answer`. */
static bool fetch(struct api *api, struct api_exchange *call, GString *answer, GError **error)
{
    call->receive = collect;
    call->context = answer;
    if (!perform(api, call, error))
        return false;
    if (api->site == API_MANAGEMENT || decode_check_values(answer->str, answer->len, error))
        return true;
    name_call(call, error);
    return false;
}

json_t *api_call_within(struct api *api, struct bounds bounds, enum api_verb verb, const char *path, const json_t *body,
                        GError **error)
{
    g_autofree char *text = body ? json_to_text(body) : NULL;
    g_autoptr(GString) answer = g_string_new(NULL);
    struct api_exchange call = {
        .verb = verb,
        .path = path,
        .query = verbs[verb].query,
        .accept = "application/json",
        .body = text,
        .bounds = bounds,
    };
    if (!fetch(api, &call, answer, error))
        return NULL;

    json_auto_t *object = scan_document(answer->str, answer->len, NULL);
    if (json_is_object(object))
        return json_incref(object);
    fail(error, ERROR_UNAVAILABLE, "the response is not a JSON object");
    name_call(&call, error);
    return NULL;
}

json_t *api_call(struct api *api, enum api_verb verb, const char *path, const json_t *body, GError **error)
{
    return api_call_within(api, bounds_of(api, api->timeout_ms), verb, path, body, error);
}

struct record *api_get(struct api *api, const struct resource *resource, const char *namespace, const char *name,
                       GError **error)
{
    g_autofree char *path = resource_path(resource, namespace, name ? name : "");
    g_autoptr(GString) answer = g_string_new(NULL);
    struct api_exchange call = {
        .path = path,
        .accept = decode_accept_object(resource),
        .bounds = bounds_of(api, api->timeout_ms),
    };
    if (!fetch(api, &call, answer, error))
        return NULL;

    struct record *record = decode_record(resource, answer->str, answer->len, error);
    if (!record)
        name_call(&call, error);
    return record;
}

static void add_parameter(GString *query, const char *name, const char *value)
{
    if (!value || *value == '\0')
        return;
    g_string_append_printf(query, "&%s=", name);
    g_string_append_uri_escaped(query, value, NULL, false);
}

static GString *query_for(const struct selector *selector)
{
    GString *query = g_string_new(NULL);
    add_parameter(query, "labelSelector", selector->labels);
    add_parameter(query, "fieldSelector", selector->fields);
    return query;
}

struct listing {
    bool wary;
    record_visitor *visit; /* or NULL */
    void *context;
    struct page_reader *page;
    size_t bytes; /* so far, over all pages */
    size_t objects;
};

static void visit_listed(void *context, const struct record *record)
{
    struct listing *listing = context;
    listing->objects++;
    if (listing->visit)
        listing->visit(listing->context, record);
}

static bool feed_page(void *context, const char *bytes, size_t length, GError **error)
{
    struct listing *listing = context;
    listing->bytes += length;
    if (listing->wary && (listing->bytes > WORKLOAD_LIST_LIMIT || listing->objects > WORKLOAD_LIST_OBJECTS))
        return fail(error, ERROR_UNAVAILABLE, "the list is over %d MiB or %d objects", WORKLOAD_LIST_LIMIT >> 20,
                    WORKLOAD_LIST_OBJECTS);
    return page_reader_feed(listing->page, bytes, length, error);
}

/* Returns the page's metadata. `token` is NULL for the first. */
static json_t *read_page(struct api *api, struct bounds bounds, const struct resource *resource,
                         const struct selector *selector, int size, const char *token, struct listing *listing,
                         GError **error)
{
    g_autofree char *path = resource_path(resource, selector->namespace, NULL);
    g_autoptr(GString) query = query_for(selector);
    g_string_append_printf(query, "&limit=%d", size);
    add_parameter(query, "continue", token);
    g_autoptr(page_reader_t) page = page_reader_new(resource, listing->wary, visit_listed, listing);
    listing->page = page;
    struct api_exchange call = {
        .label = "list",
        .path = path,
        .query = query->str,
        .accept = decode_accept_list(resource),
        .bounds = bounds,
        .receive = feed_page,
        .context = listing,
    };
    if (!perform(api, &call, error))
        return NULL;

    json_t *metadata = page_reader_finish(page, error);
    if (!metadata)
        name_call(&call, error);
    return metadata;
}

static char *version_of_list(const json_t *metadata)
{
    return g_strdup(text_or_empty(json_peek_text(metadata, "resourceVersion")));
}

char *api_list_each(struct api *api, struct bounds bounds, int64_t page_timeout_ms, const struct resource *resource,
                    const struct selector *selector, record_visitor *visit, void *context, GError **error)
{
    const int size = resource->metadata_only ? PROTOBUF_PAGE_SIZE : JSON_PAGE_SIZE;
    g_autofree char *token = NULL;
    struct listing listing = { .wary = api->site == API_WORKLOAD, .visit = visit, .context = context };
    for (;;) {
        const int64_t page_deadline_ms = clock_monotonic_ms() + page_timeout_ms;
        const struct bounds page_bounds = { MIN(bounds.deadline_ms, page_deadline_ms), bounds.cancel };
        json_auto_t *metadata = read_page(api, page_bounds, resource, selector, size, token, &listing, error);
        if (!metadata)
            return NULL;
        g_free(token);
        token = json_dup_text(metadata, "continue");
        if (!token || *token == '\0')
            return version_of_list(metadata);
    }
}

char *api_current_version(struct api *api, struct bounds bounds, const struct resource *resource,
                          const struct selector *selector, GError **error)
{
    json_auto_t *metadata = read_page(api, bounds, resource, selector, 1, NULL, &(struct listing){ 0 }, error);
    return metadata ? version_of_list(metadata) : NULL;
}

static void add_record(void *records, const struct record *record)
{
    g_ptr_array_add(records, record_ref(record));
}

GPtrArray *api_list(struct api *api, const struct resource *resource, const struct selector *selector, GError **error)
{
    const struct bounds bounds = bounds_of(api, TIMEOUTS_PER_LIST * api->timeout_ms);
    const struct selector everything = { 0 };
    g_autoptr(GPtrArray) records = records_new();
    g_autofree char *version = api_list_each(api, bounds, api->timeout_ms, resource, selector ? selector : &everything,
                                             add_record, records, error);
    if (!version)
        return NULL;
    records_sort_by_name(records);
    return g_steal_pointer(&records);
}

static bool feed_changes(void *reader, const char *bytes, size_t length, GError **error)
{
    return change_reader_feed(reader, bytes, length, error);
}

bool api_watch(struct api *api, struct bounds bounds, const struct watch_request *watch, long *status, GError **error)
{
    g_autofree char *path = resource_path(watch->resource, watch->selector->namespace, NULL);
    g_autoptr(GString) query = query_for(watch->selector);
    g_string_append_printf(query, "&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", watch->seconds);
    add_parameter(query, "resourceVersion", watch->resource_version);
    g_autoptr(change_reader_t) reader = change_reader_new(watch->resource, watch->visit, watch->context);
    struct api_exchange call = {
        .label = "watch",
        .path = path,
        .query = query->str,
        .accept = decode_accept_object(watch->resource),
        .bounds = bounds,
        .receive = feed_changes,
        .context = reader,
    };
    const bool ended = perform(api, &call, error);
    *status = call.status;
    return ended;
}
