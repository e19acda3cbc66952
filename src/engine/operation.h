/* Taking one operation a pass further: how it begins, walks its groups, fails, ends or is cancelled. */
#pragma once

#include "engine.h"

void operation_advance(struct engine *engine, struct operation *operation);
