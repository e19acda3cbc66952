#include "mirror.h"

#include "host.h"

#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"

#include <curl/curl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    ATTEMPTS = 3,
    REDIRECT_LIMIT = 10,
    CONNECT_SECONDS = 15,
    STALL_BYTES_PER_SECOND = 1024,
    STALL_SECONDS = 30,
    FILE_SECONDS = 15 * 60,
};

struct mirror {
    CURL *easy;
    char *directory; /* a URL that ends in a slash */
    char *shown;     /* the same without credentials */
};

struct download {
    CURL *easy;
    int fd;
    const char *place;
    gint64 limit;
    gint64 size;
    bool was_secure;
    GError *error; /* why a callback ended it */
    char detail[CURL_ERROR_SIZE];
};

/* The kernel's name, as Go and so Kubernetes have it. */
static const char *architecture(const char *machine)
{
    if (text_equal(machine, "x86_64"))
        return "amd64";
    return text_equal(machine, "aarch64") ? "arm64" : machine;
}

/* Up to the last "@", since a password that was not escaped can hold anything. */
static char *without_credentials(const char *url)
{
    const char *at = strrchr(url, '@');
    return at ? g_strdup_printf("%.*s//%s", (int)strcspn(url, "/"), url, at + 1) : g_strdup(url);
}

/* A disk that is filled even for a moment can stop etcd. */
static bool check_room(struct download *download)
{
    curl_off_t announced = -1;
    curl_easy_getinfo(download->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    struct statvfs disk;
    if (announced < 0 || fstatvfs(download->fd, &disk) != 0 || disk.f_blocks == 0)
        return true;
    const guint64 room = (guint64)disk.f_bavail * disk.f_frsize;
    return (guint64)announced <= room ||
           fail(&download->error, ERROR_INVALID,
                "no space left in %s: it needs %" G_GINT64_FORMAT " bytes, and %" G_GUINT64_FORMAT " are free",
                download->place, (gint64)announced, room);
}

static size_t on_body(char *bytes, G_GNUC_UNUSED size_t one, size_t length, void *context)
{
    struct download *download = context;
    if (download->size == 0 && !check_room(download))
        return CURL_WRITEFUNC_ERROR;
    if ((gint64)length > download->limit - download->size) {
        download->size = download->limit + 1;
        return CURL_WRITEFUNC_ERROR;
    }
    for (size_t done = 0; done < length;) {
        const ssize_t written = pwrite(download->fd, bytes + done, length - done, download->size);
        if (written < 0) {
            host_fail(&download->error, "write to", download->place);
            return CURL_WRITEFUNC_ERROR;
        }
        done += (size_t)written;
        download->size += written;
    }
    return length;
}

/* Before each request of a chain of redirects. */
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libcurl's
static int on_request(void *context, G_GNUC_UNUSED char *peer, G_GNUC_UNUSED char *local, G_GNUC_UNUSED int peer_port,
                      G_GNUC_UNUSED int local_port)
{
    struct download *download = context;
    const char *url = NULL;
    curl_easy_getinfo(download->easy, CURLINFO_EFFECTIVE_URL, &url);
    const bool secure = text_equal(g_uri_peek_scheme(text_or_empty(url)), "https");
    if (download->was_secure && !secure) {
        fail(&download->error, ERROR_INVALID, "it redirects from https to http");
        return CURL_PREREQFUNC_ABORT;
    }
    download->was_secure = secure;
    return CURL_PREREQFUNC_OK;
}

static void set_options(CURL *easy, const char *authorities)
{
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "capstan/" CAPSTAN_VERSION);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https"); /* for redirects too */
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)REDIRECT_LIMIT);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1); /* a retry gets a new connection */
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 512L * 1024);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, (long)STALL_BYTES_PER_SECOND);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)FILE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_request);
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    const struct curl_blob blob = { (void *)authorities, strlen(authorities), CURL_BLOB_COPY };
    curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO_BLOB, &blob);
}

struct mirror *mirror_new(const char *url, const char *version, GError **error)
{
    g_autofree char *authorities = host_read_authorities(error);
    if (!authorities)
        return NULL;
    /* libcurl reads this one in lower case only. */
    if (g_getenv("HTTP_PROXY"))
        g_setenv("http_proxy", g_getenv("HTTP_PROXY"), false);

