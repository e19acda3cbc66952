#pragma once

#include "book.h"

/* The policy's status. `stored` is the one that it has, or NULL. */
json_t *summary_render(const struct book *book, const json_t *stored, int64_t now_ms);
