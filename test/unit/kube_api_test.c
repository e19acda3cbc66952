#include "../../src/kube/config_private.h"
#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/thread.h"
#include "capstan/kube/allowance.h"
#include "capstan/kube/event.h"
#include "capstan/kube/lease.h"
#include "capstan/kube/watch.h"
#include "scripted_api.h"

#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define STATUS(reason, message) "{\"kind\":\"Status\",\"reason\":\"" reason "\",\"message\":\"" message "\"}"

struct pair {
    struct scripted_api *server;
    struct api *api;
};
typedef struct pair pair_t;

static struct pair connect_to(struct scripted_api *server)
{
    return (struct pair){ server, api_new_take(scripted_config(server), API_MANAGEMENT, MINUTE_MS) };
}

static void pair_clear(struct pair *pair)
{
    api_free(pair->api);
    scripted_stop(pair->server);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(pair_t, pair_clear)

static GError *call(struct pair pair, enum api_verb verb, const char *path)
{
    GError *error = NULL;
    json_auto_t *body = verb == API_GET ? NULL : json_object();
    json_auto_t *answer = api_call(pair.api, verb, path, body, &error);
    assert_true(!answer != !error);
    return error;
}

static void assert_fails(struct pair pair, enum api_verb verb, const char *path, enum error_code code, const char *part)
{
    g_autoptr(GError) error = call(pair, verb, path);
    assert_true(error_is(error, code));
    assert_mentions(error->message, part);
    assert_null(strstr(error->message, "hunter2"));
}

static void assert_asked(struct pair pair, size_t index, const char *part)
{
    assert_mentions(scripted_peek_request(pair.server, index), part);
}

static void a_write_names_its_manager(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 200, "{}" }));
    assert_null(call(pair, API_MERGE_PATCH, "/a"));
    assert_asked(pair, 0, "PATCH /a?fieldManager=capstan ");
    assert_asked(pair, 0, "User-Agent: capstan/" CAPSTAN_VERSION);
    assert_asked(pair, 0, "Content-Type: application/merge-patch+json");
}

static void failures_are_sorted_by_what_to_do_next(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED(
        { 409, STATUS("Conflict", "modified") }, { 403, "" }, { 404, "" }, { 410, "" }, { 500, "hunter2" },
        { 302, "", "Location: /b" }, { 422, STATUS("Invalid", "hunter2") }, { 200, "[" }, { 200, "{}", .cut = true }));
    assert_fails(pair, API_MERGE_PATCH, "/a", ERROR_CONFLICT, "PATCH /a: modified");
    assert_fails(pair, API_GET, "/a", ERROR_FORBIDDEN, "403");
    assert_fails(pair, API_GET, "/a", ERROR_NOT_FOUND, "404");
    assert_fails(pair, API_GET, "/a", ERROR_EXPIRED, "410");
    assert_fails(pair, API_GET, "/a", ERROR_UNAVAILABLE, "500");
    assert_fails(pair, API_GET, "/a", ERROR_UNAVAILABLE, "302");
    assert_fails(pair, API_CREATE, "/api/v1/namespaces/a/secrets", ERROR_INVALID, "Invalid");
    assert_fails(pair, API_GET, "/a", ERROR_UNAVAILABLE, "not a JSON object");
    assert_fails(pair, API_GET, "/a", ERROR_UNAVAILABLE, "partial");
    assert_int_equal(scripted_count(pair.server), 9);
}

static void a_name_never_leads_to_another_url(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 200, "{}" }));
    static const char *const names[] = { "", ".", "..", "../b", "a/b" };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = resource_path(&things, "ns", names[i]);
        assert_fails(pair, API_DELETE, path, ERROR_INVALID, "a name may not");
    }
    assert_fails(pair, API_GET, "/a/%2e%2E/b", ERROR_INVALID, "a name may not");
    assert_null(api_get(pair.api, &things, "ns", NULL, NULL));
    assert_null(api_get(pair.api, &things, "..", "a", NULL));
    assert_int_equal(scripted_count(pair.server), 0);
}

