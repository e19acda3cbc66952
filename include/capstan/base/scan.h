/* A strict JSON scanner that builds only the wanted parts of a value.
 *
 * jansson's own parser would build all of it, at several times the cost. It also refuses things that an API server
 * accepts from any tenant and sends back (a NUL, a huge number, deep nesting), and one such object would spoil a list.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A failed call leaves `at` near the fault. Input that ends too soon fails like any other. */
struct scanner {
    const char *at;
    const char *end;
};

/* A string as it is written, without its quotes. */
struct token {
    const char *start;
    size_t length;
    bool plain; /* ASCII without escapes */
};

bool token_is(struct token token, const char *text);

/* Each of these first passes over white space. */
bool scan_take(struct scanner *scanner, char expected);
bool scan_at_end(struct scanner *scanner);
bool scan_key(struct scanner *scanner, struct token *out); /* and its colon */
bool scan_skip(struct scanner *scanner);

/* The next value, or NULL. `keep` lists the dotted paths to build and ends in NULL, or is NULL for all. A path passes
 * through arrays. What identifies an API object is always built, metadata.managedFields never, and what lies more
 * than 256 levels deep becomes null. */
json_t *scan_value(struct scanner *scanner, const char *const *keep);

/* The same, for bytes that hold one value and nothing else. */
json_t *scan_document(const char *bytes, size_t length, const char *const *keep);

struct extent {
    size_t values; /* no fewer than could be built of it */
    long depth;
};

/* A tree can take eighty times the memory of its text, so a stranger's text is measured before any is built. It need be
 * neither whole nor valid. */
struct extent scan_measure(const char *bytes, size_t length);

/* A JSON string of any bytes: NUL and invalid UTF-8 become U+FFFD. */
json_t *json_from_bytes(const char *bytes, size_t length);
