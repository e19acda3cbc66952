/* Errors, sorted by what the caller does next. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define CAPSTAN_ERROR capstan_error_quark()
GQuark capstan_error_quark(void);

/* The domain of an ERROR_UNAVAILABLE by which a server that is well refused one call. error_is does not mind which. */
#define CAPSTAN_ANSWER g_quark_from_static_string("capstan-answer")

enum error_code {
    ERROR_INVALID,     /* bad input: trying again will not help */
    ERROR_NOT_FOUND,   /* 404 */
    ERROR_CONFLICT,    /* 409: someone wrote first; look again */
    ERROR_EXPIRED,     /* 410: list again */
    ERROR_THROTTLED,   /* 429, which is also how a disruption budget refuses an eviction */
    ERROR_FORBIDDEN,   /* 401 and 403 */
    ERROR_UNAVAILABLE, /* no answer, a broken one or a 5xx: back off */
};

/* Sets *error and returns false, so that a check can end with `return fail(...)`. */
bool fail(GError **error, enum error_code code, const char *format, ...) G_GNUC_PRINTF(3, 4);

bool error_is(const GError *error, enum error_code code);

/* After a read of what may well be absent: true unless it failed otherwise. `cause` may be NULL. */
bool tolerate_absence_take(GError *cause, GError **error);
