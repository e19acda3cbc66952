#include "gate.h"

#include "capstan/addons/resolution.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"
#include "capstan/capi/option.h"

#define POLICY_BLOCKER(book, ...) blocker_about(POLICY_KIND, (book)->policy->record.name, __VA_ARGS__)

enum {
    TITLE_LIMIT = 200,
};

char *change_title(const struct change *change)
{
    static const char *const nouns[TRACK_ADDON] = { "Kubernetes", "snap", "maintenance" };
    const struct line *line = change->line;
    const enum track_kind kind = track_kind_of(line->track);
    const char *addon = kind < TRACK_ADDON ? "" : line->track + strlen(TRACK_ADDON_PREFIX);
    g_autofree char *title = NULL;
    if (kind < TRACK_ADDON)
        title = g_strconcat(nouns[kind], " ", change->value, NULL);
    else if (line->facet == FACET_VERSION)
        title = g_strconcat("addon ", addon, " ", change->value, NULL);
    else if (line->facet == FACET_ENTRY)
        title = g_strconcat("the edit of addon ", addon, " in ConfigMap ", line->source, NULL);
    else
        title = g_strconcat("the edit of addon ", addon, " in the catalog", NULL);
    return text_one_line(title, TITLE_LIMIT);
}

/* A wrong selector has put that wave's Clusters in another. In one namespace, a later wave may well have none. */
struct blocker *gate_empty_wave(const struct book *book, int wave)
{
    const struct rollout_policy *policy = book->policy;
    for (int other = 0; other < (book->confined ? wave : policy->wave_count); other++)
        if (book->members[other].count == 0)
            return POLICY_BLOCKER(book, REASON_INVALID_POLICY,
                                  "wave %s of " POLICY_KIND " %s selects no Cluster; correct its selector, label a "
                                  "Cluster, or remove the wave",
                                  policy->waves[other].name, policy->record.name);
    return NULL;
}

/* The Clusters of a wave that are on the change's line, or on one that others have left for it. */
static int users_in(const struct book *book, const struct change *change, int wave)
{
    int users = change->line->waves[wave].members.count;
    EACH (const char, key, change->origins) {
        const struct line *origin = g_hash_table_lookup(book->lines, key);
        users += origin ? origin->waves[wave].members.count : 0;
    }
    return users;
}

/* Until all that use its ConfigMap have read a new entry, it is not known which waves have that addon. */
static bool is_being_read(const struct book *book, const struct change *change)
{
    g_autofree char *key = change->line->source ? line_key(TRACK_ROSTER, FACET_ENTRY, change->line->source) : NULL;
    const struct line *rosters = key ? g_hash_table_lookup(book->lines, key) : NULL;
    return rosters && g_hash_table_size(rosters->changes) > 1;
}

bool change_is_rolled_out(const struct book *book, const struct change *change)
{
    const int wave_count = book->policy->wave_count;
    int waves = 0;
    int users = 0;
    for (int wave = 0; wave < wave_count; wave++) {
        waves += users_in(book, change, wave) > 0;
        users += users_in(book, change, wave);
    }
    if (change->line->facet == FACET_VERSION || waves > 1 || is_being_read(book, change))
        return true;
    g_autoptr(blocker_t) doubt = users > 1 ? gate_empty_wave(book, wave_count - 1) : NULL;
    return doubt || (users > 1 && wave_count == 1);
}

bool change_is_halted(const struct book *book, const struct change *change)
{
    return change_count(book, change, TALLY_FAILED) + change_count(book, change, TALLY_WITHDRAWN) >
           book->policy->max_failures;
}

/* Of snap options only two channels that name their minors have an order. */
bool version_is_later(const char *track, const char *version, const char *than)
{
    int order = 0;
    switch (track_kind_of(track)) {
    case TRACK_KUBERNETES:
        return version_text_order(version, than) == VERSION_REACHED && !version_text_equal(version, than);
    case TRACK_ADDON:
        return chart_version_compare(version, than, &order) && order > 0;
    case TRACK_SNAP: {
        g_autofree char *minor = version ? option_version(version) : NULL;
        g_autofree char *other = than ? option_version(than) : NULL;
        return version_text_at_least(minor, other) && !version_text_same(minor, other);
    }
    default:
        return false;
    }
}

struct evidence {
    bool runs;          /* some Cluster of the wave does */
    int64_t healthy_ms; /* since when one has in good health, or 0 */
};

/* A later version is no evidence for a downgrade, or one that nobody has tried would be proved from the start. */
static struct evidence evidence_for(const struct change *change, int wave, bool lowers)
{
    const struct line *line = change->line;
    struct evidence evidence = { 0 };
    EACH_VALUE (const struct change, other, line->changes) {
        if (other != change &&
            (lowers || line->facet != FACET_VERSION || !version_is_later(line->track, other->value, change->value)))
            continue;
        const struct seat *longest = roll_first(&other->waves[wave][TALLY_HEALTHY]);
        evidence.runs |= other->waves[wave][TALLY_DONE].count > 0;
        if (longest && (!evidence.healthy_ms || longest->rank < evidence.healthy_ms))
            evidence.healthy_ms = longest->rank;
    }
    return evidence;
}

