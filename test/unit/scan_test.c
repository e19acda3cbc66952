#include "capstan/base/json.h"
#include "capstan/base/scan.h"

#include <glib.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* From a copy without a NUL, so that ASan sees any read past the end. */
static char *scanned(const char *text, size_t length, const char *const *keep)
{
    g_autofree char *exact = g_memdup2(text, length);
    json_auto_t *value = scan_document(exact ? exact : "", length, keep);
    return value ? json_to_text(value) : NULL;
}

static void assert_scans(const char *text, const char *const *keep, const char *expected)
{
    g_autofree char *result = scanned(text, strlen(text), keep);
    assert_non_null(result);
    assert_string_equal(result, expected);
}

static void values_come_out_as_jansson_reads_them(void **state G_GNUC_UNUSED)
{
    const char *text =
        " {\"a\" : [1, -0, 2.5e+3, true, false, null, {}, []],\r\n\t"
        "\"\\u00e9\\n\": \"\\\"\\\\\\/\\b\\f\\r\\t \\ud83d\\ude00 \xc3\xa9\", \"\": 9223372036854775807} ";
    json_auto_t *reference = json_loads(text, 0, NULL);
    g_autofree char *expected = json_to_text(reference);
    assert_scans(text, NULL, expected);
    for (size_t length = 0; length < strlen(text) - 1; length++)
        assert_null(scanned(text, length, NULL));
}

static void only_the_named_paths_are_built(void **state G_GNUC_UNUSED)
{
    static const char *const keep[] = { "spec", "status.conditions.type", "metadata.labels.a.io/b", NULL };
    assert_scans("{\"kind\":\"K\",\"spe\":1,\"specs\":1,\"sp\\u0065c\":{\"x\":[1]},"
                 "\"metadata\":{\"name\":\"n\",\"generation\":2,\"labels\":{\"a.io/b\":\"1\",\"a.io/c\":\"2\"}},"
                 "\"status\":{\"phase\":\"p\",\"conditions\":[{\"type\":\"A\",\"message\":\"m\"},{\"reason\":\"r\"}]}}",
                 keep,
                 "{\"kind\":\"K\",\"metadata\":{\"labels\":{\"a.io/b\":\"1\"},\"name\":\"n\"},\"spec\":{\"x\":[1]},"
                 "\"status\":{\"conditions\":[{\"type\":\"A\"},{}]}}");
}

static void managed_fields_are_dropped_from_the_metadata_alone(void **state G_GNUC_UNUSED)
{
    assert_scans("{\"metadata\":{\"managedFields\":[{}]},\"data\":{\"managedFields\":\"x\"}}", NULL,
                 "{\"data\":{\"managedFields\":\"x\"},\"metadata\":{}}");
}

static void malformed_values_are_refused_kept_or_skipped(void **state G_GNUC_UNUSED)
{
    static const char *const nothing[] = { NULL };
    static const char *const values[] = { "",      "01",      "1.",     "-",         "1e",      "+1",
                                          "tru",   "[1,]",    "[1 2]",  "[}",        "{\"a\"}", "{\"a\":1,}",
                                          "{1:1}", "\"\\x\"", "\"\n\"", "\"\\u12\"", "1} {",    "'a'" };
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        g_autofree char *text = g_strdup_printf("{\"a\":%s}", values[i]);
        assert_null(scanned(text, strlen(text), NULL));
        assert_null(scanned(text, strlen(text), nothing));
    }
}

static char *nested(size_t depth)
{
    g_autofree char *open = g_strnfill(depth, '[');
    g_autofree char *close = g_strnfill(depth, ']');
    return g_strconcat(open, close, NULL);
}

static void what_an_api_server_accepts_spoils_nothing(void **state G_GNUC_UNUSED)
{
    assert_scans("{\"a\\u0000\":\"b\\u0000c\\ud800\xff\"}", NULL, "{\"a\uFFFD\":\"b\uFFFDc\uFFFD\uFFFD\"}");
    assert_scans("100000000000000000000", NULL, "1e20");

    g_autofree char *deep = nested(10000);
    g_autofree char *result = scanned(deep, strlen(deep), NULL);
    assert_non_null(strstr(result, "[null]"));
    g_autofree char *deeper = nested(1000000);
    assert_null(scanned(deeper, strlen(deeper), NULL));
}

int main(void)
{

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_come_out_as_jansson_reads_them),
        cmocka_unit_test(only_the_named_paths_are_built),
        cmocka_unit_test(managed_fields_are_dropped_from_the_metadata_alone),
        cmocka_unit_test(malformed_values_are_refused_kept_or_skipped),
        cmocka_unit_test(what_an_api_server_accepts_spoils_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
