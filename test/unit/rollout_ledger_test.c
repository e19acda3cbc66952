/* Which Cluster may take which change. The simulation in test/sim/fleet has the histories; these are the rules that it
 * leaves out. */
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/share.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"
#include "capstan/rollout/ledger.h"

#include "scene.h"

#include "expect.h"

#define CANARY "{name: canary, selector: {matchLabels: {ring: canary}}}"
#define TWO_WAVES "clusterSelector: {}, waves: [" CANARY ", {name: main, maxConcurrent: 1}]"

typedef struct desk {
    struct ledger *ledger;
    GPtrArray *policies;
    json_t *records; /* each Cluster's capstan/rollout */
    int revision;
    bool write_is_lost;     /* a report is not stored, and the next has the same resourceVersion */
    const char *config_map; /* the data of the ConfigMap "shared" as the Cluster reads it, in YAML; or NULL */
    int64_t now_ms;
    char *answer;
} desk_t;

static void desk_clear(struct desk *desk)
{
    ledger_free(desk->ledger);
    g_ptr_array_unref(desk->policies);
    json_decref(desk->records);
    g_free(desk->answer);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(desk_t, desk_clear)

static struct record *policy_new(const char *name, const char *spec)
{
    g_autofree char *yaml = g_strdup_printf("{metadata: {name: %s, uid: %s}, spec: {%s}}", name, name, spec);
    json_auto_t *object = scene_parse(yaml);
    return record_new(&rollout_policy_type, object);
}

static struct desk desk_for(bool confined, const char *spec, const char *second_spec)
{
    struct desk desk = { ledger_new(confined), records_new(), json_object(), .now_ms = HOUR_MS };
    g_ptr_array_add(desk.policies, policy_new("edge", spec));
    if (second_spec)
        g_ptr_array_add(desk.policies, policy_new("other", second_spec));
    ledger_restart(desk.ledger, desk.policies, NULL);
    return desk;
}

/* A Cluster's name is its ring and a digit. A target is "VERSION" or "VERSION ENTRY". Returns the reason that it is
 * given, "admitted", or "" for no answer. */
static const char *report(struct desk *desk, const char *name, const char *track, enum course_state state,
                          const char *target)
{
    g_autofree char *ring = g_strndup(name, strlen(name) - 1);
    json_auto_t *object =
        json_pack("{s{ss ss so s{ss} s{sO*}}}", "metadata", "namespace", "ns", "name", name, "resourceVersion",
                  json_sprintf("%d", desk->write_is_lost ? 0 : ++desk->revision), "labels", "ring", ring, "annotations",
                  CAPSTAN_ROLLOUT, json_object_get(desk->records, name));
    g_autoptr(record_t) cluster = record_new(&cluster_type, object);
    struct snapshot snapshot = { .cluster = (struct cluster *)cluster, .policies = desk->policies };
    snapshot.placement = placement_new(snapshot.cluster, desk->policies, NULL);
    json_auto_t *data = desk->config_map ? scene_parse(desk->config_map) : NULL;
    g_autoptr(config_t) config = data ? config_parse(data, false) : NULL;
    snapshot.addons = &(struct addon_facts){ .resolution = &(struct resolution){ .config_map = config } };
    cluster->index = text_share("shared");

    g_autoptr(GPtrArray) nodes = courses_new();
    g_autoptr(GPtrArray) addons = courses_new();
    struct course *course = courses_add(track_kind_of(track) == TRACK_ADDON ? addons : nodes, track);
    g_auto(GStrv) facets = g_strsplit(target, " ", 2);
    course->state = state;
    for (size_t i = 0; facets[i]; i++)
        course->target.facets[i] = g_strdup(facets[i]);

    const struct courses courses = { nodes, addons, true };
    g_autoptr(standing_t) standing = standing_advance(snapshot.cluster, &courses, desk->now_ms);
    ledger_report(desk->ledger, &(struct report){ &snapshot, &courses, standing }, desk->now_ms);
    placement_free(snapshot.placement);
    g_autofree char *text = standing_format(standing);
    if (!desk->write_is_lost)
        json_object_set_new(desk->records, name, json_string(text));
    const struct track *after = standing_peek(standing, track);
    text_set(&desk->answer, "%s", after->admitted ? "admitted" : text_or_empty(after->reason));
    return desk->answer;
}

#define RUNS(name, track, target) report(&desk, name, track, COURSE_REACHED, target)
#define ASKS(name, track, target, answer) expect_text(report(&desk, name, track, COURSE_ASKING, target), answer)

static void expect_status(const struct desk *desk, guint policy, const char *state, const char *part)
{
    json_auto_t *status = ledger_status(desk->ledger, desk->policies->pdata[policy], desk->now_ms);
    expect_part(json_peek_entry(status, "message"), part);
    expect_text(json_peek_entry(status, "state"), state);
}

static void a_later_version_proves_an_earlier(void **state)
{
    (void)state;
    static const struct {
        const char *track, *canary, *wanted, *answer;
    } rows[] = {
        { "kubernetes", "v1.34.1", "v1.33.9", "admitted" },
        { "kubernetes", "v1.33.8", "v1.33.9", "AwaitingWave" },
        { "kubernetes", "v1.33.9", "v1.33.9+vendor.2", "AwaitingWave" },
        { "addon/cni", "1.10.0", "1.9.0", "admitted" },
        { "addon/cni", "1.9.0-rc.1", "1.9.0", "AwaitingWave" },
        { "snap", "channel=1.34-classic/stable", "channel=1.33-classic/stable", "admitted" },
        { "snap", "channel=1.33-classic/stable", "channel=1.33-classic/edge", "AwaitingWave" },
        { "snap", "revision=8", "revision=7", "AwaitingWave" },
        { "maintenance", "os-2", "os-1", "AwaitingWave" },
        { "maintenance", "os-1", "os-1", "admitted" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
        RUNS("canary1", rows[i].track, rows[i].canary);
        ASKS("main1", rows[i].track, rows[i].wanted, rows[i].answer);
    }
}

static void the_maintenance_before_the_last_is_proved_too(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "maintenance", "os-1");
    RUNS("canary1", "maintenance", "os-2");
    ASKS("main1", "maintenance", "os-1", "admitted");
}

static void only_a_wave_without_the_addon_is_passed_over(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "addon/other", "1.0.0");
    ASKS("main1", "addon/cni", "2.0.0", "admitted");
    ASKS("main2", "addon/cni", "2.0.0", "AwaitingSlot");
    ASKS("main3", "maintenance", "os-1", "AwaitingWave");
}

