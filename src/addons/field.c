#include "field.h"

#include "template.h"

#include "capstan/addons/resolution.h"
#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"

#include <string.h>

enum {
    URL_LIMIT = 2048,
};

const char *const field_names[FIELD_COUNT + 1] = {
    [FIELD_CHART_NAME] = "ChartName",
    [FIELD_CHART_VERSION] = "ChartVersion",
    [FIELD_REPOSITORY_URL] = "RepositoryURL",
    [FIELD_RELEASE_NAME] = "ReleaseName",
    [FIELD_NAMESPACE] = "Namespace",
    [FIELD_VALUES] = "Values",
    [FIELD_VALUES_TEMPLATE] = "ValuesTemplate",
    [FIELD_OPTIONS] = "Options",
    [FIELD_DEPENDS_ON] = "DependsOn",
    [FIELD_MIN_CONTROL_PLANE_VERSION] = "MinControlPlaneVersion",
    [FIELD_MIN_NODE_VERSION] = "MinNodeVersion",
    [FIELD_SECRETS] = "Secrets",
    [FIELD_NAMESPACE_LABELS] = "NamespaceLabels",
    [FIELD_CREDENTIALS_SECRET] = "CredentialsSecret",
    [FIELD_CA_SECRET] = "CASecret",
    [FIELD_ENABLED] = "Enabled",
    [FIELD_ALLOW_REINSTALL] = "AllowReinstall",
    [FIELD_ADOPT] = "Adopt",
};

void field_note_take(struct field_reader *reader, int line, bool warning, char *text)
{
    problems_add_take(reader->problems, (struct problem){ reader->layer, line, warning, text });
}

json_t *field_refuse(struct field_reader *reader, const struct yaml_node *at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    field_note_take(reader, at->line, false, g_strconcat(reader->field, " ", text, NULL));
    return NULL;
}

/* A name is near if the text is mostly the same, or only leaves letters out. */
static char *describe_unknown(const char *text, const char *nearest, size_t distance)
{
    const size_t length = strlen(text);
    if (2 * distance <= length || (length > 2 && length + distance == strlen(nearest)))
        return g_strdup_printf("unknown field \"%.64s\" is ignored; did you mean %s?", text, nearest);
    return g_strdup_printf("unknown field \"%.64s\" is ignored; remove it, or check its indentation", text);
}

bool field_members(struct field_reader *reader, const struct yaml_node *mapping, const char *const *names,
                   const struct yaml_node **out, int *out_lines)
{
    if (mapping->kind != YAML_MAPPING) {
        field_refuse(reader, mapping, "must be a mapping; write lines such as \"%s: ...\"", names[0]);
        return false;
    }
    guint32 seen = 0;
    EACH (const struct yaml_node, key, mapping->keys) {
        size_t distance = 0;
        const size_t index = text_nearest(key->text, names, &distance);
        const struct yaml_node *value = mapping->items->pdata[key_index];
        if (distance > 0) {
            field_note_take(reader, key->line, true, describe_unknown(key->text, names[index], distance));
        } else if (seen & 1U << index) {
            field_refuse(reader, key, "gives %s twice; keep one", names[index]);
        } else {
            seen |= 1U << index;
            out[index] = yaml_node_is_null(value) ? NULL : value;
            if (out_lines)
                out_lines[index] = key->line;
        }
    }
    return true;
}

/* Stray spaces inside quotes, and the newline that ends a block, are not part of a word. */
static char *read_word(const struct yaml_node *node)
{
    return g_strstrip(g_strdup(yaml_node_peek_text(node) ? node->text : ""));
}

static json_t *read_checked(struct field_reader *reader, const struct yaml_node *node, bool (*valid)(const char *),
                            const char *fix)
{
    g_autofree char *word = read_word(node);
    if (node->kind != YAML_SCALAR)
        return field_refuse(reader, node, "must be one value, not a list or mapping; %s", fix);
    return valid(word) ? json_string(word) : field_refuse(reader, node, "cannot be \"%.80s\"; %s", word, fix);
}

