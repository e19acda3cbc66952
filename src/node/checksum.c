#include "checksum.h"

#include <glib.h>
#include <openssl/evp.h>

/* OpenSSL is several times as fast at this as GLib. */
struct checksum checksum_of(const char *path)
{
    struct checksum sum = { "" };
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    unsigned char digest[CHECKSUM_DIGITS / 2];
    if (file &&
        EVP_Digest(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), digest, NULL, EVP_sha256(), NULL))
        for (size_t i = 0; i < sizeof digest; i++)
            g_snprintf(sum.hex + 2 * i, 3, "%02x", digest[i]);
    return sum;
}

bool checksum_parse(const char *bytes, size_t length, struct checksum *out)
{
    size_t digits = 0;
    while (digits < length && g_ascii_isxdigit(bytes[digits]))
        digits++;
    if (digits != CHECKSUM_DIGITS)
        return false;
    for (size_t i = 0; i < CHECKSUM_DIGITS; i++)
        out->hex[i] = g_ascii_tolower(bytes[i]);
    out->hex[CHECKSUM_DIGITS] = '\0';
    return true;
}
