/* Reading Clusters as they would be after an edit, and planning each. */
#pragma once

#include "input.h"
#include "plan.h"
#include "session.h"

struct plan_request {
    const char *name; /* NULL for all that the session selects */
    const char *to;   /* a version, an option or NULL */
    struct input *input;
    bool diff;
};

/* By namespace, then name. It marks what it uses of the input. */
GPtrArray *plans_read(const struct session *session, const struct plan_request *request, GError **error);
