#include "yaml_scalar.h"

#include <errno.h>
#include <float.h>
#include <glib.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#define DIGITS "0123456789"

static const char *const nulls[] = { "", "~", "null", "Null", "NULL", NULL };
static const char *const truths[] = { "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON", NULL };
static const char *const falsehoods[] = {
    "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF", NULL,
};
static const char *const infinities[] = { ".inf", ".Inf", ".INF", NULL };
static const char *const not_numbers[] = { ".nan", ".NaN", ".NAN", NULL };

static const char *skip_sign(const char *text)
{
    return text + (*text == '+' || *text == '-');
}

static json_t *resolve_integer(const char *text)
{
    const char *digits = skip_sign(text);
    guint base = digits[0] == '0' ? 8 : 10;
    const char *allowed = DIGITS;
    if (digits[0] == '0' && digits[1] && strchr("xXoObB", digits[1])) {
        const char letter = g_ascii_tolower(digits[1]);
        base = letter == 'x' ? 16 : letter == 'o' ? 8 : 2;
        allowed = DIGITS "abcdefABCDEF";
        digits += 2;
    }
    if (!*digits || digits[strspn(digits, allowed)])
        return NULL;

    char *end;
    errno = 0;
    const guint64 magnitude = g_ascii_strtoull(digits, &end, base);
    if (*end || errno)
        return NULL;
    const bool negative = *text == '-';
    if (magnitude > G_MAXINT64)
        return json_real(negative ? -(double)magnitude : (double)magnitude);
    return json_integer(negative ? -(json_int_t)magnitude : (json_int_t)magnitude);
}

static json_t *resolve_real(const char *text)
{
    if (text[strspn(text, DIGITS "+-.eE")])
        return NULL;
    char *end;
    const double number = g_ascii_strtod(text, &end);
    return end == text || *end || !isfinite(number) ? NULL : json_real(number);
}

static json_t *resolve_number(const char *text)
{
    if (*text == '.')
        return resolve_real(text);
    if (!strchr(DIGITS "+-", *text))
        return NULL;

    g_autoptr(GString) bare = g_string_new(NULL);
    for (const char *at = text; *at; at++)
        if (*at != '_')
            g_string_append_c(bare, *at);
    json_t *integer = resolve_integer(bare->str);
    return integer ? integer : resolve_real(bare->str);
}

json_t *yaml_scalar_resolve(const char *text)
{
    if (g_strv_contains(nulls, text))
        return json_null();
    if (g_strv_contains(truths, text))
        return json_true();
    if (g_strv_contains(falsehoods, text))
        return json_false();
    if (g_strv_contains(infinities, skip_sign(text)) || g_strv_contains(not_numbers, text))
        return NULL;
    json_t *number = resolve_number(text);
    return number ? number : json_string(text);
}

/* The fewest digits that read back exactly. */
static char *format_real(double number)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        g_autofree char *format = g_strdup_printf("%%.%dg", digits);
        if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, format, number), NULL) == number)
            break;
    }
    return g_strconcat(text, strpbrk(text, ".e") ? "" : ".0", NULL);
}

char *yaml_scalar_format(const json_t *value)
{
    if (json_is_string(value))
        return g_strdup(json_string_value(value));
    if (json_is_integer(value))
        return g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value))
        return format_real(json_real_value(value));
    return g_strdup(json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
}