static void an_edit_waits_only_if_several_waves_share_the_entry(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "addon/cni", "1.0.0 shared/a");
    RUNS("canary2", "addon/cni", "1.0.0 shared/a");
    RUNS("main1", "addon/cni", "1.0.0 shared/a");
    RUNS("main2", "addon/cni", "1.0.0 own/a");
    ASKS("main2", "addon/cni", "1.0.0 own/b", "admitted");
    expect_status(&desk, 0, "Settled", "no change is open");

    /* canary2 has been asked by the same edit, though it has not been reconciled since. */
    RUNS("canary1", "addon/cni", "1.0.0 shared/b");
    ASKS("main1", "addon/cni", "1.0.0 shared/b", "AwaitingWave");
    expect_status(&desk, 0, "Progressing", "ConfigMap ns/shared: wave main, 1 of 2 done; waiting for wave canary");
    RUNS("canary2", "addon/cni", "1.0.0 shared/b");
    ASKS("main1", "addon/cni", "1.0.0 shared/b", "admitted");
}

static void another_config_map_is_an_edit_of_the_one_before(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "addon/cni", "1.0.0 v1/a");
    RUNS("main1", "addon/cni", "1.0.0 v1/a");
    ASKS("main1", "addon/cni", "1.0.0 v2/b", "AwaitingWave");
    expect_status(&desk, 0, "Progressing", "where no Cluster is asked for it");
    RUNS("canary1", "addon/cni", "1.0.0 v2/b");
    ASKS("main1", "addon/cni", "1.0.0 v2/b", "admitted");
}

