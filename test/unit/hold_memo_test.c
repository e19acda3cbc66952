#include "capstan/cache/hold_memo.h"

#include "expect.h"

static void expect_recalled(struct hold_memo *memo, const char *key, const char *message)
{
    g_auto(addon_holds_t) holds = { 0 };
    assert_int_equal(hold_memo_recall(memo, key, &holds), message != NULL);
    expect_text(holds.waiting ? holds.waiting->message : NULL, message);
}

static void a_decision_is_kept_only_if_it_is_sure_and_nothing_has_changed(void **state G_GNUC_UNUSED)
{
    struct hold_memo *memo = hold_memo_new();
    g_auto(addon_holds_t) holds = { .waiting = blocker_new(REASON_ADDON_DEPLOYING, "deploying") };
    expect_recalled(memo, "ns/a", NULL);
    hold_memo_forget(memo, "ns/a");
    hold_memo_offer(memo, "ns/a", &holds);
    expect_recalled(memo, "ns/a", NULL);
    hold_memo_offer(memo, "ns/a", &(struct addon_holds){ .needs_live = true });
    expect_recalled(memo, "ns/a", NULL);

    hold_memo_offer(memo, "ns/a", &holds);
    hold_memo_forget(memo, "ns/b");
    expect_recalled(memo, "ns/a", "deploying");
    hold_memo_forget(memo, NULL);
    expect_recalled(memo, "ns/a", NULL);
    hold_memo_free(memo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_decision_is_kept_only_if_it_is_sure_and_nothing_has_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
