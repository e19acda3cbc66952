#include "capstan/base/scan.h"

#include <errno.h>
#include <float.h>
#include <glib.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    BUILD_DEPTH_LIMIT = 256,
    SKIP_DEPTH_LIMIT = 10000, /* the API server's own */
};

static const char *const header_paths[] = {
    "apiVersion",
    "kind",
    "metadata.namespace",
    "metadata.name",
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.deletionTimestamp",
    NULL,
};

/* What is wanted of a value: all of it if `paths` is NULL. Past `count` there is room for its members' filters. */
struct filter {
    const char **paths;
    size_t count;
    bool is_metadata;
};

bool token_is(struct token token, const char *text)
{
    return token.length == strlen(text) && memcmp(token.start, text, token.length) == 0;
}

/* The next character that counts, or NUL at the end. */
static char peek(struct scanner *scanner)
{
    for (; scanner->at < scanner->end; scanner->at++) {
        const char next = *scanner->at;
        if (next != ' ' && next != '\n' && next != '\r' && next != '\t')
            return next;
    }
    return '\0';
}

bool scan_take(struct scanner *scanner, char expected)
{
    if (peek(scanner) != expected)
        return false;
    scanner->at++;
    return true;
}

bool scan_at_end(struct scanner *scanner)
{
    return peek(scanner) == '\0' && scanner->at == scanner->end;
}

/* The UTF-16 unit that "\uXXXX" stands for, or -1. */
static int read_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;

    int unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!g_ascii_isxdigit(at[i]))
            return -1;
        unit = unit * 16 + g_ascii_xdigit_value(at[i]);
    }
    return unit;
}

/* Reads the escape at a backslash. Returns its length, or 0 if it is malformed. */
static size_t read_escape(const char *at, const char *end, gunichar *out)
{
    static const char written[] = "\"\\/bfnrt";
    static const char meant[] = "\"\\/\b\f\n\r\t";
    const char *simple = end - at >= 2 ? memchr(written, at[1], sizeof written - 1) : NULL;
    if (simple) {
        *out = (gunichar)meant[simple - written];
        return 2;
    }

    const int unit = read_unit(at, end);
    if (unit < 0)
        return 0;
    const int low = (unit & 0xFC00) == 0xD800 ? read_unit(at + 6, end) : 0;
    if ((low & 0xFC00) == 0xDC00) {
        *out = (gunichar)(0x10000 + ((unit & 0x3FF) << 10) + (low & 0x3FF));
        return 12;
    }
    *out = (unit & 0xF800) == 0xD800 ? 0xFFFD : (gunichar)unit;
    return 6;
}

/* The first quote, backslash, control character or byte beyond ASCII; or the end. Most of a document lies in strings,
 * so this takes eight bytes at a time: each of those four gets its high bit set, and a borrow spoils only later bytes.
 */
