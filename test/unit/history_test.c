/* The entries that upgrades, maintenance and addons leave in a history, and how it is stored. */
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/model/history.h"

#include "scene.h"
#include "story.h"

#define IN_PLACE "{inPlace: {}}"
#define MAINTAIN(id) "{maintenance: {id: " id ", job: {image: example.com/patch}}}"
#define OLD_TO(to) " " OLD_VERSION ">" to " "

/* A ConfigMap, and the process that writes it. */
static struct {
    char *index;
    json_t *data;
    int writes;
    struct history *history;
    struct world *world;
    struct world_listener listener; /* the story's own */
} kept;

static void restart(bool whole)
{
    history_free(kept.history);
    kept.history = history_parse(kept.index);
    assert_false(kept.history->damaged);
    if (whole)
        assert_int_equal(history_fill(kept.history, kept.data), 0);
}

static void forget_all(void)
{
    g_clear_pointer(&kept.index, g_free);
    json_decref(kept.data);
    kept.data = json_object();
    kept.writes = 0;
    restart(false);
}

static void save(void)
{
    g_free(kept.index);
    kept.index = history_format_index(kept.history);
    json_object_update_new(kept.data, history_format_unsaved(kept.history));
    history_saved(kept.history);
    kept.writes++;
}

/* Where Capstan is killed after each write, what was not worth a write at once is lost. */
static void look(void)
{
    g_autoptr(snapshot_t) snapshot = world_snapshot(kept.world);
    if (kept.world->killed_after_each_write || !kept.history->whole)
        restart(true);
    const enum history_news entries = history_follow_operations(kept.history, snapshot, kept.world->now_ms);
    const enum history_news machines = history_follow_machines(kept.history, snapshot, kept.world->now_ms);
    if (entries == NEWS_MAJOR || machines == NEWS_MAJOR)
        save();
}

static void on_write(void *context)
{
    kept.listener.written(context);
    look();
}

static struct story *recorded(struct story *story)
{
    forget_all();
    kept.world = story->world;
    kept.listener = story->world->listener;
    story->world->listener.written = on_write;
    return story;
}

static int compare_numbers(const void *a, const void *b)
{
    return (int)((*(const struct history_entry *const *)a)->number - (*(const struct history_entry *const *)b)->number);
}

static struct history *read_back(void)
{
    struct history *history = history_parse(NULL);
    assert_int_equal(history_fill(history, kept.data), 0);
    g_ptr_array_sort(history->entries, compare_numbers);
    return history;
}

/* Each entry as "KIND NAME FROM>TO RESULT", then its retries, its reason and whether it is open, with "; " between. */
static void expect_entries(const char *expected)
{
    g_autoptr(history_t) history = read_back();
    g_autoptr(GString) text = g_string_new(NULL);
    EACH (const struct history_entry, entry, history->entries) {
        g_string_append_printf(text, "%s%s %s %s>%s %s", entry_index ? "; " : "", history_kind_name(entry->cause),
                               entry->name, text_or_empty(entry->from), text_or_empty(entry->to),
                               history_result_name(entry->result));
        if (entry->retries)
            g_string_append_printf(text, " %d", entry->retries);
        if (entry->reason)
            g_string_append_printf(text, " %s", entry->reason);
        if (entry->stage != ENTRY_CLOSED)
            g_string_append(text, " open");
        assert_true(entry->started_ms > 0);
        assert_true(entry->result == RESULT_IN_PROGRESS ? !entry->finished_ms
                                                        : entry->finished_ms >= entry->started_ms);
    }
    expect_text(text->str, expected);
}

static void expect_history(const char *expected)
{
    look();
    expect_entries(expected);
}

/* Of the newest entry. Returns how long it took, or -1 if that is not known. */
static int64_t expect_machine(const char *name, enum history_result result)
{
    g_autoptr(history_t) history = read_back();
    const struct history_entry *entry = history->entries->pdata[history->entries->len - 1];
    const struct history_machine *found = entry->machines ? g_hash_table_lookup(entry->machines, name) : NULL;
    expect_text(found ? history_result_name(found->result) : NULL, history_result_name(result));
    return found && found->started_ms && found->finished_ms ? found->finished_ms - found->started_ms : -1;
}

