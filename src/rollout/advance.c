#include "capstan/rollout/advance.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

const struct course *courses_peek(const struct courses *courses, const char *track)
{
    EACH (const struct course, course, track_kind_of(track) == TRACK_ADDON ? courses->addons : courses->nodes)
        if (text_equal(course->track, track))
            return course->state == COURSE_UNKNOWN ? NULL : course;
    return NULL;
}

static void forget_answer(struct track *track)
{
    g_clear_pointer(&track->reason, g_free);
    g_clear_pointer(&track->message, g_free);
}

static void want(struct track *track, const struct edition *edition)
{
    if (edition_equal(&track->wants, edition))
        return;
    edition_assign(&track->wants, edition);
    track->admitted = track->started = false;
    forget_answer(track);
}

static void arrive(struct track *track, const struct edition *edition)
{
    for (enum facet facet = 0; facet < FACET_COUNT; facet++) {
        char **runs = &track->runs.facets[facet];
        if (text_equal(*runs, edition->facets[facet]))
            continue;
        g_free(track->before.facets[facet]);
        track->before.facets[facet] = *runs;
        *runs = g_strdup(edition->facets[facet]);
        track->healthy_ms = 0;
    }
}

static void note_failure(struct track *track, const struct edition *edition)
{
    edition_assign(&track->failed, edition);
    track->withdrawn_ms = 0;
}

/* Git may ask for the next change while one is under way. That one keeps its slot, and its outcome counts. */
static void follow_earlier(struct track *track, const struct course *course)
{
    if (track->admitted && !edition_equal(&track->wants, &course->target))
        edition_assign(&track->leaves, &track->wants);
    const bool waits = course->state == COURSE_ASKING || course->state == COURSE_PARKED;
    if (edition_is_empty(&track->leaves) || (waits && course->earlier == COURSE_GOING))
        return;

    /* It may have been admitted and never have started. */
    const bool installed = text_equal(course->runs, track->leaves.facets[FACET_VERSION]) &&
                           !text_equal(course->runs, track->runs.facets[FACET_VERSION]);
    if (waits && course->earlier == COURSE_REACHED && installed)
        arrive(track, &track->leaves);
    else if (waits && course->earlier == COURSE_FAILED)
        note_failure(track, &track->leaves);
    edition_clear(&track->leaves);
}

/* A change that has started ends only once the nodes are healthy with it, so one that breaks them keeps its slot. */
static void follow(struct track *track, const struct course *course, bool nodes_healthy)
{
    const bool open = !edition_is_empty(&track->wants);
    const bool same = edition_equal(&track->wants, &course->target);
    if (edition_is_empty(&course->target) && track_kind_of(track->name) != TRACK_ADDON) {
        want(track, &course->target);
    } else if (course->state == COURSE_EXEMPT ||
               (course->state == COURSE_REACHED && (nodes_healthy || !same || !(track->started || track->admitted)))) {
        arrive(track, &course->target);
        want(track, &(struct edition){ 0 });
    } else if (open || !edition_equal(&track->runs, &course->target)) {
        want(track, &course->target);
        track->started |= course->moving && edition_is_empty(&track->leaves);
        track->started |= track->admitted && (course->state == COURSE_FAILED || course->state == COURSE_REACHED);
        track->admitted &= course->state != COURSE_PARKED && course->state != COURSE_FAILED;
        if (course->state == COURSE_FAILED && track->started)
            note_failure(track, &track->wants);
    }
    if (course->state != COURSE_ASKING)
        forget_answer(track);
}

/* A Cluster that only waits for a change still runs what it ran. */
static void follow_health(struct track *track, const struct course *course, bool nodes_healthy, int64_t now_ms)
{
    const bool open = !edition_is_empty(&track->wants);
    const bool disturbed = open ? track->started || course->earlier > COURSE_REACHED : course->state != COURSE_REACHED;
    if (!nodes_healthy || edition_is_empty(&track->runs) || disturbed)
        track->healthy_ms = 0;
    else if (!track->healthy_ms && (!open || course->earlier == COURSE_REACHED))
        track->healthy_ms = now_ms;
}

static void age_failure(struct track *track, int64_t now_ms)
{
    const bool outlasted = track->withdrawn_ms && now_ms >= track->withdrawn_ms + FAILURE_OUTLASTS_MS;
    bool withdrawn = false;
    for (enum facet facet = 0; facet < FACET_COUNT; facet++) {
        char **failed = &track->failed.facets[facet];
        const bool wanted = text_equal(*failed, track->wants.facets[facet]);
        if (text_equal(*failed, track->runs.facets[facet]) || (outlasted && !wanted))
            g_clear_pointer(failed, g_free);
        withdrawn |= *failed && !wanted;
    }
    track->withdrawn_ms = !withdrawn ? 0 : track->withdrawn_ms ? track->withdrawn_ms : now_ms;
}

/* What is under way when a policy first selects the Cluster goes on, rather than stop halfway. */
static struct track *first_sight(const struct course *course)
{
    struct track track = { .name = course->track };
    if (course->state > COURSE_EXEMPT) {
        track.runs.facets[FACET_VERSION] = course->runs;
        track.wants = course->target;
        track.admitted = course->moving;
        track.started = course->moving || course->state == COURSE_FAILED;
    }
    return track_copy(&track);
}

static void add_tracks(struct standing *standing, const struct standing *stored, const GPtrArray *courses)
{
    EACH (const struct course, course, courses) {
        const struct track *track = standing_peek(stored, course->track);
        if (track)
            g_ptr_array_add(standing->tracks, track_copy(track));
        else if (stored || course->state == COURSE_UNKNOWN)
            g_ptr_array_add(standing->tracks, track_copy(&(struct track){ .name = course->track }));
        else
            g_ptr_array_add(standing->tracks, first_sight(course));
    }
}

struct standing *standing_advance(const struct cluster *cluster, const struct courses *courses, int64_t now_ms)
{
    struct standing *standing = standing_new();
    add_tracks(standing, cluster->standing, courses->nodes);
    add_tracks(standing, cluster->standing, courses->addons);
    EACH (const struct track, track, cluster->standing ? cluster->standing->tracks : NULL)
        if (!(track_kind_of(track->name) == TRACK_ADDON ? courses->addons : courses->nodes))
            g_ptr_array_add(standing->tracks, track_copy(track));

    EACH (struct track, track, standing->tracks) {
        const struct course *course = courses->nodes ? courses_peek(courses, track->name) : NULL;
        if (course) {
            follow_earlier(track, course);
            follow(track, course, courses->nodes_healthy);
            follow_health(track, course, courses->nodes_healthy, now_ms);
        }
        age_failure(track, now_ms);
    }
    return standing;
}

int64_t standing_expiry_ms(const struct standing *standing)
{
    int64_t first_ms = 0;
    EACH (const struct track, track, standing->tracks)
        if (track->withdrawn_ms && (!first_ms || track->withdrawn_ms < first_ms))
            first_ms = track->withdrawn_ms;
    return first_ms ? first_ms + FAILURE_OUTLASTS_MS : 0;
}
