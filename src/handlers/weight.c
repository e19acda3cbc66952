#include "weight.h"

#include "capstan/cache/config_cache.h"

#include <string.h>

enum {
    LOOP_SIZE_LIMIT = 1024 * 1024,
    VALUE_OVERHEAD = 5,
};

/* Roughly as an entry's size counts. */
static size_t size_of(const json_t *value)
{
    size_t size = VALUE_OVERHEAD + json_string_length(value);
    size_t index;
    const char *key;
    const json_t *member;
    json_array_foreach (value, index, member)
        size += size_of(member);
    json_object_foreach ((json_t *)value, key, member)
        size += VALUE_OVERHEAD + strlen(key) + size_of(member);
    return size;
}

bool weight_needs_worker(struct pass *pass, const struct cluster *cluster)
{
    const char *name = cluster->has_addons ? cluster->record.index : NULL;
    g_autoptr(record_t) map = name ? pass_get(pass, SOURCE_CACHE, KIND_CONFIG_MAP, pass->namespace, name, NULL) : NULL;
    g_autoptr(config_t) config = map ? config_cache_get(pass->config_cache, map, false) : NULL;
    return (config ? config->size : 0) + size_of(cluster->charts) > LOOP_SIZE_LIMIT;
}
