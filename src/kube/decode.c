#include "decode.h"

#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/scan.h"
#include "capstan/base/text.h"
#include "metadata.h"

#include <string.h>

enum {
    PROTOBUF_PAGE_LIMIT = 64 << 20, /* a full page of objects with all the annotations they may have */
    SCAN_BATCH = 64 << 10,
    FRAME_HEADER = 4,
};

const char *decode_accept_object(const struct resource *resource)
{
    return resource->metadata_only ? "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
                                   : "application/json";
}

const char *decode_accept_list(const struct resource *resource)
{
    return resource->metadata_only
               ? "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
               : "application/json";
}

/* NULL for something without a name. */
static struct record *to_record(const struct resource *resource, json_t *object)
{
    if (!json_peek_text(object, "metadata.name"))
        return NULL;

    /* `kubectl apply` copies a Secret's data into an annotation. */
    if (resource->metadata_only && text_equal(resource->kind, "Secret"))
        json_object_del(json_object_get(object, "metadata"), "annotations");

    /* The items of a built-in kind's list do not say what they are. */
    if (!resource->metadata_only && !json_object_get(object, "kind")) {
        json_object_set_new(object, "apiVersion", json_string(resource->api_version));
        json_object_set_new(object, "kind", json_string(resource->kind));
    }
    return record_new(resource->type, object);
}

bool decode_check_values(const char *bytes, size_t length, GError **error)
{
    return scan_measure(bytes, length).values <= VALUE_LIMIT ||
           fail(error, ERROR_UNAVAILABLE, "an object holds too many JSON values: the limit is %d", VALUE_LIMIT);
}

struct record *decode_record(const struct resource *resource, const char *bytes, size_t length, GError **error)
{
    json_auto_t *object =
        resource->metadata_only ? metadata_read(bytes, length) : scan_document(bytes, length, resource->type->keep);
    struct record *record = to_record(resource, object);
    if (!record)
        fail(error, ERROR_UNAVAILABLE, "the response is not a %s", resource->kind);
    return record;
}

json_t *decode_status(const char *bytes, size_t length)
{
    json_auto_t *status = metadata_read(bytes, length);
    if (!status)
        status = scan_document(bytes, length, NULL);
    return text_equal(json_peek_text(status, "kind"), "Status") ? json_incref(status) : NULL;
}

enum list_place {
    BEFORE_LIST,
    AT_MEMBER,
    AT_ITEM,
    AFTER_MEMBER,
    AFTER_LIST,
};

struct page_reader {
    const struct resource *resource;
    bool wary;
    record_visitor *visit;
    void *context;
    GString *pending;
    size_t scan_at; /* the size of `pending` at which to try again */
    enum list_place place;
    bool has_items;
    json_t *metadata;
};

struct page_reader *page_reader_new(const struct resource *resource, bool wary, record_visitor *visit, void *context)
{
    struct page_reader *reader = g_new(struct page_reader, 1);
    *reader =
        (struct page_reader){ resource, wary, visit, context, .pending = g_string_new(NULL), .scan_at = SCAN_BATCH };
    return reader;
}

void page_reader_free(struct page_reader *reader)
{
    if (!reader)
        return;

    g_string_free(reader->pending, true);
    json_decref(reader->metadata);
    g_free(reader);
}

static bool visit_item(void *context, json_t *object)
{
    const struct page_reader *reader = context;
    g_autoptr(record_t) record = to_record(reader->resource, object);
    if (record)
        reader->visit(reader->context, record);
    return record != NULL;
}

static bool move_to(struct page_reader *reader, enum list_place place)
{
    reader->place = place;
    return true;
}

static bool read_item(struct page_reader *reader, struct scanner *scanner)
{
    json_auto_t *object = scan_value(scanner, reader->resource->type->keep);
    const bool more = scan_take(scanner, ',');
    if (!object || (!more && !scan_take(scanner, ']')))
        return false;
    return visit_item(reader, object) && move_to(reader, more ? AT_ITEM : AFTER_MEMBER);
}

