/* Addon entries: the catalog's, a cluster's over it and a second addon's, with "%%" between them. */
#include "capstan/addons/resolution.h"
#include "capstan/base/each.h"
#include "capstan/base/scan.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t length)
{
    json_auto_t *text = json_from_bytes(bytes, length);
    g_auto(GStrv) parts = g_strsplit(json_string_value(text), "%%", 3);
    const guint count = g_strv_length(parts);
    json_auto_t *defaults = json_pack("{ss*}", "a", parts[0]);
    json_auto_t *own = json_pack("{ss ss*}", "a", count > 1 ? parts[1] : "", "b", count > 2 ? parts[2] : NULL);
    g_autoptr(config_t) catalog = config_parse(defaults, true);
    g_autoptr(config_t) config_map = config_parse(own, false);
    g_autoptr(resolution_t) resolution =
        resolution_new(&(struct layers){ catalog, config_map, NULL, "prod", "v1.33.1" });

    EACH (const struct addon, addon, resolution->addons)
        if (addon->enabled && !problems_peek_error(addon->problems))
            g_assert(addon->release.chart && addon->release.version && addon->release.repository);
}
