#include "capstan/capi/standing.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

enum {
    TRACK_LIMIT = 500, /* more than three layers of addons can name */
    VALUE_LIMIT = 1024,
};

const char *const track_names[TRACK_ADDON] = { "kubernetes", "snap", "maintenance" };
static const char *const facet_keys[FACET_COUNT] = { "version", "entry", "catalog" };

enum track_kind track_kind_of(const char *name)
{
    enum track_kind kind = 0;
    while (kind < TRACK_ADDON && !text_equal(name, track_names[kind]))
        kind++;
    return kind;
}

void edition_clear(struct edition *edition)
{
    for (enum facet facet = 0; facet < FACET_COUNT; facet++)
        g_clear_pointer(&edition->facets[facet], g_free);
}

static struct edition edition_copy(const struct edition *edition)
{
    struct edition copy;
    for (enum facet facet = 0; facet < FACET_COUNT; facet++)
        copy.facets[facet] = g_strdup(edition->facets[facet]);
    return copy;
}

void edition_assign(struct edition *edition, const struct edition *other)
{
    const struct edition copy = edition_copy(other);
    edition_clear(edition);
    *edition = copy;
}

bool edition_equal(const struct edition *a, const struct edition *b)
{
    for (enum facet facet = 0; facet < FACET_COUNT; facet++)
        if (!text_equal(a->facets[facet], b->facets[facet]))
            return false;
    return true;
}

bool edition_is_empty(const struct edition *edition)
{
    return edition_equal(edition, &(struct edition){ 0 });
}

struct track *track_copy(const struct track *track)
{
    struct track *copy = g_memdup2(track, sizeof *track);
    copy->name = g_strdup(track->name);
    copy->reason = g_strdup(track->reason);
    copy->message = g_strdup(track->message);
    copy->runs = edition_copy(&track->runs);
    copy->before = edition_copy(&track->before);
    copy->wants = edition_copy(&track->wants);
    copy->leaves = edition_copy(&track->leaves);
    copy->failed = edition_copy(&track->failed);
    return copy;
}

static void track_free(struct track *track)
{
    g_free(track->name);
    g_free(track->reason);
    g_free(track->message);
    edition_clear(&track->runs);
    edition_clear(&track->before);
    edition_clear(&track->wants);
    edition_clear(&track->leaves);
    edition_clear(&track->failed);
    g_free(track);
}

bool track_finds_new(const struct track *track, const struct edition *edition, enum facet facet)
{
    const char *value = edition->facets[facet];
    return value &&
           !(track && (text_equal(value, track->runs.facets[facet]) || text_equal(value, track->before.facets[facet])));
}

struct standing *standing_new(void)
{
    struct standing *standing = g_new(struct standing, 1);
    *standing = (struct standing){ .stored.understood = true, .tracks = ARRAY_OWNING(track_free) };
    return standing;
}

void standing_free(struct standing *standing)
{
    if (!standing)
        return;
    g_free(standing->stored.text);
    g_ptr_array_unref(standing->tracks);
    g_free(standing);
}

struct track *standing_peek(const struct standing *standing, const char *name)
{
    EACH (struct track, track, standing ? standing->tracks : NULL)
        if (text_equal(track->name, name))
            return track;
    return NULL;
}

/* Whoever may edit the Cluster can write this, and it reaches the policy's status. */
static char *read_text(const json_t *object, const char *key)
{
    const char *text = json_peek_entry(object, key);
    return text ? text_one_line(text, VALUE_LIMIT) : NULL;
}

static struct edition read_edition(const json_t *track, const char *key)
{
    struct edition edition;
    for (enum facet facet = 0; facet < FACET_COUNT; facet++)
        edition.facets[facet] = read_text(json_object_get(track, key), facet_keys[facet]);
    return edition;
}

static struct track *read_track(const char *name, const json_t *object)
{
    const struct track track = {
        .name = text_one_line(name, VALUE_LIMIT),
        .runs = read_edition(object, "runs"),
        .before = read_edition(object, "before"),
        .healthy_ms = clock_parse(json_peek_entry(object, "healthy")),
        .wants = read_edition(object, "wants"),
        .admitted = json_is_true(json_object_get(object, "admitted")),
        .started = json_is_true(json_object_get(object, "started")),
        .reason = read_text(object, "reason"),
        .message = read_text(object, "message"),
        .leaves = read_edition(object, "leaves"),
        .failed = read_edition(object, "failed"),
        .withdrawn_ms = clock_parse(json_peek_entry(object, "withdrawn")),
    };
    return g_memdup2(&track, sizeof track);
}

struct standing *standing_parse(const char *text)
{
    if (!text)
        return NULL;
    json_auto_t *object = json_loads(text, 0, NULL);
    json_t *tracks = json_object_get(object, "tracks");
    struct standing *standing = standing_new();
    standing->stored.text = g_strdup(text);
    standing->stored.understood = json_integer_or(object, "format", G_MAXINT) <= STORED_FORMAT &&
                                  json_is_object(tracks) && json_object_size(tracks) <= TRACK_LIMIT;

    const char *name;
    const json_t *track;
    json_object_foreach (standing->stored.understood ? tracks : NULL, name, track)
        if (track_kind_of(name) != TRACK_ADDON || g_str_has_prefix(name, TRACK_ADDON_PREFIX))
            g_ptr_array_add(standing->tracks, read_track(name, track));
    return standing;
}

static json_t *write_edition(const struct edition *edition)
{
    json_t *object = edition_is_empty(edition) ? NULL : json_object();
    for (enum facet facet = 0; facet < FACET_COUNT; facet++)
        if (edition->facets[facet])
            json_object_set_new(object, facet_keys[facet], json_string(edition->facets[facet]));
    return object;
}

static json_t *write_time(int64_t epoch_ms)
{
    g_autofree char *text = epoch_ms ? clock_format(epoch_ms) : NULL;
    return text ? json_string(text) : NULL;
}

static json_t *write_track(const struct track *track)
{
    // clang-format off
    return json_pack("{so* so* so* so* so* so* ss* ss* so* so* so*}",
                     "runs", write_edition(&track->runs),
                     "before", write_edition(&track->before),
                     "healthy", write_time(track->healthy_ms),
                     "wants", write_edition(&track->wants),
                     "admitted", track->admitted ? json_true() : NULL,
                     "started", track->started ? json_true() : NULL,
                     "reason", track->reason,
                     "message", track->message,
                     "leaves", write_edition(&track->leaves),
                     "failed", write_edition(&track->failed),
                     "withdrawn", write_time(track->withdrawn_ms));
    // clang-format on
}

char *standing_format(const struct standing *standing)
{
    json_t *tracks = json_object();
    EACH (const struct track, track, standing->tracks) {
        json_auto_t *object = write_track(track);
        if (json_object_size(object) > 0)
            json_object_set(tracks, track->name, object);
    }
    json_auto_t *object = json_pack("{si so}", "format", STORED_FORMAT, "tracks", tracks);
    return json_to_text(object);
}
