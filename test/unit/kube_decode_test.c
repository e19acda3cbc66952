#include "../../src/kube/decode.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "scripted_api.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void note_record(void *log, const struct record *record)
{
    g_string_append_printf(log, "%s ", record->name);
}

static void note_change(void *log, const struct change *change)
{
    g_string_append_printf(log, "%c%s@%s ", "+-="[change->type], change -> record ? change -> record -> name : "",
                           change->resource_version);
}

/* The names and then the version, or NULL. */
static char *read_page(const struct resource *resource, const char *bytes, size_t length, size_t step)
{
    g_autoptr(GString) log = g_string_new(NULL);
    g_autoptr(page_reader_t) reader = page_reader_new(resource, false, note_record, log);
    for (size_t at = 0; at < length; at += step)
        if (!page_reader_feed(reader, bytes + at, MIN(step, length - at), NULL))
            return NULL;
    json_auto_t *metadata = page_reader_finish(reader, NULL);
    return metadata ? g_strconcat(log->str, json_peek_text(metadata, "resourceVersion"), NULL) : NULL;
}

static char *read_changes(const struct resource *resource, const GString *bytes, size_t step, GError **error)
{
    GString *log = g_string_new(NULL);
    g_autoptr(change_reader_t) reader = change_reader_new(resource, note_change, log);
    for (size_t at = 0; at < bytes->len; at += step)
        if (!change_reader_feed(reader, bytes->str + at, MIN(step, bytes->len - at), error))
            break;
    return g_string_free(log, false);
}

static void a_list_reads_the_same_wherever_a_batch_ends(void **state G_GNUC_UNUSED)
{
    const char *rest = "\",\"n\":12345, \"items\" : [ " THING(
        "a", "1") " , {\"x\":null,\"metadata\":{\"name\":\"b\","
                  "\"creationTimestamp\":null}} ] ,\"metadata\":{" AT_VERSION("7") "}}\n";
    for (size_t shift = 0; shift < strlen(rest); shift++) {
        g_autofree char *padding = g_strnfill(65536 - strlen("{\"p\":\"") - shift, 'x');
        g_autofree char *list = g_strconcat("{\"p\":\"", padding, rest, NULL);
        g_autofree char *result = read_page(&things, list, strlen(list), 65536);
        assert_string_equal(result, "a b 7");
    }
}

static void items_are_handed_over_before_the_page_ends(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) log = g_string_new(NULL);
    g_autoptr(page_reader_t) reader = page_reader_new(&things, false, note_record, log);
    assert_true(page_reader_feed(reader, "{\"items\":[", strlen("{\"items\":["), NULL));
    for (int i = 0; i < 2000; i++)
        assert_true(page_reader_feed(reader, THING("a", "1") ",", strlen(THING("a", "1") ","), NULL));
    assert_true(log->len > 1000);
}

static void only_a_whole_list_counts(void **state G_GNUC_UNUSED)
{
    const char *whole = THINGS(AT_VERSION("7"), THING("a", "1"));
    for (size_t length = 0; length < strlen(whole); length++)
        assert_null(read_page(&things, whole, length, 1));

    static const char *const others[] = { "{}",
                                          "{\"metadata\":{}}",
                                          "{\"items\":[]}",
                                          "{\"items\":3,\"metadata\":{}}",
                                          THINGS("", "{}"),
                                          THINGS("", "") "x",
                                          THINGS("", THING("a", "1") ",") };
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        assert_null(read_page(&things, others[i], strlen(others[i]), 3));

    const char *empty = "{\"metadata\":{" AT_VERSION("7") "},\"items\":null}";
    g_autofree char *result = read_page(&things, empty, strlen(empty), 3);
    assert_string_equal(result, "7");
}

static void an_item_is_told_its_kind(void **state G_GNUC_UNUSED)
{
    g_autoptr(record_t) record = decode_record(&things, THING("a", "1"), strlen(THING("a", "1")), NULL);
    assert_mentions(((struct thing *)record)->text, "\"apiVersion\":\"test.example/v1\",\"kind\":\"Thing\"");
}

static void json_events_may_be_split_anywhere(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) stream = g_string_new(
        CHANGE("ADDED", THING("a", "1")) CHANGE("MODIFIED", THING("a", "2")) CHANGE("DELETED", THING("a", "3"))
            CHANGE("BOOKMARK", "{\"metadata\":{" AT_VERSION("4") "}}") CHANGE("ERROR", "{\"code\":410}"));
    for (size_t step = 1; step <= stream->len; step++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *log = read_changes(&things, stream, step, &error);
        assert_string_equal(log, "+a@1 +a@2 -a@3 =@4 ");
        assert_true(error_is(error, ERROR_EXPIRED));
        assert_mentions(error->message, "410");
    }
}

static void an_endless_event_or_item_is_refused(void **state G_GNUC_UNUSED)
{
    g_autofree char *endless = g_strnfill(OBJECT_LIMIT + 1, 'x');
    g_autoptr(GString) stream = g_string_new(endless);
    const struct resource *const resources[] = { &things, &secret_metadata };
    for (size_t i = 0; i < G_N_ELEMENTS(resources); i++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *log = read_changes(resources[i], stream, 16384, &error);
        assert_string_equal(log, "");
        assert_mentions(error->message, "over 16 MiB");
    }
    g_autoptr(page_reader_t) reader = page_reader_new(&things, false, note_record, NULL);
    assert_false(page_reader_feed(reader, stream->str, stream->len, NULL));
}

