#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

struct addon_facts *addon_facts_new(void)
{
    struct addon_facts *facts = g_new0(struct addon_facts, 1);
    facts->proxies = records_new();
    facts->others = records_new();
    facts->releases = records_new();
    facts->secrets = records_new();
    facts->put_off = ARRAY_OWNING(g_free);
    facts->oversized = ARRAY_OWNING(g_free);
    facts->sources = records_new();
    facts->copies = records_new();
    return facts;
}

void addon_facts_free(struct addon_facts *facts)
{
    if (!facts)
        return;
    g_free(facts->read_error);
    g_free(facts->catalog_namespace);
    g_free(facts->catalog_name);
    g_free(facts->prerequisites_error);
    record_unref((struct record *)facts->config_map);
    resolution_free(facts->resolution);
    g_ptr_array_unref(facts->proxies);
    g_ptr_array_unref(facts->others);
    g_ptr_array_unref(facts->releases);
    g_ptr_array_unref(facts->secrets);
    g_ptr_array_unref(facts->put_off);
    g_ptr_array_unref(facts->oversized);
    g_ptr_array_unref(facts->sources);
    g_ptr_array_unref(facts->copies);
    g_free(facts);
}

const struct chart_proxy *addon_facts_peek_proxy(const struct addon_facts *facts, const char *cluster,
                                                 const char *addon)
{
    EACH (const struct chart_proxy, proxy, facts->proxies)
        if (text_equal(proxy->addon, addon))
            return proxy;

    /* It may have lost its labels. */
    g_autofree char *name = facts->others->len > 0 ? proxy_name(cluster, addon) : NULL;
    EACH (const struct chart_proxy, other, facts->others)
        if (other->revision && text_equal(other->record.name, name))
            return other;
    return NULL;
}
