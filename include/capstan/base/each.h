/* A typed loop over a GPtrArray, which may be NULL: EACH (const struct machine, machine, machines) { ... } */
#pragma once

#include <glib.h>

static inline void *each_peek(const GPtrArray *array, guint index)
{
    return array && index < array->len ? array->pdata[index] : NULL;
}

/* The outer loop only holds the index. `name##_more` lets a `break` in the inner loop end both. */
#define EACH(type, name, array)                                                                                        \
    for (guint name##_index = 0, name##_more = 1; name##_more; name##_more = 0)                                        \
        for (type * name; (name = each_peek(array, name##_index)) != NULL; name##_index++)

/* An empty array that frees its elements with a function of their own type, as is GLib's custom. */
#define ARRAY_OWNING(free_element) g_ptr_array_new_with_free_func((GDestroyNotify)(free_element))
