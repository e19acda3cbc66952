/* An upgrade, a maintenance or a catch-up has an open entry for as long as the objects show it. What it has left on
 * them then tells how it ended. */
#include "history_scope.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"

enum {
    RETRY_HASH_DIGITS = 8,
};

/* What the objects show of one. It borrows from the snapshot. */
struct sighting {
    struct history_entry entry;
    bool failed;
    const char *retry; /* this and the next two: of the failure */
    const char *reason;
    const char *message;
};

static bool is_open(const struct operation_record *record)
{
    return record && record->stored.understood && record->state != OPERATION_DONE;
}

static void note_failure(struct sighting *sighting, const struct operation_record *record)
{
    if (is_open(record) && record->state == OPERATION_FAILED && !sighting->failed)
        *sighting = (struct sighting){ sighting->entry, true, record->retry, record->reason, record->failure };
}

/* `group` is NULL for the Cluster. */
static void sight_record(GPtrArray *sightings, const struct snapshot *snapshot, const struct group *group,
                         enum history_cause cause, const struct operation_record *record)
{
    if (!is_open(record))
        return;
    struct sighting *sighting = g_new0(struct sighting, 1);
    sighting->entry = (struct history_entry){
        .cause = cause,
        .id = record->id,
        .name = cause == CAUSE_MAINTENANCE ? record->value : snapshot->cluster->record.name,
        .to = record->value,
    };
    if (group) {
        sighting->entry.scope = group->control_plane ? HISTORY_OF_CONTROL_PLANE : HISTORY_OF_DEPLOYMENT;
        sighting->entry.name = group->record.name;
    }
    note_failure(sighting, record);
    g_ptr_array_add(sightings, sighting);
}

static bool group_is_short_of(const struct snapshot *snapshot, const struct group *group, const char *version)
{
    if (is_open(group->progress.step) || (group->version && !version_text_equal(group->version, version)))
        return true;
    if (group->control_plane && snapshot_is_hosted(snapshot))
        return group->status_version && !version_text_at_least(group->status_version, version);
    EACH (const struct machine, machine, group->rollout == ROLLOUT_ON_DELETE ? NULL : snapshot->machines)
        if (machine->version && machine_in_group(machine, group) && !version_text_at_least(machine->version, version))
            return true;
    return false;
}

static bool workers_are_short_of(const struct snapshot *snapshot, const char *version)
{
    EACH (const struct group, group, snapshot->deployments)
        if (group->topology_owned && group_is_short_of(snapshot, group, version))
            return true;
    return false;
}

/* Workers alone begin no entry: a MachineDeployment may have been left behind long before there was a history. Nor does
 * the hook alone, which Cluster API also calls after a version has been put back. */
static bool topology_is_under_way(const struct snapshot *snapshot, const char *version, bool has_entry)
{
    const struct progress *progress = &snapshot->cluster->progress;
    if (is_open(progress->step))
        return version_text_at_least(version, progress->step->value);
    if (group_is_short_of(snapshot, snapshot->control_plane, version))
        return true;
    const bool owes_hook = text_list_has(snapshot->cluster->pending_hooks, "AfterClusterUpgrade");
    if (!has_entry)
        return owes_hook && workers_are_short_of(snapshot, version);

    /* In place, the status also covers the afterUpgrade checks, for which an older Cluster API does not wait. */
    return owes_hook || workers_are_short_of(snapshot, version) ||
           (snapshot_in_place(snapshot) && !is_open(progress->request) && !progress->k8sd_to &&
            text_list_has("in-progress,failed", text_or_empty(progress->status)));
}

static bool is_same(const struct history_entry *kept, const struct history_entry *seen)
{
    return kept->stage == ENTRY_OPEN && kept->cause == seen->cause && kept->scope == seen->scope &&
           history_text_is(kept->name, seen->name) && history_text_is(kept->id, seen->id);
}

static struct history_entry *peek_open(const struct history *history, const struct history_entry *seen)
{
    EACH (struct history_entry, entry, history->entries)
        if (is_same(entry, seen))
            return entry;
    return NULL;
}

static void note_failed_check(struct sighting *sighting, const struct checkpoints *checks)
{
    EACH (const struct checkpoint, check, checks && checks->stored.understood ? checks->items : NULL)
        if (!sighting->failed && reason_named(check->reason, REASON_NONE) == REASON_CHECK_FAILED &&
            version_text_at_least(sighting->entry.to, check->operation))
            *sighting = (struct sighting){ sighting->entry, true, check->retry, check->reason, check->message };
}

