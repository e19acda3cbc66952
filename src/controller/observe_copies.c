/* Reading the Secrets that are to be copied, and what the workload cluster has of them. */
#include "addon_reader.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"

enum {
    PASS_SIZE_LIMIT = 2 << 20, /* once a pass holds this much, it leaves further addons to the next */
};

struct weight {
    size_t sources; /* each as often as it is copied */
    size_t copies;
};

/* Takes NULL. */
static size_t size_of(const struct secret *secret)
{
    size_t size = 0;
    const char *key;
    const json_t *base64;
    json_object_foreach (secret ? secret->data : NULL, key, base64)
        size += strlen(key) + json_string_length(base64) / 4 * 3;
    return size;
}

static bool is_oversized(struct weight weight)
{
    return MAX(weight.sources, weight.copies) > COPIED_SIZE_LIMIT;
}

static bool read_pair(const struct addon_reader *reader, const char *source, const char *namespace, const char *copy,
                      GError **error)
{
    struct pass *pass = reader->pass;
    struct addon_facts *facts = reader->facts;
    struct api *workload = pass_peek_workload(pass, error);
    struct record *record = NULL;
    if (!workload || !addon_reader_get_whole(reader, workload, KIND_SECRET, namespace, copy, &record, error))
        return false;
    if (record)
        g_ptr_array_add(facts->copies, g_steal_pointer(&record));

    if (!prerequisites_peek_secret(facts->sources, NULL, source) &&
        !addon_reader_get_whole(reader, pass->api, KIND_SECRET, pass->namespace, source, &record, error))
        return false;
    if (record && ((const struct secret *)record)->copyable)
        g_ptr_array_add(facts->sources, g_steal_pointer(&record));
    record_unref(record);
    return true;
}

/* One addon's. It stops as soon as they are oversized. */
static bool read_prerequisites(const struct addon_reader *reader, const char *prerequisites, struct weight *weight,
                               GError **error)
{
    json_auto_t *parsed = prerequisites_parse(prerequisites);
    const char *namespace = json_peek_text(parsed, "namespace");
    const char *copy;
    const json_t *source;
    json_object_foreach (json_object_get(parsed, "secrets"), copy, source) {
        if (!read_pair(reader, json_string_value(source), namespace, copy, error))
            return false;
        weight->sources += size_of(prerequisites_peek_secret(reader->facts->sources, NULL, json_string_value(source)));
        weight->copies += size_of(prerequisites_peek_secret(reader->facts->copies, namespace, copy));
        if (is_oversized(*weight))
            break;
    }
    return true;
}

bool observe_prerequisites(struct pass *pass, struct snapshot *snapshot, const GPtrArray *reads)
{
    if (reads->len == 0 || snapshot->source != SOURCE_LIVE)
        return false;
    struct addon_facts *facts = snapshot->addons;
    const struct addon_reader reader = { pass, SOURCE_LIVE, snapshot->cluster, facts };
    g_autoptr(GError) error = NULL;
    const guint first = g_random_int() % reads->len; /* so that the same ones are not put off each time */
    g_autoptr(GPtrArray) seen = g_ptr_array_new();
    size_t held = 0;
    for (guint i = 0; i < reads->len && !error; i++) {
        const char *prerequisites = g_ptr_array_index(reads, (first + i) % reads->len);
        struct weight weight = { 0 };
        if (g_ptr_array_find_with_equal_func(seen, prerequisites, g_str_equal, NULL))
            continue; /* two addons can have the same */
        g_ptr_array_add(seen, (void *)prerequisites);
        if (held >= PASS_SIZE_LIMIT)
            g_ptr_array_add(facts->put_off, g_strdup(prerequisites));
        else if (read_prerequisites(&reader, prerequisites, &weight, &error) && is_oversized(weight))
            g_ptr_array_add(facts->oversized, g_strdup(prerequisites));
        held += weight.sources + weight.copies;
    }
    facts->prerequisites_read = true;
    facts->prerequisites_error = error ? g_strdup(error->message) : NULL;
    return true;
}