static void an_upgrade_costs_two_writes_and_times_each_machine(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(2, 2, NULL));
    story_script(story, "cp-2", SCRIPT_HOLDS);
    story_annotate(story, story->world->cluster, K8SD_TO, OPTION);
    expect_history("upgrade c" OLD_TO(OPTION) "in-progress open");
    story_release(story, "cp-2");
    expect_history("upgrade c" OLD_TO(OPTION) "done");
    assert_int_equal(kept.writes, 2);

    const int64_t quick_ms = expect_machine("md-2", RESULT_DONE);
    const int64_t slow_ms = expect_machine("cp-2", RESULT_DONE);
    if (story->world->killed_after_each_write) {
        assert_true(quick_ms == -1 && slow_ms == -1);
    } else {
        assert_in_range(quick_ms, SECOND_MS, 10 * SECOND_MS);
        assert_in_range(slow_ms, 80 * SECOND_MS, 100 * SECOND_MS);
    }
}

static void retries_belong_to_the_entry_that_failed(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(2, 1, IN_PLACE));
    story_script(story, "cp-2", SCRIPT_FAILS);
    story_set_version(story, NEXT_VERSION);
    expect_history("upgrade c" OLD_TO(NEXT_VERSION) "failed SnapFailed open");
    expect_machine("cp-1", RESULT_DONE);
    expect_machine("cp-2", RESULT_FAILED);

    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "1");
    expect_history("upgrade c" OLD_TO(NEXT_VERSION) "failed 1 SnapFailed open");
    story_script(story, "cp-2", SCRIPT_WORKS);
    story_annotate(story, story->world->cluster, CAPSTAN_RETRY, "2");
    expect_history("upgrade c" OLD_TO(NEXT_VERSION) "done 2 SnapFailed");
    expect_machine("cp-2", RESULT_DONE);
    expect_machine("md-1", RESULT_DONE);
}

static void a_cancelled_upgrade_keeps_the_machine_that_finishes(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(1, 0, NULL));
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_annotate(story, story->world->cluster, CAPSTAN_TO, OPTION);
    story_annotate(story, story->world->cluster, CAPSTAN_TO, NULL);
    expect_history("upgrade c" OLD_TO(OPTION) "cancelled open");
    story_release(story, "cp-1");
    expect_history("upgrade c" OLD_TO(OPTION) "cancelled");
    expect_machine("cp-1", RESULT_DONE);
}

static void another_request_supersedes_and_a_refusal_stays_failed(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(1, 2, NULL));
    struct object *workers = deployment(story->world);
    story_annotate(story, workers, CAPSTAN_TO, "nonsense");
    story_script(story, "md-1", SCRIPT_HOLDS);
    story_annotate(story, workers, CAPSTAN_TO, "revision=7");
    story_annotate(story, workers, CAPSTAN_TO, "revision=8");
    story_release(story, "md-1");
    expect_history("upgrade md" OLD_TO("nonsense") "failed InvalidRequest; upgrade md" OLD_TO(
        "revision=7") "superseded; upgrade md" OLD_TO("revision=8") "done");
}

static void a_version_that_is_put_back_is_one_cancelled_entry(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(2, 1, IN_PLACE));
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_set_version(story, NEXT_VERSION);
    world_patch(story->world, story->world->cluster, "{spec: {topology: {version: " OLD_VERSION "}}}");
    look();
    story_release(story, "cp-1");
    expect_history("upgrade c" OLD_TO(NEXT_VERSION) "cancelled");
}

static void replace(struct world *world, const char *old, const char *new)
{
    struct object *joining = world_add_machine(world, new, NEXT_VERSION);
    world_patch(world, joining, "{status: ~}");
    look();
    world->now_ms += 2 * MINUTE_MS;
    world_patch(world, joining, "{status: {nodeRef: {name: %s}}}", new);
    world_copy_status(world, new);
    look();
    world_remove(world, machine(world, old));
}

static void machines_that_are_replaced_are_timed_until_they_are_ready(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(1, 1, "{}"));
    struct world *world = story->world;
    world_patch(world, world->cluster, "{spec: {topology: {version: " NEXT_VERSION "}}}");
    look();
    world_patch(world, world->control_plane, "{spec: {version: " NEXT_VERSION "}}");
    replace(world, "cp-1", "cp-2");
    expect_history("upgrade c" OLD_TO(NEXT_VERSION) "in-progress open");
    world_patch(world, deployment(world), "{spec: {template: {spec: {version: " NEXT_VERSION "}}}}");
    replace(world, "md-1", "md-2");
    expect_history("upgrade c" OLD_TO(NEXT_VERSION) "done");
    assert_int_equal(expect_machine("md-2", RESULT_DONE), world->killed_after_each_write ? -1 : 2 * MINUTE_MS);
}

