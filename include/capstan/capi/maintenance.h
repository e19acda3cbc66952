/* The variable's `maintenance`: a Job, a reboot or both, once on each Machine for each id. */
#pragma once

#include "capstan/capi/settings.h"

#define GROUP_CONTROL_PLANE "control-plane"

enum {
    MAINTENANCE_GROUP_LIMIT = 100,
};

enum reboot {
    REBOOT_NEVER,
    REBOOT_IF_REQUIRED,
    REBOOT_ALWAYS,
};

typedef struct maintenance {
    char *id; /* 1 to 63 letters, digits and ._+- */
    enum reboot reboot;
    char **groups;             /* as listed, each once; NULL for all */
    struct settings *settings; /* its job, which may be NULL, and drain, machineTimeout and maxUnavailable */
} maintenance_t;

/* An error names the field under `path`, and the fix. */
struct maintenance *maintenance_parse(const json_t *value, const char *path, GError **error);

void maintenance_free(struct maintenance *maintenance);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(maintenance_t, maintenance_free)
