#include "capstan/capi/addon_kinds.h"

#include "capstan/base/clock.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "fields.h"

#include <string.h>

#define LABEL_PROXY_NAME "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name"
#define ANNOTATION_INSTALLED "helmreleaseproxy.addons.cluster.x-k8s.io/release-successfully-installed"

enum {
    FAILURE_LIMIT = 400,
    DEFAULT_MAX_HISTORY = 10,
};

static bool omit_values;

void chart_proxies_omit_values(void)
{
    omit_values = true;
}

static void release_read(struct release *release, const json_t *spec)
{
    const char *namespace = json_peek_text(spec, "namespace");
    release->chart = text_share(json_peek_text(spec, "chartName"));
    release->repository = text_share(json_peek_text(spec, "repoURL"));
    release->name = text_share(json_peek_text(spec, "releaseName"));
    release->namespace = text_share(namespace && *namespace ? namespace : "default");
    release->version = text_share(json_peek_text(spec, "version"));
}

static size_t length_without_slashes(const char *url)
{
    size_t length = strlen(url);
    while (length > 0 && url[length - 1] == '/')
        length--;
    return length;
}

bool release_same_repository(const char *a, const char *b)
{
    return a && b && length_without_slashes(a) == length_without_slashes(b) &&
           strncmp(a, b, length_without_slashes(a)) == 0;
}

bool release_same(const struct release *a, const struct release *b)
{
    return a->name && text_equal(a->name, b->name) && text_equal(a->namespace, b->namespace);
}

void release_clear(struct release *release)
{
    text_unshare(release->chart);
    text_unshare(release->repository);
    text_unshare(release->name);
    text_unshare(release->namespace);
    text_unshare(release->version);
}

static char *read_revision(const char *values)
{
    if (!values || !g_str_has_prefix(values, REVISION_PREFIX))
        return NULL;
    return g_strndup(values + strlen(REVISION_PREFIX), ADDON_HASH_DIGITS);
}

static bool is_true(const json_t *object, const char *type)
{
    return condition_is(condition_peek(object, type), "True");
}

static bool is_observed(const json_t *object)
{
    return json_integer_or(object, "status.observedGeneration", -1) ==
           json_integer_or(object, "metadata.generation", 0);
}

static char *read_failure(const json_t *object, const char *type)
{
    const json_t *condition = condition_peek(object, type);
    const char *reason = json_peek_text(condition, "reason");
    if (!is_observed(object) || is_true(object, type) || !reason || !g_str_has_suffix(reason, "Failed"))
        return NULL;

    /* CAAPH quotes a failed template whole, and only then says what was wrong with it. */
    const char *message = json_peek_text(condition, "message");
    const char *cause = message ? g_strrstr(message, ": template: ") : NULL;
    g_autofree char *failure = g_strconcat(reason, message && !cause ? ": " : "", cause ? cause : message, NULL);
    return text_one_line(failure, FAILURE_LIMIT);
}

/* Go leaves out what is false, zero or empty whenever it writes an object back. */
static void drop_empty(json_t *object)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (object, next, key, value) {
        drop_empty(value);
        if (json_is_false(value) || json_is_null(value) || (json_is_integer(value) && json_integer_value(value) == 0) ||
            text_equal(json_string_value(value), "") || (json_is_object(value) && json_object_size(value) == 0))
            json_object_del(object, key);
    }
}

/* The spec without what CAAPH's schema and webhook add to it or spell their own way. */
static json_t *essence_of(const json_t *spec)
{
    json_t *essence = json_deep_copy(spec);
    json_t *options = json_object_get(essence, "options");
    int64_t timeout_ms = 0;
    if (json_peek_text(options, "timeout") && duration_parse(json_peek_text(options, "timeout"), &timeout_ms))
        json_object_set_new(options, "timeout", json_integer(timeout_ms));
    if (json_is_true(json_object_get(options, "atomic")))
        json_object_del(options, "wait");
    if (json_integer_or(options, "upgrade.maxHistory", 0) == DEFAULT_MAX_HISTORY)
        json_object_del(json_object_get(options, "upgrade"), "maxHistory");
    json_object_del(json_object_get(options, "install"), "createNamespace");
    json_object_del(essence, "reconcileStrategy");
    drop_empty(essence);
    return essence;
}

static void read_spec(struct chart_proxy *proxy, const json_t *spec, const char *applied_text)
{
    json_auto_t *applied = applied_text ? json_loads(applied_text, 0, NULL) : NULL;
    const json_t *ours = json_is_object(applied) ? applied : NULL;
    release_read(&proxy->release, ours ? ours : spec);
    proxy->revision = read_revision(json_peek_text(ours, "valuesTemplate"));

    json_auto_t *meant = essence_of(ours);
    json_auto_t *actual = ours ? essence_of(spec) : NULL;
    proxy->restore = ours && !json_equal(meant, actual) ? g_strdup(applied_text) : NULL;

    const char *values = json_peek_text(spec, "valuesTemplate");
    proxy->has_values = values && values[strspn(values, " \t\r\n")];
    const char *written = proxy->revision ? strchr(json_peek_text(ours, "valuesTemplate"), '\n') : NULL;
    if (!written || !omit_values || text_equal(proxy->record.index, INDEX_OTHERS))
        proxy->values = g_strdup(written ? written + 1 : text_or_empty(values));
    proxy->install_once = text_equal(json_peek_text(spec, "reconcileStrategy"), "InstallOnce");
    json_auto_t *outline = json_copy((json_t *)spec);
    json_object_del(outline, "valuesTemplate");
    json_object_del(outline, "reconcileStrategy");
    if (ours && !proxy->restore)
        json_object_del(outline, "clusterSelector");
    proxy->outline = text_share_take(json_to_text(outline));
}

