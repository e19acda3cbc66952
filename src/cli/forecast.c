#include "forecast_private.h"

#include "capstan/engine/marks.h"

#include <string.h>

#define REFUSED_PREFIX "Refused: "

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

static void item_free(void *element)
{
    struct item *item = element;
    g_free(item->name);
    g_free(item->detail);
    g_free(item);
}

static void section_free(void *element)
{
    struct section *section = element;
    g_free(section->name);
    g_free(section->summary);
    g_ptr_array_unref(section->items);
    g_free(section);
}

struct section *add_section(struct forecast *forecast, enum topic topic, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct section *section = g_new(struct section, 1);
    *section = (struct section){ topic, g_strdup(name), g_strdup_vprintf(format, arguments),
                                 g_ptr_array_new_with_free_func(item_free) };
    va_end(arguments);
    g_ptr_array_add(forecast->sections, section);
    return section;
}

void add_item(struct section *section, const char *name, enum action action, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct item *item = g_new(struct item, 1);
    *item = (struct item){ g_strdup(name), action, g_strdup_vprintf(format, arguments) };
    va_end(arguments);
    g_ptr_array_add(section->items, item);
}

void add_once_take(GPtrArray *texts, char *text)
{
    add_once(texts, text);
    g_free(text);
}

void trial_annotate(struct trial *trial, const char *key, const char *value)
{
    if (value)
        patch_annotate(trial->cluster, key, value);
    else
        json_object_del(json_peek(trial->cluster, "metadata.annotations"), key);
}

static void note_warnings(struct forecast *forecast, const GPtrArray *events)
{
    EACH (const struct event, event, events) {
        if (g_str_has_prefix(event->message, REFUSED_PREFIX))
            add_once(forecast->refusals, event->message + strlen(REFUSED_PREFIX));
        else if (event->type == EVENT_WARNING)
            add_once(forecast->warnings, event->message);
    }
}

static void trial_forget(struct trial *trial)
{
    g_clear_pointer(&trial->upgrade, upgrade_free);
    record_unref((struct record *)g_steal_pointer(&trial->snapshot.cluster));
}

void trial_decide(struct trial *trial, struct forecast *forecast)
{
    trial_forget(trial);
    trial->snapshot.cluster = (struct cluster *)record_new(&cluster_type, trial->cluster);
    trial->upgrade = upgrade_decide(&trial->snapshot, trial->proposal->now_ms);
    note_warnings(forecast, trial->upgrade->changes->events);
    note_warnings(forecast, trial->upgrade->changes->notices);
}

/* A pause withholds every decision, so the trial shows what would follow it. The engine looks at whether a Machine can
 * start only once block-move is set. */
static struct trial trial_begin(const struct proposal *proposal)
{
    struct trial trial = { proposal, json_deep_copy(proposal->cluster), *proposal->snapshot, NULL };
    trial.snapshot.cluster = NULL;
    json_object_del(json_object_get(trial.cluster, "spec"), "paused");
    trial_annotate(&trial, ANNOTATION_PAUSED, NULL);
    trial_annotate(&trial, ANNOTATION_BLOCK_MOVE, MARK_OURS);
    return trial;
}

