#include "tls.h"

#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/metrics.h"
#include "capstan/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILE_LIMIT_BYTES = 1 << 20,
};

struct tls {
    char *cert_path;
    char *key_path;
    char *ca_path;
    SSL_CTX *context;
    char *seen; /* a digest of the files as last read, good or bad, or the reason why they could not be read */
};

typedef struct {
    GString *cert;
    GString *key;
    GString *ca;
} Files;

typedef STACK_OF(X509) Certificates;

static void wipe(GString *text)
{
    OPENSSL_cleanse(text->str, text->allocated_len);
    g_string_free(text, true);
}

static void files_clear(Files *files)
{
    g_clear_pointer(&files->cert, wipe);
    g_clear_pointer(&files->key, wipe);
    g_clear_pointer(&files->ca, wipe);
}

static void certificates_free(Certificates *certificates)
{
    sk_X509_pop_free(certificates, X509_free);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Files, files_clear)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Certificates, certificates_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)

static GString *read_open_file(int fd, const char *path, GError **error)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > FILE_LIMIT_BYTES) {
        fail(error, ERROR_INVALID, "%s must be a PEM file of at most 1 MiB", path);
        return NULL;
    }

    GString *text = g_string_sized_new((size_t)status.st_size);
    const ssize_t length = read(fd, text->str, (size_t)status.st_size);
    if (length >= 0) {
        g_string_set_size(text, (size_t)length);
        return text;
    }
    fail(error, ERROR_INVALID, "cannot read %s: %s", path, g_strerror(errno));
    wipe(text);
    return NULL;
}

static GString *read_file(const char *path, GError **error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        fail(error, ERROR_INVALID, "cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }
    GString *text = read_open_file(fd, path, error);
    close(fd);
    return text;
}

static bool files_read(const struct tls *tls, Files *files, GError **error)
{
    files->cert = read_file(tls->cert_path, error);
    files->key = files->cert ? read_file(tls->key_path, error) : NULL;
    if (!files->key || !tls->ca_path)
        return files->key != NULL;
    files->ca = read_file(tls->ca_path, error);
    return files->ca != NULL;
}

static char *files_digest(const Files *files)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    const GString *parts[] = { files->cert, files->key, files->ca };
    for (size_t i = 0; i < G_N_ELEMENTS(parts) && parts[i]; i++)
        g_checksum_update(sum, (const guchar *)parts[i]->str, (gssize)parts[i]->len + 1);
    return g_strdup(g_checksum_get_string(sum));
}

static const char *openssl_reason_peek(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return reason ? reason : "unknown error";
}

static Certificates *parse_certificates(const GString *pem, const char *path, GError **error)
{
    g_autoptr(BIO) input = BIO_new_mem_buf(pem->str, (int)pem->len);
    g_autoptr(Certificates) certificates = sk_X509_new_null();
    for (X509 *certificate; (certificate = PEM_read_bio_X509(input, NULL, NULL, "")) != NULL;)
        sk_X509_push(certificates, certificate);

    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        fail(error, ERROR_INVALID, "%s holds a damaged certificate: %s", path, openssl_reason_peek());
    else if (sk_X509_num(certificates) == 0)
        fail(error, ERROR_INVALID, "%s holds no PEM certificate", path);
    else
        return g_steal_pointer(&certificates);
    return NULL;
}

static int64_t expiry_ms(const X509 *certificate)
{
    struct tm expiry = { 0 };
    ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry);
    return timegm(&expiry) * SECOND_MS;
}

static bool use_pair(SSL_CTX *context, const struct tls *tls, const Files *files, GError **error)
{
    g_autoptr(Certificates) chain = parse_certificates(files->cert, tls->cert_path, error);
    if (!chain)
        return false;
    X509 *leaf = sk_X509_value(chain, 0);
    if (expiry_ms(leaf) < clock_now_ms()) {
        g_autofree char *when = clock_format(expiry_ms(leaf));
        return fail(error, ERROR_INVALID, "the certificate in %s expired at %s: renew it", tls->cert_path, when);
    }

    /* The empty passphrase keeps OpenSSL from asking for one on the terminal. */
    g_autoptr(BIO) input = BIO_new_mem_buf(files->key->str, (int)files->key->len);
    g_autoptr(EVP_PKEY) key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
    if (!key)
        return fail(error, ERROR_INVALID, "%s holds no unencrypted PEM private key", tls->key_path);
    if (X509_check_private_key(leaf, key) != 1)
        return fail(error, ERROR_INVALID, "the key in %s does not match the certificate in %s", tls->key_path,
                    tls->cert_path);

    bool usable = SSL_CTX_use_certificate(context, leaf) == 1 && SSL_CTX_use_PrivateKey(context, key) == 1;
    for (int i = 1; usable && i < sk_X509_num(chain); i++)
        usable = SSL_CTX_add1_chain_cert(context, sk_X509_value(chain, i)) == 1;
    return usable || fail(error, ERROR_INVALID, "cannot serve with %s: %s", tls->cert_path, openssl_reason_peek());
}

