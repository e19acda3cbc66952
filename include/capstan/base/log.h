/* One line per message on stderr. `cluster` is "namespace/name", or NULL for the process itself. Thread-safe. */
#pragma once

#include <glib.h>

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
};

/* Call before starting threads. Debug lines appear from verbosity 1. */
void log_configure(enum log_format format, int verbosity);

/* For a program that keeps no log: until log_configure, warnings and errors go to `tell`, and the rest nowhere. */
void log_divert(void (*tell)(const char *message));

void log_debug(const char *cluster, const char *format, ...) G_GNUC_PRINTF(2, 3);
void log_info(const char *cluster, const char *format, ...) G_GNUC_PRINTF(2, 3);
void log_warning(const char *cluster, const char *format, ...) G_GNUC_PRINTF(2, 3);
void log_error(const char *cluster, const char *format, ...) G_GNUC_PRINTF(2, 3);
