/* Who we are to an API server: fixed, read from files that rotate, or asked of a plugin. */
#pragma once

#include "wait.h"

#include <glib.h>

/* Any may be NULL. */
struct credential {
    char *token;
    char *certificate; /* PEM */
    char *key;
};

void credential_clear(struct credential *credential); /* wipes it */
typedef struct credential credential_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(credential_t, credential_clear)
bool credential_equal(const struct credential *a, const struct credential *b);

struct plugin {
    char **arguments; /* the command first; NULL if there is no plugin */
    char **environment;
    char *install_hint;
    bool interactive;
};

/* Runs an exec credential plugin, without a shell. `expires_ms` is since the epoch, or 0 for never. */
bool plugin_run(const struct plugin *plugin, const struct flag *cancel, struct credential *out, int64_t *expires_ms,
                GError **error);

struct credential_source {
    char *token_file;
    char *certificate_file;
    char *key_file;
    struct plugin plugin;

    pthread_mutex_t lock; /* for the rest */
    struct credential current;
    int64_t fresh_until_ms;
};

void credential_source_init(struct credential_source *source);
void credential_source_clear(struct credential_source *source);

/* Reads the files now, and checks what results. */
bool credential_source_read(struct credential_source *source, GError **error);

/* A copy of the current one. Files are read again each minute, and a plugin is asked again when its answer expires;
 * either at once if the current one is `refused`, which may be NULL. Thread-safe. */
bool credential_get(struct credential_source *source, const struct credential *refused, const struct flag *cancel,
                    struct credential *out, GError **error);

enum {
    CREDENTIAL_LIMIT = 4 << 20, /* for a kubeconfig, a file that it names and a plugin's output */
};

/* A missing file is ERROR_NOT_FOUND. */
char *credential_read_file(const char *path, GError **error);

/* Clears the text before freeing it. Takes NULL. */
void wipe_and_free(char *text);

/* Whether the text can stand in an HTTP header. */
bool fits_header(const char *text);
