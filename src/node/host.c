#include "host.h"

#include "capstan/base/error.h"
#include "capstan/base/text.h"
#include "capstan/node/node.h"

#include <errno.h>
#include <fcntl.h>
#include <nss.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const trust_stores[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Flatcar, and Capstan's image */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/etc/ssl/cert.pem",
};

static char *image_authorities;

bool host_fail(GError **error, const char *verb, const char *path)
{
    return fail(error, ERROR_INVALID, "cannot %s %s: %s", verb, path, g_strerror(errno));
}

bool node_enter(const char *root, GError **error)
{
    g_file_get_contents(trust_stores[0], &image_authorities, NULL, NULL);
    /* These two are built into the C library. The node's other modules were made for another one. */
    __nss_configure_lookup("hosts", "files dns");
    if (chroot(root) != 0 || chdir("/") != 0)
        return host_fail(error, "enter the node's root at", root);
    g_setenv("PATH", HOST_PATH, true);
    return true;
}

char *host_read_authorities(GError **error)
{
    const char *chosen = g_getenv("SSL_CERT_FILE");
    g_autofree char *added = NULL;
    if (chosen && *chosen && !g_file_get_contents(chosen, &added, NULL, NULL)) {
        fail(error, ERROR_INVALID, "cannot read SSL_CERT_FILE %s; it must be a file on the node", chosen);
        return NULL;
    }
    g_autofree char *store = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(trust_stores) && !store; i++)
        g_file_get_contents(trust_stores[i], &store, NULL, NULL);
    return g_strconcat(store ? store : text_or_empty(image_authorities), "\n", added, NULL);
}

bool host_run(const char *const *argv, char **out_text, GError **error)
{
    int status = 0;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, out_text, NULL, &status, error))
        return false;
    if (out_text)
        g_strstrip(*out_text);
    if (WIFSIGNALED(status))
        return fail(error, ERROR_UNAVAILABLE, "%s %s was ended by signal %d", argv[0], argv[1], WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ||
           fail(error, ERROR_INVALID, "%s %s failed with status %d", argv[0], argv[1], WEXITSTATUS(status));
}

bool host_flush(const char *directory, int (*flush)(int fd), GError **error)
{
    const int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return host_fail(error, "open", directory);
    const bool flushed = flush(fd) == 0 || host_fail(error, "flush", directory);
    close(fd);
    return flushed;
}