static bool require_client_certificate(SSL_CTX *context, const GString *pem, const char *path, GError **error)
{
    g_autoptr(Certificates) authorities = parse_certificates(pem, path, error);
    if (!authorities)
        return false;

    X509_STORE *store = SSL_CTX_get_cert_store(context);
    for (int i = 0; i < sk_X509_num(authorities); i++)
        if (X509_STORE_add_cert(store, sk_X509_value(authorities, i)) != 1)
            return fail(error, ERROR_INVALID, "cannot trust %s: %s", path, openssl_reason_peek());
    /* As in Go, every certificate in the file is an anchor, an intermediate too. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return true;
}

/* HTTP/1.1 is agreed to only so that its refusal can be put in words. */
static int choose_protocol(SSL *ssl G_GNUC_UNUSED, const unsigned char **out, unsigned char *out_length,
                           const unsigned char *offered, unsigned int offered_length, void *unused G_GNUC_UNUSED)
{
    static const unsigned char ours[] = "\x02h2\x08http/1.1";
    const int result =
        SSL_select_next_proto((unsigned char **)out, out_length, ours, sizeof ours - 1, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *context_new(const struct tls *tls, const Files *files, GError **error)
{
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_server_method());
    /* RFC 9113 section 9.2: TLS 1.2 or later, with ephemeral keys and AEAD, and no renegotiation. */
    if (!context || SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") != 1) {
        fail(error, ERROR_INVALID, "cannot set up TLS: %s", openssl_reason_peek());
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    /* No resumption: each connection is checked against the files of the moment. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);

    if (!use_pair(context, tls, files, error))
        return NULL;
    if (files->ca && !require_client_certificate(context, files->ca, tls->ca_path, error))
        return NULL;
    return g_steal_pointer(&context);
}

/* Whether new files were taken up. Files that are as they were last time give false and no error. */
static bool load_if_changed(struct tls *tls, GError **error)
{
    g_auto(Files) files = { 0 };
    g_autoptr(GError) unreadable = NULL;
    const bool whole = files_read(tls, &files, &unreadable);
    g_autofree char *seen = whole ? files_digest(&files) : g_strdup(unreadable->message);
    if (text_equal(seen, tls->seen))
        return false;
    g_free(tls->seen);
    tls->seen = g_steal_pointer(&seen);
    if (!whole)
        return fail(error, ERROR_INVALID, "%s", unreadable->message);

    SSL_CTX *context = context_new(tls, &files, error);
    ERR_clear_error();
    if (!context)
        return false;
    SSL_CTX_free(tls->context);
    tls->context = context;
    metric_set(METRIC_CERTIFICATE_EXPIRY, NO_LABELS, (double)expiry_ms(SSL_CTX_get0_certificate(context)) / SECOND_MS);
    return true;
}

struct tls *tls_new(const char *cert_dir, const char *client_ca_file, GError **error)
{
    if (!cert_dir || *cert_dir == '\0') {
        fail(error, ERROR_INVALID, "--webhook-cert-dir must name the directory that holds tls.crt and tls.key");
        return NULL;
    }

    struct tls *tls = g_new0(struct tls, 1);
    tls->cert_path = g_build_filename(cert_dir, "tls.crt", NULL);
    tls->key_path = g_build_filename(cert_dir, "tls.key", NULL);
    tls->ca_path = g_strdup(client_ca_file);
    if (!load_if_changed(tls, error))
        g_clear_pointer(&tls, tls_free);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_CTX_free(tls->context);
    g_free(tls->cert_path);
    g_free(tls->key_path);
    g_free(tls->ca_path);
    g_free(tls->seen);
    g_free(tls);
}

void tls_reload(struct tls *tls)
{
    g_autoptr(GError) error = NULL;
    if (load_if_changed(tls, &error))
        log_info(NULL, "reloaded the serving certificate%s", tls->ca_path ? " and the client CA" : "");
    else if (error)
        log_error(NULL, "keeping the certificate in use: %s", error->message);
}

SSL *tls_accept(const struct tls *tls, int fd)
{
    SSL *ssl = SSL_new(tls->context);
    if (!ssl || SSL_set_fd(ssl, fd) != 1) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_accept_state(ssl);
    return ssl;
}

bool tls_chose_http2(const SSL *ssl)
{
    const unsigned char *protocol = NULL;
    unsigned int length = 0;
    SSL_get0_alpn_selected(ssl, &protocol, &length);
    return length == 2 && memcmp(protocol, "h2", 2) == 0;
}
