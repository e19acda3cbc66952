/* Reading what a decision has asked to know for the user's checks. */
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/controller/observe.h"
#include "workload.h"

#include <string.h>

/* The discovery's entry for a kind, as opposed to one of its subresources; or NULL. */
static const json_t *find_kind(const json_t *discovery, const char *kind)
{
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(discovery, "resources"), i, entry)
        if (text_equal(json_peek_entry(entry, "kind"), kind) && text_is_dns_label(json_peek_entry(entry, "name")))
            return entry;
    return NULL;
}

static char *discover_plural(struct api *api, const struct object_check *check, GError **error)
{
    g_autofree char *path = g_strconcat(strchr(check->api_version, '/') ? "/apis/" : "/api/", check->api_version, NULL);
    GError *cause = NULL;
    json_auto_t *discovery = api_call(api, API_GET, path, NULL, &cause);
    if (!tolerate_absence_take(cause, error))
        return NULL;

    const json_t *entry = find_kind(discovery, check->kind);
    const char *plural = json_peek_entry(entry, "name");
    const bool namespaced = json_is_true(json_object_get(entry, "namespaced"));
    if (!entry)
        fail(error, ERROR_INVALID, "it serves no kind %s in %s; correct object.kind or object.apiVersion", check->kind,
             check->api_version);
    else if (text_equal(check->api_version, "v1") && text_equal(plural, "secrets"))
        fail(error, ERROR_INVALID, "a check cannot read a Secret");
    else if (namespaced != (check->namespace != NULL))
        fail(error, ERROR_INVALID,
             namespaced ? "a %s has a namespace; set object.namespace"
                        : "a %s has no namespace; remove object.namespace",
             check->kind);
    else
        return g_strdup(plural);
    return NULL;
}

static json_t *read_object(struct api *api, const struct object_check *check, const char *key, GHashTable *plurals,
                           GError **error)
{
    char *plural = g_hash_table_lookup(plurals, key);
    if (!plural && (plural = discover_plural(api, check, error)))
        g_hash_table_insert(plurals, g_strdup(key), plural);
    if (!plural)
        return NULL;

    g_autofree char *path = resource_path(&(struct resource){ .api_version = check->api_version, .plural = plural },
                                          check->namespace, check->name);
    GError *cause = NULL;
    json_t *object = api_call(api, API_GET, path, NULL, &cause);
    tolerate_absence_take(cause, error);
    return object;
}

static void read_view(struct pass *pass, const struct check_read *read, struct check_view *view, GHashTable *plurals)
{
    g_autoptr(GError) error = NULL;
    struct api *api = pass_peek_workload(pass, &error);
    if (api && read->job)
        view->job = workload_read_job(api, read->job, &view->job_pods, &error);
    else if (api)
        view->object = read_object(api, &read->check->object, view->key, plurals, &error);
    view->read_error = workload_explain(pass, error);
}

void observe_checks(struct pass *pass, struct snapshot *snapshot, const GPtrArray *reads, GHashTable *plurals)
{
    if (!snapshot->check_views)
        snapshot->check_views = ARRAY_OWNING(check_view_free);

    EACH (const struct check_read, read, reads) {
        if (check_view_peek(snapshot->check_views, read))
            continue;
        struct check_view *view = g_new0(struct check_view, 1);
        view->key = check_read_key(read);
        if (pass->workload_silent)
            view->read_error = g_strdup(WORKLOAD_SILENT);
        else
            read_view(pass, read, view, plurals);
        g_ptr_array_add(snapshot->check_views, view);
    }
}
