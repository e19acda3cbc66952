/* What the parsers of users' settings share. An error starts with the field's name, such as ".drain", and each caller
 * on the way up puts its own part of the path before that. */
#pragma once

#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/settings.h"

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define JOB_MEMBERS "image", "command", "args", "imagePullSecrets", "env"

/* Puts `field` before the error, and returns false. */
bool members_fail_under(GError **error, const char *field);

/* A mapping with no key but the known ones. */
bool members_check(const json_t *value, const char *field, const char *const *known, GError **error);

/* These pass a member that is absent, and then leave `out` alone. */
bool members_read_flag(const json_t *mapping, const char *key, bool *out, GError **error);
bool members_read_duration(const json_t *mapping, const char *key, int64_t least_ms, int64_t *out_ms, GError **error);
bool members_check_list(const json_t *mapping, const char *key, size_t least, size_t most, const char *example,
                        GError **error);

/* The index of the name that the value is. If it is none, -1, and an error that lists them. */
int members_choose(const json_t *value, const char *field, const char *const *names, GError **error);

/* 1 to `limit` letters, digits and characters of `others`. The text may be NULL. */
bool members_is_word(const char *text, const char *others, size_t limit);

/* A user's value as JSON, on one short line. */
char *members_quote(const json_t *value);

/* In settings.c. The first checks a mapping `job`, which may have the `known` members. The second reads drain,
 * machineTimeout and maxUnavailable. */
bool settings_check_job(const json_t *job, const char *const *known, GError **error);
bool settings_read_pace(struct settings *settings, const json_t *mapping, GError **error);
