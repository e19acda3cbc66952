#include "capstan/addons/entry.h"

#include "field.h"

#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include <string.h>

enum {
    PROBLEM_LIMIT = 32, /* errors of one entry, and as many warnings */
    PROBLEM_TEXT_LIMIT = 600,
    NAME_LIMIT = 64, /* of a name that is compared or quoted */
};

static const char *const field_names[FIELD_COUNT + 1] = {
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

/* What addons.charts may give, as the variable spells it. */
static const char *const chart_field_names[] = {
    [FIELD_CHART_NAME] = "chartName",
    [FIELD_CHART_VERSION] = "chartVersion",
    [FIELD_REPOSITORY_URL] = "repositoryURL",
    NULL,
};

static json_t *(*const field_readers[FIELD_COUNT])(struct field_reader *, const struct node *) = {
    [FIELD_CHART_NAME] = field_object_name,
    [FIELD_CHART_VERSION] = field_chart_version,
    [FIELD_REPOSITORY_URL] = field_url,
    [FIELD_RELEASE_NAME] = field_release_name,
    [FIELD_NAMESPACE] = field_namespace,
    [FIELD_VALUES] = field_values,
    [FIELD_VALUES_TEMPLATE] = field_template,
    [FIELD_OPTIONS] = field_options,
    [FIELD_DEPENDS_ON] = field_addon_names,
    [FIELD_MIN_CONTROL_PLANE_VERSION] = field_kubernetes_version,
    [FIELD_MIN_NODE_VERSION] = field_kubernetes_version,
    [FIELD_SECRETS] = field_secrets,
    [FIELD_NAMESPACE_LABELS] = field_labels,
    [FIELD_CREDENTIALS_SECRET] = field_object_name,
    [FIELD_CA_SECRET] = field_object_name,
    [FIELD_ENABLED] = field_flag,
    [FIELD_ALLOW_REINSTALL] = field_flag,
    [FIELD_ADOPT] = field_flag,
};

const char *field_name(enum field field)
{
    return field_names[field];
}

static void problem_free(void *element)
{
    struct problem *problem = element;
    g_free(problem->text);
    g_free(problem);
}

GPtrArray *problems_new(void)
{
    return g_ptr_array_new_with_free_func(problem_free);
}

void problems_add_take(GPtrArray *problems, struct problem problem)
{
    g_autofree char *text = problem.text;
    size_t alike = 0;
    EACH (const struct problem, other, problems)
        alike += other->warning == problem.warning;
    if (alike >= PROBLEM_LIMIT)
        return;
    problem.text = text_one_line(text, PROBLEM_TEXT_LIMIT);
    g_ptr_array_add(problems, g_memdup2(&problem, sizeof problem));
}

const struct problem *problems_peek_error(const GPtrArray *problems)
{
    EACH (const struct problem, problem, problems)
        if (!problem->warning)
            return problem;
    return NULL;
}

static size_t edit_distance(const char *a, const char *b)
{
    const size_t length = strnlen(b, NAME_LIMIT);
    size_t row[NAME_LIMIT + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < NAME_LIMIT && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

size_t nearest_name(const char *text, const char *const *names, size_t *out_distance)
{
    for (size_t index = 0; names[index]; index++) {
        if (g_ascii_strcasecmp(text, names[index]) == 0) {
            *out_distance = 0;
            return index;
        }
    }

    size_t nearest = 0;
    size_t least = SIZE_MAX;
    for (size_t index = 0; names[index]; index++) {
        /* Letters that are merely left out count half, so that "version" finds ChartVersion. */
        const size_t distance = edit_distance(text, names[index]);
        const size_t left_out = strlen(names[index]) - strnlen(text, strlen(names[index]));
        const size_t score = distance == left_out ? distance : 2 * distance;
        if (score >= least)
            continue;
        least = score;
        nearest = index;
        *out_distance = distance;
    }
    return nearest;
}

static void note_take(struct field_reader *reader, int line, bool warning, char *text)
{
    problems_add_take(reader->problems, (struct problem){ reader->layer, line, warning, text });
}

json_t *field_refuse(struct field_reader *reader, const struct node *at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    note_take(reader, at->line, false, g_strconcat(reader->field, " ", text, NULL));
    return NULL;
}

bool field_members(struct field_reader *reader, const struct node *mapping, const char *const *names,
                   const struct node **out, int *out_lines)
{
    if (mapping->kind != NODE_MAPPING) {
        field_refuse(reader, mapping, "must be a mapping; write lines such as \"%s: ...\"", names[0]);
        return false;
    }
    guint32 seen = 0;
    EACH (const struct node, key, mapping->keys) {
        size_t distance = 0;
        const size_t index = nearest_name(key->text, names, &distance);
        const struct node *value = mapping->items->pdata[key_index];
        if (distance > 0) {
            note_take(reader, key->line, true,
                      g_strdup_printf("unknown field \"%.*s\" is ignored; did you mean %s?", NAME_LIMIT, key->text,
                                      names[index]));
        } else if (seen & 1U << index) {
            field_refuse(reader, key, "gives %s twice; keep one", names[index]);
        } else {
            seen |= 1U << index;
            out[index] = node_is_null(value) ? NULL : value;
            if (out_lines)
                out_lines[index] = key->line;
        }
    }
    return true;
}

static void read_fields(struct entry *entry, struct field_reader *reader, const char *text)
{
    const size_t length = strlen(text);
    if (length > ENTRY_SIZE_LIMIT) {
        note_take(reader, 0, false,
                  g_strdup_printf("the entry is larger than %d KiB; give only the values that differ from the chart's",
                                  ENTRY_SIZE_LIMIT / 1024));
        return;
    }
    int line;
    g_autoptr(GError) error = NULL;
    g_autoptr(yaml_stream_t) stream = yaml_read(text, length, &line, &error);
    if (!stream) {
        note_take(reader, line, false, g_strconcat("bad YAML: ", error->message, NULL));
        return;
    }
    if (stream->documents->len > 1)
        field_refuse(reader, stream->documents->pdata[1], "holds a second YAML document; keep one");

    const char *const *names = reader->layer == LAYER_CHARTS ? chart_field_names : field_names;
    const struct node *members[FIELD_COUNT] = { 0 };
    if (stream->documents->len > 0)
        field_members(reader, stream->documents->pdata[0], names, members, entry->lines);
    for (size_t field = 0; names[field]; field++) {
        reader->field = names[field];
        entry->fields[field] = members[field] ? field_readers[field](reader, members[field]) : NULL;
    }
}

static struct entry *entry_new(const char *name, const char *text, enum layer layer)
{
    struct entry *entry = g_new0(struct entry, 1);
    entry->name = g_strdup(name);
    struct field_reader reader = { .problems = problems_new(), .layer = layer, .field = "the entry" };
    if (!text_is_dns_label(name))
        note_take(&reader, 0, false, g_strdup("this is no addon name; use at most 63 of a-z, 0-9 and '-'"));
    else if (!text)
        note_take(&reader, 0, false, g_strdup_printf("a ConfigMap holds only text; write \"%s: |\"", name));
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
