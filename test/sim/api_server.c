/* Both API servers, and the network to them. These functions take the API client's place at link time. */
#include "capstan.h"

#include "capstan/base/error.h"
#include "capstan/base/scan.h"
#include "judge.h"

#include <string.h>

struct api {
    enum api_site site;
};
static struct api apis[] = { { API_MANAGEMENT }, { API_WORKLOAD } };

static const struct {
    const char *plural;
    enum object_kind kind;
} served[] = {
    { "clusters", CLUSTERS },
    { "machines", MACHINES },
    { "machinedeployments", DEPLOYMENTS },
    { "kubeadmcontrolplanes", CONTROL_PLANES },
    { "ck8scontrolplanes", CONTROL_PLANES },
    { "secrets", SECRETS },
    { "nodes", NODES },
    { "pods", PODS },
    { "jobs", JOBS },
    { "leases", LEASES },
    { "namespaces", NAMESPACES },
    { "cephclusters", STORAGE_CLUSTERS },
    { "events", EVENTS },
    { "extensionconfigs", EXTENSION_CONFIGS },
    { "customresourcedefinitions", CRDS },
};

/* OBJECT_KINDS for one that this server does not have. */
static enum object_kind kind_of(const struct api *api, const char *plural)
{
    for (size_t i = 0; i < G_N_ELEMENTS(served); i++)
        if (strcmp(served[i].plural, plural) == 0 && (served[i].kind >= NODES) == (api->site == API_WORKLOAD))
            return served[i].kind;
    return OBJECT_KINDS;
}

static bool not_found(GError **error)
{
    return fail(error, ERROR_NOT_FOUND, "not found (HTTP 404)");
}

static bool no_answer(GError **error)
{
    return fail(error, ERROR_UNAVAILABLE, "the connection timed out");
}

static bool unlucky(int odds)
{
    return sim.faults && capstan.calls > 0 && dice_one_in(&capstan.luck, odds);
}

/* The request's way to the server, during which the world goes on. */
static bool arrives(const struct api *api, GError **error)
{
    capstan.requests++;
    if (capstan.calls > 0 && !capstan.killed)
        schedule_spend(unlucky(150) ? dice_between(&capstan.luck, 100, 4 * SECOND_MS) : 2);
    const bool cut_off =
        api->site == API_WORKLOAD ? !sim.quorum || sim.partitioned || sim.firewalled : sim.management_down;
    return !(capstan.killed || cut_off || unlucky(300)) || no_answer(error);
}

struct record *api_peek_record(struct object *object, const struct record_type *type)
{
    if (object->record && object->record->type == type)
        return object->record;

    /* Through its text, an object loses what the record's type does not ask to keep. */
    g_autofree char *text = sim.scenario.thorough ? json_to_text(object->json) : NULL;
    json_auto_t *json = text ? scan_document(text, strlen(text), type->keep) : json_incref(object->json);
    record_unref(object->record);
    return object->record = record_new(type, json);
}

static struct record *read_object(struct object *object, const struct resource *resource)
{
    if (object->kind == LEASES)
        capstan.next_renewal_ms = schedule.now_ms + node_show_lease(object->owner);
    return record_ref(api_peek_record(object, resource->type));
}

struct record *api_get(struct api *api, const struct resource *resource, const char *namespace, const char *name,
                       GError **error)
{
    if (!arrives(api, error))
        return NULL;
    const enum object_kind kind = kind_of(api, resource->plural);
    struct object *object = kind == OBJECT_KINDS ? NULL : object_find(kind, text_or_empty(namespace), name);
    if (!object)
        not_found(error);
    return object ? read_object(object, resource) : NULL;
}