static json_t *read_flag(struct field_reader *reader, const struct yaml_node *node)
{
    g_autofree char *word = read_word(node);
    if (json_is_boolean(node->value))
        return node->value;
    if (g_ascii_strcasecmp(word, "true") == 0 || g_ascii_strcasecmp(word, "false") == 0)
        return json_boolean(g_ascii_tolower(*word) == 't');
    return field_refuse(reader, node, "cannot be \"%.80s\"; write true or false", word);
}

static json_t *read_text(struct field_reader *reader, const struct yaml_node *node)
{
    if (node->kind != YAML_SCALAR)
        return field_refuse(reader, node, "must be text; start it with \"%s: |\"", reader->field);
    return json_string(node->text);
}

static json_t *read_object_name(struct field_reader *reader, const struct yaml_node *node)
{
    return read_checked(reader, node, text_is_dns_subdomain, "give a bare name, of a-z, 0-9, '-' and '.'");
}

static json_t *read_namespace(struct field_reader *reader, const struct yaml_node *node)
{
    return read_checked(reader, node, text_is_dns_label, "use at most 63 of a-z, 0-9 and '-'");
}

static bool is_release_name(const char *text)
{
    return text_is_dns_subdomain(text) && strlen(text) <= RELEASE_NAME_LIMIT;
}

static json_t *read_release_name(struct field_reader *reader, const struct yaml_node *node)
{
    return read_checked(reader, node, is_release_name, "use at most 53 of a-z, 0-9, '-' and '.'");
}

static bool is_chart_version(const char *text)
{
    int order;
    return chart_version_compare(text, text, &order);
}

static json_t *read_chart_version(struct field_reader *reader, const struct yaml_node *node)
{
    g_autofree char *word = read_word(node);
    if (strstr(word, "sha256:"))
        return field_refuse(reader, node, "cannot hold a digest; name the version alone, such as 1.19.4");

    /* An OCI tag may not hold a +, so Helm pushes it as _, and finds it again only by the +. */
    char *underscore = strchr(word, '_');
    if (underscore)
        *underscore = '+';
    if (is_chart_version(word))
        return json_string(word);
    return read_checked(reader, node, is_chart_version, "name one version, such as 1.19.4, not a range");
}

static bool is_kubernetes_version(const char *text)
{
    struct version version;
    return version_parse(text, &version);
}

static json_t *read_kubernetes_version(struct field_reader *reader, const struct yaml_node *node)
{
    return read_checked(reader, node, is_kubernetes_version, "name a Kubernetes version, such as \"1.33\"");
}

static bool is_url(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!g_ascii_isgraph(*at))
            return false;
    const bool known =
        g_str_has_prefix(text, "https://") || g_str_has_prefix(text, "http://") || g_str_has_prefix(text, "oci://");
    g_autoptr(GUri) uri = known && strlen(text) <= URL_LIMIT ? g_uri_parse(text, G_URI_FLAGS_NONE, NULL) : NULL;
    return uri && g_uri_get_host(uri) && *g_uri_get_host(uri);
}

static json_t *read_url(struct field_reader *reader, const struct yaml_node *node)
{
    if (yaml_node_peek_text(node) && strstr(node->text, "@sha256:"))
        return field_refuse(reader, node, "cannot hold a digest; end it before the chart's name");
    if (yaml_node_peek_text(node) && strchr(node->text, '@'))
        return field_refuse(reader, node, "must not hold a user or password; use CredentialsSecret, or %%40 for an @");
    return read_checked(reader, node, is_url, "give a URL that starts with https://, http:// or oci://");
}

static bool check_collection(struct field_reader *reader, const struct yaml_node *node, enum yaml_kind kind,
                             const char *example)
{
    if (node->kind != kind)
        field_refuse(reader, node, "must be a %s; write it as %s", kind == YAML_LIST ? "list" : "mapping", example);
    else if (node->items->len > ENTRY_LIST_LIMIT)
        field_refuse(reader, node, "has more than %d items; give fewer", ENTRY_LIST_LIMIT);
    return node->kind == kind && node->items->len <= ENTRY_LIST_LIMIT;
}

static json_t *read_addon_names(struct field_reader *reader, const struct yaml_node *node)
{
    static const char fix[] = "list addons by their keys, as in [cilium, metallb]";
    if (node->kind == YAML_SCALAR)
        return json_pack("[o]", read_checked(reader, node, text_is_dns_label, fix));
    if (!check_collection(reader, node, YAML_LIST, "[cilium, metallb]"))
        return NULL;

    json_t *names = json_array();
    EACH (const struct yaml_node, item, node->items)
        json_array_append_new(names, read_checked(reader, item, text_is_dns_label, fix));
    return names;
}

