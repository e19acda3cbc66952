#include "yaml_paste.h"

#include <glib.h>
#include <string.h>

enum {
    ZERO_WIDTH_SPACE = 0x200B,
    LINES_BACK = 2, /* a line that is no key shows only when the next one is read */
};

bool yaml_paste_is_space(const char *text)
{
    const gunichar first = g_utf8_get_char_validated(text, -1);
    return first == ZERO_WIDTH_SPACE || (first != ' ' && g_unichar_type(first) == G_UNICODE_SPACE_SEPARATOR);
}

static const char *explain_line(const char *line)
{
    line += strspn(line, " \t");
    if (g_str_has_prefix(line, "```") || g_str_has_prefix(line, "~~~"))
        return "this line is a Markdown fence; remove it, and its pair";
    const char *colon = *line == '#' ? NULL : strchr(line, ':');
    return yaml_paste_is_space(line + (*line == '-')) || (colon && yaml_paste_is_space(colon + 1)) ? YAML_PASTE_SPACE
                                                                                                   : NULL;
}

const char *yaml_paste_explain(const char *text, size_t length, int *line)
{
    const char *end = text + length;
    for (int number = 1; number <= *line && text < end; number++) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        g_autofree char *near =
            number >= *line - LINES_BACK ? g_strndup(text, (size_t)((newline ? newline : end) - text)) : NULL;
        const char *cause = near ? explain_line(near) : NULL;
        if (cause) {
            *line = number;
            return cause;
        }
        text = newline ? newline + 1 : end;
    }
    return NULL;
}