static void a_rollout_without_a_topology_is_its_group_s(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(1, 1, NULL));
    story_configure(story, "{upgrade: " IN_PLACE "}");
    story_update_machine(story, "md-1", "v1.32.0");
    expect_history("");
    story_set_node(story, "cp-1", NEXT_VERSION, true);
    world_patch(story->world, machine(story->world, "cp-1"), "{spec: {version: " NEXT_VERSION "}}");
    world_patch(story->world, story->world->control_plane, "{spec: {version: " NEXT_VERSION "}}");
    story_update_machine(story, "md-1", NEXT_VERSION);
    expect_history("upgrade md" OLD_TO(NEXT_VERSION) "done");
    expect_machine("md-1", RESULT_DONE);
}

static void a_catch_up_has_an_entry_of_its_own(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(1, 1, IN_PLACE));
    story_set_version(story, NEXT_VERSION);
    look();
    story_join(story, "md-2", NEXT_VERSION, OLD_VERSION);
    expect_history("upgrade c" OLD_TO(NEXT_VERSION) "done; catch-up md" OLD_TO(NEXT_VERSION) "done");
    expect_machine("md-2", RESULT_DONE);
}

static void each_maintenance_ends_in_its_own_way(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = recorded(story_new(1, 1, NULL));
    story_configure(story, "{maintenance: {id: a, groups: [md], job: {image: example.com/patch}}}");
    expect_machine("md-1", RESULT_DONE);
    story_script(story, "cp-1", SCRIPT_HOLDS);
    story_configure(story, MAINTAIN("b"));
    story_configure(story, MAINTAIN("c"));
    story_configure(story, "{upgrade: {}}");
    story_release(story, "cp-1");
    expect_history("maintenance a >a done; maintenance b >b superseded; maintenance c >c cancelled");
}

static void what_came_before_the_history_is_not_in_it(void **state G_GNUC_UNUSED)
{
    g_autoptr(story_t) story = story_new(1, 1, IN_PLACE);
    story_set_version(story, NEXT_VERSION);
    story_annotate(story, story->world->cluster, CAPSTAN_TO, "revision=7");
    world_patch(story->world, deployment(story->world), "{spec: {template: {spec: {version: " OLD_VERSION "}}}}");
    recorded(story);
    expect_history("");
    assert_int_equal(kept.writes, 0);
}

static enum history_news look_at_addon(struct scene *scene, bool restarted)
{
    if (restarted)
        restart(false);
    g_autoptr(GPtrArray) proxies = records_new();
    if (scene->proxy)
        g_ptr_array_add(proxies, record_new(&chart_proxy_type, scene->proxy));
    scene_decide(scene);
    const enum history_news news = history_follow_addons(kept.history, proxies, scene->decision->addons, SECOND_MS);
    if (news == NEWS_MAJOR)
        save();
    assert_int_equal(history_follow_addons(kept.history, proxies, scene->decision->addons, SECOND_MS), NEWS_NONE);
    return news;
}

static void prove(struct scene *scene)
{
    caaph_reports(scene, "{observedGeneration: 0, status: deployed, " READY "}");
    expect_write(scene, "");
    assert_int_equal(look_at_addon(scene, true), NEWS_MAJOR);
}

static void an_addon_s_life_is_told_across_restarts(void **state)
{
    struct scene *scene = *state;
    forget_all();
    scene->entry = AT("1.0.0");
    expect_write(scene, "install 1.0.0");
    assert_int_equal(look_at_addon(scene, true), NEWS_MAJOR);
    prove(scene);

    scene->entry = AT("1.0.0") "Values: {a: 1}";
    expect_write(scene, "change the values or options of 1.0.0");
    assert_int_equal(look_at_addon(scene, true), NEWS_MINOR);
    prove(scene);
    assert_int_equal(kept.writes, 3);

    scene->entry = AT("2.0.0");
    expect_write(scene, "upgrade from 1.0.0 to 2.0.0");
    caaph_reports(scene, "{observedGeneration: 0, status: failed, " FAILING "}");
    look_at_addon(scene, true);
    scene->entry = AT("2.0.1");
    expect_write(scene, "upgrade from 2.0.0 to 2.0.1");
    look_at_addon(scene, true);
    scene->entry = AT("2.0.2");
    expect_write(scene, "upgrade from 2.0.1 to 2.0.2");
    look_at_addon(scene, false);
    save();
    prove(scene);

    scene->entry = AT("2.0.2") "Enabled: false";
    expect_write(scene, "uninstall");
    look_at_addon(scene, true);
    json_decref(g_steal_pointer(&scene->proxy));
    look_at_addon(scene, true);
    assert_int_equal(look_at_addon(scene, true), NEWS_NONE);
    expect_entries("addon app >1.0.0 done; addon app 1.0.0>1.0.0 done; addon app 1.0.0>2.0.0 failed AddonFailed; "
                   "addon app 2.0.0>2.0.1 superseded; addon app 2.0.1>2.0.2 done; addon app 2.0.2> done");
}

