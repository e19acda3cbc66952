/* The steps of a plan that follow from the addons' decision and from a dry run of the engine. */
#include "diff.h"
#include "plan_private.h"

#include "capstan/addons/facts.h"
#include "capstan/base/share.h"

#include <string.h>

bool target_is_option(const char *to)
{
    return to && strchr(to, '=');
}

void cluster_propose(json_t *cluster, const char *to)
{
    if (target_is_option(to))
        patch_annotate(cluster, K8SD_TO, to);
    else if (to && json_peek(cluster, "spec.topology"))
        json_object_set_new(json_peek(cluster, "spec.topology"), "version", json_string(to));
}

static void item_free(struct item *item)
{
    g_free(item->name);
    g_free(item->detail);
    g_clear_pointer(&item->diff, g_ptr_array_unref);
    g_free(item);
}

static void section_free(struct section *section)
{
    g_free(section->name);
    g_free(section->summary);
    g_ptr_array_unref(section->items);
    g_free(section);
}

struct section *add_section(struct plan *plan, enum plan_topic topic, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct section *section = g_new(struct section, 1);
    *section = (struct section){ topic, g_strdup(name), g_strdup_vprintf(format, arguments), ARRAY_OWNING(item_free) };
    va_end(arguments);
    g_ptr_array_add(plan->sections, section);
    return section;
}

struct item *add_item(struct section *section, const char *name, enum action action, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct item *item = g_new(struct item, 1);
    *item = (struct item){ g_strdup(name), action, g_strdup_vprintf(format, arguments), NULL };
    va_end(arguments);
    g_ptr_array_add(section->items, item);
    return item;
}

void add_notes(struct plan *plan, enum note type, const GPtrArray *blockers)
{
    EACH (const struct blocker, blocker, blockers)
        blockers_add_take(plan->notes[type], blocker_copy(blocker));
}

static struct item *add_addon(struct section *section, const struct addon_status *addon)
{
    if (addon->change)
        return add_item(section, addon->name, ACTION_CHANGE, "%s", addon->change);
    if (addon->state == ADDON_REFUSED)
        return add_item(section, addon->name, ACTION_REFUSE, "see below");
    if (addon->state == ADDON_DEPLOYED)
        return add_item(section, addon->name, ACTION_SKIP, "stays at %s",
                        addon->deployed ? addon->deployed : "its version");
    if (addon->state == ADDON_ORPHANED)
        return add_item(section, addon->name, ACTION_SKIP, "%s", addon->blocker->message);
    if (addon->wanted && !text_equal(addon->wanted, addon->deployed))
        return add_item(section, addon->name, ACTION_WAIT, "to %s: %s", addon->wanted, addon->blocker->message);
    return add_item(section, addon->name, ACTION_WAIT, "%s", addon->blocker->message);
}

static void add_addons(struct plan *plan)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    const bool hooks_hold =
        !plan->proposal.unregistered && snapshot_topology_pending(snapshot) && !snapshot_skip(snapshot).addons;
    g_autoptr(addons_status_t) status = decide_addons_in_turn(plan);
    add_notes(plan, NOTE_WARNING, status->warnings);
    add_notes(plan, NOTE_REFUSAL, status->refusals);

    struct section *section = status->addons->len ? add_section(plan, TOPIC_ADDONS, NULL, "by CAAPH") : NULL;
    EACH (const struct addon_status, addon, status->addons) {
        struct item *item = add_addon(section, addon);
        if (addon->pending)
            item = add_item(section, addon->name, ACTION_PENDING,
                            "from the catalog: the next edit of its entry or the Kubernetes version would %s",
                            addon->pending);
        if (plan->proposal.diff && item->action != ACTION_SKIP && addon->values_wanted)
            item->diff = diff_yaml(text_or_empty(addon->values_now), addon->values_wanted);
        if (addon->state == ADDON_FAILED && hooks_hold)
            blockers_add_take(
                plan->notes[NOTE_WAIT],
                blocker_prefix(blocker_copy(addon->blocker), "addon %s has to be deployed first: ", addon->name));
    }
}

