#include "goal.h"

#include "capstan/base/text.h"
#include "capstan/capi/option.h"

#include <string.h>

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

bool goal_covers(const struct goal *goal, const struct machine *machine)
{
    const bool has_spec = version_text_equal(machine->version, goal->version);
    if (goal->scope == SCOPE_ROLLOUT)
        return !has_spec || machine->updating || !goal_needs(goal, machine);
    return goal->scope == SCOPE_ALL || (machine->kubelet && !machine->updating && (has_spec || !goal->declared));
}

bool goal_is_far(const struct goal *goal, const struct machine *machine)
{
    struct version running;
    struct version wanted;
    return version_parse(machine->kubelet, &running) && version_parse(goal->version, &wanted) &&
           version_minors_between(running, wanted) > 1;
}

struct goal goal_next_minor(const struct goal *goal, const struct machine *machine)
{
    struct version running = { 0 };
    version_parse(machine->kubelet, &running);
    struct goal next = *goal;
    next.version = g_strdup_printf("v%d.%d%s", running.major, running.minor + 1, goal->declared ? ".0" : "");
    next.option = NULL;
    if (!goal->declared) { /* only a channel names a minor, and its track starts with that */
        const char *track = strchr(goal->option, '=') + 1;
        next.option =
            g_strdup_printf("channel=%d.%d%s", running.major, running.minor + 1, track + strspn(track, "v.0123456789"));
    }
    return next;
}

bool goal_needs(const struct goal *goal, const struct machine *machine)
{
    if (goal->maintenance)
        return !text_list_has(machine->maintained, goal->maintenance);
    if (goal->scope == SCOPE_CATCH_UP)
        return !goal_reached(goal->version, machine->kubelet);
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
