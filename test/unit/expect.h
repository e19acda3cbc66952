/* cmocka, and two assertions on text that may be NULL. Include it last: cmocka has a `fail` of its own. */
#pragma once

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include <cmocka.h>

static inline const char *shown(const char *text)
{
    return text ? text : "(nothing)";
}

/* The text if it lacks the part, else the part. */
static inline const char *reduced_to(const char *text, const char *part)
{
    return text && part && strstr(text, part) ? part : text;
}

#define expect_text(actual, expected) assert_string_equal(shown(actual), shown(expected))

/* A NULL part expects no text at all. */
#define expect_part(actual, part) expect_text(reduced_to(actual, part), part)
