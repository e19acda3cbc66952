#include "goal.h"

#include "capstan/base/text.h"
#include "capstan/capi/option.h"

struct goal goal_of_version(const char *version)
{
    return (struct goal){ .id = version, .version = g_strdup(version), .declared = true };
}

bool goal_of_option(const char *id, const char *text, struct goal *out, GError **error)
{
    struct option option;
    if (!option_parse(text, &option, error))
        return false;
    *out = (struct goal){ id, option_version(option.text), option.text, .local_path = option.local_path };
    return true;
}

void goal_clear(struct goal *goal)
{
    g_free(goal->version);
    g_free(goal->option);
}

/* Where the kubelet's version cannot tell one build from another, as v1.33.2 cannot of v1.33.2+os.1, each is installed
 * once. */
bool goal_version_needs(const char *version, const struct machine *machine)
{
    const enum version_order order = version_text_order(machine->kubelet, version);
    return order == VERSION_BEHIND || (order == VERSION_UNCLEAR && !text_equal(machine->last_upgrade, version));
}

bool goal_needs(const struct goal *goal, const struct machine *machine)
{
    if (goal->declared)
        return goal_version_needs(goal->version, machine);
    return !text_equal(machine->last_upgrade, goal->id) &&
           (!text_equal(machine->snap_release, goal->option) || goal->local_path ||
            !goal_reached(goal->version, machine->kubelet));
}

bool goal_reached(const char *version, const char *kubelet)
{
    return !version || version_text_order(kubelet, version) != VERSION_BEHIND;
}
