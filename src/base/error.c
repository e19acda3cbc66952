#include "capstan/base/error.h"

GQuark capstan_error_quark(void)
{
    return g_quark_from_static_string("capstan");
}

/* GLib sets a lock up at the first error, by means that TSan cannot see, so that one comes before any thread. */
__attribute__((constructor)) static void make_first_error(void)
{
    g_error_free(g_error_new_literal(CAPSTAN_ERROR, ERROR_INVALID, ""));
}

bool fail(GError **error, enum error_code code, const char *format, ...)
{
    if (!error)
        return false;

    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(CAPSTAN_ERROR, (int)code, format, arguments));
    va_end(arguments);
    return false;
}

bool error_is(const GError *error, enum error_code code)
{
    return error && error->code == (int)code && (error->domain == CAPSTAN_ERROR || error->domain == CAPSTAN_ANSWER);
}

bool tolerate_absence_take(GError *cause, GError **error)
{
    if (!cause || error_is(cause, ERROR_NOT_FOUND)) {
        g_clear_error(&cause);
        return true;
    }
    g_propagate_error(error, cause);
    return false;
}
