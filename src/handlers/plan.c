#include "capstan/handlers/plan.h"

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

struct plan *plan_new(void)
{
    struct plan *plan = g_new0(struct plan, 1);
    plan->writes = g_ptr_array_new_with_free_func(write_free);
    plan->events = g_ptr_array_new_with_free_func(event_free);
    plan->notices = g_ptr_array_new_with_free_func(event_free);
    return plan;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    g_ptr_array_unref(plan->writes);
    g_ptr_array_unref(plan->events);
    g_ptr_array_unref(plan->notices);
    g_free(plan);
}

void plan_new_chain(struct plan *plan)
{
    plan->chain++;
}

struct write *plan_write_take(struct plan *plan, enum api_site site, enum api_verb verb, char *path, json_t *body)
{
    struct write *write = g_new0(struct write, 1);
    write->site = site;
    write->verb = verb;
    write->path = path;
    write->body = body;
    write->chain = plan->chain;
    write->harmless = verb == API_DELETE ? HARMLESS(ERROR_NOT_FOUND) : 0;

    plan->last_write = plan->writes->len;
    g_ptr_array_add(plan->writes, write);
    return write;
}

void plan_set_aside(struct plan *plan)
{
    struct write *write = g_ptr_array_index(plan->writes, plan->last_write);
    write->chain = G_MAXUINT - plan->last_write;
}

json_t *plan_patch(struct plan *plan, enum api_site site, const struct resource *resource, const struct record *object)
{
    g_autofree char *path = resource_path(resource, object->namespace, object->name);
    EACH (const struct write, write, plan->writes) {
        if (write->site == site && write->verb == API_MERGE_PATCH && text_equal(write->path, path)) {
            plan->last_write = write_index;
            return write->body;
        }
    }
    json_t *lock = json_pack("{s{ss}}", "metadata", "resourceVersion", object->resource_version);
    return plan_write_take(plan, site, API_MERGE_PATCH, g_steal_pointer(&path), lock)->body;
}

void patch_annotate(json_t *patch, const char *key, const char *value)
{
    json_t *metadata = json_object_get(patch, "metadata");
    if (!json_object_get(metadata, "annotations"))
        json_object_set_new(metadata, "annotations", json_object());
    json_object_set_new(json_object_get(metadata, "annotations"), key, value ? json_string(value) : json_null());
}

bool plan_annotate(struct plan *plan, const struct resource *resource, const struct record *object, const char *key,
                   const char *current, const char *wanted)
{
    if (text_equal(current, wanted))
        return false;
    patch_annotate(plan_patch(plan, API_MANAGEMENT, resource, object), key, wanted);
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

void plan_event(struct plan *plan, const struct resource *resource, const struct record *about, enum event_type type,
                const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct event *event = event_new(resource, about, type, reason, format, arguments);
    va_end(arguments);
    event->after = plan->last_write;
    g_ptr_array_add(plan->events, event);
}

void plan_notice(struct plan *plan, const struct resource *resource, const struct record *about, enum event_type type,
                 const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(plan->notices, event_new(resource, about, type, reason, format, arguments));
    va_end(arguments);
}

void plan_again(struct plan *plan, int64_t delay_ms)
{
    delay_ms = MAX(delay_ms, 1);
    if (plan->again_ms == 0 || delay_ms < plan->again_ms)
        plan->again_ms = delay_ms;
}

bool plan_wants_live(const struct plan *plan)
{
    return plan->needs_live || plan->writes->len > 0;
}
