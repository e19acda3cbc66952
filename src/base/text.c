#include "capstan/base/text.h"

#include <string.h>

enum {
    NAME_HASH_DIGITS = 10,
    DNS_LABEL_LIMIT = 63,
    DNS_SUBDOMAIN_LIMIT = 253,
};

char *text_hash(const char *text, size_t digits)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    return g_strndup(hash, digits);
}

char *text_shorten_name(const char *name, size_t limit)
{
    if (strlen(name) <= limit)
        return g_strdup(name);

    size_t kept = limit - NAME_HASH_DIGITS - 1;
    while (kept > 0 && !g_ascii_isalnum(name[kept - 1]))
        kept--;
    g_autofree char *hash = text_hash(name, NAME_HASH_DIGITS);
    return g_strdup_printf("%.*s-%s", (int)kept, name, hash);
}

char *text_one_line(const char *text, size_t limit)
{
    static const char ellipsis[] = "...";
    size_t plain = 0;
    while (text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    if (text[plain] == '\0' && plain <= limit)
        return g_strndup(text, plain); /* nearly every message, and a held hook makes several */

    g_autofree char *valid = g_utf8_make_valid(text, -1);
    const bool cut = strlen(valid) > limit;
    const size_t room = cut ? limit - strlen(ellipsis) : limit;

    GString *line = g_string_new(NULL);
    for (const char *at = valid; *at && (size_t)(g_utf8_next_char(at) - valid) <= room; at = g_utf8_next_char(at)) {
        const gunichar character = g_utf8_get_char(at);
        g_string_append_unichar(line, g_unichar_iscntrl(character) ? ' ' : character);
    }
    if (cut)
        g_string_append(line, ellipsis);
    return g_string_free(line, false);
}

bool text_list_has(const char *list, const char *item)
{
    if (!list || !*list || !item)
        return false;

    const size_t length = strlen(item);
    for (const char *next = list; next;) {
        const char *start = next;
        const char *end = strchrnul(start, ',');
        next = *end ? end + 1 : NULL;
        while (start < end && g_ascii_isspace(*start))
            start++;
        while (start < end && g_ascii_isspace(end[-1]))
            end--;
        if ((size_t)(end - start) == length && memcmp(start, item, length) == 0)
            return true;
    }
    return false;
}

/* The length of the label that the text starts with, or 0 if it is malformed. */
static size_t label_length(const char *text)
{
    const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length > 0 && text[0] != '-' && text[length - 1] != '-' ? length : 0;
}

enum {
    COMPARED_LIMIT = 64, /* bytes of a name */
};

static size_t edit_distance(const char *a, const char *b)
{
    const size_t length = strnlen(b, COMPARED_LIMIT);
    size_t row[COMPARED_LIMIT + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < COMPARED_LIMIT && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

size_t text_nearest(const char *text, const char *const *names, size_t *out_distance)
{
    for (size_t index = 0; names[index]; index++) {
        if (g_ascii_strcasecmp(text, names[index]) == 0) {
            *out_distance = 0;
            return index;
        }
    }

    size_t nearest = 0;
    size_t least = G_MAXSIZE;
    for (size_t index = 0; names[index]; index++) {
        /* Letters that are merely left out count half, so that "version" finds ChartVersion. */
        const size_t distance = edit_distance(text, names[index]);
        const size_t left_out = strlen(names[index]) - strnlen(text, strlen(names[index]));
        const size_t score = distance == left_out ? distance : 2 * distance;
        if (score >= least)
            continue;
        least = score;
        nearest = index;
        *out_distance = distance;
    }
    return nearest;
}

bool text_is_dns_label(const char *text)
{
    const size_t length = text ? label_length(text) : 0;
    return length > 0 && length <= DNS_LABEL_LIMIT && text[length] == '\0';
}

bool text_is_dns_subdomain(const char *text)
{
    if (!text || strlen(text) > DNS_SUBDOMAIN_LIMIT)
        return false;

    for (size_t length; (length = label_length(text)) > 0; text += length + 1)
        if (text[length] != '.')
            return text[length] == '\0';
    return false;
}

bool text_is_label_value(const char *text)
{
    const size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.");
    if (text[length] || length > 63)
        return false;
    return length == 0 || (g_ascii_isalnum(text[0]) && g_ascii_isalnum(text[length - 1]));
}

bool text_is_label_key(const char *text)
{
    const char *slash = strchr(text, '/');
    g_autofree char *prefix = slash ? g_strndup(text, (size_t)(slash - text)) : NULL;
    const char *name = slash ? slash + 1 : text;
    return (!prefix || text_is_dns_subdomain(prefix)) && *name && text_is_label_value(name);
}

void text_set(char **slot, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_free(*slot);
    *slot = text;
}
