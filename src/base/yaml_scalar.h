/* The types of scalars, by the rules of go-yaml v2, which Helm and kubectl read with. */
#pragma once

#include <jansson.h>

/* What a scalar without quotes means. NULL for infinity and not-a-number, which JSON cannot hold. */
json_t *yaml_scalar_resolve(const char *text);

/* A value that is no list or mapping, as text that resolves to it again. A string comes back as it is. */
char *yaml_scalar_format(const json_t *value);
