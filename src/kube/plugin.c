#include "credential.h"

#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLUGIN_TIMEOUT_MS (5 * MINUTE_MS) /* it may be waiting for someone to sign in */
#define EXIT_POLL_MS 5

/* Returns 0 or an errno. The plugin shares stderr, where it talks to the user. */
static int spawn(const struct plugin *plugin, int output, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    if (!plugin->interactive)
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    const int failure =
        posix_spawnp(child, plugin->arguments[0], &files, &attributes, plugin->arguments, plugin->environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static bool read_to_end(int fd, const struct flag *cancel, int64_t deadline_ms, GString *output)
{
    while (!flag_raised(cancel) && clock_monotonic_ms() < deadline_ms && output->len <= CREDENTIAL_LIMIT) {
        struct pollfd waits[] = { { .fd = fd, .events = POLLIN }, { .fd = cancel->fd, .events = POLLIN } };
        if (poll(waits, G_N_ELEMENTS(waits), FLAG_POLL_MS) <= 0 || waits[0].revents == 0)
            continue;

        char block[4096];
        const ssize_t length = read(fd, block, sizeof block);
        if (length <= 0)
            return length == 0;
        g_string_append_len(output, block, length);
    }
    return false;
}

/* Whether the child ended well in time. It is gone afterwards either way. */
static bool reap(pid_t child, const struct flag *cancel, int64_t deadline_ms)
{
    do {
        int status = 0;
        const pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended != 0)
            return ended == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
    } while (clock_monotonic_ms() < deadline_ms && !flag_wait(cancel, EXIT_POLL_MS));

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return false;
}

static bool capture(const struct plugin *plugin, const struct flag *cancel, GString *output, GError **error)
{
    const char *command = plugin->arguments[0];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail(error, ERROR_UNAVAILABLE, "cannot run the credential plugin %s: %s", command, g_strerror(errno));

    pid_t child = 0;
    const int failure = spawn(plugin, ends[1], &child);
    close(ends[1]);
    const int64_t deadline_ms = clock_monotonic_ms() + PLUGIN_TIMEOUT_MS;
    const bool whole = !failure && read_to_end(ends[0], cancel, deadline_ms, output);
    close(ends[0]);

    if (failure)
        return fail(error, ERROR_FORBIDDEN, "cannot run the credential plugin %s: %s. %s", command, g_strerror(failure),
                    plugin->install_hint ? plugin->install_hint : "Install it, or fix the kubeconfig's exec.command");
    if (!reap(child, cancel, whole ? deadline_ms : 0) || !whole)
        return fail(error, ERROR_FORBIDDEN, "the credential plugin %s failed", command);
    return true;
}

static char *dup_unless_empty(const json_t *root, const char *path)
{
    return json_string_length(json_peek(root, path)) > 0 ? json_dup_text(root, path) : NULL;
}

bool plugin_run(const struct plugin *plugin, const struct flag *cancel, struct credential *out, int64_t *expires_ms,
                GError **error)
{
    g_autoptr(GString) output = g_string_new(NULL);
    if (!capture(plugin, cancel, output, error))
        return false;

    json_auto_t *answer = json_loadb(output->str, output->len, 0, NULL);
    out->token = dup_unless_empty(answer, "status.token");
    out->certificate = dup_unless_empty(answer, "status.clientCertificateData");
    out->key = dup_unless_empty(answer, "status.clientKeyData");
    *expires_ms = clock_parse(json_peek_text(answer, "status.expirationTimestamp"));
    if (!text_equal(json_peek_text(answer, "kind"), "ExecCredential") || (!out->token && !out->certificate))
        return fail(error, ERROR_FORBIDDEN,
                    "the credential plugin %s printed no ExecCredential with a token or a "
                    "certificate",
                    plugin->arguments[0]);
    return true;
}
