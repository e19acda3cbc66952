/* One of upgrade.windows: the times at which work may start. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct window;

/* An error names the field under `path`, and the fix. */
struct window *window_parse(const json_t *value, const char *path, GError **error);
void window_free(struct window *window);

/* Whether one of the windows is open. With none, or NULL, every time is. */
bool windows_are_open(const GPtrArray *windows, int64_t now_ms);

/* When the next one opens, after `now_ms`. `out_text` gets that time in its own zone, for people:
 * "Sat 2026-12-26 22:00 Europe/Berlin". It wants at least one window. */
int64_t windows_next_opening_ms(const GPtrArray *windows, int64_t now_ms, char **out_text);
