/* The hooks that Capstan serves. */
#pragma once

#include "capstan/handlers/fleet.h"
#include "capstan/hooks/hook.h"

struct hook_table handlers_table(struct fleet *fleet);
