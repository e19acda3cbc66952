#include "values.h"

#include "template.h"

#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/addon_kinds.h"

#include <string.h>

void values_clear(struct values *values)
{
    g_free(values->text);
    g_free(values->problem);
}

static char *top_level_key(const char *line)
{
    line += strspn(line, "?");
    if (*line == '"' || *line == '\'')
        return g_strndup(line + 1, strcspn(line + 1, *line == '"' ? "\"" : "'"));
    const size_t length = strcspn(line, ":");
    return line[length] && !g_ascii_isspace(*line) ? g_strchomp(g_strndup(line, length)) : NULL;
}

/* Values can simply be appended to a block mapping at the margin that has none of their keys. */
static bool values_can_follow(const char *template, const json_t *values)
{
    g_autofree char *blanked = template_blank(template, NULL);
    g_auto(GStrv) lines = g_strsplit(blanked, "\n", -1);
    bool started = false;
    for (char **line = lines; *line; line++) {
        const char first = (*line)[strspn(*line, " \t\r?")];
        if (!first || first == '#' || (!started && g_str_has_prefix(*line, "---")))
            continue;
        if ((!started && strchr(" \t{", **line)) || g_str_has_prefix(*line, "---") || g_str_has_prefix(*line, "..."))
            return false;
        started = true;
        g_autofree char *key = top_level_key(*line);
        if (json_object_get(values, key))
            return false;
    }
    return true;
}

static const char *peek_text(const struct entry *entry, enum field field)
{
    return entry ? json_string_value(entry->fields[field]) : NULL;
}

/* With sorted keys. A null stays: it tells Helm to drop the chart's own value. */
static json_t *merge_values(const struct entry *const entries[LAYER_COUNT], enum layer from, enum layer until)
{
    json_auto_t *merged = json_object();
    for (enum layer layer = from; layer < until; layer++) {
        const char *text = peek_text(entries[layer], FIELD_VALUES);
        json_auto_t *values = text ? json_loads(text, 0, NULL) : NULL;
        json_object_update_recursive(merged, values);
    }
    g_autofree char *sorted = json_to_text(merged);
    return json_loads(sorted, 0, NULL);
}

/* A proxy's revision is a hash of this text, so its form may never change. */
static char *append_values(const char *template, const json_t *values)
{
    g_autofree char *yaml = json_object_size(values) > 0 ? yaml_from_json(values) : NULL;
    g_autofree char *literal = template_escape(yaml);
    return *template ? g_strconcat(TEMPLATE_GUARD, template, TEMPLATE_GUARD "\n", literal, NULL) : g_strdup(literal);
}

static struct values merge_with_template(const struct entry *const entries[LAYER_COUNT], enum layer layer)
{
    json_auto_t *under = merge_values(entries, LAYER_CATALOG, layer);
    json_auto_t *over = merge_values(entries, layer, LAYER_COUNT);
    g_autofree char *opaque = NULL;
    g_autoptr(GError) error = NULL;
    char *text = template_merge(peek_text(entries[layer], FIELD_VALUES_TEMPLATE), under, over, &opaque, &error);
    const char *whose = layer == LAYER_CATALOG ? " (the template is the catalog's)" : "";
    if (!text)
        return (struct values){ .problem = g_strconcat(error->message, whose, NULL) };
    return (struct values){
        text,
        opaque ? g_strdup_printf("the ValuesTemplate does not write out the keys under \"%.80s\", so the later layer "
                                 "replaces all of it; write them out to have them merged%s",
                                 opaque, whose)
               : NULL,
    };
}

struct values values_compose(const struct entry *const entries[LAYER_COUNT])
{
    const enum layer layer =
        peek_text(entries[LAYER_CONFIG_MAP], FIELD_VALUES_TEMPLATE) ? LAYER_CONFIG_MAP : LAYER_CATALOG;
    const char *template = text_or_empty(peek_text(entries[layer], FIELD_VALUES_TEMPLATE));
    json_auto_t *all = merge_values(entries, LAYER_CATALOG, LAYER_COUNT);
    struct values values = json_object_size(all) == 0 || values_can_follow(template, all)
                               ? (struct values){ .text = append_values(template, all) }
                               : merge_with_template(entries, layer);

    json_auto_t *stored = json_string(text_or_empty(values.text));
    if (json_dumpb(stored, NULL, 0, JSON_ENCODE_ANY) <= VALUES_LIMIT)
        return values;
    values_clear(&values);
    return (struct values){
        .problem = g_strdup_printf("the values come to more than %d KiB; give only those that differ from the chart's",
                                   VALUES_LIMIT / 1024),
    };
}

char *values_revision(const char *text, const json_t *spec)
{
    json_auto_t *whole = json_copy((json_t *)spec);
    json_object_set_new(whole, "valuesTemplate", json_string(text));
    g_autofree char *written = json_to_text(whole);
    return text_hash(written, ADDON_HASH_DIGITS);
}
