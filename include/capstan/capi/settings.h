/* upgrade.inPlace, from the variable or from the capstan/in-place-settings annotation. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Its members are checked. The lists are NULL if they are not given. */
struct kubeadm_settings {
    char *binaries_url; /* without a trailing slash */
    char *bin_dir;
    json_t *args;
    json_t *env;
    json_t *image_pull_secrets;
};

enum catch_up {
    CATCH_UP_DEFAULT, /* on for a version, off for an annotation */
    CATCH_UP_ON,
    CATCH_UP_OFF,
};

/* With neither `job` nor `kubeadm` the executor is snap. */
typedef struct settings {
    char *snap_option; /* with its placeholders */
    json_t *job;       /* image, command, args, imagePullSecrets, env: checked. Or NULL */
    struct kubeadm_settings *kubeadm;
    enum catch_up catch_up;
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