static void add_machine(struct section *section, const struct machine_status *status,
                        const struct operation_status *operation)
{
    const struct machine *machine = status->machine;
    const char *name = machine->record.name;
    const char *kubelet = machine->kubelet ? machine->kubelet : "no version yet";
    const bool under_way = machine->claim && machine->claim->phase != PHASE_FAILED;
    if (machine->record.deleting)
        add_item(section, name, ACTION_SKIP, "it is being deleted");
    else if (operation->maintenance && status->at_goal)
        add_item(section, name, ACTION_SKIP, "it has had this maintenance");
    else if (operation->maintenance)
        add_item(section, name, ACTION_MAINTAIN, "it runs %s%s", kubelet, under_way ? "; under way" : "");
    else if (status->at_goal && (operation->declared || operation->catch_up))
        add_item(section, name, ACTION_SKIP, "it runs %s already", kubelet);
    else if (status->at_goal)
        add_item(section, name, ACTION_SKIP, "it is released at that option already, and runs %s", kubelet);
    else
        add_item(section, name, ACTION_UPGRADE, "from %s%s", kubelet, under_way ? "; under way" : "");
}

void add_operation(struct plan *plan, const struct group_status *group)
{
    const struct operation_status *operation = &group->operation;
    const char *name = group->group->record.name;
    if (group->machines->len == 0) {
        add_section(plan, topic_of(group), name, "it has no Machines to upgrade");
        return;
    }
    const char *what = operation->maintenance ? "maintenance "
                       : operation->catch_up  ? "catch-up to "
                       : operation->declared  ? "in place to "
                                              : NULL;
    struct section *section =
        add_section(plan, topic_of(group), name, "%s%s, %d at a time: %s", what ? what : "in place",
                    what ? group->target : "", operation->max_unavailable, operation->means);
    EACH (const struct machine_status, machine, group->machines)
        add_machine(section, machine, operation);
}

void add_gate(struct plan *plan, const char *version)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    const char *at = version ? " at " : "";
    if (!engine_manages(snapshot))
        add_section(plan, TOPIC_GATE, NULL, "none, as the Cluster lacks Capstan's variable");
    else if (snapshot_skip(snapshot).gate)
        add_section(plan, TOPIC_GATE, NULL, "off, by " CAPSTAN_SKIP);
    else if (snapshot_is_hosted(snapshot))
        add_section(plan, TOPIC_GATE, NULL, "workers wait until the control plane reports %s",
                    version ? version : "a version");
    else
        add_section(plan, TOPIC_GATE, NULL, "workers wait until every control-plane node is ready%s%s", at,
                    version ? version : "");
}

/* All but the steps to a new version, which Cluster API leads. */
static void add_operations(struct plan *plan, const struct upgrade_status *dry_run)
{
    bool gated = false;
    bool maintained = false;
    EACH (const struct group_status, group, dry_run->groups) {
        const struct operation_status *operation = &group->operation;
        if (group->by_provider)
            add_section(plan, topic_of(group), group->group->record.name, "the provider itself is upgrading it to %s",
                        group->group->progress.k8sd_to);
        if (!operation->means || (operation->declared && !operation->catch_up))
            continue;
        if (!group->group->control_plane && !gated)
            add_gate(plan, operation->version);
        gated |= !group->group->control_plane;
        maintained |= operation->maintenance;
        add_operation(plan, group);
    }
    if (dry_run->maintenance && !maintained && dry_run->refusals->len == 0)
        blockers_add_take(
            plan->notes[NOTE_WAIT],
            blocker_new(REASON_OTHER_UPGRADE, "maintenance %s follows the upgrade", dry_run->maintenance));
}

static void add_upgrades(struct plan *plan)
{
    const struct snapshot *snapshot = plan->proposal.snapshot;
    if (snapshot->cluster->record.deleting) {
        blockers_add_take(plan->notes[NOTE_REFUSAL],
                          blocker_new(REASON_CLUSTER_DELETING, "the Cluster is being deleted"));
        return;
    }
    if (snapshot->cluster->paused)
        blockers_add_take(plan->notes[NOTE_WAIT], blocker_new(REASON_CLUSTER_PAUSED, "the Cluster is paused"));

    g_autoptr(upgrade_status_t) dry_run = engine_dry_run(snapshot, plan->proposal.now_ms, NULL);
    add_notes(plan, NOTE_FORESEEN, dry_run->foreseen);
    add_notes(plan, NOTE_WAIT, dry_run->waits);
    add_notes(plan, NOTE_WARNING, dry_run->warnings);
    add_notes(plan, NOTE_REFUSAL, dry_run->refusals);
    add_operations(plan, dry_run);
    if (snapshot->cluster->topology_version)
        add_topology(plan, dry_run);
    else if (snapshot->cluster->uses_config)
        add_own_versions(plan, dry_run);
}

