#include "capstan/capi/cluster_class.h"

#include "fields.h"

#include <string.h>

static bool reads_version(const json_t *patch)
{
    g_autofree char *text = json_to_text(patch);
    return strstr(text, "builtin.controlPlane.version") || strstr(text, "builtin.machineDeployment.version") ||
           strstr(text, "builtin.cluster.topology.version");
}

static void read_class(struct record *record, const json_t *object)
{
    char **names = &((struct cluster_class *)record)->version_patches;
    size_t i;
    const json_t *patch;
    json_array_foreach (json_peek(object, "spec.patches"), i, patch) {
        const char *name = json_peek_entry(patch, "name");
        if (name && reads_version(patch))
            text_set(names, "%s%s%s", *names ? *names : "", *names ? ", " : "", name);
    }
}

static void clear_class(struct record *record)
{
    g_free(((struct cluster_class *)record)->version_patches);
}

static const char *const kept[] = { "spec.patches", NULL };

const struct record_type cluster_class_type = {
    .size = sizeof(struct cluster_class),
    .read = read_class,
    .clear = clear_class,
    .keep = kept,
};
