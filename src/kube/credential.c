#include "credential.h"

#include "capstan/base/clock.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void wipe_and_free(char *text)
{
    if (text)
        explicit_bzero(text, strlen(text));
    g_free(text);
}

bool fits_header(const char *text)
{
    for (; *text; text++)
        if (g_ascii_iscntrl(*text))
            return false;
    return true;
}

char *credential_read_file(const char *path, GError **error)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        fail(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_INVALID, "cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }

    g_autoptr(GString) text = g_string_new(NULL);
    char block[4096];
    for (size_t length; text->len <= CREDENTIAL_LIMIT && (length = fread(block, 1, sizeof block, file)) > 0;)
        g_string_append_len(text, block, (gssize)length);
    const char *trouble = ferror(file) ? g_strerror(errno) : text->len > CREDENTIAL_LIMIT ? "it is over 4 MiB" : NULL;
    fclose(file);
    if (trouble) {
        fail(error, ERROR_INVALID, "cannot read %s: %s", path, trouble);
        return NULL;
    }
    return g_string_free(g_steal_pointer(&text), false);
}

void credential_clear(struct credential *credential)
{
    wipe_and_free(credential->token);
    wipe_and_free(credential->certificate);
    wipe_and_free(credential->key);
    *credential = (struct credential){ 0 };
}

bool credential_equal(const struct credential *a, const struct credential *b)
{
    return text_equal(a->token, b->token) && text_equal(a->certificate, b->certificate) && text_equal(a->key, b->key);
}

static struct credential copy(const struct credential *credential)
{
    return (struct credential){ g_strdup(credential->token), g_strdup(credential->certificate),
                                g_strdup(credential->key) };
}

void credential_source_init(struct credential_source *source)
{
    *source = (struct credential_source){ 0 };
    pthread_mutex_init(&source->lock, NULL);
}

void credential_source_clear(struct credential_source *source)
{
    g_free(source->token_file);
    g_free(source->certificate_file);
    g_free(source->key_file);
    g_strfreev(source->plugin.arguments);
    g_strfreev(source->plugin.environment);
    g_free(source->plugin.install_hint);
    credential_clear(&source->current);
    pthread_mutex_destroy(&source->lock);
}

static bool adopt(struct credential_source *source, const struct credential *next, int64_t fresh_until_ms,
                  GError **error)
{
    if (next->token && (*next->token == '\0' || !fits_header(next->token)))
        return fail(error, ERROR_INVALID, "the token is empty or holds a control character");
    if (!next->certificate != !next->key)
        return fail(error, ERROR_INVALID, "a client certificate and its key must be given together");

    credential_clear(&source->current);
    source->current = copy(next);
    source->fresh_until_ms = fresh_until_ms;
    return true;
}

static bool read_into(char **text, const char *path, GError **error)
{
    if (!path)
        return true;

    wipe_and_free(*text);
    *text = credential_read_file(path, error);
    if (*text)
        g_strstrip(*text);
    return *text != NULL;
}

bool credential_source_read(struct credential_source *source, GError **error)
{
    g_auto(credential_t) next = copy(&source->current);
    return read_into(&next.token, source->token_file, error) &&
           read_into(&next.certificate, source->certificate_file, error) &&
           read_into(&next.key, source->key_file, error) &&
           adopt(source, &next, clock_monotonic_ms() + MINUTE_MS, error);
}

static bool refresh(struct credential_source *source, const struct flag *cancel, GError **error)
{
    if (!source->plugin.arguments) {
        /* A file may be caught in mid-rotation: the last good credential serves until the next call tries again. */
        credential_source_read(source, NULL);
        return true;
    }

    g_auto(credential_t) next = { 0 };
    int64_t expires_ms = 0;
    if (!plugin_run(&source->plugin, cancel, &next, &expires_ms, error))
        return false;
    return adopt(source, &next, expires_ms ? clock_monotonic_ms() + (expires_ms - clock_now_ms()) : INT64_MAX, error);
}

bool credential_get(struct credential_source *source, const struct credential *refused, const struct flag *cancel,
                    struct credential *out, GError **error)
{
    pthread_mutex_lock(&source->lock);
    const bool stale =
        clock_monotonic_ms() >= source->fresh_until_ms || (refused && credential_equal(refused, &source->current));
    const bool usable = !stale || refresh(source, cancel, error);
    if (usable)
        *out = copy(&source->current);
    pthread_mutex_unlock(&source->lock);
    return usable;
}