char *field_expand_secret_name(const char *name, const char *cluster)
{
    GString *expanded = g_string_new(name);
    g_string_replace(expanded, "{cluster}", cluster, 0);
    return g_string_free(expanded, false);
}

static bool is_secret_name(const char *text)
{
    g_autofree char *expanded = field_expand_secret_name(text, "cluster");
    return text_is_dns_subdomain(expanded);
}

static void read_secret_item(struct field_reader *reader, const struct yaml_node *item, json_t *secrets)
{
    static const char fix[] = "give a Secret's bare name, in quotes if it holds {cluster}";
    const struct yaml_node *members[2] = { 0 };
    if (!field_members(reader, item, (const char *const[]){ "From", "Name", NULL }, members, NULL))
        return;
    if (!members[0]) {
        field_refuse(reader, item, "has an item without From; name a Secret in the Cluster's namespace");
        return;
    }
    json_auto_t *from = read_checked(reader, members[0], is_secret_name, fix);
    json_auto_t *name = members[1] ? read_checked(reader, members[1], is_secret_name, fix) : json_incref(from);
    if (json_object_get(secrets, json_string_value(name)))
        field_refuse(reader, item, "copies two Secrets to %s; give each its own Name", json_string_value(name));
    else if (from && name)
        json_object_set(secrets, json_string_value(name), from);
}

static json_t *read_secrets(struct field_reader *reader, const struct yaml_node *node)
{
    if (!check_collection(reader, node, YAML_LIST, "[{From: source, Name: copy}]"))
        return NULL;
    json_t *secrets = json_object();
    EACH (const struct yaml_node, item, node->items)
        read_secret_item(reader, item, secrets);
    return secrets;
}

static json_t *read_labels(struct field_reader *reader, const struct yaml_node *node)
{
    if (!check_collection(reader, node, YAML_MAPPING, "{key: value}"))
        return NULL;
    json_t *labels = json_object();
    EACH (const struct yaml_node, key, node->keys) {
        json_auto_t *name =
            read_checked(reader, key, text_is_label_key, "give a label's key, such as example.com/team");
        json_auto_t *value = read_checked(reader, node->items->pdata[key_index], text_is_label_value,
                                          "a label's value is at most 63 letters, digits, '-', '_' and '.'");
        if (name && value)
            json_object_set(labels, json_string_value(name), value);
    }
    return labels;
}

static bool is_timeout(const char *text)
{
    int64_t timeout_ms;
    return duration_parse(text, &timeout_ms) && timeout_ms >= SECOND_MS;
}

static json_t *read_timeout(struct field_reader *reader, const struct yaml_node *node)
{
    return read_checked(reader, node, is_timeout, "give a duration of a second or more, such as 10m");
}

static json_t *read_count(struct field_reader *reader, const struct yaml_node *node)
{
    g_autofree char *word = read_word(node);
    gint64 count;
    if (!g_ascii_string_to_signed(word, 10, 1, G_MAXINT32, &count, NULL))
        return field_refuse(reader, node, "cannot be \"%.80s\"; give a whole number, 1 or more", word);
    return json_integer(count);
}

static json_t *read_keep_history(struct field_reader *reader, const struct yaml_node *node)
{
    json_t *flag = read_flag(reader, node);
    if (json_is_true(flag))
        return field_refuse(reader, node, "would keep CAAPH from ever installing the release again; remove it");
    return flag;
}

/* CAAPH's options. One that has neither a reader nor members is a flag. */
struct helm_option {
    const char *name;
    json_t *(*read)(struct field_reader *reader, const struct yaml_node *node);
    const struct helm_option *members;
};

static const struct helm_option install_options[] = { { .name = "createNamespace" }, { .name = "includeCRDs" }, { 0 } };

static const struct helm_option upgrade_options[] = {
    { .name = "force" },
    { .name = "resetValues" },
    { .name = "reuseValues" },
    { .name = "resetThenReuseValues" },
    { .name = "recreate" },
    { .name = "cleanupOnFail" },
    { .name = "maxHistory", .read = read_count },
    { 0 },
};

