/* What the targets share. Besides crashes and leaks, each looks for broken promises, with g_assert. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

static void fuzz(const char *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((const char *)data, size);
    return 0;
}

/* A call gives a result or an error, never both and never neither. */
#define ASSERT_EITHER(result, error) g_assert(!(result) != !(error))
