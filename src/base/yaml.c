#include "capstan/base/yaml.h"

#include "yaml_paste.h"
#include "yaml_scalar.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"

#include <string.h>
#include <yaml.h>

enum {
    NODE_OVERHEAD = 4, /* what a node costs beyond its text, so that empty ones count too */
};

struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct yaml_rules rules;
    const char *input;
    size_t length;
    struct yaml_stream *stream;
    GHashTable *anchors; /* name to node, once the node is whole: so none can contain itself */
    size_t aliased;
    size_t kept;
    int line;
    GError **error;
};

static void node_free(void *element)
{
    struct yaml_node *node = element;
    g_free(node->text);
    json_decref(node->value);
    g_clear_pointer(&node->keys, g_ptr_array_unref);
    g_clear_pointer(&node->items, g_ptr_array_unref);
    g_free(node);
}

void yaml_stream_free(struct yaml_stream *stream)
{
    if (!stream)
        return;
    g_ptr_array_unref(stream->documents);
    g_ptr_array_unref(stream->nodes);
    g_free(stream);
}

static bool fail_to_parse(struct yaml_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    reader->line = (int)parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) {
        for (size_t at = 0; at < parser->problem_offset; at++)
            reader->line += reader->input[at] == '\n';
        return fail(reader->error, ERROR_INVALID, "%s; save it as UTF-8 text", parser->problem);
    }
    const char *pasted = yaml_paste_explain(reader->input, reader->length, &reader->line);
    if (pasted)
        return fail(reader->error, ERROR_INVALID, "%s", pasted);
    if (!parser->context)
        return fail(reader->error, ERROR_INVALID, "%s; check the indentation and the quotes", parser->problem);
    return fail(reader->error, ERROR_INVALID, "%s %s; check the indentation (no tabs), the quotes and the brackets",
                parser->problem, parser->context);
}

static bool advance(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return fail_to_parse(reader);
    reader->line = (int)reader->event.start_mark.line + 1;
    return true;
}

static struct yaml_node *node_new(struct yaml_reader *reader, enum yaml_kind kind)
{
    struct yaml_node *node = g_new0(struct yaml_node, 1);
    node->kind = kind;
    node->line = reader->line;
    node->flow = kind == YAML_MAPPING && reader->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    node->start = node->flow ? reader->event.end_mark.index : reader->event.start_mark.index;
    node->column = reader->event.start_mark.column;
    node->keys = kind == YAML_MAPPING ? g_ptr_array_new() : NULL;
    node->items = kind == YAML_SCALAR ? NULL : g_ptr_array_new();
    node->full_size = NODE_OVERHEAD;
    g_ptr_array_add(reader->stream->nodes, node);
    return node;
}

static void node_add(struct yaml_node *parent, GPtrArray *array, struct yaml_node *child)
{
    g_ptr_array_add(array, child);
    const size_t lines = array == parent->items ? MAX(child->full_lines, 1) : 0;
    parent->full_lines += lines;
    parent->full_size += child->full_size + lines;
    parent->full_depth = MAX(parent->full_depth, child->full_depth + 1);
}

static json_t *decode_binary(const char *text)
{
    gsize length;
    g_autofree char *bytes = (char *)g_base64_decode(text, &length);
    return memchr(bytes, '\0', length) ? NULL : json_stringn(bytes, length);
}

static json_t *scalar_value(const yaml_event_t *event)
{
    static const char *const typed[] = { YAML_NULL_TAG, YAML_BOOL_TAG, YAML_INT_TAG, YAML_FLOAT_TAG, NULL };
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    if (text_equal(tag, "tag:yaml.org,2002:binary"))
        return decode_binary(text);
    if (tag ? g_strv_contains(typed, tag) : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
        return yaml_scalar_resolve(text);
    return json_string(text);
}

static bool read_scalar(struct yaml_reader *reader, struct yaml_node *node)
{
    const yaml_event_t *event = &reader->event;
    node->text = g_strdup((const char *)event->data.scalar.value);
    node->literal = event->data.scalar.style == YAML_LITERAL_SCALAR_STYLE;
    node->full_size += event->data.scalar.length;
    if (strlen(node->text) != event->data.scalar.length)
        return fail(reader->error, ERROR_INVALID, "text holds a NUL character; remove it");
    node->value = scalar_value(event);
    return node->value || fail(reader->error, ERROR_INVALID, "JSON cannot hold this value; put it in quotes");
}

static bool read_node(struct yaml_reader *reader, size_t depth, struct yaml_node **out);

static bool read_list(struct yaml_reader *reader, size_t depth, struct yaml_node *list)
{
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        struct yaml_node *item = NULL;
        if (!read_node(reader, depth + 1, &item))
            return false;
        node_add(list, list->items, item);
    }
    return false;
}

