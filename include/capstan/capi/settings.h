/* upgrade.inPlace, from the variable or from the capstan/in-place-settings annotation. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct settings {
    char *snap_option; /* with its placeholders */
    json_t *job;       /* image, command, args, imagePullSecrets, env: checked. NULL for the snap executor */
    bool drain;
    int64_t machine_timeout_ms;
    int max_unavailable;
} settings_t;

/* `in_place` NULL gives the defaults. An error names the field under `path`, and the fix. */
struct settings *settings_parse(const json_t *in_place, const char *path, GError **error);

void settings_free(struct settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(settings_t, settings_free)

/* Fills in {version}, {major}, {minor} and {patch}, of a version that parses. */
char *placeholders_expand(const char *text, const char *version);
