/* Each version of the Cluster has its settings parsed again, and their text seldom changes. So the linker's --wrap
 * puts a memory of the last text before the parser. */
#include "capstan/base/yaml.h"

#include <string.h>

json_t *__real_yaml_to_json(const char *text, size_t length, GError **error);
json_t *__wrap_yaml_to_json(const char *text, size_t length, GError **error);

json_t *__wrap_yaml_to_json(const char *text, size_t length, GError **error)
{
    static struct {
        char *text;
        size_t length;
        json_t *value; /* NULL after an error, which is not remembered */
    } last;

    if (!last.value || length == 0 || length != last.length || memcmp(text, last.text, length) != 0) {
        g_free(last.text);
        json_decref(last.value);
        last.text = g_memdup2(text, length);
        last.length = length;
        last.value = __real_yaml_to_json(text, length, error);
    }
    return json_deep_copy(last.value);
}
