#include "capstan/model/check_view.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

void check_read_free(struct check_read *read)
{
    g_free(read->job);
    g_free(read);
}

void check_view_free(struct check_view *view)
{
    g_free(view->key);
    g_free(view->read_error);
    json_decref(view->object);
    record_unref((struct record *)view->job);
    g_clear_pointer(&view->job_pods, g_ptr_array_unref);
    g_free(view);
}

char *check_read_key(const struct check_read *read)
{
    if (read->job)
        return g_strdup(read->job);
    const struct object_check *object = &read->check->object;
    return g_strjoin(" ", object->api_version, object->kind, text_or_empty(object->namespace), object->name, NULL);
}

const struct check_view *check_view_peek(const GPtrArray *views, const struct check_read *read)
{
    g_autofree char *key = check_read_key(read);
    EACH (const struct check_view, view, views)
        if (text_equal(view->key, key))
            return view;
    return NULL;
}
