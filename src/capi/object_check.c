#include "object_check.h"

#include "fields.h"
#include "members.h"

#include <string.h>

enum {
    KIND_LIMIT = 63,
    NAME_LIMIT = 253,
    EXPECTATION_LIMIT = 316, /* bytes of a path, a value or a condition's type, which Kubernetes limits so */
    INDEX_DIGITS_LIMIT = 6,
};

/* Each of these takes one step of a path from *value, which may be NULL. It returns the rest, or NULL if malformed. */

static const char *step_by_key(const char *path, const json_t **value)
{
    g_autoptr(GString) key = g_string_new(NULL);
    for (; *path && *path != '.' && *path != '['; path++) {
        if (path[0] == '\\' && path[1] == '.')
            path++;
        else if (!g_ascii_isalnum(*path) && !strchr("_-/:", *path))
            return NULL;
        g_string_append_c(key, *path);
    }
    *value = json_object_get(*value, key->str);
    return key->len ? path : NULL;
}

static const char *step_in_brackets(const char *path, const json_t **value)
{
    if (*path == '"' || *path == '\'') {
        const char *end = strchr(path + 1, *path);
        if (!end || end[1] != ']')
            return NULL;
        *value = json_object_getn(*value, path + 1, (size_t)(end - path - 1));
        return end + 2;
    }
    const size_t digits = strspn(path, "0123456789");
    if (digits == 0 || digits > INDEX_DIGITS_LIMIT || path[digits] != ']')
        return NULL;
    *value = json_array_get(*value, g_ascii_strtoull(path, NULL, 10));
    return path + digits + 1;
}

/* False if the path is malformed, whatever the value. */
static bool follow_path(const char *path, const json_t **value)
{
    path = step_by_key(path + (*path == '.'), value);
    while (path && *path)
        path = *path == '.' ? step_by_key(path + 1, value) : *path == '[' ? step_in_brackets(path + 1, value) : NULL;
    return path != NULL;
}

/* NULL unless it is text, a number or a boolean. 3.0 is "3". */
static char *scalar_text(const json_t *value)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    if (json_is_real(value))
        return g_strdup(g_ascii_formatd(number, sizeof number, "%.15g", json_real_value(value)));
    return json_is_integer(value) || json_is_boolean(value) ? json_to_text(value) : g_strdup(json_string_value(value));
}

static bool is_api_version(const char *text)
{
    const char *slash = strchr(text_or_empty(text), '/');
    if (!slash)
        return text_equal(text, "v1");
    g_autofree char *group = g_strndup(text, (size_t)(slash - text));
    return text_is_dns_subdomain(group) && text_is_dns_label(slash + 1);
}

static bool is_secret(const char *kind)
{
    g_autofree char *lower = g_ascii_strdown(text_or_empty(kind), -1);
    return g_strv_contains(NAMES("secret", "secrets", "secretlist"), g_strstrip(lower));
}

static bool refuse(const json_t *check, const char *path, const char *fix, GError **error)
{
    g_autofree char *quoted = members_quote(json_peek(check, path));
    return fail(error, ERROR_INVALID, ".%s is %s; %s", path, quoted, fix);
}

/* These four go into a URL. */
static bool read_object(struct object_check *check, const json_t *value, GError **error)
{
    const json_t *object = json_object_get(value, "object");
    if (!members_check(object, ".object", NAMES("apiVersion", "kind", "namespace", "name"), error))
        return false;
    check->api_version = dup_entry(object, "apiVersion");
    check->kind = dup_entry(object, "kind");
    check->namespace = dup_entry(object, "namespace");
    check->name = dup_entry(object, "name");

    if (is_secret(check->kind))
        return refuse(value, "object.kind", "a check may not read a Secret, so check another object or use a job",
                      error);
    if (!is_api_version(check->api_version))
        return refuse(value, "object.apiVersion", "write v1 or GROUP/VERSION, such as apps/v1", error);
    if (!members_is_word(check->kind, "", KIND_LIMIT) || !g_ascii_isupper(*check->kind))
        return refuse(value, "object.kind", "write the kind as the object has it, such as Deployment", error);
    if (json_object_get(object, "namespace") && !text_is_dns_label(check->namespace))
        return refuse(value, "object.namespace", "write a namespace's name, or leave it out for a kind that has none",
                      error);
    if (!members_is_word(check->name, "._:-", NAME_LIMIT) || !g_ascii_isalnum(*check->name))
        return refuse(value, "object.name", "write the name of one object, as text", error);
    return true;
}

