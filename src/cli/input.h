/* The objects that `capstan plan -f` is given, and which of them it has used. */
#pragma once

#include "screen.h"

enum input_kind {
    INPUT_CLUSTER,
    INPUT_CONFIG_MAP,
    INPUT_POLICY,
    INPUT_OTHER,
};

struct input_object {
    enum input_kind kind;
    char *file;
    int line;
    json_t *json;
    char *name;                      /* or NULL */
    char *namespace;                 /* the one that an apply would put it in; "" for a policy */
    bool unplaced;                   /* ... as it names none */
    const struct input_object *twin; /* an earlier one of the same kind and name that differs, or NULL */
    bool used;
};

typedef struct input {
    GPtrArray *objects;
    GHashTable *by_name[INPUT_OTHER]; /* the last of each "namespace/name" */
} input_t;

/* Reads files, folders and "-". `paths` may be NULL. An error names the file and the line. */
struct input *input_read(char **paths, const char *namespace, GError **error);
void input_free(struct input *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(input_t, input_free)

/* NULL if there is none. */
struct input_object *input_peek(const struct input *input, enum input_kind kind, const char *namespace,
                                const char *name);

/* Marks it as used. Fails if it is given twice, or if the API server would not take it. */
bool input_use(struct input_object *object, GError **error);

void input_show_unused(struct screen *screen, const struct input *input);
json_t *input_unused_to_json(const struct input *input);

/* A whole Kubernetes version, with the "v" that Cluster API would add; or NULL if it is none. */
char *input_read_version(const char *text);
