/* Kubernetes' protobuf encoding of metadata, turned into what the same response would be in JSON.
 * Malformed bytes give NULL or false. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* A PartialObjectMetadata as {metadata}, or a Status as {kind, code, reason, message}. */
json_t *metadata_read(const char *bytes, size_t length);

/* A watch frame, without its length, as {type, object}. */
json_t *metadata_read_event(const char *bytes, size_t length);

/* Hands over a list's items one at a time, until `each` returns false. Returns its {resourceVersion, continue}. */
json_t *metadata_read_list(const char *bytes, size_t length, bool (*each)(void *context, json_t *object),
                           void *context);
