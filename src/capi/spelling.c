#include "capstan/capi/spelling.h"

#include "capstan/base/text.h"
#include "capstan/capi/addon_kinds.h"
#include "capstan/capi/names.h"
#include "capstan/capi/workload.h"

#include <string.h>

#define PREFIX "capstan/"

enum {
    SHORT_NAME_LENGTH = 4,
    QUOTE_LIMIT = 80,
};

static const char *const set_by_users[] = {
    CAPSTAN_TO,   CAPSTAN_RETRY,   CAPSTAN_SETTINGS, CAPSTAN_SKIP, CAPSTAN_CONFIG,
    CAPSTAN_HOLD, CAPSTAN_APPROVE, CAPSTAN_OWN,      NULL,
};

static const char *const set_by_capstan[] = {
    CAPSTAN_MESSAGE,     CAPSTAN_REQUEST,    CAPSTAN_STEP,         CAPSTAN_SKIP_NOTED,
    CAPSTAN_HAND_OVER,   CAPSTAN_CLAIM,      CAPSTAN_LAST_UPGRADE, CAPSTAN_WOKEN,
    CAPSTAN_MAINTENANCE, CAPSTAN_MAINTAINED, CAPSTAN_CATCH_UP,     CAPSTAN_CHECKS,
    CAPSTAN_WAITING,     CAPSTAN_CORDONED,   CAPSTAN_STOPPED,      CAPSTAN_INPUTS,
    CAPSTAN_APPLIED,     CAPSTAN_DEPLOYED,   CAPSTAN_SUPPLIES,     CAPSTAN_SUPPLIED,
    CAPSTAN_ADOPTED,     CAPSTAN_DEPENDS_ON, CAPSTAN_COPY_OF,      CAPSTAN_CATALOG,
    CAPSTAN_OWN_VALUES,  CAPSTAN_ROLLOUT,    CAPSTAN_HISTORY,      NULL,
};

static const char *last_part(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

const char *spelling_peek_meant(const char *text, const char *const *names)
{
    if (g_strv_contains(names, text))
        return NULL;
    size_t distance = 0;
    const char *nearest = names[text_nearest(text, names, &distance)];

    /* Two edits make another word of a short one, as snap of soak, unless they only swap its letters. */
    const char *word = last_part(nearest);
    const bool swapped = strspn(last_part(text), word) == strlen(word);
    return distance <= (strlen(word) > SHORT_NAME_LENGTH || swapped ? 2 : 1) ? nearest : NULL;
}

char *spelling_check_annotation(const char *key)
{
    if (g_ascii_strncasecmp(key, PREFIX, strlen(PREFIX)) != 0 || g_strv_contains(set_by_users, key) ||
        g_strv_contains(set_by_capstan, key))
        return NULL;

    g_autofree char *quoted = text_one_line(key, QUOTE_LIMIT);
    const char *meant = spelling_peek_meant(key, set_by_users);
    return meant ? g_strdup_printf("annotation %s is unknown, and is ignored; did you mean %s?", quoted, meant)
                 : g_strdup_printf("annotation %s is unknown, and is ignored; remove it", quoted);
}