static void an_addon_that_was_there_has_no_entry_until_it_changes(void **state)
{
    struct scene *scene = *state;
    forget_all();
    deploy_entry(scene, AT("1.0.0"), "install 1.0.0");
    assert_int_equal(look_at_addon(scene, true), NEWS_NONE);
    deploy_entry(scene, AT("1.1.0"), "upgrade from 1.0.0 to 1.1.0");
    look_at_addon(scene, false);
    expect_entries("addon app 1.0.0>1.1.0 done");
}

static struct history_entry *add_upgrade(const char *id, enum history_stage stage)
{
    struct history_entry *entry = history_add(
        kept.history,
        &(struct history_entry){ .stage = stage, .id = (char *)id, .name = "c", .to = (char *)id, .started_ms = 1 });
    history_touch(kept.history, entry);
    return entry;
}

static void the_last_fifty_stay_and_an_open_one_comes_back(void **state G_GNUC_UNUSED)
{
    forget_all();
    add_upgrade("long", ENTRY_OPEN);
    for (int i = 0; i < 120; i++) {
        add_upgrade("short", ENTRY_CLOSED);
        save();
        restart(false);
    }
    assert_int_equal(kept.history->entries->len, 1);
    history_end(kept.history, kept.history->entries->pdata[0], RESULT_DONE, 2);
    save();

    g_autoptr(history_t) history = read_back();
    assert_int_equal(history->entries->len, HISTORY_LIMIT);
    EACH (const struct history_entry, entry, history->entries) {
        assert_int_equal(entry->number, 73 + entry_index);
        expect_text(entry->id, entry_index == HISTORY_LIMIT - 1 ? "long" : "short");
    }
}

/* Upgrades of a Cluster whose Machines have the longest names, with requests that JSON has to escape throughout. */
static void upgrade_many(guint count, int round)
{
    g_autofree char *quotes = g_strnfill(1000, '"');
    g_autofree char *id = g_strdup_printf("%d%s", round, quotes);
    struct history_entry *entry = add_upgrade(id, ENTRY_ENDING);
    history_fail(kept.history, entry, quotes, quotes, SECOND_MS);
    g_autoptr(GPtrArray) machines = ARRAY_OWNING(g_free);
    g_autoptr(GPtrArray) names = ARRAY_OWNING(g_free);
    struct claim claim = { .stored.understood = true, .operation = id, .since_ms = SECOND_MS };
    for (guint i = 0; i < count; i++) {
        g_ptr_array_add(names, g_strdup_printf("%0253u", i));
        g_ptr_array_add(machines, g_memdup2(&(struct machine){ .record.name = names->pdata[i], .claim = &claim },
                                            sizeof(struct machine)));
    }
    const struct snapshot snapshot = { .machines = machines };
    entry->stage = ENTRY_OPEN;
    history_follow_machines(kept.history, &snapshot, SECOND_MS);
    EACH (struct machine, each, machines)
        *each = (struct machine){ .record.name = each->record.name, .last_upgrade = id };
    entry->stage = ENTRY_ENDING;
    history_follow_machines(kept.history, &snapshot, 2 * SECOND_MS);
    save();
    restart(true);
}

static void expect_kept_machines(guint back, guint count, int omitted)
{
    g_autoptr(history_t) history = read_back();
    const struct history_entry *entry = history->entries->pdata[history->entries->len - 1 - back];
    g_autoptr(GPtrArray) machines = history_list_machines(entry);
    assert_int_equal(machines->len, count);
    assert_int_equal(entry->machines_omitted, omitted);
}

