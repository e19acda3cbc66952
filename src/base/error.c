#include "capstan/base/error.h"

GQuark capstan_error_quark(void)
{
    return g_quark_from_static_string("capstan");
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
    return g_error_matches(error, CAPSTAN_ERROR, (int)code);
}
