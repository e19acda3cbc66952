#include "capstan/base/json.h"
#include "capstan/base/yaml.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void assert_reads(const char *text, const char *expected)
{
    g_autoptr(GError) error = NULL;
    json_auto_t *value = yaml_to_json(text, strlen(text), &error);
    g_autofree char *actual = value ? json_to_text(value) : g_strdup(error->message);
    if (value ? strcmp(actual, expected) != 0 : !g_str_has_prefix(actual, expected))
        fail_msg("%.200s\ngave %s\nnot  %s", text, actual, expected);
}

static void scalars_get_the_types_that_helm_gives_them(void **state G_GNUC_UNUSED)
{
    assert_reads("[yes, No, on, OFF, y, n, True, tRue]", "[true,false,true,false,true,false,true,\"tRue\"]");
    assert_reads("[~, null, NULL, 'null', nil]", "[null,null,null,\"null\",\"nil\"]");
    assert_reads("[0644, 0o17, 0x1F, 0b11, 1_000, -7, +7, 089]", "[420,15,31,3,1000,-7,7,89.0]");
    assert_reads("[1.50, .5, 1e3, 1.2.3, 1e, -, 0x, '1.50']",
                 "[1.5,0.5,1000.0,\"1.2.3\",\"1e\",\"-\",\"0x\",\"1.50\"]");
    assert_reads("[2026-01-02, '1:30', 100m, 1e999]", "[\"2026-01-02\",\"1:30\",\"100m\",\"1e999\"]");
    assert_reads("[!!str 5, !!int '5', !!binary aGk=]", "[\"5\",5,\"hi\"]");
    assert_reads("{on: 1, 80: 2}", "{\"80\":2,\"true\":1}");
    assert_reads("a: .inf", "line 1: JSON cannot hold this value");
}

static void anchors_and_merge_keys_are_resolved(void **state G_GNUC_UNUSED)
{
    assert_reads("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 3, <<: [*a, *b]}\nd: {'<<': 1}",
                 "{\"a\":{\"p\":1,\"q\":1},\"b\":{\"q\":2,\"r\":2},\"c\":{\"p\":3,\"q\":1,\"r\":2},\"d\":{\"<<\":1}}");
    assert_reads("a: {<<: 1}", "line 1: << takes a mapping");
    assert_reads("a: 1\nb: &b [*b]", "line 2: the alias *b has no anchor");
}

static void files_are_read_as_editors_save_them(void **state G_GNUC_UNUSED)
{
    assert_reads("\xEF\xBB\xBF# note\r\n---\r\na: |\r\n  x\r\n  z\r\n", "{\"a\":\"x\\nz\\n\"}");
    assert_reads("{\n\t\"a\":[1,\"\\u00e9\\/\"]\n}", "{\"a\":[1,\"\xC3\xA9/\"]}");
    assert_reads("", "null");
    assert_reads("---\n---\na: 1\n---\n", "{\"a\":1}");
}

static void errors_name_their_line(void **state G_GNUC_UNUSED)
{
    assert_reads("a: 1\nb: 2\na: 3", "line 3: the key \"a\" is given twice");
    assert_reads("a:\n\tb: 1", "line 2: found character that cannot start any token");
    assert_reads("a: 1\nb: \xFF", "line 2: invalid leading UTF-8 octet");
    assert_reads("a: {{ .Values }}", "line 1: a key must be text");
    assert_reads("a: \"\\0\"", "line 1: text holds a NUL");
    assert_reads("a: 1\n---\nb: 1", "line 3: a second document");
}

static void input_past_a_limit_is_refused(void **state G_GNUC_UNUSED)
{
    g_autofree char *deep = g_strnfill(1000000, '[');
    assert_reads(deep, "line 1: nested more than 64 levels");
    g_autofree char *large = g_strnfill(YAML_SIZE_LIMIT + 1, 'a');
    assert_reads(large, "larger than 16 MiB");

    g_autoptr(GString) wide = g_string_new("[&a0 [], ");
    g_autoptr(GString) tall = g_string_new("[&a0 [], ");
    for (int level = 1; level < 100; level++) {
        g_string_append_printf(wide, "&a%d [*a%d, *a%d], ", level, level - 1, level - 1);
        g_string_append_printf(tall, "&a%d [*a%d], ", level, level - 1);
    }
    assert_reads(wide->str, "line 1: aliases expand to more than 256 KiB");
    assert_reads(tall->str, "line 1: nested more than 64 levels");
}

static json_t *random_text(GRand *random)
{
    static const char *const pieces[] = {
        "yes",
        "~",
        "0",
        "1",
        ".",
        "e",
        "x",
        "_",
        "-",
        ":",
        " ",
        "\n",
        "\t",
        "\r",
        "#",
        "'",
        "\"",
        "{{",
        "<<",
        "---",
        "*",
        "&",
        "\\",
        "\xC2\x85",
        "\xE2\x80\xA8",
        "\xEF\xBB\xBF",
        "\x7F",
        "\xF0\x9F\x9A\xA2",
        "inf",
    };
    g_autoptr(GString) text = g_string_new(NULL);
    for (int count = g_rand_int_range(random, 0, 4); count > 0; count--)
        g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
    return json_string(text->str);
}

static json_t *random_value(GRand *random, int depth)
{
    const int kind = g_rand_int_range(random, depth > 0 ? 0 : 2, 7);
    if (kind > 1)
        return kind == 2   ? json_integer((int32_t)g_rand_int(random))
               : kind == 3 ? json_real(g_rand_double_range(random, -1, 1) * (g_rand_boolean(random) ? 1e20 : 1))
                           : random_text(random);
    json_t *value = kind ? json_object() : json_array();
    for (int count = g_rand_int_range(random, 0, 4); count > 0; count--) {
        json_auto_t *key = random_text(random);
        json_auto_t *member = random_value(random, depth - 1);
        json_object_set(value, json_string_value(key), member);
        json_array_append(value, member);
    }
    return value;
}

static void what_is_written_reads_back_the_same(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int run = 0; run < 3000; run++) {
        json_auto_t *value = json_pack("[o]", random_value(random, 3));
        g_autofree char *text = yaml_from_json(value);
        g_autofree char *expected = json_to_text(value);
        assert_reads(text, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalars_get_the_types_that_helm_gives_them),
        cmocka_unit_test(anchors_and_merge_keys_are_resolved),
        cmocka_unit_test(files_are_read_as_editors_save_them),
        cmocka_unit_test(errors_name_their_line),
        cmocka_unit_test(input_past_a_limit_is_refused),
        cmocka_unit_test(what_is_written_reads_back_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
