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
    if (!list)
        return false;

    g_auto(GStrv) items = g_strsplit(list, ",", -1);
    for (char **each = items; *each; each++)
        if (text_equal(g_strstrip(*each), item))
            return true;
    return false;
}

/* The length of the label that the text starts with, or 0 if it is malformed. */
static size_t label_length(const char *text)
{
    const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length > 0 && text[0] != '-' && text[length - 1] != '-' ? length : 0;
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

void text_set(char **slot, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_free(*slot);
    *slot = text;
}