static inline const char *skip_plain(const char *at, const char *end)
{
    const uint64_t each = 0x0101010101010101;
    for (uint64_t bytes; end - at >= (ptrdiff_t)sizeof bytes; at += sizeof bytes) {
        memcpy(&bytes, at, sizeof bytes);
        bytes = GUINT64_FROM_LE(bytes);
        const uint64_t special =
            (((bytes ^ each * '"') - each) | ((bytes ^ each * '\\') - each) | (bytes - each * ' ') | bytes) &
            each * 0x80;
        if (special)
            return at + __builtin_ctzll(special) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ' && (unsigned char)*at < 0x80)
        at++;
    return at;
}

static bool scan_string(struct scanner *scanner, struct token *out)
{
    if (!scan_take(scanner, '"'))
        return false;

    const char *at = scanner->at;
    const char *end = scanner->end;
    bool plain = true;
    while ((at = skip_plain(at, end)) < end && *at != '"') {
        const unsigned char byte = (unsigned char)*at;
        gunichar character;
        const size_t length = byte == '\\' ? read_escape(at, end, &character) : byte >= 0x80;
        if (length == 0)
            return false;
        plain = false;
        at += length;
    }
    if (at == end)
        return false;

    *out = (struct token){ scanner->at, (size_t)(at - scanner->at), plain };
    scanner->at = at + 1;
    return true;
}

bool scan_key(struct scanner *scanner, struct token *out)
{
    return scan_string(scanner, out) && scan_take(scanner, ':');
}

static bool scan_word(struct scanner *scanner, const char *word)
{
    const size_t length = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

static bool scan_digits(struct scanner *scanner)
{
    const char *start = scanner->at;
    while (scanner->at < scanner->end && g_ascii_isdigit(*scanner->at))
        scanner->at++;
    return scanner->at > start;
}

static bool scan_number(struct scanner *scanner)
{
    scan_word(scanner, "-");
    if (!scan_word(scanner, "0") && !scan_digits(scanner))
        return false;
    if (scan_word(scanner, ".") && !scan_digits(scanner))
        return false;
    if (!scan_word(scanner, "e") && !scan_word(scanner, "E"))
        return true;
    if (!scan_word(scanner, "+"))
        scan_word(scanner, "-");
    return scan_digits(scanner);
}

static bool skip_value(struct scanner *scanner, int depth)
{
    struct token token;
    const char first = peek(scanner);
    if (first == '"')
        return scan_string(scanner, &token);
    if (first != '{' && first != '[')
        return scan_word(scanner, "true") || scan_word(scanner, "false") || scan_word(scanner, "null") ||
               scan_number(scanner);
    if (depth > SKIP_DEPTH_LIMIT)
        return false;

    scanner->at++;
    const char closer = first == '{' ? '}' : ']';
    if (scan_take(scanner, closer))
        return true;
    do {
        if ((first == '{' && !scan_key(scanner, &token)) || !skip_value(scanner, depth + 1))
            return false;
    } while (scan_take(scanner, ','));
    return scan_take(scanner, closer);
}

bool scan_skip(struct scanner *scanner)
{
    return skip_value(scanner, 0);
}

json_t *json_from_bytes(const char *bytes, size_t length)
{
    g_autofree char *valid = g_utf8_make_valid(length > 0 ? bytes : "", (gssize)length);
    return json_string_nocheck(valid);
}

static json_t *build_string(struct token token)
{
    if (token.plain)
        return json_stringn_nocheck(token.start, token.length);

    g_autoptr(GString) text = g_string_sized_new(token.length);
    const char *end = token.start + token.length;
    for (const char *at = token.start; at < end;) {
        if (*at != '\\') {
            g_string_append_c(text, *at++);
            continue;
        }
        gunichar character = 0;
        at += read_escape(at, end, &character);
        g_string_append_unichar(text, character);
    }
    return json_from_bytes(text->str, text->len);
}

static json_t *build_number(struct scanner *scanner)
{
    const char *start = scanner->at;
    if (!scan_number(scanner))
        return NULL;

    g_autofree char *text = g_strndup(start, (size_t)(scanner->at - start));
    char *rest = NULL;
    errno = 0;
    const int64_t integer = g_ascii_strtoll(text, &rest, 10);
    if (errno == 0 && *rest == '\0')
        return json_integer(integer);
    const double real = g_ascii_strtod(text, NULL);
    return json_real(CLAMP(real, -DBL_MAX, DBL_MAX));
}

/* The filter for one member of an object. False if nothing of that member is wanted. */
static bool narrow(struct filter filter, struct token key, int depth, struct filter *out)
{
    *out = (struct filter){ .is_metadata = depth == 0 && token_is(key, "metadata") };
    if (filter.is_metadata && token_is(key, "managedFields"))
        return false;
    if (!filter.paths)
        return true;

    const char **rests = filter.paths + filter.count;
    size_t count = 0;
    for (size_t i = 0; i < filter.count; i++) {
        const char *path = filter.paths[i];
        if (path[0] != key.start[0] || strncmp(path, key.start, key.length) != 0)
            continue;
        if (path[key.length] == '\0')
            return true;
        if (path[key.length] == '.')
            rests[count++] = path + key.length + 1;
    }
    out->paths = rests;
    out->count = count;
    return count > 0;
}

static json_t *build_value(struct scanner *scanner, struct filter filter, int depth);

static bool build_member(struct scanner *scanner, json_t *object, struct filter filter, int depth)
{
    struct token key;
    if (!scan_key(scanner, &key))
        return false;

    json_auto_t *decoded = key.plain ? NULL : build_string(key);
    if (decoded)
        key = (struct token){ .start = json_string_value(decoded), .length = json_string_length(decoded) };

    struct filter inner;
    if (!narrow(filter, key, depth, &inner))
        return scan_skip(scanner);
    return json_object_setn_new_nocheck(object, key.start, key.length, build_value(scanner, inner, depth + 1)) == 0;
}

static json_t *build_object(struct scanner *scanner, struct filter filter, int depth)
{
    json_auto_t *object = json_object();
    if (scan_take(scanner, '}'))
        return json_incref(object);
    do {
        if (!build_member(scanner, object, filter, depth))
            return NULL;
    } while (scan_take(scanner, ','));
    return scan_take(scanner, '}') ? json_incref(object) : NULL;
}

static json_t *build_array(struct scanner *scanner, struct filter filter, int depth)
{
    json_auto_t *array = json_array();
    if (scan_take(scanner, ']'))
        return json_incref(array);
    do {
        if (json_array_append_new(array, build_value(scanner, filter, depth + 1)) != 0)
            return NULL;
    } while (scan_take(scanner, ','));
    return scan_take(scanner, ']') ? json_incref(array) : NULL;
}

static json_t *build_value(struct scanner *scanner, struct filter filter, int depth)
{
    struct token token;
    if (depth > BUILD_DEPTH_LIMIT)
        return scan_skip(scanner) ? json_null() : NULL;
    if (peek(scanner) == '"')
        return scan_string(scanner, &token) ? build_string(token) : NULL;
    if (scan_take(scanner, '{'))
        return build_object(scanner, filter, depth);
    if (scan_take(scanner, '['))
        return build_array(scanner, filter, depth);
    if (scan_word(scanner, "true"))
        return json_true();
    if (scan_word(scanner, "false"))
        return json_false();
    if (scan_word(scanner, "null"))
        return json_null();
    return build_number(scanner);
}

/* A path takes one place in the filter of each level that it passes, and each level uses up one of its dots. */
static size_t places_needed(const char *const *paths)
{
    size_t places = 0;
    for (; *paths; paths++)
        for (const char *dot = *paths; dot; dot = strchr(dot + 1, '.'))
            places++;
    return places;
}

static void add_paths(struct filter *filter, const char *const *paths)
{
    for (; *paths; paths++)
        filter->paths[filter->count++] = *paths;
}

json_t *scan_value(struct scanner *scanner, const char *const *keep)
{
    if (!keep)
        return build_value(scanner, (struct filter){ 0 }, 0);

    g_autofree const char **places = g_new(const char *, places_needed(header_paths) + places_needed(keep));
    struct filter filter = { .paths = places };
    add_paths(&filter, header_paths);
    add_paths(&filter, keep);
    return build_value(scanner, filter, 0);
}

json_t *scan_document(const char *bytes, size_t length, const char *const *keep)
{
    struct scanner scanner = { bytes, bytes + length };
    json_auto_t *value = scan_value(&scanner, keep);
    return scan_at_end(&scanner) ? json_incref(value) : NULL;
}

/* The offset of the quote that ends the string which opens at `at`, or the length if there is none. */
static size_t string_end(const char *bytes, size_t length, size_t at)
{
    for (at++; at < length; at += bytes[at] == '\\' ? 2 : 1) {
        at = (size_t)(skip_plain(bytes + at, bytes + length) - bytes);
        if (at == length || bytes[at] == '"')
            return at;
    }
    return length;
}

struct extent scan_measure(const char *bytes, size_t length)
{
    struct extent extent = { .values = 1 };
    long depth = 0;
    for (size_t at = 0; at < length; at++) {
        const char byte = bytes[at];
        if (byte == '"') {
            at = string_end(bytes, length, at);
        } else if (byte == ',') {
            extent.values++;
        } else if (byte == '{' || byte == '[') {
            extent.values++;
            depth++;
            extent.depth = MAX(extent.depth, depth);
        } else if (byte == '}' || byte == ']') {
            depth--;
        }
    }
    return extent;
}