static void a_read_is_repeated_after_a_lost_answer_but_a_write_is_not(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 200, "{}" }, { 0 }, { 200, "{}" }, { 0 }, { 200, "{}" }));
    assert_null(call(pair, API_GET, "/a"));
    assert_null(call(pair, API_GET, "/a"));
    assert_fails(pair, API_CREATE, "/a", ERROR_UNAVAILABLE, "closed before the answer");
    assert_int_equal(scripted_count(pair.server), 4);
}

static void throttling_is_waited_out_within_the_deadline_but_not_for_an_eviction(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 429, "", "Retry-After: 1" }, { 200, "{}" },
                                              { 429, "", "Retry-After: 1" }, { 429, "", "Retry-After: 600" }));
    const int64_t start_ms = clock_monotonic_ms();
    assert_null(call(pair, API_CREATE, "/a"));
    assert_true(clock_monotonic_ms() - start_ms >= SECOND_MS);
    assert_fails(pair, API_CREATE, "/pods/a/eviction", ERROR_THROTTLED, "429");
    assert_fails(pair, API_GET, "/a", ERROR_THROTTLED, "429");
}

static void a_refused_token_is_read_again_once(void **state G_GNUC_UNUSED)
{
    struct scripted_api *server = SCRIPTED({ 401, "" }, { 200, "{}" }, { 401, "" });
    struct kube_config *config = scripted_config(server);
    const int file = g_file_open_tmp(NULL, &config->credentials.token_file, NULL);
    assert_int_equal(write(file, "old", 3), 3);
    assert_true(credential_source_read(&config->credentials, NULL));
    assert_int_equal(pwrite(file, "new", 3, 0), 3);
    close(file);

    g_auto(pair_t) pair = { server, api_new_take(config, API_MANAGEMENT, MINUTE_MS) };
    assert_null(call(pair, API_CREATE, "/a"));
    assert_asked(pair, 0, "Bearer old");
    assert_asked(pair, 1, "Bearer new");
    assert_fails(pair, API_GET, "/a", ERROR_FORBIDDEN, "401");
    unlink(config->credentials.token_file);
}

static void *interrupt_when_asked(void *argument)
{
    const struct pair *pair = argument;
    scripted_peek_request(pair->server, 0);
    api_interrupt(pair->api);
    return NULL;
}

static void a_call_that_hangs_ends_at_its_deadline_or_an_interrupt(void **state G_GNUC_UNUSED)
{
    struct scripted_api *silent = scripted_start(NULL, 0);
    g_auto(pair_t) hasty = { silent, api_new_take(scripted_config(silent), API_WORKLOAD, 50) };
    assert_fails(hasty, API_GET, "/a", ERROR_UNAVAILABLE, "GET /a: Timeout");

    g_auto(pair_t) patient = connect_to(scripted_start(NULL, 0));
    const pthread_t thread = thread_start("interrupt", interrupt_when_asked, &patient);
    assert_fails(patient, API_GET, "/a", ERROR_UNAVAILABLE, "interrupted");
    pthread_join(thread, NULL);
}

static void no_call_starts_once_the_allowance_is_spent(void **state G_GNUC_UNUSED)
{
    struct scripted_api *silent = scripted_start(NULL, 0);
    g_auto(pair_t) workload = { silent, api_new_take(scripted_config(silent), API_WORKLOAD, 50) };
    g_auto(pair_t) management = connect_to(SCRIPTED({ 200, "{}" }));
    struct allowance allowance = { .deadline_ms = INT64_MAX };
    api_allow(&allowance);
    assert_fails(workload, API_GET, "/a", ERROR_UNAVAILABLE, "Timeout");
    assert_true(allowance.workload_ms >= 40 && !allowance.ran_out);

    allowance.deadline_ms = clock_monotonic_ms();
    assert_fails(management, API_CREATE, "/a", ERROR_UNAVAILABLE, "POST /a: not sent");
    assert_true(allowance.ran_out);
    api_allow(NULL);
    assert_null(call(management, API_GET, "/a"));
    assert_int_equal(scripted_count(management.server), 1);
}

