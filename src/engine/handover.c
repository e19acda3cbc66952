/* Handing a version over to the control-plane provider, so that it replaces no Machine.
 *
 * The provider replaces each Machine whose spec.version differs from its own, and Cluster API writes the provider's
 * version even while that is paused. So: pause it; let the hook go; when the new version is there, and nothing else has
 * changed, copy it to the Machines; unpause. The Cluster is never paused, as that would stop Cluster API too. */
#include "engine.h"

#include "capstan/base/json.h"

/* The provider reads Machines from a cache, and one pass over a stale copy would start a rollout. It offers no way to
 * ask what it has seen, so it gets this long. */
#define PROVIDER_CATCH_UP_MS (3 * SECOND_MS)

bool version_taken(const struct group *control_plane, const char *version)
{
    return version_text_equal(control_plane->version, version) ||
           (version_text_at_least(control_plane->version, version) &&
            !version_text_same(control_plane->version, version));
}

static json_t *parse_record(const struct group *control_plane)
{
    return control_plane->hand_over ? json_loads(control_plane->hand_over, 0, NULL) : NULL;
}

bool hand_over_begun(const struct group *control_plane, const char *version)
{
    json_auto_t *record = parse_record(control_plane);
    return control_plane->paused && text_equal(json_peek_text(record, "version"), version) &&
           json_peek_text(record, "shape");
}

static void store_record(struct upgrade *upgrade, const json_t *record)
{
    const struct holder *holder = upgrade->control_plane;
    g_autofree char *text = json_to_text(record);
    holder_annotate(upgrade, holder, CAPSTAN_HAND_OVER, holder->group->hand_over, text);
}

void hand_over_end(struct upgrade *upgrade)
{
    const struct holder *holder = upgrade->control_plane;
    holder_annotate(upgrade, holder, CAPSTAN_HAND_OVER, holder->group->hand_over, NULL);
    if (text_equal(holder->group->paused, MARK_OURS))
        holder_annotate(upgrade, holder, ANNOTATION_PAUSED, MARK_OURS, NULL);
}

/* A paused KubeadmControlPlane cannot finish deleting a Machine, nor remediate one. */
static char *unsettled_machine(const struct holder *holder)
{
    EACH (const struct machine_state, state, holder->machines) {
        const struct machine *machine = state->machine;
        if (machine->record.deleting || !machine->node_ready)
            return g_strdup_printf("Machine %s is %s", machine->record.name,
                                   machine->record.deleting ? "being deleted" : "not ready");
        if (machine->sick_component)
            return g_strdup_printf("Machine %s has %s", machine->record.name, machine->sick_component);
    }
    return NULL;
}

static void pause_provider(struct upgrade *upgrade, const char *version)
{
    struct holder *holder = upgrade->control_plane;
    g_autofree char *unsettled = unsettled_machine(holder);
    if (unsettled) {
        holder_tell(holder, STANDING_HELD, "the hand-over waits: %s", unsettled);
        return;
    }

    json_auto_t *record = json_pack("{ss ss}", "version", version, "shape", holder->group->shape);
    store_record(upgrade, record);
    if (!holder->group->paused)
        holder_annotate(upgrade, holder, ANNOTATION_PAUSED, NULL, MARK_OURS);
    holder_tell(holder, STANDING_WORKING, "its Machines run %s; pausing it for the hand-over", version);
}

static bool copy_version(struct upgrade *upgrade, const struct holder *holder)
{
    const char *version = holder->group->version;
    bool copied = false;
    EACH (const struct machine_state, state, holder->machines) {
        const struct machine *machine = state->machine;
        if (machine->record.deleting || version_text_equal(machine->version, version))
            continue;
        json_object_set_new(machine_patch(upgrade, machine), "spec", json_pack("{ss}", "version", version));
        copied = true;
    }
    return copied;
}

static void unpause_when_seen(struct upgrade *upgrade, json_t *record)
{
    struct holder *holder = upgrade->control_plane;
    holder_tell(holder, STANDING_WORKING, "handing %s over to its Machines", holder->group->version);

    if (copy_version(upgrade, holder)) {
        json_object_del(record, "copied");
        store_record(upgrade, record);
        return;
    }

    const int64_t copied_ms = clock_parse(json_peek_text(record, "copied"));
    if (copied_ms == 0) {
        g_autofree char *now = clock_format(upgrade->now_ms);
        json_object_set_new(record, "copied", json_string(now));
        store_record(upgrade, record);
    } else if (upgrade->now_ms < copied_ms + PROVIDER_CATCH_UP_MS) {
        changes_again(upgrade->changes, copied_ms + PROVIDER_CATCH_UP_MS - upgrade->now_ms);
    } else {
        hand_over_end(upgrade);
    }
}

static void complete(struct upgrade *upgrade, const char *version)
{
    struct holder *holder = upgrade->control_plane;
    const struct group *control_plane = holder->group;
    json_auto_t *record = parse_record(control_plane);
    g_autofree char *changed = version_text_equal(control_plane->version, version)
                                   ? shape_difference(json_peek_text(record, "shape"), control_plane->shape)
                                   : g_strdup("spec.version, to a later one,");

    /* Cluster API gives an infrastructure template a new name at each change, an undoing too. */
    const bool can_be_undone = !control_plane->topology_owned || !text_list_has(changed, "spec.machineTemplate");
    if (changed)
        holder_tell(holder, STANDING_HELD,
                    "it stays paused: %s changed beside the version, so the provider would replace every Machine. %s "
                    "the Cluster " CAPSTAN_SKIP "=%s:in-place to let them roll",
                    changed, can_be_undone ? "Undo that change, or annotate" : "Annotate",
                    upgrade->snapshot->cluster->topology_version);
    else if (control_plane->pause_pending)
        holder_tell(holder, STANDING_HELD, "waiting for the provider to set its Paused condition");
    else
        unpause_when_seen(upgrade, record);
}

void hand_over_advance(struct upgrade *upgrade, const char *version)
{
    struct holder *holder = upgrade->control_plane;
    const bool begun = hand_over_begun(holder->group, version);
    const bool taken = version_taken(holder->group, version);

    if (!begun && !taken)
        pause_provider(upgrade, version);
    else if (!taken)
        holder_tell(holder, STANDING_HELD, "paused, until Cluster API gives it version %s", version);
    else if (begun)
        complete(upgrade, version);
    else
        hand_over_end(upgrade); /* of what is left, if someone else has unpaused it */
}
