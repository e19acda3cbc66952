/* Assertions on what the command line prints. Include it last, like expect.h. */
#pragma once

#include "../../src/cli/screen.h"
#include "expect.h"

/* With each run of white space as one space. */
static inline char *squeezed(const struct screen *screen)
{
    g_autoptr(GRegex) spaces = g_regex_new("\\s+", 0, 0, NULL);
    return g_regex_replace_literal(spaces, screen->text->str, -1, 0, " ", 0, NULL);
}

/* The parts, with "|" between, follow one another. One that starts with "!" is nowhere. */
static inline void expect_parts(const char *text, const char *parts)
{
    g_auto(GStrv) each = g_strsplit(parts, "|", -1);
    const char *rest = text;
    for (char **part = each; *part; part++) {
        const bool wanted = **part != '!';
        const char *found = wanted ? strstr(rest, *part) : strstr(text, *part + 1);
        if (wanted != (found != NULL))
            fail_msg("\"%s\" does not hold of: %s", *part, text);
        if (found)
            rest = found + strlen(*part);
    }
}
