#include "capstan/rollout/ledger.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "gate.h"
#include "seating.h"
#include "summary.h"

enum {
    /* Of the Clusters that free slots wait for. Each that takes one brings another review, which wakes the next. */
    WOKEN_AT_ONCE = 32,
};

/* One Cluster. */
struct account {
    char *key;
    GPtrArray *seats;
    char *digest; /* of the report that those are for */

    /* An admission is written under a resourceVersion. While the Cluster shows that one, the write may have landed
     * unseen or be on its way. Once it shows another, its record tells. */
    char *reserved_at;
    char **reserved; /* the tracks */
};

struct ledger {
    bool confined;
    GPtrArray *policies;
    GPtrArray *books; /* one for each of those */
    GHashTable *accounts;
    GHashTable *unheard; /* from a Cluster's key to the resourceVersion that was listed */
};

static void account_free(struct account *account)
{
    g_ptr_array_unref(account->seats);
    g_free(account->key);
    g_free(account->digest);
    g_free(account->reserved_at);
    g_strfreev(account->reserved);
    g_free(account);
}

struct ledger *ledger_new(bool confined)
{
    struct ledger *ledger = g_new(struct ledger, 1);
    *ledger = (struct ledger){
        .confined = confined,
        .policies = records_new(),
        .books = ARRAY_OWNING(book_free),
        .accounts = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)account_free),
        .unheard = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    g_hash_table_unref(ledger->accounts);
    g_hash_table_unref(ledger->unheard);
    g_ptr_array_unref(ledger->books);
    g_ptr_array_unref(ledger->policies);
    g_free(ledger);
}

static char *key_of(const struct record *cluster)
{
    return g_strconcat(cluster->namespace, "/", cluster->name, NULL);
}

bool ledger_is_for(const struct ledger *ledger, const GPtrArray *policies)
{
    return policies_same(ledger->policies, policies);
}

bool ledger_is_complete(const struct ledger *ledger)
{
    return g_hash_table_size(ledger->unheard) == 0;
}

void ledger_restart(struct ledger *ledger, const GPtrArray *policies, const GPtrArray *clusters)
{
    EACH_VALUE (struct account, account, ledger->accounts) {
        g_ptr_array_set_size(account->seats, 0);
        g_clear_pointer(&account->digest, g_free);
    }
    g_ptr_array_set_size(ledger->books, 0);
    g_ptr_array_set_size(ledger->policies, 0);
    EACH (const struct rollout_policy, policy, policies) {
        g_ptr_array_add(ledger->policies, record_ref(&policy->record));
        g_ptr_array_add(ledger->books, book_new(policy, ledger->confined));
    }
    g_hash_table_remove_all(ledger->unheard);
    EACH (const struct record, cluster, clusters)
        g_hash_table_insert(ledger->unheard, key_of(cluster), g_strdup(cluster->resource_version));
}

void ledger_relist(struct ledger *ledger, const GPtrArray *clusters)
{
    g_autoptr(GHashTable) unheard = ledger->unheard;
    ledger->unheard = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    EACH (const struct record, cluster, clusters) {
        g_autofree char *key = key_of(cluster);
        if (g_hash_table_contains(unheard, key))
            g_hash_table_insert(ledger->unheard, g_steal_pointer(&key), g_strdup(cluster->resource_version));
    }
}

bool ledger_forget(struct ledger *ledger, const char *key)
{
    const bool awaited = g_hash_table_remove(ledger->unheard, key);
    return g_hash_table_remove(ledger->accounts, key) || awaited;
}

static struct book *peek_book(const struct ledger *ledger, const struct record *policy)
{
    EACH (struct book, book, ledger->books)
        if (text_equal(book->policy->record.uid, policy->uid) && text_equal(book->policy->record.name, policy->name))
            return book;
    return NULL;
}

/* Returns whether it was the last. */
static bool hear(struct ledger *ledger, const char *key, const struct record *cluster)
{
    const char *listed = g_hash_table_lookup(ledger->unheard, key);
    return record_is_at_least(cluster, listed) && g_hash_table_remove(ledger->unheard, key) &&
           ledger_is_complete(ledger);
}

static struct account *account_of(struct ledger *ledger, const char *key)
{
    struct account *account = g_hash_table_lookup(ledger->accounts, key);
    if (!account) {
        account = g_new(struct account, 1);
        *account = (struct account){ .key = g_strdup(key), .seats = ARRAY_OWNING(book_unseat) };
        g_hash_table_insert(ledger->accounts, account->key, account);
    }
    return account;
}

/* The old seats go last, so that what both need is not freed and made again. */
static void reseat(struct ledger *ledger, struct account *account, const struct report *report)
{
    g_autoptr(GPtrArray) old = account->seats;
    account->seats = ARRAY_OWNING(book_unseat);
    EACH (const struct record, policy, report->snapshot->placement->policies)
        seating_take(
            &(struct seating){ peek_book(ledger, policy), account->key, report, account->reserved, account->seats });
}

