#include "capstan/model/turn.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

#define POLICY_BLOCKER(policy, ...) blocker_about(POLICY_KIND, (policy)->record.name, __VA_ARGS__)

static struct blocker *problem_of(const struct cluster *cluster, const GPtrArray *selecting)
{
    EACH (const struct rollout_policy, policy, selecting)
        if (policy->error)
            return POLICY_BLOCKER(policy, REASON_INVALID_POLICY, POLICY_KIND " %s is wrong: %s", policy->record.name,
                                  policy->error);

    const struct rollout_policy *first = each_peek(selecting, 0);
    const struct rollout_policy *second = each_peek(selecting, 1);
    if (second)
        return POLICY_BLOCKER(first, REASON_INVALID_POLICY,
                              "the RolloutPolicies %s and %s both select Cluster %s/%s; change a selector or a label",
                              first->record.name, second->record.name, cluster->record.namespace, cluster->record.name);
    if (policy_wave_of(first, cluster->labels) == NO_WAVE)
        return POLICY_BLOCKER(first, REASON_INVALID_POLICY,
                              "Cluster %s/%s is in no wave of " POLICY_KIND
                              " %s; label it, or add a last wave without a selector",
                              cluster->record.namespace, cluster->record.name, first->record.name);
    return NULL;
}

static bool has_followed_catalog(const struct cluster *cluster)
{
    EACH (const struct track, track, cluster->standing ? cluster->standing->tracks : NULL)
        if (track->runs.facets[FACET_CATALOG] || track->wants.facets[FACET_CATALOG])
            return true;
    return false;
}

struct placement *placement_new(const struct cluster *cluster, const GPtrArray *policies,
                                const json_t *namespace_labels)
{
    g_autoptr(GPtrArray) selecting = records_new();
    EACH (const struct rollout_policy, policy, policies)
        if (policy_selects(policy, cluster->labels, namespace_labels))
            g_ptr_array_add(selecting, record_ref(&policy->record));
    const struct rollout_policy *first = each_peek(selecting, 0);
    if (!first)
        return NULL;

    struct placement *placement = g_new(struct placement, 1);
    placement->problem = problem_of(cluster, selecting);
    placement->follows_catalog = placement->problem ? has_followed_catalog(cluster) : first->follows_catalog;
    placement->policies = g_steal_pointer(&selecting);
    return placement;
}

struct placement *placement_new_unread(const struct cluster *cluster, const char *error)
{
    if (!error && !cluster->standing)
        return NULL;
    struct placement *placement = g_new0(struct placement, 1);
    placement->follows_catalog = has_followed_catalog(cluster);
    if (error)
        placement->problem = blocker_new(REASON_READ_ERROR,
                                         "cannot tell whether a " POLICY_KIND " selects it: %s. Capstan needs to get, "
                                         "list and watch rolloutpolicies and namespaces",
                                         error);
    return placement;
}

void placement_free(struct placement *placement)
{
    if (!placement)
        return;
    g_clear_pointer(&placement->policies, g_ptr_array_unref);
    blocker_free(placement->problem);
    g_free(placement);
}

static bool is_new(const struct track *track, const struct edition *wanted)
{
    for (enum facet facet = 0; facet < FACET_COUNT; facet++)
        if (track_finds_new(track, wanted, facet))
            return true;
    return false;
}

struct blocker *turn_hold(const struct cluster *cluster, const struct placement *placement, const char *track,
                          const struct edition *wanted)
{
    const struct track *stored = standing_peek(cluster->standing, track);
    const bool asked = stored && edition_equal(&stored->wants, wanted);
    if (!placement || !is_new(stored, wanted) || (asked && stored->admitted))
        return NULL;
    if (placement->problem)
        return blocker_copy(placement->problem);
    if (cluster->standing && !cluster->standing->stored.understood)
        return blocker_about("Cluster", cluster->record.name, REASON_RECORD_NOT_UNDERSTOOD,
                             "this Capstan does not understand the Cluster's " CAPSTAN_ROLLOUT
                             " annotation; run the release that wrote it, or remove it");

    struct blocker *blocker =
        asked && stored->message
            ? blocker_new(reason_named(stored->reason, REASON_AWAITING_ROLLOUT), "%s", stored->message)
            : blocker_new(REASON_AWAITING_ROLLOUT, "waiting for its turn in the rollout");
    const struct record *policy = each_peek(placement->policies, 0);
    blocker->object = policy ? g_strconcat(POLICY_KIND "/", policy->name, NULL) : NULL;
    return blocker;
}

bool course_frees_slot(const struct course *course, const struct cluster *cluster)
{
    const struct track *stored = standing_peek(cluster->standing, course->track);
    return stored && stored->admitted && !cluster->paused && course->state != COURSE_UNKNOWN &&
           (course->state == COURSE_PARKED || !edition_equal(&stored->wants, &course->target));
}

static void course_free(struct course *course)
{
    g_free(course->track);
    edition_clear(&course->target);
    g_free(course->runs);
    g_free(course);
}

GPtrArray *courses_new(void)
{
    return ARRAY_OWNING(course_free);
}

struct course *courses_add(GPtrArray *courses, const char *track)
{
    struct course *course = g_new0(struct course, 1);
    course->track = g_strdup(track);
    g_ptr_array_add(courses, course);
    return course;
}
