#include "refusal.h"

#include "capstan/base/clock.h"
#include "capstan/base/log.h"
#include "capstan/base/metrics.h"

static const char *const labels[REFUSAL_COUNT] = {
    [REFUSAL_TLS] = "tls",         [REFUSAL_PROTOCOL] = "protocol",       [REFUSAL_PATH] = "path",
    [REFUSAL_METHOD] = "method",   [REFUSAL_HEADER_SIZE] = "header_size", [REFUSAL_BODY_SIZE] = "body_size",
    [REFUSAL_BUFFERS] = "buffers", [REFUSAL_BACKLOG] = "backlog",         [REFUSAL_CONNECTIONS] = "connections",
    [REFUSAL_SLOW] = "slow",
};

void refusal_note(struct refusals *refusals, enum refusal reason, const char *peer, const char *why)
{
    metric_add(METRIC_REFUSALS, LABELS(labels[reason]), 1);

    const int64_t now_ms = clock_monotonic_ms();
    if (now_ms < refusals->quiet_until_ms[reason])
        return;
    refusals->quiet_until_ms[reason] = now_ms + MINUTE_MS;
    log_warning(NULL, "refused a caller at %s: %s", peer, why);
}