/* Rolls stay where they are for as long as they have a seat, so equal addresses mean equal sums. */
static bool note_seats(struct account *account)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    EACH (const struct seat, seat, account->seats) {
        const int64_t words[] = { (int64_t)(intptr_t)seat->roll, seat->rank };
        g_checksum_update(sum, (const guchar *)words, sizeof words);
        g_checksum_update(sum, (const guchar *)text_or_empty(seat->note), -1);
    }
    const bool changed = !text_equal(account->digest, g_checksum_get_string(sum));
    text_set(&account->digest, "%s", g_checksum_get_string(sum));
    return changed;
}

static struct blocker *why_not_admit(const struct seat *seat, int64_t now_ms)
{
    const struct request *request = &seat->waitlist->request;
    struct blocker *hold = gate_hold(seat->book, request, now_ms, NULL);
    if (hold || request->admitted || seat->has_slot ||
        g_sequence_iter_get_position(seat->place) < gate_free_slots(seat->book, request))
        return hold;
    return gate_no_slot(seat->book, request);
}

static void reserve(struct account *account, const struct record *cluster, const char *track)
{
    const guint count = account->reserved ? g_strv_length(account->reserved) : 0;
    text_set(&account->reserved_at, "%s", cluster->resource_version);
    if (count > 0 && g_strv_contains((const char *const *)account->reserved, track))
        return;
    account->reserved = g_renew(char *, account->reserved, count + 2);
    account->reserved[count] = g_strdup(track);
    account->reserved[count + 1] = NULL;
}

/* Returns whether it gives or takes back a slot. */
static bool answer(struct account *account, const struct report *report, struct receipt *receipt, int64_t now_ms)
{
    bool changed = false;
    EACH (const struct seat, seat, account->seats) {
        if (!seat->waitlist)
            continue;
        struct track *track = standing_peek(report->standing, seat->note);
        g_autoptr(blocker_t) hold = why_not_admit(seat, now_ms);
        if (!text_equal(seat->waitlist->told, hold && hold->reason != REASON_AWAITING_SLOT ? hold->message : ""))
            g_clear_pointer(&seat->waitlist->told, g_free); /* the next review may find the old answer again */
        g_free(track->reason);
        g_free(track->message);
        track->reason = hold ? g_strdup(reason_name(hold->reason)) : NULL;
        track->message = hold ? g_strdup(hold->message) : NULL;
        if (track->admitted == !hold)
            continue;
        track->admitted = !hold;
        changed = true;
        receipt->admits |= track->admitted;
        if (track->admitted)
            reserve(account, &report->snapshot->cluster->record, track->name);
    }
    return changed;
}

struct receipt ledger_report(struct ledger *ledger, const struct report *report, int64_t now_ms)
{
    const struct snapshot *snapshot = report->snapshot;
    const struct record *cluster = &snapshot->cluster->record;
    if (!ledger_is_for(ledger, snapshot->policies))
        return (struct receipt){ 0 }; /* every Cluster reports again after the restart */

    g_autofree char *key = key_of(cluster);
    struct receipt receipt = { .changed = hear(ledger, key, cluster) };
    if (!report->standing) {
        receipt.changed |= g_hash_table_remove(ledger->accounts, key);
        return receipt;
    }

    struct account *account = account_of(ledger, key);
    if (!text_equal(account->reserved_at, cluster->resource_version))
        g_clear_pointer(&account->reserved, g_strfreev);
    reseat(ledger, account, report);
    if (ledger_is_complete(ledger) && answer(account, report, &receipt, now_ms))
        reseat(ledger, account, report);
    receipt.changed |= note_seats(account);
    return receipt;
}

static int64_t review_waitlist(const struct book *book, struct waitlist *waitlist, GPtrArray *keys, int64_t now_ms)
{
    g_autoptr(blocker_t) hold = gate_hold(book, &waitlist->request, now_ms, NULL);
    const char *answer = hold ? hold->message : "";
    int woken = !text_equal(waitlist->told, answer)  ? G_MAXINT
                : hold || waitlist->request.admitted ? 0
                                                     : MIN(gate_free_slots(book, &waitlist->request), WOKEN_AT_ONCE);
    text_set(&waitlist->told, "%s", answer);
    for (const struct seat *seat = roll_first(&waitlist->asking); seat && woken-- > 0; seat = seat_next(seat))
        g_ptr_array_add(keys, g_strdup(seat->key));
    return hold ? hold->until_ms : 0;
}

int64_t ledger_review(struct ledger *ledger, GPtrArray *keys, int64_t now_ms)
{
    int64_t next_ms = 0;
    EACH (const struct book, book, ledger_is_complete(ledger) ? ledger->books : NULL) {
        EACH_VALUE (struct waitlist, waitlist, book->waitlists) {
            const int64_t until_ms = review_waitlist(book, waitlist, keys, now_ms);
            if (until_ms && (!next_ms || until_ms < next_ms))
                next_ms = until_ms;
        }
    }
    return next_ms;
}

json_t *ledger_status(const struct ledger *ledger, const struct rollout_policy *policy, int64_t now_ms)
{
    const struct book *book = peek_book(ledger, &policy->record);
    return book && book->policy->generation == policy->generation && ledger_is_complete(ledger)
               ? summary_render(book, policy->status, now_ms)
               : NULL;
}
