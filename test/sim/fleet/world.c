/* Git, Cluster API, CAAPH and the nodes. */
#include "fleet.h"

#include "capstan/capi/addon_kinds.h"
#include "capstan/capi/names.h"
#include "capstan/capi/rollout_policy.h"

#define OF_CLUSTER "'" LABEL_CLUSTER_NAME "': '%s'"
#define CHART "'helmChartConfig': {'configMapRef': {'name': 'addons'}}"

static const char *const rings[WAVES] = { "canary", "early", "rest" };

static struct streak *last_streak(const struct member *member)
{
    return member->streaks->len ? &g_array_index(member->streaks, struct streak, member->streaks->len - 1) : NULL;
}

static void note_health(struct member *member)
{
    struct streak *last = last_streak(member);
    const bool healthy = !member->ill && member->installing == NONE && member->runs != NONE && !member->deleted_ms;
    if (last && !last->to_ms && !healthy)
        last->to_ms = schedule.now_ms;
    else if (healthy && (!last || last->to_ms))
        g_array_append_val(member->streaks, ((struct streak){ member->runs, schedule.now_ms, 0 }));
    if (healthy)
        member->unproved = NONE;
}

static void show_machine(struct member *member)
{
    const int patch = fleet.mode == MODE_KUBERNETES ? member->runs : 0;
    item_patch(member->machine,
               "{'spec': {'version': 'v1.33.%d'}, 'status': {'nodeInfo': {'kubeletVersion': 'v1.33.%d'},"
               " 'conditions': [{'type': 'NodeReady', 'status': '%s'}]}}",
               patch, patch, member->ill ? "False" : "True");
    note_health(member);
}

void member_set_ill(struct member *member, int64_t duration_ms)
{
    member->ill = duration_ms > 0;
    TELL(member->name, member->ill ? "falls ill" : "is well");
    if (member->ill)
        timer_set(&member->heal, duration_ms);
    show_machine(member);
}

static void heal(void *member)
{
    member_set_ill(member, 0);
}

static void report_release(struct member *member, bool ready)
{
    if (!member->release)
        member->release = item_add(KIND_RELEASE_PROXY, member->name, member,
                                   "{'metadata': {'labels': {" OF_CLUSTER
                                   ", 'helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name': '%s'},"
                                   " 'annotations': {'helmreleaseproxy.addons.cluster.x-k8s.io/"
                                   "release-successfully-installed': 'true'}}}",
                                   member->name, member->proxy->name);
    json_t *spec = json_copy(json_object_get(member->proxy->json, "spec"));
    json_object_set(spec, "values", json_object_get(spec, "valuesTemplate"));
    json_auto_t *patch = json_pack("{so}", "spec", spec);
    item_merge(member->release, patch);
    item_patch(member->release, "{'status': {'observedGeneration': 0, 'status': '%s', 'conditions': %s}}",
               ready ? "deployed" : "failed",
               ready ? "[{'type': 'Ready', 'status': 'True'}, {'type': 'HelmReleaseReady', 'status': 'True'}]"
                     : "[{'type': 'HelmReleaseReady', 'status': 'False', 'reason': 'HelmInstallOrUpgradeFailed',"
                       " 'message': 'timed out'}]");
    item_patch(member->proxy, "{'status': {'observedGeneration': 0, 'conditions':"
                              " [{'type': 'HelmReleaseProxySpecsUpToDate', 'status': 'True'}]}}");
}

/* A bad chart fails, and CAAPH may succeed much later. A bad Kubernetes version installs, and breaks the node. */
static void finish(void *context)
{
    struct member *member = context;
    const int edition = member->installing;
    const bool bad = edition == BAD_EDITION && member->fragile;
    if (bad && fleet.mode != MODE_KUBERNETES && member->failed != edition) {
        TELL(member->name, "fails on %d", edition);
        fleet.sights[SIGHT_FAILURE]++;
        member->failed = edition;
        member->failed_ms = schedule.now_ms;
        member->withdrawn_ms = member->asked == edition ? 0 : schedule.now_ms;
        report_release(member, false);
        if (dice_one_in(&fleet.luck, 3))
            timer_set(&member->finish, 15 * MINUTE_MS);
        return;
    }

    TELL(member->name, "runs %d", edition);
    member->runs = member->unproved = edition;
    member->has_run |= 1U << edition;
    member->installing = NONE;
    member->failed = member->failed == edition ? NONE : member->failed;
    if (fleet.mode != MODE_KUBERNETES)
        report_release(member, true);
    if (bad && fleet.mode == MODE_KUBERNETES)
        member_set_ill(member, 20 * MINUTE_MS);
    show_machine(member);
}

