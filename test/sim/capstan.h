/* The Capstan process: its passes, its watches, its hook calls, and its deaths. */
#pragma once

#include "capstan/hooks/hook.h"
#include "capstan/kube/api.h"
#include "sim.h"

struct process {
    struct product *product; /* NULL while it is down */
    bool killed;             /* the calls under way run to their end, but reach nobody */
    int calls;               /* passes and hooks under way */
    int64_t call_began_ms;   /* of the innermost: it could have read all that was shown before then */
    struct dice luck;
    unsigned requests;
    int64_t last_event_ms;
    int64_t next_renewal_ms; /* of a Lease that this pass has read; or 0 */
};
extern struct process capstan;

void capstan_begin(void);
void capstan_end(void);
void capstan_kill(void);
void capstan_object_changed(struct object *object);
void capstan_workload_changed(void);
/* Makes a pass now. Returns whether it asked for another. */
bool capstan_pass(void);

/* As Cluster API calls it. HOOK_FAIL if Capstan is down. `claimed` may be NULL: it tells whether there is a patch. */
enum hook_outcome capstan_call_hook(const char *kind, const struct hook_request *request, bool *claimed);

/* api_server.c */
struct api *api_of_management(void);
struct record *api_peek_record(struct object *object, const struct record_type *type);

/* json_patch.c: RFC 6902's test, add, replace and remove. NULL if the patch does not apply. */
json_t *json_patched(const json_t *document, const json_t *operations);