static void the_oldest_machines_give_way_before_it_outgrows_a_config_map(void **state G_GNUC_UNUSED)
{
    forget_all();
    for (int round = 0; round < HISTORY_LIMIT; round++)
        upgrade_many(round < HISTORY_LIMIT - 3 ? 0 : 1000, round);
    expect_kept_machines(0, 1000, 0);
    expect_kept_machines(1, 1000, 0);
    expect_kept_machines(2, 0, 1000);
    upgrade_many(HISTORY_MACHINE_LIMIT + 5, HISTORY_LIMIT);
    expect_kept_machines(0, HISTORY_MACHINE_LIMIT, 5);

    size_t size = strlen(kept.index);
    const char *key;
    const json_t *value;
    json_object_foreach (kept.data, key, value)
        size += strlen(key) + json_string_length(value);
    assert_in_range(size, 512 * 1024, 1024 * 1024);
}

/* Every later release must read these. */
static void format_1_is_read(void **state G_GNUC_UNUSED)
{
    forget_all();
    json_object_set_new(
        kept.data, "07",
        json_string(
            "{\"number\":7,\"cause\":\"request\",\"scope\":\"deployment\",\"name\":\"md\",\"id\":\"x\","
            "\"from\":\"v1.32.1\",\"to\":\"revision=7\",\"result\":\"done\",\"retries\":1,\"reason\":\"TimedOut\","
            "\"started\":\"2027-01-15T08:00:00.000Z\",\"finished\":\"2027-01-15T08:05:00.000Z\",\"machines\":[{"
            "\"name\":\"md-1\",\"result\":\"done\",\"started\":\"2027-01-15T08:01:00.000Z\","
            "\"finished\":\"2027-01-15T08:04:00.000Z\"}]}"));
    expect_entries("upgrade md v1.32.1>revision=7 done 1 TimedOut");
    assert_int_equal(expect_machine("md-1", RESULT_DONE), 3 * MINUTE_MS);

    g_autoptr(history_t) history = history_parse("{\"format\":1,\"last\":9,\"entries\":[{\"number\":8,\"cause\":"
                                                 "\"addon\",\"name\":\"cni\",\"id\":\"r\",\"to\":\"1.0.0\"}]}");
    assert_true(!history->damaged && history->last == 9);
    expect_text(history_peek_addon(history, "cni")->to, "1.0.0");
}

static void a_name_fits_however_long_the_cluster_s_is(void **state G_GNUC_UNUSED)
{
    g_autofree char *longest = g_strnfill(253, 'a');
    g_autofree char *first = history_map_name(longest);
    longest[252] = 'b';
    g_autofree char *second = history_map_name(longest);
    assert_true(text_is_dns_subdomain(first) && !text_equal(first, second));
}

int main(void)
{
    const struct CMUnitTest stories[] = {
        cmocka_unit_test(an_upgrade_costs_two_writes_and_times_each_machine),
        cmocka_unit_test(retries_belong_to_the_entry_that_failed),
        cmocka_unit_test(a_cancelled_upgrade_keeps_the_machine_that_finishes),
        cmocka_unit_test(another_request_supersedes_and_a_refusal_stays_failed),
        cmocka_unit_test(a_version_that_is_put_back_is_one_cancelled_entry),
        cmocka_unit_test(machines_that_are_replaced_are_timed_until_they_are_ready),
        cmocka_unit_test(a_rollout_without_a_topology_is_its_group_s),
        cmocka_unit_test(a_catch_up_has_an_entry_of_its_own),
        cmocka_unit_test(each_maintenance_ends_in_its_own_way),
        cmocka_unit_test(what_came_before_the_history_is_not_in_it),
    };
    const struct CMUnitTest others[] = {
        IN_A_SCENE(an_addon_s_life_is_told_across_restarts),
        IN_A_SCENE(an_addon_that_was_there_has_no_entry_until_it_changes),
        cmocka_unit_test(the_last_fifty_stay_and_an_open_one_comes_back),
        cmocka_unit_test(the_oldest_machines_give_way_before_it_outgrows_a_config_map),
        cmocka_unit_test(format_1_is_read),
        cmocka_unit_test(a_name_fits_however_long_the_cluster_s_is),
    };
    const int failed = cmocka_run_group_tests(others, NULL, NULL);
    return story_run_tests_twice(stories) || failed;
}