/* Why a wave has not proved the change, as the end of a sentence about the wave; or NULL. */
static struct blocker *lack_of_proof(const struct book *book, const struct change *change, int wave, bool lowers,
                                     int64_t now_ms)
{
    const struct line *line = change->line;
    const struct roll *tallies = change->waves[wave];
    const int members = line->waves[wave].members.count;
    if (is_being_read(book, change))
        return blocker_new(REASON_AWAITING_WAVE, "where not every Cluster has read the ConfigMap yet");
    if (users_in(book, change, wave) == 0)
        return NULL;

    static const struct {
        enum tally tally;
        const char *verb;
    } shortfalls[] = { { TALLY_FAILED, "has failed" },
                       { TALLY_GOING, "has yet to finish" },
                       { TALLY_WAITING, "has yet to start" } };
    for (size_t i = 0; i < G_N_ELEMENTS(shortfalls); i++)
        if (tallies[shortfalls[i].tally].count > 0)
            return blocker_new(REASON_AWAITING_WAVE, "where %s %s", roll_first(&tallies[shortfalls[i].tally])->key,
                               shortfalls[i].verb);
    if (line->waves[wave].doubtful.count > 0)
        return blocker_new(REASON_AWAITING_WAVE, "where Capstan cannot tell how %s stands",
                           roll_first(&line->waves[wave].doubtful)->key);

    /* An entry's edit asks every Cluster that uses it, even one that has not been reconciled since. */
    if (line->facet != FACET_VERSION && tallies[TALLY_DONE].count < members)
        return blocker_new(REASON_AWAITING_WAVE, "where not every Cluster has taken it");

    const struct evidence evidence = evidence_for(change, wave, lowers);
    const int64_t until_ms = evidence.healthy_ms + book->policy->waves[wave].soak_ms;
    if (!evidence.healthy_ms)
        return blocker_new(REASON_AWAITING_WAVE, evidence.runs ? "where no Cluster runs it in good health"
                                                               : "where no Cluster is asked for it; ask one there, or "
                                                                 "let a Cluster by with capstan/skip");
    if (now_ms >= until_ms)
        return NULL;
    g_autofree char *end = clock_format(until_ms / SECOND_MS * SECOND_MS);
    struct blocker *soak = blocker_new(REASON_AWAITING_WAVE, "which soaks until %s", end);
    soak->until_ms = until_ms;
    return soak;
}

/* The change of this facet that a halt, a pause and the waves apply to. A retry has passed those once. */
static const struct change *peek_gated(const struct book *book, const struct request *request, enum facet facet)
{
    const struct change *change = request->changes[facet];
    return change && !request->retries[facet] && change_is_rolled_out(book, change) ? change : NULL;
}

static struct blocker *hold_for_waves(const struct book *book, const struct request *request, int64_t now_ms,
                                      char **out_detail)
{
    const struct rollout_policy *policy = book->policy;
    for (int wave = 0; wave < request->wave; wave++) {
        for (enum facet facet = 0; facet < FACET_COUNT; facet++) {
            const struct change *change = peek_gated(book, request, facet);
            g_autoptr(blocker_t) lack = change ? lack_of_proof(book, change, wave, request->lowers, now_ms) : NULL;
            if (!lack)
                continue;
            if (out_detail)
                *out_detail = g_strdup_printf("waiting for wave %s, %s", policy->waves[wave].name, lack->message);
            struct blocker *blocker =
                POLICY_BLOCKER(book, REASON_AWAITING_WAVE,
                               "waiting for wave %s of " POLICY_KIND " %s; `capstan rollout %s` shows how far it is",
                               policy->waves[wave].name, policy->record.name, policy->record.name);
            blocker->until_ms = lack->until_ms;
            return blocker;
        }
    }
    return NULL;
}

struct blocker *gate_hold(const struct book *book, const struct request *request, int64_t now_ms, char **out_detail)
{
    const char *name = book->policy->record.name;
    bool gated = false;
    for (enum facet facet = 0; facet < FACET_COUNT; facet++) {
        const struct change *change = peek_gated(book, request, facet);
        gated |= change != NULL;
        if (!change || !change_is_halted(book, change))
            continue;
        g_autofree char *title = change_title(change);
        return POLICY_BLOCKER(book, REASON_ROLLOUT_HALTED,
                              POLICY_KIND " %s has halted %s; `capstan rollout %s` shows where it failed", name, title,
                              name);
    }
    if (!gated)
        return NULL;
    if (book->policy->paused)
        return POLICY_BLOCKER(book, REASON_ROLLOUT_PAUSED, POLICY_KIND " %s is paused", name);
    struct blocker *empty = gate_empty_wave(book, request->wave);
    return empty || request->admitted ? empty : hold_for_waves(book, request, now_ms, out_detail);
}

int gate_free_slots(const struct book *book, const struct request *request)
{
    const int slots = wave_slots(&book->policy->waves[request->wave], book->members[request->wave].count);
    int least = G_MAXINT;
    for (enum facet facet = 0; facet < FACET_COUNT && slots < G_MAXINT; facet++) {
        const struct change *change = request->changes[facet];
        if (change && change_is_rolled_out(book, change))
            least = MIN(least, MAX(0, slots - change->waves[request->wave][TALLY_SLOTS].count));
    }
    return least;
}

struct blocker *gate_no_slot(const struct book *book, const struct request *request)
{
    return POLICY_BLOCKER(book, REASON_AWAITING_SLOT, "waiting for a slot in wave %s of " POLICY_KIND " %s",
                          book->policy->waves[request->wave].name, book->policy->record.name);
}
