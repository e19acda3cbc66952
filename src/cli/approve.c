/* `capstan approve`: adds one TARGET:NAME to the annotation. Where it could mean two, it adds none. */
#include "annotate.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/engine/decide.h"

#include <string.h>

enum {
    APPROVAL_LIMIT = 512,
};

enum choice {
    CHOOSE_ALL,
    CHOOSE_MEANT, /* those of the name or, without one, those that are awaited now */
};

/* As TARGET:NAME, each once. */
static char **approvals_of(const struct upgrade_status *status, enum choice choice, const char *name)
{
    GPtrArray *chosen = g_ptr_array_new();
    EACH (const struct approval, approval, status->approvals) {
        g_autofree char *item = g_strconcat(approval->target, ":", approval->name, NULL);
        const bool meant = name ? text_equal(approval->name, name) : approval->awaited;
        if ((meant || choice == CHOOSE_ALL) && !g_ptr_array_find_with_equal_func(chosen, item, g_str_equal, NULL))
            g_ptr_array_add(chosen, g_steal_pointer(&item));
    }
    g_ptr_array_add(chosen, NULL);
    return (char **)g_ptr_array_free(chosen, false);
}

static bool is_one_approval(const char *text)
{
    g_autofree char *line = text_one_line(text, APPROVAL_LIMIT);
    g_auto(GStrv) names = text_equal(g_strstrip(line), text) ? approvals_parse_names(text, NULL) : NULL;
    return names && g_strv_length(names) == 1;
}

static bool was_given(const struct cluster *cluster, const char *target, const char *name)
{
    g_autofree char *item = target && name ? g_strconcat(target, ":", name, NULL) : NULL;
    return item && text_list_has(cluster->approve, item);
}

static void give(const struct cluster *cluster, const char *item, bool asked_for, struct edit *edit)
{
    if (text_list_has(cluster->approve, item)) {
        edit->message = g_strdup_printf("%s is approved already.", item);
        return;
    }
    edit->wanted = true;
    edit->value =
        cluster->approve && *cluster->approve ? g_strconcat(cluster->approve, ",", item, NULL) : g_strdup(item);
    edit->message = g_strdup_printf("Approved %s.%s", item,
                                    asked_for ? "" : " Nothing asks for it yet. It counts once something does.");
}

static void refuse_for_none(const char *name, char **open, struct edit *edit)
{
    g_autofree char *list = g_strjoinv(", ", open);
    g_autofree char *hint = *open ? g_strconcat("name one of ", list, NULL)
                                  : g_strdup("to approve ahead, give TARGET:NAME, as in v1.34.0:sign-off");
    if (name)
        edit_refuse(edit, "no open upgrade or maintenance asks for the approval \"%.80s\"; %s", name, hint);
    else
        edit_refuse(edit, "no approval is awaited now; %s", hint);
}

static void decide(const struct snapshot *snapshot, const char *argument, int64_t now_ms, struct edit *edit)
{
    const struct cluster *cluster = snapshot->cluster;
    const bool outright = argument && strchr(argument, ':');
    if (snapshot->read_error) {
        edit_refuse(edit, "%s", snapshot->read_error);
        return;
    }
    if (outright && !is_one_approval(argument)) {
        edit_refuse(edit, "\"%.80s\" is not one TARGET:NAME, as in v1.34.0:sign-off", argument);
        return;
    }

    /* The dry run also knows of a request that the server has yet to record. */
    g_autoptr(upgrade_status_t) status = engine_dry_run(snapshot, now_ms, NULL);
    g_auto(GStrv) open = approvals_of(status, CHOOSE_ALL, NULL);
    g_auto(GStrv) meant = approvals_of(status, CHOOSE_MEANT, argument);
    g_autofree char *list = g_strjoinv(", ", meant);
    if (outright)
        give(cluster, argument, g_strv_contains((const char *const *)open, argument), edit);
    else if (g_strv_length(meant) == 1)
        give(cluster, meant[0], true, edit);
    else if (*meant)
        edit_refuse(edit, "that could be any of %s; name one of them", list);
    else if (was_given(cluster, status->target, argument) || was_given(cluster, status->maintenance, argument))
        edit->message = g_strdup_printf("%s is approved already.", argument);
    else
        refuse_for_none(argument, open, edit);
}

const struct annotator approve_annotator = {
    .usage = {
        .arguments = "CLUSTER [APPROVAL]",
        .summary = "Gives an approval that a check asks for, by adding TARGET:NAME to " CAPSTAN_APPROVE ".\n"
                   "The target is the version, snap option or maintenance id.",
        .examples = "  capstan approve prod                    # the one that is awaited now\n"
                    "  capstan approve prod sign-off           # this check, for what is under way\n"
                    "  capstan approve prod v1.34.0:sign-off   # ahead of the upgrade\n",
        .most_arguments = 2,
    },
    .annotation = CAPSTAN_APPROVE,
    .builds_on_value = true,
    .decide = decide,
};

int approve_main(int argc, char **argv)
{
    return annotator_main(&approve_annotator, argc, argv);
}
