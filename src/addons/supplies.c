#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

static const struct resource namespaces = { .api_version = "v1", .kind = "Namespace", .plural = "namespaces" };

const struct secret *secret_peek(const GPtrArray *secrets, const char *namespace, const char *name)
{
    EACH (const struct secret, secret, secrets)
        if (text_equal(secret->record.name, name) && (!namespace || text_equal(secret->record.namespace, namespace)))
            return secret;
    return NULL;
}

json_t *supplies_parse(const char *supplies)
{
    json_auto_t *parsed = supplies ? json_loads(supplies, 0, NULL) : NULL;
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
char *supplies_stamp(const struct addon_facts *facts, const char *supplies, const char *inputs)
{
    json_auto_t *parsed = supplies_parse(supplies);
    if (!parsed)
        return NULL;
    g_autoptr(GString) text = g_string_new(inputs);
    g_string_append(text, supplies);
    const char *copy;
    const json_t *source;
    json_object_foreach (json_object_get(parsed, "secrets"), copy, source) {
        const struct secret *secret = secret_peek(facts->secrets, NULL, json_string_value(source));
        if (!secret)
            return NULL;
        g_string_append_printf(text, " %s/%s", secret->record.uid, secret->record.resource_version);
    }
    return text_hash(text->str, ADDON_HASH_DIGITS);
}

/* The same words for missing and unlabelled, so that they do not tell a tenant which Secrets exist. */
static bool check_secret(struct task *task, enum field field, const char *name)
{
    return !name || secret_peek(task->facts->secrets, NULL, name) ||
           conclude(task, ADDON_REFUSED,
                    "%s names Secret %s/%s, which is missing or lacks the label " LABEL_COPY
                    "=true; create it or label it",
                    field_name(field), task->cluster->record.namespace, name);
}

bool check_secrets(struct task *task, const char *supplies)
{
    json_auto_t *parsed = supplies_parse(supplies);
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
    json_auto_t *before = supplies_parse(task->proxy ? task->proxy->supplies : NULL);
    if (!text_equal(json_peek_text(before, "namespace"), namespace))
        return NULL;
    json_t *own = json_copy(json_object_get(before, "labels"));
    EACH (const struct chart_proxy, other, task->facts->proxies) {
        json_auto_t *theirs = other != task->proxy ? supplies_parse(other->supplies) : NULL;
        if (!text_equal(json_peek_text(theirs, "namespace"), namespace))
            continue;
        const char *key;
        const json_t *value;
        json_object_foreach (json_object_get(theirs, "labels"), key, value)
            json_object_del(own, key);
    }
    return own;
}

static void write_namespace(struct task *task, const json_t *supplies)
{
    const char *name = json_peek_text(supplies, "namespace");
    json_t *labels = json_object_get(supplies, "labels");
    json_t *body = json_pack("{ss ss s{ss sO*}}", "apiVersion", "v1", "kind", "Namespace", "metadata", "name", name,
                             "labels", labels);
    changes_write_take(task->changes, API_WORKLOAD, API_CREATE, resource_path(&namespaces, NULL, NULL), body)
        ->harmless = HARMLESS(ERROR_CONFLICT);

    json_auto_t *before = labels_of_its_own(task, name);
    json_auto_t *change = merge_patch_between(before, labels);
    if (json_object_size(change) > 0)
        changes_write_take(task->changes, API_WORKLOAD, API_MERGE_PATCH, resource_path(&namespaces, NULL, name),
                           json_pack("{s{sO}}", "metadata", "labels", change));
}

static void write_copy(struct task *task, const struct secret *source, const char *namespace, const char *name)
{
    const struct resource resource = kind_resource(KIND_SECRET, &task->snapshot->installation);
    const struct secret *copy = secret_peek(task->facts->copies, namespace, name);
    const bool same_type = copy && text_equal(copy->type, source->type);
    if (same_type && (copy->data == source->data || json_equal(copy->data, source->data)))
        return;

    g_autofree char *origin = g_strconcat(source->record.namespace, "/", source->record.name, NULL);
    if (same_type && !copy->immutable) {
        changes_write_take(task->changes, API_WORKLOAD, API_MERGE_PATCH, resource_path(&resource, namespace, name),
                           json_pack("{s{s{ss}} so}", "metadata", "annotations", CAPSTAN_COPY_OF, origin, "data",
                                     merge_patch_between(copy->data, source->data)));
    } else {
        if (copy)
            changes_write_take(task->changes, API_WORKLOAD, API_DELETE, resource_path(&resource, namespace, name),
                               NULL);
        changes_write_take(task->changes, API_WORKLOAD, API_CREATE, resource_path(&resource, namespace, NULL),
                           json_pack("{ss ss s{ss s{ss}} ss* sO*}", "apiVersion", "v1", "kind", "Secret", "metadata",
                                     "name", name, "annotations", CAPSTAN_COPY_OF, origin, "type", source->type, "data",
                                     source->data));
    }
    TELL(task, "AddonSecretCopied", "addon %s: copied Secret %s to %s/%s in the workload cluster", task->report->name,
         source->record.name, namespace, name);
}

static bool check_sources_read(struct task *task, json_t *secrets)
{
    const struct addon_facts *facts = task->facts;
    bool read = facts->supplies_read && !facts->supplies_unread;
    const char *copy;
    const json_t *source;
    json_object_foreach (secrets, copy, source)
        read = read && secret_peek(facts->sources, NULL, json_string_value(source));

    if (facts->supplies_unread)
        WARN(task, "AddonSuppliesFailed", "addon %s: cannot set its namespace's labels and Secrets: %s",
             task->report->name, facts->supplies_unread);
    if (!read && facts->supplies_read)
        changes_again(task->changes, ADDON_RETRY_MS);
    task->changes->needs_live |= facts->may_supply && !facts->supplies_read;
    return read;
}

bool supplies_write(struct task *task, const char *supplies)
{
    json_auto_t *parsed = supplies_parse(supplies);
    json_t *secrets = json_object_get(parsed, "secrets");
    if (task->due_supplies)
        g_ptr_array_add(task->due_supplies, g_strdup(supplies));
    if (!check_sources_read(task, secrets))
        return false;

    write_namespace(task, parsed);
    const char *copy;
    const json_t *source;
    json_object_foreach (secrets, copy, source)
        write_copy(task, secret_peek(task->facts->sources, NULL, json_string_value(source)),
                   json_peek_text(parsed, "namespace"), copy);
    return true;
}

void supplies_refresh(struct task *task)
{
    const struct chart_proxy *proxy = task->proxy;
    if (!proxy || proxy->record.deleting || !task->cluster->control_plane_initialized)
        return;
    g_autofree char *stamp = supplies_stamp(task->facts, proxy->supplies, proxy->inputs);
    if (stamp && !text_equal(stamp, proxy->supplied) && supplies_write(task, proxy->supplies))
        proxy_annotate(task, CAPSTAN_SUPPLIED, proxy->supplied, stamp);
}
