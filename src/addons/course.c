/* An addon's part in a rollout. */
#include "task.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

#define NO_CONFIG_MAP "(none)"

static const char *name_of(const struct task *task)
{
    return task->addon ? task->addon->name : task->proxy->addon;
}

static const struct track *peek_stored(const struct task *task)
{
    g_autofree char *track = g_strconcat(TRACK_ADDON_PREFIX, name_of(task), NULL);
    return standing_peek(task->cluster->standing, track);
}

static char *catalog_facet(const struct task *task)
{
    const struct placement *placement = task->snapshot->placement;
    const struct resolution *resolution = task->facts->resolution;
    if (!placement || !placement->follows_catalog || !resolution || !resolution->catalog)
        return NULL;
    return entry_inputs(config_peek(resolution->catalog, name_of(task)), NULL, NULL);
}

const char *course_kubernetes_held_at(const struct task *task)
{
    const struct cluster *cluster = task->cluster;
    const struct track *stored = standing_peek(cluster->standing, track_names[TRACK_KUBERNETES]);
    const struct edition wanted = { .facets[FACET_VERSION] = (char *)cluster->topology_version };
    if (!stored || snapshot_skip(task->snapshot).rollout)
        return NULL;
    g_autoptr(blocker_t) hold = turn_hold(cluster, task->snapshot->placement, stored->name, &wanted);
    return hold ? stored->runs.facets[FACET_VERSION] : NULL;
}

bool course_lacks_catalog(const struct task *task)
{
    g_autofree char *offered = catalog_facet(task);
    const struct track *stored = offered ? peek_stored(task) : NULL;
    return offered &&
           !(stored && edition_is_empty(&stored->wants) && text_equal(offered, stored->runs.facets[FACET_CATALOG]));
}

void course_begin(struct task *task)
{
    g_autofree char *track = task->all->courses ? g_strconcat(TRACK_ADDON_PREFIX, name_of(task), NULL) : NULL;
    task->course = track ? courses_add(task->all->courses, track) : NULL;
}

void course_aim(struct task *task, const char *version)
{
    struct course *course = task->course;
    if (!course)
        return;
    const char *config_map = task->cluster->record.index ? task->cluster->record.index : NO_CONFIG_MAP;
    g_autofree char *hash = entry_inputs(task->addon ? task->addon->entries[LAYER_CONFIG_MAP] : NULL, NULL, NULL);
    edition_clear(&course->target);
    course->target.facets[FACET_VERSION] = g_strdup(version);
    course->target.facets[FACET_ENTRY] = g_strconcat(config_map, "/", hash, NULL);
    course->target.facets[FACET_CATALOG] = catalog_facet(task);
    course->state = COURSE_GOING;
}

static bool is_first_install(const struct task *task)
{
    const struct release_proxy *release = proof_peek_release(task);
    return !task->proxy ||
           !(task->proxy->deployed || task->proxy->adopted || task->adopting || (release && release->installed));
}

static bool is_skipped(const struct task *task, const char *version)
{
    g_autofree char *change = g_strconcat(task->addon->name, "@", version ? version : "none", NULL);
    return skip_for(task->cluster->skip, change).rollout || (version && skip_for(task->cluster->skip, version).rollout);
}

bool course_check_turn(struct task *task)
{
    const struct course *course = task->course;
    if (!course || is_first_install(task) || is_skipped(task, course->target.facets[FACET_VERSION]))
        return true;
    struct blocker *blocker = turn_hold(task->cluster, task->snapshot->placement, course->track, &course->target);
    task->held = blocker != NULL;
    return !blocker || task_conclude_take(task, ADDON_WAITING, blocker);
}

static const enum course_state states[ADDON_STATE_COUNT] = {
    [ADDON_DEPLOYED] = COURSE_REACHED, [ADDON_DEPLOYING] = COURSE_GOING, [ADDON_WAITING] = COURSE_PARKED,
    [ADDON_FAILED] = COURSE_FAILED,    [ADDON_REMOVING] = COURSE_GOING,
};

/* How the proxy stands with the spec that it has. */
static enum course_state judge_as_it_is(const struct task *task)
{
    g_autoptr(changes_t) unwanted = changes_new();
    struct addon_status outcome = { .name = task->status->name };
    struct task trial = *task;
    trial.status = &outcome;
    trial.changes = unwanted;
    proof_judge(&trial);
    blocker_free(outcome.blocker);
    g_free(outcome.deployed);
    return states[outcome.state];
}

/* It keeps its track, so that the entry's return is a change like any other. */
static void end_orphan(struct task *task)
{
    if (task->proxy->revision && judge_as_it_is(task) != COURSE_REACHED)
        return;
    course_aim(task, task->proxy->release.version);
    task->course->state = COURSE_REACHED;
}

void course_end(struct task *task)
{
    struct course *course = task->course;
    if (course && task->status->state == ADDON_ORPHANED) {
        end_orphan(task);
        return;
    }
    if (!course || course->state == COURSE_UNKNOWN)
        return;
    course->state = task->held ? COURSE_ASKING : task->holds ? COURSE_UNKNOWN : states[task->status->state];
    course->moving = course->state == COURSE_GOING;
    course->runs = proxy_deployed_version(task->proxy);
    if (course->state > COURSE_REACHED && is_first_install(task))
        course->state = COURSE_EXEMPT;
    else if ((course->state == COURSE_ASKING || course->state == COURSE_PARKED) && task->proxy->revision)
        course->earlier = judge_as_it_is(task);
    if (course->earlier == COURSE_REACHED)
        text_set(&course->runs, "%s", task->proxy->release.version);
    task->changes->needs_live |= task->snapshot->source == SOURCE_CACHE && course_frees_slot(course, task->cluster);
}

void course_of_absent(const struct task *base, const struct addon *addon)
{
    struct task task = *base;
    task.addon = addon;
    if (peek_stored(&task))
        course_begin(&task);
    course_aim(&task, NULL);
    if (task.course)
        task.course->state = COURSE_REACHED;
}
