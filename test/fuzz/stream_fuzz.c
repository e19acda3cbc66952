/* The same bytes as a watch, a list and a refusal, in JSON and in protobuf. Where they are split must not matter. */
#include "../../src/kube/decode.h"
#include "fuzz.h"

static void read_nothing(G_GNUC_UNUSED struct record *record, G_GNUC_UNUSED const json_t *object)
{
}

static void note_record(void *log, const struct record *record)
{
    g_string_append_printf(log, "%s/%s ", record->namespace, record->name);
}

static void note_change(void *log, const struct change *change)
{
    g_assert(!change->record == (change->type == CHANGE_BOOKMARK));
    g_string_append_printf(log, "%d@%s ", change->type, change->resource_version);
}

static char *read_in_steps(const struct resource *resource, const char *bytes, size_t length, size_t step)
{
    GString *log = g_string_new(NULL);
    g_autoptr(change_reader_t) changes = change_reader_new(resource, note_change, log);
    for (size_t at = 0; at < length; at += step)
        if (!change_reader_feed(changes, bytes + at, MIN(step, length - at), NULL))
            break;

    /* A page is scanned in batches of 64 KiB, so white space in front puts the end of one within the bytes. */
    g_autoptr(page_reader_t) page = page_reader_new(resource, true, note_record, log);
    if (!resource->metadata_only && step < length && *bytes == '{') {
        g_autofree char *space = g_strnfill((64 << 10) - length / 2, ' ');
        page_reader_feed(page, space, strlen(space), NULL);
    }
    for (size_t at = 0; at < length; at += step)
        page_reader_feed(page, bytes + at, MIN(step, length - at), NULL);
    json_auto_t *metadata = page_reader_finish(page, NULL);
    g_string_append(log, metadata ? "whole" : "broken");
    return g_string_free(log, false);
}

static void fuzz(const char *bytes, size_t length)
{
    static const char *const keep[] = { "spec.a", NULL };
    static const struct record_type type = { .size = sizeof(struct record), .read = read_nothing, .keep = keep };
    for (int protobuf = 0; protobuf <= 1; protobuf++) {
        const struct resource resource = { "v1", "Secret", "secrets", &type, protobuf };
        g_autofree char *at_once = read_in_steps(&resource, bytes, length, length);
        g_autofree char *in_pieces = read_in_steps(&resource, bytes, length, 1 + length % 7);
        g_assert_cmpstr(at_once, ==, in_pieces);
        record_unref(decode_record(&resource, bytes, length, NULL));
    }
    json_decref(decode_status(bytes, length));
}
