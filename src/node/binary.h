/* One of the node's Kubernetes programs: fetched and checked beside its place, then renamed into it. */
#pragma once

#include "mirror.h"

struct binary {
    const char *name;
    const char *version_args[2]; /* make it print its version */
    char *path;
    char *staged; /* NULL if `path` holds the new one */
};

/* Fetches nothing but the checksum if the node has the file already. */
bool binary_stage(struct binary *binary, struct mirror *mirror, const char *version, GError **error);

/* At any moment, and after a power loss, `path` is the whole old file or the whole new one. */
bool binary_install(struct binary *binary, GError **error);

/* Removes what was staged and not installed. */
void binary_clear(struct binary *binary);
