/* A few pages over plain HTTP/1.1, one request to a connection: health and metrics. */
#pragma once

#include <event2/event.h>
#include <glib.h>

struct plain_server;

struct page {
    const char *path;
    const char *content_type;
    char *(*render)(void *context); /* NULL answers 503 */
};

/* `pages` ends with an entry that has no path, and must outlive the server. */
struct plain_server *plain_server_new(struct event_base *loop, const char *address, const struct page *pages,
                                      void *context, GError **error);
void plain_server_free(struct plain_server *server);
