/* What the servers take from a caller. docs/limits.md says what happens past each. */
#pragma once

enum {
    LIMIT_BODY_BYTES = 8 << 20,
    LIMIT_HEADER_BYTES = 16 << 10,
    LIMIT_JSON_DEPTH = 128,
    LIMIT_JSON_VALUES = 250000,
    LIMIT_VERSION_BYTES = 256,
    LIMIT_MESSAGE_BYTES = 2048,

    LIMIT_CONNECTIONS = 256,
    LIMIT_STREAMS = 100,             /* on one connection */
    LIMIT_BUFFERED_BYTES = 32 << 20, /* requests still arriving and answers not yet taken, over all connections */
    LIMIT_CONTINUATIONS = 8,
    LIMIT_RESET_BURST = 1000,
    LIMIT_RESETS_PER_SECOND = 33,
    LIMIT_PLAIN_CONNECTIONS = 64, /* on the health port, and on the metrics port */

    LIMIT_WORKERS = 12,
    LIMIT_NAMESPACE_WORKERS = 8, /* for the calls about one namespace, so that those of others need not wait */
    LIMIT_BACKLOG_CALLS = 1024,  /* waiting for a worker, or with one */
    LIMIT_BACKLOG_BYTES = 64 << 20,

    LIMIT_SLOW_MS = 10000, /* for each of: the handshake, sending a request, taking an answer */
    LIMIT_IDLE_MS = 30000,
    LIMIT_DISMISSED_MS = 2000, /* for a caller without a call to confirm a GOAWAY */
    LIMIT_STOP_MS = 10000,
};
