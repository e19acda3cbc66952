/* The truth behind an operator's safeguards: the windows, and a storage cluster that suffers from every node's outage.
 */
#include "sim.h"

#include <string.h>

#define STORAGE_GROUP "ceph.rook.io/v1"

enum {
    WINDOWS = 3,
    START_MINUTE = 8 * 60, /* START_MS, in its day */
};

const char *const point_names[POINTS] = { "beforeUpgrade", "beforeWorkers", "beforeMachine", "afterMachine",
                                          "afterUpgrade" };

static struct {
    struct object *object;
    struct timer timer;
    bool healthy;
    int64_t healthy_ms; /* when it last was, if it is not */
} storage;

enum point point_named(const char *name)
{
    enum point point = 0;
    while (point < AT_AFTER_UPGRADE && !text_equal(point_names[point], name))
        point++;
    return point;
}

struct span {
    int from, minutes; /* from the start of the history */
};

/* Two that close in the middle of the work, and one that outlasts it. */
static struct span window_at(int index)
{
    const struct span spans[WINDOWS] = { { sim.scenario.guards.first_window, 2 }, { 7, 1 }, { 13, 12 * 60 } };
    return spans[index];
}

bool window_is_open(int64_t at_ms)
{
    for (int i = 0; i < WINDOWS; i++) {
        const int64_t from_ms = START_MS + window_at(i).from * MINUTE_MS;
        if (at_ms >= from_ms && at_ms < from_ms + window_at(i).minutes * MINUTE_MS)
            return true;
    }
    return !sim.scenario.guards.windows;
}

static json_t *windows_new(void)
{
    const bool berlin = sim.scenario.guards.in_berlin;
    json_t *windows = json_array();
    for (int i = 0; i < WINDOWS; i++) {
        const int minute = START_MINUTE + (berlin ? 60 : 0) + window_at(i).from;
        json_array_append_new(
            windows, json_pack("{so so ss*}", "start", json_sprintf("%d:%02d", minute / 60, minute % 60), "duration",
                               json_sprintf("%dm", window_at(i).minutes), "timeZone", berlin ? "Europe/Berlin" : NULL));
    }
    return windows;
}

static void add_check_take(json_t *checks, const char *name, unsigned points, json_t *check)
{
    json_t *when = json_array();
    for (enum point point = 0; point < POINTS; point++)
        if (points & 1U << point)
            json_array_append_new(when, json_string(point_names[point]));
    json_object_update_new(check, json_pack("{ss so}", "name", name, "when", when));
    if (points)
        json_array_append(checks, check);
    json_decref(check);
}

void guards_describe(json_t *upgrade)
{
    const struct guards *guards = &sim.scenario.guards;
    json_auto_t *checks = json_array();
    add_check_take(checks, "ceph", guards->storage_points,
                   json_pack("{s{ss ss ss ss} s{ss ss} ss*}", "object", "apiVersion", STORAGE_GROUP, "kind",
                             "CephCluster", "namespace", "rook", "name", "ceph", "expect", "path", "status.health",
                             "value", "OK", "timeout", guards->storage_times_out ? "5m" : NULL));
    add_check_take(
        checks, "backup", guards->job_points,
        json_pack("{s{ss sb} ss}", "job", "image", "backup:1", "onNode", guards->job_on_node, "timeout", "2m"));
    add_check_take(checks, APPROVAL, guards->approval_points, json_pack("{s{}}", "approval"));
    if (json_array_size(checks) > 0)
        json_object_set(upgrade, "checks", checks);
    if (guards->windows)
        json_object_set_new(upgrade, "windows", windows_new());
    if (guards->soak_ms)
        json_object_set_new(upgrade, "soak", json_sprintf("%ds", (int)(guards->soak_ms / SECOND_MS)));
}

json_t *storage_discovery_new(const char *path)
{
    return text_equal(path, "/apis/" STORAGE_GROUP) ? json_pack("{s[{ss ss sb}]}", "resources", "name", "cephclusters",
                                                                "kind", "CephCluster", "namespaced", true)
                                                    : NULL;
}

bool storage_was_healthy(int64_t since_ms)
{
    return storage.healthy || storage.healthy_ms >= since_ms;
}

static bool a_node_is_down(void)
{
    EACH (const struct node, node, sim.nodes)
        if (node->joined_ms && !node_up(node))
            return true;
    return false;
}

static void set_health(bool healthy)
{
    if (storage.healthy == healthy)
        return;
    TELL("truth", "the storage is %s", healthy ? "healthy" : "degraded");
    storage.healthy = healthy;
    storage.healthy_ms = schedule.now_ms;
    object_patch(storage.object, "{s{ss}}", "status", "health", healthy ? "OK" : "WARN");
}

static void recover(void *context)
{
    (void)context;
    set_health(!a_node_is_down());
}

void storage_follow_nodes(void)
{
    if (!storage.object)
        return;
    if (a_node_is_down()) {
        timer_stop(&storage.timer);
        set_health(false);
    } else if (!storage.healthy && !storage.timer.due_ms) {
        timer_set(&storage.timer, dice_between(&sim.jitter, SECOND_MS, 40 * SECOND_MS));
    }
}

void storage_degrade(int64_t duration_ms)
{
    if (!storage.object || (duration_ms == 0 && storage.healthy))
        return;
    set_health(false);
    timer_set(&storage.timer, duration_ms);
}

void storage_begin(void)
{
    memset(&storage, 0, sizeof storage);
    storage.timer.fire = recover;
    if (!sim.scenario.guards.storage_points)
        return;
    storage.object = object_add_take(STORAGE_CLUSTERS, "rook", "ceph", NULL, json_object());
    timer_set(&storage.timer, dice_one_in(&sim.jitter, 2) ? 0 : dice_between(&sim.jitter, 1, 3 * MINUTE_MS));
}
