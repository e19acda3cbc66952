/* `capstan hold` and `capstan resume`. Both need only the Cluster, so that they work when little else can be read. */
#include "annotate.h"

#include "capstan/base/text.h"
#include "capstan/capi/names.h"

enum {
    REASON_LIMIT = 200,
};

static void decide_hold(const struct snapshot *snapshot, const char *reason, int64_t now_ms, struct edit *edit)
{
    (void)now_ms;
    const char *standing = snapshot->cluster->hold;
    g_autofree char *value = text_one_line(text_or_empty(reason), REASON_LIMIT);
    if (standing && (!*value || text_equal(value, standing))) {
        edit->message = g_strconcat("It is on hold already", *standing ? ": " : ".", standing, NULL);
        return;
    }
    edit->wanted = true;
    edit->value = g_steal_pointer(&value);
    edit->message = g_strdup("Machines under way finish, and nothing else starts until you run capstan resume.");
}

static void decide_resume(const struct snapshot *snapshot, const char *argument, int64_t now_ms, struct edit *edit)
{
    (void)argument;
    (void)now_ms;
    const struct cluster *cluster = snapshot->cluster;
    edit->wanted = cluster->hold != NULL;
    edit->message =
        g_strconcat(cluster->hold ? "The hold has ended." : "It is not on hold.",
                    cluster->paused ? " The Cluster is paused, which this command does not change." : "", NULL);
}

const struct annotator hold_annotator = {
    .usage = {
        .arguments = "CLUSTER [REASON]",
        .summary = "Holds a Cluster's upgrades and maintenance, by setting " CAPSTAN_HOLD ".\n"
                   "Machines under way finish. Unlike spec.paused, it leaves Cluster API running.",
        .examples = "  capstan hold prod \"Ceph is rebalancing\"\n",
        .most_arguments = -1,
    },
    .annotation = CAPSTAN_HOLD,
    .decide = decide_hold,
};

const struct annotator resume_annotator = {
    .usage = {
        .arguments = "CLUSTER",
        .summary = "Ends a hold, by removing " CAPSTAN_HOLD ". After a failure, use capstan retry.",
        .examples = "  capstan resume prod\n",
        .most_arguments = 1,
    },
    .annotation = CAPSTAN_HOLD,
    .decide = decide_resume,
};

int hold_main(int argc, char **argv)
{
    return annotator_main(&hold_annotator, argc, argv);
}

int resume_main(int argc, char **argv)
{
    return annotator_main(&resume_annotator, argc, argv);
}
