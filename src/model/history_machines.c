/* When each Machine of an entry starts and finishes. */
#include "history_scope.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"

bool history_covers(const struct history_entry *entry, const struct machine *machine)
{
    if (entry->scope == HISTORY_OF_DEPLOYMENT)
        return !machine->control_plane && text_equal(machine->deployment, entry->name);
    return entry->scope == HISTORY_OF_CLUSTER || machine->control_plane;
}

/* A topology's upgrade is carried out by an operation for each minor on its way, whose id is that version. */
static const struct claim *peek_claim(const struct history_entry *entry, const struct machine *machine)
{
    const struct claim *claim = machine->claim;
    if (!claim || !claim->stored.understood)
        return NULL;
    const bool is_own = entry->cause == CAUSE_TOPOLOGY ? version_text_at_least(entry->to, claim->operation)
                                                       : history_text_is(entry->id, claim->operation);
    return is_own ? claim : NULL;
}

static bool has_version(const struct history_entry *entry, const struct machine *machine)
{
    return entry->cause == CAUSE_TOPOLOGY && version_text_equal(machine->version, entry->to) && !machine->updating &&
           !machine->record.deleting;
}

bool history_has_finished(const struct history_entry *entry, const struct machine *machine)
{
    if (peek_claim(entry, machine))
        return false;
    if (entry->cause == CAUSE_MAINTENANCE)
        return text_list_has(machine->maintained, entry->to);
    return history_text_is(entry->id, machine->last_upgrade) || (has_version(entry, machine) && machine->node_ready);
}

struct follower {
    struct history *history;
    struct history_entry *entry;
    int64_t now_ms;
    guint count; /* of the Machines in all entries */
    int omitted;
    bool changed;
    bool under_way;
};

static guint count_machines(const struct history_entry *entry)
{
    return entry->machines ? g_hash_table_size(entry->machines) : 0;
}

/* The oldest entries lose their Machines first. */
static bool make_room(struct follower *follower)
{
    while (follower->count >= HISTORY_MACHINE_LIMIT) {
        struct history_entry *oldest = NULL;
        EACH (struct history_entry, entry, follower->history->entries)
            if (entry->stage == ENTRY_CLOSED && entry->machines && (!oldest || entry->number < oldest->number))
                oldest = entry;
        if (!oldest)
            return false;
        follower->count -= count_machines(oldest);
        oldest->machines_omitted += (int)count_machines(oldest);
        g_clear_pointer(&oldest->machines, g_hash_table_unref);
        oldest->unsaved = true;
    }
    return true;
}

/* A claim from before what is known of the Machine is a cache that lags. */
static void follow_claim(struct follower *follower, struct history_machine *known, const struct claim *claim)
{
    const enum history_result result = claim->phase == PHASE_FAILED ? RESULT_FAILED : RESULT_IN_PROGRESS;
    if (claim->since_ms < MAX(known->started_ms, known->finished_ms))
        return;
    if (result == known->result && (known->started_ms || result == RESULT_FAILED))
        return;

    known->retries += known->result == RESULT_FAILED;
    known->result = result;
    known->finished_ms = result == RESULT_FAILED ? claim->since_ms : 0;
    if (result == RESULT_IN_PROGRESS)
        known->started_ms = claim->since_ms;
    follower->changed = true;
}

/* A version or a maintenance that is asked for again has the same id, and its claims are then the new entry's. */
static bool is_taken_over(const struct follower *follower, const struct machine *machine)
{
    EACH (const struct history_entry, other, follower->entry->stage == ENTRY_ENDING ? follower->history->entries : NULL)
        if (other->stage == ENTRY_OPEN && other->cause == follower->entry->cause && peek_claim(other, machine))
            return true;
    return false;
}

static void follow_machine(struct follower *follower, const struct machine *machine)
{
    struct history_entry *entry = follower->entry;
    const struct claim *claim = peek_claim(entry, machine);
    const bool finished = history_has_finished(entry, machine);
    const bool replacing = entry->stage == ENTRY_OPEN && has_version(entry, machine) && !machine->node;
    struct history_machine *known = entry->machines ? g_hash_table_lookup(entry->machines, machine->record.name) : NULL;
    if (!known && (finished || replacing || (claim && !is_taken_over(follower, machine)))) {
        if (!make_room(follower)) {
            follower->omitted++;
            return;
        }
        known = history_add_machine(entry, machine->record.name);
        known->started_ms = replacing ? follower->now_ms : 0;
        follower->count++;
        follower->changed = true;
    }
    if (!known)
        return;

    if (claim) {
        follow_claim(follower, known, claim);
        follower->under_way |= claim->phase != PHASE_FAILED;
    }
    if (finished && known->result != RESULT_DONE) {
        known->retries += known->result == RESULT_FAILED;
        known->finished_ms = known->watched ? follower->now_ms : 0;
        known->result = RESULT_DONE;
        follower->changed = true;
    }
    known->watched = known->result == RESULT_IN_PROGRESS;
}

static void close_entry(struct history_entry *entry)
{
    g_autoptr(GPtrArray) machines = history_list_machines(entry);
    EACH (struct history_machine, machine, machines)
        if (machine->result == RESULT_IN_PROGRESS)
            machine->result = RESULT_CANCELLED;
    entry->stage = ENTRY_CLOSED;
}

static enum history_news follow_entry(struct follower follower, const GPtrArray *machines)
{
    struct history_entry *entry = follower.entry;
    EACH (const struct history_entry, other, follower.history->entries)
        follower.count += count_machines(other);
    EACH (const struct machine, machine, machines)
        if (history_covers(entry, machine))
            follow_machine(&follower, machine);
    entry->machines_omitted = follower.omitted;

    const bool closes = entry->stage == ENTRY_ENDING && !follower.under_way;
    if (closes)
        close_entry(entry);
    if (closes || follower.changed)
        history_touch(follower.history, entry);
    return closes ? NEWS_MAJOR : follower.changed ? NEWS_MINOR : NEWS_NONE;
}

enum history_news history_follow_machines(struct history *history, const struct snapshot *snapshot, int64_t now_ms)
{
    enum history_news news = NEWS_NONE;
    EACH (struct history_entry, entry, snapshot->read_error ? NULL : history->entries) {
        if (entry->cause == CAUSE_ADDON || entry->stage == ENTRY_CLOSED)
            continue;
        const enum history_news own =
            follow_entry((struct follower){ history, entry, .now_ms = now_ms }, snapshot->machines);
        news = MAX(news, own);
    }
    return news;
}
