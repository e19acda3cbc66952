/* YAML in and out, as jansson values or as a tree that remembers what was typed where. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

enum {
    YAML_SIZE_LIMIT = 16 * 1024 * 1024, /* bytes of input */
    YAML_DEPTH_LIMIT = 64,
    YAML_ALIAS_LIMIT = 256 * 1024, /* bytes that a document's aliases may add to it, their indentation included */
};

/* One document, with the types that Helm and kubectl would give its scalars. An error names the line. */
json_t *yaml_to_json(const char *text, size_t length, GError **error);

/* Block style, keys in the order they were set. Read back, it gives the same value. */
char *yaml_from_json(const json_t *value);

/* The same for a mapping, in braces on one line. */
char *yaml_line_from_json(const json_t *value);

enum yaml_kind {
    YAML_SCALAR,
    YAML_LIST,
    YAML_MAPPING,
};

/* Aliases and merge keys are already resolved, and no mapping has a key twice. */
struct yaml_node {
    enum yaml_kind kind;
    int line;      /* from 1 */
    bool literal;  /* a `|` scalar, whose lines are the file's own from line + 1 on */
    bool flow;     /* a mapping in braces */
    bool anchored; /* so it may stand in several places */
    size_t start;  /* where it is in the input, if that is ASCII. A mapping in braces starts after the first */
    size_t end;
    size_t column;
    char *text;        /* of a scalar, as typed: "1.10" */
    json_t *value;     /* of a scalar, as Helm reads it: 1.1 */
    GPtrArray *keys;   /* of a mapping: scalars */
    GPtrArray *items;  /* a list's elements, or a mapping's values in the order of its keys */
    size_t full_size;  /* roughly in bytes, with aliases expanded and in block style */
    size_t full_lines; /* likewise */
    size_t full_depth;
};

typedef struct yaml_stream {
    GPtrArray *documents; /* the roots of those that are not empty */
    GPtrArray *nodes;
} yaml_stream_t;

/* On failure *out_line is where, or 0 for the whole, and the error says what. */
struct yaml_stream *yaml_read(const char *text, size_t length, int *out_line, GError **error);

struct yaml_rules {
    size_t size_limit;  /* of what is kept, roughly in bytes; 0 for none. Reading stops there */
    bool repeated_keys; /* a mapping may have a key twice after all */
};
struct yaml_stream *yaml_read_by(struct yaml_rules rules, const char *text, size_t length, int *out_line,
                                 GError **error);

void yaml_stream_free(struct yaml_stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(yaml_stream_t, yaml_stream_free)

json_t *yaml_node_to_json(const struct yaml_node *node);

/* These take NULL, and nodes of any kind. */
const struct yaml_node *yaml_node_peek(const struct yaml_node *mapping, const char *key);
const struct yaml_node *yaml_node_peek_key(const struct yaml_node *mapping, const char *key); /* the key's own node */
const char *yaml_node_peek_text(const struct yaml_node *node); /* NULL unless a scalar, and not null */
bool yaml_node_is_null(const struct yaml_node *node);