    struct utsname system;
    uname(&system);
    g_autofree char *segment = g_uri_escape_string(version, "+", false);
    struct mirror *mirror = g_new(struct mirror, 1);
    mirror->directory = g_strdup_printf("%s/%s/bin/linux/%s/", url, segment, architecture(system.machine));
    mirror->shown = without_credentials(mirror->directory);
    mirror->easy = curl_easy_init();
    if (!mirror->easy)
        g_error("out of memory");
    set_options(mirror->easy, authorities);
    return mirror;
}

void mirror_free(struct mirror *mirror)
{
    if (!mirror)
        return;
    curl_easy_cleanup(mirror->easy);
    g_free(mirror->directory);
    g_free(mirror->shown);
    g_free(mirror);
}

/* libcurl's own details can quote a URL, so only those about a certificate are passed on. */
static GError *explain(struct download *download, CURLcode code)
{
    long status = 0, proxy_status = 0;
    curl_easy_getinfo(download->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(download->easy, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
    GError *cause = NULL;
    if (download->error)
        return download->error;
    if (code == CURLE_FILESIZE_EXCEEDED || download->size > download->limit)
        fail(&cause, ERROR_INVALID, "it is larger than %" G_GINT64_FORMAT " bytes", download->limit);
    else if (proxy_status >= 300)
        fail(&cause, proxy_status >= 500 ? ERROR_UNAVAILABLE : ERROR_INVALID, "the proxy answered HTTP %ld",
             proxy_status);
    else if (code == CURLE_HTTP_RETURNED_ERROR)
        fail(&cause, status >= 500 || status == 429 ? ERROR_UNAVAILABLE : ERROR_INVALID, "HTTP %ld%s", status,
             status == 404 ? ", the file is missing" : "");
    else if (code == CURLE_PEER_FAILED_VERIFICATION)
        fail(&cause, ERROR_INVALID, "%s; the node's trust store, or SSL_CERT_FILE, must hold the CA", download->detail);
    else if (code == CURLE_UNSUPPORTED_PROTOCOL)
        fail(&cause, ERROR_INVALID, "it leads to something other than http or https");
    else if (code == CURLE_PARTIAL_FILE || download->size > 0)
        fail(&cause, ERROR_UNAVAILABLE, "cut off after %" G_GINT64_FORMAT " bytes (%s)", download->size,
             curl_easy_strerror(code));
    else
        fail(&cause, ERROR_UNAVAILABLE, "%s", curl_easy_strerror(code));
    return cause;
}

bool mirror_fetch(struct mirror *mirror, const char *name, int fd, const char *place, gint64 limit, GError **error)
{
    g_autofree char *url = g_strconcat(mirror->directory, name, NULL);
    curl_easy_setopt(mirror->easy, CURLOPT_URL, url);
    curl_easy_setopt(mirror->easy, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)limit);
    for (int attempt = 1;; attempt++) {
        if (ftruncate(fd, 0) != 0)
            return host_fail(error, "write to", place);
        struct download download = { .easy = mirror->easy, .fd = fd, .place = place, .limit = limit };
        curl_easy_setopt(mirror->easy, CURLOPT_WRITEDATA, &download);
        curl_easy_setopt(mirror->easy, CURLOPT_PREREQDATA, &download);
        curl_easy_setopt(mirror->easy, CURLOPT_ERRORBUFFER, download.detail);
        const CURLcode code = curl_easy_perform(mirror->easy);
        curl_easy_setopt(mirror->easy, CURLOPT_ERRORBUFFER, (char *)NULL);
        if (code == CURLE_OK)
            return true;

        g_autoptr(GError) cause = explain(&download, code);
        if (attempt == ATTEMPTS || !error_is(cause, ERROR_UNAVAILABLE))
            return fail(error, ERROR_INVALID, "cannot fetch %s%s: %s", mirror->shown, name, cause->message);
        log_warning(NULL, "fetching %s again: %s", name, cause->message);
        sleep((unsigned)attempt);
    }
}
