/* The scanner, with jansson's parser as the judge. */
#include "capstan/base/scan.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t length)
{
    static const char *const keep[] = { "spec", "status.conditions.type", "a.b.c", "a.b", NULL };
    json_auto_t *whole = scan_document(bytes, length, NULL);
    json_auto_t *part = scan_document(bytes, length, keep);
    g_assert(!whole == !part);

    /* jansson takes a NUL byte after a number or a word for the end of the input. */
    if (memchr(bytes, '\0', length)) {
        g_assert(!whole);
        return;
    }
    json_error_t why;
    json_auto_t *reference = json_loadb(bytes, length, JSON_DECODE_ANY, &why);
    if (!reference) {
        /* It calls a lone surrogate a syntax error too. */
        g_assert(!whole || json_error_code(&why) != json_error_invalid_syntax || strstr(why.text, "Unicode"));
        return;
    }

    json_object_del(json_object_get(reference, "metadata"), "managedFields");
    const bool shallow = length < 512; /* too short to nest past the depth at which the scanner stops building */
    g_assert(whole && (!shallow || json_equal(whole, reference)));
}
