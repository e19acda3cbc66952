#include "capstan/base/yaml.h"

#include "yaml_scalar.h"

#include <string.h>
#include <yaml.h>

static int append(void *text, unsigned char *bytes, size_t length)
{
    g_string_append_len(text, (const char *)bytes, (gssize)length);
    return 1;
}

/* Every event here is well formed and every string is UTF-8, so only memory can run out. */
static void emit(yaml_emitter_t *emitter, yaml_event_t *event, int initialized)
{
    if (!initialized || !yaml_emitter_emit(emitter, event))
        g_error("out of memory");
}

/* Whether some YAML reader would take the bare text for something else: dates and 1:30 count too. */
static bool needs_quotes(const char *text)
{
    json_auto_t *bare = yaml_scalar_resolve(text);
    return !json_is_string(bare) || strchr(text, '\n') || strcmp(text, "<<") == 0 || strcmp(text, "=") == 0 ||
           (g_ascii_isdigit(*text) && strpbrk(text, ":-"));
}

static void emit_scalar(yaml_emitter_t *emitter, const char *text, bool quoted)
{
    yaml_event_t event;
    emit(emitter, &event,
         yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, -1, true, true,
                                      quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE));
}

static void emit_value(yaml_emitter_t *emitter, const json_t *value, yaml_mapping_style_t style)
{
    yaml_event_t event;
    json_t *member;
    if (json_is_object(value)) {
        emit(emitter, &event, yaml_mapping_start_event_initialize(&event, NULL, NULL, true, style));
        const char *key;
        json_object_foreach ((json_t *)value, key, member) {
            emit_scalar(emitter, key, needs_quotes(key));
            emit_value(emitter, member, style);
        }
        emit(emitter, &event, yaml_mapping_end_event_initialize(&event));
    } else if (json_is_array(value)) {
        emit(emitter, &event,
             yaml_sequence_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_SEQUENCE_STYLE));
        size_t index;
        json_array_foreach (value, index, member)
            emit_value(emitter, member, style);
        emit(emitter, &event, yaml_sequence_end_event_initialize(&event));
    } else {
        g_autofree char *text = yaml_scalar_format(value);
        emit_scalar(emitter, text, json_is_string(value) && needs_quotes(text));
    }
}

static char *emit_document(const json_t *value, yaml_mapping_style_t style)
{
    GString *text = g_string_new(NULL);
    yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter))
        g_error("out of memory");
    yaml_emitter_set_output(&emitter, append, text);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);

    yaml_event_t event;
    emit(&emitter, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING));
    emit(&emitter, &event, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true));
    emit_value(&emitter, value, style);
    emit(&emitter, &event, yaml_document_end_event_initialize(&event, true));
    emit(&emitter, &event, yaml_stream_end_event_initialize(&event));
    yaml_emitter_delete(&emitter);
    return g_string_free(text, false);
}

char *yaml_from_json(const json_t *value)
{
    return emit_document(value, YAML_BLOCK_MAPPING_STYLE);
}

char *yaml_line_from_json(const json_t *value)
{
    return g_strchomp(emit_document(value, YAML_FLOW_MAPPING_STYLE));
}
