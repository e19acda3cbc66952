/* Looks at the node, fetches and checks everything, and only then carries out the plan. */
#include "binary.h"
#include "cluster.h"
#include "host.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/node/node.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define KUBELET_DIR "/var/lib/kubelet"
#define KUBELET_FLAGS KUBELET_DIR "/kubeadm-flags.env"
#define DELETED " (deleted)"

/* Its directory in /proc. */
static char *find_kubelet(GError **error)
{
    g_autofree char *said = NULL;
    if (!host_run((const char *const[]){ "systemctl", "show", "--property=MainPID", "--value", "kubelet", NULL }, &said,
                  error))
        return NULL;
    if (g_ascii_string_to_unsigned(said, 10, 1, G_MAXINT, NULL, NULL))
        return g_strconcat("/proc/", said, NULL);
    fail(error, ERROR_INVALID, "the systemd unit kubelet is not running; for such a node use the job executor");
    return NULL;
}

/* The file behind any links: the unit may name that, and not the link. */
static char *find_kubelet_file(const char *bin_dir, const char *kubelet, GError **error)
{
    g_autofree char *exe = g_build_filename(kubelet, "exe", NULL);
    g_autofree char *running = g_file_read_link(exe, error);
    if (!running)
        return NULL;
    if (g_str_has_suffix(running, DELETED)) /* an earlier attempt has replaced it */
        running[strlen(running) - strlen(DELETED)] = '\0';

    g_autofree char *named = g_build_filename(bin_dir, "kubelet", NULL);
    char resolved[PATH_MAX];
    if (realpath(named, resolved) && text_equal(resolved, running))
        return g_steal_pointer(&running);
    fail(error, ERROR_INVALID, "binDir %s does not hold the kubelet that runs, which is %s; set kubeadm.binDir",
         bin_dir, running);
    return NULL;
}

/* Until this process ends. A Job that was given up on may still be running. */
static bool lock_node(const char *bin_dir, GError **error)
{
    const int fd = open(bin_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return host_fail(error, "open", bin_dir);
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           fail(error, ERROR_INVALID, "another upgrade is running on this node; retry when its Job has ended");
}

static bool drop_kubelet_flags(GError **error)
{
    g_autofree char *before = NULL;
    if (!g_file_test(KUBELET_FLAGS, G_FILE_TEST_EXISTS))
        return true;
    if (!g_file_get_contents(KUBELET_FLAGS, &before, NULL, error))
        return false;
    g_autofree char *after = node_plan_kubelet_flags(before);
    return text_equal(before, after) ||
           g_file_set_contents_full(KUBELET_FLAGS, after, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644, error);
}

static bool take_step(const struct node_step *step, struct binary *binaries, GError **error)
{
    switch (step->action) {
    case NODE_INSTALL:
        return binary_install(&binaries[step->program], error);
    case NODE_RUN: {
        g_autofree char *line = g_strjoinv(" ", step->argv);
        log_info(NULL, "running %s", line);
        return host_run((const char *const *)step->argv, NULL, error);
    }
    case NODE_DROP_KUBELET_FLAGS:
        return drop_kubelet_flags(error);
    case NODE_FLUSH: /* not every file system: a stale network mount would hang that */
        return host_flush("/etc/kubernetes", syncfs, error) && host_flush(KUBELET_DIR, syncfs, error);
    }
    g_assert_not_reached();
}

static bool upgrade(const struct node_request *request, struct binary *binaries, GError **error)
{
    g_autofree char *kubelet = find_kubelet(error);
    if (!kubelet)
        return false;
    /* A link in place of the other two is replaced, since it may lead to a program that serves many names. */
    binaries[NODE_KUBEADM].path = g_build_filename(request->bin_dir, "kubeadm", NULL);
    binaries[NODE_KUBECTL].path = g_build_filename(request->bin_dir, "kubectl", NULL);
    binaries[NODE_KUBELET].path = find_kubelet_file(request->bin_dir, kubelet, error);
    if (!binaries[NODE_KUBELET].path || !lock_node(request->bin_dir, error))
        return false;

    g_autoptr(mirror_t) mirror = mirror_new(request->binaries_url, request->version, error);
    if (!mirror)
        return false;
    for (size_t i = 0; i < NODE_PROGRAM_COUNT; i++)
        if (!binary_stage(&binaries[i], mirror, request->version, error))
            return false;
    g_clear_pointer(&mirror, mirror_free);

    /* kubeadm's preflight runs the kubelet by name. */
    g_autofree char *path = g_strconcat(request->bin_dir, ":" HOST_PATH, NULL);
    g_setenv("PATH", path, true);
    if (!cluster_adopt_proxy(request->control_plane, kubelet, error))
        return false;
    g_autoptr(node_plan_t) plan = cluster_prepare(request, error);
    if (!plan)
        return false;
    EACH (const struct node_step, step, plan->steps)
        if (!take_step(step, binaries, error))
            return false;
    log_info(NULL, "the node is upgraded to %s", request->version);
    return true;
}

bool node_upgrade(const struct node_request *request, GError **error)
{
    struct binary binaries[NODE_PROGRAM_COUNT] = {
        [NODE_KUBEADM] = { .name = "kubeadm", .version_args = { "version", "--output=short" } },
        [NODE_KUBECTL] = { .name = "kubectl", .version_args = { "version", "--client" } },
        [NODE_KUBELET] = { .name = "kubelet", .version_args = { "--version" } },
    };
    const bool done = upgrade(request, binaries, error);
    for (size_t i = 0; i < NODE_PROGRAM_COUNT; i++)
        binary_clear(&binaries[i]);
    return done;
}
