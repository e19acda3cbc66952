/* upgrade.inPlace, from the variable or from the capstan/in-place-settings annotation. */
#pragma once

#include "capstan/capi/cluster.h"

#include <stdint.h>

enum executor {
    EXECUTOR_SNAP,
    EXECUTOR_JOB,
};

typedef struct settings {
    enum executor executor;
    char *snap_option; /* with its placeholders */
    json_t *job;       /* image, command, args, imagePullSecrets, env: checked */
    bool drain;
    int64_t machine_timeout_ms;
    int max_unavailable;
} settings_t;

/* `in_place` NULL gives the defaults. An error names the field under `path`, and the mend. */
struct settings *settings_parse(const json_t *in_place, const char *path, GError **error);

/* The variable's if it has inPlace, else the annotation's, else the defaults. */
struct settings *settings_of(const struct cluster *cluster, GError **error);

/* Whether a new topology version is to be installed in place. */
bool wants_in_place(const struct cluster *cluster);

void settings_free(struct settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(settings_t, settings_free)

/* Fills in {version}, {major}, {minor} and {patch}, of a version that parses. */
char *placeholders_expand(const char *text, const char *version);

/* Why the snap option cannot install this version, as when it names another minor; or NULL. */
char *snap_option_mismatch(const struct settings *settings, const char *version);

/* A kubelet may cross several minors at once only on a drained worker, and a snap may not. */
bool may_skip_minors(const struct settings *settings, bool control_plane);