static gboolean same_message(const void *a, const void *b)
{
    return text_equal(((const struct blocker *)a)->message, ((const struct blocker *)b)->message);
}

/* The server says so only once there is work for them to hold up, which is too late for a review. */
static void refuse_wrong_settings(struct plan *plan)
{
    const struct cluster *cluster = plan->proposal.snapshot->cluster;
    const char *const errors[] = { cluster->config_error, cluster->settings_error, cluster->safeguards_error,
                                   cluster->maintenance_error };
    for (size_t i = 0; i < G_N_ELEMENTS(errors); i++)
        if (errors[i])
            blockers_add_take(plan->notes[NOTE_REFUSAL],
                              blocker_about("Cluster", cluster->record.name, REASON_INVALID_SETTINGS, "%s", errors[i]));
}

static void suppose_version(struct group *group, const char *version)
{
    const char *before = group->version;
    group->version = text_share(version);
    text_unshare(before);
}

/* A Cluster in the files asks for its version as --to does. Without a topology, the groups hold the version. */
static void settle_target(struct proposal *proposal)
{
    struct snapshot *snapshot = proposal->snapshot;
    const char *topology = snapshot->cluster->topology_version;
    if (!proposal->to && proposal->version_before && !text_equal(proposal->version_before, topology))
        proposal->to = topology;
    if (topology || !proposal->to || target_is_option(proposal->to) || !snapshot->cluster->uses_config ||
        !snapshot->control_plane)
        return;
    g_free(proposal->version_before);
    proposal->version_before = g_strdup(snapshot->control_plane->version);
    suppose_version(snapshot->control_plane, proposal->to);
    EACH (struct group, deployment, snapshot->deployments)
        suppose_version(deployment, proposal->to);
}

static struct blocker *why_no_plan(const struct proposal *proposal)
{
    const struct snapshot *snapshot = proposal->snapshot;
    const char *read_error = snapshot->read_error ? snapshot->read_error : snapshot->addons->read_error;
    if (read_error)
        return blocker_new(REASON_READ_ERROR, "it cannot be planned: %s", read_error);
    return proposal->is_new ? NULL : edit_rejected(proposal);
}

struct plan *plan_new_take(const struct proposal *proposal)
{
    struct plan *plan = g_new(struct plan, 1);
    *plan = (struct plan){ *proposal, .sections = ARRAY_OWNING(section_free) };
    settle_target(&plan->proposal);
    plan->target = proposal->is_new ? proposal->snapshot->cluster->topology_version : plan->proposal.to;
    for (enum note type = 0; type < NOTE_COUNT; type++)
        plan->notes[type] = blockers_new();

    blockers_add_take(plan->notes[NOTE_REFUSAL], why_no_plan(&plan->proposal));
    if (plan->notes[NOTE_REFUSAL]->len > 0)
        return plan;
    add_addons(plan);
    add_upgrades(plan);
    explain_turns(plan);
    if (proposal->given && plan->notes[NOTE_REFUSAL]->len == 0)
        refuse_wrong_settings(plan);

    /* The engine also warns of what it will refuse. */
    guint index = 0;
    EACH (const struct blocker, refusal, plan->notes[NOTE_REFUSAL])
        if (g_ptr_array_find_with_equal_func(plan->notes[NOTE_WARNING], refusal, same_message, &index))
            g_ptr_array_remove_index(plan->notes[NOTE_WARNING], index);
    return plan;
}

bool plan_changes_something(const struct plan *plan)
{
    EACH (const struct section, section, plan->sections) {
        if (section->topic != TOPIC_ADDONS)
            return true;
        EACH (const struct item, item, section->items)
            if (item->action != ACTION_SKIP && item->action != ACTION_PENDING)
                return true;
    }
    return plan->proposal.is_new;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    g_ptr_array_unref(plan->sections);
    for (enum note type = 0; type < NOTE_COUNT; type++)
        g_ptr_array_unref(plan->notes[type]);
    snapshot_free(plan->proposal.snapshot);
    g_free(plan->proposal.version_before);
    json_decref(plan->proposal.cluster_class);
    g_free(plan);
}
