/* Within a story: a Machine's host, and the Jobs that run on it. */
#pragma once

#include "capstan/base/each.h"

#include "story.h"

#define DEPLOYMENT_VERSION "spec.template.spec.version"

#define EACH_OF(kind, name, world)                                                                                     \
    EACH (struct object, name, (world)->objects)                                                                       \
        if (name->resource == (kind))

/* What is known of a Machine's host beside its objects. */
struct host {
    enum script script;
    enum boot boot;
    int down_turns; /* since it went down for a reboot, whatever its Node says; or 0 */
    bool reboot_required;
    bool claimed;
    bool asked;
    bool cordoned;
    bool refreshing;
    bool refresh_failed;
    char *option; /* of the last refresh */
};

struct host *host_of(struct story *story, const char *name);
bool host_is_ready(const struct story *story, const char *name);

/* A NULL version keeps the kubelet's. */
void host_install(struct story *story, const char *name, const char *version);
void host_note_work(struct story *story, const char *name);

/* One turn of each. */
void host_run_job(struct story *story, struct object *job);
void host_boot(struct story *story, const char *name);
