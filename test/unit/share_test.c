#include "capstan/base/json.h"
#include "capstan/base/share.h"

#include <glib.h>
#include <setjmp.h>

#include <cmocka.h>

static void a_text_lasts_as_long_as_its_last_holder(void **state)
{
    (void)state;
    const char *first = text_share("v1.33.1");
    const char *second = text_share_take(g_strdup("v1.33.1"));
    const char *other = text_share("v1.33.10");
    assert_ptr_equal(first, second);
    assert_string_equal(other, "v1.33.10");

    text_unshare(first);
    assert_string_equal(second, "v1.33.1");
    text_unshare(second);
    text_unshare(other);
    assert_null(text_share(NULL));
    text_unshare(NULL);
}

static void equal_values_are_one_that_outlasts_its_source_and_the_table(void **state)
{
    (void)state;
    json_auto_t *source = json_pack("{s{sb}}", "inPlace", "drain", true);
    json_auto_t *again = json_deep_copy(source);
    json_t *first = json_share(source);
    json_object_clear(source);
    json_t *second = json_share(again);
    assert_ptr_equal(first, second);

    for (int i = 0; i < 1000; i++) {
        json_auto_t *number = json_integer(i);
        json_t *shared = json_share(number);
        assert_int_equal(json_integer_value(shared), i);
        json_unshare(shared);
    }
    assert_true(json_equal(first, again));
    json_unshare(first);
    json_unshare(second);
    assert_null(json_share(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_lasts_as_long_as_its_last_holder),
        cmocka_unit_test(equal_values_are_one_that_outlasts_its_source_and_the_table),
    };
    return cmocka_run_group_tests_name("share", tests, NULL, NULL);
}
