#include "objects.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "schedule.h"

#include <string.h>

static struct {
    GPtrArray *of_kind[OBJECT_KINDS];
    int revision;
    void (*changed)(struct object *object, const json_t *before);
} objects;

static void object_free(void *element)
{
    struct object *object = element;
    g_free(object->namespace);
    g_free(object->name);
    json_decref(object->json);
    record_unref(object->record);
    g_free(object);
}

void objects_begin(void (*changed)(struct object *object, const json_t *before))
{
    objects.revision = 0;
    objects.changed = changed;
    for (size_t kind = 0; kind < OBJECT_KINDS; kind++)
        objects.of_kind[kind] = g_ptr_array_new_with_free_func(object_free);
}

void objects_end(void)
{
    for (size_t kind = 0; kind < OBJECT_KINDS; kind++)
        g_clear_pointer(&objects.of_kind[kind], g_ptr_array_unref);
}

int objects_revision(void)
{
    return objects.revision;
}

const GPtrArray *objects_peek(enum object_kind kind)
{
    return objects.of_kind[kind];
}

struct object *object_find(enum object_kind kind, const char *namespace, const char *name)
{
    EACH (struct object, object, objects.of_kind[kind])
        if (object->json && strcmp(object->name, name) == 0 && strcmp(object->namespace, namespace) == 0)
            return object;
    return NULL;
}

static json_t *next_revision(void)
{
    char text[16];
    g_snprintf(text, sizeof text, "%d", ++objects.revision);
    return json_string_nocheck(text);
}

void object_replace_take(struct object *object, json_t *json)
{
    json_auto_t *before = object->json;
    if (json) {
        json_t *metadata = json_object_get(json, "metadata");
        if (metadata == json_object_get(before, "metadata"))
            json_object_set_new_nocheck(json, "metadata", metadata = json_copy(metadata));
        json_object_set_new_nocheck(metadata, "resourceVersion", next_revision());
    }
    object->json = json;
    g_clear_pointer(&object->record, record_unref);
    objects.changed(object, before);
}

struct object *object_add_take(enum object_kind kind, const char *namespace, const char *name, void *owner,
                               json_t *json)
{
    struct object *object = g_new(struct object, 1);
    *object = (struct object){ .kind = kind, .namespace = g_strdup(namespace), .name = g_strdup(name), .owner = owner };
    g_ptr_array_add(objects.of_kind[kind], object);

    if (!json_object_get(json, "metadata"))
        json_object_set_new_nocheck(json, "metadata", json_object());
    json_t *metadata = json_object_get(json, "metadata");
    json_object_set_new_nocheck(metadata, "name", json_string_nocheck(name));
    json_object_set_new_nocheck(metadata, "uid", next_revision());
    if (*namespace)
        json_object_set_new_nocheck(metadata, "namespace", json_string_nocheck(namespace));
    if (kind == PODS || kind == EVENTS || kind == MACHINES)
        json_object_set_new_nocheck(metadata, "creationTimestamp", timestamp_new(schedule.now_ms));
    object_replace_take(object, json);
    return object;
}

void object_delete(struct object *object)
{
    if (object && object->json)
        object_replace_take(object, NULL);
}

/* RFC 7386. The result shares with `target` all that stays, and is `target` itself if nothing changes. */
static json_t *merged(json_t *target, json_t *patch) // NOLINT(misc-no-recursion)
{
    if (!json_is_object(patch))
        return json_incref(json_equal(target, patch) ? target : patch);

    json_t *result = json_is_object(target) ? target : json_object();
    const char *key;
    json_t *value;
    json_object_foreach (patch, key, value) {
        json_t *before = json_object_get(result, key);
        json_auto_t *after = json_is_null(value) ? NULL : merged(before, value);
        if (after == before)
            continue;
        if (result == target)
            result = json_copy(target);
        if (after)
            json_object_set_nocheck(result, key, after);
        else
            json_object_del(result, key);
    }
    return result == target ? json_incref(target) : result;
}

void object_merge(struct object *object, const json_t *patch)
{
    if (!object->json)
        return;
    json_t *json = merged(object->json, (json_t *)patch);
    if (json == object->json)
        json_decref(json);
    else
        object_replace_take(object, json);
}

void object_patch(struct object *object, const char *pack_format, ...)
{
    va_list arguments;
    va_start(arguments, pack_format);
    json_auto_t *patch = json_vpack_ex(NULL, 0, pack_format, arguments);
    va_end(arguments);
    g_assert(patch);
    object_merge(object, patch);
}

void object_annotate(struct object *object, const char *key, const char *value)
{
    if (g_strcmp0(annotation_of(object->json, key), value) != 0)
        object_patch(object, "{s{s{ss?}}}", "metadata", "annotations", key, value);
}

const char *annotation_of(const json_t *json, const char *key)
{
    return json_peek_entry(json_object_get(json_object_get(json, "metadata"), "annotations"), key);
}

json_t *condition_new(const char *type, const char *status)
{
    json_t *condition = json_object();
    json_object_set_new_nocheck(condition, "type", json_string_nocheck(type));
    json_object_set_new_nocheck(condition, "status", json_string_nocheck(status));
    return condition;
}

/* Kubernetes keeps whole seconds. */
json_t *timestamp_new(int64_t epoch_ms)
{
    g_autofree char *text = clock_format(epoch_ms);
    g_strlcpy(strchr(text, '.'), "Z", sizeof "Z");
    return json_string_nocheck(text);
}
