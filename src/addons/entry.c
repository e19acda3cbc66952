#include "capstan/addons/entry.h"

#include "field.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/share.h"
#include "capstan/base/text.h"
#include "capstan/capi/addon_kinds.h"

#include <string.h>

/* What addons.charts may give, as the variable spells it. */
static const char *const chart_field_names[] = {
    "chartName", "chartVersion", "repositoryURL", "values", "enabled", NULL
};
static const enum field chart_fields[] = {
    FIELD_CHART_NAME, FIELD_CHART_VERSION, FIELD_REPOSITORY_URL, FIELD_VALUES, FIELD_ENABLED,
};

/* A chart's own values file may start with ---, which YAML does not allow once it is indented under Values. */
static void drop_values_marker(char *text)
{
    bool under_values = false;
    for (char *line = text; *line; line += strcspn(line, "\n"), line += *line != '\0') {
        char *first = line + strspn(line, " ");
        if (under_values && first > line && strncmp(first, "---", 3) == 0 &&
            strchr("#\r\n", first[3 + strspn(first + 3, " ")]))
            *first = '#';
        if (!strchr("#\r\n", *first))
            under_values = g_ascii_strncasecmp(line, "Values:", strlen("Values:")) == 0;
    }
}

/* A fleet's ConfigMaps mostly name the same charts, versions and repositories. A mapping keeps its own order. */
static json_t *read_shared(struct field_reader *reader, enum field field, const struct yaml_node *node)
{
    json_auto_t *value = field_read(reader, field, node);
    return json_is_string(value) ? json_share(value) : g_steal_pointer(&value);
}

static void read_fields(struct entry *entry, struct field_reader *reader, const char *typed)
{
    g_autofree char *text = g_strdup(typed);
    drop_values_marker(text);
    int line;
    g_autoptr(GError) error = NULL;
    g_autoptr(yaml_stream_t) stream =
        yaml_read_by((struct yaml_rules){ .size_limit = ENTRY_SIZE_LIMIT }, text, strlen(text), &line, &error);
    if (!stream) {
        field_note_take(reader, line, false, g_strconcat("bad YAML: ", error->message, NULL));
        return;
    }
    if (stream->documents->len > 1)
        field_refuse(reader, stream->documents->pdata[1], "holds a second YAML document; keep one");
    const struct yaml_node *root = each_peek(stream->documents, 0);
    if (!root)
        return;

    const bool chart = reader->layer == LAYER_CHARTS;
    const char *const *names = chart ? chart_field_names : field_names;
    const struct yaml_node *members[FIELD_COUNT] = { 0 };
    entry->size = root->full_size;
    field_members(reader, root, names, members, chart ? NULL : entry->lines);
    for (size_t index = 0; names[index]; index++) {
        const enum field field = chart ? chart_fields[index] : (enum field)index;
        reader->field = names[index];
        if (chart && members[index] && json_is_number(members[index]->value))
            field_refuse(reader, members[index], "cannot be a number; if it is text, put it in quotes");
        else if (members[index])
            entry->fields[field] = read_shared(reader, field, members[index]);
    }
}

static char *entry_to_text(const struct entry *entry)
{
    json_auto_t *object = json_object();
    for (size_t field = 0; entry && field < FIELD_COUNT; field++)
        if (entry->fields[field])
            json_object_set_new(object, field_names[field], json_deep_copy(entry->fields[field]));
    return json_to_text(object);
}

static GChecksum *entry_digest_new(const struct entry *entry)
{
    GChecksum *digest = g_checksum_new(G_CHECKSUM_SHA256);
    g_autofree char *text = entry_to_text(entry);
    g_checksum_update(digest, (const guchar *)"[", -1);
    g_checksum_update(digest, (const guchar *)text, -1);
    return digest;
}

static struct entry *entry_new(const char *name, const char *text, enum layer layer)
{
    struct entry *entry = g_new0(struct entry, 1);
    entry->name = g_strdup(name);
    struct field_reader reader = { .problems = problems_new(), .layer = layer, .field = "the entry" };
    if (!text_is_dns_label(name))
        field_note_take(&reader, 0, false, g_strdup("this is no addon name; use at most 63 of a-z, 0-9 and '-'"));
    else if (!text)
        field_note_take(&reader, 0, false, g_strdup_printf("a ConfigMap holds only text; write \"%s: |\"", name));
    else
        read_fields(entry, &reader, text);

    entry->problems = reader.problems;
    if (entry->problems->len == 0)
        g_clear_pointer(&entry->problems, g_ptr_array_unref);
    entry->digest = layer == LAYER_CONFIG_MAP && entry->size >= SMALL_ENTRY_SIZE ? entry_digest_new(entry) : NULL;
    return entry;
}

struct entry *entry_parse(const char *name, const json_t *text, bool catalog)
{
    return entry_new(name, json_is_null(text) ? "" : json_string_value(text),
                     catalog ? LAYER_CATALOG : LAYER_CONFIG_MAP);
}

struct entry *entry_from_chart(const char *name, const json_t *chart)
{
    g_autofree char *text = json_to_text(chart);
    return entry_new(name, text, LAYER_CHARTS);
}

void entry_free(struct entry *entry)
{
    for (size_t field = 0; field < FIELD_COUNT; field++)
        json_unshare(entry->fields[field]);
    g_clear_pointer(&entry->problems, g_ptr_array_unref);
    g_clear_pointer(&entry->digest, g_checksum_free);
    g_free(entry->name);
    g_free(entry);
}

/* Proxies store this: it is of the JSON list [own, chart, version]. */
char *entry_inputs(const struct entry *own, const struct entry *chart, const char *version)
{
    g_autoptr(GChecksum) digest = own && own->digest ? g_checksum_copy(own->digest) : entry_digest_new(own);
    json_auto_t *last = version ? json_string(version) : json_null();
    g_autofree char *chart_text = entry_to_text(chart);
    g_autofree char *version_text = json_to_text(last);
    g_autofree char *rest = g_strconcat(",", chart_text, ",", version_text, "]", NULL);
    g_checksum_update(digest, (const guchar *)rest, -1);
    return g_strndup(g_checksum_get_string(digest), ADDON_HASH_DIGITS);
}