static void install(struct member *member, int edition)
{
    TELL(member->name, "starts on %d in wave %d", edition, member->wave);
    member->exempt = member->runs == NONE || (member->has_run & 1U << edition);
    if (!member->exempt)
        judge_start(member, edition);
    member->installing = edition;
    note_health(member);
    timer_set(&member->finish, dice_between(&fleet.luck, 5 * SECOND_MS, 4 * MINUTE_MS));
}

static void call_hook(void *context)
{
    struct member *member = context;
    const int edition = member->asked;
    if (member->deleted_ms || edition == member->runs || member->installing != NONE)
        return;
    g_autofree char *version = g_strdup_printf("v1.33.%d", edition);
    const enum answer answer = leader_ask_hook(member, version);
    if (answer != ANSWER_PASS || member->deleted_ms || member->asked != edition) {
        timer_wake(&member->hook, answer == ANSWER_HOLD ? 40 * SECOND_MS : 5 * SECOND_MS);
        return;
    }
    item_patch(member->plane, "{'spec': {'version': '%s'}}", version);
    install(member, edition);
}

void world_notice(struct item *item, const json_t *before)
{
    if (item->kind == KIND_CLUSTER && fleet.mode == MODE_KUBERNETES)
        timer_wake(&item->member->hook, 100);
    if (item->kind != KIND_CHART_PROXY ||
        json_equal(json_object_get(before, "spec"), json_object_get(item->json, "spec")))
        return;
    const char *level = strstr(json_peek_text(item->json, "spec.valuesTemplate"), "level: ");
    install(item->member, fleet.mode == MODE_SHARED_VALUES ? level[strlen("level: ")] - '0'
                                                           : json_peek_text(item->json, "spec.version")[2] - '0');
}

static void note_asked(struct member *member)
{
    if (member->asked == fleet.edition)
        return;
    member->asked = fleet.edition;
    member->asked_ms = schedule.now_ms;
    if (member->failed == member->asked)
        member->withdrawn_ms = 0;
    else if (!member->withdrawn_ms)
        member->withdrawn_ms = schedule.now_ms;
}

static void edit(void *context)
{
    struct member *member = context;
    if (fleet.mode == MODE_KUBERNETES && member->installing != NONE) {
        timer_set(&member->edit, MINUTE_MS); /* Cluster API's webhook refuses it, and Git tries again */
        return;
    }
    TELL(member->name, "is asked for %d", fleet.edition);
    note_asked(member);
    if (fleet.mode == MODE_KUBERNETES) {
        item_patch(member->cluster, "{'spec': {'topology': {'version': 'v1.33.%d'}}}", fleet.edition);
        timer_wake(&member->hook, 0);
        return;
    }
    item_patch(member->cluster,
               "{'spec': {'topology': {'variables': [{'name': 'capstan', 'value': {'addons': {" CHART
               ", 'charts': {'app': {'chartVersion': '1.%d.0'}}}}}]}}}",
               fleet.edition);
}

static void write_config_map(void)
{
    item_patch(fleet.config_map,
               "{'data': {'app': 'ChartName: app\\nChartVersion: 1.%d.0\\nRepositoryURL: https://charts.test\\n"
               "Values: {level: %d}'}}",
               fleet.mode == MODE_SHARED_VERSION ? fleet.edition : 0,
               fleet.mode == MODE_SHARED_VALUES ? fleet.edition : 0);
}

void world_commit(int edition, int64_t spread_ms)
{
    TELL("git", "asks for %d", edition);
    fleet.edition = edition;
    write_config_map();
    for (struct member *member = fleet.members; member < fleet.members + fleet.size; member++) {
        if (fleet.mode >= MODE_SHARED_VERSION)
            note_asked(member);
        else if (!member->deleted_ms)
            timer_set(&member->edit, dice_between(&fleet.luck, 0, spread_ms));
    }
}

void member_relabel(struct member *member, int wave)
{
    if (member->wave == wave)
        return;
    TELL(member->name, "moves to wave %d", wave);
    fleet.sights[SIGHT_RELABEL]++;
    member->old_wave = member->wave;
    member->wave = wave;
    member->relabelled_ms = schedule.now_ms;
    item_patch(member->cluster, "{'metadata': {'labels': {'ring': '%s'}}}", rings[wave]);
}

void member_delete(struct member *member)
{
    TELL(member->name, "is deleted");
    fleet.sights[SIGHT_DELETED_CANARY] += member->wave == 0;
    member->deleted_ms = schedule.now_ms;
    note_health(member);
    timer_stop(&member->finish);
    timer_stop(&member->edit);
    struct item *const items[] = { member->cluster, member->plane, member->machine, member->proxy, member->release };
    for (size_t i = 0; i < G_N_ELEMENTS(items); i++)
        item_delete(items[i]);
}