/* Keys are compared as JSON will spell them, so `on` and `true` are the same key. */
static bool add_member(struct yaml_node *mapping, GHashTable *seen, struct yaml_node *key, struct yaml_node *value)
{
    if (!g_hash_table_add(seen, yaml_scalar_format(key->value)))
        return false;
    node_add(mapping, mapping->keys, key);
    node_add(mapping, mapping->items, value);
    return true;
}

static bool merge_mapping(struct yaml_reader *reader, struct yaml_node *mapping, GHashTable *seen,
                          const struct yaml_node *source)
{
    if (source->kind != YAML_MAPPING)
        return fail(reader->error, ERROR_INVALID, "<< takes a mapping or a list of mappings");
    EACH (struct yaml_node, key, source->keys)
        add_member(mapping, seen, key, source->items->pdata[key_index]);
    return true;
}

/* The mapping's own keys win, then the earlier of the merged ones. */
static bool merge_all(struct yaml_reader *reader, struct yaml_node *mapping, GHashTable *seen, const GPtrArray *merges)
{
    EACH (const struct yaml_node, merge, merges) {
        reader->line = merge->line;
        if (merge->kind != YAML_LIST && !merge_mapping(reader, mapping, seen, merge))
            return false;
        EACH (const struct yaml_node, source, merge->kind == YAML_LIST ? merge->items : NULL)
            if (!merge_mapping(reader, mapping, seen, source))
                return false;
    }
    return true;
}

static bool read_member(struct yaml_reader *reader, size_t depth, struct yaml_node *mapping, GHashTable *seen,
                        GPtrArray *merges)
{
    const int line = reader->line;
    const bool plain = reader->event.type == YAML_SCALAR_EVENT && reader->event.data.scalar.plain_implicit;
    struct yaml_node *key = NULL;
    struct yaml_node *value = NULL;
    if (!read_node(reader, depth + 1, &key) || !advance(reader) || !read_node(reader, depth + 1, &value))
        return false;

    reader->line = line;
    if (!yaml_node_peek_text(key))
        return fail(reader->error, ERROR_INVALID, "a key must be text; put a value that starts with { in quotes");
    if (plain && yaml_paste_is_space(key->text))
        return fail(reader->error, ERROR_INVALID, YAML_PASTE_SPACE);
    if (reader->rules.repeated_keys)
        g_hash_table_remove(seen, key->text);
    if (plain && text_equal(key->text, "<<"))
        g_ptr_array_add(merges, value);
    else if (!add_member(mapping, seen, key, value))
        return fail(reader->error, ERROR_INVALID, "the key \"%.80s\" is given twice; keep one", key->text);
    return true;
}

static bool read_mapping(struct yaml_reader *reader, size_t depth, struct yaml_node *mapping)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) merges = g_ptr_array_new();
    while (advance(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return merge_all(reader, mapping, seen, merges);
        if (!read_member(reader, depth, mapping, seen, merges))
            return false;
    }
    return false;
}

static bool fail_too_deep(struct yaml_reader *reader)
{
    return fail(reader->error, ERROR_INVALID, "nested more than %d levels deep; flatten it", YAML_DEPTH_LIMIT);
}

static bool keep(struct yaml_reader *reader, size_t size)
{
    const size_t limit = reader->rules.size_limit;
    reader->kept += size;
    return !limit || reader->kept <= limit ||
           fail(reader->error, ERROR_INVALID, "it comes to more than %zu KiB without its comments; give less",
                limit / 1024);
}

static bool read_alias(struct yaml_reader *reader, size_t depth, struct yaml_node **out)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    *out = g_hash_table_lookup(reader->anchors, name);
    if (!*out)
        return fail(reader->error, ERROR_INVALID, "the alias *%.80s has no anchor before it; define it, or add quotes",
                    name);
    const size_t size = (*out)->full_size + depth * (*out)->full_lines;
    reader->aliased += size;
    if (reader->aliased > YAML_ALIAS_LIMIT)
        return fail(reader->error, ERROR_INVALID, "aliases expand to more than %d KiB; use fewer",
                    YAML_ALIAS_LIMIT / 1024);
    return depth + (*out)->full_depth <= YAML_DEPTH_LIMIT ? keep(reader, size) : fail_too_deep(reader);
}

