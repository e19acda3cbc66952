/* Reading the fields of an entry. Each reader returns the field in its one normal form, or NULL after a complaint. */
#pragma once

#include "capstan/addons/entry.h"
#include "capstan/base/yaml.h"

struct field_reader {
    GPtrArray *problems;
    enum layer layer;
    const char *field; /* what is being read, for messages */
};

/* Notes an error about the field, and returns NULL. */
json_t *field_refuse(struct field_reader *reader, const struct node *at, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Sorts a mapping's members into `out` by their names, in any letter case, leaving out those without a value. Warns of
 * unknown names and refuses repeated ones. `names` ends in NULL, and `out_lines` may be NULL. */
bool field_members(struct field_reader *reader, const struct node *mapping, const char *const *names,
                   const struct node **out, int *out_lines);

json_t *field_flag(struct field_reader *reader, const struct node *node);
json_t *field_text(struct field_reader *reader, const struct node *node);
json_t *field_object_name(struct field_reader *reader, const struct node *node);
json_t *field_namespace(struct field_reader *reader, const struct node *node);
json_t *field_release_name(struct field_reader *reader, const struct node *node);
json_t *field_chart_version(struct field_reader *reader, const struct node *node);
json_t *field_kubernetes_version(struct field_reader *reader, const struct node *node);
json_t *field_url(struct field_reader *reader, const struct node *node);
json_t *field_addon_names(struct field_reader *reader, const struct node *node);
json_t *field_secrets(struct field_reader *reader, const struct node *node);
json_t *field_labels(struct field_reader *reader, const struct node *node);
json_t *field_options(struct field_reader *reader, const struct node *node);
json_t *field_values(struct field_reader *reader, const struct node *node);
json_t *field_template(struct field_reader *reader, const struct node *node);

/* A Secret's name with {cluster} filled in. */
char *secret_name_expand(const char *name, const char *cluster);

/* The text for CAAPH to render: the template, then the Values of both layers, merged. Any of them may be NULL. */
char *values_compose(const char *template, const char *catalog_values, const char *own_values, GError **error);
