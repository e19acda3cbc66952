#pragma once

#include "capstan/capi/history.h"

struct history *history_new(void);

/* Whether the ring has room for it. */
bool history_is_recent(const struct history *history, const struct history_entry *entry);

/* Whether deciding needs it: it is not closed, or it tells what an addon was last given. */
bool history_is_indexed(const struct history *history, const struct history_entry *entry);
