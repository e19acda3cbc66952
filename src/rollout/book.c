#include "book.h"

#include "capstan/base/text.h"

static void line_free(struct line *line)
{
    g_hash_table_unref(line->changes);
    g_free(line->key);
    g_free(line->track);
    g_free(line->source);
    g_free(line);
}

static void change_free(struct change *change)
{
    g_ptr_array_unref(change->origins);
    g_free(change->value);
    g_free(change);
}

static void waitlist_free(struct waitlist *waitlist)
{
    g_free(waitlist->key);
    g_free(waitlist->told);
    g_free(waitlist);
}

#define TABLE_OWNING(free_value) g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)(free_value))

struct book *book_new(const struct rollout_policy *policy, bool confined)
{
    struct book *book = g_new0(struct book, 1);
    book->policy = (struct rollout_policy *)record_ref(&policy->record);
    book->confined = confined;
    book->lines = TABLE_OWNING(line_free);
    book->open = g_hash_table_new(NULL, NULL);
    book->waitlists = TABLE_OWNING(waitlist_free);
    return book;
}

void book_free(struct book *book)
{
    g_hash_table_unref(book->waitlists);
    g_hash_table_unref(book->open);
    g_hash_table_unref(book->lines);
    record_unref(&book->policy->record);
    g_free(book);
}

char *line_key(const char *track, enum facet facet, const char *source)
{
    return g_strdup_printf("%s\n%d\n%s", track, facet, text_or_empty(source));
}

struct line *book_line(struct book *book, const char *track, enum facet facet, const char *source)
{
    g_autofree char *key = line_key(track, facet, source);
    struct line *line = g_hash_table_lookup(book->lines, key);
    if (line)
        return line;

    line = g_malloc0(sizeof *line + (size_t)book->policy->wave_count * sizeof *line->waves);
    line->key = g_steal_pointer(&key);
    line->track = g_strdup(track);
    line->facet = facet;
    line->source = g_strdup(source);
    line->changes = TABLE_OWNING(change_free);
    g_hash_table_insert(book->lines, line->key, line);
    return line;
}

struct change *book_change(struct book *book, struct line *line, const char *value)
{
    struct change *change = g_hash_table_lookup(line->changes, value);
    if (change)
        return change;

    change = g_malloc0(sizeof *change + (size_t)book->policy->wave_count * sizeof *change->waves);
    change->line = line;
    change->origins = g_ptr_array_new_with_free_func(g_free);
    change->value = g_strdup(value);
    g_hash_table_insert(line->changes, change->value, change);
    return change;
}

struct waitlist *book_waitlist(struct book *book, const struct request *request)
{
    g_autoptr(GString) key = g_string_new(NULL);
    g_string_printf(key, "%d %d %d", request->wave, request->lowers, request->admitted);
    for (enum facet facet = 0; facet < FACET_COUNT; facet++) {
        const struct change *change = request->changes[facet];
        if (change)
            g_string_append_printf(key, "\n%s\n%s\n%d", change->line->key, change->value, request->retries[facet]);
    }
    struct waitlist *waitlist = g_hash_table_lookup(book->waitlists, key->str);
    if (waitlist)
        return waitlist;

    waitlist = g_new(struct waitlist, 1);
    *waitlist = (struct waitlist){ .key = g_strdup(key->str), .request = *request };
    g_hash_table_insert(book->waitlists, waitlist->key, waitlist);
    return waitlist;
}

static int compare_seats(const void *a, const void *b, void *unused)
{
    (void)unused;
    const struct seat *left = a;
    const struct seat *right = b;
    return left->rank != right->rank ? (left->rank > right->rank) - (left->rank < right->rank)
                                     : strcmp(left->key, right->key);
}

struct seat *book_seat(struct book *book, const struct seat *model, bool named)
{
    struct seat *seat = g_memdup2(model, sizeof *model);
    struct roll *roll = seat->roll;
    roll->count++;
    if (named) {
        roll->seats = roll->seats ? roll->seats : g_sequence_new(NULL);
        seat->place = g_sequence_insert_sorted(roll->seats, seat, compare_seats, NULL);
    }
    if (seat->change) {
        seat->line = seat->change->line;
        seat->change->seats++;
        if (seat->is_short && seat->change->asked++ == 0)
            g_hash_table_add(book->open, seat->change);
    }
    if (seat->line)
        seat->line->seats++;
    seat->book = book;
    return seat;
}

void book_unseat(struct seat *seat)
{
    struct book *book = seat->book;
    if (seat->place)
        g_sequence_remove(seat->place);
    if (--seat->roll->count == 0)
        g_clear_pointer(&seat->roll->seats, g_sequence_free);

    if (seat->waitlist && seat->roll->count == 0)
        g_hash_table_remove(book->waitlists, seat->waitlist->key);
    if (seat->is_short && --seat->change->asked == 0)
        g_hash_table_remove(book->open, seat->change);
    if (seat->change && --seat->change->seats == 0)
        g_hash_table_remove(seat->line->changes, seat->change->value);
    if (seat->line && --seat->line->seats == 0)
        g_hash_table_remove(book->lines, seat->line->key);
    g_free(seat->note);
    g_free(seat);
}

static const struct seat *seat_at(GSequenceIter *place)
{
    return g_sequence_iter_is_end(place) ? NULL : g_sequence_get(place);
}

const struct seat *roll_first(const struct roll *roll)
{
    return roll->seats ? seat_at(g_sequence_get_begin_iter(roll->seats)) : NULL;
}

const struct seat *seat_next(const struct seat *seat)
{
    return seat_at(g_sequence_iter_next(seat->place));
}

int change_count(const struct book *book, const struct change *change, enum tally tally)
{
    int count = 0;
    for (int wave = 0; wave < book->policy->wave_count; wave++)
        count += change->waves[wave][tally].count;
    return count;
}
