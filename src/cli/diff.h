/* The difference between two YAML texts, for a reviewer. */
#pragma once

#include <glib.h>

/* The lines that go ("- ") and come ("+ "), each below the keys that lead to it ("  "). No other line is shown, so one
 * edit gives one diff, whatever else the texts hold. Empty if they are the same. */
GPtrArray *diff_yaml(const char *before, const char *after);
