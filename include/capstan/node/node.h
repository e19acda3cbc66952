/* What Capstan's Jobs do on a node. */
#pragma once

#include "capstan/node/plan.h"

/* Makes `root` this process's root, for good. Paths, links, names and programs then mean what they mean to the node.
 * The others need it to have been called. */
bool node_enter(const char *root, GError **error);

bool node_upgrade(const struct node_request *request, GError **error);

/* True if the node has left the boot `boot_id`, or needs no reboot. Once it has asked for one, it does not return. */
bool node_reboot(const char *boot_id, bool if_required, GError **error);