/* One entry for all that a new spec.topology.version brings about, in place or not. */
static void sight_topology(GPtrArray *sightings, const struct history *history, const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    const struct group *control_plane = snapshot->control_plane;
    char *version = (char *)cluster->topology_version; /* a sighting only borrows its texts */
    struct sighting sighting = {
        .entry = { .cause = CAUSE_TOPOLOGY, .id = version, .name = cluster->record.name, .to = version },
    };
    if (!version || !control_plane ||
        !topology_is_under_way(snapshot, version, peek_open(history, &sighting.entry) != NULL))
        return;

    if (!version_text_equal(control_plane->version, version))
        sighting.entry.from = (char *)control_plane->version;
    note_failure(&sighting, cluster->progress.step);
    note_failure(&sighting, control_plane->progress.step);
    EACH (const struct group, group, snapshot->deployments)
        note_failure(&sighting, group->progress.step);
    note_failed_check(&sighting, cluster->progress.checkpoints);
    g_ptr_array_add(sightings, g_memdup2(&sighting, sizeof sighting));
}

static void sight_group(GPtrArray *sightings, const struct snapshot *snapshot, const struct group *group)
{
    sight_record(sightings, snapshot, group, CAUSE_REQUEST, group->progress.request);
    sight_record(sightings, snapshot, group, CAUSE_CATCH_UP, group->progress.catch_up);
    if (!snapshot->cluster->topology_version || !(group->control_plane || group->topology_owned))
        sight_record(sightings, snapshot, group, CAUSE_ROLLOUT, group->progress.step);
}

static GPtrArray *sight_all(const struct history *history, const struct snapshot *snapshot)
{
    GPtrArray *sightings = ARRAY_OWNING(g_free);
    sight_topology(sightings, history, snapshot);
    sight_record(sightings, snapshot, NULL, CAUSE_REQUEST, snapshot->cluster->progress.request);
    sight_record(sightings, snapshot, NULL, CAUSE_MAINTENANCE, snapshot->cluster->progress.maintenance);
    if (snapshot->control_plane)
        sight_group(sightings, snapshot, snapshot->control_plane);
    EACH (const struct group, group, snapshot->deployments)
        sight_group(sightings, snapshot, group);
    return sightings;
}

static const char *peek_oldest_version(const struct history_entry *entry, const struct snapshot *snapshot)
{
    const bool hosted = entry->scope == HISTORY_OF_CLUSTER && snapshot_is_hosted(snapshot);
    const char *oldest = hosted ? snapshot->control_plane->status_version : NULL;
    EACH (const struct machine, machine, snapshot->machines) {
        const char *version = machine->claim && machine->claim->from ? machine->claim->from : machine->kubelet;
        if (version && history_covers(entry, machine) && !version_text_at_least(version, oldest))
            oldest = version;
    }
    return oldest;
}

static struct history_entry *begin(struct history *history, struct history_entry seen, const struct snapshot *snapshot,
                                   int64_t now_ms)
{
    if (!seen.from && seen.cause != CAUSE_MAINTENANCE)
        seen.from = (char *)peek_oldest_version(&seen, snapshot);
    seen.stage = ENTRY_OPEN;
    seen.started_ms = now_ms;
    EACH (const struct machine, machine, snapshot->machines) /* one may have been quicker than the cache */
        if (machine->claim && machine->claim->since_ms && text_equal(machine->claim->operation, seen.id))
            seen.started_ms = MIN(seen.started_ms, machine->claim->since_ms);
    struct history_entry *entry = history_add(history, &seen);
    history_touch(history, entry);
    return entry;
}

static char *hash_retry(const char *retry)
{
    return retry ? text_hash(retry, RETRY_HASH_DIGITS) : NULL;
}

static bool is_retried(const struct history_entry *entry, const char *retry)
{
    g_autofree char *hash = hash_retry(retry);
    return entry->result == RESULT_FAILED && hash && !text_equal(hash, entry->retry);
}

/* Returns whether it has changed. */
static bool follow(struct history *history, struct history_entry *entry, const struct sighting *sighting,
                   const struct snapshot *snapshot, int64_t now_ms)
{
    const bool retried = is_retried(entry, sighting->failed ? sighting->retry : snapshot->cluster->retry);
    if (sighting->failed == (entry->result == RESULT_FAILED) && !retried)
        return false;

    entry->retries += retried;
    if (sighting->failed) {
        g_free(entry->retry);
        entry->retry = hash_retry(sighting->retry);
        history_fail(history, entry, sighting->reason, sighting->message, now_ms);
    } else {
        entry->result = RESULT_IN_PROGRESS;
        entry->finished_ms = 0;
        history_touch(history, entry);
    }
    return true;
}

