/* What comes along when YAML is pasted from a web page or a chat, and cannot be seen or is not expected. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define YAML_PASTE_SPACE "this line has a no-break space, or another that YAML takes for a letter; use plain spaces"

/* Whether the text starts with such a space. */
bool yaml_paste_is_space(const char *text);

/* For text that failed to parse at *line: the likely cause, whose line it then sets; or NULL. */
const char *yaml_paste_explain(const char *text, size_t length, int *line);
