#include "capstan/addons/entry.h"

#include "field.h"

#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include <string.h>

/* What addons.charts may give, as the variable spells it. */
static const char *const chart_field_names[] = {
    [FIELD_CHART_NAME] = "chartName",
    [FIELD_CHART_VERSION] = "chartVersion",
    [FIELD_REPOSITORY_URL] = "repositoryURL",
    NULL,
};

static void read_fields(struct entry *entry, struct field_reader *reader, const char *text)
{
    const size_t length = strlen(text);
    if (length > ENTRY_SIZE_LIMIT) {
        field_note_take(
            reader, 0, false,
            g_strdup_printf("the entry is larger than %d KiB; give only the values that differ from the chart's",
                            ENTRY_SIZE_LIMIT / 1024));
        return;
    }
    int line;
    g_autoptr(GError) error = NULL;
    g_autoptr(yaml_stream_t) stream = yaml_read(text, length, &line, &error);
    if (!stream) {
        field_note_take(reader, line, false, g_strconcat("bad YAML: ", error->message, NULL));
        return;
    }
    if (stream->documents->len > 1)
        field_refuse(reader, stream->documents->pdata[1], "holds a second YAML document; keep one");

    const char *const *names = reader->layer == LAYER_CHARTS ? chart_field_names : field_names;
    const struct yaml_node *members[FIELD_COUNT] = { 0 };
    if (stream->documents->len > 0)
        field_members(reader, stream->documents->pdata[0], names, members, entry->lines);
    for (size_t field = 0; names[field]; field++) {
        reader->field = names[field];
        entry->fields[field] = members[field] ? field_read(reader, (enum field)field, members[field]) : NULL;
    }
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
        json_decref(entry->fields[field]);
    g_clear_pointer(&entry->problems, g_ptr_array_unref);
    g_free(entry->name);
    g_free(entry);
}

json_t *entry_to_json(const struct entry *entry)
{
    json_t *object = json_object();
    for (size_t field = 0; entry && field < FIELD_COUNT; field++)
        if (entry->fields[field])
            json_object_set_new(object, field_names[field], json_deep_copy(entry->fields[field]));
    return object;
}
