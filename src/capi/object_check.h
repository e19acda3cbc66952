/* The part of a check that names an object, and says what is expected of it. */
#pragma once

#include "capstan/capi/safeguards.h"

/* From the check's `object` and `expect`. Errors are as in members.h. Clear it even after a failure. */
bool object_check_read(struct object_check *check, const json_t *value, GError **error);
void object_check_clear(struct object_check *check);