static void a_wave_is_not_passed_over_for_an_entry_that_it_has_yet_to_read(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    desk.config_map = "{}";
    RUNS("canary1", "kubernetes", "v1.33.0");
    desk.config_map = "cni: 'Adopt: true'";
    ASKS("main1", "addon/cni", "2.0.0 shared/a", "AwaitingWave");
    RUNS("canary1", "kubernetes", "v1.33.0");
    ASKS("main1", "addon/cni", "2.0.0 shared/a", "admitted");
}

static void a_single_wave_paces_an_edit(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, "clusterSelector: {}, waves: [{name: all, maxConcurrent: 1}]", NULL);
    RUNS("main1", "addon/cni", "1.0.0 shared/a");
    RUNS("main2", "addon/cni", "1.0.0 shared/a");
    ASKS("main1", "addon/cni", "1.0.0 shared/b", "admitted");
    ASKS("main2", "addon/cni", "1.0.0 shared/b", "AwaitingSlot");
}

static void a_later_version_proves_no_downgrade(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "addon/cni", "1.19.0");
    RUNS("main1", "addon/cni", "1.19.0");
    ASKS("main1", "addon/cni", "1.9.0", "AwaitingWave");
    RUNS("canary1", "addon/cni", "1.9.0");
    ASKS("main1", "addon/cni", "1.9.0", "admitted");
}

static void a_slot_stays_taken_while_its_write_may_land(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "kubernetes", "v1.34.0");
    desk.write_is_lost = true;
    ASKS("main2", "kubernetes", "v1.34.0", "admitted");
    report(&desk, "main2", "kubernetes", COURSE_PARKED, "v1.34.0");
    desk.write_is_lost = false;
    ASKS("main1", "kubernetes", "v1.34.0", "AwaitingSlot");
    report(&desk, "main2", "kubernetes", COURSE_PARKED, "v1.34.0");
    ASKS("main1", "kubernetes", "v1.34.0", "admitted");
}

static void a_halt_takes_back_a_slot_that_has_not_been_used(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, "clusterSelector: {}, waves: [{name: all}]", NULL);
    ASKS("main1", "kubernetes", "v1.34.0", "admitted");
    ASKS("main2", "kubernetes", "v1.34.0", "admitted");
    expect_text(report(&desk, "main2", "kubernetes", COURSE_GOING, "v1.34.0"), "admitted");
    report(&desk, "main1", "kubernetes", COURSE_FAILED, "v1.34.0");
    expect_text(report(&desk, "main2", "kubernetes", COURSE_GOING, "v1.34.0"), "RolloutHalted");
    expect_status(&desk, 0, "Halted", ANNOTATION_UNCHECKED_VERSION);
}

static void a_failure_halts_its_own_change_and_outlasts_its_revert(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "addon/cni", "2.0.0");
    RUNS("main1", "addon/cni", "1.0.0");
    ASKS("main1", "addon/cni", "2.0.0", "admitted");
    report(&desk, "main1", "addon/cni", COURSE_FAILED, "2.0.0");
    ASKS("main2", "addon/cni", "2.0.0", "RolloutHalted");
    ASKS("main3", "addon/cni", "1.5.0", "admitted");
    expect_status(&desk, 0, "Halted", "halted, since it failed on ns/main1; fix the cause there");

    RUNS("main1", "addon/cni", "1.0.0");
    desk.now_ms += FAILURE_OUTLASTS_MS - 1;
    RUNS("main1", "addon/cni", "1.0.0");
    ASKS("main2", "addon/cni", "2.0.0", "RolloutHalted");
    desk.now_ms++;
    RUNS("main1", "addon/cni", "1.0.0");
    ASKS("main2", "addon/cni", "2.0.0", "admitted");
}

static void a_refusal_before_its_turn_halts_nothing(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "snap", "revision=2");
    RUNS("main1", "snap", "revision=1");
    report(&desk, "main1", "snap", COURSE_FAILED, "revision=2");
    ASKS("main2", "snap", "revision=2", "admitted");
}

static void a_canary_that_cannot_be_read_holds_the_later_waves(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
    RUNS("canary1", "kubernetes", "v1.34.0");
    report(&desk, "canary2", "kubernetes", COURSE_UNKNOWN, "");
    ASKS("main1", "kubernetes", "v1.34.0", "AwaitingWave");
    expect_status(&desk, 0, "Progressing", "cannot tell how ns/canary2 stands");
    expect_status(&desk, 0, "Progressing", "Kubernetes v1.34.0: wave main, 1 of 2 done");
}

