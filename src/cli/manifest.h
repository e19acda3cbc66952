/* Kubernetes objects read from files: YAML or JSON, one document or many, bare or in a List. */
#pragma once

#include "capstan/base/yaml.h"

typedef struct manifest {
    char *name; /* the file's, for messages */
    struct yaml_stream *stream;
    GPtrArray *objects; /* nodes, with Lists opened */
} manifest_t;

const char *manifest_name(const char *path);

/* The paths to read for one argument: itself, unless it is a folder. Then every .yaml, .yml and .json file below it, by
 * name, without hidden files and folders and without following links to folders. It is an error if there is none. */
GPtrArray *manifest_list_paths(const char *path, GError **error);

/* "-" is standard input. On failure *out_line is where, or 0 for the whole file, and the error says what. */
struct manifest *manifest_read(const char *path, int *out_line, GError **error);
void manifest_free(struct manifest *manifest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(manifest_t, manifest_free)

bool object_is(const struct yaml_node *object, const char *kind);

/* The line of the deepest part that is there of a path such as upgrade.checks[1].when. */
int manifest_line_of(const struct yaml_node *node, const char *path);

/* What is wrong with a RolloutPolicy, beginning with the path of the field; or NULL. It drops fields that are null. */
char *manifest_check_policy(json_t *object);

#define MANIFEST_KINDS "ConfigMap, Cluster or RolloutPolicy"

/* Other kinds than those are passed over, so a slip in this one word would hide everything below it. */
bool manifest_kind_is_misspelt(const char *kind);
