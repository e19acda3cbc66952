#include "handover.h"

#include "checks/check.h"
#include "kubeadm_config.h"
#include "report.h"

/* A paused provider can neither remediate a Machine nor say that it has recovered, so it is let run again after this.
 * Not at once: Cluster API may be about to write the version on a yes that the hook gave a moment ago. */
#define UNHEALTHY_LIMIT_MS MINUTE_MS

static bool has_taken(const struct group *control_plane, const char *version)
{
    return version_text_equal(control_plane->version, version) ||
           (version_text_at_least(control_plane->version, version) &&
            !version_text_same(control_plane->version, version));
}

/* What would have the provider replace the Machines even at its version, or NULL. */
static char *other_change(const struct group *control_plane, const char *version)
{
    if (!version_text_equal(control_plane->version, version))
        return g_strdup("spec.version, to a later one,");
    return shape_difference(control_plane->hand_over->shape, control_plane->shape);
}

/* A Machine that joined late, and could not be upgraded, keeps its version for the provider to replace it. */
static bool lacks_version(const struct machine *machine, const char *version)
{
    return !machine->record.deleting && !version_text_equal(machine->version, version) &&
           !goal_version_needs(version, machine);
}

static bool any_lacks_version(const struct subject *group, const char *version)
{
    EACH (const struct node, node, group->nodes)
        if (lacks_version(node->machine, version))
            return true;
    return false;
}

enum hand_over_state hand_over_state(const struct engine *engine, const char *version)
{
    const struct group *control_plane = engine->control_plane->group;
    const struct hand_over *record = control_plane->hand_over;
    const bool begun =
        control_plane->paused && record && record->stored.understood && text_equal(record->version, version);
    if (!has_taken(control_plane, version))
        return begun ? HAND_OVER_PAUSED : HAND_OVER_PENDING;
    if (!begun)
        return HAND_OVER_OVER;

    g_autofree char *changed = other_change(control_plane, version);
    if (changed)
        return HAND_OVER_CHANGED;
    return any_lacks_version(engine->control_plane, version) || control_plane->pause_pending ? HAND_OVER_COPYING
                                                                                             : HAND_OVER_SETTLING;
}

static void store(struct engine *engine, const struct hand_over *record)
{
    const struct subject *subject = engine->control_plane;
    const struct hand_over *stored = subject->group->hand_over;
    g_autofree char *text = record ? hand_over_format(record) : NULL;
    subject_annotate(engine, subject, CAPSTAN_HAND_OVER, stored ? stored->stored.text : NULL, text);
}

void hand_over_end(struct engine *engine)
{
    store(engine, NULL);
    if (text_equal(engine->control_plane->group->paused, MARK_OURS))
        subject_annotate(engine, engine->control_plane, ANNOTATION_PAUSED, MARK_OURS, NULL);
}

#define SAY(engine, state, ...)                                                                                        \
    subject_set_take((engine)->control_plane, state, SUBJECT_BLOCKER((engine)->control_plane, __VA_ARGS__))

static void pause_provider(struct engine *engine, const char *version)
{
    struct subject *subject = engine->control_plane;
    store(engine, &(struct hand_over){ .version = (char *)version, .shape = (char *)subject->group->shape });
    if (!subject->group->paused)
        subject_annotate(engine, subject, ANNOTATION_PAUSED, NULL, MARK_OURS);
    SAY(engine, SUBJECT_WORKING, REASON_HANDING_OVER, "its Machines run %s; pausing it for the hand-over", version);
}

static void await_version(struct engine *engine, const char *version)
{
    struct hand_over record = *engine->control_plane->group->hand_over;
    record.unhealthy_ms = 0;
    store(engine, &record);
    SAY(engine, SUBJECT_HELD, REASON_WAITING_FOR_CLUSTER_API, "paused, until Cluster API gives it version %s", version);
}

static void stay_paused(struct engine *engine, const char *version)
{
    const struct group *control_plane = engine->control_plane->group;
    g_autofree char *changed = other_change(control_plane, version);
    g_autofree char *skip = report_skip_command(engine->snapshot);

    /* Cluster API gives an infrastructure template a new name at each change, an undoing too. */
    const bool can_be_undone = !control_plane->topology_owned || !text_list_has(changed, "spec.machineTemplate");
    SAY(engine, SUBJECT_HELD, REASON_TEMPLATE_CHANGED,
        "it stays paused: %s changed beside the version, so the provider would replace every Machine. %s %s to let it",
        changed, can_be_undone ? "Undo that change, or run" : "Run", skip);
}

