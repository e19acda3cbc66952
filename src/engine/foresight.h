/* What lies ahead of the operations that are open: for `plan` and `approve`. */
#pragma once

#include "engine.h"

/* Sets the status's `approvals` and, in a dry run, `foreseen`. */
void foresee(struct upgrade_status *status, const struct engine *engine);
