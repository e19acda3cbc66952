#include "capstan/capi/addon_kinds.h"

#include "capstan/base/json.h"
#include "capstan/base/share.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

#include <string.h>

static void config_map_read_metadata(struct record *record, const json_t *object)
{
    struct config_map *map = (struct config_map *)record;
    const json_t *owners = json_peek(object, "metadata.ownerReferences");
    map->owners = owners ? text_share_take(json_to_text(owners)) : NULL;
    map->refuses_owners = text_equal(json_peek_entry(json_peek(object, "metadata.annotations"), CAPSTAN_OWN), "false");
    const json_t *labels = json_peek(object, "metadata.labels");
    map->moves = json_object_get(labels, LABEL_MOVE) != NULL;
    map->moves_for_us = text_equal(json_peek_entry(labels, LABEL_MOVE), MARK_OURS);
    if (json_peek_entry(labels, CAPSTAN_HISTORY))
        map->history =
            text_share(text_or_empty(json_peek_entry(json_peek(object, "metadata.annotations"), CAPSTAN_HISTORY)));
    if (json_peek_entry(labels, LABEL_OWNED))
        record->index = text_share(INDEX_OWNED);
}

static void config_map_read(struct record *record, const json_t *object)
{
    struct config_map *map = (struct config_map *)record;
    config_map_read_metadata(record, object);
    map->immutable = json_is_true(json_object_get(object, "immutable"));
    map->data = json_incref(json_object_get(object, "data"));
}

static void config_map_clear(struct record *record)
{
    struct config_map *map = (struct config_map *)record;
    text_unshare(map->owners);
    text_unshare(map->history);
    json_decref(map->data);
}

/* The text is compact, with sorted keys. Searching it is far cheaper than parsing a thousand owners at each change. */
GPtrArray *config_map_owner_names(const struct config_map *map)
{
    static const char lead[] = "\"kind\":\"Cluster\",\"name\":\"";
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (const char *at = map->record.index ? map->owners : NULL; at && (at = strstr(at, lead));) {
        at += strlen(lead);
        g_ptr_array_add(names, g_strndup(at, strcspn(at, "\"")));
    }
    return names;
}

static void secret_read_metadata(struct record *record, const json_t *object)
{
    struct secret *secret = (struct secret *)record;
    secret->copyable = text_equal(json_peek_entry(json_peek(object, "metadata.labels"), LABEL_COPY), "true");
}

static void secret_read(struct record *record, const json_t *object)
{
    struct secret *secret = (struct secret *)record;
    secret_read_metadata(record, object);
    secret->immutable = json_is_true(json_object_get(object, "immutable"));
    secret->type = json_dup_text(object, "type");
    secret->data = json_incref(json_object_get(object, "data"));
}

static void secret_clear(struct record *record)
{
    struct secret *secret = (struct secret *)record;
    g_free(secret->type);
    json_decref(secret->data);
}

const struct record_type config_map_metadata_type = {
    .size = sizeof(struct config_map),
    .read = config_map_read_metadata,
    .clear = config_map_clear,
    .keep = (const char *const[]){ "metadata.labels", "metadata.annotations." CAPSTAN_OWN,
                                   "metadata.annotations." CAPSTAN_HISTORY, "metadata.ownerReferences", NULL },
};

const struct record_type config_map_type = {
    .size = sizeof(struct config_map),
    .read = config_map_read,
    .clear = config_map_clear,
};

const struct record_type secret_metadata_type = {
    .size = sizeof(struct secret),
    .read = secret_read_metadata,
    .keep = (const char *const[]){ "metadata.labels", NULL },
};

const struct record_type secret_type = {
    .size = sizeof(struct secret),
    .read = secret_read,
    .clear = secret_clear,
};