/* Protobuf is written by hand here, so that a wrong field number in the .proto shows. Each takes its arguments. */
static GString *join(GString *first, GString *second)
{
    g_string_append_len(first, second->str, (gssize)second->len);
    g_string_free(second, true);
    return first;
}

static void add_varint(GString *out, size_t number)
{
    for (; number >= 0x80; number >>= 7)
        g_string_append_c(out, (char)(number | 0x80));
    g_string_append_c(out, (char)number);
}

static GString *nest(size_t number, GString *content)
{
    GString *out = g_string_new(NULL);
    add_varint(out, number << 3 | 2);
    add_varint(out, content->len);
    return join(out, content);
}

static GString *text(size_t number, const char *value)
{
    return nest(number, g_string_new(value));
}

static GString *envelope(const char *kind, GString *object)
{
    return join(g_string_new_len("k8s", 4), join(nest(1, text(2, kind)), nest(2, object)));
}

static GString *object_named(const char *name)
{
    GString *metadata = join(join(text(1, name), text(3, "ns")), join(text(5, "u"), text(6, "9")));
    join(metadata, nest(9, g_string_new("\x08\x3c")));
    join(metadata, nest(11, join(text(1, "label"), text(2, ""))));
    join(metadata, nest(12, join(text(1, "note"), text(2, "hunter2"))));
    join(metadata, nest(13, join(join(text(1, "Cluster"), text(3, "c")), join(text(4, "cu"), text(5, "g/v1")))));
    return nest(1, join(metadata, nest(17, text(1, "manager"))));
}

static GString *frame(const char *type, GString *object)
{
    GString *event = join(text(1, type), nest(2, nest(1, object)));
    const uint32_t length = GUINT32_TO_BE((uint32_t)event->len);
    return join(g_string_new_len((const char *)&length, sizeof length), event);
}

static void protobuf_metadata_reads_as_json_would(void **state G_GNUC_UNUSED)
{
    struct resource config_maps = secret_metadata;
    config_maps.kind = "ConfigMap";
    g_autoptr(GString) bytes = envelope("PartialObjectMetadata", object_named("a"));
    g_autoptr(record_t) record = decode_record(&config_maps, bytes->str, bytes->len, NULL);
    assert_true(record->deleting);
    assert_string_equal(((struct thing *)record)->text,
                        "{\"metadata\":{\"annotations\":{\"note\":\"hunter2\"},"
                        "\"deletionTimestamp\":\"1970-01-01T00:01:00.000Z\",\"labels\":{\"label\":\"\"},\"name\":\"a\","
                        "\"namespace\":\"ns\",\"ownerReferences\":[{\"apiVersion\":\"g/v1\",\"kind\":\"Cluster\","
                        "\"name\":\"c\",\"uid\":\"cu\"}],\"resourceVersion\":\"9\",\"uid\":\"u\"}}");

    g_autoptr(record_t) secret = decode_record(&secret_metadata, bytes->str, bytes->len, NULL);
    assert_null(strstr(((struct thing *)secret)->text, "hunter2"));
}

static void a_protobuf_list_counts_only_when_whole(void **state G_GNUC_UNUSED)
{
    GString *items = join(nest(2, object_named("a")), nest(2, object_named("b")));
    g_autoptr(GString) bytes = envelope("PartialObjectMetadataList", join(nest(1, text(2, "7")), items));
    g_autofree char *result = read_page(&secret_metadata, bytes->str, bytes->len, 5);
    assert_string_equal(result, "a b 7");
    for (size_t length = 0; length < bytes->len; length++)
        assert_null(read_page(&secret_metadata, bytes->str, length, 5));
}

static void protobuf_events_may_be_split_anywhere(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) stream = frame("ADDED", envelope("PartialObjectMetadata", object_named("a")));
    join(stream, frame("BOOKMARK", envelope("PartialObjectMetadata", nest(1, text(6, "10")))));
    join(stream, frame("ERROR", envelope("Status", g_string_new("\x30\x9a\x03"))));
    for (size_t step = 1; step <= stream->len; step++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *log = read_changes(&secret_metadata, stream, step, &error);
        assert_string_equal(log, "+a@9 =@10 ");
        assert_mentions(error->message, "410");
    }
}

int main(void)
{

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_reads_the_same_wherever_a_batch_ends),
        cmocka_unit_test(items_are_handed_over_before_the_page_ends),
        cmocka_unit_test(only_a_whole_list_counts),
        cmocka_unit_test(an_item_is_told_its_kind),
        cmocka_unit_test(json_events_may_be_split_anywhere),
        cmocka_unit_test(an_endless_event_or_item_is_refused),
        cmocka_unit_test(protobuf_metadata_reads_as_json_would),
        cmocka_unit_test(a_protobuf_list_counts_only_when_whole),
        cmocka_unit_test(protobuf_events_may_be_split_anywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
