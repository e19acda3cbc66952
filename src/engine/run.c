#include "engine.h"

#include "capstan/base/json.h"

static const char *const way_names[] = {
    [WAY_K8SD] = "k8sd",
    [WAY_CAPSTAN] = "capstan",
    [WAY_TOPOLOGY] = "topology",
    [WAY_ROLLOUT] = "rollout",
};

static const char *const state_names[] = {
    [RUN_ACTIVE] = STATUS_IN_PROGRESS,
    [RUN_FAILED] = STATUS_FAILED,
    [RUN_DONE] = STATUS_DONE,
};

static int index_of(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(names[i], name))
            return (int)i;
    return -1;
}

/* NULL if there is no record, or none that can be read. */
static struct run *run_parse(const char *text)
{
    json_auto_t *record = text ? json_loads(text, 0, NULL) : NULL;
    const int way = index_of(way_names, G_N_ELEMENTS(way_names), json_peek_text(record, "way"));
    const int state = index_of(state_names, G_N_ELEMENTS(state_names), json_peek_text(record, "state"));
    if (way < 0 || state < 0 || !json_peek_text(record, "id") || !json_peek_text(record, "value"))
        return NULL;

    struct run *run = g_new(struct run, 1);
    *run = (struct run){
        .way = (enum way)way,
        .state = (enum run_state)state,
        .id = json_dup_text(record, "id"),
        .value = json_dup_text(record, "value"),
        .retry = json_dup_text(record, "retry"),
        .spent = json_dup_text(record, "spent"),
    };
    return run;
}

char *run_format(const struct run *run)
{
    /* An ended run is remembered only so that a value of capstan/in-place-upgrade-to is carried out once. */
    const bool ended = run->state == RUN_DONE || run->turn == TURN_CANCEL;
    const char *carried_out = run->way == WAY_CAPSTAN && run->state == RUN_DONE ? run->value : run->spent;
    if (ended && !carried_out)
        return NULL;

    json_auto_t *record =
        ended ? json_pack("{ss ss ss ss}", "id", run->id, "way", way_names[WAY_CAPSTAN], "value", carried_out, "state",
                          STATUS_DONE)
              : json_pack("{ss ss ss ss ss* ss*}", "id", run->id, "way", way_names[run->way], "value", run->value,
                          "state", state_names[run->state], "retry", run->retry, "spent", run->spent);
    return json_to_text(record);
}

bool retry_asked(const char *retry, const char *at_failure)
{
    return retry && !text_equal(retry, at_failure);
}

static void resume_if_asked(struct run *run, const char *retry)
{
    if (run->state != RUN_FAILED || !retry_asked(retry, run->retry))
        return;
    run->state = RUN_ACTIVE;
    run->turn = TURN_RESUME;
    g_clear_pointer(&run->retry, g_free);
}

/* Without stray spaces, and cut so that the record fits an annotation but the option is still refused as too long. */
static char *tidy(const char *value)
{
    if (!value)
        return NULL;
    g_autofree char *stripped = g_strstrip(g_strdup(value));
    return text_one_line(stripped, 2 * (size_t)OPTION_LIMIT);
}

static struct run *run_begin(enum way way, const char *value, const char *id)
{
    struct run *run = g_new(struct run, 1);
    *run = (struct run){ .way = way, .turn = TURN_BEGIN, .id = g_strdup(id), .value = g_strdup(value) };
    return run;
}

static struct run *run_begin_request(enum way way, const char *value, const char *spent, int64_t now_ms)
{
    g_autofree char *time = clock_format(now_ms);
    g_autofree char *hash = text_hash(value, 8);
    g_autofree char *id = g_strconcat(time, "-", hash, NULL);
    struct run *run = run_begin(way, value, id);
    run->spent = g_strdup(spent);
    return run;
}

static bool is_active_as(const struct run *run, enum way way, const char *value)
{
    return run && run->way == way && run->state == RUN_ACTIVE && text_equal(run->value, value);
}

static bool has_seen(const struct run *run, const char *capstan_value)
{
    return run && text_equal(run->way == WAY_CAPSTAN ? run->value : run->spent, capstan_value);
}

struct run *run_requested(const struct progress *progress, bool k8sd_is_ours, const char *retry, int64_t now_ms)
{
    g_autofree char *k8sd = k8sd_is_ours ? tidy(progress->k8sd_to) : NULL;
    g_autofree char *capstan = tidy(progress->capstan_to);
    g_autoptr(run_t) run = run_parse(progress->request);
    if (run && run_is_step(run))
        g_clear_pointer(&run, run_free);

    /* The k8sd key is set by hand, so it comes before the one that Git keeps there. */
    if (k8sd)
        return is_active_as(run, WAY_K8SD, k8sd) ? g_steal_pointer(&run)
                                                 : run_begin_request(WAY_K8SD, k8sd, capstan, now_ms);
    if (capstan && !has_seen(run, capstan))
        return run_begin_request(WAY_CAPSTAN, capstan, NULL, now_ms);
    if (!run || run->state == RUN_DONE)
        return NULL;

    /* A failure takes the k8sd key off, so the status stands in for it: removing that is the cancel. */
    const bool stands = run->way == WAY_CAPSTAN
                            ? capstan != NULL
                            : run->state == RUN_FAILED && text_equal(progress->status, STATUS_FAILED);
    if (stands)
        resume_if_asked(run, retry);
    else
        run->turn = TURN_CANCEL;
    return g_steal_pointer(&run);
}

struct run *run_of_step(const struct progress *progress, const char *retry)
{
    if (!progress->step)
        return NULL;

    struct version version;
    struct run *run = run_parse(progress->step);
    if (run && run_is_step(run) && run->state != RUN_DONE && version_parse(run->value, &version)) {
        resume_if_asked(run, retry);
        return run;
    }
    run_free(run);
    run = run_begin_step(WAY_TOPOLOGY, "a version that cannot be read");
    run->turn = TURN_CANCEL;
    return run;
}

struct run *run_begin_step(enum way way, const char *version)
{
    return run_begin(way, version, version);
}

bool run_active(const struct run *run)
{
    return run && run->state == RUN_ACTIVE && run->turn != TURN_CANCEL;
}

void run_free(struct run *run)
{
    if (!run)
        return;
    g_free(run->id);
    g_free(run->value);
    g_free(run->retry);
    g_free(run->spent);
    g_free(run);
}