static void reads_and_writes_keep_to_the_rate_which_uses_up_no_deadline(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 200, "{}" }, { 200, "{}" }, { 200, "{}" }, { 200, "{}" }));
    const int64_t start_ms = clock_monotonic_ms();
    struct allowance allowance = { start_ms + HOUR_MS, limiter_new(1), "ns" };
    api_allow(&allowance);
    for (int i = 0; i < 4; i++)
        assert_null(call(pair, i % 2 ? API_CREATE : API_GET, "/a"));
    api_allow(NULL);
    assert_true(clock_monotonic_ms() - start_ms >= SECOND_MS);
    assert_true(allowance.deadline_ms > start_ms + HOUR_MS);
    limiter_free(allowance.limiter);
}

static void a_list_is_all_its_pages_or_an_error(void **state G_GNUC_UNUSED)
{
    const char *first = THINGS("\"continue\":\"a&b\"", THING("z", "1"));
    g_auto(pair_t) pair =
        connect_to(SCRIPTED({ 200, first }, { 200, THINGS("", THING("y", "1")) }, { 200, first }, { 410, "" }));
    const struct selector selector = { "ns", "k=v", NULL };
    g_autoptr(GPtrArray) records = api_list(pair.api, &things, &selector, NULL);
    assert_int_equal(records->len, 2);
    assert_string_equal(((struct record *)records->pdata[0])->name, "y");
    assert_asked(pair, 1, "/namespaces/ns/things?labelSelector=k%3Dv&limit=500&continue=a%26b ");
    assert_null(api_list(pair.api, &things, &selector, NULL));
}

static char *repeat_between(const char *start, const char *part, int count, const char *end)
{
    GString *text = g_string_new(start);
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%s%s", i > 0 ? "," : "", part);
    return g_string_free(g_string_append(text, end), false);
}

static struct pair connect_to_workload(struct scripted_api *server)
{
    return (struct pair){ server, api_new_take(scripted_config(server), API_WORKLOAD, MINUTE_MS) };
}

static void assert_list_fails(struct pair pair, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) records = api_list(pair.api, &things, NULL, &error);
    assert_null(records);
    assert_mentions(error->message, part);
}

static void only_the_management_cluster_may_send_an_object_of_very_many_values(void **state G_GNUC_UNUSED)
{
    g_autofree char *object =
        repeat_between("{\"metadata\":{\"name\":\"a\"},\"spec\":{\"group\":[", "{}", 60000, "]}}");
    g_autofree char *list = g_strdup_printf(THINGS("", "%s"), object);
    g_auto(pair_t) workload = connect_to_workload(SCRIPTED({ 200, object }, { 200, object }, { 200, list }));
    assert_fails(workload, API_MERGE_PATCH, "/a", ERROR_UNAVAILABLE, "too many JSON values");
    assert_null(api_get(workload.api, &things, "ns", "a", NULL));
    assert_list_fails(workload, "too many JSON values");

    g_auto(pair_t) management = connect_to(SCRIPTED({ 200, object }, { 200, list }));
    assert_null(call(management, API_GET, "/a"));
    g_autoptr(GPtrArray) records = api_list(management.api, &things, NULL, NULL);
    assert_non_null(records);
}

static void a_workload_clusters_list_may_be_long_but_not_endless(void **state G_GNUC_UNUSED)
{
    g_autofree char *last = repeat_between("{\"metadata\":{},\"items\":[", THING("a", "1"), 30000, "]}");
    g_autofree char *page =
        repeat_between("{\"metadata\":{\"continue\":\"t\"},\"items\":[", THING("a", "1"), 30000, "]}");
    g_auto(pair_t) pair = connect_to_workload(SCRIPTED({ 200, last }, { 200, page }, { 200, last }));
    g_autoptr(GPtrArray) records = api_list(pair.api, &things, NULL, NULL);
    assert_int_equal(records->len, 30000);
    assert_list_fails(pair, "50000 objects");
}