static void a_wave_that_selects_nothing_holds_every_change(void **state)
{
    (void)state;
    static const char *const rings[][2] = { { "main1", "main2" }, { "canary1", "canary2" } };
    for (size_t i = 0; i < G_N_ELEMENTS(rings); i++) {
        g_auto(desk_t) desk = desk_for(false, TWO_WAVES, NULL);
        RUNS(rings[i][0], "addon/cni", "1.0.0 shared/a");
        RUNS(rings[i][1], "addon/cni", "1.0.0 shared/a");
        ASKS(rings[i][0], "addon/cni", "1.0.0 shared/b", "InvalidPolicy");
        ASKS(rings[i][1], "addon/cni", "2.0.0 shared/a", "InvalidPolicy");
        expect_status(&desk, 0, "Invalid", "selects no Cluster");
    }
}

static void one_namespace_need_not_have_the_later_waves(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(true, TWO_WAVES, NULL);
    ASKS("canary1", "kubernetes", "v1.34.0", "admitted");
    ledger_forget(desk.ledger, "ns/canary1");
    ASKS("main1", "kubernetes", "v1.34.0", "InvalidPolicy");
}

static void a_canary_of_two_policies_holds_both(void **state)
{
    (void)state;
    g_auto(desk_t) desk =
        desk_for(false, TWO_WAVES, "clusterSelector: {matchLabels: {ring: canary}}, waves: [{name: a}]");
    ASKS("canary1", "kubernetes", "v1.34.0", "");
    ASKS("main1", "kubernetes", "v1.34.0", "AwaitingWave");
    for (guint policy = 0; policy < 2; policy++)
        expect_status(&desk, policy, "Invalid", "edge and other both select Cluster ns/canary1");
}

static void nothing_is_admitted_until_every_cluster_has_reported(void **state)
{
    (void)state;
    g_auto(desk_t) desk = desk_for(false, "clusterSelector: {}, waves: [{name: all}]", NULL);
    json_auto_t *object = scene_parse("metadata: {namespace: ns, name: main2, resourceVersion: '3'}");
    g_autoptr(GPtrArray) listed = records_new();
    g_ptr_array_add(listed, record_new(&cluster_type, object));
    ledger_restart(desk.ledger, desk.policies, listed);

    RUNS("main2", "kubernetes", "v1.33.0"); /* as a cache that lags shows it */
    ASKS("main1", "kubernetes", "v1.34.0", "");
    assert_null(ledger_status(desk.ledger, desk.policies->pdata[0], desk.now_ms));
    RUNS("main2", "kubernetes", "v1.33.0");
    ASKS("main1", "kubernetes", "v1.34.0", "admitted");
}

static void a_wrong_policy_names_the_field_and_the_fix(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "waves: [{name: a}]", "spec.clusterSelector is missing; give one" },
        { "clusterSelector: {}", "spec.waves is missing" },
        { "clusterSelector: {}, waves: []", "spec.waves must be a list that is not empty" },
        { "clusterSelector: {}, waves: [{name: A}]", "spec.waves[0].name must be" },
        { "clusterSelector: {}, waves: [" CANARY ", {name: canary}]", "spec.waves[1].name is canary, like an earlier" },
        { "clusterSelector: {}, waves: [{name: a, selector: {}}, {name: b}]", "spec.waves[0].selector is missing" },
        { "clusterSelector: {}, waves: [{name: a, soak: 1d}]", "spec.waves[0].soak must be a duration" },
        { "clusterSelector: {}, waves: [{name: a, maxConcurrent: 0}]", "spec.waves[0].maxConcurrent is 0; give" },
        { "clusterSelector: {}, waves: [{name: a, maxConcurrent: 101%}]", "maxConcurrent is \"101%\"" },
        { TWO_WAVES ", pause: true", "spec.pause is unknown" },
        { "clusterSelector: {matchLabels: {fleet: 'edge '}}", "spec.clusterSelector.matchLabels: \"edge \" is no" },
        { "clusterSelector: {fleet: edge}", "spec.clusterSelector.fleet is unknown" },
        { "clusterSelector: {matchExpressions: [{key: a, operator: In}]}", "matchExpressions[0].values must have" },
        { "clusterSelector: {matchExpressions: [{key: a, operator: Exist}]}", "did you mean Exists?" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(record_t) record = policy_new("edge", rows[i][0]);
        const struct rollout_policy *policy = (const struct rollout_policy *)record;
        expect_part(policy->error, rows[i][1]);
        assert_true(policy_selects(policy, NULL, NULL));
        assert_int_equal(policy_wave_of(policy, NULL), NO_WAVE);
    }
}

