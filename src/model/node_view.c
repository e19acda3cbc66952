#include "capstan/model/node_view.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

void node_view_free(struct node_view *view)
{
    record_unref((struct record *)view->machine);
    record_unref((struct record *)view->node);
    record_unref((struct record *)view->job);
    record_unref((struct record *)view->heartbeat);
    record_unref((struct record *)view->machine_labels);
    g_clear_pointer(&view->job_pods, g_ptr_array_unref);
    g_clear_pointer(&view->static_pods, g_ptr_array_unref);
    g_clear_pointer(&view->pods, g_ptr_array_unref);
    g_clear_pointer(&view->nodes, g_ptr_array_unref);
    g_clear_pointer(&view->drain_rules, g_ptr_array_unref);
    g_clear_pointer(&view->namespaces, g_ptr_array_unref);
    g_clear_pointer(&view->evictions, g_hash_table_unref);
    g_free(view->snap_error);
    g_free(view->read_error);
    g_free(view);
}

const struct node_view *node_view_peek(const GPtrArray *views, const struct machine *machine, unsigned parts)
{
    const struct node_view *newest = NULL;
    EACH (const struct node_view, view, views)
        if ((view->parts & parts) == parts && text_equal(view->machine->record.name, machine->record.name) &&
            text_equal(view->machine->record.resource_version, machine->record.resource_version))
            newest = view;
    return newest;
}