static const struct helm_option uninstall_options[] = {
    { .name = "keepHistory", .read = read_keep_history },
    { .name = "description", .read = read_text },
    { 0 },
};

static const struct helm_option helm_options[] = {
    { .name = "wait" },
    { .name = "waitForJobs" },
    { .name = "atomic" },
    { .name = "timeout", .read = read_timeout },
    { .name = "disableHooks" },
    { .name = "dependencyUpdate" },
    { .name = "skipCRDs" },
    { .name = "options" }, /* CAAPH's name for Helm's --render-subchart-notes */
    { .name = "disableOpenAPIValidation" },
    { .name = "enableClientCache" },
    { .name = "takeOwnership" },
    { .name = "install", .members = install_options },
    { .name = "upgrade", .members = upgrade_options },
    { .name = "uninstall", .members = uninstall_options },
    { 0 },
};

static json_t *read_nested_options(struct field_reader *reader, const struct yaml_node *node,
                                   const struct helm_option *options)
{
    const char *names[G_N_ELEMENTS(helm_options)] = { 0 };
    const struct yaml_node *members[G_N_ELEMENTS(helm_options)] = { 0 };
    for (size_t index = 0; options[index].name; index++)
        names[index] = options[index].name;
    if (!field_members(reader, node, names, members, NULL))
        return NULL;

    json_t *result = json_object();
    for (size_t index = 0; options[index].name; index++) {
        const struct helm_option *option = &options[index];
        if (!members[index])
            continue;
        g_autofree char *path = g_strconcat(reader->field, ".", option->name, NULL);
        struct field_reader inner = { reader->problems, reader->layer, path };
        json_object_set_new(result, option->name,
                            option->members ? read_nested_options(&inner, members[index], option->members)
                                            : (option->read ? option->read : read_flag)(&inner, members[index]));
    }
    return result;
}

static json_t *read_options(struct field_reader *reader, const struct yaml_node *node)
{
    return read_nested_options(reader, node, helm_options);
}

static json_t *read_values(struct field_reader *reader, const struct yaml_node *node)
{
    if (node->kind != YAML_MAPPING)
        return field_refuse(reader, node, "must be a mapping; remove a | after it, or use ValuesTemplate for text");
    json_auto_t *values = yaml_node_to_json(node);
    g_autofree char *text = json_to_text(values);
    return json_string(text);
}

static json_t *read_template(struct field_reader *reader, const struct yaml_node *node)
{
    json_auto_t *template = read_text(reader, node);
    if (!template)
        return NULL;
    g_autoptr(GError) error = NULL;
    if (!template_check(json_string_value(template), &error))
        return field_refuse(reader, node, "%s", error->message);
    return json_incref(template);
}

json_t *field_read(struct field_reader *reader, enum field field, const struct yaml_node *node)
{
    static json_t *(*const readers[FIELD_COUNT])(struct field_reader *, const struct yaml_node *) = {
        [FIELD_CHART_NAME] = read_object_name,
        [FIELD_CHART_VERSION] = read_chart_version,
        [FIELD_REPOSITORY_URL] = read_url,
        [FIELD_RELEASE_NAME] = read_release_name,
        [FIELD_NAMESPACE] = read_namespace,
        [FIELD_VALUES] = read_values,
        [FIELD_VALUES_TEMPLATE] = read_template,
        [FIELD_OPTIONS] = read_options,
        [FIELD_DEPENDS_ON] = read_addon_names,
        [FIELD_MIN_CONTROL_PLANE_VERSION] = read_kubernetes_version,
        [FIELD_MIN_NODE_VERSION] = read_kubernetes_version,
        [FIELD_SECRETS] = read_secrets,
        [FIELD_NAMESPACE_LABELS] = read_labels,
        [FIELD_CREDENTIALS_SECRET] = read_object_name,
        [FIELD_CA_SECRET] = read_object_name,
        [FIELD_ENABLED] = read_flag,
        [FIELD_ALLOW_REINSTALL] = read_flag,
        [FIELD_ADOPT] = read_flag,
    };
    return readers[field](reader, node);
}
