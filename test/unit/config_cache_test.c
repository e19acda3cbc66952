#include "capstan/cache/config_cache.h"

#include "capstan/base/clock.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    MAP_COUNT = 30,
    ENTRY_COUNT = 9,
    VALUE_SIZE = 400 * 1024,
};

static struct record *map_new(int number, json_t *data)
{
    g_autofree char *name = g_strdup_printf("map-%d", number);
    json_auto_t *object = json_pack("{s{ss ss ss ss} sO}", "metadata", "namespace", "ns", "name", name, "uid", name,
                                    "resourceVersion", "1", "data", data);
    return record_new(&config_map_type, object);
}

static json_t *large_data_new(void)
{
    g_autofree char *value = g_strnfill(VALUE_SIZE, 'x');
    json_t *data = json_object();
    for (int i = 0; i < ENTRY_COUNT; i++)
        json_object_set_new(data, (char[]){ (char)('a' + i), '\0' }, json_sprintf("Values: {a: %s}", value));
    return data;
}

static bool is_kept(struct config_cache *cache, const struct record *map)
{
    g_autoptr(config_t) config = config_cache_get(cache, map, false);
    return config != NULL;
}

static void large_maps_give_way_to_each_other_and_not_a_small_one_to_them(void **state)
{
    (void)state;
    struct config_cache *cache = config_cache_new();
    json_auto_t *small = json_pack("{ss}", "a", "ChartVersion: 1.0.0");
    json_auto_t *large = large_data_new();
    g_autoptr(GPtrArray) maps = records_new();
    for (int i = 0; i < MAP_COUNT; i++) {
        g_ptr_array_add(maps, map_new(i, i == 0 ? small : large));
        config_unref(config_cache_put(cache, maps->pdata[i], false));
        assert_true(is_kept(cache, maps->pdata[i]));
    }

    int kept = 0;
    for (int i = 0; i < MAP_COUNT; i++)
        kept += is_kept(cache, maps->pdata[i]);
    assert_true(is_kept(cache, maps->pdata[0]));
    assert_in_range(kept, MAP_COUNT * 3 / 4, MAP_COUNT - 2);
    config_cache_free(cache);
}

static void a_confirmation_counts_only_for_what_it_found_and_for_what_came_before(void **state)
{
    (void)state;
    struct config_cache *cache = config_cache_new();
    json_auto_t *data = json_object();
    g_autoptr(record_t) map = map_new(0, data);
    assert_false(config_cache_is_confirmed(cache, map, "found", 0));
    config_cache_confirm(cache, map, "found", 100);
    assert_true(config_cache_is_confirmed(cache, map, "found", 99));
    assert_false(config_cache_is_confirmed(cache, map, "found", 100));
    assert_false(config_cache_is_confirmed(cache, map, "other", 99));
    config_cache_forget(cache, map->namespace, map->name);
    assert_false(config_cache_is_confirmed(cache, map, "found", 99));
    config_cache_free(cache);
}

struct waiter {
    struct config_cache *cache;
    const struct record *map;
    int64_t after_ms;
    atomic_int thread_id;
    bool answered;
};

static void *wait_for_own_read(void *argument)
{
    struct waiter *waiter = argument;
    waiter->thread_id = gettid();
    waiter->answered = config_cache_lock(waiter->cache, waiter->map, CONFIG_READ_OWN, waiter->after_ms);
    config_cache_unlock(waiter->cache, waiter->map, false);
    return NULL;
}

static bool is_asleep(int thread_id)
{
    g_autofree char *path = g_strdup_printf("/proc/self/task/%d/stat", thread_id);
    g_autofree char *stat = NULL;
    return g_file_get_contents(path, &stat, NULL, NULL) && strstr(stat, ") S ");
}

static bool answers_a_waiter(enum config_read read, bool has_read, bool in_time)
{
    json_auto_t *data = json_object();
    g_autoptr(record_t) map = map_new(0, data);
    struct waiter waiter = { .cache = config_cache_new(), .map = map };
    const int64_t before_ms = clock_monotonic_ms() - 1;
    assert_false(config_cache_lock(waiter.cache, map, read, before_ms));
    waiter.after_ms = in_time ? before_ms : clock_monotonic_ms();

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, wait_for_own_read, &waiter), 0);
    while (!is_asleep(waiter.thread_id))
        g_thread_yield();
    config_cache_unlock(waiter.cache, map, has_read);
    pthread_join(thread, NULL);

    /* Whoever comes later has not waited for it. */
    assert_false(config_cache_lock(waiter.cache, map, read, before_ms));
    config_cache_unlock(waiter.cache, map, false);
    config_cache_free(waiter.cache);
    return waiter.answered;
}

static void only_the_same_read_begun_in_time_answers_for_a_waiter(void **state)
{
    (void)state;
    assert_true(answers_a_waiter(CONFIG_READ_OWN, true, true));
    assert_false(answers_a_waiter(CONFIG_READ_OWN, true, false));
    assert_false(answers_a_waiter(CONFIG_READ_OWN, false, true));
    assert_false(answers_a_waiter(CONFIG_READ_ALL, true, true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_maps_give_way_to_each_other_and_not_a_small_one_to_them),
        cmocka_unit_test(a_confirmation_counts_only_for_what_it_found_and_for_what_came_before),
        cmocka_unit_test(only_the_same_read_begun_in_time_answers_for_a_waiter),
    };
    return cmocka_run_group_tests_name("config cache", tests, NULL, NULL);
}
