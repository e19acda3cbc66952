#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

static const struct resource namespaces = { .api_version = "v1", .kind = "Namespace", .plural = "namespaces" };

const struct secret *prerequisites_peek_secret(const GPtrArray *secrets, const char *namespace, const char *name)
{
    EACH (const struct secret, secret, secrets)
        if (text_equal(secret->record.name, name) && (!namespace || text_equal(secret->record.namespace, namespace)))
            return secret;
    return NULL;
}

json_t *prerequisites_parse(const char *prerequisites)
{
    json_auto_t *parsed = prerequisites ? json_loads(prerequisites, 0, NULL) : NULL;
    const json_t *secrets = json_object_get(parsed, "secrets");
    bool sound =
        text_is_dns_label(json_peek_text(parsed, "namespace")) && json_object_size(secrets) <= ENTRY_LIST_LIMIT;
    const char *copy;
    const json_t *source;
    json_object_foreach ((json_t *)secrets, copy, source)
        sound = sound && text_is_dns_subdomain(copy) && text_is_dns_subdomain(json_string_value(source));
    return sound ? json_incref(parsed) : NULL;
}

/* Of versions, never of contents: a hash of a weak password would give it away. */
char *prerequisites_stamp(const struct addon_facts *facts, const char *prerequisites, const char *inputs)
{
    json_auto_t *parsed = prerequisites_parse(prerequisites);
    if (!parsed)
        return NULL;
    g_autoptr(GString) text = g_string_new(inputs);
    g_string_append(text, prerequisites);
    const char *copy;
    const json_t *source;
    json_object_foreach (json_object_get(parsed, "secrets"), copy, source) {
        const struct secret *secret = prerequisites_peek_secret(facts->secrets, NULL, json_string_value(source));
        if (!secret)
            return NULL;
        g_string_append_printf(text, " %s/%s", secret->record.uid, secret->record.resource_version);
    }
    return text_hash(text->str, ADDON_HASH_DIGITS);
}

/* The same words for missing and unlabelled, so that they do not tell a tenant which Secrets exist. */
static bool check_secret(struct task *task, enum field field, const char *name)
{
    return !name || prerequisites_peek_secret(task->facts->secrets, NULL, name) ||
           task_conclude_take(task, ADDON_REFUSED,
                              blocker_about("Secret", name, REASON_ADDON_SECRET_MISSING,
                                            "%s names Secret %s/%s, which is missing or lacks the label " LABEL_COPY
                                            "=true; create it or label it",
                                            field_names[field], task->cluster->record.namespace, name));
}

bool prerequisites_check_secrets(struct task *task, const char *prerequisites)
{
    json_auto_t *parsed = prerequisites_parse(prerequisites);
    const char *copy;
    const json_t *source;
    json_object_foreach (json_object_get(parsed, "secrets"), copy, source)
        if (!check_secret(task, FIELD_SECRETS, json_string_value(source)))
            return false;

    const struct addon *addon = task->addon;
    return (addon->credentials.of_catalog || check_secret(task, FIELD_CREDENTIALS_SECRET, addon->credentials.name)) &&
           (addon->ca.of_catalog || check_secret(task, FIELD_CA_SECRET, addon->ca.name));
}

/* The labels that this addon has set on the namespace, and that no other addon sets there. */
static json_t *labels_of_its_own(const struct task *task, const char *namespace)
{
    json_auto_t *before = prerequisites_parse(task->proxy ? task->proxy->prerequisites : NULL);
    if (!text_equal(json_peek_text(before, "namespace"), namespace))
        return NULL;
    json_t *own = json_copy(json_object_get(before, "labels"));
    EACH (const struct chart_proxy, other, task->facts->proxies) {
        json_auto_t *theirs = other != task->proxy ? prerequisites_parse(other->prerequisites) : NULL;
        if (!text_equal(json_peek_text(theirs, "namespace"), namespace))
            continue;
        const char *key;
        const json_t *value;
        json_object_foreach (json_object_get(theirs, "labels"), key, value)
            json_object_del(own, key);
    }
    return own;
}

static void write_namespace(struct task *task, const json_t *prerequisites)
{
    const char *name = json_peek_text(prerequisites, "namespace");
    json_t *labels = json_object_get(prerequisites, "labels");
    json_t *body = json_pack("{ss ss s{ss sO*}}", "apiVersion", "v1", "kind", "Namespace", "metadata", "name", name,
                             "labels", labels);
    changes_write_take(task->changes, API_WORKLOAD, API_CREATE, resource_path(&namespaces, NULL, NULL), body)
        ->harmless = HARMLESS(ERROR_CONFLICT);

    json_auto_t *before = labels_of_its_own(task, name);
    json_auto_t *change = json_merge_patch_between(before, labels);
    if (json_object_size(change) > 0)
        changes_write_take(task->changes, API_WORKLOAD, API_MERGE_PATCH, resource_path(&namespaces, NULL, name),
                           json_pack("{s{sO}}", "metadata", "labels", change));
}