static bool read_member(struct page_reader *reader, struct scanner *scanner)
{
    struct token key;
    if (!scan_key(scanner, &key))
        return false;

    const bool is_items = token_is(key, "items");
    reader->has_items |= is_items;
    if (is_items && scan_take(scanner, '['))
        return !scan_at_end(scanner) && move_to(reader, scan_take(scanner, ']') ? AFTER_MEMBER : AT_ITEM);

    /* A number that ends with the bytes at hand may go on in the next. */
    json_auto_t *value = scan_value(scanner, NULL);
    if (!value || scan_at_end(scanner) || (is_items && !json_is_null(value)))
        return false;
    if (token_is(key, "metadata") && !reader->metadata)
        reader->metadata = json_incref(value);
    return move_to(reader, AFTER_MEMBER);
}

/* A step that fails can be taken again when there are more bytes. */
static bool step(struct page_reader *reader, struct scanner *scanner)
{
    switch (reader->place) {
    case BEFORE_LIST:
        return scan_take(scanner, '{') && move_to(reader, AT_MEMBER);
    case AT_MEMBER:
        return read_member(reader, scanner);
    case AT_ITEM:
        return read_item(reader, scanner);
    case AFTER_MEMBER:
        if (scan_take(scanner, ','))
            return move_to(reader, AT_MEMBER);
        return scan_take(scanner, '}') && move_to(reader, AFTER_LIST);
    case AFTER_LIST:
        break;
    }
    return false;
}

static bool scan_pending(struct page_reader *reader, GError **error)
{
    GString *pending = reader->pending;
    if (reader->wary && !decode_check_values(pending->str, pending->len, error))
        return false;

    struct scanner scanner = { pending->str, pending->str + pending->len };
    const char *done = scanner.at;
    while (step(reader, &scanner))
        done = scanner.at;
    g_string_erase(pending, 0, done - pending->str);

    /* Waiting for twice as much keeps the attempts at one large item linear in its size. */
    reader->scan_at = MAX(SCAN_BATCH, 2 * pending->len);
    return true;
}

bool page_reader_feed(struct page_reader *reader, const char *bytes, size_t length, GError **error)
{
    const bool protobuf = reader->resource->metadata_only;
    const size_t limit = protobuf ? PROTOBUF_PAGE_LIMIT : OBJECT_LIMIT;
    g_string_append_len(reader->pending, bytes, (gssize)length);
    if (!protobuf && reader->pending->len >= MIN(reader->scan_at, limit) && !scan_pending(reader, error))
        return false;
    if (reader->pending->len >= limit)
        return fail(error, ERROR_UNAVAILABLE, "the list is malformed, or a part of it is over %zu MiB", limit >> 20);
    return true;
}

static json_t *finish_json(const struct page_reader *reader)
{
    struct scanner rest = { reader->pending->str, reader->pending->str + reader->pending->len };
    const bool whole = reader->place == AFTER_LIST && scan_at_end(&rest) && reader->has_items;
    return whole && json_is_object(reader->metadata) ? json_incref(reader->metadata) : NULL;
}

json_t *page_reader_finish(struct page_reader *reader, GError **error)
{
    const bool protobuf = reader->resource->metadata_only;
    if (!protobuf && !scan_pending(reader, error))
        return NULL;

    json_t *metadata = protobuf ? metadata_read_list(reader->pending->str, reader->pending->len, visit_item, reader)
                                : finish_json(reader);
    if (!metadata)
        fail(error, ERROR_UNAVAILABLE, "the list is malformed or cut off");
    return metadata;
}

struct change_reader {
    const struct resource *resource;
    change_visitor *visit;
    void *context;
    GString *pending;
    size_t searched; /* so much of `pending` holds no newline */
};