/* Terms of the forms "key" and "key=value", with commas between. */
static bool selects(const char *selector, const json_t *json, bool by_label)
{
    const json_t *labels = by_label && selector ? json_peek(json, "metadata.labels") : NULL;
    for (const char *term = selector; term && *term;) {
        char key[200];
        const size_t length = strcspn(term, ",");
        g_strlcpy(key, term, MIN(length + 1, sizeof key));
        term += length + (term[length] == ',');

        char *wanted = strchr(key, '=');
        if (wanted)
            *wanted++ = '\0';
        const char *value = by_label ? json_peek_entry(labels, key) : json_peek_text(json, key);
        if (!value || (wanted && strcmp(value, wanted) != 0))
            return false;
    }
    return true;
}

GPtrArray *api_list(struct api *api, const struct resource *resource, const struct selector *selector, GError **error)
{
    const enum object_kind kind = kind_of(api, resource->plural);
    if (!arrives(api, error) || (kind == OBJECT_KINDS && !not_found(error)))
        return NULL;

    verdict.machine_lists += kind == MACHINES && !selector->fields && !strchr(text_or_empty(selector->labels), ',');
    GPtrArray *records = records_new();
    EACH (struct object, object, objects_peek(kind))
        if (object->json && (!selector->namespace || strcmp(selector->namespace, object->namespace) == 0) &&
            selects(selector->labels, object->json, true) && selects(selector->fields, object->json, false))
            g_ptr_array_add(records, read_object(object, resource));
    records_sort_by_name(records);
    return records;
}

struct address {
    char text[300];
    enum object_kind kind;
    const char *namespace;
    const char *name;        /* NULL for a collection */
    const char *subresource; /* or NULL */
};

static void parse_address(const struct api *api, const char *path, struct address *address)
{
    const char *parts[10] = { 0 };
    char *rest = address->text;
    g_strlcpy(address->text, path + 1, sizeof address->text);
    for (size_t i = 0; rest && i < G_N_ELEMENTS(parts); i++)
        parts[i] = strsep(&rest, "/");

    const char **part = parts + (text_equal(parts[0], "api") ? 2 : 3);
    const bool namespaced = text_equal(part[0], "namespaces") && part[2];
    address->namespace = namespaced ? part[1] : "";
    part += namespaced ? 2 : 0;
    address->kind = kind_of(api, text_or_empty(part[0]));
    address->name = part[1];
    address->subresource = part[2];
}

static bool conflict(GError **error)
{
    verdict.sights[SIGHT_CONFLICT]++;
    return fail(error, ERROR_CONFLICT, "the object has been modified, or exists (HTTP 409)");
}

static bool create(const struct address *address, const json_t *body, GError **error)
{
    const char *name = json_peek_text(body, "metadata.name");
    if (*address->namespace && !object_find(NAMESPACES, "", address->namespace))
        return not_found(error);
    if (object_find(address->kind, address->namespace, name))
        return conflict(error);
    judge_write(object_add_take(address->kind, address->namespace, name, NULL, json_deep_copy(body)), NULL);
    return true;
}

static bool evict(struct object *pod, GError **error)
{
    const enum eviction answer = pod_evict(pod);
    if (answer == EVICTION_GRANTED)
        return true;
    verdict.sights[SIGHT_EVICTION_REFUSED]++;
    if (answer == EVICTION_OVER_BUDGET)
        return fail(error, ERROR_THROTTLED,
                    "Cannot evict pod as it would violate the pod's disruption budget. (HTTP 429)");
    g_set_error(error, CAPSTAN_ANSWER, ERROR_UNAVAILABLE, "This pod has more than one PodDisruptionBudget (HTTP 500)");
    return false;
}

static bool is_stale(const struct object *object, const json_t *sent)
{
    const json_t *lock = json_peek(sent, "metadata.resourceVersion");
    return lock && !json_equal(lock, json_peek(object->json, "metadata.resourceVersion"));
}

