#include "binary.h"

#include "checksum.h"
#include "host.h"

#include "capstan/base/error.h"
#include "capstan/base/log.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BINARY_LIMIT = 512 << 20,
    CHECKSUM_LIMIT = 4096,
};

static bool fetch_checksum(const char *program, struct mirror *mirror, struct checksum *out, GError **error)
{
    g_autofree char *name = g_strconcat(program, ".sha256", NULL);
    const int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        return host_fail(error, "hold", name);
    char bytes[CHECKSUM_LIMIT];
    const bool fetched = mirror_fetch(mirror, name, fd, "memory", CHECKSUM_LIMIT, error);
    const ssize_t length = pread(fd, bytes, sizeof bytes, 0);
    close(fd);
    if (!fetched)
        return false;
    return (length > 0 && checksum_parse(bytes, (size_t)length, out)) ||
           fail(error, ERROR_INVALID, "the mirror's %s holds no SHA-256 checksum", name);
}

static bool fetch(const struct binary *binary, struct mirror *mirror, const struct checksum *wanted, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(binary->path);
    const int fd = open(binary->staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return host_fail(error, "write to", directory);

    bool good = mirror_fetch(mirror, binary->name, fd, directory, BINARY_LIMIT, error);
    if (good) {
        const struct checksum found = checksum_of(binary->staged);
        good = text_equal(found.hex, wanted->hex) ||
               fail(error, ERROR_INVALID, "wrong checksum: the mirror's %s has SHA-256 %s, but %s.sha256 says %s",
                    binary->name, found.hex, binary->name, wanted->hex);
    }
    good = good && ((fchmod(fd, 0755) == 0 && fsync(fd) == 0) || host_fail(error, "write to", directory));
    close(fd);
    return good;
}

/* A checksum does not tell that the mirror has filed the program under the right version and architecture. */
static bool check_version(const struct binary *binary, const char *version, GError **error)
{
    const char *const argv[] = { binary->staged ? binary->staged : binary->path, binary->version_args[0],
                                 binary->version_args[1], NULL };
    g_autofree char *said = NULL;
    if (!host_run(argv, &said, error)) {
        g_prefix_error(error, "the mirror's %s does not run on this node: ", binary->name);
        return false;
    }
    said[strcspn(said, "\n")] = '\0';
    const char *space = strrchr(said, ' ');
    const char *found = space ? space + 1 : said;
    return version_text_same(found, version) ||
           fail(error, ERROR_INVALID, "the mirror's %s is \"%.60s\", not %s", binary->name, found, version);
}

bool binary_stage(struct binary *binary, struct mirror *mirror, const char *version, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(binary->path);
    g_autofree char *staged = g_strdup_printf("%s/.%s.new", directory, binary->name);
    unlink(staged); /* from an attempt that was killed */

    struct checksum wanted = { "" };
    if (!fetch_checksum(binary->name, mirror, &wanted, error))
        return false;
    if (text_equal(checksum_of(binary->path).hex, wanted.hex) && access(binary->path, X_OK) == 0) {
        log_info(NULL, "%s is %s already", binary->path, version);
    } else {
        log_info(NULL, "fetching %s %s", binary->name, version);
        binary->staged = g_steal_pointer(&staged);
        if (!fetch(binary, mirror, &wanted, error))
            return false;
    }
    return check_version(binary, version, error);
}

bool binary_install(struct binary *binary, GError **error)
{
    log_info(NULL, "installing %s", binary->path);
    if (binary->staged && rename(binary->staged, binary->path) != 0)
        return host_fail(error, "replace", binary->path);
    g_clear_pointer(&binary->staged, g_free);

    /* Also if it was there: the attempt that renamed it may not have come this far. */
    g_autofree char *directory = g_path_get_dirname(binary->path);
    return host_flush(directory, fsync, error);
}

void binary_clear(struct binary *binary)
{
    if (binary->staged)
        unlink(binary->staged);
    g_clear_pointer(&binary->staged, g_free);
    g_clear_pointer(&binary->path, g_free);
}
