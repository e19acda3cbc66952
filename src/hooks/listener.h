/* A listening TCP socket on the loop. */
#pragma once

#include <event2/event.h>
#include <glib.h>

struct listener;

/* Takes the descriptor, which is non-blocking. `peer` is the caller's address. */
typedef void listener_callback(void *context, int fd, const char *peer);

/* `host` may be NULL or empty, for every interface. */
struct listener *listener_new(struct event_base *loop, const char *host, int port, listener_callback *accepted,
                              void *context, GError **error);

/* The same for "host:port", "[::1]:port" or ":port". */
struct listener *listener_new_at(struct event_base *loop, const char *address, listener_callback *accepted,
                                 void *context, GError **error);

/* Accepts the connections that the kernel has already completed, which closing the socket would reset. */
void listener_drain(struct listener *listener);

void listener_free(struct listener *listener);
