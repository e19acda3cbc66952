#include "seating.h"

#include "capstan/addons/facts.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "gate.h"

static struct seat *sit(const struct seating *seating, struct seat model, bool named)
{
    model.key = seating->key;
    struct seat *seat = book_seat(seating->book, &model, named);
    g_ptr_array_add(seating->seats, seat);
    return seat;
}

/* One track of the Cluster, in its wave. */
struct position {
    const struct seating *seating;
    int wave;
    const struct track *track;
    const struct course *course; /* NULL if it cannot be told */
    bool has_slot;
};

static char *source_of(const struct position *at, const char *entry)
{
    const char *namespace = at->seating->report->snapshot->cluster->record.namespace;
    return g_strdup_printf("%s/%.*s", namespace, (int)strcspn(entry, "/"), entry);
}

static struct line *line_of(const struct position *at, enum facet facet, const char *value)
{
    g_autofree char *source = facet == FACET_ENTRY ? source_of(at, value) : NULL;
    return book_line(at->seating->book, at->track->name, facet, source);
}

static struct change *count(const struct position *at, enum facet facet, const char *value, enum tally tally,
                            int64_t rank)
{
    struct change *change = book_change(at->seating->book, line_of(at, facet, value), value);
    const bool is_short = tally == TALLY_WAITING || tally == TALLY_GOING || tally == TALLY_FAILED;
    sit(at->seating,
        (struct seat){ .roll = &change->waves[at->wave][tally], .change = change, .rank = rank, .is_short = is_short },
        is_short || tally == TALLY_WITHDRAWN || tally == TALLY_HEALTHY);
    return change;
}

static bool differs(const struct track *track, enum facet facet)
{
    return track->wants.facets[facet] && !text_equal(track->wants.facets[facet], track->runs.facets[facet]);
}

/* A Cluster that is on its way back to what it ran differs in no facet, and is short of its version all the same. */
static bool is_short(const struct track *track, enum facet facet)
{
    return differs(track, facet) ||
           (facet == FACET_VERSION && track->wants.facets[facet] && edition_equal(&track->wants, &track->runs));
}

static void count_membership(const struct position *at, enum facet facet)
{
    const struct track *track = at->track;
    const char *value = track->wants.facets[facet] ? track->wants.facets[facet] : track->runs.facets[facet];
    if (!value && (facet != FACET_VERSION || track_kind_of(track->name) == TRACK_ADDON))
        return;
    struct line *line = line_of(at, facet, value);
    sit(at->seating, (struct seat){ .roll = &line->waves[at->wave].members, .line = line }, false);
    if (!at->course)
        sit(at->seating, (struct seat){ .roll = &line->waves[at->wave].doubtful, .line = line }, true);
}

static void count_proof(const struct position *at, enum facet facet)
{
    const struct track *track = at->track;
    const char *runs = track->runs.facets[facet];
    if (runs && !is_short(track, facet))
        count(at, facet, runs, TALLY_DONE, 0);
    if (!runs || !track->healthy_ms || !at->course)
        return;
    count(at, facet, runs, TALLY_HEALTHY, track->healthy_ms);

    /* Ids have no order, so the only one known to be earlier is the one that this Cluster ran last. */
    if (track_kind_of(track->name) == TRACK_MAINTENANCE && track->before.facets[facet])
        count(at, facet, track->before.facets[facet], TALLY_HEALTHY, track->healthy_ms);
}

/* Git's edits arrive in any order, so the first to name a new ConfigMap shares it with nobody yet. */
static void note_origin(const struct position *at, struct change *change)
{
    const char *runs = at->track->runs.facets[FACET_ENTRY];
    g_autofree char *source = runs ? source_of(at, runs) : NULL;
    g_autofree char *key = source ? line_key(at->track->name, FACET_ENTRY, source) : NULL;
    if (key && !text_equal(key, change->line->key) &&
        !g_ptr_array_find_with_equal_func(change->origins, key, g_str_equal, NULL))
        g_ptr_array_add(change->origins, g_steal_pointer(&key));
}

static void count_shortfall(const struct position *at, enum facet facet, struct request *request)
{
    const struct track *track = at->track;
    const char *wants = track->wants.facets[facet];
    const char *failed = track->failed.facets[facet];
    if (failed && !text_equal(failed, wants))
        count(at, facet, failed, TALLY_WITHDRAWN, track->withdrawn_ms + FAILURE_OUTLASTS_MS);
    if (!is_short(track, facet))
        return;

    const bool retries = text_equal(failed, wants);
    struct change *change = count(at, facet, wants,
                                  retries        ? TALLY_FAILED
                                  : at->has_slot ? TALLY_GOING
                                                 : TALLY_WAITING,
                                  0);
    if (at->has_slot)
        count(at, facet, wants, TALLY_SLOTS, 0);
    if (facet != FACET_VERSION && !differs(track, FACET_VERSION))
        count(at, facet, wants, TALLY_ALONE, 0);
    if (facet == FACET_ENTRY)
        note_origin(at, change);

    /* Leaving out an entry that is the Cluster's alone lets all that ask for one version share a waitlist. */
    if (track_finds_new(track, &track->wants, facet) && change_is_rolled_out(at->seating->book, change)) {
        request->changes[facet] = change;
        request->retries[facet] = retries;
    }
}

