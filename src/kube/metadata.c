#include "metadata.h"

#include "capstan/base/clock.h"
#include "capstan/base/scan.h"
#include "capstan/base/text.h"
#include "meta.pb-c.h"

#include <string.h>

#define LAST_SECOND INT64_C(253402300799) /* of the year 9999 */

static const char magic[] = "k8s"; /* with its NUL */

/* For a variable that points to any unpacked message. */
#define AUTO_MESSAGE __attribute__((cleanup(free_message)))
static void free_message(void *variable)
{
    ProtobufCMessage *message;
    memcpy(&message, variable, sizeof message);
    protobuf_c_message_free_unpacked(message, NULL);
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_set_new(object, key, json_from_bytes(text, strlen(text)));
}

static json_t *read_entries(Wire__Entry *const *entries, size_t count)
{
    json_t *map = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(map, entries[i]->key,
                            json_from_bytes((const char *)entries[i]->value.data, entries[i]->value.len));
    return map;
}

static json_t *read_owners(Wire__Owner *const *owners, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *owner = json_object();
        set_text(owner, "apiVersion", owners[i]->api_version);
        set_text(owner, "kind", owners[i]->kind);
        set_text(owner, "name", owners[i]->name);
        set_text(owner, "uid", owners[i]->uid);
        if (owners[i]->has_controller)
            json_object_set_new(owner, "controller", json_boolean(owners[i]->controller));
        if (owners[i]->has_block_owner_deletion)
            json_object_set_new(owner, "blockOwnerDeletion", json_boolean(owners[i]->block_owner_deletion));
        json_array_append_new(list, owner);
    }
    return list;
}

static json_t *read_object(ProtobufCBinaryData bytes)
{
    AUTO_MESSAGE Wire__Object *object = wire__object__unpack(NULL, bytes.len, bytes.data);
    if (!object || !object->metadata)
        return NULL;

    const Wire__ObjectMeta *wire = object->metadata;
    json_t *metadata = json_object();
    set_text(metadata, "name", wire->name);
    set_text(metadata, "namespace", wire->namespace_name);
    set_text(metadata, "uid", wire->uid);
    set_text(metadata, "resourceVersion", wire->resource_version);
    if (wire->generation != 0)
        json_object_set_new(metadata, "generation", json_integer(wire->generation));
    if (wire->deletion_timestamp) {
        g_autofree char *time = clock_format(CLAMP(wire->deletion_timestamp->seconds, 0, LAST_SECOND) * SECOND_MS);
        set_text(metadata, "deletionTimestamp", time);
    }
    if (wire->n_labels > 0)
        json_object_set_new(metadata, "labels", read_entries(wire->labels, wire->n_labels));
    if (wire->n_annotations > 0)
        json_object_set_new(metadata, "annotations", read_entries(wire->annotations, wire->n_annotations));
    if (wire->n_owner_references > 0)
        json_object_set_new(metadata, "ownerReferences", read_owners(wire->owner_references, wire->n_owner_references));
    return json_pack("{so}", "metadata", metadata);
}

static json_t *read_status(ProtobufCBinaryData bytes)
{
    AUTO_MESSAGE Wire__Status *wire = wire__status__unpack(NULL, bytes.len, bytes.data);
    if (!wire)
        return NULL;

    json_t *status = json_pack("{ss si}", "kind", "Status", "code", wire->code);
    set_text(status, "reason", wire->reason);
    set_text(status, "message", wire->message);
    return status;
}

static Wire__Envelope *open_envelope(const char *bytes, size_t length)
{
    if (length < sizeof magic || memcmp(bytes, magic, sizeof magic) != 0)
        return NULL;
    return wire__envelope__unpack(NULL, length - sizeof magic, (const uint8_t *)bytes + sizeof magic);
}

static bool holds(const Wire__Envelope *envelope, const char *kind)
{
    return envelope && envelope->type && envelope->object.data && text_equal(envelope->type->kind, kind);
}

json_t *metadata_read(const char *bytes, size_t length)
{
    AUTO_MESSAGE Wire__Envelope *envelope = open_envelope(bytes, length);
    if (holds(envelope, "Status"))
        return read_status(envelope->object);
    return holds(envelope, "PartialObjectMetadata") ? read_object(envelope->object) : NULL;
}

json_t *metadata_read_event(const char *bytes, size_t length)
{
    AUTO_MESSAGE Wire__Event *event = wire__event__unpack(NULL, length, (const uint8_t *)bytes);
    if (!event || !event->object)
        return NULL;

    json_auto_t *object = metadata_read((const char *)event->object->raw.data, event->object->raw.len);
    return json_pack("{ss sO}", "type", event->type, "object", object);
}

static Wire__List *open_list(const char *bytes, size_t length)
{
    AUTO_MESSAGE Wire__Envelope *envelope = open_envelope(bytes, length);
    if (!holds(envelope, "PartialObjectMetadataList"))
        return NULL;
    return wire__list__unpack(NULL, envelope->object.len, envelope->object.data);
}

json_t *metadata_read_list(const char *bytes, size_t length, bool (*each)(void *context, json_t *object), void *context)
{
    AUTO_MESSAGE Wire__List *list = open_list(bytes, length);
    if (!list || !list->metadata)
        return NULL;

    for (size_t i = 0; i < list->n_items; i++) {
        json_auto_t *object = list->items[i].data ? read_object(list->items[i]) : NULL;
        if (!object || !each(context, object))
            return NULL;
    }
    json_t *metadata = json_object();
    set_text(metadata, "resourceVersion", list->metadata->resource_version);
    set_text(metadata, "continue", list->metadata->continue_token);
    return metadata;
}