static void chart_proxy_read(struct record *record, const json_t *object)
{
    struct chart_proxy *proxy = (struct chart_proxy *)record;
    const json_t *labels = json_peek(object, "metadata.labels");
    const json_t *annotations = json_peek(object, "metadata.annotations");
    const char *cluster = json_peek_entry(labels, LABEL_CLUSTER_NAME);
    proxy->addon = text_share(json_peek_entry(labels, LABEL_ADDON));
    record->index = text_share(proxy->addon && cluster ? cluster : INDEX_OTHERS);
    if (text_equal(record->index, INDEX_OTHERS))
        proxy->selector = json_incref(json_peek(object, "spec.clusterSelector"));

    read_spec(proxy, json_object_get(object, "spec"), json_peek_entry(annotations, CAPSTAN_APPLIED));
    const char *only = json_peek_entry(json_object_get(proxy->selector, "matchLabels"), LABEL_CLUSTER_NAME);
    if (only && !proxy->revision) {
        text_unshare(record->index);
        record->index = text_share_take(g_strconcat(INDEX_OTHERS_OF, only, NULL));
    }
    proxy->owners = text_share_take(json_to_text(json_peek(object, "metadata.ownerReferences")));
    proxy->inputs = text_share(json_peek_entry(annotations, CAPSTAN_INPUTS));
    proxy->deployed = g_strdup(json_peek_entry(annotations, CAPSTAN_DEPLOYED));
    proxy->prerequisites = g_strdup(json_peek_entry(annotations, CAPSTAN_SUPPLIES));
    proxy->stamp = g_strdup(json_peek_entry(annotations, CAPSTAN_SUPPLIED));
    proxy->adopted = g_strdup(json_peek_entry(annotations, CAPSTAN_ADOPTED));
    proxy->depends_on = g_strdup(json_peek_entry(annotations, CAPSTAN_DEPENDS_ON));
    proxy->own_values = json_peek_entry(annotations, CAPSTAN_OWN_VALUES) != NULL;
    const char *catalog = json_peek_entry(annotations, CAPSTAN_CATALOG);
    proxy->catalog = !catalog ? CATALOG_UNKNOWN : text_equal(catalog, "false") ? CATALOG_UNUSED : CATALOG_USED;
    proxy->paused = json_peek_entry(annotations, ANNOTATION_PAUSED) != NULL;
    proxy->passed_on = is_observed(object) && is_true(object, "HelmReleaseProxySpecsUpToDate");
    proxy->failure = read_failure(object, "HelmReleaseProxySpecsUpToDate");
}

bool chart_proxy_is_proved(const struct chart_proxy *proxy)
{
    const char *revision = proxy->deployed ? strchr(proxy->deployed, ' ') : NULL;
    return revision && !proxy->record.deleting && text_equal(revision + 1, proxy->revision);
}

static void chart_proxy_clear(struct record *record)
{
    struct chart_proxy *proxy = (struct chart_proxy *)record;
    release_clear(&proxy->release);
    json_decref(proxy->selector);
    text_unshare(proxy->addon);
    g_free(proxy->revision);
    text_unshare(proxy->outline);
    g_free(proxy->restore);
    g_free(proxy->values);
    text_unshare(proxy->owners);
    text_unshare(proxy->inputs);
    g_free(proxy->deployed);
    g_free(proxy->prerequisites);
    g_free(proxy->stamp);
    g_free(proxy->adopted);
    g_free(proxy->depends_on);
    g_free(proxy->failure);
}

static void release_proxy_read(struct record *record, const json_t *object)
{
    struct release_proxy *proxy = (struct release_proxy *)record;
    const json_t *labels = json_peek(object, "metadata.labels");
    record->index = text_share(json_peek_entry(labels, LABEL_CLUSTER_NAME));
    proxy->proxy = g_strdup(json_peek_entry(labels, LABEL_PROXY_NAME));
    release_read(&proxy->release, json_object_get(object, "spec"));
    proxy->revision = read_revision(json_peek_text(object, "spec.values"));
    proxy->helm_status = text_share(json_peek_text(object, "status.status"));
    proxy->observed = is_observed(object);
    proxy->ready = is_true(object, "Ready") && is_true(object, "HelmReleaseReady");
    proxy->installed = json_peek_entry(json_peek(object, "metadata.annotations"), ANNOTATION_INSTALLED) != NULL;
    proxy->failure = read_failure(object, "ClusterAvailable");
    if (!proxy->failure)
        proxy->failure = read_failure(object, "HelmReleaseReady");
}

static void release_proxy_clear(struct record *record)
{
    struct release_proxy *proxy = (struct release_proxy *)record;
    release_clear(&proxy->release);
    g_free(proxy->proxy);
    g_free(proxy->revision);
    text_unshare(proxy->helm_status);
    g_free(proxy->failure);
}

static const char *const proxy_paths[] = {
    "metadata.labels",
    "metadata.annotations",
    "metadata.generation",
    "metadata.ownerReferences",
    "spec",
    "status.status",
    "status.conditions",
    "status.observedGeneration",
    NULL,
};

const struct record_type chart_proxy_type = {
    .size = sizeof(struct chart_proxy),
    .read = chart_proxy_read,
    .clear = chart_proxy_clear,
    .keep = proxy_paths,
};

const struct record_type release_proxy_type = {
    .size = sizeof(struct release_proxy),
    .read = release_proxy_read,
    .clear = release_proxy_clear,
    .keep = proxy_paths,
};
