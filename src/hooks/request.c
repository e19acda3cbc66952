#include "capstan/hooks/request.h"

#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/scan.h"
#include "capstan/base/text.h"
#include "capstan/hooks/limits.h"

#include <string.h>

enum {
    VALUE_BYTES = 256, /* jansson's dearest value, an empty object, with its place in the parent */
};

static bool check_extent(struct extent extent, GError **error)
{
    if (extent.depth > LIMIT_JSON_DEPTH)
        return fail(error, ERROR_INVALID, "the request is nested more than %d deep", LIMIT_JSON_DEPTH);
    if (extent.values > LIMIT_JSON_VALUES)
        return fail(error, ERROR_INVALID, "the request holds more than %d JSON values", LIMIT_JSON_VALUES);
    return true;
}

static size_t count_byte(const char *body, size_t length, char byte)
{
    size_t count = 0;
    for (const char *at = body; (at = memchr(at, byte, length - (size_t)(at - body))) != NULL; at++)
        count++;
    return count;
}

/* Each value takes a byte, and each level a bracket. Counting those is much quicker than measuring. */
static bool is_surely_within_limits(const char *body, size_t length)
{
    return length < LIMIT_JSON_VALUES &&
           count_byte(body, length, '{') + count_byte(body, length, '[') <= LIMIT_JSON_DEPTH;
}

static json_t *read_tree(const struct hook *hook, const char *body, size_t length, GError **error)
{
    /* Nearly all of a lifecycle request is a copy of the Cluster, which is not to be trusted and so is not built. */
    static const char *const lifecycle_paths[] = {
        "kind", "cluster.metadata.namespace", "cluster.metadata.name", "toKubernetesVersion", "kubernetesVersion", NULL,
    };
    struct scanner scanner = { body, body + length };
    json_auto_t *tree = scan_value(&scanner, hook->carries_cluster ? lifecycle_paths : NULL);
    if (tree && scan_at_end(&scanner))
        return json_incref(tree);
    fail(error, ERROR_INVALID, "the request is not valid JSON near byte %td of %zu", scanner.at - body, length);
    return NULL;
}

static bool check_kind(const struct hook *hook, const json_t *tree, GError **error)
{
    if (!json_is_object(tree))
        return fail(error, ERROR_INVALID, "the request must be a JSON object");
    if (!json_object_get(tree, "kind"))
        return true;

    const char *kind = json_peek_text(tree, "kind");
    if (!kind || !g_str_has_prefix(kind, hook->kind) || !text_equal(kind + strlen(hook->kind), "Request"))
        return fail(error, ERROR_INVALID, "the request's kind must be %sRequest on this path", hook->kind);
    return true;
}

static bool read_cluster(const json_t *tree, struct hook_request *view, GError **error)
{
    view->name = json_peek_text(tree, "cluster.metadata.name");
    view->namespace = json_peek_text(tree, "cluster.metadata.namespace");
    if (!text_is_dns_subdomain(view->name))
        return fail(error, ERROR_INVALID, "the request's cluster.metadata.name must be the name of a Cluster");
    if (!text_is_dns_label(view->namespace))
        return fail(error, ERROR_INVALID, "the request's cluster.metadata.namespace must be the name of a namespace");
    return true;
}

static bool read_version(const json_t *tree, struct hook_request *view, GError **error)
{
    static const char *const fields[] = { "toKubernetesVersion", "kubernetesVersion" };
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        const json_t *value = json_object_get(tree, fields[i]);
        if (!value || json_is_null(value))
            continue;
        if (!json_is_string(value) || json_string_length(value) > LIMIT_VERSION_BYTES)
            return fail(error, ERROR_INVALID, "the request's %s must be a version such as \"v1.33.2\"", fields[i]);
        if (!view->version && json_string_length(value) > 0)
            view->version = json_string_value(value);
    }
    return true;
}

struct parsed_request *request_parse(const struct hook *hook, const char *body, size_t length, GError **error)
{
    const bool needs_extent = !hook->carries_cluster || !is_surely_within_limits(body, length);
    const struct extent extent = needs_extent ? scan_measure(body, length) : (struct extent){ 0 };
    if (!check_extent(extent, error))
        return NULL;

    json_auto_t *tree = read_tree(hook, body, length, error);
    if (!tree || !check_kind(hook, tree, error))
        return NULL;

    struct hook_request view = { .document = hook->carries_cluster ? NULL : tree };
    if (hook->carries_cluster && !(read_cluster(tree, &view, error) && read_version(tree, &view, error)))
        return NULL;

    if (hook->carries_cluster) {
        /* The scanner builds these unasked, at whatever size the caller chose. What is left is small. */
        json_object_del(tree, "apiVersion");
        json_object_del(tree, "metadata");
    }

    const size_t weight_bytes = view.document ? length + extent.values * VALUE_BYTES : 0;
    struct parsed_request *request = g_new(struct parsed_request, 1);
    *request = (struct parsed_request){ view, g_steal_pointer(&tree), weight_bytes };
    return request;
}

void request_free(struct parsed_request *request)
{
    if (!request)
        return;
    json_decref(request->tree);
    g_free(request);
}
