#include "host.h"

#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/node/node.h"

#include <errno.h>
#include <unistd.h>

#define REBOOT_REQUIRED "/run/reboot-required"

/* The shutdown can overtake the systemctl that asked for it. */
static bool ask_for_reboot(GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (host_run((const char *const[]){ "systemctl", "reboot", NULL }, NULL, &cause) ||
        error_is(cause, ERROR_UNAVAILABLE))
        return true;

    g_autofree char *state = NULL;
    host_run((const char *const[]){ "systemctl", "is-system-running", NULL }, &state, NULL);
    return text_equal(state, "stopping") || fail(error, ERROR_INVALID, "cannot ask for a reboot: %s", cause->message);
}

bool node_reboot(const char *boot_id, bool if_required, GError **error)
{
    g_autofree char *current = NULL;
    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &current, NULL, error))
        return false;
    if (!text_equal(g_strstrip(current), boot_id)) {
        log_info(NULL, "the node has rebooted: its boot id is %s", current);
        return true;
    }
    if (if_required && access(REBOOT_REQUIRED, F_OK) != 0) {
        if (errno != ENOENT)
            return host_fail(error, "look for", REBOOT_REQUIRED);
        log_info(NULL, "no reboot is required: the node has no " REBOOT_REQUIRED);
        return true;
    }
    if (!ask_for_reboot(error))
        return false;

    log_info(NULL, "waiting for the node to go down");
    for (;;)
        pause();
}
