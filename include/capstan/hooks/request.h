/* From a request's bytes to what a handler sees. No I/O. */
#pragma once

#include "capstan/hooks/hook.h"

struct parsed_request {
    struct hook_request view; /* borrows from the tree */
    json_t *tree;
    size_t weight_bytes; /* about the most memory that its document can hold; 0 without one */
};

/* The body need not end in a NUL. An error names the byte or the field. */
struct parsed_request *request_parse(const struct hook *hook, const char *body, size_t length, GError **error);

void request_free(struct parsed_request *request);
