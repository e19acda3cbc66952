/* Reading the fields of an entry. */
#pragma once

#include "capstan/addons/entry.h"
#include "capstan/base/yaml.h"

struct field_reader {
    GPtrArray *problems;
    enum layer layer;
    const char *field; /* what is being read, for messages */
};

void field_note_take(struct field_reader *reader, int line, bool warning, char *text);

/* Notes an error about the field, and returns NULL. */
json_t *field_refuse(struct field_reader *reader, const struct yaml_node *at, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Sorts a mapping's members into `out` by their names, in any letter case, leaving out those without a value. Warns of
 * unknown names and refuses repeated ones. `names` ends in NULL, and `out_lines` may be NULL. */
bool field_members(struct field_reader *reader, const struct yaml_node *mapping, const char *const *names,
                   const struct yaml_node **out, int *out_lines);

/* The field in its one normal form, or NULL after a complaint. */
json_t *field_read(struct field_reader *reader, enum field field, const struct yaml_node *node);

/* A Secret's name with {cluster} filled in. */
char *field_expand_secret_name(const char *name, const char *cluster);