static void note_change(void *log, const struct record *before, const struct record *after)
{
    g_string_append_printf(log, "%s:%s>%s ", (before ? before : after)->name, before ? before->resource_version : "",
                           after ? after->resource_version : "");
}

static void note_synced(void *log)
{
    g_string_append(log, "synced ");
}

/* Runs a watch until it has made the request with that index. */
static void assert_watch_reports(struct pair pair, size_t last_request, const char *expected)
{
    g_autoptr(GString) log = g_string_new(NULL);
    struct store *store = store_new();
    struct watch *watch =
        watch_start(pair.api, &things, NULL, store, (struct watch_listener){ note_change, note_synced, log });
    scripted_peek_request(pair.server, last_request);
    watch_stop(watch);
    assert_string_equal(log->str, expected);
    assert_int_equal(store_synced(store), *expected != '\0');
    store_free(store);
}

static void a_watch_goes_on_from_its_bookmark_and_relists_after_either_410(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED(
        { 200, THINGS(AT_VERSION("2"), THING("a", "1") "," THING("b", "2")) },
        { 200, CHANGE("MODIFIED", THING("a", "3")) CHANGE("BOOKMARK", THING("", "4")) "{\"type\"", .cut = true },
        { 200, THINGS(AT_VERSION("4"), "") }, { 200, CHANGE("ERROR", "{\"code\":410}") },
        { 200, THINGS(AT_VERSION("6"), THING("a", "3") "," THING("c", "5")) }, { 410, "" },
        { 200, THINGS(AT_VERSION("7"), THING("a", "7") "," THING("c", "5")) }));
    assert_watch_reports(pair, 7, "synced a:1>3 b:2> c:>5 a:3>7 ");
    assert_asked(pair, 1, "&resourceVersion=2 ");
    assert_asked(pair, 3, "&resourceVersion=4 ");
    assert_asked(pair, 7, "&resourceVersion=7 ");
}

static void a_watch_that_ends_early_lists_again_if_the_server_has_gone_back(void **state G_GNUC_UNUSED)
{
    const char *restored = THINGS(AT_VERSION("9"), THING("a", "8"));
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 200, THINGS(AT_VERSION("20"), THING("a", "10") "," THING("b", "20")) },
                                              { 200, "" }, { 429, "" }, { 200, restored }, { 200, restored }));
    assert_watch_reports(pair, 5, "synced a:10>8 b:20> ");
    assert_asked(pair, 3, "?limit=1 ");
    assert_asked(pair, 5, "&resourceVersion=9 ");
}

static void a_watch_lists_again_after_an_outage_whatever_the_version(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 200, THINGS(AT_VERSION("20"), THING("a", "10")) }, { 200, "" },
                                              { 503, "" }, { 200, THINGS(AT_VERSION("30"), THING("a", "8")) }));
    assert_watch_reports(pair, 4, "synced a:10>8 ");
}

static void a_partial_or_refused_list_syncs_nothing(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(
        SCRIPTED({ 200, THINGS("\"continue\":\"t\"", THING("a", "1")) }, { 410, "" }, { 403, "" }, { 200, "{}" }));
    assert_watch_reports(pair, 4, "");
    assert_asked(pair, 2, "?limit=500 ");
}

static void a_missing_crd_is_an_empty_list_until_it_appears(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 404, "" }, { 200, THINGS(AT_VERSION("1"), THING("a", "1")) }));
    assert_watch_reports(pair, 2, "synced a:>1 ");
}

