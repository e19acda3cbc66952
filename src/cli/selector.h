/* Label selectors as kubectl's -l takes them. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* The same as a LabelSelector object, for selector_matches. */
json_t *selector_parse(const char *text, GError **error);