static void a_share_is_rounded_down_to_no_less_than_one(void **state)
{
    (void)state;
    const struct wave tenth = { .max_concurrent = 10, .percent = true };
    assert_int_equal(wave_slots(&tenth, 3), 1);
    assert_int_equal(wave_slots(&tenth, 199), 19);
}

/* Every later release must read this. */
static void the_record_keeps_its_form(void **state)
{
    (void)state;
    static const char sample[] =
        "{\"format\":2,\"tracks\":{\"addon/cni\":{\"admitted\":true,\"before\":{\"version\":\"1.0.0\"},"
        "\"failed\":{\"version\":\"2.0.0\"},\"healthy\":\"2027-01-15T08:00:00.000Z\",\"leaves\":{\"version\":\"2.1.0\"}"
        ","
        "\"message\":\"m\",\"reason\":\"AwaitingSlot\",\"runs\":{\"catalog\":\"c\",\"entry\":\"addons/e\","
        "\"version\":\"1.1.0\"},\"started\":true,\"wants\":{\"version\":\"3.0.0\"},"
        "\"withdrawn\":\"2027-01-15T09:00:00.000Z\"}}}";
    g_autoptr(standing_t) standing = standing_parse(sample);
    g_autofree char *text = standing_format(standing);
    expect_text(text, sample);

    static const char *const foreign[] = { "{\"format\":3,\"tracks\":{}}", "{\"format\":2}", "admitted" };
    for (size_t i = 0; i < G_N_ELEMENTS(foreign); i++) {
        g_autoptr(standing_t) other = standing_parse(foreign[i]);
        const struct cluster cluster = { .record.name = "c", .standing = other };
        g_autoptr(blocker_t) hold =
            turn_hold(&cluster, &(struct placement){ 0 }, "kubernetes", &(struct edition){ { "v1.34.0" } });
        assert_int_equal(hold->reason, REASON_RECORD_NOT_UNDERSTOOD);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_version_proves_an_earlier),
        cmocka_unit_test(the_maintenance_before_the_last_is_proved_too),
        cmocka_unit_test(only_a_wave_without_the_addon_is_passed_over),
        cmocka_unit_test(an_edit_waits_only_if_several_waves_share_the_entry),
        cmocka_unit_test(another_config_map_is_an_edit_of_the_one_before),
        cmocka_unit_test(a_wave_is_not_passed_over_for_an_entry_that_it_has_yet_to_read),
        cmocka_unit_test(a_single_wave_paces_an_edit),
        cmocka_unit_test(a_later_version_proves_no_downgrade),
        cmocka_unit_test(a_slot_stays_taken_while_its_write_may_land),
        cmocka_unit_test(a_halt_takes_back_a_slot_that_has_not_been_used),
        cmocka_unit_test(a_failure_halts_its_own_change_and_outlasts_its_revert),
        cmocka_unit_test(a_refusal_before_its_turn_halts_nothing),
        cmocka_unit_test(a_canary_that_cannot_be_read_holds_the_later_waves),
        cmocka_unit_test(a_wave_that_selects_nothing_holds_every_change),
        cmocka_unit_test(one_namespace_need_not_have_the_later_waves),
        cmocka_unit_test(a_canary_of_two_policies_holds_both),
        cmocka_unit_test(nothing_is_admitted_until_every_cluster_has_reported),
        cmocka_unit_test(a_wrong_policy_names_the_field_and_the_fix),
        cmocka_unit_test(a_share_is_rounded_down_to_no_less_than_one),
        cmocka_unit_test(the_record_keeps_its_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
