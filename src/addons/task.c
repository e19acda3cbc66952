#include "task.h"

#include "capstan/base/text.h"

enum {
    DETAIL_LIMIT = 900, /* so that one addon leaves room for others in a hook's message */
};

static struct blocker *with_object(const struct task *task, struct blocker *blocker)
{
    if (!blocker->object)
        blocker->object = task->proxy ? g_strconcat("HelmChartProxy/", task->proxy->record.name, NULL)
                                      : g_strconcat("Cluster/", task->cluster->record.name, NULL);
    return blocker;
}

bool task_conclude_take(struct task *task, enum addon_state state, struct blocker *blocker)
{
    g_autofree char *whole = blocker->message;
    blocker->message = text_one_line(whole, DETAIL_LIMIT);
    blocker_set_take(&task->status->blocker, with_object(task, blocker));
    task->status->state = state;
    return false;
}

void task_notice_take(const struct task *task, enum event_type type, const char *name, struct blocker *blocker)
{
    changes_notice_take(task->changes, &task->snapshot->cluster_resource, &task->cluster->record, type, name,
                        with_object(task, blocker));
}

void task_warn_take(const struct task *task, const char *name, struct blocker *blocker)
{
    task_notice_take(task, EVENT_WARNING, name, blocker);
    blockers_add_take(task->all->warnings, blocker_copy(blocker));
}