static bool read_node(struct yaml_reader *reader, size_t depth, struct yaml_node **out)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth, out);
    if (depth > YAML_DEPTH_LIMIT)
        return fail_too_deep(reader);

    g_autofree char *anchor = NULL;
    bool whole;
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = g_strdup((const char *)event->data.scalar.anchor);
        whole = read_scalar(reader, *out = node_new(reader, YAML_SCALAR));
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = g_strdup((const char *)event->data.sequence_start.anchor);
        whole = read_list(reader, depth, *out = node_new(reader, YAML_LIST));
    } else {
        anchor = g_strdup((const char *)event->data.mapping_start.anchor);
        whole = read_mapping(reader, depth, *out = node_new(reader, YAML_MAPPING));
    }
    (*out)->end = event->end_mark.index;
    (*out)->anchored = anchor != NULL;
    if (anchor)
        g_hash_table_insert(reader->anchors, g_steal_pointer(&anchor), *out);
    return whole && keep(reader, (*out)->text ? (*out)->full_size + depth / 2 : NODE_OVERHEAD);
}

static bool read_documents(struct yaml_reader *reader)
{
    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        g_hash_table_remove_all(reader->anchors);
        reader->aliased = 0;
        struct yaml_node *root = NULL;
        if (!advance(reader) || !read_node(reader, 0, &root))
            return false;
        if (!yaml_node_is_null(root))
            g_ptr_array_add(reader->stream->documents, root);
    }
    return false;
}

struct yaml_stream *yaml_read(const char *text, size_t length, int *out_line, GError **error)
{
    return yaml_read_by((struct yaml_rules){ 0 }, text, length, out_line, error);
}

struct yaml_stream *yaml_read_by(struct yaml_rules rules, const char *text, size_t length, int *out_line,
                                 GError **error)
{
    *out_line = 0;
    if (length > YAML_SIZE_LIMIT) {
        fail(error, ERROR_INVALID, "larger than %d MiB; split it", YAML_SIZE_LIMIT / (1024 * 1024));
        return NULL;
    }
    g_autoptr(yaml_stream_t) stream = g_new0(struct yaml_stream, 1);
    stream->documents = g_ptr_array_new();
    stream->nodes = g_ptr_array_new_with_free_func(node_free);
    g_autoptr(GHashTable) anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    struct yaml_reader reader = {
        .rules = rules,
        .input = length ? text : "",
        .length = length,
        .stream = stream,
        .anchors = anchors,
        .error = error,
    };
    if (!yaml_parser_initialize(&reader.parser))
        g_error("out of memory");
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)reader.input, length);
    const bool whole = read_documents(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);

    *out_line = whole ? 0 : reader.line;
    return whole ? g_steal_pointer(&stream) : NULL;
}

json_t *yaml_node_to_json(const struct yaml_node *node)
{
    if (node->kind == YAML_SCALAR)
        return json_incref(node->value);

    json_t *result = node->kind == YAML_LIST ? json_array() : json_object();
    EACH (const struct yaml_node, item, node->items) {
        const struct yaml_node *key = each_peek(node->keys, item_index);
        g_autofree char *name = key ? yaml_scalar_format(key->value) : NULL;
        if (name)
            json_object_set_new(result, name, yaml_node_to_json(item));
        else
            json_array_append_new(result, yaml_node_to_json(item));
    }
    return result;
}

json_t *yaml_to_json(const char *text, size_t length, GError **error)
{
    int line;
    g_autoptr(yaml_stream_t) stream = yaml_read(text, length, &line, error);
    if (!stream) {
        if (line)
            g_prefix_error(error, "line %d: ", line);
        return NULL;
    }
    const struct yaml_node *second = each_peek(stream->documents, 1);
    if (second) {
        fail(error, ERROR_INVALID, "line %d: a second document starts; keep one", second->line);
        return NULL;
    }
    const struct yaml_node *root = each_peek(stream->documents, 0);
    return root ? yaml_node_to_json(root) : json_null();
}

static guint find_key(const struct yaml_node *mapping, const char *name)
{
    EACH (const struct yaml_node, key, mapping->keys)
        if (text_equal(key->text, name))
            return key_index;
    return G_MAXUINT;
}

const struct yaml_node *yaml_node_peek(const struct yaml_node *mapping, const char *key)
{
    return mapping ? each_peek(mapping->items, find_key(mapping, key)) : NULL;
}

const struct yaml_node *yaml_node_peek_key(const struct yaml_node *mapping, const char *key)
{
    return mapping ? each_peek(mapping->keys, find_key(mapping, key)) : NULL;
}

bool yaml_node_is_null(const struct yaml_node *node)
{
    return !node || json_is_null(node->value);
}

const char *yaml_node_peek_text(const struct yaml_node *node)
{
    return yaml_node_is_null(node) ? NULL : node->text;
}
