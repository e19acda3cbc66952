#include "capstan/capi/option.h"

#include "capstan/base/error.h"
#include "capstan/base/text.h"

#include <string.h>

#define OPTION_FORMS "use channel=1.33-classic/stable, revision=1234 or localPath=/path/to/k8s.snap"
#define SKIP_FORM                                                                                                      \
    "write VERSION:WHAT, such as v1.33.2:addons,gate,in-place,topology,windows,checks,rollout, or some of these. A "   \
    "snap option or a maintenance id can stand for the version"

enum {
    QUOTE_LIMIT = 80,
};

/* A channel is track/risk/branch, and Canonical's tracks start with the minor: 1.33-classic. */
static bool channel_minor(const char *channel, struct version *out)
{
    g_autofree char *track = g_strndup(channel, strcspn(channel, "/"));
    if (!version_parse(track, out))
        return false;
    out->patch = 0;
    return true;
}

static const char *option_fault(const char *key, const char *value)
{
    if (!text_list_has("channel,revision,localPath", key))
        return "has an unknown key";
    if (*value == '\0')
        return "has no value";
    if (strchr(value, '='))
        return "has more than one \"=\"";
    for (const char *at = value; *at; at++)
        if (g_ascii_iscntrl(*at) || (*at == ' ' && !text_equal(key, "localPath")))
            return "has a space or a control character in its value";
    return NULL;
}

static bool refuse_option(const char *text, const char *fault, GError **error)
{
    g_autofree char *quoted = text_one_line(text, QUOTE_LIMIT);
    return fail(error, ERROR_INVALID, "\"%s\" %s; " OPTION_FORMS, quoted, fault);
}

bool option_parse(const char *text, struct option *out, GError **error)
{
    if (strlen(text) > OPTION_LIMIT) {
        g_autofree char *fault = g_strdup_printf("is over %d bytes long", OPTION_LIMIT);
        return refuse_option(text, fault, error);
    }
    const char *equals = strchr(text, '=');
    if (!equals)
        return refuse_option(text, "has no \"=\"", error);

    g_autofree char *key = g_strstrip(g_strndup(text, (size_t)(equals - text)));
    g_autofree char *value = g_strstrip(g_strdup(equals + 1));
    const char *fault = option_fault(key, value);
    if (fault)
        return refuse_option(text, fault, error);

    *out = (struct option){ .text = g_strconcat(key, "=", value, NULL), .local_path = text_equal(key, "localPath") };
    out->names_minor = text_equal(key, "channel") && channel_minor(value, &out->minor);
    return true;
}

char *option_version(const char *text)
{
    struct option option = { 0 };
    const bool named = option_parse(text, &option, NULL) && option.names_minor;
    g_free(option.text);
    return named ? g_strdup_printf("v%d.%d", option.minor.major, option.minor.minor) : NULL;
}

static bool *skip_flag(struct skip *skip, const char *name)
{
    if (text_equal(name, "addons"))
        return &skip->addons;
    if (text_equal(name, "gate"))
        return &skip->gate;
    if (text_equal(name, "in-place"))
        return &skip->in_place;
    if (text_equal(name, "windows"))
        return &skip->windows;
    if (text_equal(name, "checks"))
        return &skip->checks;
    if (text_equal(name, "rollout"))
        return &skip->rollout;
    return text_equal(name, "topology") ? &skip->topology : NULL;
}

bool skip_parse(const char *text, struct skip *out, GError **error)
{
    g_autofree char *quoted = text_one_line(text, QUOTE_LIMIT);
    const char *colon = strrchr(text, ':'); /* a localPath may hold one too */
    g_autofree char *target = colon ? g_strstrip(g_strndup(text, (size_t)(colon - text))) : NULL;
    g_autofree char *words = colon ? g_strstrip(g_strdup(colon + 1)) : NULL;
    if (!target || !*target || !*words)
        return fail(error, ERROR_INVALID, "\"%s\" is malformed; " SKIP_FORM, quoted);

    struct skip skip = { 0 };
    g_autofree char *hash = text_hash(target, SKIP_HASH_DIGITS);
    g_strlcpy(skip.target_hash, hash, sizeof skip.target_hash);
    g_auto(GStrv) names = g_strsplit(words, ",", -1);
    for (char **name = names; *name; name++) {
        bool *flag = skip_flag(&skip, g_strstrip(*name));
        if (!flag)
            return fail(error, ERROR_INVALID, "\"%s\" names something that cannot be skipped; " SKIP_FORM, quoted);
        *flag = true;
    }

    /* A maintenance has no use for these, so such a target is a mistyped version. */
    if (!version_parse(target, &skip.version) &&
        (skip.in_place || ((skip.addons || skip.topology) && !strchr(target, '='))))
        return fail(error, ERROR_INVALID, "\"%s\" is malformed; " SKIP_FORM, quoted);
    *out = skip;
    return true;
}

struct skip skip_at(struct skip skip, const char *version)
{
    struct version current;
    return version_parse(version, &current) && version_compare(skip.version, current) == 0 ? skip : (struct skip){ 0 };
}

struct skip skip_for(struct skip skip, const char *target)
{
    g_autofree char *hash = *skip.target_hash ? text_hash(target, SKIP_HASH_DIGITS) : NULL;
    return text_equal(hash, skip.target_hash) ? skip : (struct skip){ 0 };
}
