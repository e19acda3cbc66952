/* SHA-256 checksums: a file's own, and the one that a mirror publishes for it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    CHECKSUM_DIGITS = 64,
};

struct checksum {
    char hex[CHECKSUM_DIGITS + 1]; /* in lower case */
};

/* Empty if the file cannot be read. */
struct checksum checksum_of(const char *path);

/* Reads the digits alone, or sha256sum's line. Anything else leaves *out as it was. */
bool checksum_parse(const char *bytes, size_t length, struct checksum *out);
