/* A ValuesTemplate: YAML with Go's template actions in it. Only CAAPH can render one. */
#pragma once

#include "capstan/base/yaml.h"

/* The template with a ? in place of each action: enough to see its top-level keys. NULL if it is not allowed. */
char *template_blank(const char *template, GError **error);
bool template_check(const char *template, GError **error);

#define OUTLINE_ACTION "__action" /* begins the word that stands for what an action prints */

/* Of one character of an outline. */
struct place {
    guint offset;   /* in the template */
    int depth;      /* of the if, range and with around it */
    int least;      /* the least depth since the character before: an else counts as leaving its block */
    size_t printed; /* likewise, the least column at which an action prints lines */
};

/* A template as YAML, as if every branch were taken once. What an action prints as whole lines is not in it. */
typedef struct outline {
    GString *text;
    GArray *places;
    GString *hidden; /* the actions that print whole lines, or choose among them */
    struct yaml_stream *stream;
    const struct yaml_node *root; /* NULL if it is empty */
} outline_t;

/* NULL unless that makes one YAML document. */
struct outline *outline_new(const char *template);
void outline_free(struct outline *outline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(outline_t, outline_free)

/* template_merge.c: the template with the earlier layers' values under it and the later ones' over it, merged deeply.
 * *out_opaque is the first key where the template has an action or an anchor in place of a mapping to merge with. */
char *template_merge(const char *template, json_t *under, json_t *over, char **out_opaque, GError **error);

/* Text that renders to itself. */
char *template_escape(const char *text);

/* The actions keep a "{{-" or "-}}" at either end of the template from joining it to its neighbours. */
#define TEMPLATE_GUARD "{{\"\"}}"