static void write_copy(struct task *task, const struct secret *source, const char *namespace, const char *name)
{
    const struct resource resource = kind_resource(KIND_SECRET, &task->snapshot->installation);
    const struct secret *copy = prerequisites_peek_secret(task->facts->copies, namespace, name);
    const bool same_type = copy && text_equal(copy->type, source->type);
    if (same_type && (copy->data == source->data || json_equal(copy->data, source->data)))
        return;

    g_autofree char *origin = g_strconcat(source->record.namespace, "/", source->record.name, NULL);
    if (same_type && !copy->immutable) {
        changes_write_take(task->changes, API_WORKLOAD, API_MERGE_PATCH, resource_path(&resource, namespace, name),
                           json_pack("{s{s{ss}} so}", "metadata", "annotations", CAPSTAN_COPY_OF, origin, "data",
                                     json_merge_patch_between(copy->data, source->data)));
    } else {
        if (copy)
            changes_write_take(task->changes, API_WORKLOAD, API_DELETE, resource_path(&resource, namespace, name),
                               NULL);
        changes_write_take(task->changes, API_WORKLOAD, API_CREATE, resource_path(&resource, namespace, NULL),
                           json_pack("{ss ss s{ss s{ss}} ss* sO*}", "apiVersion", "v1", "kind", "Secret", "metadata",
                                     "name", name, "annotations", CAPSTAN_COPY_OF, origin, "type", source->type, "data",
                                     source->data));
    }
    TELL(task, "AddonSecretCopied", "addon %s: copied Secret %s to %s/%s in the workload cluster", task->status->name,
         source->record.name, namespace, name);
}

static bool check_sources_read(struct task *task, const char *prerequisites, json_t *secrets)
{
    const struct addon_facts *facts = task->facts;
    const bool oversized = g_ptr_array_find_with_equal_func(facts->oversized, prerequisites, g_str_equal, NULL);
    bool read = facts->prerequisites_read && !facts->prerequisites_error && !oversized &&
                !g_ptr_array_find_with_equal_func(facts->put_off, prerequisites, g_str_equal, NULL);
    const char *copy;
    const json_t *source;
    json_object_foreach (secrets, copy, source)
        read = read && prerequisites_peek_secret(facts->sources, NULL, json_string_value(source));

    if (facts->prerequisites_error)
        task_warn_take(task, "AddonSuppliesFailed",
                       blocker_new(REASON_READ_ERROR, "addon %s: cannot set its namespace's labels and Secrets: %s",
                                   task->status->name, facts->prerequisites_error));
    if (oversized)
        task_warn_take(
            task, "AddonSuppliesFailed",
            blocker_new(REASON_ADDON_INVALID,
                        "addon %s: its Secrets, or those of the same names in the workload cluster, hold more "
                        "than %d MiB together; make them fewer or smaller",
                        task->status->name, COPIED_SIZE_LIMIT >> 20));
    if (!read && facts->prerequisites_read)
        changes_again(task->changes, ADDON_RETRY_MS);
    return read;
}

bool prerequisites_write(struct task *task, const char *prerequisites)
{
    json_auto_t *parsed = prerequisites_parse(prerequisites);
    json_t *secrets = json_object_get(parsed, "secrets");
    if (task->facts->may_copy && !task->facts->prerequisites_read) {
        g_ptr_array_add(task->all->reads, g_strdup(prerequisites));
        task->changes->needs_live = true;
    }
    if (!check_sources_read(task, prerequisites, secrets))
        return false;

    write_namespace(task, parsed);
    const char *copy;
    const json_t *source;
    json_object_foreach (secrets, copy, source)
        write_copy(task, prerequisites_peek_secret(task->facts->sources, NULL, json_string_value(source)),
                   json_peek_text(parsed, "namespace"), copy);
    return true;
}

void prerequisites_refresh(struct task *task)
{
    const struct chart_proxy *proxy = task->proxy;
    if (!proxy || proxy->record.deleting || !task->cluster->control_plane_initialized)
        return;
    g_autofree char *stamp = prerequisites_stamp(task->facts, proxy->prerequisites, proxy->inputs);
    const struct recheck recheck = task->facts->recheck;
    if (stamp && recheck.next_in_ms)
        changes_again(task->changes, recheck.next_in_ms);
    if (stamp && (recheck.due || !text_equal(stamp, proxy->stamp)) && prerequisites_write(task, proxy->prerequisites))
        proxy_annotate(task, CAPSTAN_SUPPLIED, proxy->stamp, stamp);
}

struct recheck recheck_next(int64_t *next_ms, int64_t interval_ms, int64_t now_ms)
{
    const bool due = interval_ms && *next_ms && now_ms >= *next_ms;
    if (due || !*next_ms)
        *next_ms = now_ms + interval_ms;
    return (struct recheck){ due, interval_ms ? *next_ms - now_ms : 0 };
}
