#include "reconciliation.h"

#include "capstan/base/each.h"

void reconciliation_note_error(struct reconciliation *r, GError *error)
{
    if (!r->error)
        r->error = error;
    else if (error)
        g_error_free(error);
}

void reconciliation_note_verdict(struct reconciliation *r, enum own_condition type, const struct verdict *verdict)
{
    r->verdicts[type] = (struct verdict){ verdict->state, blocker_copy(verdict->blocker) };
    r->decided[type] = &r->verdicts[type];
}

struct snapshot *reconciliation_observe_live(struct reconciliation *r, unsigned parts)
{
    GError *error = NULL;
    if (!r->live)
        r->live = observe(&r->pass, SOURCE_LIVE, &error);
    if (r->live)
        observe_parts(&r->pass, r->live, parts);
    if (r->live && r->live->read_error)
        fail(&error, ERROR_UNAVAILABLE, "%s", r->live->read_error);
    reconciliation_note_error(r, error);
    return r->live;
}

void reconciliation_look_again(struct reconciliation *r, int64_t after_ms)
{
    if (after_ms > 0)
        r->again_ms = r->again_ms > 0 ? MIN(r->again_ms, after_ms) : after_ms;
}

void reconciliation_apply(struct reconciliation *r, const struct changes *changes)
{
    GError *error = NULL;
    changes_apply(&r->pass, changes, r->actor, &error);
    reconciliation_note_error(r, error);
    reconciliation_look_again(r, changes->again_ms);
    if (changes->writes->len > 0)
        g_clear_pointer(&r->live, snapshot_free);
}

bool reconciliation_must_await_lane(struct reconciliation *r, const struct changes *changes)
{
    bool calls_workload = changes->reads->len > 0 || changes->check_reads->len > 0;
    EACH (const struct write, write, changes->writes)
        calls_workload |= write->site == API_WORKLOAD;
    return calls_workload && !pass_enter_lane(&r->pass);
}

void reconciliation_carry_out(struct reconciliation *r, enum topic topic, const struct changes *changes)
{
    if (reconciliation_must_await_lane(r, changes))
        return;
    reconciliation_apply(r, changes);
    if (!r->cached->cluster->paused)
        memory_notice(r->memory, topic, &r->pass, changes, r->actor);
}
