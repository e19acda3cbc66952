#include "capstan/kube/resource.h"

#include <string.h>

static void append_segment(GString *path, const char *segment)
{
    g_string_append_c(path, '/');
    g_string_append_uri_escaped(path, segment, NULL, false);
}

char *resource_path(const struct resource *resource, const char *namespace, const char *name)
{
    GString *path = g_string_new(strchr(resource->api_version, '/') ? "/apis/" : "/api/");
    g_string_append_uri_escaped(path, resource->api_version, "/", false);
    if (namespace && *namespace) {
        append_segment(path, "namespaces");
        append_segment(path, namespace);
    }
    append_segment(path, resource->plural);
    if (name)
        append_segment(path, name);
    return g_string_free(path, false);
}
