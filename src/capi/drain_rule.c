#include "capstan/capi/drain_rule.h"

#include "capstan/capi/addon_kinds.h"
#include "fields.h"

static void read_rule(struct record *record, const json_t *object)
{
    struct drain_rule *rule = (struct drain_rule *)record;
    const char *behavior = json_peek_text(object, "spec.drain.behavior");
    rule->behavior = text_equal(behavior, "Skip")            ? DRAIN_SKIP
                     : text_equal(behavior, "WaitCompleted") ? DRAIN_WAIT_COMPLETED
                                                             : DRAIN_EVICT;
    rule->order = json_integer_or(object, "spec.drain.order", 0);
    rule->machines = json_incref(json_peek(object, "spec.machines"));
    rule->pods = json_incref(json_peek(object, "spec.pods"));
}

static void clear_rule(struct record *record)
{
    json_decref(((struct drain_rule *)record)->machines);
    json_decref(((struct drain_rule *)record)->pods);
}

static void read_labels(struct record *record, const json_t *object)
{
    ((struct labelled *)record)->labels = json_incref(json_peek(object, "metadata.labels"));
}

static void clear_labels(struct record *record)
{
    json_decref(((struct labelled *)record)->labels);
}

static const struct record_type rule_type = { sizeof(struct drain_rule), read_rule, clear_rule, NULL };
const struct record_type labelled_type = { sizeof(struct labelled), read_labels, clear_labels,
                                           (const char *const[]){ "metadata.labels", NULL } };
const struct resource namespace_resource = { "v1", "Namespace", "namespaces", &labelled_type, false };

struct resource drain_rule_resource(const struct installation *installation)
{
    const char *api_version = kind_resource(KIND_MACHINE, installation).api_version;
    return (struct resource){ api_version, "MachineDrainRule", "machinedrainrules", &rule_type, false };
}

/* An empty list selects all. Otherwise one item must match, with both of its selectors. */
static bool any_selects(const json_t *list, const json_t *labels, const char *outer_key, const json_t *outer_labels)
{
    size_t i;
    const json_t *item;
    json_array_foreach (list, i, item) {
        const json_t *own = json_object_get(item, "selector");
        const json_t *outer = json_object_get(item, outer_key);
        if ((!own || selector_matches(own, labels)) && (!outer || selector_matches(outer, outer_labels)))
            return true;
    }
    return json_array_size(list) == 0;
}

bool drain_rule_selects_machine(const struct drain_rule *rule, const json_t *machine, const json_t *cluster)
{
    return any_selects(rule->machines, machine, "clusterSelector", cluster);
}

bool drain_rule_selects_pod(const struct drain_rule *rule, const json_t *pod, const json_t *namespace)
{
    return any_selects(rule->pods, pod, "namespaceSelector", namespace);
}
