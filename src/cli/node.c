/* capstan node: what Capstan's Jobs run on a node. */
#include "commands.h"

#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"
#include "capstan/node/node.h"

#include <stdlib.h>

#define HOST_ROOT "/host"
#define HOST_ROOT_FLAG(slot)                                                                                           \
    {                                                                                                                  \
        "host-root", 0, 0, G_OPTION_ARG_FILENAME, slot, "Where the node's root is mounted (default " HOST_ROOT ")",    \
            "DIR"                                                                                                      \
    }

static bool enter(const char *root, GError **error)
{
    log_configure(LOG_FORMAT_TEXT, 0);
    return node_enter(root ? root : HOST_ROOT, error);
}

/* Ends the arguments at "--", and returns those after it. */
static const char *const *split_arguments(int *argc, char **argv)
{
    for (int i = 1; i < *argc; i++) {
        if (text_equal(argv[i], "--")) {
            *argc = i;
            argv[i] = NULL;
            return (const char *const *)argv + i + 1;
        }
    }
    return (const char *const *)argv + *argc;
}

static int upgrade_main(int argc, char **argv)
{
    static const struct usage usage = {
        .arguments = "[-- KUBEADM_ARGUMENT...]",
        .summary = "Upgrades the kubeadm node that it runs on. Capstan's Jobs run this, and set\n"
                   "CAPSTAN_VERSION, CAPSTAN_ROLE and CAPSTAN_FIRST.",
        .examples = "  capstan node upgrade --binaries-url=https://mirror.example.com/release --bin-dir=/usr/bin\n",
    };
    g_autofree char *url = NULL;
    g_autofree char *bin_dir = NULL;
    g_autofree char *root = NULL;
    gboolean skip_coredns = false;
    const GOptionEntry flags[] = {
        { "binaries-url", 0, 0, G_OPTION_ARG_FILENAME, &url, "Fetch URL/VERSION/bin/linux/ARCH/NAME and NAME.sha256",
          "URL" },
        { "bin-dir", 0, 0, G_OPTION_ARG_FILENAME, &bin_dir, "Where the node keeps kubeadm, kubelet and kubectl",
          "DIR" },
        { "skip-coredns", 0, 0, G_OPTION_ARG_NONE, &skip_coredns, "Leave CoreDNS as it is", NULL },
        HOST_ROOT_FLAG(&root),
        { 0 },
    };
    const char *const *args = split_arguments(&argc, argv);
    if (!flags_parse(&usage, flags, NULL, &argc, &argv))
        return EXIT_USAGE;
    const char *scheme = g_uri_peek_scheme(text_or_empty(url));
    if (!text_equal(scheme, "https") && !text_equal(scheme, "http"))
        return complain(EXIT_USAGE, "--binaries-url must be an http or https URL");
    if (!bin_dir || !g_path_is_absolute(bin_dir))
        return complain(EXIT_USAGE, "--bin-dir must be an absolute path");

    const char *wanted = g_getenv("CAPSTAN_VERSION");
    const char *role = g_getenv("CAPSTAN_ROLE");
    if (!version_parse(wanted, &(struct version){ 0 }))
        return complain(EXIT_USAGE, "CAPSTAN_VERSION must be a version, such as v1.34.0");
    if (!text_equal(role, "control-plane") && !text_equal(role, "worker"))
        return complain(EXIT_USAGE, "CAPSTAN_ROLE must be control-plane or worker");

    g_autofree char *version = g_strconcat(*wanted == 'v' ? "" : "v", wanted, NULL);
    const struct node_request request = {
        .version = version,
        .binaries_url = url,
        .bin_dir = bin_dir,
        .args = args,
        .control_plane = text_equal(role, "control-plane"),
        .first = text_equal(g_getenv("CAPSTAN_FIRST"), "true"),
        .skip_coredns = skip_coredns,
    };
    g_autoptr(GError) error = NULL;
    if (!enter(root, &error) || !node_upgrade(&request, &error))
        return complain(EXIT_FAILURE, "%s", error->message);
    return EXIT_SUCCESS;
}

static int reboot_main(int argc, char **argv)
{
    static const struct usage usage = {
        .summary = "Reboots the node that it runs on, unless that has happened. Capstan's Jobs run this.",
        .examples = "  capstan node reboot --boot-id=0b7e5c1a-52f4-4a0e-9d53-6c1f0e8a7b21 --if-required\n",
    };
    g_autofree char *boot_id = NULL;
    g_autofree char *root = NULL;
    gboolean if_required = false;
    const GOptionEntry flags[] = {
        { "boot-id", 0, 0, G_OPTION_ARG_FILENAME, &boot_id, "The boot to end", "ID" },
        { "if-required", 0, 0, G_OPTION_ARG_NONE, &if_required, "Only if the node has /run/reboot-required", NULL },
        HOST_ROOT_FLAG(&root),
        { 0 },
    };
    if (!flags_parse(&usage, flags, NULL, &argc, &argv))
        return EXIT_USAGE;
    if (!boot_id || !*boot_id)
        return complain(EXIT_USAGE, "--boot-id must be the Node's status.nodeInfo.bootID");

    g_autoptr(GError) error = NULL;
    if (!enter(root, &error) || !node_reboot(boot_id, if_required, &error))
        return complain(EXIT_FAILURE, "%s", error->message);
    return EXIT_SUCCESS;
}

int node_main(int argc, char **argv)
{
    static char upgrade_name[] = "node upgrade", reboot_name[] = "node reboot"; /* for flags_parse's messages */
    if (text_equal(argv[1], "upgrade")) {
        argv[1] = upgrade_name;
        return upgrade_main(argc - 1, argv + 1);
    }
    if (text_equal(argv[1], "reboot")) {
        argv[1] = reboot_name;
        return reboot_main(argc - 1, argv + 1);
    }
    static const struct usage usage = {
        .arguments = "upgrade|reboot",
        .summary = "What Capstan's Jobs run on a node. Each of the two has its own --help.",
        .examples = "  capstan node upgrade --help\n",
    };
    if (!flags_parse(&usage, (const GOptionEntry[]){ { 0 } }, NULL, &argc, &argv))
        return EXIT_USAGE;
    return complain(EXIT_USAGE, "say upgrade or reboot; see capstan node --help");
}
