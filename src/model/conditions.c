/* Each condition is patched at its own place in the list, under the Cluster's resourceVersion. Cluster API does the
 * same with its own and keeps those that it does not know, so neither undoes the other. */
#include "capstan/model/conditions.h"

#include "capstan/base/clock.h"

static json_t *render(const struct verdict *verdict, enum own_condition type, int64_t generation)
{
    static const char *const met[CONDITION_COUNT] = {
        [CONDITION_ADDONS_READY] = "Deployed", [CONDITION_NODES_UP_TO_DATE] = "UpToDate"
    };
    static const char *const unmet[] = {
        [STATE_IN_PROGRESS] = "InProgress", [STATE_HELD] = "Held", [STATE_UNKNOWN] = "Held", [STATE_FAILED] = "Failed"
    };
    const struct blocker *blocker = verdict->blocker;

    /* A read error's text can differ from try to try, and each write would bring the next. */
    const char *message = verdict->state == STATE_UNKNOWN
                              ? "Capstan cannot read all that it needs; see the Cluster's Events"
                          : blocker ? blocker->message
                                    : "";
    json_t *condition =
        json_pack("{ss ss ss ss}", "type", own_condition_types[type], "status", blocker ? "False" : "True", "reason",
                  blocker ? unmet[verdict->state] : met[type], "message", message);
    if (generation)
        json_object_set_new(condition, "observedGeneration", json_integer(generation));
    else if (!*message)
        json_object_del(condition, "message"); /* v1beta1's own list refuses an empty one */
    return condition;
}

struct place {
    const struct condition_list *list;
    const char *pointer;
    int64_t generation; /* 0 where the schema has no observedGeneration */
};

static void update_list(json_t *patch, struct place place, const struct verdict *const verdicts[CONDITION_COUNT],
                        int64_t now_ms)
{
    for (enum own_condition type = 0; type < CONDITION_COUNT && place.list->exists; type++) {
        json_auto_t *condition = verdicts[type] ? render(verdicts[type], type, place.generation) : NULL;
        const bool present = place.list->own[type].digest != 0;
        if (!condition || condition_digest(condition) == place.list->own[type].digest)
            continue;

        const bool flips = !present || place.list->own[type].is_true != !verdicts[type]->blocker;
        g_autofree char *time = clock_format((flips ? now_ms : place.list->own[type].since_ms) / SECOND_MS * SECOND_MS);
        json_object_set_new(condition, "lastTransitionTime", json_string(time));
        g_autofree char *path = present ? g_strdup_printf("%s/%u", place.pointer, place.list->own[type].index)
                                        : g_strconcat(place.pointer, "/-", NULL);
        json_array_append_new(
            patch, json_pack("{ss ss sO}", "op", present ? "replace" : "add", "path", path, "value", condition));
    }
}

void conditions_update(struct changes *changes, const struct snapshot *snapshot,
                       const struct verdict *const verdicts[CONDITION_COUNT], int64_t now_ms)
{
    /* In v1beta1 kubectl waits on the first list, and spec.availabilityGates look at the second. */
    const struct cluster *cluster = snapshot->cluster;
    json_auto_t *patch = json_pack("[{ss ss ss}]", "op", "replace", "path", "/metadata/resourceVersion", "value",
                                   cluster->record.resource_version);
    update_list(patch,
                (struct place){ &cluster->conditions, "/status/conditions",
                                snapshot->installation.v1beta2 ? cluster->generation : 0 },
                verdicts, now_ms);
    update_list(patch,
                (struct place){ &cluster->v1beta2_conditions, "/status/v1beta2/conditions", cluster->generation },
                verdicts, now_ms);
    if (json_array_size(patch) == 1)
        return;

    /* After a conflict the change that won brings another pass. */
    g_autofree char *path = resource_path(&snapshot->cluster_resource, cluster->record.namespace, cluster->record.name);
    changes_write_take(changes, API_MANAGEMENT, API_JSON_PATCH, g_strconcat(path, "/status", NULL),
                       g_steal_pointer(&patch))
        ->harmless = HARMLESS(ERROR_CONFLICT) | HARMLESS(ERROR_NOT_FOUND);
}

bool conditions_present(const struct cluster *cluster)
{
    return cluster->conditions.own[CONDITION_ADDONS_READY].digest ||
           cluster->conditions.own[CONDITION_NODES_UP_TO_DATE].digest;
}