static bool read_expectation(struct object_check *check, const json_t *value, GError **error)
{
    const json_t *expect = json_object_get(value, "expect");
    if (expect && !members_check(expect, ".expect", NAMES("condition", "path", "value"), error))
        return false;
    const bool by_condition = json_object_get(expect, "condition") != NULL;
    if (json_object_size(expect) != (by_condition ? 1U : 2U))
        return fail(error, ERROR_INVALID, ".expect must be either {condition: TYPE} or {path: PATH, value: VALUE}");

    check->condition = dup_entry(expect, "condition");
    if (by_condition)
        return members_is_word(check->condition, "._/-", EXPECTATION_LIMIT) ||
               refuse(value, "expect.condition", "write the type of a condition that must be True, such as Available",
                      error);

    const json_t *nothing = NULL;
    check->path = dup_entry(expect, "path");
    check->value = scalar_text(json_object_get(expect, "value"));
    if (!check->path || strlen(check->path) > EXPECTATION_LIMIT || !follow_path(check->path, &nothing) ||
        !members_is_word(check->path, "._-/:[]'\"\\ ", EXPECTATION_LIMIT))
        return refuse(value, "expect.path",
                      "write a path such as status.phase, status.nodes[0].state or metadata.labels['example.com/role']",
                      error);
    if (!check->value || strlen(check->value) > EXPECTATION_LIMIT)
        return refuse(value, "expect.value", "write a short text, a number, true or false", error);
    return true;
}

bool object_check_read(struct object_check *check, const json_t *value, GError **error)
{
    return read_object(check, value, error) && read_expectation(check, value, error);
}

void object_check_clear(struct object_check *check)
{
    g_free(check->api_version);
    g_free(check->kind);
    g_free(check->namespace);
    g_free(check->name);
    g_free(check->condition);
    g_free(check->path);
    g_free(check->value);
}

/* `report` is the object's status or one of its conditions. Some controllers write the number as text. */
static char *staleness(const char *what, const json_t *report, const json_t *object)
{
    const int64_t generation = json_integer_or(object, "metadata.generation", 0);
    g_autofree char *text = scalar_text(json_object_get(report, "observedGeneration"));
    gint64 observed = 0;
    if (!text || !g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &observed, NULL) || observed >= generation)
        return NULL;
    return g_strdup_printf("%s is out of date: it is of generation %" G_GINT64_FORMAT ", not %" G_GINT64_FORMAT, what,
                           observed, generation);
}

static char *condition_mismatch(const char *type, const json_t *object)
{
    const json_t *condition = condition_peek(object, type);
    g_autofree char *what = g_strconcat("condition ", type, NULL);
    if (!condition)
        return g_strconcat(what, " is not set", NULL);
    if (condition_is(condition, "True"))
        return staleness(what, condition, object);

    const char *key = *text_or_empty(json_peek_entry(condition, "message")) ? "message" : "reason";
    g_autofree char *status = members_quote(json_object_get(condition, "status"));
    g_autofree char *why = json_object_get(condition, key) ? members_quote(json_object_get(condition, key)) : NULL;
    return g_strconcat(what, " is ", status, ", not \"True\"", why ? ": " : NULL, why, NULL);
}

static char *value_mismatch(const struct object_check *check, const json_t *object)
{
    const json_t *found = object;
    g_autofree char *text = follow_path(check->path, &found) ? scalar_text(found) : NULL;

    /* YAML makes true of an unquoted True, which is how Kubernetes spells a status. */
    const bool any_case = text_equal(check->value, "true") || text_equal(check->value, "false");
    if (text && (any_case ? g_ascii_strcasecmp(text, check->value) : strcmp(text, check->value)) == 0)
        return NULL;

    json_auto_t *expected = json_string(check->value);
    json_auto_t *shown = text ? json_string(text) : NULL;
    g_autofree char *wanted = members_quote(expected);
    g_autofree char *quoted = json_is_object(found)  ? g_strdup("a mapping")
                              : json_is_array(found) ? g_strdup("a list")
                                                     : members_quote(shown);
    return g_strdup_printf(shown || (found && !json_is_null(found)) ? "%s is %s, not %s" : "%s is %s, and should be %s",
                           check->path, quoted, wanted);
}

char *object_check_mismatch(const struct object_check *check, const json_t *object)
{
    if (json_peek_text(object, "metadata.deletionTimestamp"))
        return g_strdup("it is being deleted");
    char *mismatch = check->condition ? condition_mismatch(check->condition, object) : value_mismatch(check, object);
    return mismatch ? mismatch : staleness("its status", json_object_get(object, "status"), object);
}
