#include "capstan/model/blocker.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

enum {
    MESSAGE_LIMIT = 1500,
};

static const char *const names[] = {
#define X(constant, name) [REASON_##constant] = #name,
    REASONS(X)
#undef X
};

const char *reason_name(enum reason reason)
{
    return names[reason];
}

bool reason_is_intended(enum reason reason)
{
    return reason == REASON_OUTSIDE_WINDOW || reason == REASON_ON_HOLD || reason == REASON_AWAITING_APPROVAL ||
           (reason_awaits_turn(reason) && reason != REASON_INVALID_POLICY);
}

bool reason_awaits_turn(enum reason reason)
{
    return reason >= REASON_AWAITING_ROLLOUT && reason <= REASON_INVALID_POLICY;
}

enum reason reason_named(const char *name, enum reason fallback)
{
    for (size_t i = REASON_NONE + 1; i < G_N_ELEMENTS(names); i++)
        if (text_equal(names[i], name))
            return (enum reason)i;
    return fallback;
}

/* Every message is made here, so that none carries a user's control characters or grows without bound. */
G_GNUC_PRINTF(3, 0)
static struct blocker *say(struct blocker *blocker, bool in_front, const char *format, va_list arguments)
{
    if (!blocker)
        return NULL;
    g_autofree char *old = blocker->message;
    g_autofree char *new = g_strdup_vprintf(format, arguments);
    g_autofree char *whole = in_front ? g_strconcat(new, old, NULL) : g_strconcat(old, new, NULL);
    blocker->message = text_one_line(whole, MESSAGE_LIMIT);
    return blocker;
}

static struct blocker *allocate(struct blocker blocker)
{
    return g_memdup2(&blocker, sizeof blocker);
}

struct blocker *blocker_new(enum reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct blocker *blocker = say(allocate((struct blocker){ .reason = reason }), true, format, arguments);
    va_end(arguments);
    return blocker;
}

struct blocker *blocker_about(const char *kind, const char *name, enum reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct blocker *blocker =
        allocate((struct blocker){ .reason = reason, .object = g_strconcat(kind, "/", name, NULL) });
    say(blocker, true, format, arguments);
    va_end(arguments);
    return blocker;
}

struct blocker *blocker_copy(const struct blocker *blocker)
{
    if (!blocker)
        return NULL;
    struct blocker *copy = allocate(*blocker);
    copy->object = g_strdup(blocker->object);
    copy->message = g_strdup(blocker->message);
    return copy;
}

struct blocker *blocker_prefix(struct blocker *blocker, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(blocker, true, format, arguments);
    va_end(arguments);
    return blocker;
}

struct blocker *blocker_append(struct blocker *blocker, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(blocker, false, format, arguments);
    va_end(arguments);
    return blocker;
}

void blocker_set_take(struct blocker **slot, struct blocker *blocker)
{
    blocker_free(*slot);
    *slot = blocker;
}

void blocker_free(struct blocker *blocker)
{
    if (!blocker)
        return;
    g_free(blocker->object);
    g_free(blocker->message);
    g_free(blocker);
}

GPtrArray *blockers_new(void)
{
    return ARRAY_OWNING(blocker_free);
}

void blockers_add_take(GPtrArray *blockers, struct blocker *blocker)
{
    EACH (const struct blocker, known, blockers)
        if (blocker && text_equal(known->message, blocker->message))
            g_clear_pointer(&blocker, blocker_free);
    if (blocker)
        g_ptr_array_add(blockers, blocker);
}
