/* Writing down how a run stands: its record, and the status, release and message that users read. */
#include "engine.h"

void holder_tell(struct holder *holder, enum standing standing, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_free(holder->message);
    holder->message = text_one_line(message, MESSAGE_LIMIT);
    holder->standing = standing;
}

void holder_annotate(struct upgrade *upgrade, const struct holder *holder, const char *key, const char *current,
                     const char *wanted)
{
    changes_annotate(upgrade->changes, &holder->resource, holder->record, key, current, wanted);
}

bool provider_has_request(const struct upgrade *upgrade, const struct holder *holder)
{
    return holder->group && upgrade->snapshot->installation.provider && holder->progress->k8sd_to;
}

static const char *status_of(enum standing standing)
{
    static const char *const statuses[] = {
        [STANDING_IDLE] = NULL,
        [STANDING_DONE] = STATUS_DONE,
        [STANDING_HELD] = STATUS_IN_PROGRESS,
        [STANDING_WORKING] = STATUS_IN_PROGRESS,
        [STANDING_FAILED] = STATUS_FAILED,
    };
    return statuses[standing];
}

void holder_report(struct upgrade *upgrade, const struct holder *holder, const char *option)
{
    const struct progress *progress = holder->progress;
    holder_annotate(upgrade, holder, CAPSTAN_MESSAGE, progress->message, holder->message);
    if (provider_has_request(upgrade, holder))
        return; /* the status and release are the provider's until it ends */

    /* To the provider a group's release is a standing order, which it would install on every later Machine. */
    const bool is_order = holder->group && upgrade->snapshot->installation.provider;
    holder_annotate(upgrade, holder, K8SD_STATUS, progress->status, status_of(holder->standing));
    holder_annotate(upgrade, holder, K8SD_RELEASE, progress->release,
                    holder->standing == STANDING_DONE && !is_order ? option : NULL);
}

void run_store(struct upgrade *upgrade, const struct holder *holder, const struct run *run)
{
    const struct progress *progress = holder->progress;
    g_autofree char *record = run_format(run);
    if (run_is_step(run))
        holder_annotate(upgrade, holder, CAPSTAN_STEP, progress->step, record);
    else
        holder_annotate(upgrade, holder, CAPSTAN_REQUEST, progress->request, record);

    /* The k8sd key is there exactly while its run is active: it goes at the end, and a retry puts it back. */
    if (run->way == WAY_K8SD && run_active(run) != (progress->k8sd_to != NULL) &&
        !provider_has_request(upgrade, holder))
        holder_annotate(upgrade, holder, K8SD_TO, progress->k8sd_to, run_active(run) ? run->value : NULL);
}
