/* Callers turned away. Each is counted, but a reason is logged once a minute, so a flood cannot fill the log. */
#pragma once

#include <stdint.h>

enum refusal {
    REFUSAL_TLS,
    REFUSAL_PROTOCOL,
    REFUSAL_PATH,
    REFUSAL_METHOD,
    REFUSAL_HEADER_SIZE,
    REFUSAL_BODY_SIZE,
    REFUSAL_BUFFERS,
    REFUSAL_BACKLOG,
    REFUSAL_CONNECTIONS,
    REFUSAL_SLOW,
    REFUSAL_COUNT,
};

struct refusals {
    int64_t quiet_until_ms[REFUSAL_COUNT];
};

void refusal_note(struct refusals *refusals, enum refusal reason, const char *peer, const char *why);