struct change_reader *change_reader_new(const struct resource *resource, change_visitor *visit, void *context)
{
    struct change_reader *reader = g_new(struct change_reader, 1);
    *reader = (struct change_reader){ resource, visit, context, .pending = g_string_new(NULL) };
    return reader;
}

void change_reader_free(struct change_reader *reader)
{
    if (!reader)
        return;

    g_string_free(reader->pending, true);
    g_free(reader);
}

static json_t *read_json_event(const char *bytes, size_t length, const char *const *keep)
{
    struct scanner scanner = { bytes, bytes + length };
    json_auto_t *event = json_object();
    if (!scan_take(&scanner, '{'))
        return NULL;
    do {
        struct token key;
        const bool failed = text_equal(json_peek_text(event, "type"), "ERROR"); /* then the object is a Status */
        if (!scan_key(&scanner, &key) ||
            json_object_setn_new(event, key.start, key.length, scan_value(&scanner, failed ? NULL : keep)) != 0)
            return NULL;
    } while (scan_take(&scanner, ','));
    return scan_take(&scanner, '}') && scan_at_end(&scanner) ? json_incref(event) : NULL;
}

static bool read_event(const struct change_reader *reader, const char *bytes, size_t length, GError **error)
{
    const struct resource *resource = reader->resource;
    json_auto_t *event = resource->metadata_only ? metadata_read_event(bytes, length)
                                                 : read_json_event(bytes, length, resource->type->keep);
    const char *type = json_peek_text(event, "type");
    json_t *object = json_object_get(event, "object");
    if (text_equal(type, "ERROR"))
        return fail(error, ERROR_EXPIRED, "the server ended the watch with status %" G_GINT64_FORMAT,
                    json_integer_or(object, "code", 0));

    const bool put = text_equal(type, "ADDED") || text_equal(type, "MODIFIED");
    const bool deleted = text_equal(type, "DELETED");
    g_autoptr(record_t) record = put || deleted ? to_record(resource, object) : NULL;
    const char *version = json_peek_text(object, "metadata.resourceVersion");
    if (!version || *version == '\0' || (!record && !text_equal(type, "BOOKMARK")))
        return fail(error, ERROR_INVALID, "a watch event is malformed");

    const enum change_type change = put ? CHANGE_PUT : deleted ? CHANGE_DELETE : CHANGE_BOOKMARK;
    reader->visit(reader->context, &(struct change){ change, version, record });
    return true;
}

/* The size of the frame at this offset, its length or its newline included, or 0 while that is not known. */
static size_t frame_size(const struct change_reader *reader, size_t offset)
{
    const GString *pending = reader->pending;
    if (reader->resource->metadata_only) {
        uint32_t length;
        if (pending->len - offset < FRAME_HEADER)
            return 0;
        memcpy(&length, pending->str + offset, FRAME_HEADER);
        return FRAME_HEADER + MIN(GUINT32_FROM_BE(length), (size_t)OBJECT_LIMIT);
    }
    const size_t from = MAX(offset, reader->searched);
    const char *newline = memchr(pending->str + from, '\n', pending->len - from);
    return newline ? (size_t)(newline - pending->str) + 1 - offset : 0;
}

bool change_reader_feed(struct change_reader *reader, const char *bytes, size_t length, GError **error)
{
    GString *pending = g_string_append_len(reader->pending, bytes, (gssize)length);
    const size_t header = reader->resource->metadata_only ? FRAME_HEADER : 0;
    size_t done = 0;
    for (;;) {
        const size_t size = frame_size(reader, done);
        if ((size > 0 ? size : pending->len - done) > OBJECT_LIMIT)
            return fail(error, ERROR_INVALID, "a watch event is over %d MiB", OBJECT_LIMIT >> 20);
        if (size == 0 || size > pending->len - done)
            break;
        if (!read_event(reader, pending->str + done + header, size - header, error))
            return false;
        done += size;
    }
    g_string_erase(pending, 0, (gssize)done);
    reader->searched = pending->len;
    return true;
}