static void count_leaving(const struct position *at, enum facet facet)
{
    const char *leaves = at->track->leaves.facets[facet];
    if (!leaves || text_equal(leaves, at->track->runs.facets[facet]))
        return;
    count(at, facet, leaves, TALLY_SLOTS, 0);
    if (!text_equal(leaves, at->track->wants.facets[facet]))
        count(at, facet, leaves, TALLY_GOING, 0);
}

static bool is_reserved(const struct seating *seating, const struct track *track)
{
    return seating->reserved && g_strv_contains((const char *const *)seating->reserved, track->name);
}

/* A slot is free only once the record says so: until then the Cluster could still start. */
static bool has_slot(const struct seating *seating, const struct track *track, const struct course *course)
{
    const struct track *stored = standing_peek(seating->report->snapshot->cluster->standing, track->name);
    return track->admitted || (course && course->moving && edition_is_empty(&track->leaves)) ||
           (stored && stored->admitted && edition_equal(&stored->wants, &track->wants)) || is_reserved(seating, track);
}

static void seat_track(const struct seating *seating, int wave, const struct track *track)
{
    const struct snapshot *snapshot = seating->report->snapshot;
    const struct course *course = courses_peek(seating->report->courses, track->name);
    const struct position at = { seating, wave, track, course, has_slot(seating, track, course) };
    struct request request = { .wave = wave };
    for (enum facet facet = 0; facet < FACET_COUNT; facet++) {
        count_membership(&at, facet);
        count_proof(&at, facet);
        count_shortfall(&at, facet, &request);
        count_leaving(&at, facet);
    }

    /* One that has a slot and has not moved yet, for a backup or an approval say, is still subject to a halt. */
    const struct standing *stored = snapshot->cluster->standing;
    const bool asks = track->admitted ? !track->started : course && course->state == COURSE_ASKING;
    if (!asks || edition_is_empty(&track->wants) || snapshot->placement->problem || snapshot->cluster->paused ||
        (stored && !stored->stored.understood))
        return;
    request.admitted = track->admitted;
    request.lowers =
        version_is_later(track->name, track->runs.facets[FACET_VERSION], track->wants.facets[FACET_VERSION]);
    struct waitlist *waitlist = book_waitlist(seating->book, &request);
    const struct seat model = { .roll = &waitlist->asking,
                                .waitlist = waitlist,
                                .rank = !track->started,
                                .has_slot = is_reserved(seating, track) };
    sit(seating, model, true)->note = g_strdup(track->name);
}

static void count_roster(const struct seating *seating, int wave)
{
    const struct snapshot *snapshot = seating->report->snapshot;
    const struct resolution *resolution = snapshot->addons ? snapshot->addons->resolution : NULL;
    if (!resolution || !resolution->config_map || !snapshot->cluster->record.index)
        return;
    g_autoptr(GString) roster = g_string_new(snapshot->cluster->record.index);
    EACH (const struct entry, entry, resolution->config_map->entries)
        g_string_append_printf(roster, "/%s", entry->name);
    count(&(struct position){ .seating = seating, .wave = wave, .track = &(struct track){ .name = TRACK_ROSTER } },
          FACET_ENTRY, roster->str, TALLY_DONE, 0);
}

void seating_take(const struct seating *seating)
{
    struct book *book = seating->book;
    const struct snapshot *snapshot = seating->report->snapshot;
    const int wave = policy_wave_of(book->policy, snapshot->cluster->labels);
    sit(seating, (struct seat){ .roll = &book->selected }, false);
    if (snapshot->placement->problem)
        sit(seating, (struct seat){ .roll = &book->misplaced }, true)->note =
            g_strdup(snapshot->placement->problem->message);
    if (wave == NO_WAVE)
        return;

    sit(seating, (struct seat){ .roll = &book->members[wave] }, false);
    count_roster(seating, wave);
    for (enum track_kind kind = 0; kind < TRACK_ADDON; kind++)
        if (!standing_peek(seating->report->standing, track_names[kind]))
            seat_track(seating, wave, &(struct track){ .name = (char *)track_names[kind] });
    EACH (const struct track, track, seating->report->standing->tracks)
        seat_track(seating, wave, track);
}