static bool patch_by_operations(struct object *object, const json_t *operations, GError **error)
{
    json_auto_t *json = json_patched(object->json, operations);
    const json_t *lock = json_object_get(json_array_get(operations, 0), "value");
    if (json ? is_stale(object, json) : !json_equal(lock, json_peek(object->json, "metadata.resourceVersion")))
        return conflict(error);
    if (!json) {
        breach(RULE_BAD_REQUEST, "a JSON Patch does not apply to %s", object->name);
        return fail(error, ERROR_INVALID, "the patch does not apply (HTTP 422)");
    }
    if (!json_equal(json, object->json))
        object_replace_take(object, json_incref(json));
    return true;
}

static bool change(struct object *object, enum api_verb verb, const json_t *body, GError **error)
{
    if (verb == API_CREATE)
        return evict(object, error);
    if (verb == API_JSON_PATCH)
        return patch_by_operations(object, body, error);
    if (is_stale(object, body))
        return conflict(error);

    if (verb == API_DELETE)
        object_delete(object);
    else
        object_merge(object, body);
    return true;
}

static bool serve_write(const struct address *address, enum api_verb verb, const json_t *body, GError **error)
{
    if (address->kind == OBJECT_KINDS)
        return not_found(error);
    if (!address->name)
        return create(address, body, error);
    struct object *object = object_find(address->kind, address->namespace, address->name);
    if (!object)
        return not_found(error);

    json_auto_t *before = json_incref(object->json);
    if (!change(object, verb, body, error))
        return false;
    if (object->json != before)
        judge_write(object, before);
    return true;
}

static void tell_of_write(const struct address *address, enum api_verb verb, const char *path, const json_t *body)
{
    const char *action = verb == API_CREATE ? "POST" : verb == API_DELETE ? "DELETE" : "PATCH";
    const char *namespace = strstr(path, "/namespaces/");
    const char *tail = *address->namespace ? strchr(namespace + strlen("/namespaces/"), '/') : strstr(path, "/v1/") + 3;
    g_autofree char *text = body ? json_to_text(body) : NULL;
    TELL("capstan", "%s %s %s", action, tail + 1, text_or_empty(text));
}

static json_t *serve_get(const struct address *address, GError **error)
{
    const struct object *object = address->kind == OBJECT_KINDS || !address->name
                                      ? NULL
                                      : object_find(address->kind, address->namespace, address->name);
    if (!object)
        not_found(error);
    return object ? json_incref(object->json) : NULL;
}

static json_t *answer_to_write(const struct address *address)
{
    json_t *object = serve_get(address, NULL);
    return object ? object : json_object();
}

json_t *api_call(struct api *api, enum api_verb verb, const char *path, const json_t *body, GError **error)
{
    struct address address;
    parse_address(api, path, &address);
    if (!arrives(api, error) || (verb != API_GET && unlucky(60) && !no_answer(error)))
        return NULL;
    if (verb == API_GET) {
        json_t *discovery = storage_discovery_new(path);
        return discovery ? discovery : serve_get(&address, error);
    }

    if (schedule.timeline)
        tell_of_write(&address, verb, path, body);
    g_autoptr(GError) refusal = NULL;
    const unsigned writes = verdict.sights[SIGHT_WRITE];
    if (!serve_write(&address, verb, body, &refusal)) {
        TELL("server", "%s", refusal->message);
        g_propagate_error(error, g_steal_pointer(&refusal));
        return NULL;
    }

    if (unlucky(60))
        serve_write(&address, verb, body, NULL); /* a proxy has sent it twice */
    if (unlucky(60) || (sim.scenario.kill_after_each_write && verdict.sights[SIGHT_WRITE] != writes))
        capstan_kill();
    if (!capstan.killed && !unlucky(60))
        return answer_to_write(&address);
    TELL("server", "its answer is lost");
    no_answer(error);
    return NULL;
}

struct api *api_of_management(void)
{
    return &apis[API_MANAGEMENT];
}

struct api *api_new_take(struct kube_config *config, enum api_site site, int64_t timeout_ms)
{
    (void)config;
    (void)timeout_ms;
    return &apis[site];
}

void api_free(struct api *api)
{
    (void)api;
}

bool api_interrupted(const struct api *api)
{
    (void)api;
    return false;
}
