/* How the Machines stand to an entry of the history. */
#pragma once

#include "capstan/model/history.h"

bool history_covers(const struct history_entry *entry, const struct machine *machine);

/* Whether the entry's own operation has finished on the Machine. */
bool history_has_finished(const struct history_entry *entry, const struct machine *machine);
