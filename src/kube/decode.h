/* Response bodies to records, in JSON or, for a metadata-only resource, in protobuf. No I/O.
 * Bytes may arrive split anywhere. Errors never quote them. */
#pragma once

#include "capstan/kube/resource.h"

enum {
    /* etcd holds 1.5 MiB an object, and JSON's escapes can make that six times as long. */
    OBJECT_LIMIT = 16 << 20,
    /* In one object from a server that a tenant may run. A large Pod has a few thousand. */
    VALUE_LIMIT = 100000,
};

const char *decode_accept_object(const struct resource *resource); /* for one object, and for a watch */
const char *decode_accept_list(const struct resource *resource);

/* Fails if the JSON holds more than VALUE_LIMIT values. */
bool decode_check_values(const char *bytes, size_t length, GError **error);

struct record *decode_record(const struct resource *resource, const char *bytes, size_t length, GError **error);

/* A Status in either encoding, or NULL. */
json_t *decode_status(const char *bytes, size_t length);

/* One page of a list. In JSON its items are handed over as they arrive, so that it is never in memory as a whole. */
typedef struct page_reader page_reader_t;
typedef void record_visitor(void *context, const struct record *record);

/* With `wary`, each item must pass decode_check_values. */
struct page_reader *page_reader_new(const struct resource *resource, bool wary, record_visitor *visit, void *context);
bool page_reader_feed(struct page_reader *reader, const char *bytes, size_t length, GError **error);

/* The page's metadata, if it was whole. */
json_t *page_reader_finish(struct page_reader *reader, GError **error);
void page_reader_free(struct page_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(page_reader_t, page_reader_free)

/* The body of a watch. */
typedef struct change_reader change_reader_t;

enum change_type {
    CHANGE_PUT,
    CHANGE_DELETE,
    CHANGE_BOOKMARK,
};

struct change {
    enum change_type type;
    const char *resource_version;
    const struct record *record; /* NULL for a bookmark */
};

typedef void change_visitor(void *context, const struct change *change);

struct change_reader *change_reader_new(const struct resource *resource, change_visitor *visit, void *context);

/* Fails with ERROR_EXPIRED at an error event, and with ERROR_INVALID at a malformed one. Either calls for a new list.
 */
bool change_reader_feed(struct change_reader *reader, const char *bytes, size_t length, GError **error);
void change_reader_free(struct change_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(change_reader_t, change_reader_free)
