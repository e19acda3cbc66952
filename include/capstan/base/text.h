/* Small string tools. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* Either may be NULL. */
static inline bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline const char *text_or_empty(const char *text)
{
    return text ? text : "";
}

/* The first `digits` hex digits of the SHA-256. */
char *text_hash(const char *text, size_t digits);

/* A name of at most `limit` bytes. A longer one is cut and ends in a hash of the whole, so that names stay distinct. */
char *text_shorten_name(const char *name, size_t limit);

/* Valid UTF-8 of at most `limit` bytes without control characters: fit for a log, a message or a terminal. */
char *text_one_line(const char *text, size_t limit);

/* Whether a comma-separated list holds the item. Spaces around items do not count, and the list may be NULL. */
bool text_list_has(const char *list, const char *item);

/* The index of the name that is most like `text`, in a list that ends in NULL. */
size_t text_nearest(const char *text, const char *const *names, size_t *out_distance);

bool text_is_dns_label(const char *text);
bool text_is_dns_subdomain(const char *text);
bool text_is_label_key(const char *text);
bool text_is_label_value(const char *text);

/* Replaces an owned string. The arguments may refer to the old one. */
void text_set(char **slot, const char *format, ...) G_GNUC_PRINTF(2, 3);
