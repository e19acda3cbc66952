#include "capstan/model/changes.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/model/check_view.h"

static void write_free(struct write *write)
{
    g_free(write->path);
    json_decref(write->body);
    g_free(write->pod);
    g_free(write);
}

static void event_free(struct event *event)
{
    g_free(event->api_version);
    g_free(event->kind);
    record_unref(event->about);
    blocker_free(event->blocker);
    g_free(event);
}

struct changes *changes_new(void)
{
    struct changes *changes = g_new0(struct changes, 1);
    changes->writes = ARRAY_OWNING(write_free);
    changes->events = ARRAY_OWNING(event_free);
    changes->notices = ARRAY_OWNING(event_free);
    changes->reads = ARRAY_OWNING(g_free);
    changes->check_reads = ARRAY_OWNING(check_read_free);
    return changes;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    g_ptr_array_unref(changes->writes);
    g_ptr_array_unref(changes->events);
    g_ptr_array_unref(changes->notices);
    g_ptr_array_unref(changes->reads);
    g_ptr_array_unref(changes->check_reads);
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

static json_t *member(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

void patch_annotate(json_t *patch, const char *key, const char *value)
{
    json_t *annotations = member(member(patch, "metadata"), "annotations");
    json_object_set_new(annotations, key, value ? json_string(value) : json_null());
}

bool changes_annotate(struct changes *changes, const struct resource *resource, const struct record *object,
                      const char *key, const char *current, const char *wanted)
{
    if (text_equal(current, wanted))
        return false;
    patch_annotate(changes_patch(changes, API_MANAGEMENT, resource, object), key, wanted);
    return true;
}

static struct event *event_new(const struct resource *resource, const struct record *about, enum event_type type,
                               const char *name, struct blocker *blocker, guint after)
{
    struct event *event = g_new(struct event, 1);
    *event = (struct event){
        g_strdup(resource->api_version), g_strdup(resource->kind), record_ref(about), type, name, blocker, false, after
    };
    return event;
}

void changes_event_take(struct changes *changes, const struct resource *resource, const struct record *about,
                        enum event_type type, const char *name, struct blocker *blocker)
{
    g_ptr_array_add(changes->events, event_new(resource, about, type, name, blocker, changes->last_write));
}

void changes_notice_take(struct changes *changes, const struct resource *resource, const struct record *about,
                         enum event_type type, const char *name, struct blocker *blocker)
{
    g_ptr_array_add(changes->notices, event_new(resource, about, type, name, blocker, 0));
}

void changes_again(struct changes *changes, int64_t delay_ms)
{
    delay_ms = MAX(delay_ms, 1);
    if (changes->again_ms == 0 || delay_ms < changes->again_ms)
        changes->again_ms = delay_ms;
}

bool changes_want_live(const struct changes *changes)
{
    return changes->needs_live || changes->writes->len > 0;
}
