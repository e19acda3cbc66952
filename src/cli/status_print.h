/* A Cluster's status as text for people, and as JSON for scripts. docs/cli.md fixes the JSON's shape. */
#pragma once

#include "screen.h"

#include "capstan/model/status.h"

void status_show(struct screen *screen, const struct cluster_status *status);
void status_show_table(struct screen *screen, const GPtrArray *statuses, bool with_namespace);
json_t *status_to_json(const struct cluster_status *status);
json_t *statuses_to_json(const GPtrArray *statuses);

enum style addon_style(enum addon_state state);
/* What it waits for, what is wrong and what is pending; or "". */
char *addon_describe(const struct addon_status *addon);
json_t *addon_to_json(const struct addon_status *addon);
