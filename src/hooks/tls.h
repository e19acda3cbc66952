/* The serving certificate and the client CA, kept in step with their files. */
#pragma once

#include <glib.h>
#include <openssl/ssl.h>
#include <stdbool.h>

struct tls;

/* `client_ca_file` may be NULL. */
struct tls *tls_new(const char *cert_dir, const char *client_ca_file, GError **error);
void tls_free(struct tls *tls);

/* Takes up changed files. Bad ones are logged once, and the last good ones stay in use. */
void tls_reload(struct tls *tls);

/* The server's side of a new connection, or NULL. It outlives any reload. */
SSL *tls_accept(const struct tls *tls, int fd);

bool tls_chose_http2(const SSL *ssl);
