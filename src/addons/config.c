#include "capstan/addons/config.h"

#include "values.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include <string.h>

enum {
    DIGEST_DIGITS = 32,
};

/* GLib's own counted boxes would hide their atomics from the thread sanitizer. */
struct counted_config {
    struct config config;
    atomic_uint references;
};

char *config_digest(const json_t *data)
{
    g_autofree char *text = json_to_text(data);
    return text_hash(text, DIGEST_DIGITS);
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp((*(const struct entry *const *)a)->name, (*(const struct entry *const *)b)->name);
}

struct config *config_parse(const json_t *data, bool catalog)
{
    struct counted_config *counted = g_new0(struct counted_config, 1);
    atomic_init(&counted->references, 1);
    struct config *config = &counted->config;
    config->entries = ARRAY_OWNING(entry_free);
    config->digest = config_digest(data);
    config->too_many = json_object_size(data) > ADDON_COUNT_LIMIT;
    config->memo = values_memo_new();

    const char *name;
    const json_t *text;
    json_object_foreach (config->too_many ? NULL : (json_t *)data, name, text) {
        struct entry *entry = entry_parse(name, text, catalog);
        g_ptr_array_add(config->entries, entry);
        config->size += entry->size;
        config->too_large = config->size > LAYER_SIZE_LIMIT;
        if (config->too_large) {
            g_ptr_array_set_size(config->entries, 0);
            config->size = 0;
            break;
        }
    }
    g_ptr_array_sort(config->entries, compare_entries);
    return config;
}

struct config *config_ref(const struct config *config)
{
    if (config)
        atomic_fetch_add(&((struct counted_config *)config)->references, 1);
    return (struct config *)config;
}

void config_unref(struct config *config)
{
    if (!config || atomic_fetch_sub(&((struct counted_config *)config)->references, 1) > 1)
        return;
    g_ptr_array_unref(config->entries);
    values_memo_free(config->memo);
    g_free(config->digest);
    g_free(config);
}

const struct entry *config_peek(const struct config *config, const char *name)
{
    EACH (const struct entry, entry, config ? config->entries : NULL)
        if (text_equal(entry->name, name))
            return entry;
    return NULL;
}