static void trial_clear(struct trial *trial)
{
    trial_forget(trial);
    json_decref(trial->cluster);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(trial_t, trial_clear)

static void add_addon(struct section *section, const struct addon_report *report)
{
    if (report->change)
        add_item(section, report->name, ACTION_CHANGE, "%s", report->change);
    else if (report->state == ADDON_REFUSED)
        add_item(section, report->name, ACTION_REFUSE, "see below");
    else if (report->state == ADDON_DEPLOYED)
        add_item(section, report->name, ACTION_SKIP, "stays at %s",
                 report->deployed ? report->deployed : "its version");
    else if (report->state == ADDON_ORPHANED)
        add_item(section, report->name, ACTION_SKIP, "%s", report->detail);
    else if (report->wanted && !text_equal(report->wanted, report->deployed))
        add_item(section, report->name, ACTION_WAIT, "to %s: %s", report->wanted, report->detail);
    else
        add_item(section, report->name, ACTION_WAIT, "%s", report->detail);
}

static void forecast_addons(struct forecast *forecast, const struct proposal *proposal)
{
    const struct snapshot *snapshot = proposal->snapshot;
    const bool hooks_hold = !proposal->unregistered && topology_pending(snapshot) && !skip_now(snapshot).addons;
    g_autoptr(addons_decision_t) addons = addons_decide(snapshot);
    add_addon_warnings(forecast->warnings, addons);

    bool explained = false;
    struct section *section = addons->reports->len ? add_section(forecast, TOPIC_ADDONS, NULL, "by CAAPH") : NULL;
    EACH (const struct addon_report, report, addons->reports) {
        add_addon(section, report);
        if (report->state == ADDON_FAILED && hooks_hold)
            add_once_take(forecast->waits,
                          g_strdup_printf("addon %s has to be deployed first: %s", report->name, report->detail));
        if (report->state == ADDON_REFUSED && !text_equal(report->detail, addons->wrong)) {
            add_once_take(forecast->refusals, g_strdup_printf("addon %s: %s", report->name, report->detail));
            explained = true;
        }
    }
    if (addons->wrong && !explained)
        add_once(forecast->refusals, addons->wrong);
}

char *describe_means(const struct settings *settings, const char *value)
{
    const char *drain = settings->drain ? "drain, then " : "";
    if (target_is_option(value))
        return g_strdup_printf("%ssnap %s", drain, value);
    if (settings->executor == EXECUTOR_JOB)
        return g_strdup_printf("%sa Job on the node", drain);
    g_autofree char *option = placeholders_expand(settings->snap_option, value);
    return g_strdup_printf("%ssnap %s", drain, option);
}

static void add_walked_machine(struct section *section, const struct machine_state *state, const struct run *run)
{
    const struct machine *machine = state->machine;
    const char *name = machine->record.name;
    const char *kubelet = machine->kubelet ? machine->kubelet : "no version yet";
    if (machine->record.deleting)
        add_item(section, name, ACTION_SKIP, "it is being deleted");
    else if (state->stage == STAGE_DONE && run_is_step(run))
        add_item(section, name, ACTION_SKIP, "it runs %s already", kubelet);
    else if (state->stage == STAGE_DONE)
        add_item(section, name, ACTION_SKIP, "it is released at that option already, and runs %s", kubelet);
    else if (state->stage == STAGE_UNDER_WAY && machine->claim)
        add_item(section, name, ACTION_UPGRADE, "from %s; under way", kubelet);
    else
        add_item(section, name, ACTION_UPGRADE, "from %s", kubelet);
}

void add_walk(struct forecast *forecast, const struct upgrade *upgrade, const struct holder *group)
{
    const bool control_plane = group->group->control_plane;
    const struct run *run = group->owner;
    if (group->machines->len == 0) {
        add_section(forecast, control_plane ? TOPIC_CONTROL_PLANE : TOPIC_WORKERS, group->record->name,
                    "it has no Machines to upgrade");
        return;
    }

    g_autofree char *means = describe_means(upgrade->settings, run->value);
    struct section *section =
        add_section(forecast, control_plane ? TOPIC_CONTROL_PLANE : TOPIC_WORKERS, group->record->name,
                    "in place%s%s, %d at a time: %s", run_is_step(run) ? " to " : "",
                    run_is_step(run) ? run->value : "", control_plane ? 1 : upgrade->settings->max_unavailable, means);
    EACH (const struct machine_state, state, group->machines)
        add_walked_machine(section, state, run);
}

void add_gate(struct forecast *forecast, const struct snapshot *snapshot, const char *version)
{
    const char *at = version ? " at " : "";
    if (!cluster_is_ours(snapshot))
        add_section(forecast, TOPIC_GATE, NULL, "none, as the Cluster lacks Capstan's variable");
    else if (skip_now(snapshot).gate)
        add_section(forecast, TOPIC_GATE, NULL, "off, by " CAPSTAN_SKIP);
    else if (control_plane_hosted(snapshot))
        add_section(forecast, TOPIC_GATE, NULL, "workers wait until the control plane reports %s",
                    version ? version : "a version");
    else
        add_section(forecast, TOPIC_GATE, NULL, "workers wait until every control-plane node is ready%s%s", at,
                    version ? version : "");
}

static void note_standing(struct forecast *forecast, const struct trial *trial, const struct holder *holder)
{
    /* A run that this very decision refused has been noted, without the advice on resuming it. */
    const bool just_refused = holder->owner && holder->message && g_str_has_prefix(holder->message, REFUSED_PREFIX);
    const bool overtaken = (forecast->target || topology_pending(&trial->snapshot)) && !holder->owner;
    if (holder->standing == STANDING_FAILED && !just_refused && (holder->request || holder->step))
        add_once_take(overtaken ? forecast->warnings : forecast->refusals,
                      g_strdup_printf("the upgrade of %s %s has failed: %s", holder->resource.kind,
                                      holder->record->name, holder->message));
    else if (holder->standing == STANDING_HELD && (run_active(holder->request) || run_active(holder->step)) &&
             !g_str_has_prefix(holder->message, "workers wait"))
        add_once(forecast->waits, holder->message);
}

/* A new request starts no Machine in the pass that records it, so the next pass is the one that tells of waits. */
static void record_request(struct forecast *forecast, struct trial *trial)
{
    const struct run *request = trial->upgrade->cluster->request;
    if (!run_active(request) || request->turn == TURN_NONE)
        return;
    g_autofree char *record = run_format(request);
    trial_annotate(trial, CAPSTAN_REQUEST, record);
    if (request->way == WAY_K8SD)
        trial_annotate(trial, K8SD_TO, request->value);
    trial_decide(trial, forecast);
}

static void forecast_requests(struct forecast *forecast, struct trial *trial)
{
    record_request(forecast, trial);
    const struct upgrade *upgrade = trial->upgrade;
    bool gated = false;
    note_standing(forecast, trial, upgrade->cluster);

    EACH (const struct holder, group, upgrade->groups) {
        const bool control_plane = group->group->control_plane;
        note_standing(forecast, trial, group);
        if (trial->snapshot.installation.provider && group->progress->k8sd_to) {
            add_section(forecast, control_plane ? TOPIC_CONTROL_PLANE : TOPIC_WORKERS, group->record->name,
                        "the provider itself is upgrading it to %s", group->progress->k8sd_to);
            add_once(forecast->warnings, PROVIDER_NOTE);
        }
        if (!group->owner || run_is_step(group->owner) || group->owner->state == RUN_FAILED)
            continue;
        g_autofree char *minor = option_version(group->owner->value);
        if (!control_plane && !gated)
            add_gate(forecast, &trial->snapshot, minor);
        gated |= !control_plane;
        add_walk(forecast, upgrade, group);
    }
}

static void forecast_upgrades(struct forecast *forecast, const struct proposal *proposal)
{
    const struct cluster *cluster = proposal->snapshot->cluster;
    if (cluster->record.deleting) {
        add_once(forecast->refusals, "the Cluster is being deleted");
        return;
    }
    if (cluster->paused)
        add_once(forecast->waits, "the Cluster is paused");

    g_auto(trial_t) trial = trial_begin(proposal);
    trial_decide(&trial, forecast);
    forecast_requests(forecast, &trial);
    forecast_topology(forecast, &trial);
}

struct forecast *forecast_new(const struct proposal *proposal)
{
    struct forecast *forecast = g_new(struct forecast, 1);
    *forecast = (struct forecast){
        .cluster = proposal->snapshot->cluster,
        .target = g_strdup(proposal->to),
        .sections = g_ptr_array_new_with_free_func(section_free),
        .waits = g_ptr_array_new_with_free_func(g_free),
        .warnings = g_ptr_array_new_with_free_func(g_free),
        .refusals = g_ptr_array_new_with_free_func(g_free),
    };
    char *rejected = edit_rejected(proposal);
    if (rejected) {
        add_once_take(forecast->refusals, rejected);
        return forecast;
    }
    forecast_addons(forecast, proposal);
    forecast_upgrades(forecast, proposal);

    /* The engine also warns of what it will refuse. */
    guint index = 0;
    EACH (const char, refusal, forecast->refusals)
        if (g_ptr_array_find_with_equal_func(forecast->warnings, refusal, g_str_equal, &index))
            g_ptr_array_remove_index(forecast->warnings, index);
    return forecast;
}

bool forecast_changes_something(const struct forecast *forecast)
{
    EACH (const struct section, section, forecast->sections) {
        if (section->topic != TOPIC_ADDONS)
            return true;
        EACH (const struct item, item, section->items)
            if (item->action != ACTION_SKIP)
                return true;
    }
    return false;
}

void forecast_free(struct forecast *forecast)
{
    if (!forecast)
        return;
    g_ptr_array_unref(forecast->sections);
    g_ptr_array_unref(forecast->waits);
    g_ptr_array_unref(forecast->warnings);
    g_ptr_array_unref(forecast->refusals);
    g_free(forecast->target);
    g_free(forecast);
}
