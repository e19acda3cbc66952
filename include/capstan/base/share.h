/* One copy of a text or a JSON value for all who hold an equal one. A fleet repeats its namespaces, versions and
 * settings by the thousand. What is shared may not be changed. Thread-safe; each function takes NULL. */
#pragma once

#include <jansson.h>

/* GLib's interned strings are either never freed or, before 2.82, freed in a race. */
const char *text_share(const char *text);
const char *text_share_take(char *text);
void text_unshare(const char *shared);

/* Nobody may take a further reference to the result: jansson reads the count without a lock. */
json_t *json_share(json_t *value);
void json_unshare(json_t *shared);
