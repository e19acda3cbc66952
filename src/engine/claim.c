#include "capstan/engine/claim.h"

#include "capstan/base/clock.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

static const char *const phase_names[] = {
    [PHASE_DRAINING] = "draining",
    [PHASE_STARTING] = "starting",
    [PHASE_EXECUTING] = "executing",
    [PHASE_FAILED] = "failed",
};

static enum phase phase_named(const char *name)
{
    enum phase phase = PHASE_DRAINING;
    while (phase < PHASE_FAILED && !text_equal(name, phase_names[phase]))
        phase++;
    return phase;
}

struct claim *claim_parse(const char *text)
{
    if (!text)
        return NULL;

    json_auto_t *record = json_loads(text, 0, NULL);
    struct claim *claim = g_new(struct claim, 1);
    *claim = (struct claim){
        .run = json_dup_text(record, "run"),
        .option = json_dup_text(record, "option"),
        .job = json_dup_text(record, "job"),
        .version = json_dup_text(record, "version"),
        .from = json_dup_text(record, "from"),
        .failure = json_dup_text(record, "failure"),
        .retry = json_dup_text(record, "retry"),
        .heartbeat = json_dup_text(record, "heartbeat"),
        .phase = phase_named(json_peek_text(record, "phase")),
        .drain = !json_is_false(json_peek(record, "drain")),
        .first = json_is_true(json_peek(record, "first")),
        .since_ms = clock_parse(json_peek_text(record, "since")),
        .ready_ms = clock_parse(json_peek_text(record, "ready")),
        .timeout_ms = CLAMP(json_integer_or(record, "timeoutMs", 0), 0, G_MAXINT64 / 2),
    };
    if (!claim->run || (claim->job ? !claim->version : !claim->option)) {
        g_clear_pointer(&claim->run, g_free);
        claim->phase = PHASE_FAILED;
    }
    if (claim->phase == PHASE_FAILED && !claim->failure)
        claim->failure = g_strdup("its capstan/claim annotation cannot be read");
    return claim;
}

char *claim_format(const struct claim *claim)
{
    g_autofree char *since = clock_format(claim->since_ms);
    json_auto_t *record =
        json_pack("{ss* ss* ss* ss* ss* ss* ss* ss* ss sb sb ss sI}", "run", claim->run, "option", claim->option, "job",
                  claim->job, "version", claim->version, "from", claim->from, "failure", claim->failure, "retry",
                  claim->retry, "heartbeat", claim->heartbeat, "phase", phase_names[claim->phase], "drain",
                  claim->drain, "first", claim->first, "since", since, "timeoutMs", (json_int_t)claim->timeout_ms);
    g_autofree char *ready = claim->ready_ms ? clock_format(claim->ready_ms) : NULL;
    if (ready)
        json_object_set_new(record, "ready", json_string(ready));
    return json_to_text(record);
}

void claim_free(struct claim *claim)
{
    if (!claim)
        return;
    g_free(claim->run);
    g_free(claim->option);
    g_free(claim->job);
    g_free(claim->version);
    g_free(claim->from);
    g_free(claim->failure);
    g_free(claim->retry);
    g_free(claim->heartbeat);
    g_free(claim);
}