static void an_event_is_sent_again_under_the_same_name(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 0 }, { 409, "" }));
    json_auto_t *object = json_pack("{s{ss ss ss}}", "metadata", "namespace", "ns", "name", "a", "uid", "u");
    g_autoptr(record_t) about = record_new(things.type, object);
    struct recorder *recorder = recorder_start(pair.api, "pod");
    recorder_add(recorder, &things, about, EVENT_WARNING, "Failed", "two\nlines", "TimedOut");
    assert_asked(pair, 1, scripted_peek_request(pair.server, 0));
    recorder_stop(recorder);

    assert_asked(pair, 0, "POST /api/v1/namespaces/ns/events");
    assert_asked(pair, 0, "\"kind\":\"Thing\",\"name\":\"a\",\"namespace\":\"ns\",\"uid\":\"u\"");
    assert_asked(pair, 0, "\"message\":\"two lines\"");
    assert_asked(pair, 0, "\"labels\":{\"capstan/reason\":\"TimedOut\"}");
    assert_int_equal(scripted_count(pair.server), 2);
}

#define LEASE(holder, version)                                                                                         \
    "{\"metadata\":{" AT_VERSION(version) "},\"spec\":{\"holderIdentity\":\"" holder "\",\"leaseDurationSeconds\":1}}"

struct term {
    struct flag acquired;
    struct flag lost;
};

static void on_acquired(void *term)
{
    flag_raise(&((struct term *)term)->acquired);
}

static void on_lost(void *term)
{
    flag_raise(&((struct term *)term)->lost);
}

static void a_lease_is_taken_only_after_its_term_and_lost_to_a_new_holder(void **state G_GNUC_UNUSED)
{
    g_auto(pair_t) pair = connect_to(SCRIPTED({ 200, LEASE("other", "1") }, { 200, LEASE("other", "1") },
                                              { 200, LEASE("me", "2") }, { 409, "" }, { 200, LEASE("other", "3") }));
    struct term term;
    flag_init(&term.acquired);
    flag_init(&term.lost);
    struct lease *lease =
        lease_start(pair.api, "ns", "l", "me", (struct lease_listener){ on_acquired, on_lost, &term });
    assert_true(flag_wait(&term.lost, MINUTE_MS));
    assert_true(flag_raised(&term.acquired));
    assert_false(lease_held(lease));
    lease_stop(lease);

    assert_asked(pair, 1, "GET ");
    assert_asked(pair, 2, AT_VERSION("1"));
    assert_asked(pair, 3, AT_VERSION("2"));
    assert_int_equal(scripted_count(pair.server), 5);
    flag_clear(&term.acquired);
    flag_clear(&term.lost);
}

int main(void)
{
    api_global_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_names_its_manager),
        cmocka_unit_test(failures_are_sorted_by_what_to_do_next),
        cmocka_unit_test(a_name_never_leads_to_another_url),
        cmocka_unit_test(a_read_is_repeated_after_a_lost_answer_but_a_write_is_not),
        cmocka_unit_test(throttling_is_waited_out_within_the_deadline_but_not_for_an_eviction),
        cmocka_unit_test(a_refused_token_is_read_again_once),
        cmocka_unit_test(a_call_that_hangs_ends_at_its_deadline_or_an_interrupt),
        cmocka_unit_test(no_call_starts_once_the_allowance_is_spent),
        cmocka_unit_test(reads_and_writes_keep_to_the_rate_which_uses_up_no_deadline),
        cmocka_unit_test(a_list_is_all_its_pages_or_an_error),
        cmocka_unit_test(only_the_management_cluster_may_send_an_object_of_very_many_values),
        cmocka_unit_test(a_workload_clusters_list_may_be_long_but_not_endless),
        cmocka_unit_test(a_watch_goes_on_from_its_bookmark_and_relists_after_either_410),
        cmocka_unit_test(a_watch_that_ends_early_lists_again_if_the_server_has_gone_back),
        cmocka_unit_test(a_watch_lists_again_after_an_outage_whatever_the_version),
        cmocka_unit_test(a_partial_or_refused_list_syncs_nothing),
        cmocka_unit_test(a_missing_crd_is_an_empty_list_until_it_appears),
        cmocka_unit_test(an_event_is_sent_again_under_the_same_name),
        cmocka_unit_test(a_lease_is_taken_only_after_its_term_and_lost_to_a_new_holder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
