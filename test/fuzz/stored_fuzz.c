/* An annotation as each kind of stored record. What is understood must survive being written and read again. */
#include "capstan/base/text.h"
#include "capstan/capi/stored.h"
#include "fuzz.h"

#define SAME(member) (first->member == again->member)
#define SAME_TEXT(member) text_equal(first->member, again->member)

static void read_claim(const char *text)
{
    struct claim *first = claim_parse(text);
    struct claim *copy = claim_copy(first);
    if (first->stored.understood) {
        g_autofree char *written = claim_format(copy);
        struct claim *again = claim_parse(written);
        g_assert(again->stored.understood && SAME(phase) && SAME(drain) && SAME(first));
        g_assert(SAME(since_ms) && SAME(mark_ms) && SAME(timeout_ms));
        g_assert(SAME_TEXT(operation) && SAME_TEXT(option) && SAME_TEXT(job) && SAME_TEXT(version) && SAME_TEXT(from));
        g_assert(SAME_TEXT(pods) && SAME_TEXT(heartbeat) && SAME_TEXT(retry));
        g_assert(SAME_TEXT(reason) && SAME_TEXT(object) && SAME_TEXT(message));
        claim_free(again);
    }
    claim_free(copy);
    claim_free(first);
}

static void read_operation(const char *text, enum operation_key key)
{
    struct operation_record *first = operation_record_parse(text, key);
    if (first->stored.understood) {
        g_autofree char *written = operation_record_format(first);
        struct operation_record *again = operation_record_parse(written, key);
        g_assert(again->stored.understood && SAME(trigger) && SAME(state) && SAME(not_before_ms));
        g_assert(SAME_TEXT(id) && SAME_TEXT(value) && SAME_TEXT(retry) && SAME_TEXT(reason) && SAME_TEXT(spent));
        operation_record_free(again);
    }
    operation_record_free(first);
}

static void read_hand_over(const char *text)
{
    struct hand_over *first = hand_over_parse(text);
    if (first->stored.understood) {
        g_autofree char *written = hand_over_format(first);
        struct hand_over *again = hand_over_parse(written);
        g_assert(again->stored.understood && SAME(copied_ms) && SAME(unhealthy_ms));
        g_assert(SAME_TEXT(version) && SAME_TEXT(shape));
        hand_over_free(again);
    }
    hand_over_free(first);
}

static void read_checkpoints(const char *text)
{
    struct checkpoints *first = checkpoints_parse(text);
    g_autofree char *written = first->stored.understood ? checkpoints_format(first) : NULL;
    struct checkpoints *again = checkpoints_parse(written);
    g_assert(!again || (again->stored.understood && SAME(items->len)));
    checkpoints_free(again);
    checkpoints_free(first);
}

static void fuzz(const char *bytes, size_t length)
{
    g_autofree char *text = g_strndup(bytes, length);
    read_claim(text);
    for (enum operation_key key = KEY_REQUEST; key <= KEY_CATCH_UP; key++)
        read_operation(text, key);
    read_checkpoints(text);
    read_hand_over(text);
}
