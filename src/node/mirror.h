/* Downloads from binariesURL. No message holds the credentials of that URL, or of a proxy. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct mirror mirror_t;

/* For the files of one version, for this node's architecture. */
struct mirror *mirror_new(const char *url, const char *version, GError **error);
void mirror_free(struct mirror *mirror);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mirror_t, mirror_free)

/* Replaces what the open file holds, by at most `limit` bytes. `place` names its directory in a message. */
bool mirror_fetch(struct mirror *mirror, const char *name, int fd, const char *place, gint64 limit, GError **error);
