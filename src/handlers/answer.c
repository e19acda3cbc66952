#include "answer.h"

#include "capstan/controller/apply.h"
#include "capstan/engine/decide.h"
#include "capstan/kube/allowance.h"

static const struct hook_response pass_now = { .outcome = HOOK_PASS };
static const struct hook_response defer = { .outcome = HOOK_DEFER };

static struct hook_response hold_take(char *message)
{
    return (struct hook_response){ .outcome = HOOK_HOLD, .message = message };
}

static struct hook_response from_memory(struct call *call, const struct question *question)
{
    if (!call->snapshot || call->snapshot->read_error ||
        !(question->of_every_cluster || engine_manages(call->snapshot)))
        return defer;

    g_autoptr(blocker_t) blocker = question->why_hold(call);
    return blocker && !changes_want_live(call->changes) ? hold_take(g_steal_pointer(&blocker->message)) : defer;
}

static struct hook_response from_live_read(struct call *call, const struct question *question)
{
    /* What went unread may be what makes it Capstan's. A refusal that lasts must not hold others' Clusters, though. */
    if (!question->of_every_cluster && !engine_manages(call->snapshot))
        return api_peek_allowance()->turned_away
                   ? hold_take(g_strdup("Capstan cannot tell yet whether it manages the Cluster: a read has failed"))
                   : pass_now;
    if (call->snapshot->read_error)
        return hold_take(g_strconcat("Capstan cannot read the Cluster's Machines: ", call->snapshot->read_error, NULL));

    g_autoptr(blocker_t) blocker = question->why_hold(call);
    if (!blocker)
        return pass_now;

    /* If the write loses a race, Cluster API's next call makes it. */
    g_autoptr(GError) error = NULL;
    if (!changes_apply(call->pass, call->changes, &(struct actor){ 0 }, &error) && !error_is(error, ERROR_CONFLICT))
        return hold_take(g_strconcat("Capstan cannot record the step: ", error->message, NULL));
    return hold_take(g_steal_pointer(&blocker->message));
}

static struct hook_response observe_and_answer(struct cache *cache, const struct question *question,
                                               const char *namespace, const char *name, const char *argument,
                                               enum hook_thread thread)
{
    g_auto(pass_t) pass = pass_begin(cache, namespace, name);
    if (!pass_serves(&pass))
        return question->of_every_cluster ? hold_take(g_strdup("this Capstan does not serve that namespace"))
                                          : pass_now;

    g_autoptr(GError) error = NULL;
    g_autoptr(changes_t) changes = changes_new();
    g_autoptr(snapshot_t) snapshot = observe(&pass, thread == HOOK_ON_LOOP ? SOURCE_CACHE : SOURCE_LIVE, &error);
    struct call call = { .pass = &pass, .snapshot = snapshot, .argument = argument, .changes = changes };
    if (snapshot)
        observe_parts(&pass, snapshot, PART_MACHINES);

    if (thread == HOOK_ON_LOOP)
        return from_memory(&call, question);
    if (snapshot)
        return from_live_read(&call, question);
    if (!error_is(error, ERROR_NOT_FOUND))
        return hold_take(g_strconcat("Capstan cannot read the Cluster: ", error->message, NULL));
    return question->passes_if_absent ? pass_now
                                      : hold_take(g_strdup_printf("Cluster %s/%s does not exist", namespace, name));
}

/* Cluster API asks again after a hold. To wait out a 429 here would tie up one of its threads, and one of ours. */
struct hook_response answer(struct cache *cache, const struct question *question, const char *namespace,
                            const char *name, const char *argument, enum hook_thread thread)
{
    struct allowance allowance = { .deadline_ms = INT64_MAX, .hurried = true };
    api_allow(&allowance);
    const struct hook_response response = observe_and_answer(cache, question, namespace, name, argument, thread);
    api_allow(NULL);
    return response;
}
