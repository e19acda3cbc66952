#include "capstan/base/each.h"
#include "capstan/kube/store.h"
#include "scripted_api.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct record *thing(const char *namespace, const char *name, const char *group)
{
    json_auto_t *object =
        json_pack("{s{ss ss} s{ss*}}", "metadata", "namespace", namespace, "name", name, "spec", "group", group);
    return record_new(things.type, object);
}

static void put(struct store *store, const char *namespace, const char *name, const char *group)
{
    g_autoptr(record_t) record = thing(namespace, name, group);
    record_unref(store_put(store, record));
}

static void assert_group(struct store *store, const char *namespace, const char *group, const char *expected)
{
    g_autoptr(GPtrArray) records = store_by_index(store, namespace, group);
    g_autoptr(GString) names = g_string_new(NULL);
    EACH (const struct record, record, records)
        g_string_append(names, record->name);
    assert_string_equal(names->str, expected);
}

static void groups_follow_their_records_within_a_namespace(void **state G_GNUC_UNUSED)
{
    struct store *store = store_new();
    put(store, "a", "3", "x");
    put(store, "a", "1", "x");
    put(store, "a", "2", "x");
    put(store, "a", "4", NULL);
    put(store, "b", "1", "x");
    assert_group(store, "a", "x", "123");

    put(store, "a", "2", "y");
    record_unref(store_remove(store, "a", "1"));
    assert_null(store_remove(store, "a", "1"));
    assert_group(store, "a", "x", "3");
    assert_group(store, "a", "y", "2");
    assert_group(store, "b", "x", "1");

    g_autoptr(GPtrArray) in_a = store_all(store, "a");
    g_autoptr(GPtrArray) all = store_all(store, NULL);
    assert_int_equal(in_a->len, 3);
    assert_int_equal(all->len, 4);
    store_free(store);
}

static void only_a_whole_list_makes_it_synced(void **state G_GNUC_UNUSED)
{
    struct store *store = store_new();
    put(store, "a", "old", "x");
    assert_false(store_synced(store));

    g_autoptr(GPtrArray) list = records_new();
    g_ptr_array_add(list, thing("a", "new", "x"));
    g_ptr_array_add(list, thing("a", "new", "x"));
    g_autoptr(GPtrArray) before = store_replace(store, list);
    assert_true(store_synced(store));
    assert_int_equal(before->len, 1);
    assert_null(store_get(store, "a", "old"));
    assert_group(store, "a", "x", "new");
    store_free(store);
}

int main(void)
{

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_follow_their_records_within_a_namespace),
        cmocka_unit_test(only_a_whole_list_makes_it_synced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