void member_hold(struct member *member, int64_t duration_ms)
{
    TELL(member->name, duration_ms ? "is put on hold" : "is resumed");
    item_patch(member->cluster, "{'metadata': {'annotations': {'" CAPSTAN_HOLD "': %s}}}", duration_ms ? "''" : "null");
    if (duration_ms)
        timer_set(&member->resume, duration_ms);
}

static void resume(void *member)
{
    member_hold(member, 0);
}

/* The first Clusters are one of each wave. Most of the rest are in the last. */
static void add_member(struct member *member, int index)
{
    const int wave = index < WAVES                                      ? index
                     : dice_one_in(&fleet.luck, MAX(4, fleet.size / 4)) ? 0
                     : dice_one_in(&fleet.luck, 5)                      ? 1
                                                                        : 2;
    const bool addons = fleet.mode != MODE_KUBERNETES;
    *member = (struct member){
        .edit = { edit, member },
        .hook = { call_hook, member },
        .finish = { finish, member },
        .heal = { heal, member },
        .resume = { resume, member },
        .wave = wave,
        .fragile = dice_one_in(&fleet.luck, 3),
        .runs = addons ? NONE : 0,
        .has_run = !addons,
        .installing = NONE,
        .unproved = NONE,
        .failed = NONE,
        .streaks = g_array_new(false, false, sizeof(struct streak)),
    };
    g_snprintf(member->name, sizeof member->name, "c%03d", index);
    member->cluster = item_add(KIND_CLUSTER, member->name, member,
                               "{'metadata': {'generation': 1, 'labels': {'ring': '%s', " OF_CLUSTER "}}, 'spec': {"
                               " 'controlPlaneRef': {'apiGroup': 'controlplane.cluster.x-k8s.io', 'kind': 'Plane',"
                               " 'name': '%s'}, 'topology': {'version': 'v1.33.0', 'variables': [%s]}},"
                               " 'status': {'initialization': {'controlPlaneInitialized': true}, 'conditions': []}}",
                               rings[wave], member->name, member->name,
                               addons ? "{'name': 'capstan', 'value': {'addons': {" CHART "}}}" : "");
    member->plane = item_add(KIND_PLANE, member->name, member,
                             "{'metadata': {'labels': {" OF_CLUSTER "}},"
                             " 'spec': {'version': 'v1.33.0', 'replicas': 1, 'machineTemplate': {}}}",
                             member->name);
    member->machine = item_add(KIND_MACHINE, member->name, member,
                               "{'metadata': {'labels': {" OF_CLUSTER ", '" LABEL_CONTROL_PLANE "': ''}},"
                               " 'spec': {'clusterName': '%s'}, 'status': {'nodeRef': {'name': 'node'}}}",
                               member->name, member->name);
    show_machine(member);
}

void world_begin(void)
{
    item_add(KIND_CRD, PLANE_CRD, NULL, "{'metadata': {'labels': {'cluster.x-k8s.io/v1beta2': 'v1'}}}");
    item_add(KIND_CRD, CHART_PROXY_CRD, NULL, "{}");
    fleet.config_map =
        item_add(KIND_CONFIG_MAP, "addons", NULL, "{'metadata': {'annotations': {'" CAPSTAN_OWN "': 'false'}}}");
    write_config_map();

    g_autofree char *pace = g_strdup_printf(fleet.percent ? "'%d%%'" : "%d", fleet.max_concurrent);
    fleet.policy = item_add(
        KIND_ROLLOUT_POLICY, "edge", NULL,
        "{'metadata': {'generation': 1}, 'spec': {'clusterSelector': {}, 'maxFailures': %d, 'waves': ["
        "{'name': 'canary', 'selector': {'matchLabels': {'ring': 'canary'}}, 'soak': '%ds'},"
        "{'name': 'early', 'selector': {'matchLabels': {'ring': 'early'}}, 'soak': '%ds',"
        " 'maxConcurrent': %s}, {'name': 'rest', 'maxConcurrent': %s}]}}",
        fleet.max_failures, (int)(fleet.soak_ms[0] / SECOND_MS), (int)(fleet.soak_ms[1] / SECOND_MS), pace, pace);
    for (int i = 0; i < fleet.size; i++)
        add_member(&fleet.members[i], i);
}

void world_end(void)
{
    for (int i = 0; i < fleet.size; i++)
        g_array_unref(fleet.members[i].streaks);
}
