#include "capstan/model/changes.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

static void write_free(void *element)
{
    struct write *write = element;
    g_free(write->path);
    json_decref(write->body);
    g_free(write);
}

static void event_free(void *element)
{
    struct event *event = element;
    g_free(event->api_version);
    g_free(event->kind);
    record_unref(event->about);
    g_free(event->reason);
    g_free(event->message);
    g_free(event);
}

struct changes *changes_new(void)
{
    struct changes *changes = g_new0(struct changes, 1);
    changes->writes = g_ptr_array_new_with_free_func(write_free);
    changes->events = g_ptr_array_new_with_free_func(event_free);
    changes->notices = g_ptr_array_new_with_free_func(event_free);
    return changes;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    g_ptr_array_unref(changes->writes);
    g_ptr_array_unref(changes->events);
    g_ptr_array_unref(changes->notices);
    g_free(changes);
}

void changes_new_chain(struct changes *changes)
{
    changes->chain++;
}

struct write *changes_write_take(struct changes *changes, enum api_site site, enum api_verb verb, char *path,
                                 json_t *body)
{
    struct write *write = g_new0(struct write, 1);
    write->site = site;
    write->verb = verb;
    write->path = path;
    write->body = body;
    write->chain = changes->chain;
    write->harmless = verb == API_DELETE ? HARMLESS(ERROR_NOT_FOUND) : 0;

    changes->last_write = changes->writes->len;
    g_ptr_array_add(changes->writes, write);
    return write;
}

void changes_set_aside(struct changes *changes)
{
    struct write *write = g_ptr_array_index(changes->writes, changes->last_write);
    write->chain = G_MAXUINT - changes->last_write;
}

json_t *changes_patch(struct changes *changes, enum api_site site, const struct resource *resource,
                      const struct record *object)
{
    g_autofree char *path = resource_path(resource, object->namespace, object->name);
    EACH (const struct write, write, changes->writes) {
        if (write->site == site && write->verb == API_MERGE_PATCH && text_equal(write->path, path)) {
            changes->last_write = write_index;
            return write->body;
        }
    }
    json_t *lock = json_pack("{s{ss}}", "metadata", "resourceVersion", object->resource_version);
    return changes_write_take(changes, site, API_MERGE_PATCH, g_steal_pointer(&path), lock)->body;
}

void patch_annotate(json_t *patch, const char *key, const char *value)
{
    json_t *metadata = json_object_get(patch, "metadata");
    if (!json_object_get(metadata, "annotations"))
        json_object_set_new(metadata, "annotations", json_object());
    json_object_set_new(json_object_get(metadata, "annotations"), key, value ? json_string(value) : json_null());
}

bool changes_annotate(struct changes *changes, const struct resource *resource, const struct record *object,
                      const char *key, const char *current, const char *wanted)
{
    if (text_equal(current, wanted))
        return false;
    patch_annotate(changes_patch(changes, API_MANAGEMENT, resource, object), key, wanted);
    return true;
}

G_GNUC_PRINTF(5, 0)
static struct event *event_new(const struct resource *resource, const struct record *about, enum event_type type,
                               const char *reason, const char *format, va_list arguments)
{
    struct event *event = g_new0(struct event, 1);
    event->api_version = g_strdup(resource->api_version);
    event->kind = g_strdup(resource->kind);
    event->about = record_ref(about);
    event->type = type;
    event->reason = g_strdup(reason);
    event->message = g_strdup_vprintf(format, arguments);
    return event;
}

void changes_event(struct changes *changes, const struct resource *resource, const struct record *about,
                   enum event_type type, const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct event *event = event_new(resource, about, type, reason, format, arguments);
    va_end(arguments);
    event->after = changes->last_write;
    g_ptr_array_add(changes->events, event);
}

void changes_notice(struct changes *changes, const struct resource *resource, const struct record *about,
                    enum event_type type, const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(changes->notices, event_new(resource, about, type, reason, format, arguments));
    va_end(arguments);
}

void changes_again(struct changes *changes, int64_t delay_ms)
{
    delay_ms = MAX(delay_ms, 1);
    if (changes->again_ms == 0 || delay_ms < changes->again_ms)
        changes->again_ms = delay_ms;
}

bool changes_wants_live(const struct changes *changes)
{
    return changes->needs_live || changes->writes->len > 0;
}
