/* CAAPH renders one text and has no function that reads YAML, so values are merged into a template as text. Helm lets
 * the last of two equal keys win: earlier values go at the head of each mapping, and later ones at its tail. */
#include "template.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"

#include <string.h>

struct merger {
    const char *template;
    const struct outline *outline;
    GString *result;
    size_t copied; /* of the template */
    const char *opaque;
};

/* Places in the outline before which members can be added, whichever branches within the mapping are taken. */
struct ends {
    size_t head;
    size_t tail;
};

static struct place place_at(const struct merger *merger, size_t index)
{
    return g_array_index(merger->outline->places, struct place, MIN(index, merger->outline->places->len - 1));
}

static size_t last_start(const struct yaml_node *node)
{
    return node->items && node->items->len > 0 ? last_start(node->items->pdata[node->items->len - 1]) : node->start;
}

/* `from` is the end of the mapping's key. */
static bool find_ends(const struct merger *merger, const struct yaml_node *mapping, size_t from, struct ends *out)
{
    const char *text = merger->outline->text->str;
    if (mapping->flow) {
        *out = (struct ends){ mapping->start, mapping->end - 1 };
        return true;
    }
    const int depth = place_at(merger, from).depth;
    *out = (struct ends){ from + strcspn(text + from, "\n"), 0 };
    for (size_t at = from + 1; at < mapping->end; at++) {
        const struct place place = place_at(merger, at);
        if (place.least < depth || place.printed < mapping->column)
            break;
        if (text[at] == '\n' && place.depth == depth)
            out->tail = at;
    }
    return place_at(merger, out->head).depth == depth && out->tail > last_start(mapping);
}

static void copy_until(struct merger *merger, size_t offset)
{
    if (offset > merger->copied)
        g_string_append_len(merger->result, merger->template + merger->copied, (gssize)(offset - merger->copied));
    merger->copied = MAX(merger->copied, offset);
}

static void insert_in_braces(struct merger *merger, size_t at, const json_t *members)
{
    const char *before = merger->outline->text->str + at - 1;
    while (g_ascii_isspace(*before))
        before--;
    g_autofree char *line = yaml_line_from_json(members);
    line[strlen(line) - 1] = ',';
    g_autofree char *escaped = template_escape(line + 1);
    g_string_append_printf(merger->result, "%s%s ", strchr("{,", *before) ? "" : ", ", escaped);
}

static void insert_lines(struct merger *merger, size_t column, const json_t *members)
{
    g_autofree char *yaml = yaml_from_json(members);
    g_autofree char *escaped = template_escape(yaml);
    g_auto(GStrv) lines = g_strsplit(escaped, "\n", -1);
    for (char **line = lines; *line && **line; line++)
        g_string_append_printf(merger->result, "\n%*s%s", (int)column, "", *line);

    const char *next = merger->template + merger->copied;
    if (g_str_has_prefix(next + strspn(next, " \t\r\n"), "{{-"))
        g_string_append(merger->result, "\n" TEMPLATE_GUARD);
}

static void insert(struct merger *merger, const struct yaml_node *mapping, size_t at, const json_t *members)
{
    if (json_object_size(members) == 0)
        return;
    const bool after_brace = mapping->flow && at == mapping->start;
    copy_until(merger, after_brace ? place_at(merger, at - 1).offset + 1 : place_at(merger, at).offset);
    if (mapping->flow)
        insert_in_braces(merger, at, members);
    else
        insert_lines(merger, mapping->column, members);
}

/* An alias, or what << brings, is written somewhere else. */
static bool can_enter(const struct merger *merger, const struct yaml_node *parent, guint index, struct ends *out)
{
    const struct yaml_node *key = parent->keys->pdata[index];
    const struct yaml_node *before = index > 0 ? parent->keys->pdata[index - 1] : NULL;
    const struct yaml_node *value = parent->items->pdata[index];
    return value->kind == YAML_MAPPING && !value->anchored && key->start >= (before ? before->end : parent->start) &&
           find_ends(merger, value, key->end, out);
}

static bool may_be_mapping(const struct merger *merger, const struct yaml_node *value)
{
    return value->kind == YAML_MAPPING || (value->text && (*value->text ? g_str_has_prefix(value->text, OUTLINE_ACTION)
                                                                        : merger->outline->hidden->len > 0));
}

/* Sorts what the template's own mappings will not take into the members for the head and those for the tail. */
static void share_out(const struct merger *merger, const struct yaml_node *mapping, struct ends ends, json_t *over,
                      json_t *head, json_t *tail)
{
    json_object_update_existing(tail, head);
    EACH (const struct yaml_node, key, mapping->keys) {
        struct ends inner;
        json_t *later = json_object_get(over, key->text);
        if (json_is_object(later) && can_enter(merger, mapping, key_index, &inner))
            json_object_del(tail, key->text);
        else if (later)
            json_object_set(tail, key->text, later);
        if (place_at(merger, key->start).depth == place_at(merger, ends.head).depth)
            json_object_del(head, key->text);
    }
    const char *name;
    const json_t *value;
    json_object_foreach (tail, name, value)
        json_object_del(head, name);
}

static void merge_mapping(struct merger *merger, const struct yaml_node *mapping, struct ends ends, json_t *under,
                          json_t *over)
{
    json_auto_t *head = json_is_object(under) ? json_deep_copy(under) : json_object();
    json_auto_t *tail = over ? json_copy(over) : json_object();
    json_object_update_recursive(head, over);
    share_out(merger, mapping, ends, over, head, tail);

    insert(merger, mapping, ends.head, head);
    EACH (const struct yaml_node, key, mapping->keys) {
        json_t *earlier = json_object_get(under, key->text);
        json_t *later = json_object_get(over, key->text);
        struct ends inner;
        if (!json_is_object(later ? later : earlier))
            continue;
        if (can_enter(merger, mapping, key_index, &inner))
            merge_mapping(merger, mapping->items->pdata[key_index], inner, earlier, later);
        else if (!merger->opaque && may_be_mapping(merger, mapping->items->pdata[key_index]))
            merger->opaque = key->text;
    }
    insert(merger, mapping, ends.tail, tail);
}

char *template_merge(const char *template, json_t *under, json_t *over, char **out_opaque, GError **error)
{
    g_autofree char *guarded = g_strconcat("\n" TEMPLATE_GUARD, template, TEMPLATE_GUARD "\n", NULL);
    g_autoptr(outline_t) outline = outline_new(guarded);
    g_autoptr(GString) result = g_string_new(NULL);
    struct merger merger = { .template = guarded, .outline = outline, .result = result };
    const struct yaml_node *root = outline ? outline->root : NULL;
    const char *marker = root ? g_strstr_len(outline->text->str, (gssize)root->start, "\n---") : NULL;
    struct ends ends;
    if (!root || root->kind != YAML_MAPPING ||
        !find_ends(&merger, root, marker ? (size_t)(marker + 1 - outline->text->str) : 0, &ends)) {
        fail(error, ERROR_INVALID,
             "Values cannot be merged with this ValuesTemplate; write it as one YAML mapping, with each if, else and "
             "end on a line of its own");
        return NULL;
    }
    merge_mapping(&merger, root, ends, under, over);
    copy_until(&merger, strlen(guarded));
    *out_opaque = g_strdup(merger.opaque);
    return g_strdup(result->str + 1);
}