/* NULL if its group is gone. */
static const struct progress *peek_progress(const struct history_entry *entry, const struct snapshot *snapshot)
{
    if (entry->scope == HISTORY_OF_CLUSTER)
        return &snapshot->cluster->progress;
    if (entry->scope == HISTORY_OF_CONTROL_PLANE)
        return snapshot->control_plane ? &snapshot->control_plane->progress : NULL;
    EACH (const struct group, group, snapshot->deployments)
        if (text_equal(group->record.name, entry->name))
            return &group->progress;
    return NULL;
}

static bool machines_have_arrived(const struct history_entry *entry, const struct snapshot *snapshot)
{
    g_autofree char *minor = option_version(entry->to);
    const bool by_version = entry->cause == CAUSE_CATCH_UP || entry->cause == CAUSE_ROLLOUT;
    bool any = false;
    EACH (const struct machine, machine, snapshot->machines) {
        if (!history_covers(entry, machine) || !machine->kubelet || machine->record.deleting)
            continue;
        const bool has_it = by_version ? version_text_at_least(machine->kubelet, minor ? minor : entry->to)
                                       : history_text_is(entry->to, machine->snap_release);
        if (!history_has_finished(entry, machine) && (machine->claim || !has_it))
            return false;
        any = true;
    }
    return any;
}

static bool has_arrived(const struct history_entry *entry, const struct snapshot *snapshot)
{
    const struct cluster *cluster = snapshot->cluster;
    const struct progress *progress = peek_progress(entry, snapshot);
    if (!progress)
        return false;
    if (entry->cause == CAUSE_TOPOLOGY)
        return (entry->result != RESULT_FAILED || text_equal(cluster->topology_version, entry->to)) &&
               snapshot->control_plane && !group_is_short_of(snapshot, snapshot->control_plane, entry->to) &&
               !workers_are_short_of(snapshot, entry->to);

    /* These two hold even if a Machine has joined since, or was not meant. */
    if (entry->cause == CAUSE_MAINTENANCE && cluster->maintenance && text_equal(cluster->maintenance->id, entry->to))
        return true;
    if (entry->cause == CAUSE_REQUEST && text_equal(progress->status, "done") &&
        history_text_is(entry->to, progress->release))
        return true;

    /* An afterUpgrade check fails when every Machine is done. */
    return (entry->result != RESULT_FAILED || entry->cause == CAUSE_CATCH_UP || is_retried(entry, cluster->retry)) &&
           machines_have_arrived(entry, snapshot);
}

static bool is_superseded(const struct history_entry *entry, const GPtrArray *sightings,
                          const struct snapshot *snapshot)
{
    EACH (const struct sighting, other, sightings)
        if (other->entry.cause == entry->cause && other->entry.scope == entry->scope &&
            (entry->scope == HISTORY_OF_CLUSTER || text_equal(other->entry.name, entry->name)))
            return true;
    return entry->cause == CAUSE_MAINTENANCE && snapshot->cluster->maintenance;
}

static bool is_sighted(const struct history_entry *entry, const GPtrArray *sightings)
{
    EACH (const struct sighting, sighting, sightings)
        if (is_same(entry, &sighting->entry))
            return true;
    return false;
}

static void end(struct history *history, struct history_entry *entry, const GPtrArray *sightings,
                const struct snapshot *snapshot, int64_t now_ms)
{
    enum history_result result = is_superseded(entry, sightings, snapshot) ? RESULT_SUPERSEDED : RESULT_CANCELLED;
    if (has_arrived(entry, snapshot)) {
        result = RESULT_DONE;
        entry->retries += is_retried(entry, snapshot->cluster->retry);
    }
    history_end(history, entry, result, now_ms);
}

static bool is_understood(const struct progress *progress)
{
    const struct operation_record *records[] = { progress->request, progress->step, progress->maintenance,
                                                 progress->catch_up };
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++)
        if (records[i] && !records[i]->stored.understood)
            return false;
    return true;
}

enum history_news history_follow_operations(struct history *history, const struct snapshot *snapshot, int64_t now_ms)
{
    if (snapshot->read_error)
        return NEWS_NONE;

    bool changed = false;
    g_autoptr(GPtrArray) sightings = sight_all(history, snapshot);
    EACH (struct history_entry, entry, history->entries) {
        if (entry->cause == CAUSE_ADDON || entry->stage != ENTRY_OPEN || is_sighted(entry, sightings))
            continue;
        const struct progress *progress = peek_progress(entry, snapshot);
        if (progress && !is_understood(progress))
            continue;
        end(history, entry, sightings, snapshot, now_ms);
        changed = true;
    }
    EACH (const struct sighting, sighting, sightings) {
        struct history_entry *entry = peek_open(history, &sighting->entry);
        changed |= !entry;
        if (!entry)
            entry = begin(history, sighting->entry, snapshot, now_ms);
        changed |= follow(history, entry, sighting, snapshot, now_ms);
    }
    return changed ? NEWS_MAJOR : NEWS_NONE;
}
