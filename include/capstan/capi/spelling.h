/* Slips of the hand in the names that users write. */
#pragma once

/* The name, from a list that ends in NULL, of which `text` is likely a misspelling. NULL if it is one of them, or is
 * near none. */
const char *spelling_peek_meant(const char *text, const char *const *names);

/* A warning if the key starts with capstan/ and is none of Capstan's annotations. Otherwise NULL. */
char *spelling_check_annotation(const char *key);