static void copy_version(struct engine *engine, const char *version)
{
    const struct subject *subject = engine->control_plane;
    if (subject->group->pause_pending) {
        SAY(engine, SUBJECT_HELD, REASON_HANDING_OVER, "waiting for the provider to set its Paused condition");
        return;
    }

    EACH (const struct node, node, subject->nodes)
        if (lacks_version(node->machine, version))
            json_object_set_new(node_patch(engine, node), "spec",
                                json_pack("{ss}", "version", subject->group->version));
    struct hand_over record = *subject->group->hand_over;
    record.copied_ms = 0;
    store(engine, &record);
    SAY(engine, SUBJECT_WORKING, REASON_HANDING_OVER, "handing %s over to its Machines", version);
}

/* One pass of the provider over a stale copy of the Machines would start a rollout. */
static void settle(struct engine *engine, const char *version)
{
    struct hand_over record = *engine->control_plane->group->hand_over;
    if (record.copied_ms == 0) {
        EACH (const struct node, node, engine->control_plane->nodes)
            if (version_text_equal(node->machine->version, version))
                kubeadm_config_set_local_mode(engine, node->machine, version);
        record.copied_ms = engine->now_ms;
        store(engine, &record);
    } else if (engine->now_ms < record.copied_ms + PROVIDER_CATCH_UP_MS) {
        changes_again(engine->changes, record.copied_ms + PROVIDER_CATCH_UP_MS - engine->now_ms);
    } else {
        hand_over_end(engine);
    }
    SAY(engine, SUBJECT_WORKING, REASON_HANDING_OVER, "handing %s over to its Machines", version);
}

/* Also of what is left, if someone else has unpaused it. */
static void resume(struct engine *engine, const char *version)
{
    (void)version;
    hand_over_end(engine);
}

// clang-format off
static const struct {
    void (*advance)(struct engine *engine, const char *version);
    void (*give_up)(struct engine *engine, const char *version); /* on a Machine that is unhealthy or cannot start */
    int64_t patience_ms;                                         /* ... after this, or machineTimeout if less */
    bool wants_health; /* before the version is written: afterwards the pause is best ended soon */
} states[] = {
    [HAND_OVER_PENDING]  = { pause_provider, resume,       0,                  true },
    [HAND_OVER_PAUSED]   = { await_version,  resume,       UNHEALTHY_LIMIT_MS, true },
    [HAND_OVER_CHANGED]  = { stay_paused,    stay_paused,  0,                  false },
    [HAND_OVER_COPYING]  = { copy_version,   copy_version, G_MAXINT64,         false },
    [HAND_OVER_SETTLING] = { settle,         settle,       G_MAXINT64,         false },
    [HAND_OVER_OVER]     = { resume,         resume,       0,                  false },
};
// clang-format on

static bool has_patience(struct engine *engine, int64_t patience_ms)
{
    struct hand_over record = *engine->control_plane->group->hand_over;
    if (record.unhealthy_ms == 0)
        record.unhealthy_ms = engine->now_ms;
    const int64_t until_ms =
        record.unhealthy_ms + MIN(patience_ms, engine->snapshot->cluster->settings->machine_timeout_ms);
    if (engine->now_ms >= until_ms)
        return false;

    store(engine, &record);
    changes_again(engine->changes, until_ms - engine->now_ms);
    engine->control_plane->blocker->until_ms = until_ms;
    return true;
}

void hand_over_advance(struct engine *engine, const char *version)
{
    struct subject *subject = engine->control_plane;
    const enum hand_over_state state = hand_over_state(engine, version);
    struct blocker *unhealthy = subject->state == SUBJECT_DONE && states[state].wants_health
                                    ? checks_run(POINT_HAND_OVER, &(struct query){ .engine = engine })
                                    : NULL;
    if (unhealthy)
        subject_set_take(subject, SUBJECT_HELD, blocker_prefix(unhealthy, "the hand-over waits: "));

    if (subject->state == SUBJECT_DONE)
        states[state].advance(engine, version);
    else if (subject->state == SUBJECT_HELD && !engine->not_understood && !group_node_under_way(subject) &&
             !(states[state].patience_ms && has_patience(engine, states[state].patience_ms)))
        states[state].give_up(engine, version);
}
