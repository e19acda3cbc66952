/* YAML in, out and in again. */
#include "capstan/base/yaml.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t length)
{
    g_autoptr(GError) error = NULL;
    json_auto_t *value = yaml_to_json(bytes, length, &error);
    ASSERT_EITHER(value, error);
    if (!value)
        return;

    g_autofree char *text = yaml_from_json(value);
    json_auto_t *again = yaml_to_json(text, strlen(text), NULL);
    g_assert(json_equal(value, again));
}
