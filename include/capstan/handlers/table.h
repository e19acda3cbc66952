/* The hooks that Capstan serves. */
#pragma once

#include "capstan/cache/cache.h"
#include "capstan/hooks/hook.h"

struct hook_table handlers_table(struct cache *cache);
