/* The node's programs and files, after node_enter. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define HOST_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Without a shell. The output goes to the log, or, trimmed and even after a failure, to *out_text. A program that a
 * signal ended is ERROR_UNAVAILABLE. */
bool host_run(const char *const *argv, char **out_text, GError **error);

/* `flush` is fsync, or syncfs for the directory's whole file system. */
bool host_flush(const char *directory, int (*flush)(int fd), GError **error);

/* Sets "cannot VERB PATH: what errno says", and returns false. */
bool host_fail(GError **error, const char *verb, const char *path);

/* The CA certificates to trust, in PEM: the node's, or the image's if it has none, and those in $SSL_CERT_FILE. */
char *host_read_authorities(GError **error);
